// Operators that choose elements by their values. All but TopK have a length that depends on them.
#include <math.h>

#include "compiler/frontends/onnx/node.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/selection.h"

static td_value top_k(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), x->shape.rank);
  td_size count = td_onnx_size_input(call, 1, TD_SIZE(td_onnx_int(call, "k", -1)));
  TD_ONNX_IGNORE(call, "sorted"); // without it, any order will do
  call->outputs[1] =
      td_sorted_positions(call->graph, x, axis, count, !td_onnx_int(call, "largest", 1));
  return td_gather_along(call->graph, x, call->outputs[1], axis);
}

static td_value non_zero(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_value positions = td_true_positions(graph, td_flatten(graph, td_cast_to(graph, x, TD_BOOL)));
  return td_coordinates_of(graph, positions, x->shape.rank ? &x->shape : &TD_DIMS(1));
}

static td_value compress(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_onnx_find_attr(call, "axis")) x = td_flatten(graph, x);
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 0), x->shape.rank);
  if (!td_onnx_has_rank(call, 1, 1, 1)) return x;
  td_value mask = td_slice(graph, call->inputs.items[1], 0, TD_SIZE(0), x->shape.dims[axis]);
  return td_take_from(graph, x, td_true_positions(graph, mask), axis);
}

static td_value unique(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_onnx_find_attr(call, "axis")) x = td_flatten(graph, x);
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 0), x->shape.rank);
  td_distinct distinct = td_find_distinct(graph, x, axis, td_onnx_int(call, "sorted", 1));
  call->outputs[1] = distinct.firsts;
  call->outputs[2] = distinct.groups;
  call->outputs[3] = distinct.sizes;
  return td_take_from(graph, x, distinct.firsts, axis);
}

static td_value corners_of(td_graph *graph, td_value boxes) {
  td_value centres = td_slice(graph, boxes, 2, TD_SIZE(0), TD_SIZE(2)),
           halves =
               td_number_op(graph, "divide", td_slice(graph, boxes, 2, TD_SIZE(2), TD_SIZE(4)), 2);
  return td_concatenate(
      graph, TD_VALUES(td_minus(graph, centres, halves), td_plus(graph, centres, halves)), 2);
}

// NULL if it is omitted or empty.
static td_value given(const td_onnx_call *call, size_t index) {
  td_value input = td_onnx_input(call, index);
  return input && td_assume_at_most(1, td_dims_elements(&input->shape)) ? input : NULL;
}

static td_value non_max_suppression(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value boxes = call->inputs.items[0], overlap = given(call, 3), least = given(call, 4);
  if (!td_onnx_has_rank(call, 0, 3, 3) || !td_onnx_has_rank(call, 1, 3, 3)) return boxes;
  td_value scores = call->inputs.items[1];
  td_size most = given(call, 2) ? td_onnx_size_input(call, 2, TD_SIZE(0)) : TD_SIZE(0);
  if (td_onnx_int(call, "center_point_box", 0)) boxes = corners_of(graph, boxes);
  td_value chosen = td_apply(
      graph, "vision.select_boxes",
      TD_VALUES(boxes, scores, overlap ? overlap : td_scalar_like(graph, boxes, 0),
                least ? least : td_scalar_like(graph, scores, -INFINITY)),
      TD_ATTRS(TD_ONE_SIZE("max_output", td_size_max(td_size_min(most, scores->shape.dims[2]), 0)),
               TD_INT("keep_equal_score", !least)));
  td_value all = td_flatten(graph, chosen),
           places = td_true_positions(graph, td_number_op(graph, "greater_equal", all, 0));
  td_value lists =
      td_slice(graph, td_coordinates_of(graph, places, &chosen->shape), 0, TD_SIZE(0), TD_SIZE(2));
  td_value indices = td_merge_axes(graph, td_take_from(graph, all, places, 0), 0, 0);
  return td_move_axis(graph, td_concatenate(graph, TD_VALUES(lists, indices), 0), 0, 1);
}

const td_onnx_op td_onnx_selection_ops[] = {
    {"TopK", 1, 1, top_k, .sizing = 1 << 1},
    {"NonZero", 9, 1, non_zero},
    {"Compress", 9, 2, compress},
    {"Unique", 11, 1, unique},
    {"NonMaxSuppression", 10, 2, non_max_suppression, .sizing = 1 << 2},
    {0},
};
