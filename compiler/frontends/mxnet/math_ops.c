// Elementwise operators. A comparison gives 0 or 1 in the type of its operands.
#include <math.h>

#include "base/text.h"
#include "compiler/frontends/mxnet/operators.h"

enum { SCALAR_SECOND, SCALAR_FIRST };

static td_value is_true(td_graph *graph, td_value x) {
  return td_number_op(graph, "not_equal", x, 0);
}

static td_value combine(const td_relay_call *call, td_value a, td_value b) {
  td_graph *graph = call->graph;
  const char *op = call->op->core;
  if (td_starts_with(op, "logical_"))
    return td_binary_op(graph, op, is_true(graph, a), is_true(graph, b));
  td_value y = td_binary_op(graph, op, a, b);
  return td_streq(op, "floor_mod") ? td_where(graph, is_true(graph, b), y, b) : y;
}

static td_value broadcasting(const td_relay_call *call) {
  return combine(call, call->x, td_mxnet_weight(call, 1));
}

static td_value of_equal_shapes(const td_relay_call *call) {
  td_value y = call->x;
  for (size_t i = 1; i < call->operands.count; i++) {
    td_value next = td_mxnet_weight(call, i);
    if (!td_require_equal_dims(&call->x->shape, &next->shape))
      return td_relay_fail(call, "%s and %s are not of one shape",
                           td_dims_format(&call->x->shape).text, td_dims_format(&next->shape).text);
    y = combine(call, y, next);
  }
  return y;
}

// Integers and a scalar that Python had as a float give float64.
static td_dtype type_with_scalar(const td_attrs *attrs, const td_dtype *operands, size_t output) {
  (void)output;
  const td_attr *is_int = td_find_attr(attrs, "is_int");
  return is_int && is_int->ints && !is_int->ints[0] && !td_is_float(operands[0]) ? TD_F64
                                                                                 : operands[0];
}

static td_value with_scalar(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_cast_to(graph, call->x, type_with_scalar(&call->attrs, &call->x->type, 0)),
           scalar = td_scalar_like(graph, x, td_relay_real(call, "scalar", 1));
  return call->op->number == SCALAR_FIRST ? combine(call, scalar, x) : combine(call, x, scalar);
}

static td_value square(const td_relay_call *call) {
  return td_times(call->graph, call->x, call->x);
}

static td_value reciprocal(const td_relay_call *call) {
  return td_over(call->graph, td_scalar_like(call->graph, call->x, 1), call->x);
}

static td_value logical_not(const td_relay_call *call) {
  return td_number_op(call->graph, "equal", call->x, 0);
}

static td_value clip(const td_relay_call *call) {
  double low = td_relay_real(call, "a_min", NAN), high = td_relay_real(call, "a_max", NAN);
  if (isnan(low) || isnan(high)) return td_relay_fail(call, "it needs a_min and a_max");
  return td_clip(call->graph, call->x, low, high);
}

// A condition that is a vector chooses whole rows.
static td_value where(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value condition = is_true(graph, call->x), then = call->operands.items[1];
  if (condition->shape.rank == 1) condition = td_along_axis(graph, condition, 0, then->shape.rank);
  return td_where(graph, condition, then, td_cast_to(graph, call->operands.items[2], then->type));
}

#define UNARY(name, core_name)                                                                     \
  {                                                                                                \
    { name, 1, .core = core_name }                                                                 \
  }
#define SCALAR(name, core, order)                                                                  \
  { {name, 1, with_scalar, core, order}, "scalar is_int", type_with_scalar }
// An operator for operands of one shape, one that broadcasts, and one for a scalar.
#define BINARY(equal, broadcast, scalar, core)                                                     \
  {{equal, 2, of_equal_shapes, core}}, {{broadcast, 2, broadcasting, core}},                       \
      SCALAR(scalar, core, SCALAR_SECOND)
#define TEST(name, core) BINARY("_" name, "broadcast_" name, "_" name "_scalar", core)

const td_mxnet_op td_mxnet_math_ops[] = {
    BINARY("elemwise_add", "broadcast_add", "_plus_scalar", "add"),
    BINARY("elemwise_sub", "broadcast_sub", "_minus_scalar", "subtract"),
    BINARY("elemwise_mul", "broadcast_mul", "_mul_scalar", "multiply"),
    BINARY("elemwise_div", "broadcast_div", "_div_scalar", "divide"),
    BINARY("_mod", "broadcast_mod", "_mod_scalar", "floor_mod"),
    BINARY("_power", "broadcast_power", "_power_scalar", "power"),
    BINARY("_maximum", "broadcast_maximum", "_maximum_scalar", "maximum"),
    BINARY("_minimum", "broadcast_minimum", "_minimum_scalar", "minimum"),
    SCALAR("_rminus_scalar", "subtract", SCALAR_FIRST),
    SCALAR("_rdiv_scalar", "divide", SCALAR_FIRST),
    SCALAR("_rmod_scalar", "floor_mod", SCALAR_FIRST),
    SCALAR("_rpower_scalar", "power", SCALAR_FIRST),
    TEST("equal", "equal"),
    TEST("not_equal", "not_equal"),
    TEST("greater", "greater"),
    TEST("greater_equal", "greater_equal"),
    TEST("lesser", "less"),
    TEST("lesser_equal", "less_equal"),
    TEST("logical_and", "logical_and"),
    TEST("logical_or", "logical_or"),
    TEST("logical_xor", "logical_xor"),
    UNARY("abs", "abs"),
    UNARY("negative", "negative"),
    UNARY("sign", "sign"),
    UNARY("floor", "floor"),
    UNARY("ceil", "ceil"),
    UNARY("round", "round"),
    UNARY("trunc", "trunc"),
    UNARY("fix", "trunc"),
    UNARY("sqrt", "sqrt"),
    UNARY("rsqrt", "rsqrt"),
    UNARY("exp", "exp"),
    UNARY("expm1", "expm1"),
    UNARY("log", "log"),
    UNARY("log1p", "log1p"),
    UNARY("log2", "log2"),
    UNARY("log10", "log10"),
    UNARY("erf", "erf"),
    UNARY("sin", "sin"),
    UNARY("cos", "cos"),
    UNARY("tan", "tan"),
    UNARY("arcsin", "asin"),
    UNARY("arccos", "acos"),
    UNARY("arctan", "atan"),
    UNARY("sinh", "sinh"),
    UNARY("cosh", "cosh"),
    UNARY("tanh", "tanh"),
    UNARY("sigmoid", "sigmoid"),
    UNARY("relu", "nn.relu"),
    {{"square", 1, square}},
    {{"reciprocal", 1, reciprocal}},
    {{"logical_not", 1, logical_not}},
    {{"clip", 1, clip}, "a_min a_max"},
    {{"add_n", 1, of_equal_shapes, "add", .takes_more_operands = true}, "num_args"},
    {{"where", 3, where}, .type = td_mxnet_type_of_second},
    {{"_copy", 1, td_mxnet_identity}},
    {{"Cast", 1, td_mxnet_identity}, TD_MXNET_DTYPE, td_mxnet_stated_type},
    {{0}},
};
