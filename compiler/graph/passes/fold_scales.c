// Moves a constant factor per channel into the weights of the layer before it (backward) or after
// it (forward). With simplify-inference, this folds batch norm.
//   before: (conv2d(x, w) + b) * s + c;         conv2d(nn.relu(x * s + c), w)
//   after:  conv2d(x, w * s) + (b * s + c);     conv2d(nn.relu(x + c / s), w * s)
#include <math.h>

#include "compiler/graph/constants.h"
#include "compiler/graph/passes/channels.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

// x (op) constant, of x's shape.
static bool has_constant_operand(td_value node, const char *op) {
  if (!td_is_op(node, op) || !td_is_float(node->type)) return false;
  return node->inputs.items[1]->is_constant &&
         td_dims_equal(&node->shape, &node->inputs.items[0]->shape);
}

// What a factor has passed on its way to the weights.
enum { PASSED_RELU = 1, PASSED_SHIFT = 2 };

// A factor far from 1 could take weights out of their type's range, where the result was not.
static bool can_move(td_graph *graph, td_value factor, int passed) {
  td_value literal = td_fold(graph, factor);
  double limit = factor->type.bits == 16 ? 0x1p6 : 0x1p40;
  int64_t count = td_size_value(td_dims_elements(&factor->shape));
  for (int64_t i = 0; !graph->error && i < count; i++) {
    double value = td_load_scalar(factor->type, literal->data, i).real;
    bool may_vanish = !(passed & PASSED_SHIFT) && (value == 0 || factor->type.bits > 16);
    if (!(fabs(value) <= limit) || (passed & PASSED_RELU && value < 0) ||
        (!may_vanish && fabs(value) < 1 / limit))
      return false;
  }
  return true;
}

static td_value with_scaled_weights(td_graph *graph, td_value layer, td_value x, td_value factor,
                                    int weight_axis) {
  td_value weights = layer->inputs.items[1];
  weights = td_binary_op(graph, "multiply", weights,
                         td_along_axis(graph, factor, weight_axis, weights->shape.rank));
  const char *origin = graph->origin;
  graph->origin = layer->name; // not its batch norm's
  layer = td_reapply(graph, layer, TD_VALUES(x, weights), TD_NO_ATTRS);
  graph->origin = origin;
  return layer;
}

enum { MAX_STEPS = 4 }; // between a factor and its layer

// x * factor with the factor inside the weights that x comes from, or NULL.
static td_value absorb(td_rewriter *rewriter, td_value x, td_value factor, int passed, int steps) {
  td_graph *graph = rewriter->graph;
  if (td_is_shared(rewriter, x) || steps > MAX_STEPS) return NULL;
  const td_value *in = x->inputs.items;
  bool is_relu = td_is_op(x, "nn.relu");
  if (is_relu || has_constant_operand(x, "add")) {
    td_value scaled = absorb(rewriter, in[0], factor, is_relu ? PASSED_RELU : passed, steps + 1);
    if (!scaled) return NULL;
    return is_relu
               ? td_unary_op(graph, "nn.relu", scaled)
               : td_binary_op(graph, "add", scaled, td_binary_op(graph, "multiply", in[1], factor));
  }
  td_channels channels;
  if (!td_find_channels(&rewriter->ir, x, &channels) ||
      !td_varies_only_along(factor, channels.axis, x->shape.rank) ||
      !can_move(graph, factor, passed))
    return NULL;
  return with_scaled_weights(graph, x, in[0], factor, channels.weight_outputs);
}

static bool is_biased_product(td_value node) {
  return has_constant_operand(node, "add") && node->inputs.items[0]->op &&
         node->inputs.items[0]->op->fusion == TD_ANCHOR;
}

static td_value fold_backward(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  const td_value *in = node->inputs.items;
  if (has_constant_operand(node, "multiply")) {
    td_value folded = absorb(rewriter, in[0], in[1], 0, 0);
    return folded ? folded : node;
  }
  // Elsewhere (x + a) + b may be a deliberate way of rounding.
  if (has_constant_operand(node, "add") && is_biased_product(in[0]) &&
      !td_is_shared(rewriter, in[0]) &&
      td_dims_equal(&in[1]->shape, &in[0]->inputs.items[1]->shape))
    return td_binary_op(graph, "add", in[0]->inputs.items[0],
                        td_binary_op(graph, "add", in[0]->inputs.items[1], in[1]));
  return node;
}

void td_fold_scales_backward(td_graph *graph) { td_rewrite_graph(graph, fold_backward); }

// The y for which x is y * factor, with a factor that varies only along `axis`; or NULL.
static td_value extract(td_rewriter *rewriter, td_value x, int axis, int passed, int steps,
                        td_value *factor) {
  td_graph *graph = rewriter->graph;
  if (td_is_shared(rewriter, x) || x->is_constant || steps > MAX_STEPS) return NULL;
  const td_value *in = x->inputs.items;
  if (has_constant_operand(x, "multiply")) {
    *factor = in[1];
    return td_varies_only_along(in[1], axis, x->shape.rank) && can_move(graph, in[1], passed)
               ? in[0]
               : NULL;
  }
  bool is_relu = td_is_op(x, "nn.relu");
  if (!is_relu && !has_constant_operand(x, "add")) return NULL;
  td_value y = extract(rewriter, in[0], axis, passed | (is_relu ? PASSED_RELU : PASSED_SHIFT),
                       steps + 1, factor);
  if (!y) return NULL;
  return is_relu ? td_unary_op(graph, "nn.relu", y)
                 : td_binary_op(graph, "add", y, td_binary_op(graph, "divide", in[1], *factor));
}

static td_value fold_forward(td_rewriter *rewriter, td_value node) {
  td_channels channels;
  if (!td_find_channels(&rewriter->ir, node, &channels)) return node;
  td_value x = node->inputs.items[0], factor;
  bool is_depthwise = td_size_is(channels.groups, x->shape.dims[channels.axis]) &&
                      td_size_is(channels.groups, node->shape.dims[channels.axis]);
  if (channels.groups > 1 && !is_depthwise) return node;
  if (!(x = extract(rewriter, x, channels.axis, 0, 0, &factor))) return node;
  return with_scaled_weights(rewriter->graph, node, x, factor,
                             is_depthwise ? channels.weight_outputs : channels.weight_inputs);
}

// A decoder's step has only one row to scale, and scaled weights would no longer fit 16 bits.
void td_fold_scales_forward(td_graph *graph) {
  if (!graph->is_decoder) td_rewrite_graph(graph, fold_forward);
}
