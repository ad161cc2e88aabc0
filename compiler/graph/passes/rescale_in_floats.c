// Requantises with one fused multiply-add where that gives the very same bytes as the 64-bit
// product, in half the instructions. It rounds only once, so it is enough that float32 holds the
// factors and the sums, and that no product is a tie.
//   before: qnn.broadcast_requantize(qnn.conv2d(x, w) + bias, from, 0, to, zero)
//   after:  rescale(qnn.conv2d(x, w) + bias, from / to, offset + zero)
#include <float.h>
#include <math.h>

#include "base/text.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantized.h"
#include "compiler/ops/quantized_rounding.h"
#include "devices/targets/dots.h"

static td_expr rescale(const td_op_call *call, const td_expr *x) {
  td_ir *ir = call->ir;
  td_expr sum = td_fused_multiply_add(ir, td_cast(ir, TD_F32, x[0]), x[1], x[2]);
  return td_saturate(ir, td_attr_dtype(call, "out_dtype", TD_I8), td_int32_beyond_offset(ir, sum));
}

static const td_op rescale_op = {"rescale", TD_ELEMENTWISE, 3, 3, .scalar = rescale};

// What is known of one channel.
typedef struct {
  double factor;
  double bias, spread; // each sum is within the spread of the bias
  double fewest, most; // steps from the zero point, beyond which a result saturates
} channel;

static double steps_for(const channel *self, double sum) {
  return fmin(fmax(round(sum * self->factor), self->fewest), self->most);
}

// As where the weights are next to nothing, and so the bias is huge.
static bool gives_one_result(const channel *self) {
  double margin = self->spread + (fabs(self->bias) + self->spread) * 2 * FLT_EPSILON;
  return steps_for(self, self->bias - margin) == steps_for(self, self->bias + margin);
}

static bool is_exact(const channel *self) {
  double largest_sum = fabs(self->bias) + self->spread,
         saturating = fmax(fabs(self->fewest), fabs(self->most)) + 1,
         digits = ldexp(frexp(self->factor, &(int){0}), FLT_MANT_DIG);
  if (!(self->factor > 0 && self->factor * largest_sum < TD_SMALL_REAL_LIMIT)) return false;
  if (gives_one_result(self)) return true;
  if (digits != floor(digits) ||
      fmin(largest_sum, saturating / self->factor) > ldexp(1, FLT_MANT_DIG))
    return false;
  // The factor is an odd number over a power of two, so no tie is below half of that number.
  double least_tie = ldexp(digits, -1 - __builtin_ctzll((uint64_t)digits));
  return least_tie > saturating;
}

static bool is_known_to_fit(td_rewriter *rewriter, td_value x, td_dtype type) {
  td_te *known;
  return td_dtype_equal(x->type, type) ||
         (x->is_constant &&
          td_graph_check(rewriter->graph,
                         td_express_constant(&rewriter->ir, x, &(td_map){0}, &known)) &&
          td_is_known_to_fit(known, type));
}

// Returns the bias, or NULL if the sums are not those of an 8-bit product.
static td_value read_sums(td_rewriter *rewriter, td_value sums, double *spread) {
  td_value bias = td_scalar_like(rewriter->graph, sums, 0);
  if (td_is_op(sums, "add") && sums->inputs.items[1]->is_constant) {
    bias = sums->inputs.items[1];
    sums = sums->inputs.items[0];
  }
  if (!sums->op || !td_is_quantized_product(sums->op)) return NULL;
  td_op_call call = td_call_of(&rewriter->ir, sums);
  td_quantized_product parts;
  if (!td_is_int8_product(&call) || !td_read_quantized_product(&call, &parts)) return NULL;
  for (int i = 0; i < 2; i++)
    if (!is_known_to_fit(rewriter, sums->inputs.items[2 + i], sums->inputs.items[i]->type))
      return NULL;
  *spread = td_bound_of_byte_product(&sums->inputs.items[1]->shape, parts.axes[1]);
  return bias;
}

static const double *reals_of(td_graph *graph, td_value constant, td_dims shape) {
  return td_fold(graph, td_broadcast_to(graph, td_cast_to(graph, constant, TD_F64), shape))->data;
}

static bool are_all_exact(td_graph *graph, td_value factor, td_value bias, channel each) {
  td_dims shape;
  if (!td_broadcast_dims(&factor->shape, &bias->shape, &shape)) return false;
  const double *factors = reals_of(graph, factor, shape), *biases = reals_of(graph, bias, shape);
  for (int64_t i = 0; i < td_size_value(td_dims_elements(&shape)) && !graph->error; i++) {
    each.factor = factors[i];
    each.bias = biases[i];
    if (!is_exact(&each)) return false;
  }
  return true;
}

static bool is_one_number(td_value x) { return x->is_constant && td_dims_are_single(&x->shape); }

static bool rounds_once_in_integers(const td_op_call *call) {
  return td_attr_rounding(call, TD_ROUND_UPWARD) != TD_ROUND_TWICE &&
         td_streq(td_attr_text(call, "compute_dtype", "None"), "None");
}

static td_value replace(td_rewriter *rewriter, td_value node) {
  enum { SUMS, FROM_SCALE, FROM_ZERO, TO_SCALE, TO_ZERO };
  td_graph *graph = rewriter->graph;
  if (!td_is_op(node, "qnn.broadcast_requantize") || node->is_constant || node->type.bits != 8)
    return node;
  const td_value *in = node->inputs.items;
  td_op_call call = td_call_of(&rewriter->ir, node);
  if (!rounds_once_in_integers(&call) || !in[FROM_SCALE]->is_constant ||
      !is_one_number(in[FROM_ZERO]) || !is_one_number(in[TO_SCALE]) || !is_one_number(in[TO_ZERO]))
    return node;
  double zero = td_constant_real(graph, in[TO_ZERO]);
  channel each = {.fewest = (double)td_lowest_integer(node->type) - zero,
                  .most = (double)td_highest_integer(node->type) - zero};
  td_value bias = read_sums(rewriter, in[SUMS], &each.spread);
  if (!bias || td_constant_real(graph, in[FROM_ZERO]) != 0 || fabs(zero) > UINT8_MAX) return node;
  td_value factor = td_over(graph, td_cast_to(graph, in[FROM_SCALE], TD_F64),
                            td_cast_to(graph, in[TO_SCALE], TD_F64));
  // A single scale may have more axes than the sums, which broadcasting would add to the result.
  if (factor->shape.rank > node->shape.rank || !are_all_exact(graph, factor, bias, each))
    return node;
  return td_apply_op(graph, &rescale_op,
                     TD_VALUES(in[SUMS], td_cast_to(graph, factor, TD_F32),
                               td_full(graph, TD_F32, (td_dims){0}, TD_SMALL_REAL_OFFSET + zero)),
                     TD_ATTRS(TD_TEXT("out_dtype", td_dtype_name(node->type))));
}

void td_rescale_in_floats(td_graph *graph, td_pass_context *context) {
  const td_pass_options *options = context->options;
  if (options->target && !options->back_end && td_fuses_multiply_add(options->target))
    td_rewrite_graph(graph, replace);
}
