#include "compiler/frontends/positions.h"

#include <math.h>

#include "base/checked.h"
#include "compiler/graph/size_values.h"

td_value td_positions_along(td_graph *graph, td_value x, int axis) {
  return td_along_axis(graph, td_iota(graph, x->shape.dims[axis]), axis, x->shape.rank);
}

td_value td_real_positions(td_graph *graph, td_size count, int axis, int rank) {
  return td_along_axis(graph, td_cast_to(graph, td_iota(graph, count), TD_F64), axis, rank);
}

td_value td_diagonals_of(td_graph *graph, td_value x) {
  td_value rows = td_along_axis(graph, td_iota(graph, x->shape.dims[x->shape.rank - 2]), 0, 2);
  return td_minus(graph, td_iota(graph, x->shape.dims[x->shape.rank - 1]), rows);
}

static int64_t constant_range_length(td_graph *graph, td_value start, td_value limit, td_value step,
                                     td_dtype precision) {
  double from = td_constant_real(graph, start), to = td_constant_real(graph, limit),
         stride = td_constant_real(graph, step), length = ceil((to - from) / stride);
  if (precision.bits < 64) length = ceilf((float)(to - from) / (float)stride);
  if (!(length <= (double)TD_MAX_TENSOR_BYTES) || stride == 0)
    td_graph_fail(graph, TD_INVALID, "there is no range from %g to %g in steps of %g", from, to,
                  stride);
  if (graph->error) return 0;
  if (td_is_float(start->type) || fabs(to - from) > 0x1p62) return (int64_t)fmax(length, 0);
  // Large integers are not exact as doubles.
  int64_t span = td_wrapping_add(td_constant_ints(graph, limit).items[0],
                                 td_wrapping_mul(td_constant_ints(graph, start).items[0], -1));
  return td_max64(td_ceil_div(span, td_constant_ints(graph, step).items[0]), 0);
}

// The scalar as an int64, or NULL unless it is known to be a whole number.
static td_value as_whole(td_graph *graph, td_value x) {
  while (td_is_op(x, "reshape")) x = x->inputs.items[0];
  if (td_is_op(x, "cast") && x->type.bits >= 32 && !td_is_float(x->inputs.items[0]->type))
    x = x->inputs.items[0];
  if (td_is_float(x->type)) {
    double number = x->is_constant ? td_constant_real(graph, x) : NAN;
    if (number != floor(number) || fabs(number) > (double)TD_MAX_SIZE) return NULL;
  }
  return td_cast_to(graph, td_reshape(graph, x, (td_dims){0}), TD_I64);
}

static td_value real_range_length(td_graph *graph, td_value start, td_value limit, td_value step,
                                  td_dtype precision) {
  td_value span =
      td_minus(graph, td_cast_to(graph, limit, precision), td_cast_to(graph, start, precision));
  td_value steps =
      td_unary_op(graph, "ceil", td_over(graph, span, td_cast_to(graph, step, precision)));
  steps = td_where(graph, td_number_op(graph, "equal", step, 0), td_scalar_like(graph, steps, 0),
                   steps);
  return td_cast_to(graph, td_clip(graph, steps, 0, (double)TD_MAX_SIZE), TD_I64);
}

// The kernel takes the maximum, so that the count is a plain symbol.
static td_size count_in(td_graph *graph, td_value x) {
  return td_size_in_value(graph, td_number_op(graph, "maximum", x, 0));
}

static td_size range_length(td_graph *graph, td_value start, td_value limit, td_value step,
                            td_dtype precision) {
  if (start->is_constant && limit->is_constant && step->is_constant)
    return TD_SIZE(constant_range_length(graph, start, limit, step, precision));
  td_value from = as_whole(graph, start), to = as_whole(graph, limit),
           stride = as_whole(graph, step);
  if (!from || !to || !stride)
    return count_in(graph, real_range_length(graph, start, limit, step, precision));
  if (td_has_known_elements(from) && td_has_known_elements(to) && stride->is_constant) {
    td_size span = td_size_sub(td_size_in_value(graph, to), td_size_in_value(graph, from));
    return td_size_max(td_size_ceil_div(span, td_size_in_value(graph, stride)), 0);
  }
  td_value back = td_binary_op(graph, "floor_divide", td_minus(graph, from, to), stride);
  return count_in(graph, td_unary_op(graph, "negative", back));
}

td_value td_range(td_graph *graph, td_value start, td_value limit, td_value step,
                  td_dtype precision) {
  td_dtype wide = td_dtype_equal(start->type, TD_F16) ? TD_F32 : start->type;
  td_value steps =
      td_cast_to(graph, td_iota(graph, range_length(graph, start, limit, step, precision)), wide);
  td_value stride = td_cast_to(graph, td_reshape(graph, step, (td_dims){0}), wide),
           first = td_cast_to(graph, td_reshape(graph, start, (td_dims){0}), wide);
  return td_cast_to(graph, td_plus(graph, td_times(graph, steps, stride), first), start->type);
}

td_value td_between(td_graph *graph, td_value x, td_size low, td_size high) {
  td_value from = td_size_op(graph, "greater_equal", x, low);
  return td_binary_op(graph, "logical_and", from, td_size_op(graph, "less_equal", x, high));
}

td_value td_one_hot(td_graph *graph, td_value indices, td_size depth, int axis) {
  indices = td_merge_axes(graph, td_cast_to(graph, indices, TD_I64), axis, axis);
  return td_binary_op(graph, "equal", indices,
                      td_along_axis(graph, td_iota(graph, depth), axis, indices->shape.rank));
}

td_value td_item_along(td_graph *graph, td_value x, int axis, td_size position) {
  return td_drop_axis(graph, td_slice(graph, x, axis, position, td_size_add(position, 1)), axis);
}

td_value td_sorted_positions(td_graph *graph, td_value x, int axis, td_size count, bool ascending) {
  return td_apply(graph, "argsort", TD_VALUES(x),
                  TD_ATTRS(TD_INT("axis", axis), TD_ONE_SIZE("k", count),
                           TD_INT("is_ascend", ascending), TD_TEXT("dtype", "int64")));
}

td_value td_gather_along(td_graph *graph, td_value x, td_value indices, int axis) {
  return td_apply(graph, "gather", TD_VALUES(x, indices), TD_ATTRS(TD_INT("axis", axis)));
}

td_value td_reverse_sequences(td_graph *graph, td_value x, td_value lengths, int time_axis,
                              int batch_axis) {
  td_value steps = td_positions_along(graph, x, time_axis),
           ends =
               td_along_axis(graph, td_cast_to(graph, lengths, TD_I64), batch_axis, x->shape.rank);
  td_value mirrored = td_minus(graph, td_number_op(graph, "subtract", ends, 1), steps);
  td_value sources = td_where(graph, td_binary_op(graph, "less", steps, ends), mirrored, steps);
  return td_gather_along(graph, x, td_broadcast_to(graph, sources, x->shape), time_axis);
}
