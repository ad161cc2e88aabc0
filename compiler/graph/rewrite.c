#include "compiler/graph/rewrite.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"

bool td_is_shared(const td_rewriter *rewriter, td_value value) {
  return td_map_get(&rewriter->shared, value);
}

td_value td_rewritten(const td_rewriter *rewriter, td_value original) {
  return td_map_get(&rewriter->replacements, original);
}

td_value td_reapply(td_graph *graph, td_value node, td_values inputs, td_attrs changes) {
  return td_apply_op(graph, node->op, inputs, td_attrs_with(graph->arena, &node->attrs, changes));
}

td_value td_reapply_to(td_graph *graph, td_value node, td_value first, td_attrs changes) {
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    TD_PUSH(graph->arena, &inputs, i ? node->inputs.items[i] : first);
  return td_reapply(graph, node, inputs, changes);
}

td_value td_with_inputs(td_graph *graph, td_value node, td_values inputs) {
  bool changed = false, all_constant = true;
  for (size_t i = 0; i < inputs.count; i++) {
    changed |= inputs.items[i] != node->inputs.items[i];
    all_constant &= inputs.items[i]->is_constant;
  }
  if (!changed) return node;
  if (all_constant) return td_reapply(graph, node, inputs, TD_NO_ATTRS);
  struct td_graph_node copy = *node;
  copy.inputs = (td_values){
      td_arena_copy(graph->arena, inputs.items, inputs.count * sizeof(td_value)), inputs.count};
  return td_arena_copy(graph->arena, &copy, sizeof copy);
}

td_value td_annotate(td_graph *graph, td_value node, td_attrs notes) {
  struct td_graph_node copy = *node;
  copy.attrs = td_attrs_with(graph->arena, &node->attrs, notes);
  return td_arena_copy(graph->arena, &copy, sizeof copy);
}

bool td_normalizes_along_axis(td_value node) {
  return td_is_op(node, "nn.layer_norm") || td_is_op(node, "nn.softmax") ||
         td_is_op(node, "nn.log_softmax");
}

static bool same_attr(const td_attr *a, const td_attr *b) {
  if (!b || a->count != b->count) return false;
  if (a->text || b->text) return a->text && b->text && td_streq(a->text, b->text);
  if (a->count == 0) return true;
  if (a->sizes || b->sizes) {
    bool same = !a->reals && !b->reals;
    for (size_t i = 0; same && i < a->count; i++)
      same = td_size_is(td_attr_item(a, i), td_attr_item(b, i));
    return same;
  }
  if (a->ints) return b->ints && memcmp(a->ints, b->ints, a->count * sizeof *a->ints) == 0;
  // By their bits, since 0.0 and -0.0 are not interchangeable.
  const void *bits = a->reals;
  return b->reals && memcmp(bits, b->reals, a->count * sizeof *a->reals) == 0;
}

bool td_same_attrs(const td_attrs *a, const td_attrs *b) {
  for (size_t i = 0; i < a->count; i++)
    if (!same_attr(&a->items[i], td_find_attr(b, a->items[i].name))) return false;
  return a->count == b->count;
}

static td_value uncopied(td_value x) {
  while (td_is_op(x, "copy")) x = x->inputs.items[0];
  return x;
}

// The budget is of nodes, so that a graph with much sharing cannot take long.
static bool same_value(td_value a, td_value b, int *budget) {
  a = uncopied(a);
  b = uncopied(b);
  if (a == b) return true;
  if (--*budget < 0 || !td_dtype_equal(a->type, b->type) || !td_dims_equal(&a->shape, &b->shape))
    return false;
  if (a->data && b->data) {
    td_tensor literal = td_tensor_of(a);
    return memcmp(a->data, b->data, td_tensor_bytes(&literal)) == 0;
  }
  bool same = a->op && a->op == b->op && a->inputs.count == b->inputs.count &&
              td_same_attrs(&a->attrs, &b->attrs);
  for (size_t i = 0; same && i < a->inputs.count; i++)
    same = same_value(a->inputs.items[i], b->inputs.items[i], budget);
  return same;
}

bool td_same_value(td_value a, td_value b) { return same_value(a, b, &(int){128}); }

bool td_is_number(td_graph *graph, td_value value, double number) {
  return value->is_constant && td_dims_are_single(&value->shape) &&
         td_constant_real(graph, value) == number;
}

bool td_varies_only_along(td_value value, int axis, int rank) {
  for (int i = 0; i < value->shape.rank; i++)
    if (!td_size_is(value->shape.dims[i], 1) && i + rank - value->shape.rank != axis) return false;
  return true;
}

// The operand must vary along all of a run of axes or none.
bool td_broadcast_after_reshape(const td_dims *operand, const td_dims *from, const td_dims *to,
                                td_dims *out) {
  *out = *to;
  for (td_run_of_axes run = {0}; td_next_run_of_axes(from, to, &run);) {
    td_size own = TD_SIZE(1);
    for (int i = run.from_first; i < run.from_end; i++) {
      int axis = i - (from->rank - operand->rank);
      if (axis >= 0) own = td_size_mul(own, operand->dims[axis]);
    }
    bool repeats = td_size_is(own, 1);
    if (!repeats && !td_size_is(own, td_dims_product(from, run.from_first, run.from_end)))
      return false;
    for (int i = run.to_first; repeats && i < run.to_end; i++) out->dims[i] = TD_SIZE(1);
  }
  return true;
}

static td_value with_new_inputs(td_rewriter *rewriter, td_value node) {
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    TD_PUSH(&rewriter->ir.arena, &inputs, td_rewritten(rewriter, node->inputs.items[i]));
  return td_with_inputs(rewriter->graph, node, inputs);
}

// A rule's result may have an extent in other terms, but one that was a number must stay so: its
// readers broadcast only what is known to be 1.
static td_value keep_numbers(td_graph *graph, td_value node, td_value old) {
  for (int i = 0; !graph->error && i < old->shape.rank; i++)
    if (td_size_is_fixed(old->shape.dims[i]) && !td_size_is_fixed(node->shape.dims[i]))
      return td_reshape(graph, node, old->shape);
  return node;
}

void td_rewrite_graph(td_graph *graph, td_graph_rule rule) {
  td_rewrite_graph_with(graph, rule, NULL);
}

void td_rewrite_graph_with(td_graph *graph, td_graph_rule rule, void *context) {
  td_rewriter rewriter = {graph, .context = context};
  td_values order = td_graph_order(graph);
  td_map users = td_graph_users(graph, &order);
  for (size_t i = 0; i < order.count && !graph->error; i++) {
    td_value old = rewriter.original = order.items[i];
    graph->origin = old->name;
    td_value node = with_new_inputs(&rewriter, old);
    if (node->op && !node->is_constant) node = keep_numbers(graph, rule(&rewriter, node), old);
    assert(graph->error ||
           (td_dims_may_equal(&node->shape, &old->shape) && td_dtype_equal(node->type, old->type)));
    td_map_put(&rewriter.ir.arena, &rewriter.replacements, old, node);
    if (((td_values *)td_map_get(&users, old))->count > 1)
      td_map_put(&rewriter.ir.arena, &rewriter.shared, node, node);
  }
  for (size_t i = 0; i < graph->outputs.count && !graph->error; i++)
    graph->outputs.items[i].value = td_rewritten(&rewriter, graph->outputs.items[i].value);
  td_ir_release(&rewriter.ir);
}
