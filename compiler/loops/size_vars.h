// Sizes in a kernel. Each product of symbols, quotient, minimum or maximum is one variable, which
// the run computes and passes in. So a kernel sees only sums of variables, and kernels that differ
// in nothing but their symbols are one.
#pragma once

#include "compiler/loops/stmt.h"
#include "compiler/sizes/size.h"

td_expr td_size_expr(td_ir *ir, td_size size);
bool td_is_size_var(td_expr e);
bool td_has_size_var(td_expr e);
// False for an operation that sizes do not have.
bool td_combine_as_sizes(td_expr_kind kind, td_size a, td_size b, td_size *out);
// False if the expression is more than arithmetic on numbers and size variables.
bool td_size_of_expr(td_expr e, td_size *out);
// Of one that is known to be no more.
td_size td_size_in(td_expr e);
// Those that the statement reads or allocates by, in the order of their first use.
td_exprs td_size_vars_of(td_ir *ir, td_stmt s);

// Index arithmetic with a size or an integer.
#define td_add_size(ir, a, size) td_add(ir, a, td_size_expr(ir, TD_SIZE(size)))
#define td_sub_size(ir, a, size) td_sub(ir, a, td_size_expr(ir, TD_SIZE(size)))
#define td_mul_size(ir, a, size) td_mul(ir, a, td_size_expr(ir, TD_SIZE(size)))
#define td_div_size(ir, a, size) td_div(ir, a, td_size_expr(ir, TD_SIZE(size)))
#define td_mod_size(ir, a, size) td_mod(ir, a, td_size_expr(ir, TD_SIZE(size)))
#define td_lt_size(ir, a, size) td_lt(ir, a, td_size_expr(ir, TD_SIZE(size)))
// low <= index < end
td_expr td_between_sizes(td_ir *ir, td_expr index, td_size low, td_size end);
