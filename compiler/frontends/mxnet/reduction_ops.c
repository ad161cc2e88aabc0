// Reductions, products and sorting.
#include "base/text.h"
#include "compiler/frontends/mxnet/operators.h"
#include "compiler/frontends/positions.h"

static td_value norm(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->x;
  if (td_relay_int(call, "ord", 2) == 1)
    return td_apply(graph, "sum", TD_VALUES(td_unary_op(graph, "abs", x)), call->attrs);
  return td_unary_op(graph, "sqrt",
                     td_apply(graph, "sum", TD_VALUES(td_times(graph, x, x)), call->attrs));
}

// The last axis of the first operand meets the first of the second.
static td_value dot(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value a = call->x, b = td_mxnet_weight(call, 1);
  if (!td_mxnet_has_rank(call, a, 1, TD_MAX_RANK) || !td_mxnet_has_rank(call, b, 1, TD_MAX_RANK))
    return a;
  if (td_relay_int(call, "transpose_a", 0)) a = td_move_axis(graph, a, 0, a->shape.rank - 1);
  if (td_relay_int(call, "transpose_b", 0)) b = td_move_axis(graph, b, b->shape.rank - 1, 0);
  if (graph->error) return a;
  td_dims shape = a->shape;
  shape.rank--;
  for (int i = 1; i < b->shape.rank; i++)
    td_graph_check(graph, td_dims_append(&shape, b->shape.dims[i]));
  return td_reshape(graph, td_matrix_product(graph, a, td_merge_axes(graph, b, 1, b->shape.rank)),
                    shape);
}

static td_value batch_dot(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value a = call->x, b = td_mxnet_weight(call, 1);
  int rank = a->shape.rank;
  if (!td_mxnet_has_rank(call, a, 3, TD_MAX_RANK) || !td_mxnet_has_rank(call, b, rank, rank))
    return a;
  for (int i = 0; i < rank - 2; i++)
    if (!td_require_equal(a->shape.dims[i], b->shape.dims[i]))
      return td_relay_fail(call, "the batches of %s and %s differ", td_dims_format(&a->shape).text,
                           td_dims_format(&b->shape).text);
  if (td_relay_int(call, "transpose_a", 0)) a = td_move_axis(graph, a, rank - 1, rank - 2);
  if (td_relay_int(call, "transpose_b", 0)) b = td_move_axis(graph, b, rank - 1, rank - 2);
  return td_matrix_product(graph, a, b);
}

typedef struct {
  td_value values, positions;
} sorted;

// The first `count`, or all if that is not positive.
static sorted sort_along_axis(const td_relay_call *call, int64_t count, bool usually_ascends) {
  td_graph *graph = call->graph;
  int axis = td_relay_axis(call, td_relay_int(call, "axis", -1));
  td_value positions = td_sorted_positions(graph, call->x, axis,
                                           count > 0 ? TD_SIZE(count) : call->x->shape.dims[axis],
                                           td_relay_int(call, "is_ascend", usually_ascends));
  return (sorted){td_gather_along(graph, call->x, positions, axis), positions};
}

static td_value sort(const td_relay_call *call) { return sort_along_axis(call, 0, true).values; }

static td_value argsort(const td_relay_call *call) {
  return sort_along_axis(call, 0, true).positions;
}

static td_value top_k(const td_relay_call *call) {
  sorted best = sort_along_axis(call, td_relay_int(call, "k", 1), false);
  if (td_mxnet_is(call, "ret_typ", "both")) TD_PUSH(call->graph->arena, call->results, best.values);
  return td_mxnet_is(call, "ret_typ", "value") ? best.values : best.positions;
}

static td_dtype type_of_top_k(const td_attrs *attrs, const td_dtype *operands, size_t output) {
  const td_attr *kind = td_find_attr(attrs, "ret_typ");
  bool is_values = kind && kind->text && !td_streq(kind->text, "indices") && output == 0;
  return is_values ? operands[0] : td_mxnet_stated_type(attrs, operands, output);
}

#define REDUCTION(name)                                                                            \
  { {name, 1, .core = name}, "axis keepdims exclude" }

const td_mxnet_op td_mxnet_reduction_ops[] = {
    REDUCTION("sum"),
    REDUCTION("mean"),
    REDUCTION("prod"),
    REDUCTION("max"),
    REDUCTION("min"),
    {{"argmax", 1, .core = "argmax"}, "axis keepdims"},
    {{"argmin", 1, .core = "argmin"}, "axis keepdims"},
    {{"norm", 1, norm}, "axis keepdims ord=1|2"},
    {{"dot", 2, dot}, "transpose_a transpose_b forward_stype=default"},
    {{"batch_dot", 2, batch_dot}, "transpose_a transpose_b forward_stype=default"},
    {{"sort", 1, sort}, "axis is_ascend", .needs_axis = true, .numbers_outputs = true},
    {{"argsort", 1, argsort},
     "axis is_ascend " TD_MXNET_DTYPE,
     td_mxnet_stated_type,
     .needs_axis = true},
    {{"topk", 1, top_k},
     "axis k is_ascend ret_typ=indices|value|both " TD_MXNET_DTYPE,
     type_of_top_k,
     .needs_axis = true},
    {{0}},
};
