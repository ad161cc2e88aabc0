// Compressed request bodies.
#pragma once

#include "daemon/http/request.h"
#include "devices/lane.h"

// Refuses a Content-Encoding other than gzip, deflate and identity.
td_refusal td_check_encoding(const td_request *request, bool *is_compressed);
// Replaces the body. The limit applies while it grows. Any thread may do this.
td_refusal td_inflate_body(td_request *request, td_turn *turn, int64_t max_bytes);
