// Boxes: decoding them, suppressing those that overlap, and pooling what lies in them.
#include <math.h>

#include "compiler/frontends/mxnet/operators.h"
#include "compiler/frontends/positions.h"

// Two corners, or a centre and a size. Each is [batch, boxes, 2].
typedef struct {
  td_value first, second;
} halves;

static td_value columns(const td_relay_call *call, td_value rows, int64_t first, int64_t count) {
  return td_mxnet_part(call, rows, 2, TD_SIZE(first), TD_SIZE(count));
}

static halves halves_at(const td_relay_call *call, td_value rows, int64_t first) {
  return (halves){columns(call, rows, first, 2), columns(call, rows, first + 2, 2)};
}

static td_value joined(td_graph *graph, halves box) {
  return td_concatenate(graph, TD_VALUES(box.first, box.second), 2);
}

static halves to_corners(td_graph *graph, halves box) {
  td_value half = td_scaled(graph, box.second, 0.5);
  return (halves){td_minus(graph, box.first, half), td_plus(graph, box.first, half)};
}

static halves to_centre(td_graph *graph, halves box) {
  return (halves){td_scaled(graph, td_plus(graph, box.first, box.second), 0.5),
                  td_minus(graph, box.second, box.first)};
}

static td_value pair_of(const td_relay_call *call, const char *first, const char *second) {
  td_graph *graph = call->graph;
  td_dtype type = call->x->type;
  return td_concatenate(graph,
                        TD_VALUES(td_full(graph, type, TD_DIMS(1), td_relay_real(call, first, 1)),
                                  td_full(graph, type, TD_DIMS(1), td_relay_real(call, second, 1))),
                        0);
}

static td_value box_decode(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value anchors = td_mxnet_weight(call, 1);
  if (!td_mxnet_has_rank(call, call->x, 3, 3) || !td_mxnet_has_rank(call, anchors, 3, 3))
    return call->x;
  if (!td_require_equal_dims(&anchors->shape, &TD_DIMS(1, call->x->shape.dims[1], 4)) ||
      !td_require_equal(call->x->shape.dims[2], 4))
    return td_relay_fail(call, "anchors of %s do not fit boxes of %s",
                         td_dims_format(&anchors->shape).text,
                         td_dims_format(&call->x->shape).text);
  halves anchor = halves_at(call, anchors, 0), change = halves_at(call, call->x, 0);
  if (td_mxnet_is(call, "format", "corner")) anchor = to_centre(graph, anchor);
  td_value shift = td_times(graph, change.first, pair_of(call, "std0", "std1")),
           growth = td_times(graph, change.second, pair_of(call, "std2", "std3"));
  double limit = td_relay_real(call, "clip", -1);
  if (limit > 0) growth = td_number_op(graph, "minimum", growth, limit);
  halves box = {td_plus(graph, td_times(graph, shift, anchor.second), anchor.first),
                td_times(graph, td_unary_op(graph, "exp", growth), anchor.second)};
  return joined(graph, to_corners(graph, box));
}

static td_value column(const td_relay_call *call, td_value rows, int64_t index) {
  return td_drop_axis(call->graph, columns(call, rows, index, 1), 2);
}

// Those of the background are too low to be chosen, as are those that are not numbers.
static td_value scores_of(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  td_value scores = column(call, rows, td_relay_int(call, "score_index", 1)),
           is_valid =
               td_number_op(graph, "greater", scores, td_relay_real(call, "valid_thresh", 0));
  int64_t class_index = td_relay_int(call, "id_index", -1);
  if (class_index >= 0)
    is_valid = td_binary_op(graph, "logical_and", is_valid,
                            td_number_op(graph, "not_equal", column(call, rows, class_index),
                                         td_relay_real(call, "background_id", -1)));
  return td_where(graph, is_valid, scores, td_scalar_like(graph, scores, -INFINITY));
}

static td_value rows_at(td_graph *graph, td_value rows, td_value positions) {
  td_dims shape = rows->shape;
  shape.dims[1] = positions->shape.dims[1];
  positions = td_broadcast_to(graph, td_merge_axes(graph, positions, 2, 2), shape);
  return td_gather_along(graph, rows, positions, 1);
}

// [batch, rows]: the positions of the survivors, by falling score, and then -1.
static td_value survivors(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  halves box = halves_at(call, rows, td_relay_int(call, "coord_start", 2));
  if (td_mxnet_is(call, "in_format", "center")) box = to_corners(graph, box);
  box.second = td_binary_op(graph, "maximum", box.first, box.second); // inside out, it has no area
  td_values operands = {0};
  TD_PUSH(graph->arena, &operands, joined(graph, box));
  TD_PUSH(graph->arena, &operands, td_merge_axes(graph, scores_of(call, rows), 1, 1));
  TD_PUSH(graph->arena, &operands,
          td_scalar_like(graph, rows, td_relay_real(call, "overlap_thresh", 0.5)));
  TD_PUSH(graph->arena, &operands, td_scalar_like(graph, rows, -INFINITY));
  int64_t class_index = td_relay_int(call, "id_index", -1);
  if (class_index >= 0 && !td_relay_int(call, "force_suppress", 0))
    TD_PUSH(graph->arena, &operands, td_cast_to(graph, column(call, rows, class_index), TD_I32));
  return td_drop_axis(graph, td_apply(graph, "vision.select_boxes", operands, TD_NO_ATTRS), 1);
}

// MXNet takes a box whose first number is negative for a suppressed one, and leaves it as it is.
static td_value in_out_format(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  bool wants_centre = td_mxnet_is(call, "out_format", "center");
  if (wants_centre == td_mxnet_is(call, "in_format", "center")) return rows;
  int64_t first = td_relay_int(call, "coord_start", 2);
  halves box = halves_at(call, rows, first);
  td_value converted = td_where(
      graph, td_number_op(graph, "less", columns(call, rows, first, 1), 0), joined(graph, box),
      joined(graph, (wants_centre ? to_centre : to_corners)(graph, box)));
  td_value rest = td_slice(graph, rows, 2, TD_SIZE(first + 4), rows->shape.dims[2]);
  return td_concatenate(graph, TD_VALUES(columns(call, rows, 0, first), converted, rest), 2);
}

// The result has the input's shape: the rows that survive, and then rows of -1.
static td_value box_nms(const td_relay_call *call) {
  td_graph *graph = call->graph;
  int64_t most = td_relay_int(call, "topk", -1);
  if (!td_mxnet_has_rank(call, call->x, 2, TD_MAX_RANK) || !most) return call->x;
  td_value rows = td_merge_axes(graph, call->x, 0, call->x->shape.rank - 2);
  td_size count = rows->shape.dims[1], tried = most < 0 ? count : td_size_min(count, most);
  if (most > 0)
    rows = rows_at(graph, rows, td_sorted_positions(graph, scores_of(call, rows), 1, tried, false));
  // A position of -1 takes the last row, which is added for that.
  td_value filled = td_pad_axis(graph, rows, 1, TD_SIZE(0), TD_SIZE(1), -1);
  rows = in_out_format(call, rows_at(graph, filled, survivors(call, rows)));
  rows = td_pad_axis(graph, rows, 1, TD_SIZE(0), td_size_sub(count, tried), -1);
  return td_reshape(graph, rows, call->x->shape);
}

// A region whose batch index is negative gives zeros.
static td_value pooled_regions(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value regions = td_mxnet_weight(call, 1);
  if (!td_mxnet_has_rank(call, call->x, 4, 4) || !td_mxnet_has_rank(call, regions, 2, 2))
    return call->x;
  td_value y = td_apply(graph, call->op->core, TD_VALUES(call->x, regions), call->attrs),
           batches = td_along_axis(graph, td_item_along(graph, regions, 1, TD_SIZE(0)), 0, 4);
  return td_where(graph, td_number_op(graph, "less", batches, 0), td_scalar_like(graph, y, 0), y);
}

const td_mxnet_op td_mxnet_detection_ops[] = {
    {{"_contrib_box_decode", 2, box_decode}, "std0 std1 std2 std3 clip format=center|corner"},
    {{"_contrib_box_nms", 1, box_nms},
     "overlap_thresh valid_thresh topk coord_start score_index id_index background_id "
     "force_suppress in_format=corner|center out_format=corner|center",
     .numbers_outputs = true},
    {{"_contrib_ROIAlign", 2, pooled_regions, "vision.roi_align"},
     "pooled_size spatial_scale sample_ratio aligned position_sensitive=0"},
    {{"ROIPooling", 2, pooled_regions, "vision.roi_pool"}, "pooled_size spatial_scale"},
    {{0}},
};
