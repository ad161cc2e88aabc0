#include "compiler/frontends/mxnet/boxes.h"

#include <math.h>

#include "compiler/frontends/positions.h"

td_value td_mxnet_columns(const td_relay_call *call, td_value rows, int64_t first, int64_t count) {
  return td_mxnet_part(call, rows, 2, TD_SIZE(first), TD_SIZE(count));
}

td_value td_mxnet_column(const td_relay_call *call, td_value rows, int64_t index) {
  return td_drop_axis(call->graph, td_mxnet_columns(call, rows, index, 1), 2);
}

td_value td_mxnet_rows_at(td_graph *graph, td_value rows, td_value positions) {
  td_dims shape = rows->shape;
  shape.dims[1] = positions->shape.dims[1];
  positions = td_broadcast_to(graph, td_merge_axes(graph, positions, 2, 2), shape);
  return td_gather_along(graph, rows, positions, 1);
}

td_mxnet_box td_mxnet_box_at(const td_relay_call *call, td_value rows, int64_t first) {
  return (td_mxnet_box){td_mxnet_columns(call, rows, first, 2),
                        td_mxnet_columns(call, rows, first + 2, 2)};
}

td_value td_mxnet_box_columns(td_graph *graph, td_mxnet_box box) {
  return td_concatenate(graph, TD_VALUES(box.first, box.second), 2);
}

td_mxnet_box td_mxnet_to_corners(td_graph *graph, td_mxnet_box box) {
  td_value half = td_scaled(graph, box.second, 0.5);
  return (td_mxnet_box){td_minus(graph, box.first, half), td_plus(graph, box.first, half)};
}

td_mxnet_box td_mxnet_to_centre(td_graph *graph, td_mxnet_box box) {
  return (td_mxnet_box){td_scaled(graph, td_plus(graph, box.first, box.second), 0.5),
                        td_minus(graph, box.second, box.first)};
}

td_value td_mxnet_vector(const td_relay_call *call, size_t count, const double *items) {
  td_graph *graph = call->graph;
  td_tensor vector = {NULL, TD_F64, TD_SHAPE((int64_t)count),
                      td_arena_copy(graph->arena, items, count * sizeof *items)};
  return td_cast_to(graph, td_literal(graph, &vector), call->x->type);
}

td_value td_mxnet_decode_boxes(const td_relay_call *call, td_value changes, td_value anchors,
                               td_mxnet_coding coding) {
  td_graph *graph = call->graph;
  if (!td_mxnet_has_rank(call, changes, 3, 3)) return changes;
  if (!td_require_equal_dims(&anchors->shape, &TD_DIMS(1, changes->shape.dims[1], 4)) ||
      !td_require_equal(changes->shape.dims[2], 4))
    return td_relay_fail(call, "anchors of %s do not fit boxes of %s",
                         td_dims_format(&anchors->shape).text,
                         td_dims_format(&changes->shape).text);
  changes = td_times(graph, changes, td_mxnet_vector(call, 4, coding.deviations));
  td_mxnet_box anchor = td_mxnet_box_at(call, anchors, 0),
               change = td_mxnet_box_at(call, changes, 0);
  if (coding.anchors_are_corners) anchor = td_mxnet_to_centre(graph, anchor);
  if (coding.most_growth > 0)
    change.second = td_number_op(graph, "minimum", change.second, coding.most_growth);
  td_mxnet_box box = {td_plus(graph, td_times(graph, change.first, anchor.second), anchor.first),
                      td_times(graph, td_unary_op(graph, "exp", change.second), anchor.second)};
  return td_mxnet_box_columns(graph, td_mxnet_to_corners(graph, box));
}

td_value td_mxnet_survivors(td_graph *graph, td_mxnet_box corners, td_value scores,
                            td_value classes, double most_overlap) {
  // Inside out, a box has no area.
  corners.second = td_binary_op(graph, "maximum", corners.first, corners.second);
  td_values operands = {0};
  TD_PUSH(graph->arena, &operands, td_mxnet_box_columns(graph, corners));
  TD_PUSH(graph->arena, &operands, td_merge_axes(graph, scores, 1, 1));
  TD_PUSH(graph->arena, &operands, td_scalar_like(graph, scores, most_overlap));
  TD_PUSH(graph->arena, &operands, td_scalar_like(graph, scores, -INFINITY));
  if (classes) TD_PUSH(graph->arena, &operands, td_cast_to(graph, classes, TD_I32));
  return td_drop_axis(graph, td_apply(graph, "vision.select_boxes", operands, TD_NO_ATTRS), 1);
}
