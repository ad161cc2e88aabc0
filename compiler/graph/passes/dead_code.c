// A graph is what its outputs read, so an unread node is gone already. This drops the reads that
// cannot affect a result, and with them whatever only they needed.
//   before: where(true, x, exp(y));  reshape_like(x, exp(y));  concatenate(x, exp(y))[0:n]
//   after:  x;                       reshape(x);               x[0:n]
#include "base/checked.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"
#include "compiler/graph/rewrite.h"

// The most parts that join_flat lists, since each step of a loop lists those before it again.
enum { MAX_OPENED = 32 };

static bool joins_along(td_value x, int axis) {
  if (!td_is_op(x, "concatenate")) return false;
  const td_attr *own = td_find_attr(&x->attrs, "axis");
  return td_floor_mod(own ? own->ints[0] : 0, x->shape.rank) == axis;
}

// A loop that adds one part at each step would otherwise copy all the earlier ones each time.
static td_value join_flat(td_graph *graph, td_values parts, int axis) {
  td_values flat = {0};
  for (size_t i = 0; i < parts.count; i++) {
    td_value part = parts.items[i];
    bool opens = joins_along(part, axis) && part->inputs.count + parts.count <= MAX_OPENED;
    td_values pieces = opens ? part->inputs : (td_values){parts.items + i, 1};
    for (size_t j = 0; j < pieces.count; j++) TD_PUSH(graph->arena, &flat, pieces.items[j]);
  }
  return td_concatenate(graph, flat, axis);
}

// How many of the parts from `first` on are known to have this length together; 0 if no number is.
static size_t count_whole_parts(td_value joined, size_t first, int axis, td_size length) {
  for (size_t i = first; i < joined->inputs.count; i++) {
    length = td_size_sub(length, joined->inputs.items[i]->shape.dims[axis]);
    if (td_size_is(length, 0)) return i + 1 - first;
  }
  return 0;
}

// A slice of consecutive elements that lies within one part of a concatenation, or is whole parts.
static td_value slice_of_parts(td_rewriter *rewriter, td_value node, td_value joined) {
  td_op_call slice = td_call_of(&rewriter->ir, node), join = td_call_of(&rewriter->ir, joined);
  const td_attr *begin = td_find_attr(&node->attrs, "begin"),
                *axes = td_find_attr(&node->attrs, "axes"),
                *strides = td_find_attr(&node->attrs, "strides");
  if (begin->count != 1 || (strides && strides->count && !td_size_is(td_attr_item(strides, 0), 1)))
    return node;
  int sliced, axis;
  td_resolve_axis(&slice, axes ? axes->ints[0] : 0, node->shape.rank, &sliced);
  td_resolve_axis(&join, td_attr_int(&join, "axis", 0), node->shape.rank, &axis);
  td_size start = td_attr_item(begin, 0), length = node->shape.dims[axis];
  for (size_t i = 0; sliced == axis && td_size_at_most(0, start) && i < joined->inputs.count; i++) {
    td_value part = joined->inputs.items[i];
    td_size end = td_size_add(start, length);
    if (td_size_at_most(end, part->shape.dims[axis]))
      return td_slice(rewriter->graph, part, axis, start, end);
    size_t count = td_size_is(start, 0) ? count_whole_parts(joined, i, axis, length) : 0;
    if (count)
      return join_flat(rewriter->graph, (td_values){joined->inputs.items + i, count}, axis);
    start = td_size_sub(start, part->shape.dims[axis]);
  }
  return node;
}

static td_value prune(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  const td_value *in = node->inputs.items;
  td_match match;
  if (td_is_op(node, "reshape_like")) return td_reshape(graph, in[0], node->shape);
  if (td_is_op(node, "broadcast_to_like")) return td_broadcast_to(graph, in[0], node->shape);
  if (td_matches(node, "where(#condition, ...)", &match) && td_dims_are_single(&in[0]->shape))
    return td_broadcast_to(graph, in[td_is_number(graph, in[0], 0) ? 2 : 1], node->shape);
  if (td_matches(node, "strided_slice(concatenate(...))", &match))
    return slice_of_parts(rewriter, node, in[0]);
  return node;
}

void td_remove_dead_code(td_graph *graph) { td_rewrite_graph(graph, prune); }
