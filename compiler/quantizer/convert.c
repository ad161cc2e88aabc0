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

// Kernels merge only if the zero point has the type of its tensor.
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

td_graph td_int8_graph(const td_int8_plan *plan) {
  td_graph graph = td_copy_graph(plan->graph->arena, plan->graph);
  td_rewrite_graph_with(&graph, convert, &(converter){plan});
  td_fuse_quantized(&graph);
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
  td_graph graph = td_copy_graph(plan->graph->arena, plan->graph);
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
