// Gives attention its operands as they are stored. Exporters repeat the heads that are shared, turn
// the keys round, widen float16, and write out a causal mask, which is as large as the square of
// the length.
//   before: nn.attention(q, transpose(repeated k), repeated v,
//                        where(logical_and(less_equal(iota, positions), is_real), 0, -inf),
//                        transpose_keys=1)
//   after:  nn.attention(q, k, v, positions, is_real, right_window=0)
#include <math.h>

#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/attention.h"

enum { KEYS = 1, VALUES, MAX_DEPTH = 8 };
// No score changes such a float32 by being added to it.
static const double absorbing = -1e37;

static td_value reshaped(td_graph *graph, td_value x, td_dims shape) {
  return td_reshape(graph, td_is_op(x, "reshape") ? x->inputs.items[0] : x, shape);
}

// `x` with its last two axes swapped, if that undoes a transpose. Otherwise NULL.
static td_value turned_back(td_graph *graph, td_value x) {
  int last = x->shape.rank - 1;
  td_value source = td_is_op(x, "reshape") ? x->inputs.items[0] : x;
  int own = source->shape.rank - 1;
  if (!td_is_op(source, "transpose") || own < 1 ||
      !td_size_is(source->shape.dims[own], x->shape.dims[last]) ||
      !td_size_is(source->shape.dims[own - 1], x->shape.dims[last - 1]))
    return NULL;
  int64_t order[TD_MAX_RANK];
  td_transpose_order(source, order);
  if (order[own - 1] != own) return NULL;
  order[own - 1] = order[own];
  order[own] = own;
  bool moves = false;
  for (int i = 0; i < own; i++) moves |= order[i] != i;
  source = source->inputs.items[0];
  if (moves)
    source =
        td_apply(graph, "transpose", TD_VALUES(source), TD_ATTRS(TD_INTS("axes", own + 1, order)));
  td_dims shape = x->shape;
  shape.dims[last - 1] = x->shape.dims[last];
  shape.dims[last] = x->shape.dims[last - 1];
  return reshaped(graph, source, shape);
}

// Attention converts its keys and values as it reads them.
static td_value without_widening(td_graph *graph, td_value x) {
  td_match match;
  if (!td_matches(x, "reshape?(cast($narrow))", &match)) return x;
  td_value narrow = td_matched(&match, "narrow");
  bool is_widened = td_is_float(narrow->type) && narrow->type.bits < x->type.bits;
  return is_widened ? reshaped(graph, narrow, x->shape) : x;
}

// Of [batch..., heads, keys, size], where each head is the same as some of its neighbours.
static td_value without_repeats(td_graph *graph, td_value x) {
  td_match match;
  if (x->shape.rank < 3 || !td_matches(x, "reshape($repeated=broadcast_to($once))", &match))
    return x;
  td_value once = td_matched(&match, "once");
  td_dims all = td_matched(&match, "repeated")->shape, shape = x->shape;
  if (all.rank < 3) return x;
  td_size *own = shape.dims + shape.rank - 3, *given = all.dims + all.rank - 3, copies = given[0];
  given[0] = TD_SIZE(1);
  if (!td_dims_equal(&all, &once->shape) || !td_size_at_most(1, copies) ||
      !td_size_is(td_size_mod(own[0], copies), 0) || !td_size_is(own[1], given[1]) ||
      !td_size_is(own[2], given[2]))
    return x;
  own[0] = td_size_div(own[0], copies);
  return reshaped(graph, once, shape);
}

static bool counts_keys(td_value x, td_size key_count) {
  if (!td_dtype_equal(x->type, TD_I64) || !x->shape.rank ||
      !td_size_is(x->shape.dims[x->shape.rank - 1], key_count) ||
      !td_size_is(td_dims_elements(&x->shape), key_count))
    return false;
  while (td_is_op(x, "reshape")) x = x->inputs.items[0];
  if (!x->data) return td_is_op(x, "iota");
  for (int64_t i = 0; i < td_size_value(key_count); i++)
    if (td_load_scalar(x->type, x->data, i).integer != i) return false;
  return true;
}

// Adds masks that together keep the scores where `keeps` is true.
static void add_conditions(td_graph *graph, td_value keeps, td_size key_count, int depth,
                           td_values *inputs) {
  const td_value *operands = keeps->inputs.items;
  if (depth < MAX_DEPTH && td_is_op(keeps, "broadcast_to")) {
    add_conditions(graph, operands[0], key_count, depth + 1, inputs);
  } else if (depth < MAX_DEPTH && td_is_op(keeps, "logical_and")) {
    for (size_t i = 0; i < 2; i++) add_conditions(graph, operands[i], key_count, depth + 1, inputs);
  } else if (td_is_op(keeps, "less_equal") && counts_keys(operands[0], key_count)) {
    TD_PUSH(graph->arena, inputs, operands[1]);
  } else if (!td_is_number(graph, keeps, 1)) {
    TD_PUSH(graph->arena, inputs, keeps);
  }
}

// A lone mask that only hides scores is taken apart.
static void simplify_mask(td_graph *graph, const td_attention *attention, td_values *inputs,
                          td_attrs *changes) {
  if (inputs->count != TD_FIRST_MASK + 1) return;
  td_value keeps = inputs->items[TD_FIRST_MASK];
  double fill = attention->fill;
  td_match match;
  if (td_is_float(keeps->type)) {
    if (!td_matches(keeps, "broadcast_to?(where($keeps, #zero, #fill))", &match) ||
        !td_is_number(graph, td_matched(&match, "zero"), 0) ||
        !td_dims_are_single(&td_matched(&match, "fill")->shape))
      return;
    fill = td_constant_real(graph, td_matched(&match, "fill"));
    keeps = td_matched(&match, "keeps");
    if (!(fill < absorbing) || (attention->sum_type.bits > 32 && !isinf(fill))) return;
  }
  if (!td_is_bool(keeps->type)) return;
  td_values apart = {0};
  for (size_t i = 0; i < TD_FIRST_MASK; i++) TD_PUSH(graph->arena, &apart, inputs->items[i]);
  add_conditions(graph, keeps, attention->key_count, 0, &apart);
  if (apart.count > TD_MAX_ATTENTION_INPUTS) return;
  *inputs = apart;
  *changes = td_attrs_with(
      graph->arena, changes,
      TD_ATTRS(TD_REAL("fill", fill), TD_INT("left_window", -1), TD_INT("right_window", 0)));
}

static td_value simplify(td_rewriter *rewriter, td_value node) {
  if (!td_is_op(node, "nn.attention")) return node;
  td_graph *graph = rewriter->graph;
  td_op_call call = td_call_of(&rewriter->ir, node);
  td_attention attention;
  td_read_attention(&call, &attention);
  td_values inputs = {node->inputs.items, node->inputs.count};
  inputs.items = td_arena_copy(graph->arena, inputs.items, inputs.count * sizeof(td_value));
  td_attrs changes = {0};
  td_value keys = attention.keys_transposed
                      ? turned_back(graph, without_widening(graph, inputs.items[KEYS]))
                      : NULL;
  if (keys) {
    inputs.items[KEYS] = keys;
    changes = td_attrs_with(graph->arena, &changes, TD_ATTRS(TD_INT("transpose_keys", 0)));
  }
  for (size_t i = KEYS; i <= VALUES; i++)
    inputs.items[i] = without_repeats(graph, without_widening(graph, inputs.items[i]));
  simplify_mask(graph, &attention, &inputs, &changes);
  return td_reapply(graph, node, inputs, changes);
}

void td_simplify_attention(td_graph *graph) { td_rewrite_graph(graph, simplify); }
