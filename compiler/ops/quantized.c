#include "compiler/ops/quantized.h"

#include <math.h>

#include "base/text.h"
#include "compiler/ops/quantized_rounding.h"
#include "compiler/ops/window.h"

enum { ALONG_AXIS = 1, BROADCAST };
// A convolution's variant is its number of spatial dimensions.
enum { DENSE, BATCHED = TD_MAX_WINDOW_RANK + 1 };
enum { MAX_HEADROOM = 22 };

static bool is_single(const td_te *te) { return td_size_is(td_element_count(te), 1); }

static bool check_quantized(const td_op_call *call, td_dtype type, const char *what) {
  if (!td_is_float(type) && !td_is_bool(type) && (type.bits < 32 || td_dtype_equal(type, TD_I32)))
    return true;
  return td_op_fail(call, "%s must be an integer of 8 or 16 bits, or int32, not %s", what,
                    td_dtype_name(type));
}

// A scale or zero point that is one number or a vector along `axis`, shaped to broadcast over x.
static td_te *along_axis(const td_op_call *call, const td_te *parameter, const td_te *x, int axis) {
  td_ir *ir = call->ir;
  td_dims shape = {0}, own = td_extents(parameter);
  if (!is_single(parameter)) {
    bool may_be_single = !td_dims_are_fixed(&own);
    if (own.rank != 1 || !td_rank(x) ||
        !td_guard_sizes(TD_GUARD_EQUAL, own.dims[0], td_extent(x, axis), may_be_single))
      return td_op_fail(call, "scales or zero points of shape %s do not fit axis %d of the tensor",
                        td_dims_format(&own).text, axis);
    for (; shape.rank < td_rank(x) - axis; shape.rank++)
      shape.dims[shape.rank] = shape.rank ? TD_SIZE(1) : own.dims[0];
  }
  td_te *out = td_compute_over(ir, "parameter", shape);
  return td_define(out, td_at_broadcast(parameter, own.rank, out->axes));
}

typedef struct {
  td_te *scale, *zero_point; // both broadcast over the tensor
} quantization;

static td_te *read_parameter(const td_op_call *call, size_t index, const td_te *x) {
  td_te *parameter = call->inputs[index];
  td_dims own = td_extents(parameter), shape = td_extents(x);
  int axis = 0;
  if (is_single(parameter)) return along_axis(call, parameter, x, 0);
  if (call->op->variant == ALONG_AXIS)
    return td_resolve_axis(call, td_attr_int(call, "axis", -1), shape.rank, &axis)
               ? along_axis(call, parameter, x, axis)
               : NULL;
  if (call->op->variant == BROADCAST && td_require_broadcast(&own, &shape)) return parameter;
  return td_op_fail(call, "scales or zero points of shape %s are not supported on %s",
                    td_dims_format(&own).text, td_dims_format(&shape).text);
}

// The scale at input `index`, and the zero point after it.
static bool read_quantization(const td_op_call *call, size_t index, const td_te *x,
                              quantization *out) {
  *out = (quantization){read_parameter(call, index, x), read_parameter(call, index + 1, x)};
  if (!out->scale || !out->zero_point) return false;
  if (td_is_float(td_type(out->scale)) && !td_is_float(td_type(out->zero_point))) return true;
  return td_op_fail(call, "a scale must be floating point, and a zero point an integer");
}

static td_expr at(const td_te *te, const td_te *place) {
  return td_at_broadcast(te, td_rank(place), place->axes);
}

// Most zero points are 0, which then costs a kernel nothing.
static td_expr zero_point_at(td_dtype type, td_te *zero_point, const td_te *place) {
  td_interval known = td_known_range(zero_point);
  return known.low || known.high ? td_cast(place->ir, type, at(zero_point, place))
                                 : td_number(place->ir, type, 0);
}

static td_expr centered(td_dtype type, const td_te *x, td_te *zero_point, const td_te *place) {
  td_ir *ir = x->ir;
  return td_sub(ir, td_cast(ir, type, at(x, place)), zero_point_at(type, zero_point, place));
}

// Defines `out` as a whole number of steps from the zero point.
static td_te *define_as_steps(const td_op_call *call, td_te *out, td_dtype type, td_expr steps,
                              td_te *zero_point) {
  td_ir *ir = call->ir;
  if (!check_quantized(call, type, "the result")) return NULL;
  if (type.bits == 32) steps = td_cast(ir, TD_I64, steps);
  td_expr offset = zero_point_at(steps->type, zero_point, out);
  return td_define(out, td_saturate(ir, type, td_add(ir, steps, offset)));
}

// An operation on two scales, in float64.
static td_te *combine_scales(td_expr_kind kind, const td_te *a, const td_te *b) {
  td_ir *ir = a->ir;
  td_dims a_shape = td_extents(a), b_shape = td_extents(b), shape;
  td_broadcast_dims(&a_shape, &b_shape, &shape);
  td_te *out = td_compute_over(ir, "factor", shape);
  return td_define(
      out, td_binary(ir, kind, td_cast(ir, TD_F64, at(a, out)), td_cast(ir, TD_F64, at(b, out))));
}

// Whether every negative number of steps saturates, as it does after a ReLU.
static bool drops_negatives(const quantization *to, td_dtype type) {
  return type.bits < 32 && td_known_range(to->zero_point).high <= td_lowest_integer(type);
}

// The int32 `steps` of one scale, in steps of another.
static td_expr rescale(const td_op_call *call, td_expr steps, const td_te *from, const td_te *to,
                       const td_te *place, td_dtype goal, bool only_positive) {
  td_ir *ir = call->ir;
  td_rounding rounding = td_attr_rounding(call, TD_ROUND_UPWARD);
  td_te *factor = combine_scales(TD_DIV, from, to);
  td_dtype type = td_streq(td_attr_text(call, "compute_dtype", "None"), "None")
                      ? TD_I64
                      : td_attr_dtype(call, "compute_dtype", TD_I64);
  if (td_is_float(type)) {
    td_expr real = td_mul(ir, td_cast(ir, type, steps), td_cast(ir, type, at(factor, place)));
    return td_round_real(ir, real, rounding, goal);
  }
  td_fixed_point fixed = td_fixed_point_of(factor);
  return td_apply_fixed_point(&fixed, place, steps, rounding, only_positive);
}

static td_te *quantize(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  quantization to;
  if (!read_quantization(call, 1, x, &to)) return NULL;
  if (!td_is_float(td_type(x))) return td_op_fail(call, "the input must be floating point");
  td_dtype type = td_attr_dtype(call, "out_dtype", TD_I8);
  td_te *out = td_compute_over(ir, "quantized", td_extents(x));
  td_expr real = td_div(ir, at(x, out), td_cast(ir, td_type(x), at(to.scale, out)));
  td_expr steps = td_round_real(ir, real, td_attr_rounding(call, TD_ROUND_TONEAREST), type);
  return define_as_steps(call, out, type, steps, to.zero_point);
}

static td_te *dequantize(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  quantization from;
  if (!check_quantized(call, td_type(x), "the input") || !read_quantization(call, 1, x, &from))
    return NULL;
  td_dtype type = td_attr_dtype(call, "out_dtype", TD_F32), exact = type.bits > 32 ? type : TD_F32;
  if (!td_is_float(type)) return td_op_fail(call, "out_dtype must be floating point");
  td_te *out = td_compute_over(ir, "dequantized", td_extents(x));
  td_expr steps = td_cast(ir, exact, centered(TD_I32, x, from.zero_point, out));
  return td_define(out,
                   td_cast(ir, type, td_mul(ir, steps, td_cast(ir, exact, at(from.scale, out)))));
}

static td_te *requantize(const td_op_call *call) {
  const td_te *x = call->inputs[0];
  quantization from, to;
  if (!check_quantized(call, td_type(x), "the input") || !read_quantization(call, 1, x, &from) ||
      !read_quantization(call, 3, x, &to))
    return NULL;
  td_dtype type = td_attr_dtype(call, "out_dtype", TD_I8);
  td_te *out = td_compute_over(call->ir, "requantized", td_extents(x));
  td_expr steps = centered(TD_I32, x, from.zero_point, out);
  return define_as_steps(
      call, out, type,
      rescale(call, steps, from.scale, to.scale, out, type, drops_negatives(&to, type)),
      to.zero_point);
}

static td_te *scaled_by(const td_te *scale, double factor) {
  td_ir *ir = scale->ir;
  td_te *out = td_compute_over(ir, "scale", td_extents(scale));
  return td_define(out,
                   td_mul(ir, td_cast(ir, TD_F64, at(scale, out)), td_number(ir, TD_F64, factor)));
}

typedef struct {
  td_expr steps; // from the zero point
  const td_te *scale;
} term;

// A term with `bits` more bits, in steps of the common scale.
static td_expr widen_term(const td_op_call *call, const term *terms, int index, int bits,
                          const td_te *common, const td_te *place) {
  td_ir *ir = call->ir;
  const term *own = &terms[index];
  td_dtype type = td_type(call->inputs[index]);
  if (type.bits == 8 && !td_find_attr(&call->attrs, "compute_dtype") &&
      td_is_known_to_fit(call->inputs[3 + 2 * index], type)) {
    td_fixed_point factor = td_fixed_point_of(combine_scales(TD_DIV, own->scale, common));
    td_expr part = td_apply_fixed_point_to_byte(&factor, place, own->steps, bits,
                                                td_attr_rounding(call, TD_ROUND_UPWARD));
    if (part) return part;
  }
  td_expr steps = td_muli(ir, own->steps, INT64_C(1) << bits);
  return td_cast(ir, TD_I32, rescale(call, steps, own->scale, common, place, TD_I32, false));
}

// LiteRT's sum: both terms get `headroom` more bits and a common scale, and the result is rescaled.
static td_expr sum_with_headroom(const td_op_call *call, td_expr_kind kind, const term *terms,
                                 const td_te *scale, const td_te *place, bool only_positive) {
  td_ir *ir = call->ir;
  int64_t bits = td_attr_int(call, "headroom", 0);
  if (bits < 0 || bits > MAX_HEADROOM) {
    td_op_fail(call, "headroom must be 0 to %d", MAX_HEADROOM);
    return terms[0].steps;
  }
  td_te *common = scaled_by(combine_scales(TD_MAX, terms[0].scale, terms[1].scale), 2);
  td_expr parts[2];
  for (int i = 0; i < 2; i++) parts[i] = widen_term(call, terms, i, (int)bits, common, place);
  td_expr total = td_binary(ir, kind, parts[0], parts[1]);
  return rescale(call, total, scaled_by(common, ldexp(1, (int)-bits)), scale, place, TD_I32,
                 only_positive);
}

static td_expr combine_terms(const td_op_call *call, td_expr_kind kind, const term *terms,
                             const td_te *scale, const td_te *place, bool only_positive) {
  td_ir *ir = call->ir;
  if (kind == TD_MUL)
    return rescale(call, td_mul(ir, terms[0].steps, terms[1].steps),
                   combine_scales(TD_MUL, terms[0].scale, terms[1].scale), scale, place, TD_I32,
                   only_positive);
  if (td_find_attr(&call->attrs, "headroom"))
    return sum_with_headroom(call, kind, terms, scale, place, only_positive);
  td_expr parts[2];
  for (int i = 0; i < 2; i++)
    parts[i] = td_cast(ir, TD_I64,
                       rescale(call, terms[i].steps, terms[i].scale, scale, place, TD_I32, false));
  return td_binary(ir, kind, parts[0], parts[1]);
}

static td_te *arithmetic(const td_op_call *call, td_expr_kind kind) {
  td_ir *ir = call->ir;
  const td_te *a = call->inputs[0], *b = call->inputs[1];
  td_dims a_shape = td_extents(a), b_shape = td_extents(b), shape;
  quantization of_a, of_b, to;
  if (!check_quantized(call, td_type(a), "an operand") ||
      !check_quantized(call, td_type(b), "an operand") || !read_quantization(call, 2, a, &of_a) ||
      !read_quantization(call, 4, b, &of_b) || !read_quantization(call, 6, a, &to))
    return NULL;
  if (!td_broadcast_dims(&a_shape, &b_shape, &shape))
    return td_op_fail(call, "the shapes %s and %s cannot be broadcast together",
                      td_dims_format(&a_shape).text, td_dims_format(&b_shape).text);
  td_te *out = td_compute_over(ir, "quantized", shape);
  term terms[2] = {{centered(TD_I32, a, of_a.zero_point, out), of_a.scale}};
  terms[1] = (term){centered(TD_I32, b, of_b.zero_point, out), of_b.scale};
  return define_as_steps(
      call, out, td_type(a),
      combine_terms(call, kind, terms, to.scale, out, drops_negatives(&to, td_type(a))),
      to.zero_point);
}

// x * multiplier / 2^shift, all in int32.
static td_expr fixed_point_multiply(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  for (int i = 0; i < 3; i++)
    if (!td_dtype_equal(x[i]->type, TD_I32)) td_op_fail(call, "input %d must be int32", i);
  if (ir->error) return x[0];
  return td_saturate(
      ir, TD_I32,
      td_fixed_point_multiply(ir, x[0], x[1], x[2], td_attr_rounding(call, TD_ROUND_UPWARD)));
}

static td_te *add(const td_op_call *call) { return arithmetic(call, TD_ADD); }
static td_te *subtract(const td_op_call *call) { return arithmetic(call, TD_SUB); }
static td_te *multiply(const td_op_call *call) { return arithmetic(call, TD_MUL); }

bool td_read_quantized_product(const td_op_call *call, td_quantized_product *out) {
  static const char *const plain[] = {"nn.dense", "nn.conv1d", "nn.conv2d", "nn.conv3d",
                                      "nn.batch_matmul"};
  *out = (td_quantized_product){plain[call->op->variant]};
  td_attr sums = TD_TEXT("out_dtype", td_attr_text(call, "out_dtype", "int32"));
  // Relay's quantised batch_matmul always transposes its second operand.
  out->attrs = td_attrs_with(&call->ir->arena, &call->attrs,
                             call->op->variant == BATCHED ? TD_ATTRS(sums, TD_INT("transpose_b", 1))
                                                          : TD_ATTRS(sums));
  for (int i = 0; i < 2; i++) {
    td_dtype type = td_type(call->inputs[i]);
    if (!check_quantized(call, type, "an operand")) return false;
    if (td_is_float(td_type(call->inputs[2 + i])))
      return td_op_fail(call, "a zero point must be an integer");
    out->operands[i] = type.bits == 8 ? TD_I16 : TD_I32;
  }
  if (call->op->variant == BATCHED)
    return (is_single(call->inputs[2]) && is_single(call->inputs[3])) ||
           td_op_fail(call, "each zero point must be one number");
  if (call->op->variant == DENSE) return true;
  td_layout data, kernel;
  int rank = call->op->variant;
  if (td_rank(call->inputs[0]) != rank + 2 || td_rank(call->inputs[1]) != rank + 2)
    return td_op_fail(call, "the input and the weight must have %d dimensions", rank + 2);
  if (!td_read_layout(call, "data_layout", "NC", rank, &data) ||
      !td_read_layout(call, "kernel_layout", "OI", rank, &kernel))
    return false;
  out->axes[0] = data.channel;
  out->axes[1] = kernel.outer;
  return true;
}

// The scales are operands for Relay's sake; the qnn.requantize that follows applies them.
static td_te *product(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_quantized_product parts;
  if (!td_read_quantized_product(call, &parts)) return NULL;
  td_te *operands[2];
  for (int i = 0; i < 2; i++) {
    const td_te *x = call->inputs[i];
    td_te *zero_point = along_axis(call, call->inputs[2 + i], x, parts.axes[i]);
    if (!zero_point) return NULL;
    operands[i] = td_compute_over(ir, "centered", td_extents(x));
    td_define(operands[i], centered(parts.operands[i], x, zero_point, operands[i]));
  }
  const td_op *plain = td_find_op(parts.plain);
  return plain->define(&(td_op_call){ir, plain, operands, 2, parts.attrs});
}

bool td_is_quantized_product(const td_op *op) { return op->define == product; }

bool td_is_int8_product(const td_op_call *call) {
  return call->op->define == product && call->op->variant != BATCHED &&
         td_type(call->inputs[0]).bits == 8 && td_type(call->inputs[1]).bits == 8 &&
         is_single(call->inputs[2]) &&
         td_dtype_equal(td_attr_dtype(call, "out_dtype", TD_I32), TD_I32);
}

double td_bound_of_byte_product(const td_dims *weights, int axis) {
  td_dims terms = *weights;
  terms.dims[axis] = TD_SIZE(1);
  return (double)td_size_range(td_dims_elements(&terms)).high * UINT8_MAX * UINT8_MAX;
}

int td_quantized_conv_rank(const td_op *op) {
  return op->define == product && op->variant != BATCHED ? op->variant : 0;
}

const char *td_broadcasting_twin(const td_op *op) {
  for (const td_op *twin = td_quantized_ops; twin->name; twin++)
    if (twin->define == op->define && op->variant == ALONG_AXIS && twin->variant == BROADCAST)
      return twin->name;
  return NULL;
}

const td_op td_quantized_ops[] = {
    {"qnn.quantize", TD_INJECTIVE, 3, 3, quantize, .variant = ALONG_AXIS},
    {"qnn.dequantize", TD_INJECTIVE, 3, 3, dequantize, .variant = ALONG_AXIS},
    {"qnn.requantize", TD_INJECTIVE, 5, 5, requantize, .variant = ALONG_AXIS},
    {"qnn.broadcast_quantize", TD_ELEMENTWISE, 3, 3, quantize, .variant = BROADCAST},
    {"qnn.broadcast_dequantize", TD_ELEMENTWISE, 3, 3, dequantize, .variant = BROADCAST},
    {"qnn.broadcast_requantize", TD_ELEMENTWISE, 5, 5, requantize, .variant = BROADCAST},
    {"qnn.add", TD_ELEMENTWISE, 8, 8, add},
    {"qnn.subtract", TD_ELEMENTWISE, 8, 8, subtract},
    {"qnn.mul", TD_ELEMENTWISE, 8, 8, multiply},
    {"qnn.fixed_point_multiply", TD_ELEMENTWISE, 3, 3, .scalar = fixed_point_multiply},
    {"qnn.conv1d", TD_ANCHOR, 6, 6, product, .variant = 1},
    {"qnn.conv2d", TD_ANCHOR, 6, 6, product, .variant = 2},
    {"qnn.conv3d", TD_ANCHOR, 6, 6, product, .variant = 3},
    {"qnn.dense", TD_ANCHOR, 6, 6, product, .variant = DENSE},
    {"qnn.batch_matmul", TD_ANCHOR, 6, 6, product, .variant = BATCHED},
    {0},
};
