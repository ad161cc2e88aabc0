// float32 exp, erf and tanh as polynomials, which vectorise where calls to the C library do not.
// docs/passes.md gives their errors.
#pragma once

#include "compiler/loops/stmt.h"

// Whether any of those functions is in the expression.
bool td_can_approximate(td_expr e);
bool td_can_approximate_in(td_stmt s);
td_expr td_approximate_math(td_ir *ir, td_expr e);
td_stmt td_approximate_math_in(td_ir *ir, td_stmt body);
