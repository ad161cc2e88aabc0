// Operators that move elements as a tensor of indices says. The core operators stay in bounds
// whatever the indices are; the checks here turn one that is out of range into an error.
#include "compiler/frontends/onnx/blocks.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

static int axis_of(const td_onnx_call *call, int64_t usual) {
  return td_onnx_axis(call, td_onnx_int(call, "axis", usual), call->inputs.items[0]->shape.rank);
}

static td_value gather(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], indices = call->inputs.items[1];
  int axis = axis_of(call, 0);
  td_onnx_check_indices(call, indices, x->shape.dims[axis]);
  const td_onnx_blocks *blocks = td_onnx_notes_on(call, x).blocks;
  return blocks ? td_onnx_take_from_blocks(graph, *blocks, indices, axis)
                : td_take_from(graph, x, indices, axis);
}

static td_value gather_elements(const td_onnx_call *call) {
  td_value x = call->inputs.items[0], indices = call->inputs.items[1];
  int axis = axis_of(call, 0);
  td_onnx_check_indices(call, indices, x->shape.dims[axis]);
  return td_gather_along(call->graph, x, indices, axis);
}

// ONNX has the coordinates along the last axis, and the core operators along the first.
static td_value checked_tuples(const td_onnx_call *call, int64_t batch_rank) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], tuples = td_cast_to(graph, call->inputs.items[1], TD_I64);
  if (!td_onnx_has_rank(call, 1, 1, TD_MAX_RANK)) return x;
  int last = tuples->shape.rank - 1;
  int64_t width = td_fixed(graph, "the length of an index", tuples->shape.dims[last]);
  if (batch_rank < 0 || width > x->shape.rank - batch_rank)
    return td_graph_fail(graph, TD_INVALID, "indices of %s do not fit data of %s",
                         td_dims_format(&tuples->shape).text, td_dims_format(&x->shape).text);
  td_value extents = td_size_vector(graph, (size_t)width, x->shape.dims + batch_rank);
  td_value from =
      td_binary_op(graph, "greater_equal", tuples, td_unary_op(graph, "negative", extents));
  td_onnx_require(
      call, td_binary_op(graph, "logical_and", from, td_binary_op(graph, "less", tuples, extents)),
      "an index is outside %s", td_dims_format(&x->shape).text);
  return td_move_axis(graph, tuples, last, 0);
}

static td_value gather_nd(const td_onnx_call *call) {
  int64_t batch_rank = td_onnx_int(call, "batch_dims", 0);
  return td_apply(call->graph, "gather_nd",
                  TD_VALUES(call->inputs.items[0], checked_tuples(call, batch_rank)),
                  TD_ATTRS(TD_INT("batch_dims", batch_rank)));
}

static td_value scatter_by(const td_onnx_call *call, const char *rule, td_values inputs, int axis) {
  td_attrs attrs = td_streq(call->core, "scatter_nd")
                       ? TD_ATTRS(TD_TEXT("mode", rule))
                       : TD_ATTRS(TD_INT("axis", axis), TD_TEXT("reduction", rule));
  return td_apply(call->graph, call->core, inputs, attrs);
}

static td_value scatter(const td_onnx_call *call, td_value indices, int axis) {
  static const char *const rules[] = {"update", "add", "mul", "min", "max", NULL};
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], updates = call->inputs.items[2];
  const char *rule =
      rules[TD_ONNX_CHOICE(call, "reduction", "none", "add", "mul", "min", "max", "mean")];
  if (rule) return scatter_by(call, rule, TD_VALUES(x, indices, updates), axis);
  td_dtype wide = td_is_float(x->type) ? TD_F64 : td_is_signed(x->type) ? TD_I64 : TD_U64;
  td_value sums = scatter_by(
      call, "add", TD_VALUES(td_cast_to(graph, x, wide), indices, td_cast_to(graph, updates, wide)),
      axis);
  td_value counts = scatter_by(call, "add",
                               TD_VALUES(td_full(graph, wide, x->shape, 1), indices,
                                         td_full(graph, wide, updates->shape, 1)),
                               axis);
  return td_cast_to(
      graph, td_binary_op(graph, td_is_float(wide) ? "divide" : "floor_divide", sums, counts),
      x->type);
}

static td_value scatter_elements(const td_onnx_call *call) {
  int axis = axis_of(call, 0);
  td_onnx_check_indices(call, call->inputs.items[1], call->inputs.items[0]->shape.dims[axis]);
  return scatter(call, call->inputs.items[1], axis);
}

static td_value scatter_nd(const td_onnx_call *call) {
  return scatter(call, checked_tuples(call, 0), 0);
}

// Each place in the cache looks up the update that lands there, if any does.
static td_value tensor_scatter(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value cache = call->inputs.items[0], update = call->inputs.items[1],
           starts = td_onnx_input(call, 2);
  int axis = axis_of(call, -2);
  td_dims widened = update->shape;
  td_size extent = widened.dims[axis] = cache->shape.dims[axis], count = update->shape.dims[axis];
  if (!td_require_equal_dims(&widened, &cache->shape) || !td_require_at_most(count, extent))
    return td_graph_fail(graph, TD_INVALID, "an update of %s does not fit a cache of %s",
                         td_dims_format(&update->shape).text, td_dims_format(&cache->shape).text);
  bool is_circular = TD_ONNX_CHOICE(call, "mode", "linear", "circular");
  if (!td_assume_at_most(1, count)) return cache;
  td_size room = td_size_sub(extent, count);
  td_value offsets = td_positions_along(graph, cache, axis);
  if (starts)
    offsets = td_minus(graph, offsets, td_along_axis(graph, starts, 0, cache->shape.rank));
  if (is_circular) offsets = td_size_op(graph, "floor_mod", offsets, extent);
  else if (starts)
    td_onnx_require(call, td_between(graph, starts, TD_SIZE(0), room),
                    "a write index is outside [0, %s]", td_size_format(room).text);
  td_value landed =
      td_gather_along(graph, update, td_broadcast_to(graph, offsets, cache->shape), axis);
  return td_where(graph, td_between(graph, offsets, TD_SIZE(0), td_size_sub(count, 1)), landed,
                  cache);
}

static td_value reverse_sequence(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], lengths = call->inputs.items[1];
  int time = td_onnx_axis(call, td_onnx_int(call, "time_axis", 0), x->shape.rank),
      batch = td_onnx_axis(call, td_onnx_int(call, "batch_axis", 1), x->shape.rank);
  td_onnx_require(call, td_between(graph, lengths, TD_SIZE(0), x->shape.dims[time]),
                  "a length is outside [0, %s]", td_size_format(x->shape.dims[time]).text);
  return td_reverse_sequences(graph, x, lengths, time, batch);
}

const td_onnx_op td_onnx_indexing_ops[] = {
    {"Gather", 1, 2, gather, .narrow = TD_ONNX_MOVES},
    {"GatherElements", 11, 2, gather_elements},
    {"GatherND", 11, 2, gather_nd},
    {"Scatter", 9, 3, scatter_elements, "scatter_elements"},
    {"ScatterElements", 11, 3, scatter_elements, "scatter_elements"},
    {"ScatterND", 11, 3, scatter_nd, "scatter_nd"},
    {"TensorScatter", 24, 2, tensor_scatter},
    {"ReverseSequence", 10, 2, reverse_sequence},
    {0},
};
