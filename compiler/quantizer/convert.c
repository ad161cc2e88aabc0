// Conversions are put around the float operators, and fuse-quantized makes integer ones of that.
//   before: relu(conv2d(x, w) + b)
//   after:  rounded(relu(rounded(bias_add(conv2d(rounded(x), dequantize(int8 w)), corrected b))))
#include "compiler/quantizer/convert.h"

#include "compiler/graph/passes/fuse_quantized.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/quantizer/probe.h"

typedef struct {
  const td_int8_plan *plan;
  td_value chosen;
} converter;

// VTA's cheap ratios of scales must be exact, or ties would be broken either way.
static td_dtype scale_type(const td_int8_plan *plan) { return plan->is_for_vta ? TD_F64 : TD_F32; }

static td_value vector_of(td_graph *graph, td_dtype type, int64_t count, const double *items) {
  void *data = td_arena_alloc(graph->arena, (size_t)count * td_dtype_bytes(type));
  for (int64_t i = 0; i < count; i++) td_store_scalar(type, data, i, (td_scalar){.real = items[i]});
  return td_literal(graph, &(td_tensor){NULL, type, TD_SHAPE(count), data});
}

static td_value rounded(td_graph *graph, const td_int8_plan *plan, td_value x,
                        const td_site *site) {
  if (!site) return x;
  td_value scale = td_full(graph, scale_type(plan), (td_dims){0}, site->coding.scale),
           zero_point = td_full(graph, TD_I8, (td_dims){0}, (double)site->coding.zero_point);
  x = td_apply(graph, "qnn.quantize", TD_VALUES(x, scale, zero_point),
               TD_ATTRS(TD_TEXT("rounding", "TOEVEN")));
  return td_apply(graph, "qnn.dequantize", TD_VALUES(x, scale, zero_point), TD_NO_ATTRS);
}

static td_value rounded_weights(td_graph *graph, const td_int8_plan *plan,
                                const td_int8_layer *layer) {
  td_value scales = vector_of(graph, scale_type(plan), td_layer_channels(layer), layer->scales);
  return td_apply(graph, "qnn.dequantize",
                  TD_VALUES(layer->weights, scales, td_full(graph, TD_I8, (td_dims){0}, 0)),
                  TD_ATTRS(TD_INT("axis", layer->channels.weight_outputs)));
}

static td_value int8_layer(td_rewriter *rewriter, const td_int8_layer *layer) {
  const td_int8_plan *plan = ((converter *)rewriter->context)->plan;
  td_graph *graph = rewriter->graph;
  graph->origin = layer->name;
  td_value x = rounded(graph, plan, td_rewritten(rewriter, td_layer_input(layer)), layer->input);
  x = td_reapply(graph, layer->product, TD_VALUES(x, rounded_weights(graph, plan, layer)),
                 TD_NO_ATTRS);
  x = td_apply(graph, "nn.bias_add",
               TD_VALUES(x, vector_of(graph, TD_F32, td_layer_channels(layer), layer->bias)),
               TD_ATTRS(TD_INT("axis", layer->channels.axis)));
  return rounded(graph, plan, x, layer->output);
}

static td_value convert(td_rewriter *rewriter, td_value node) {
  const td_int8_plan *plan = ((converter *)rewriter->context)->plan;
  const td_int8_layer *layer = td_map_get(&plan->layer_of, rewriter->original);
  if (layer) return int8_layer(rewriter, layer);
  if (!td_map_get(&plan->integers, rewriter->original)) return node;
  return rounded(rewriter->graph, plan, node, td_map_get(&plan->site_of, rewriter->original));
}

static bool is_own_product(const td_int8_plan *plan, td_value x) {
  for (size_t i = 0; i < plan->layers.count && x->inputs.count > 1; i++)
    if (plan->layers.items[i]->weights == x->inputs.items[1]) return true;
  return false;
}

// So that VTA adds it, also to sums that become reals. The weights' scales leave room for it.
static td_value add_bias_to_sums(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  if (!td_is_op(node, "nn.bias_add")) return node;
  td_value reals = node->inputs.items[0];
  const td_value *parts = reals->inputs.items;
  if (!td_is_op(reals, "qnn.dequantize") || !is_own_product(rewriter->context, parts[0]))
    return node;
  td_value bias = td_over(graph, td_cast_to(graph, node->inputs.items[1], TD_F64), parts[1]);
  bias = td_cast_to(graph, td_unary_op(graph, "nearbyint", bias), TD_I32);
  td_value sums = td_reapply(graph, node, TD_VALUES(parts[0], bias), TD_NO_ATTRS);
  return td_reapply_to(graph, reals, sums, TD_NO_ATTRS);
}

td_graph td_int8_graph(const td_int8_plan *plan) {
  td_graph graph = td_graph_copy(plan->graph);
  td_rewrite_graph_with(&graph, convert, &(converter){plan});
  td_fuse_quantized(&graph);
  if (plan->is_for_vta) td_rewrite_graph_with(&graph, add_bias_to_sums, (void *)plan);
  td_fold_constants(&graph);
  td_merge_common_subexpressions(&graph);
  return graph;
}

static td_value convert_if_chosen(td_rewriter *rewriter, td_value node) {
  const converter *self = rewriter->context;
  td_graph *graph = rewriter->graph;
  for (size_t i = 0; i < self->plan->layers.count; i++)
    if (self->plan->layers.items[i]->result == rewriter->original)
      return td_where(graph, td_number_op(graph, "equal", self->chosen, (double)i),
                      int8_layer(rewriter, self->plan->layers.items[i]), node);
  return node;
}

td_graph td_graph_with_one_int8_layer(const td_int8_plan *plan) {
  td_graph graph = td_graph_copy(plan->graph);
  converter self = {plan, td_input(&graph, TD_CHOSEN_LAYER, TD_I32, (td_dims){0})};
  td_rewrite_graph_with(&graph, convert_if_chosen, &self);
  return graph;
}

td_graph td_graph_of_lost_averages(const td_int8_plan *plan) {
  td_graph graph = {plan->graph->arena, plan->graph->folder};
  for (size_t i = 0; i < plan->layers.count; i++) {
    const td_int8_layer *layer = plan->layers.items[i];
    td_value x = td_input(&graph, layer->name, TD_F32, td_layer_input(layer)->shape);
    td_value lost =
        td_minus(&graph, layer->product->inputs.items[1], rounded_weights(&graph, plan, layer));
    x = td_reapply(&graph, layer->product, TD_VALUES(x, lost), TD_NO_ATTRS);
    x = td_move_axis(&graph, x, layer->channels.axis, x->shape.rank - 1);
    x = td_merge_axes(&graph, x, 0, x->shape.rank - 1);
    td_add_output(&graph, td_arena_printf(graph.arena, "lost %zu", i),
                  td_reduce_range(&graph, "mean", x, 0, 1));
  }
  return graph;
}
