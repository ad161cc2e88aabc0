#include "compiler/graph/attention.h"

#include <inttypes.h>

#include "compiler/graph/build.h"
#include "compiler/ops/attention.h"

// Each item along the axis, `times` times in a row.
static td_value repeated(td_graph *graph, td_value x, int axis, td_size times) {
  td_value apart = td_merge_axes(graph, x, axis + 1, axis + 1);
  td_dims shape = apart->shape;
  shape.dims[axis + 1] = times;
  return td_merge_axes(graph, td_broadcast_to(graph, apart, shape), axis, axis + 2);
}

td_value td_shared_product(td_graph *graph, td_value x, td_value shared) {
  if (graph->error) return x;
  int row = x->shape.rank - 2;
  td_dims folded = x->shape, result = x->shape;
  result.dims[row + 1] = shared->shape.dims[row + 1];
  for (int axis = 0; axis < row; axis++) {
    td_size all = x->shape.dims[axis], own = shared->shape.dims[axis];
    if (!td_require_sharing(all, own))
      return td_graph_fail(graph, TD_INVALID, "%s heads cannot share %s others",
                           td_size_format(all).text, td_size_format(own).text);
    if (td_size_is(own, all)) continue;
    td_size sharers = td_size_div(all, own);
    // Along the last batch axis, those that share are neighbours in memory, like more rows.
    if (axis == row - 1) {
      folded.dims[axis] = own;
      folded.dims[row] = td_size_mul(folded.dims[row], sharers);
    } else if (!td_size_is(own, 1)) {
      shared = repeated(graph, shared, axis, sharers);
    }
  }
  return td_reshape(graph, td_matrix_product(graph, td_reshape(graph, x, folded), shared), result);
}

static td_value is_in_window(td_graph *graph, const td_attention *attention, td_value positions) {
  td_value ahead =
      td_minus(graph, td_iota(graph, attention->key_count), td_cast_to(graph, positions, TD_I64));
  td_value is_within = td_full(graph, TD_BOOL, (td_dims){0}, 1);
  if (attention->left_window >= 0)
    is_within = td_number_op(graph, "greater_equal", ahead, -(double)attention->left_window);
  if (attention->right_window >= 0)
    is_within =
        td_binary_op(graph, "logical_and", is_within,
                     td_number_op(graph, "less_equal", ahead, (double)attention->right_window));
  return is_within;
}

static td_value masked(td_graph *graph, const td_attention *attention, td_value scores,
                       td_value mask) {
  if (td_is_float(mask->type)) return td_plus(graph, scores, td_cast_to(graph, mask, scores->type));
  if (!td_is_bool(mask->type)) mask = is_in_window(graph, attention, mask);
  return td_where(graph, mask, scores, td_scalar_like(graph, scores, attention->fill));
}

static td_attention_steps spell_out(td_graph *graph, const td_attention *attention,
                                    td_values inputs) {
  td_value queries = td_cast_to(graph, inputs.items[0], attention->sum_type),
           keys = td_cast_to(graph, inputs.items[1], attention->sum_type),
           values = td_cast_to(graph, inputs.items[2], attention->sum_type);
  if (!attention->keys_transposed)
    keys = td_move_axis(graph, keys, attention->batch_rank, attention->batch_rank + 1);
  td_attention_steps steps;
  steps.scaled = td_scaled(graph, td_shared_product(graph, queries, keys), attention->scale);
  double cap = attention->softcap;
  steps.masked = steps.capped =
      cap ? td_scaled(graph, td_unary_op(graph, "tanh", td_scaled(graph, steps.scaled, 1 / cap)),
                      cap)
          : steps.scaled;
  for (size_t i = TD_FIRST_MASK; i < inputs.count; i++)
    steps.masked = masked(graph, attention, steps.masked, inputs.items[i]);
  const td_attr *zero_rows = td_find_attr(&attention->call->attrs, "zero_rows");
  steps.weights = td_apply(graph, "nn.softmax", TD_VALUES(steps.masked),
                           zero_rows ? TD_ATTRS(*zero_rows) : TD_NO_ATTRS);
  steps.result =
      td_cast_to(graph, td_shared_product(graph, steps.weights, values), inputs.items[0]->type);
  return steps;
}

td_attention_steps td_spell_out_attention(td_graph *graph, td_values inputs, td_attrs attrs) {
  td_value whole = td_apply(graph, "nn.attention", inputs, attrs); // for its checks
  if (graph->error) return (td_attention_steps){whole, whole, whole, whole, whole};
  td_ir ir = {0};
  td_op_call call =
      td_call_of(&ir, &(struct td_graph_node){td_attention_ops, .inputs = inputs, .attrs = attrs});
  td_attention attention;
  td_read_attention(&call, &attention);
  td_attention_steps steps = spell_out(graph, &attention, inputs);
  td_ir_release(&ir);
  return steps;
}

static const int64_t swap_heads_and_steps[] = {0, 2, 1, 3};

td_value td_split_heads(td_graph *graph, td_value x, int64_t heads) {
  const td_size *dims = x->shape.dims;
  td_size size = td_size_div(dims[2], heads);
  if (!td_require_equal(td_size_mul(size, heads), dims[2]))
    return td_graph_fail(graph, TD_INVALID, "%s features do not make %" PRId64 " heads",
                         td_size_format(dims[2]).text, heads);
  return td_transpose(graph, td_reshape(graph, x, TD_DIMS(dims[0], dims[1], heads, size)),
                      swap_heads_and_steps);
}

td_value td_join_heads(td_graph *graph, td_value x) {
  return td_merge_axes(graph, td_transpose(graph, x, swap_heads_and_steps), 2, 4);
}
