// Moves a reshape past the elementwise operators that it separates from a product or convolution,
// so that they can share its kernel.
//   before: nn.relu(reshape(nn.dense(x, w)) + bias)
//   after:  reshape(nn.relu(nn.dense(x, w) + bias))
#include "base/checked.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

// The value, if a reshape of it to this node's shape is all that keeps the node from its kernel.
static td_value source_behind_reshape(const td_map *after_anchor, td_value node) {
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    if (td_is_op(x, "reshape") && td_dims_equal(&x->shape, &node->shape) &&
        td_map_get(after_anchor, x->inputs.items[0]))
      return x->inputs.items[0];
  }
  return NULL;
}

// NULL if an operand cannot follow.
static td_value apply_in_shape(td_graph *graph, td_value node, const td_dims *shape) {
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    td_dims moved;
    if (!td_broadcast_after_reshape(&x->shape, &node->shape, shape, &moved)) return NULL;
    TD_PUSH(graph->arena, &inputs, x->shape.rank ? td_reshape(graph, x, moved) : x);
  }
  return td_reapply(graph, node, inputs, TD_NO_ATTRS);
}

static bool continues_anchor(const td_rewriter *rewriter, td_value node) {
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    if (td_map_get(rewriter->context, x) && td_dims_equal(&x->shape, &node->shape) &&
        !td_is_shared(rewriter, x))
      return true;
  }
  return false;
}

static bool works_on_rows(td_rewriter *rewriter, td_value node) {
  td_op_call call = td_call_of(&rewriter->ir, node);
  return td_normalizes_along_axis(node) &&
         td_floor_mod(td_attr_int(&call, "axis", -1), node->shape.rank) == node->shape.rank - 1;
}

// It gets no kernel from this, but the reshapes on both sides of it may cancel.
static td_value sink_below_rows(td_rewriter *rewriter, td_value node) {
  td_value x = node->inputs.items[0], source = td_is_op(x, "reshape") ? x->inputs.items[0] : x;
  if (source == x || !source->shape.rank ||
      !td_size_is(source->shape.dims[source->shape.rank - 1], x->shape.dims[x->shape.rank - 1]))
    return node;
  td_value moved = td_reapply_to(rewriter->graph, node, source, TD_ATTRS(TD_INT("axis", -1)));
  return td_reshape(rewriter->graph, moved, node->shape);
}

static td_value sink(td_rewriter *rewriter, td_value node) {
  td_map *after_anchor = rewriter->context;
  td_arena *arena = &rewriter->ir.arena;
  if (node->op->fusion == TD_ANCHOR) td_map_put(arena, after_anchor, node, node);
  if (td_is_op(node, "reshape") && td_is_op(node->inputs.items[0], "reshape"))
    return td_reshape(rewriter->graph, node->inputs.items[0], node->shape);
  if (works_on_rows(rewriter, node)) return sink_below_rows(rewriter, node);
  if (node->op->fusion != TD_ELEMENTWISE) return node;
  // A residual add stays with the product that it follows directly.
  td_value source =
      continues_anchor(rewriter, node) ? NULL : source_behind_reshape(after_anchor, node);
  td_value moved = source ? apply_in_shape(rewriter->graph, node, &source->shape) : NULL;
  td_value result = moved ? moved : node;
  for (size_t i = 0; i < result->inputs.count; i++)
    if (td_map_get(after_anchor, result->inputs.items[i]))
      td_map_put(arena, after_anchor, result, result);
  return moved ? td_reshape(rewriter->graph, moved, node->shape) : node;
}

void td_sink_reshapes(td_graph *graph) { td_rewrite_graph_with(graph, sink, &(td_map){0}); }
