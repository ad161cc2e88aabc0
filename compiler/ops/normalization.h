#pragma once

#include "compiler/ops/op.h"

// The call's "zero_rows" says which rows give zeros where the formula gives NaN: "none", those
// that are "masked" (all -infinity), or "undefined" ones of any kind. NULL after a failure.
td_te *td_softmax(const td_op_call *call, td_te *x, int axis);
// A softmax's division, as "zero_rows" has it.
td_expr td_share_of_total(const td_op_call *call, td_expr part, td_expr total);
