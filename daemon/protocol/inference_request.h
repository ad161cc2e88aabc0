// Reads an inference request from the body of an HTTP request.
#pragma once

#include "daemon/http/request.h"
#include "daemon/interface/request.h"
#include "devices/lane.h"

// How many of the body's bytes are JSON.
td_status td_inference_json_bytes(const td_request *request, size_t *out);
// The result lives in the request's arena, and binary inputs stay in its body. A sequence's id is
// its JSON text, so that 7 and "7" differ. Any thread may call it.
td_status td_decode_inference(td_request *request, td_turn *turn, td_inference_request *out);
