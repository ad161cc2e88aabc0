// MXNet's attributes, which are all strings, in whichever way Python printed them.
#pragma once

#include "compiler/ops/attrs.h"

// None, as an item of a list. Other integers have 32 bits: a larger one is read as a real.
#define TD_MXNET_NONE (-(INT64_C(1) << 32))

// Adds it as integers, reals or a word, unless it is None or only steers training or a backend.
void td_mxnet_add_attr(td_arena *arena, const char *name, const char *text, td_attrs *out);
// `known` is a list such as "axis mode=clip|wrap", where = limits an attribute to some values.
td_status td_mxnet_check_attr(td_arena *arena, const char *known, const td_attr *attr);
