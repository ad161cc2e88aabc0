// Operators that shift and scale along one axis.
#include "compiler/ops/normalization.h"

#include <float.h>
#include <string.h>

#include "base/text.h"
#include "compiler/ops/reduction.h"

// Checks that every input after the first is a vector along the "axis" of the first.
static bool per_channel_axis(const td_op_call *call, int64_t usual_axis, int *axis) {
  const td_te *x = call->inputs[0];
  if (!td_resolve_axis(call, td_attr_int(call, "axis", usual_axis), td_rank(x), axis)) return false;
  for (size_t i = 1; i < call->count; i++) {
    td_dims shape = td_extents(call->inputs[i]);
    if (shape.rank != 1 || !td_require_equal(shape.dims[0], td_extent(x, *axis)))
      return td_op_fail(call, "input %zu is %s, but there are %s channels", i,
                        td_dims_format(&shape).text, td_size_format(td_extent(x, *axis)).text);
  }
  return true;
}

static td_te *bias_add(const td_op_call *call) {
  int axis;
  if (!per_channel_axis(call, 1, &axis)) return NULL;
  td_te *out = td_compute_over(call->ir, "biased", td_extents(call->inputs[0]));
  td_expr x = td_at(call->inputs[0], out->axes);
  return td_define(out, td_add(call->ir, x, TD_AT(call->inputs[1], out->axes[axis])));
}

static td_te *prelu(const td_op_call *call) {
  td_ir *ir = call->ir;
  int axis;
  if (!per_channel_axis(call, 1, &axis)) return NULL;
  td_te *out = td_compute_over(ir, "prelu", td_extents(call->inputs[0]));
  td_expr x = td_at(call->inputs[0], out->axes), slope = TD_AT(call->inputs[1], out->axes[axis]);
  return td_define(out,
                   td_select(ir, td_lt(ir, x, td_number(ir, x->type, 0)), td_mul(ir, x, slope), x));
}

// At the element of `place`.
static td_expr mean_along(const td_te *x, const char *name, int axis, const td_te *place) {
  bool chosen[TD_MAX_RANK] = {0};
  chosen[axis] = true;
  td_te *total = td_reduce(x, name, TD_ADD, chosen, true);
  return td_div(x->ir, td_at_broadcast(total, td_rank(x), place->axes),
                td_size_as(x->ir, td_type(x), td_extent(x, axis)));
}

static td_expr root_mean_square(const td_op_call *call, const td_te *x, int axis,
                                const td_te *place) {
  td_ir *ir = call->ir;
  td_te *squared = td_compute_over(ir, "squared", td_extents(x));
  td_define(squared, td_mul(ir, td_at(x, squared->axes), td_at(x, squared->axes)));
  td_expr epsilon = td_number(ir, td_type(x), td_attr_real(call, "epsilon", 1e-5));
  return td_math(ir, "sqrt", td_add(ir, mean_along(squared, "squares", axis, place), epsilon));
}

// The inputs are x, gamma and beta. The variance is taken around the mean, in a second pass,
// because the mean of the squares loses it when the values are large and close together.
static td_te *layer_norm(const td_op_call *call) {
  td_ir *ir = call->ir;
  int axis;
  if (!per_channel_axis(call, -1, &axis)) return NULL;
  td_dtype type = td_accumulator_type(td_type(call->inputs[0]));
  td_te *x = td_converted(call->inputs[0], type),
        *centred = td_compute_over(ir, "centred", td_extents(x)),
        *out = td_compute_over(ir, "normalized", td_extents(x));
  td_define(centred, td_sub(ir, td_at(x, centred->axes), mean_along(x, "total", axis, centred)));
  td_expr y = td_div(ir, td_at(centred, out->axes), root_mean_square(call, centred, axis, out));
  if (td_attr_int(call, "scale", 1))
    y = td_mul(ir, y, td_cast(ir, type, TD_AT(call->inputs[1], out->axes[axis])));
  if (td_attr_int(call, "center", 1))
    y = td_add(ir, y, td_cast(ir, type, TD_AT(call->inputs[2], out->axes[axis])));
  return td_define(out, td_cast(ir, td_type(call->inputs[0]), y));
}

// The inputs are x and gamma.
static td_te *rms_norm(const td_op_call *call) {
  td_ir *ir = call->ir;
  int axis;
  if (!per_channel_axis(call, -1, &axis)) return NULL;
  td_dtype type = td_accumulator_type(td_type(call->inputs[0]));
  td_te *x = td_converted(call->inputs[0], type),
        *out = td_compute_over(ir, "normalized", td_extents(x));
  td_expr factor = td_div(ir, td_number(ir, type, 1), root_mean_square(call, x, axis, out)),
          gamma = td_cast(ir, type, TD_AT(call->inputs[1], out->axes[axis])),
          y = td_mul(ir, td_mul(ir, td_at(x, out->axes), factor), gamma);
  return td_define(out, td_cast(ir, td_type(call->inputs[0]), y));
}

// The inputs are x, gamma, beta, the mean and the variance.
static td_te *batch_norm(const td_op_call *call) {
  td_ir *ir = call->ir;
  int axis;
  if (!per_channel_axis(call, 1, &axis)) return NULL;
  td_te *out = td_compute_over(ir, "normalized", td_extents(call->inputs[0]));
  td_expr y = td_at(call->inputs[0], out->axes), channel = out->axes[axis];
  td_expr epsilon = td_number(ir, y->type, td_attr_real(call, "epsilon", 1e-5));
  y = td_sub(ir, y, TD_AT(call->inputs[3], channel));
  y = td_div(ir, y, td_math(ir, "sqrt", td_add(ir, TD_AT(call->inputs[4], channel), epsilon)));
  if (td_attr_int(call, "scale", 1)) y = td_mul(ir, y, TD_AT(call->inputs[1], channel));
  if (td_attr_int(call, "center", 1)) y = td_add(ir, y, TD_AT(call->inputs[2], channel));
  return td_define(out, y);
}

static td_te *lrn(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  int64_t size = td_attr_int(call, "size", 5);
  int axis;
  if (!per_channel_axis(call, 1, &axis)) return NULL;
  if (size < 1 || size > INT32_MAX) return td_op_fail(call, "size must be positive");

  td_te *squares = td_compute_over(ir, "squares", td_extents(x));
  td_expr indices[TD_MAX_RANK];
  memcpy(indices, squares->axes, sizeof indices);
  indices[axis] =
      td_addi(ir, td_add(ir, indices[axis], td_reduce_along(squares, "r", size)), -(size / 2));
  td_expr neighbour = td_at(x, indices), square = td_mul(ir, neighbour, neighbour),
          zero = td_number(ir, td_type(x), 0);
  td_define_reduction(squares, TD_ADD,
                      td_guard(ir,
                               td_between_sizes(ir, indices[axis], TD_SIZE(0), td_extent(x, axis)),
                               square, zero));

  td_te *out = td_compute_over(ir, "lrn", td_extents(x));
  td_expr base = td_at(squares, out->axes);
  base =
      td_mul(ir, base, td_number(ir, td_type(x), td_attr_real(call, "alpha", 1e-4) / (double)size));
  base = td_add(ir, base, td_number(ir, td_type(x), td_attr_real(call, "bias", 2)));
  td_expr divisor =
      td_binary(ir, TD_POW, base, td_number(ir, td_type(x), td_attr_real(call, "beta", 0.75)));
  return td_define(out, td_div(ir, td_at(x, out->axes), divisor));
}

// The steps that softmax and its logarithm share.
typedef struct {
  td_te *shifted, *exponential, *total;
} exponentials;

// Subtracting the largest keeps them finite. With `allows_empty_rows`, a row of -infinity has a
// total of 0, and not NaN.
static exponentials exponentiate(td_te *x, int axis, bool allows_empty_rows) {
  td_ir *ir = x->ir;
  td_dims shape = td_extents(x);
  bool chosen[TD_MAX_RANK] = {0};
  chosen[axis] = true;
  td_te *largest = td_reduce(x, "largest", TD_MAX, chosen, true),
        *shifted = td_compute_over(ir, "shifted", shape);
  td_expr element = td_at(x, shifted->axes),
          shift = td_at_broadcast(largest, shape.rank, shifted->axes);
  if (allows_empty_rows)
    shift =
        td_max(ir, shift, td_number(ir, shift->type, shift->type.bits == 64 ? -DBL_MAX : -FLT_MAX));
  td_define(shifted, td_sub(ir, element, shift));
  td_te *exponential = td_compute_over(ir, "exponential", shape);
  td_define(exponential, td_math(ir, "exp", td_at(shifted, exponential->axes)));
  return (exponentials){shifted, exponential,
                        td_reduce(exponential, "total", TD_ADD, chosen, true)};
}

static bool zeroes_rows(const td_op_call *call, const char *kind) {
  return td_streq(td_attr_text(call, "zero_rows", "none"), kind);
}

td_expr td_share_of_total(const td_op_call *call, td_expr part, td_expr total) {
  td_ir *ir = call->ir;
  td_expr zero = td_number(ir, total->type, 0), one = td_number(ir, total->type, 1);
  // Any other row's total is at least 1, the exponential of its largest.
  if (zeroes_rows(call, "masked")) total = td_max(ir, total, one);
  td_expr share = td_mul(ir, part, td_div(ir, one, total));
  return zeroes_rows(call, "undefined") ? td_select(ir, td_lt(ir, zero, total), share, zero)
                                        : share;
}

td_te *td_softmax(const td_op_call *call, td_te *x, int axis) {
  if (!zeroes_rows(call, "masked") && !zeroes_rows(call, "undefined") && !zeroes_rows(call, "none"))
    return td_op_fail(call, "zero_rows must be none, masked or undefined");
  exponentials terms = exponentiate(x, axis, zeroes_rows(call, "masked"));
  td_te *out = td_compute_over(call->ir, "softmax", td_extents(x));
  return td_define(out, td_share_of_total(call, td_at(terms.exponential, out->axes),
                                          td_at_broadcast(terms.total, td_rank(x), out->axes)));
}

static td_te *logarithms_of_softmax(td_te *x, int axis) {
  td_ir *ir = x->ir;
  exponentials terms = exponentiate(x, axis, false);
  td_te *out = td_compute_over(ir, "softmax", td_extents(x));
  td_expr total = td_at_broadcast(terms.total, td_rank(x), out->axes);
  return td_define(out, td_sub(ir, td_at(terms.shifted, out->axes), td_math(ir, "log", total)));
}

enum { PROBABILITIES, LOGARITHMS };

static td_te *softmax(const td_op_call *call) {
  td_dtype type = td_type(call->inputs[0]);
  td_te *x = td_converted(call->inputs[0], td_accumulator_type(type));
  int axis;
  if (!td_resolve_axis(call, td_attr_int(call, "axis", -1), td_rank(x), &axis)) return NULL;
  td_te *out =
      call->op->variant == LOGARITHMS ? logarithms_of_softmax(x, axis) : td_softmax(call, x, axis);
  return out ? td_converted(out, type) : NULL;
}

const td_op td_normalization_ops[] = {
    {"nn.bias_add", TD_INJECTIVE, 2, 2, bias_add},
    {"nn.batch_norm", TD_INJECTIVE, 5, 5, batch_norm},
    {"nn.prelu", TD_INJECTIVE, 2, 2, prelu},
    {"nn.layer_norm", TD_OPAQUE, 3, 3, layer_norm},
    {"nn.rms_norm", TD_OPAQUE, 2, 2, rms_norm},
    {"nn.lrn", TD_OPAQUE, 1, 1, lrn},
    {"nn.softmax", TD_OPAQUE, 1, 1, softmax, .variant = PROBABILITIES},
    {"nn.log_softmax", TD_OPAQUE, 1, 1, softmax, .variant = LOGARITHMS},
    {0},
};
