// Operators that move elements as a tensor of indices says. The core operators stay in bounds
// whatever the indices are; the checks here turn one that is out of range into an error.
#include <float.h>

#include "base/text.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/quantized.h"

static td_value checked_indices(const td_tflite_call *call, size_t index, td_size extent) {
  td_graph *graph = call->graph;
  td_value indices = call->inputs.items[index];
  td_tflite_require(
      call,
      td_between(graph, td_cast_to(graph, indices, TD_I64), TD_SIZE(0), td_size_sub(extent, 1)),
      td_arena_printf(graph->arena, "an index is outside [0, %s)", td_size_format(extent).text));
  return indices;
}

// TFLite has the coordinates along the last axis, and the core operators along the first.
static td_value checked_tuples(const td_tflite_call *call, td_value tuples, const td_dims *shape) {
  td_graph *graph = call->graph;
  int last = tuples->shape.rank - 1;
  int64_t count =
      last < 0 ? 0 : td_fixed(graph, "the length of an index", tuples->shape.dims[last]);
  if (last < 0 || count > shape->rank || td_is_float(tuples->type))
    return td_graph_fail(graph, TD_INVALID, "indices of %s do not fit data of %s",
                         td_dims_format(&tuples->shape).text, td_dims_format(shape).text);
  tuples = td_cast_to(graph, tuples, TD_I64);
  td_value extents = td_size_vector(graph, (size_t)count, shape->dims),
           from = td_number_op(graph, "greater_equal", tuples, 0);
  td_tflite_require(
      call, td_binary_op(graph, "logical_and", from, td_binary_op(graph, "less", tuples, extents)),
      td_arena_printf(graph->arena, "an index is outside %s", td_dims_format(shape).text));
  return td_move_axis(graph, tuples, last, 0);
}

// As [batch, before, axis, after], with each batch's indices along the axis.
static td_value gather_in_batches(td_graph *graph, td_value x, td_value indices, int axis,
                                  int batch_rank) {
  td_dims result = x->shape;
  result.rank = axis;
  for (int i = 0; i < indices->shape.rank; i++)
    if (i >= batch_rank) td_graph_check(graph, td_dims_append(&result, indices->shape.dims[i]));
    else if (!td_require_equal(indices->shape.dims[i], x->shape.dims[i]))
      return td_graph_fail(graph, TD_INVALID, "the data and the indices differ in their batch");
  for (int i = axis + 1; i < x->shape.rank; i++)
    td_graph_check(graph, td_dims_append(&result, x->shape.dims[i]));
  x = td_merge_axes(graph, td_merge_axes(graph, x, axis + 1, x->shape.rank), batch_rank, axis);
  x = td_merge_axes(graph, x, 0, batch_rank);
  td_size count = td_dims_product(&indices->shape, batch_rank, indices->shape.rank);
  indices = td_reshape(graph, indices, TD_DIMS(x->shape.dims[0], 1, count, 1));
  td_dims shape = x->shape;
  shape.dims[2] = count;
  return td_reshape(graph, td_gather_along(graph, x, td_broadcast_to(graph, indices, shape), 2),
                    result);
}

static td_value gather(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int axis = td_tflite_axis(call, td_tflite_int(call, "axis", 0), x->shape.rank);
  td_value indices = checked_indices(call, 1, x->shape.dims[axis]);
  int64_t batch_rank = td_tflite_int(call, "batch_dims", 0);
  if (batch_rank < 0) batch_rank += indices->shape.rank;
  if (batch_rank < 0 || batch_rank > axis || batch_rank > indices->shape.rank)
    return td_graph_fail(call->graph, TD_INVALID,
                         "batch_dims does not fit the axis or the indices");
  if (batch_rank) return gather_in_batches(call->graph, x, indices, axis, (int)batch_rank);
  return td_apply(call->graph, "take", TD_VALUES(x, indices), TD_ATTRS(TD_INT("axis", axis)));
}

// The table may be quantised while the result is not.
static td_value embedding(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value table = td_tflite_signed_weights(call, 1);
  if (td_is_float(td_tflite_result(call)->tensor.type))
    table = td_tflite_dequantize(graph, table, td_tflite_operand(call, 1));
  return td_apply(graph, "take", TD_VALUES(table, checked_indices(call, 0, table->shape.dims[0])),
                  TD_ATTRS(TD_INT("axis", 0)));
}

static td_value gather_nd(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  return td_binary_op(call->graph, "gather_nd", x,
                      checked_tuples(call, call->inputs.items[1], &x->shape));
}

static td_value scattered(td_graph *graph, td_value x, td_value tuples, td_value updates,
                          const char *mode) {
  return td_apply(graph, "scatter_nd", TD_VALUES(x, tuples, updates),
                  TD_ATTRS(TD_TEXT("mode", mode)));
}

// The inputs are the indices, the updates and the result's shape.
static td_value scatter_nd(const td_tflite_call *call) {
  td_value updates = call->inputs.items[1];
  td_value zeros = td_full(call->graph, updates->type, td_tflite_shape_in(call, 2), 0);
  return scattered(call->graph, zeros, checked_tuples(call, call->inputs.items[0], &zeros->shape),
                   updates, td_is_bool(updates->type) ? "max" : "add");
}

// The inputs are the indices, the result's shape, the values, and the value for everywhere else.
static td_value sparse_to_dense(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  td_value rest =
      td_broadcast_to(graph, td_reshape(graph, in[3], (td_dims){0}), td_tflite_shape_in(call, 1));
  td_value tuples = in[0]->shape.rank < 2
                        ? td_reshape(graph, in[0], TD_DIMS(td_dims_elements(&in[0]->shape), 1))
                        : in[0];
  return scattered(graph, rest, checked_tuples(call, tuples, &rest->shape),
                   td_broadcast_to(graph, in[2], TD_DIMS(tuples->shape.dims[0])), "update");
}

// What an empty segment holds. For a maximum or a minimum that is finite.
static td_value empty_segment(td_graph *graph, td_dtype type, const char *mode) {
  if (td_streq(mode, "add") || td_streq(mode, "mul"))
    return td_full(graph, type, (td_dims){0}, td_streq(mode, "mul"));
  bool is_lowest = td_streq(mode, "max");
  if (td_is_float(type)) return td_full(graph, type, (td_dims){0}, is_lowest ? -FLT_MAX : FLT_MAX);
  int64_t end = is_lowest ? td_lowest_integer(type) : td_highest_integer(type);
  return td_cast_to(graph, td_int_vector(graph, 1, &end), type);
}

// Rows with a negative id are dropped, by way of one more segment.
static td_value reduce_segments(const td_tflite_call *call, td_size count) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], ids = td_cast_to(graph, call->inputs.items[1], TD_I64);
  if (ids->shape.rank > x->shape.rank || !td_require_at_most(0, count))
    return td_graph_fail(graph, TD_INVALID, "the segments do not fit the data");
  td_tflite_require(
      call, td_size_op(graph, "less", ids, count),
      td_arena_printf(graph->arena, "a segment's id is not below %s", td_size_format(count).text));
  td_dims shape = td_merge_axes(graph, x, 0, ids->shape.rank)->shape;
  shape.dims[0] = td_size_add(count, 1);
  td_value start = td_broadcast_to(graph, empty_segment(graph, x->type, call->op->core), shape);
  td_value tuples = td_merge_axes(graph, td_number_op(graph, "maximum", ids, -1), 0, 0);
  return td_slice(graph, scattered(graph, start, tuples, x, call->op->core), 0, TD_SIZE(0), count);
}

static td_value unsorted_segments(const td_tflite_call *call) {
  return reduce_segments(call, *td_tflite_sizes(call, 2, 1));
}

// The last id tells how many there are. A -1 before the first stands in if there is no id.
static td_value sorted_segments(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value ids = call->inputs.items[1];
  ids = td_pad_axis(graph, td_flatten(graph, ids), 0, TD_SIZE(1), TD_SIZE(0), -1);
  td_size last =
      td_size_in_value(graph, td_item_along(graph, ids, 0, td_size_sub(ids->shape.dims[0], 1)));
  return reduce_segments(call, td_size_add(td_size_min(last, INT32_MAX), 1));
}

// Each place looks up the element of the update that lands there, if any does.
static td_value update_slice(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], update = call->inputs.items[1];
  td_value starts = td_reshape(graph, td_cast_to(graph, call->inputs.items[2], TD_I64),
                               TD_DIMS(x->shape.rank)),
           inside = td_full(graph, TD_BOOL, (td_dims){0}, 1);
  if (!td_tflite_check_rank(call, 1, x->shape.rank) || td_dims_are_empty(&update->shape)) return x;
  for (int axis = 0; axis < x->shape.rank && !graph->error; axis++) {
    td_size count = update->shape.dims[axis], room = td_size_sub(x->shape.dims[axis], count);
    if (!td_require_at_most(0, room))
      return td_graph_fail(graph, TD_INVALID, "the update is too long in axis %d", axis);
    if (td_size_is(room, 0)) continue;
    td_value start = td_tflite_held_within(
                 graph, td_slice(graph, starts, 0, TD_SIZE(axis), TD_SIZE(axis + 1)), room),
             offsets = td_minus(graph, td_iota(graph, x->shape.dims[axis]), start);
    update = td_apply(graph, "take", TD_VALUES(update, offsets), TD_ATTRS(TD_INT("axis", axis)));
    inside = td_binary_op(
        graph, "logical_and", inside,
        td_along_axis(graph, td_between(graph, offsets, TD_SIZE(0), td_size_sub(count, 1)), axis,
                      x->shape.rank));
  }
  return td_where(graph, inside, update, x);
}

static td_value reverse_sequences(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int time = td_tflite_axis(call, td_tflite_int(call, "seq_dim", 0), x->shape.rank),
      batch = td_tflite_axis(call, td_tflite_int(call, "batch_dim", 0), x->shape.rank);
  return td_reverse_sequences(
      call->graph, x, checked_indices(call, 1, td_size_add(x->shape.dims[time], 1)), time, batch);
}

const td_tflite_op td_tflite_indexing_ops[] = {
    {"DYNAMIC_UPDATE_SLICE", 3, update_slice},
    {"EMBEDDING_LOOKUP", 2, embedding},
    {"GATHER", 2, gather},
    {"GATHER_ND", 2, gather_nd},
    {"REVERSE_SEQUENCE", 2, reverse_sequences},
    {"SCATTER_ND", 3, scatter_nd},
    {"SEGMENT_SUM", 2, sorted_segments, td_tflite_in_float, "add"},
    {"SPARSE_TO_DENSE", 4, sparse_to_dense},
    {"UNSORTED_SEGMENT_MAX", 3, unsorted_segments, td_tflite_in_float, "max"},
    {"UNSORTED_SEGMENT_MIN", 3, unsorted_segments, td_tflite_in_float, "min"},
    {"UNSORTED_SEGMENT_PROD", 3, unsorted_segments, td_tflite_in_float, "mul"},
    {"UNSORTED_SEGMENT_SUM", 3, unsorted_segments, td_tflite_in_float, "add"},
    {0},
};
