// Rewrites the operators for which a target has no algorithm in terms of those for which it has.
// On a CPU or GPU, a transposed convolution with stride s becomes a plain one that computes the s
// phases of each output as channels, which are then interleaved.
//   before: nn.conv2d_transpose(x, w: [16, 8, 4, 4], strides=2)
//   after:  crop(interleave(nn.conv2d(x, phases(w): [2, 2, 16, 32])))
#include "base/checked.h"
#include "base/memory.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/window.h"

typedef struct {
  int rank;
  td_layout data, kernel;
  int64_t stride[TD_MAX_WINDOW_RANK], taps[TD_MAX_WINDOW_RANK];
  int64_t crop[TD_MAX_WINDOW_RANK];
  td_size padding[2 * TD_MAX_WINDOW_RANK];
} phases;

static bool plan_phases(const td_op_call *call, td_value node, phases *out) {
  int rank = out->rank = node->shape.rank - 2;
  const td_attr *padding = td_find_attr(&node->attrs, "padding");
  if (td_attr_int(call, "groups", 1) != 1 || (padding && padding->sizes) ||
      !td_dims_are_fixed(&node->inputs.items[1]->shape) ||
      !td_read_layout(call, "data_layout", "NC", rank, &out->data) ||
      !td_read_layout(call, "kernel_layout", "IO", rank, &out->kernel))
    return false;
  for (int i = 0; i < rank; i++) {
    int64_t size = td_size_value(td_extent(call->inputs[1], out->kernel.spatial[i])),
            stride = out->stride[i] = td_window_item(call, "strides", i, rank, 1),
            before = td_window_item(call, "padding", i, 2 * rank, 0);
    td_size end = td_size_add(before, node->shape.dims[out->data.spatial[i]]),
            places = td_extent(call->inputs[0], out->data.spatial[i]);
    if (stride > size || td_window_item(call, "dilation", i, rank, 1) != 1) return false;
    out->taps[i] = td_ceil_div(size, stride);
    int64_t skipped = td_min64(before / stride, out->taps[i] - 1);
    out->padding[i] = TD_SIZE(out->taps[i] - 1 - skipped);
    out->padding[rank + i] = td_size_max(td_size_sub(td_size_ceil_div(end, stride), places), 0);
    out->crop[i] = before - skipped * stride;
  }
  return true;
}

// As [taps..., inputs, phases * outputs], where tap t of phase p is w[(taps - 1 - t) * stride + p].
static td_value phase_weights(td_graph *graph, const phases *plan, td_value weights) {
  int rank = plan->rank;
  int64_t order[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = plan->kernel.spatial[i];
  order[rank] = plan->kernel.outer;
  order[rank + 1] = plan->kernel.channel;
  weights = td_transpose(graph, weights, order);

  int64_t widths[2 * TD_MAX_RANK] = {0}, flipped[TD_MAX_RANK], back[TD_MAX_RANK], ends[TD_MAX_RANK];
  td_shape own = td_shape_of(&weights->shape), split = {2 * rank + 2}, merged = own;
  for (int i = 0; i < rank; i++) {
    widths[2 * i + 1] = plan->taps[i] * plan->stride[i] - own.dims[i];
    split.dims[2 * i] = merged.dims[i] = plan->taps[i];
    split.dims[2 * i + 1] = plan->stride[i];
    merged.dims[rank + 1] *= plan->stride[i];
    order[i] = flipped[i] = 2 * i;
    order[rank + 1 + i] = 2 * i + 1;
    back[i] = -1;
    ends[i] = -plan->taps[i] - 1;
  }
  for (int i = 0; i < 2; i++) split.dims[2 * rank + i] = own.dims[rank + i];
  order[rank] = 2 * rank;
  order[2 * rank + 1] = 2 * rank + 1;
  weights = td_apply(graph, "nn.pad", TD_VALUES(weights),
                     TD_ATTRS(TD_INTS("pad_width", 2 * rank + 4, widths)));
  weights =
      td_apply(graph, "strided_slice", TD_VALUES(td_reshape(graph, weights, td_dims_of(split))),
               TD_ATTRS(TD_INTS("begin", rank, back), TD_INTS("end", rank, ends),
                        TD_INTS("strides", rank, back), TD_INTS("axes", rank, flipped)));
  return graph->error ? weights
                      : td_reshape(graph, td_transpose(graph, weights, order), td_dims_of(merged));
}

// From [batch, places..., phases * outputs] to [batch, places * phases..., outputs].
static td_value interleave(td_graph *graph, const phases *plan, td_value x) {
  int rank = plan->rank;
  int64_t order[TD_MAX_RANK] = {0};
  td_dims split = x->shape, merged = x->shape;
  for (int i = 0; i < rank; i++) {
    split.dims[rank + 1 + i] = TD_SIZE(plan->stride[i]);
    merged.dims[1 + i] = td_size_mul(merged.dims[1 + i], plan->stride[i]);
    merged.dims[rank + 1] = td_size_div(merged.dims[rank + 1], plan->stride[i]);
    order[2 * i + 1] = 1 + i;
    order[2 * i + 2] = rank + 1 + i;
  }
  split.rank = 2 * rank + 2;
  split.dims[2 * rank + 1] = merged.dims[rank + 1];
  order[2 * rank + 1] = 2 * rank + 1;
  return td_reshape(graph, td_transpose(graph, td_reshape(graph, x, split), order), merged);
}

static td_value as_plain_convolution(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  const td_value *in = node->inputs.items;
  if (!td_is_op(node, "nn.conv1d_transpose") && !td_is_op(node, "nn.conv2d_transpose") &&
      !td_is_op(node, "nn.conv3d_transpose"))
    return node;
  td_op_call call = td_call_of(&rewriter->ir, node);
  phases plan = {0};
  if (td_dims_are_empty(&in[0]->shape) || !plan_phases(&call, node, &plan)) return node;

  int rank = plan.rank;
  int64_t order[TD_MAX_RANK] = {plan.data.outer}, back[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i + 1] = plan.data.spatial[i];
  order[rank + 1] = plan.data.channel;
  for (int i = 0; i < rank + 2; i++) back[order[i]] = i;
  td_value x = td_transpose(graph, in[0], order), weights = phase_weights(graph, &plan, in[1]);
  x = td_apply(graph, td_arena_printf(graph->arena, "nn.conv%dd", rank), TD_VALUES(x, weights),
               TD_ATTRS(TD_TEXT("data_layout", td_channels_last_layout(rank)),
                        TD_TEXT("kernel_layout", &"DHWIO"[TD_MAX_WINDOW_RANK - rank]),
                        TD_SIZES("padding", 2 * rank, plan.padding),
                        TD_TEXT("out_dtype", td_dtype_name(node->type))));
  x = interleave(graph, &plan, x);
  for (int i = 0; i < rank; i++)
    x = td_slice(graph, x, i + 1, TD_SIZE(plan.crop[i]),
                 td_size_add(plan.crop[i], node->shape.dims[order[i + 1]]));
  return td_transpose(graph, x, back);
}

void td_legalize(td_graph *graph, td_pass_context *context) {
  static const struct {
    const char *key;
    td_graph_rule rule;
  } rules[] = {{"cpu", as_plain_convolution}, {"gpu", as_plain_convolution}};
  const td_target *target = context->options->target;
  for (size_t i = 0; i < TD_COUNT(rules); i++)
    if (target ? td_spec_has_key(&target->spec, rules[i].key) : td_streq(rules[i].key, "cpu"))
      td_rewrite_graph(graph, rules[i].rule);
}
