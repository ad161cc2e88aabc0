// Elementwise arithmetic, comparisons and conversions.
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "compiler/frontends/tflite/quantized.h"
#include "compiler/ops/quantized.h"

static td_value activated(const td_tflite_call *call) {
  return td_tflite_activate(call, td_tflite_direct(call));
}

static td_value quantized_sum(const td_tflite_call *call) {
  if (!td_tflite_has_two_plain_operands(call)) return td_tflite_in_float(call);
  td_value sum =
      td_tflite_on_integers(call, td_streq(call->op->core, "add") ? "qnn.add" : "qnn.subtract",
                            td_tflite_scale(call->graph, td_tflite_result(call)),
                            TD_ATTRS(TD_INT("headroom", TD_SUM_HEADROOM)));
  return td_tflite_activate(call, sum);
}

static td_value quantized_product(const td_tflite_call *call) {
  return td_tflite_has_two_plain_operands(call)
             ? td_tflite_activate(call, td_tflite_product_of_integers(call))
             : td_tflite_in_float(call);
}

static td_value square(const td_tflite_call *call) {
  td_value x = call->op->core ? td_tflite_direct(call) : call->inputs.items[0];
  return td_binary_op(call->graph, "multiply", x, x);
}

static td_value times_factor(td_graph *graph, td_value x, double factor) {
  int64_t multiplier, shift;
  td_tflite_fixed_point(factor, &multiplier, &shift);
  return td_tflite_times_fixed_point(graph, x, TD_SIZE(multiplier), TD_SIZE(shift));
}

// LiteRT subtracts in 1/64 of the larger scale. A layer normalisation magnifies any other rounding.
static td_value quantized_squared_difference(const td_tflite_call *call) {
  enum { FINE_STEPS = 128 };
  if (!td_tflite_has_two_plain_operands(call)) return td_tflite_in_float(call);
  td_graph *graph = call->graph;
  const td_tflite_tensor *operands[] = {td_tflite_operand(call, 0), td_tflite_operand(call, 1)};
  double common = 2.0 * fmaxf(td_tflite_only_scale(operands[0]), td_tflite_only_scale(operands[1])),
         unit = common / FINE_STEPS,
         to_result = unit * unit / td_tflite_only_scale(td_tflite_result(call));
  if (to_result >= 1) return td_tflite_in_float(call); // the product would overflow
  td_value terms[2];
  for (size_t i = 0; i < 2; i++) {
    td_value steps = td_tflite_centered(graph, call->inputs.items[i], operands[i], TD_I32);
    terms[i] = times_factor(graph, td_scaled(graph, steps, FINE_STEPS),
                            td_tflite_only_scale(operands[i]) / common);
  }
  td_value difference = td_minus(graph, terms[0], terms[1]);
  return td_tflite_from_steps(
      call, times_factor(graph, td_times(graph, difference, difference), to_result));
}

// LiteRT scales a fixed-point root of the steps. Zero gives the highest result.
static td_value quantized_inverse_root(const td_tflite_call *call) {
  enum { ONE = 1 << 20 };
  if (!td_tflite_is_8_bit(call, 1)) return td_tflite_in_float(call);
  td_graph *graph = call->graph;
  const td_tflite_tensor *input = td_tflite_operand(call, 0);
  double to_result =
      1.0 / ONE /
      (sqrtf(td_tflite_only_scale(input)) * td_tflite_only_scale(td_tflite_result(call)));
  if (to_result >= 1) return td_tflite_by_table(call); // the product would overflow
  td_value steps = td_tflite_centered(graph, td_tflite_every_input(call), input, TD_F64),
           roots = td_scaled(graph, td_unary_op(graph, "rsqrt", td_clip(graph, steps, 1, INFINITY)),
                             ONE);
  roots =
      times_factor(graph, td_cast_to(graph, td_unary_op(graph, "round", roots), TD_I32), to_result);
  roots = td_where(graph, td_number_op(graph, "greater", steps, 0), roots,
                   td_scalar_like(graph, roots, UINT8_MAX));
  return td_tflite_look_up(call, td_tflite_from_steps(call, roots));
}

static td_value add_all(const td_tflite_call *call) {
  td_value sum = call->inputs.items[0];
  for (size_t i = 1; i < call->inputs.count; i++)
    if (td_tflite_input(call, i))
      sum = td_binary_op(call->graph, "add", sum, call->inputs.items[i]);
  return sum;
}

// Negative zero included.
static td_value is_negative(td_graph *graph, td_value x) {
  td_value inverse = td_over(graph, td_scalar_like(graph, x, 1), x);
  return td_number_op(graph, "less", td_binary_op(graph, "minimum", x, inverse), 0);
}

static td_value angle_of(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value y = call->inputs.items[0], x = call->inputs.items[1];
  td_value rise = td_unary_op(graph, "abs", y), run = td_unary_op(graph, "abs", x);
  // Two zeros, or two infinities, have no quotient.
  td_value slope = td_where(graph, td_binary_op(graph, "equal", rise, run),
                            td_unary_op(graph, "sign", rise), td_over(graph, rise, run));
  td_value angle = td_unary_op(graph, "atan", slope);
  angle = td_where(graph, is_negative(graph, x),
                   td_minus(graph, td_scalar_like(graph, angle, M_PI), angle), angle);
  return td_where(graph, is_negative(graph, y), td_unary_op(graph, "negative", angle), angle);
}

static td_value right_shift(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  return td_binary_op(call->graph, "right_shift", x,
                      td_clip(call->graph, call->inputs.items[1], 0, x->type.bits - 1));
}

// How many boundaries are not above each element.
static td_value bucketize(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  const td_attr *given = td_tflite_option(call, "boundaries");
  if (!given || !given->count) return td_full(graph, TD_I32, x->shape, 0);
  td_dtype type = td_is_float(x->type) ? x->type : TD_F32;
  td_value boundaries = td_literal(
      graph, &(td_tensor){NULL, TD_F64, TD_SHAPE((int64_t)given->count), (void *)given->reals});
  x = td_merge_axes(graph, td_cast_to(graph, x, type), x->shape.rank, x->shape.rank);
  td_value below = td_binary_op(graph, "less", x, td_cast_to(graph, boundaries, type));
  return td_apply(graph, "sum",
                  TD_VALUES(td_cast_to(graph, td_unary_op(graph, "logical_not", below), TD_I32)),
                  TD_ATTRS(TD_INT("axis", -1)));
}

// A vector of conditions chooses among rows.
static td_value select_rows(const td_tflite_call *call) {
  const td_value *in = call->inputs.items;
  td_value condition = in[0];
  if (condition->shape.rank == 1 && in[1]->shape.rank > 1)
    condition = td_along_axis(call->graph, condition, 0, in[1]->shape.rank);
  return td_apply(call->graph, "where", TD_VALUES(condition, in[1], in[2]), TD_NO_ATTRS);
}

static td_value cast(const td_tflite_call *call) {
  return td_cast_to(call->graph, call->inputs.items[0], td_tflite_result(call)->tensor.type);
}

// The narrower type has a last axis for the pieces of the wider one, lowest first.
static td_value bitcast(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dtype to = td_tflite_result(call)->tensor.type;
  if (td_is_bool(to) || td_is_bool(x->type))
    return td_graph_fail(graph, TD_UNSUPPORTED, "the bits of a bool are not supported");
  if (to.bits == x->type.bits) return td_tflite_with_bits_of(graph, x, to);
  bool widens = to.bits > x->type.bits;
  td_dtype wide = TD_DTYPE(kDLUInt, widens ? to.bits : x->type.bits),
           narrow = TD_DTYPE(kDLUInt, widens ? x->type.bits : to.bits);
  int rank = x->shape.rank, pieces = wide.bits / narrow.bits;
  td_value shifts =
      td_cast_to(graph, td_scaled(graph, td_iota(graph, TD_SIZE(pieces)), narrow.bits), wide);
  if (!widens) {
    x = td_merge_axes(graph, td_tflite_with_bits_of(graph, x, wide), rank, rank);
    return td_tflite_with_bits_of(
        graph, td_cast_to(graph, td_binary_op(graph, "right_shift", x, shifts), narrow), to);
  }
  if (!rank || !td_require_equal(x->shape.dims[rank - 1], pieces))
    return td_graph_fail(graph, TD_INVALID, "the last axis must have %d elements", pieces);
  x = td_binary_op(graph, "left_shift",
                   td_cast_to(graph, td_tflite_with_bits_of(graph, x, narrow), wide), shifts);
  return td_tflite_with_bits_of(
      graph, td_apply(graph, "sum", TD_VALUES(x), TD_ATTRS(TD_INT("axis", -1))), to);
}

// Rounds to a grid from min to max, which is moved so that zero lies on it.
static td_value fake_quantize(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  float least = (float)td_tflite_real(call, "min", 0), most = (float)td_tflite_real(call, "max", 0);
  int64_t bits = td_tflite_int(call, "num_bits", 0);
  if (bits < 2 || bits > 16 || !(least < most))
    return td_graph_fail(graph, TD_INVALID, "there is no grid of %" PRId64 " bits from %g to %g",
                         bits, least, most);
  float last = (float)((1 << bits) - 1), first = td_tflite_int(call, "narrow_range", 0) ? 1 : 0;
  float scale = (most - least) / (last - first),
        zero = roundf(fminf(fmaxf(first - least / scale, first), last)),
        low = (first - zero) * scale;
  td_value x = td_clip(graph, call->inputs.items[0], low, (last - zero) * scale);
  td_value steps = td_scaled(graph, td_number_op(graph, "subtract", x, low), 1 / scale);
  return td_number_op(graph, "add", td_scaled(graph, td_unary_op(graph, "round", steps), scale),
                      low);
}

static td_value quantize(const td_tflite_call *call) {
  const td_tflite_tensor *input = td_tflite_operand(call, 0);
  if (input->scales.count != 1 || td_tflite_result(call)->scales.count != 1)
    return td_tflite_in_float(call);
  return td_tflite_requantize(call, call->inputs.items[0], td_tflite_scale(call->graph, input),
                              td_tflite_zero_point(call->graph, input), "TWICE");
}

static td_value to_float(const td_tflite_call *call) {
  return td_tflite_is_quantized(td_tflite_result(call)) ? call->inputs.items[0] : cast(call);
}

const td_tflite_op td_tflite_math_ops[] = {
    {"ABS", 1, td_tflite_direct, td_tflite_by_table, "abs"},
    {"ADD", 2, activated, quantized_sum, "add"},
    {"ADD_N", 1, add_all, td_tflite_in_float},
    {"ATAN2", 2, angle_of, td_tflite_in_float},
    {"BITCAST", 1, bitcast},
    {"BITWISE_XOR", 2, td_tflite_direct, NULL, "bitwise_xor"},
    {"BUCKETIZE", 1, bucketize, td_tflite_in_float},
    {"CAST", 1, cast},
    {"CEIL", 1, td_tflite_direct, td_tflite_by_table, "ceil"},
    {"COS", 1, td_tflite_direct, td_tflite_by_table, "cos"},
    {"DEQUANTIZE", 1, to_float, td_tflite_in_float},
    {"DIV", 2, activated, td_tflite_in_float, "divide"},
    {"EQUAL", 2, td_tflite_direct, td_tflite_in_float, "equal"},
    {"EXP", 1, td_tflite_direct, td_tflite_by_table, "exp"},
    {"FAKE_QUANT", 1, fake_quantize, td_tflite_in_float},
    {"FLOOR", 1, td_tflite_direct, td_tflite_by_table, "floor"},
    {"FLOOR_DIV", 2, td_tflite_direct, td_tflite_in_float, "floor_divide"},
    {"FLOOR_MOD", 2, td_tflite_direct, td_tflite_in_float, "floor_mod"},
    {"GREATER", 2, td_tflite_direct, td_tflite_in_float, "greater"},
    {"GREATER_EQUAL", 2, td_tflite_direct, td_tflite_in_float, "greater_equal"},
    {"LESS", 2, td_tflite_direct, td_tflite_in_float, "less"},
    {"LESS_EQUAL", 2, td_tflite_direct, td_tflite_in_float, "less_equal"},
    {"LOG", 1, td_tflite_direct, td_tflite_by_table, "log"},
    {"LOGICAL_AND", 2, td_tflite_direct, NULL, "logical_and"},
    {"LOGICAL_NOT", 1, td_tflite_direct, NULL, "logical_not"},
    {"LOGICAL_OR", 2, td_tflite_direct, NULL, "logical_or"},
    {"MAXIMUM", 2, td_tflite_direct, NULL, "maximum"},
    {"MINIMUM", 2, td_tflite_direct, NULL, "minimum"},
    {"MUL", 2, activated, quantized_product, "multiply"},
    {"NEG", 1, td_tflite_direct, td_tflite_by_table, "negative"},
    {"NOT_EQUAL", 2, td_tflite_direct, td_tflite_in_float, "not_equal"},
    {"POW", 2, td_tflite_direct, td_tflite_in_float, "power"},
    {"QUANTIZE", 1, to_float, quantize},
    {"RIGHT_SHIFT", 2, right_shift},
    {"ROUND", 1, td_tflite_direct, td_tflite_by_table, "nearbyint"},
    {"RSQRT", 1, td_tflite_direct, quantized_inverse_root, "rsqrt"},
    {"SELECT", 3, select_rows},
    {"SELECT_V2", 3, td_tflite_direct, NULL, "where"},
    {"SIGN", 1, td_tflite_direct, td_tflite_by_table, "sign"},
    {"SIN", 1, td_tflite_direct, td_tflite_by_table, "sin"},
    {"SQRT", 1, td_tflite_direct, td_tflite_by_table, "sqrt"},
    {"SQUARE", 1, square, td_tflite_by_table},
    {"SQUARED_DIFFERENCE", 2, square, quantized_squared_difference, "subtract"},
    {"SUB", 2, activated, quantized_sum, "subtract"},
    {0},
};
