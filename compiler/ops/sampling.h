// What padding, resizing and sampling share.
#pragma once

#include "compiler/ops/op.h"

// Where a position outside [0, extent) is read from, in the mode "edge", "wrap", "reflect" or
// "symmetric". NULL for any other mode.
td_expr td_fold_back(td_ir *ir, const char *mode, td_expr position, td_size extent);
// The weight of a tap at a distance >= 0: the triangle, and Keys' cubic.
td_expr td_linear_filter(td_ir *ir, td_expr distance);
td_expr td_cubic_filter(td_ir *ir, td_expr distance, double alpha);
