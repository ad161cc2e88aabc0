// A batch's activations can overflow the caches that one image's would stay in. So the first
// layers, where activations are large and weights are small, take the images one after another.
//   before: dense(conv(x))
//   after:  dense(concatenate(conv(x[0]), conv(x[1])))
#include "compiler/graph/passes/split_batch.h"

#include "base/checked.h"
#include "compiler/graph/build.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/product.h"

// Each slice repeats the layers in the graph, though not their code.
enum { MAX_SLICES = 16, CACHES_PER_TENSOR = 8 };

static bool keeps_images_apart(td_value node, td_size batch) {
  for (size_t i = 0; i < node->inputs.count; i++) {
    const td_dims *shape = &node->inputs.items[i]->shape;
    bool is_batched = shape->rank && td_size_is(shape->dims[0], batch);
    bool is_repeated =
        shape->rank < node->shape.rank || !shape->rank || td_size_is(shape->dims[0], 1);
    if (td_conv_rank(node->op) && i          ? !node->inputs.items[i]->is_constant
        : node->inputs.items[i]->is_constant ? !is_repeated
                                             : !is_batched || shape->rank != node->shape.rank)
      return false;
  }
  if (!node->shape.rank || !td_size_is(node->shape.dims[0], batch) || !node->inputs.count ||
      !td_dims_are_fixed(&node->shape))
    return false;
  if (td_is_op(node, "transpose")) {
    int64_t order[TD_MAX_RANK];
    td_transpose_order(node, order);
    return order[0] == 0;
  }
  if (td_conv_rank(node->op) || td_pool_rank(node->op)) {
    const td_attr *layout =
        td_find_attr(&node->attrs, td_conv_rank(node->op) ? "data_layout" : "layout");
    return !layout || (layout->text && layout->text[0] == 'N');
  }
  return (node->op->fusion == TD_ELEMENTWISE && !node->op->define) || td_is_op(node, "concatenate");
}

// The first place after the large tensors at which only one value is alive, or else the last such
// place among them. NULL if no convolution before it has a large result.
static td_value find_cut(const td_graph *graph, const td_values *order, int64_t large_bytes) {
  td_map users = td_graph_users(graph, order);
  td_value cut = NULL;
  size_t open_reads = 0;
  bool is_due = false;
  for (size_t i = 0; i < order->count; i++) {
    td_value node = order->items[i];
    if (node->is_constant) continue;
    if (node->op && !keeps_images_apart(node, graph->inputs.items[0]->shape.dims[0])) break;
    for (size_t j = 0; j < node->inputs.count; j++)
      open_reads -= !node->inputs.items[j]->is_constant;
    td_tensor tensor = td_tensor_of(node);
    bool is_large = (int64_t)td_tensor_bytes(&tensor) > large_bytes;
    is_due |= is_large && node->op && td_conv_rank(node->op);
    const td_values *readers = td_map_get(&users, node);
    // Elementwise operators are best left with the one before them.
    bool ends_kernel =
        readers->count > 1 || !readers->items[0] || readers->items[0]->op->fusion != TD_ELEMENTWISE;
    if (is_due && !open_reads && ends_kernel) {
      cut = node;
      is_due = is_large;
    }
    open_reads += readers->count;
  }
  return cut;
}

static td_value copy_for_slice(td_graph *graph, const td_values *order, td_value cut, int64_t begin,
                               int64_t end) {
  td_map copies = {0};
  for (size_t i = 0; !td_map_get(&copies, cut); i++) {
    td_value node = order->items[i];
    td_values inputs = {0};
    for (size_t j = 0; !node->is_constant && j < node->inputs.count; j++)
      TD_PUSH(graph->arena, &inputs, td_map_get(&copies, node->inputs.items[j]));
    graph->origin = node->name;
    td_map_put(graph->arena, &copies, node,
               node->is_constant ? node
               : node->op        ? td_reapply(graph, node, inputs, TD_NO_ATTRS)
                                 : td_slice(graph, node, 0, TD_SIZE(begin), TD_SIZE(end)));
  }
  return td_map_get(&copies, cut);
}

typedef struct {
  td_value cut, joined;
} replacement;

// Nothing before the cut has changed when the walk reaches it.
static td_value replace_cut(td_rewriter *rewriter, td_value node) {
  const replacement *self = rewriter->context;
  return node == self->cut ? self->joined : node;
}

void td_split_batch(td_graph *graph, td_pass_context *context) {
  const td_target *target = context->options->target;
  if (!target || context->options->back_end || graph->inputs.count != 1) return;
  const td_dims *shape = &graph->inputs.items[0]->shape;
  if (shape->rank < 3 || !td_dims_are_fixed(shape) || td_size_below(shape->dims[0], 2)) return;
  td_values order = td_graph_order(graph), slices = {0};
  td_value cut = find_cut(graph, &order, (int64_t)target->l2_bytes * CACHES_PER_TENSOR);
  if (!cut) return;
  int64_t batch = td_size_value(shape->dims[0]), step = td_ceil_div(batch, MAX_SLICES);
  for (int64_t begin = 0; begin < batch; begin += step)
    TD_PUSH(graph->arena, &slices,
            copy_for_slice(graph, &order, cut, begin, td_min64(begin + step, batch)));
  td_value joined = td_apply(graph, "concatenate", slices, TD_ATTRS(TD_INT("axis", 0)));
  td_rewrite_graph_with(graph, replace_cut, &(replacement){cut, joined});
}
