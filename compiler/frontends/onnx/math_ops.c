// Arithmetic, logic and conversions, element by element.
#include <math.h>

#include "compiler/frontends/onnx/trace.h"

static td_value unary(const td_onnx_call *call) {
  return td_unary_op(call->graph, call->core, call->inputs.items[0]);
}

static td_value binary(const td_onnx_call *call) {
  return td_binary_op(call->graph, call->core, call->inputs.items[0], call->inputs.items[1]);
}

static td_value variadic(const td_onnx_call *call) {
  td_value result = call->inputs.items[0];
  for (size_t i = 1; i < call->inputs.count; i++)
    result = td_binary_op(call->graph, call->core, result, call->inputs.items[i]);
  return result;
}

static td_value mean(const td_onnx_call *call) {
  return td_number_op(call->graph, "divide", variadic(call), (double)call->inputs.count);
}

static td_value reciprocal(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  return td_over(call->graph, td_scalar_like(call->graph, x, 1), x);
}

// The exponent may be of another type than the base.
static td_value power(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], exponent = call->inputs.items[1];
  if (exponent->is_constant && td_dims_are_single(&exponent->shape) &&
      exponent->shape.rank <= x->shape.rank) {
    double n = td_constant_real(graph, exponent);
    if (n == 2) return td_times(graph, x, x);
    if (n == 3) return td_times(graph, td_times(graph, x, x), x);
  }
  td_dtype type =
      td_is_float(x->type) && td_dtype_equal(x->type, exponent->type) ? x->type : TD_F64;
  td_value base = td_cast_to(graph, x, type);
  return td_cast_to(graph, td_binary_op(graph, "power", base, td_cast_to(graph, exponent, type)),
                    x->type);
}

static td_value modulo(const td_onnx_call *call) {
  return td_binary_op(call->graph, td_onnx_int(call, "fmod", 0) ? "mod" : "floor_mod",
                      call->inputs.items[0], call->inputs.items[1]);
}

static td_value bit_shift(const td_onnx_call *call) {
  bool right = TD_ONNX_CHOICE(call, "direction", "LEFT", "RIGHT");
  return td_binary_op(call->graph, right ? "right_shift" : "left_shift", call->inputs.items[0],
                      call->inputs.items[1]);
}

static td_value is_infinite(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  bool positive = td_onnx_int(call, "detect_positive", 1),
       negative = td_onnx_int(call, "detect_negative", 1);
  if (positive && negative) return td_unary_op(call->graph, "isinf", x);
  return td_number_op(call->graph, "equal", x, positive ? INFINITY : negative ? -INFINITY : NAN);
}

static td_value where(const td_onnx_call *call) {
  return td_where(call->graph, call->inputs.items[0], call->inputs.items[1], call->inputs.items[2]);
}

static td_value clip_by_attributes(const td_onnx_call *call) {
  return td_clip(call->graph, call->inputs.items[0], td_onnx_real(call, "min", -INFINITY),
                 td_onnx_real(call, "max", INFINITY));
}

static td_value clip(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], low = td_onnx_input(call, 1), high = td_onnx_input(call, 2);
  if (td_is_float(x->type) && (!low || low->is_constant) && (!high || high->is_constant))
    return td_clip(graph, x, low ? td_constant_real(graph, low) : -INFINITY,
                   high ? td_constant_real(graph, high) : INFINITY);
  if (low) x = td_binary_op(graph, "maximum", x, td_reshape(graph, low, (td_dims){0}));
  return high ? td_binary_op(graph, "minimum", x, td_reshape(graph, high, (td_dims){0})) : x;
}

static td_dtype target_type(const td_onnx_call *call) {
  if (!td_onnx_find_attr(call, "to")) td_graph_fail(call->graph, TD_INVALID, "\"to\" is missing");
  return td_onnx_type(call, "to", TD_F32);
}

static td_value cast_as(const td_onnx_call *call, td_dtype type) {
  TD_ONNX_IGNORE(call, "saturate", "round_mode"); // they apply to 8-bit floats
  return td_cast_to(call->graph, call->inputs.items[0], type);
}

static td_value cast(const td_onnx_call *call) {
  td_value y = cast_as(call, target_type(call));
  // Narrow integers that become bytes must be another value, of which that is not noted.
  return td_onnx_notes_on(call, y).bits ? td_unary_op(call->graph, "copy", y) : y;
}

static td_value cast_like(const td_onnx_call *call) {
  return cast_as(call, call->inputs.items[1]->type);
}

static td_value bit_cast(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dtype type = target_type(call);
  // A bool is stored in a byte.
  if (td_is_bool(x->type)) x = td_cast_to(graph, x, TD_U8);
  x = td_apply(graph, "reinterpret", TD_VALUES(x),
               TD_ATTRS(TD_TEXT("dtype", td_dtype_name(td_is_bool(type) ? TD_U8 : type))));
  return td_cast_to(graph, x, type);
}

const td_onnx_op td_onnx_math_ops[] = {
    {"Add", 7, 2, binary, "add"},
    {"Sub", 7, 2, binary, "subtract"},
    {"Mul", 7, 2, binary, "multiply"},
    {"Div", 7, 2, binary, "divide"},
    {"Pow", 7, 2, power},
    {"Mod", 10, 2, modulo},
    {"Sum", 1, TD_ONNX_ALL_INPUTS, variadic, "add"},
    {"Min", 1, TD_ONNX_ALL_INPUTS, variadic, "minimum"},
    {"Max", 1, TD_ONNX_ALL_INPUTS, variadic, "maximum"},
    {"Mean", 1, TD_ONNX_ALL_INPUTS, mean, "add"},
    {"Neg", 1, 1, unary, "negative"},
    {"Abs", 1, 1, unary, "abs"},
    {"Sign", 9, 1, unary, "sign"},
    {"Reciprocal", 1, 1, reciprocal},
    {"Floor", 1, 1, unary, "floor"},
    {"Ceil", 1, 1, unary, "ceil"},
    {"Round", 11, 1, unary, "nearbyint"},
    {"Exp", 1, 1, unary, "exp"},
    {"Log", 1, 1, unary, "log"},
    {"Expm1", 29, 1, unary, "expm1"},
    {"Log1p", 29, 1, unary, "log1p"},
    {"Sqrt", 1, 1, unary, "sqrt"},
    {"Erf", 9, 1, unary, "erf"},
    {"Sin", 7, 1, unary, "sin"},
    {"Cos", 7, 1, unary, "cos"},
    {"Tan", 7, 1, unary, "tan"},
    {"Asin", 7, 1, unary, "asin"},
    {"Acos", 7, 1, unary, "acos"},
    {"Atan", 7, 1, unary, "atan"},
    {"Sinh", 9, 1, unary, "sinh"},
    {"Cosh", 9, 1, unary, "cosh"},
    {"Tanh", 1, 1, unary, "tanh"},
    {"Asinh", 9, 1, unary, "asinh"},
    {"Acosh", 9, 1, unary, "acosh"},
    {"Atanh", 9, 1, unary, "atanh"},
    {"Sigmoid", 1, 1, unary, "sigmoid"},
    {"Relu", 1, 1, unary, "nn.relu"},
    {"Clip", 1, 1, clip_by_attributes},
    {"Clip", 11, 1, clip},
    {"IsNaN", 9, 1, unary, "isnan"},
    {"IsInf", 10, 1, is_infinite},
    {"Equal", 7, 2, binary, "equal"},
    {"Less", 7, 2, binary, "less"},
    {"LessOrEqual", 12, 2, binary, "less_equal"},
    {"Greater", 7, 2, binary, "greater"},
    {"GreaterOrEqual", 12, 2, binary, "greater_equal"},
    {"Not", 1, 1, unary, "logical_not"},
    {"And", 7, 2, binary, "logical_and"},
    {"Or", 7, 2, binary, "logical_or"},
    {"Xor", 7, 2, binary, "logical_xor"},
    {"BitwiseNot", 18, 1, unary, "bitwise_not"},
    {"BitwiseAnd", 18, 2, binary, "bitwise_and"},
    {"BitwiseOr", 18, 2, binary, "bitwise_or"},
    {"BitwiseXor", 18, 2, binary, "bitwise_xor"},
    {"BitShift", 11, 2, bit_shift},
    {"Where", 9, 3, where},
    {"Cast", 6, 1, cast, .narrow = TD_ONNX_READS},
    {"CastLike", 15, 2, cast_like, .shape_only = 1 << 1},
    {"BitCast", 26, 1, bit_cast},
    {0},
};
