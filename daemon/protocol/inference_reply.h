#pragma once

#include "daemon/http/request.h"
#include "daemon/inference/inference.h"

// Binary outputs are not copied, and `printed_bytes` is the rest. Any thread may call it.
td_status td_encode_inference(td_arena *arena, td_turn *turn, const td_inference_result *result,
                              td_reply *out, size_t *printed_bytes);
// Roughly how long that will take, as a number of elements printed.
int64_t td_encoding_cost(const td_inference_result *result);
