#include <math.h>

#include "compiler/ops/op.h"

static td_expr like(td_ir *ir, td_expr x, double value) { return td_number(ir, x->type, value); }

static td_expr binary(const td_op_call *call, const td_expr *x) {
  return td_binary(call->ir, (td_expr_kind)call->op->variant, x[0], x[1]);
}

static td_expr swapped(const td_op_call *call, const td_expr *x) {
  return binary(call, (td_expr[]){x[1], x[0]});
}

static td_expr extremum(const td_op_call *call, const td_expr *x) {
  td_expr result = binary(call, x);
  return td_is_float(result->type) ? td_select(call->ir, td_ne(call->ir, x[1], x[1]), x[1], result)
                                   : result;
}

// Integers round towards zero, unlike the division of indices.
static td_expr divide(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr quotient = td_div(ir, x[0], x[1]);
  if (!td_is_signed(quotient->type)) return quotient;
  td_expr zero = like(ir, quotient, 0), negative = td_lt(ir, quotient, zero);
  td_expr inexact = td_ne(ir, td_mod(ir, x[0], x[1]), zero);
  return td_add(ir, quotient, td_cast(ir, quotient->type, td_and(ir, negative, inexact)));
}

// The remainder of `divide`, which has the dividend's sign.
static td_expr truncated_remainder(const td_op_call *call, const td_expr *x) {
  if (td_is_float(x[0]->type)) return td_mod(call->ir, x[0], x[1]);
  return td_sub(call->ir, x[0], td_mul(call->ir, divide(call, x), x[1]));
}

static td_expr floor_divide(const td_op_call *call, const td_expr *x) {
  td_expr quotient = td_div(call->ir, x[0], x[1]);
  return td_is_float(quotient->type) ? td_math(call->ir, "floor", quotient) : quotient;
}

static td_expr floor_remainder(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr rest = td_mod(ir, x[0], x[1]), zero = like(ir, rest, 0);
  if (!td_is_float(rest->type)) return rest;
  td_expr signs_differ = td_ne(ir, td_lt(ir, rest, zero), td_lt(ir, x[1], zero));
  return td_select(ir, td_and(ir, td_ne(ir, rest, zero), signs_differ), td_add(ir, rest, x[1]),
                   rest);
}

// A count that is negative, or the width or more, shifts every bit out.
static td_expr shift(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr most = like(ir, x[1], x[0]->type.bits - 1), fits = td_le(ir, x[1], most);
  if (td_is_signed(x[1]->type)) fits = td_and(ir, fits, td_le(ir, like(ir, x[1], 0), x[1]));
  td_expr shifted = binary(call, (td_expr[]){x[0], td_select(ir, fits, x[1], most)});
  if (call->op->variant == TD_SHR && td_is_signed(x[0]->type)) return shifted;
  return td_select(ir, fits, shifted, like(ir, x[0], 0));
}

static td_expr logical(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  return binary(call, (td_expr[]){td_cast(ir, TD_BOOL, x[0]), td_cast(ir, TD_BOOL, x[1])});
}

static td_expr logical_not(const td_op_call *call, const td_expr *x) {
  return td_not(call->ir, td_cast(call->ir, TD_BOOL, x[0]));
}

static td_expr bitwise_not(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  return td_binary(ir, TD_XOR, x[0], td_cast(ir, x[0]->type, td_index(ir, -1)));
}

static td_expr math(const td_op_call *call, const td_expr *x) {
  return td_math(call->ir, call->op->name, x[0]);
}

static td_expr rounding(const td_op_call *call, const td_expr *x) {
  return td_is_float(x[0]->type) ? math(call, x) : x[0];
}

static td_expr rsqrt(const td_op_call *call, const td_expr *x) {
  return td_div(call->ir, like(call->ir, x[0], 1), td_math(call->ir, "sqrt", x[0]));
}

static td_expr sign(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr zero = like(ir, x[0], 0);
  return td_select(ir, td_lt(ir, zero, x[0]), like(ir, x[0], 1),
                   td_select(ir, td_lt(ir, x[0], zero), like(ir, x[0], -1), x[0]));
}

static td_expr is_nan(const td_op_call *call, const td_expr *x) {
  return td_ne(call->ir, x[0], x[0]);
}

static td_expr is_infinite(const td_op_call *call, const td_expr *x) {
  return td_eq(call->ir, td_math(call->ir, "fabs", x[0]), like(call->ir, x[0], INFINITY));
}

static td_expr identity(const td_op_call *call, const td_expr *x) {
  (void)call;
  return x[0];
}

static td_expr negative(const td_op_call *call, const td_expr *x) {
  return td_muli(call->ir, x[0], -1);
}

static td_expr absolute(const td_op_call *call, const td_expr *x) {
  if (td_is_float(x[0]->type)) return td_math(call->ir, "fabs", x[0]);
  return td_is_signed(x[0]->type) ? td_max(call->ir, x[0], negative(call, x)) : x[0];
}

static td_expr relu(const td_op_call *call, const td_expr *x) {
  return td_max(call->ir, x[0], like(call->ir, x[0], 0));
}

static td_expr leaky_relu(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr scaled = td_mul(ir, x[0], like(ir, x[0], td_attr_real(call, "alpha", 0.25)));
  return td_select(ir, td_lt(ir, x[0], like(ir, x[0], 0)), scaled, x[0]);
}

static td_expr sigmoid(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr denominator = td_addi(ir, td_math(ir, "exp", negative(call, x)), 1);
  return td_div(ir, like(ir, x[0], 1), denominator);
}

static td_expr clip(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr raised = td_max(ir, x[0], like(ir, x[0], td_attr_real(call, "a_min", -INFINITY)));
  return td_min(ir, raised, like(ir, x[0], td_attr_real(call, "a_max", INFINITY)));
}

static td_expr cast(const td_op_call *call, const td_expr *x) {
  return td_cast(call->ir, td_attr_dtype(call, "dtype", x[0]->type), x[0]);
}

static td_expr reinterpret(const td_op_call *call, const td_expr *x) {
  return td_bitcast(call->ir, td_attr_dtype(call, "dtype", x[0]->type), x[0]);
}

static td_expr where(const td_op_call *call, const td_expr *x) {
  return td_select(call->ir, td_cast(call->ir, TD_BOOL, x[0]), x[1], x[2]);
}

static bool require_stretch(td_size from, td_size to) {
  if (td_size_is(from, 1)) return true;
  if (td_size_is_fixed(from) || td_size_is(to, 1)) return td_require_equal(from, to);
  return td_size_is(from, to) ||
         (td_guard_sizes(TD_GUARD_BROADCASTS, from, to, false) &&
          td_require_at_most(from, td_size_max(to, 1)) && td_require_source(from, to));
}

// The one operator that takes an extent which is 1 in some runs only.
static td_te *broadcast_to(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_dims from = td_extents(call->inputs[0]), to;
  if (call->count == 2) to = td_extents(call->inputs[1]);
  else if (!td_attr_shape(call, "shape", &to)) return NULL;
  int added = to.rank - from.rank;
  bool fits = added >= 0;
  for (int i = 0; fits && i < from.rank; i++)
    fits = require_stretch(from.dims[i], to.dims[added + i]);
  if (!fits)
    return td_op_fail(call, "%s cannot be broadcast to %s", td_dims_format(&from).text,
                      td_dims_format(&to).text);
  td_te *out = td_compute_over(ir, "broadcast", to);
  td_expr indices[TD_MAX_RANK];
  for (int i = 0; i < from.rank; i++) {
    indices[i] = out->axes[added + i];
    if (!td_size_is_fixed(from.dims[i]) && !td_size_is(from.dims[i], to.dims[added + i]))
      indices[i] = td_min(ir, indices[i], td_size_expr(ir, td_size_sub(from.dims[i], 1)));
  }
  return td_define(out, td_at_broadcast(call->inputs[0], from.rank, indices));
}

const td_op td_elementwise_ops[] = {
    {"add", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_ADD},
    {"subtract", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_SUB},
    {"multiply", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_MUL},
    {"divide", TD_ELEMENTWISE, 2, 2, .scalar = divide},
    {"mod", TD_ELEMENTWISE, 2, 2, .scalar = truncated_remainder},
    {"floor_divide", TD_ELEMENTWISE, 2, 2, .scalar = floor_divide},
    {"floor_mod", TD_ELEMENTWISE, 2, 2, .scalar = floor_remainder},
    {"left_shift", TD_ELEMENTWISE, 2, 2, .scalar = shift, TD_SHL},
    {"right_shift", TD_ELEMENTWISE, 2, 2, .scalar = shift, TD_SHR},
    {"bitwise_and", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_AND},
    {"bitwise_or", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_OR},
    {"bitwise_xor", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_XOR},
    {"bitwise_not", TD_ELEMENTWISE, 1, 1, .scalar = bitwise_not},
    {"logical_and", TD_ELEMENTWISE, 2, 2, .scalar = logical, TD_AND},
    {"logical_or", TD_ELEMENTWISE, 2, 2, .scalar = logical, TD_OR},
    {"logical_xor", TD_ELEMENTWISE, 2, 2, .scalar = logical, TD_XOR},
    {"logical_not", TD_ELEMENTWISE, 1, 1, .scalar = logical_not},
    {"power", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_POW},
    {"minimum", TD_ELEMENTWISE, 2, 2, .scalar = extremum, TD_MIN},
    {"maximum", TD_ELEMENTWISE, 2, 2, .scalar = extremum, TD_MAX},
    {"equal", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_EQ},
    {"not_equal", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_NE},
    {"less", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_LT},
    {"less_equal", TD_ELEMENTWISE, 2, 2, .scalar = binary, TD_LE},
    {"greater", TD_ELEMENTWISE, 2, 2, .scalar = swapped, TD_LT},
    {"greater_equal", TD_ELEMENTWISE, 2, 2, .scalar = swapped, TD_LE},
    {"where", TD_ELEMENTWISE, 3, 3, .scalar = where},
    {"copy", TD_ELEMENTWISE, 1, 1, .scalar = identity},
    {"cast", TD_ELEMENTWISE, 1, 1, .scalar = cast},
    {"negative", TD_ELEMENTWISE, 1, 1, .scalar = negative},
    {"abs", TD_ELEMENTWISE, 1, 1, .scalar = absolute},
    {"clip", TD_ELEMENTWISE, 1, 1, .scalar = clip},
    {"exp", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"log", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"sqrt", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"tanh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"erf", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"expm1", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"log1p", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"sin", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"cos", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"tan", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"asin", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"acos", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"atan", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"sinh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"cosh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"asinh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"acosh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"atanh", TD_ELEMENTWISE, 1, 1, .scalar = math},
    {"floor", TD_ELEMENTWISE, 1, 1, .scalar = rounding},
    {"ceil", TD_ELEMENTWISE, 1, 1, .scalar = rounding},
    {"trunc", TD_ELEMENTWISE, 1, 1, .scalar = rounding},
    {"round", TD_ELEMENTWISE, 1, 1, .scalar = rounding},     // halves go away from zero
    {"nearbyint", TD_ELEMENTWISE, 1, 1, .scalar = rounding}, // halves go to the even side
    {"rsqrt", TD_ELEMENTWISE, 1, 1, .scalar = rsqrt},
    {"sign", TD_ELEMENTWISE, 1, 1, .scalar = sign},
    {"isnan", TD_ELEMENTWISE, 1, 1, .scalar = is_nan},
    {"isinf", TD_ELEMENTWISE, 1, 1, .scalar = is_infinite},
    {"reinterpret", TD_ELEMENTWISE, 1, 1, .scalar = reinterpret},
    {"sigmoid", TD_ELEMENTWISE, 1, 1, .scalar = sigmoid},
    {"nn.relu", TD_ELEMENTWISE, 1, 1, .scalar = relu},
    {"nn.leaky_relu", TD_ELEMENTWISE, 1, 1, .scalar = leaky_relu},
    {"nn.dropout", TD_ELEMENTWISE, 1, 1, .scalar = identity},
    {"broadcast_to", TD_INJECTIVE, 1, 1, broadcast_to},
    {"broadcast_to_like", TD_INJECTIVE, 2, 2, broadcast_to},
    {0},
};
