// Makes integer operators of QDQ groups, where an operator on reals stands between dequantisations
// and a quantisation. Each dequantisation is moved down the graph until it meets a quantisation.
//   before: quantize(relu(bias_add(conv2d(dequantize(x), dequantize(w)), b)))
//   after:  clip(qnn.requantize(bias_add(qnn.conv2d(x, w), b / (x_scale * w_scale))))
#include "compiler/graph/passes/fuse_quantized.h"

#include <math.h>

#include "base/checked.h"
#include "base/memory.h"
#include "base/text.h"

#include "compiler/graph/constants.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/product.h"
#include "compiler/ops/quantized.h"

// The reals scale * (values - zero_point).
typedef struct {
  td_value values, scale, zero_point;
  int axis; // along which they run; -1 if each is one number
} quantized;

static bool is_single(td_value x) { return td_dims_are_single(&x->shape); }

static bool is_any_op(td_value node, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (td_is_op(node, names[i])) return true;
  return false;
}

static int axis_of(td_rewriter *rewriter, td_value node, int64_t usual) {
  td_op_call call = td_call_of(&rewriter->ir, node);
  return (int)td_floor_mod(td_attr_int(&call, "axis", usual), node->shape.rank);
}

// The parts of a qnn.quantize or qnn.dequantize, if its parameters are known.
static bool read_conversion(td_rewriter *rewriter, td_value node, quantized *out) {
  const td_value *in = node->inputs.items;
  *out = (quantized){in[0], in[1], in[2], -1};
  if (!is_single(in[1]) || !is_single(in[2])) out->axis = axis_of(rewriter, node, -1);
  return in[1]->is_constant && in[2]->is_constant;
}

static bool match_dequantized(td_rewriter *rewriter, td_value x, quantized *out) {
  if (td_is_op(x, "transpose") && x->is_constant) {
    if (!match_dequantized(rewriter, x->inputs.items[0], out)) return false;
    int64_t order[TD_MAX_RANK];
    td_transpose_order(x, order);
    out->values = td_transpose(rewriter->graph, out->values, order);
    for (int i = 0, axis = out->axis; i < x->shape.rank; i++)
      if (order[i] == axis) out->axis = i;
    return true;
  }
  return td_is_op(x, "qnn.dequantize") && read_conversion(rewriter, x, out);
}

static bool has_one_positive_scale(td_rewriter *rewriter, const quantized *x) {
  return x->axis < 0 && td_constant_real(rewriter->graph, x->scale) > 0;
}

static bool match_activations(td_rewriter *rewriter, td_value x, quantized *out) {
  return match_dequantized(rewriter, x, out) && out->values->type.bits == 8 &&
         has_one_positive_scale(rewriter, out);
}

static td_value dequantize(td_graph *graph, const quantized *x, td_dtype type) {
  return td_apply(graph, "qnn.dequantize", TD_VALUES(x->values, x->scale, x->zero_point),
                  TD_ATTRS(TD_INT("axis", x->axis), TD_TEXT("out_dtype", td_dtype_name(type))));
}

static td_value in_float64(td_graph *graph, td_value x) {
  return td_cast_to(graph, is_single(x) ? td_reshape(graph, x, (td_dims){0}) : x, TD_F64);
}

// Where the output channels are in a product's weights and in its result.
static bool find_channel_axes(td_rewriter *rewriter, td_value node, int *in_weights,
                              int *in_result) {
  *in_weights = 0;
  *in_result = node->shape.rank - 1;
  if (!td_conv_rank(node->op)) return true;
  td_op_call call = td_call_of(&rewriter->ir, node);
  td_conv conv;
  if (!td_read_conv(&call, &conv)) return false;
  *in_weights = conv.kernel_layout.outer;
  *in_result = conv.window.layout.channel;
  return conv.multiplier == 1;
}

// The most that each channel of a product can be, by what its constant weights are.
static td_value bounds_by_weights(td_graph *graph, td_value weights, td_value zero_point,
                                  int channel_axis) {
  zero_point = td_along_axis(graph, zero_point, channel_axis, weights->shape.rank);
  weights =
      td_minus(graph, td_cast_to(graph, weights, TD_F64), td_cast_to(graph, zero_point, TD_F64));
  td_value totals = td_apply(graph, "sum", TD_VALUES(td_unary_op(graph, "abs", weights)),
                             TD_ATTRS(TD_INT("axis", channel_axis), TD_INT("exclude", 1)));
  return td_scaled(graph, td_fold(graph, totals), UINT8_MAX);
}

static double largest(td_graph *graph, td_value constant) {
  return td_constant_real(graph, td_unary_op(graph, "max", constant));
}

static bool sums_fit_int32(td_graph *graph, const quantized *weights, int channel_axis) {
  return td_bound_of_byte_product(&weights->values->shape, channel_axis) <= INT32_MAX ||
         (weights->values->is_constant &&
          largest(graph, bounds_by_weights(graph, weights->values, weights->zero_point,
                                           channel_axis)) < INT32_MAX);
}

static td_value sink_below_product(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  quantized x, weights, sums;
  int in_weights;
  if (!match_activations(rewriter, node->inputs.items[0], &x) ||
      !match_dequantized(rewriter, node->inputs.items[1], &weights) ||
      weights.values->type.bits != 8 ||
      !find_channel_axes(rewriter, node, &in_weights, &sums.axis) ||
      (weights.axis >= 0 && weights.axis != in_weights) ||
      !sums_fit_int32(graph, &weights, in_weights))
    return node;
  sums.values = td_apply(
      graph, td_arena_printf(graph->arena, "q%s", node->op->name),
      TD_VALUES(x.values, weights.values, x.zero_point, weights.zero_point, x.scale, weights.scale),
      td_attrs_with(graph->arena, &node->attrs, TD_ATTRS(TD_TEXT("out_dtype", "int32"))));
  td_value x_scale = in_float64(graph, x.scale);
  sums.scale = td_binary_op(graph, "multiply", x_scale, in_float64(graph, weights.scale));
  sums.zero_point = td_scalar_like(graph, sums.values, 0);
  return dequantize(graph, &sums, node->type);
}

static td_value sink_below_movement(td_rewriter *rewriter, td_value node) {
  quantized x;
  if (!match_activations(rewriter, node->inputs.items[0], &x)) return node;
  x.values = td_reapply(rewriter->graph, node, TD_VALUES(x.values), TD_NO_ATTRS);
  return dequantize(rewriter->graph, &x, node->type);
}

// Whole numbers add up exactly in any order, so the average is the same on every target.
static td_value sink_scale_below_average(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  quantized x;
  if (!td_dtype_equal(node->type, TD_F32) ||
      !match_activations(rewriter, node->inputs.items[0], &x))
    return node;
  td_value scale = td_cast_to(graph, in_float64(graph, x.scale), TD_F32);
  x.scale = td_scalar_like(graph, scale, 1);
  td_value average = td_reapply(graph, node, TD_VALUES(dequantize(graph, &x, TD_F32)), TD_NO_ATTRS);
  return td_binary_op(graph, "multiply", average, scale);
}

static td_value requantize(td_graph *graph, const quantized *x, const quantized *to,
                           td_dtype type) {
  if (x->axis < 0 && td_dtype_equal(x->values->type, type) &&
      td_constant_real(graph, x->scale) == td_constant_real(graph, to->scale) &&
      td_constant_real(graph, x->zero_point) == td_constant_real(graph, to->zero_point))
    return x->values;
  td_value scale = td_scale_for_float32_factor(graph, x->scale, to->scale);
  return td_apply(graph, "qnn.requantize",
                  TD_VALUES(x->values, scale, x->zero_point, to->scale, to->zero_point),
                  TD_ATTRS(TD_INT("axis", x->axis), TD_TEXT("out_dtype", td_dtype_name(type))));
}

// Quantisers give a channel with tiny weights a bias that fills an int32. It is cut back until no
// sum can overflow; NULL if that would show in the result, where a unit of a sum is `factor` steps.
static td_value leave_room_for_sums(td_rewriter *rewriter, td_value product, td_value bias,
                                    td_value factor) {
  const double harmless_steps = 0.25;
  td_graph *graph = rewriter->graph;
  td_op_call call = td_call_of(&rewriter->ir, product);
  td_quantized_product parts;
  if (!td_read_quantized_product(&call, &parts)) return NULL;
  td_value weights = product->inputs.items[1], size = td_unary_op(graph, "abs", bias);
  int axis = parts.axes[1];
  if (largest(graph, size) + td_bound_of_byte_product(&weights->shape, axis) <= INT32_MAX)
    return bias;
  if (!weights->is_constant) return NULL;
  td_value totals = bounds_by_weights(graph, weights, product->inputs.items[3], axis);
  td_value room = td_binary_op(graph, "subtract", td_scalar_like(graph, bias, INT32_MAX), totals);
  td_value kept = td_binary_op(graph, "minimum", size, room);
  td_value lost =
      td_binary_op(graph, "multiply", td_binary_op(graph, "subtract", size, kept), factor);
  return largest(graph, td_unary_op(graph, "abs", lost)) <= harmless_steps
             ? td_binary_op(graph, "multiply", kept, td_unary_op(graph, "sign", bias))
             : NULL;
}

// A constant that is added to the channels along `axis`, as a vector; or NULL.
static td_value match_bias(td_rewriter *rewriter, td_value node, td_value bias, int axis) {
  td_size channels = node->shape.dims[axis];
  bool fits =
      td_is_op(node, "nn.bias_add")
          ? axis_of(rewriter, node, 1) == axis
          : bias->shape.rank >= node->shape.rank - axis &&
                td_size_is(bias->shape.dims[bias->shape.rank - node->shape.rank + axis], channels);
  return fits && bias->is_constant && td_size_is(td_dims_elements(&bias->shape), channels)
             ? td_reshape(rewriter->graph, bias, TD_DIMS(channels))
             : NULL;
}

static bool match_biased_product(td_rewriter *rewriter, td_value node, const quantized *to,
                                 quantized *out) {
  td_graph *graph = rewriter->graph;
  if (!td_is_op(node, "nn.bias_add") && !td_is_op(node, "add")) return false;
  bool bias_first = node->inputs.items[0]->is_constant;
  td_value sums = node->inputs.items[bias_first];
  if (!match_dequantized(rewriter, sums, out) || !out->values->op ||
      !td_is_quantized_product(out->values->op) || !td_dims_equal(&sums->shape, &node->shape) ||
      !is_single(out->zero_point))
    return false;
  int axis = axis_of(rewriter, sums, -1);
  td_value bias = match_bias(rewriter, node, node->inputs.items[!bias_first], axis);
  if (!bias) return false;
  td_value scale = in_float64(graph, out->scale);
  bias = td_binary_op(graph, "divide", td_cast_to(graph, bias, TD_F64), scale);
  bias = leave_room_for_sums(rewriter, out->values, bias,
                             td_binary_op(graph, "divide", scale, in_float64(graph, to->scale)));
  if (!bias) return false;
  bias = td_cast_to(graph, td_unary_op(graph, "nearbyint", bias), out->values->type);
  out->values =
      td_apply(graph, "nn.bias_add", TD_VALUES(out->values, bias), TD_ATTRS(TD_INT("axis", axis)));
  return true;
}

static td_value quantize_arithmetic(td_rewriter *rewriter, td_value node, const quantized *to,
                                    td_dtype type) {
  const char *op = td_is_op(node, "add")        ? "qnn.add"
                   : td_is_op(node, "subtract") ? "qnn.subtract"
                   : td_is_op(node, "multiply") ? "qnn.mul"
                                                : NULL;
  quantized a, b;
  if (!op || !match_activations(rewriter, node->inputs.items[0], &a) ||
      !match_activations(rewriter, node->inputs.items[1], &b) ||
      !td_dtype_equal(a.values->type, type))
    return NULL;
  return td_apply(rewriter->graph, op,
                  TD_VALUES(a.values, b.values, a.scale, a.zero_point, b.scale, b.zero_point,
                            to->scale, to->zero_point),
                  td_streq(op, "qnn.mul") ? TD_NO_ATTRS
                                          : TD_ATTRS(TD_INT("headroom", TD_SUM_HEADROOM)));
}

static td_value quantize_in_integers(td_rewriter *rewriter, td_value x, const quantized *to,
                                     td_dtype type);

// Quantising keeps the order of numbers, so it can come before a clamp.
static td_value quantize_clamp(td_rewriter *rewriter, td_value node, const quantized *to,
                               td_dtype type) {
  td_graph *graph = rewriter->graph;
  td_value x = node->inputs.items[0];
  if (td_is_op(x, "clip") || td_is_op(x, "nn.relu")) return NULL; // bounds the recursion
  if (!(x = quantize_in_integers(rewriter, x, to, type))) return NULL;
  td_op_call call = td_call_of(&rewriter->ir, node);
  double low = td_attr_real(&call, "a_min", td_is_op(node, "clip") ? -INFINITY : 0),
         high = td_attr_real(&call, "a_max", INFINITY);
  double scale = td_constant_real(graph, to->scale), zero = td_constant_real(graph, to->zero_point);
  low = nearbyintf((float)(low / scale)) + zero;
  high = nearbyintf((float)(high / scale)) + zero;
  bool binds = low > (double)td_lowest_integer(type) || high < (double)td_highest_integer(type);
  return binds ? td_clip(graph, x, low, high) : x;
}

static td_value quantize_parts(td_rewriter *rewriter, td_value node, const quantized *to,
                               td_dtype type) {
  td_values parts = {0};
  for (size_t i = 0; i < node->inputs.count; i++) {
    quantized part;
    if (!match_activations(rewriter, node->inputs.items[i], &part)) return NULL;
    TD_PUSH(rewriter->graph->arena, &parts, requantize(rewriter->graph, &part, to, type));
  }
  return td_reapply(rewriter->graph, node, parts, TD_NO_ATTRS);
}

// NULL if x has to be computed in reals.
static td_value quantize_in_integers(td_rewriter *rewriter, td_value x, const quantized *to,
                                     td_dtype type) {
  quantized from;
  if (match_dequantized(rewriter, x, &from) || match_biased_product(rewriter, x, to, &from))
    return requantize(rewriter->graph, &from, to, type);
  if (td_is_op(x, "clip") || td_is_op(x, "nn.relu")) return quantize_clamp(rewriter, x, to, type);
  if (td_is_op(x, "concatenate")) return quantize_parts(rewriter, x, to, type);
  return quantize_arithmetic(rewriter, x, to, type);
}

bool td_only_moves_values(td_value node) {
  static const char *const movements[] = {
      "reshape",       "squeeze",       "expand_dims",   "nn.batch_flatten",     "transpose",
      "nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", "nn.global_max_pool2d", "strided_slice"};
  return is_any_op(node, movements, TD_COUNT(movements));
}

static td_value fuse(td_rewriter *rewriter, td_value node) {
  static const char *const averages[] = {"nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d",
                                         "nn.global_avg_pool2d", "mean"};
  if (td_conv_rank(node->op) || td_is_op(node, "nn.dense"))
    return sink_below_product(rewriter, node);
  if (td_only_moves_values(node)) return sink_below_movement(rewriter, node);
  if (is_any_op(node, averages, TD_COUNT(averages)))
    return sink_scale_below_average(rewriter, node);
  quantized to;
  if (!td_is_op(node, "qnn.quantize") || node->type.bits != 8 ||
      !read_conversion(rewriter, node, &to) || !has_one_positive_scale(rewriter, &to))
    return node;
  td_value fused = quantize_in_integers(rewriter, to.values, &to, node->type);
  return fused ? fused : node;
}

// ONNX's rounding marks a QDQ model. The other formats say in integers what they mean to be
// computed in integers, and their bytes must not change.
static bool is_qdq_model(const td_graph *graph) {
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++) {
    const td_attr *rounding = td_find_attr(&order.items[i]->attrs, "rounding");
    if (rounding && rounding->text && td_streq(rounding->text, "TOEVEN")) return true;
  }
  return false;
}

void td_fuse_quantized(td_graph *graph) {
  if (is_qdq_model(graph)) td_rewrite_graph(graph, fuse);
}
