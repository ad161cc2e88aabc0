// What each operation computes on single values. Constant folding and the evaluator share it, and
// generated code must agree with it.
#pragma once

#include "compiler/loops/expr.h"

// The nearest value that the type can hold; integers wrap.
td_scalar td_round_to(td_dtype type, td_scalar value);
td_scalar td_convert_scalar(td_dtype from, td_dtype to, td_scalar value);
// For binary operations, casts, math functions and fused multiply-adds.
td_scalar td_compute_scalar(td_expr operation, const td_scalar *args);
