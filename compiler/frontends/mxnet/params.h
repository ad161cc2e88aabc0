// MXNet's .params file, as mx.nd.save writes it.
#pragma once

#include "base/map.h"
#include "base/reader.h"
#include "base/tensor.h"

bool td_is_mxnet_params(td_bytes file);
// `out` receives a td_tensor for each name, without its "arg:" or "aux:". The data stays in `file`.
td_status td_mxnet_parse_params(td_arena *arena, td_bytes file, td_map *out);
// By MXNet's number for it.
td_status td_mxnet_type(int64_t number, td_dtype *out);
