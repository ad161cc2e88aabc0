// Boxes: decoding them, suppressing those that overlap, and pooling what lies in them.
#include <math.h>

#include "compiler/frontends/mxnet/boxes.h"
#include "compiler/frontends/positions.h"

static td_value box_decode(const td_relay_call *call) {
  double deviations[] = {td_relay_real(call, "std0", 1), td_relay_real(call, "std1", 1),
                         td_relay_real(call, "std2", 1), td_relay_real(call, "std3", 1)};
  td_mxnet_coding coding = {td_mxnet_is(call, "format", "corner"), deviations,
                            td_relay_real(call, "clip", -1)};
  return td_mxnet_decode_boxes(call, call->x, td_mxnet_weight(call, 1), coding);
}

// Those of the background are too low to be chosen, as are those that are not numbers.
static td_value scores_of(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  td_value scores = td_mxnet_column(call, rows, td_relay_int(call, "score_index", 1)),
           is_valid =
               td_number_op(graph, "greater", scores, td_relay_real(call, "valid_thresh", 0));
  int64_t class_index = td_relay_int(call, "id_index", -1);
  if (class_index >= 0)
    is_valid =
        td_binary_op(graph, "logical_and", is_valid,
                     td_number_op(graph, "not_equal", td_mxnet_column(call, rows, class_index),
                                  td_relay_real(call, "background_id", -1)));
  return td_where(graph, is_valid, scores, td_scalar_like(graph, scores, -INFINITY));
}

static td_value survivors(const td_relay_call *call, td_value rows) {
  td_mxnet_box box = td_mxnet_box_at(call, rows, td_relay_int(call, "coord_start", 2));
  if (td_mxnet_is(call, "in_format", "center")) box = td_mxnet_to_corners(call->graph, box);
  int64_t class_index = td_relay_int(call, "id_index", -1);
  bool by_class = class_index >= 0 && !td_relay_int(call, "force_suppress", 0);
  return td_mxnet_survivors(call->graph, box, scores_of(call, rows),
                            by_class ? td_mxnet_column(call, rows, class_index) : NULL,
                            td_relay_real(call, "overlap_thresh", 0.5));
}

// MXNet takes a box whose first number is negative for a suppressed one, and leaves it as it is.
static td_value in_out_format(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  bool wants_centre = td_mxnet_is(call, "out_format", "center");
  if (wants_centre == td_mxnet_is(call, "in_format", "center")) return rows;
  int64_t first = td_relay_int(call, "coord_start", 2);
  td_mxnet_box box = td_mxnet_box_at(call, rows, first);
  td_value converted =
      td_where(graph, td_number_op(graph, "less", td_mxnet_columns(call, rows, first, 1), 0),
               td_mxnet_box_columns(graph, box),
               td_mxnet_box_columns(
                   graph, (wants_centre ? td_mxnet_to_centre : td_mxnet_to_corners)(graph, box)));
  td_value rest = td_slice(graph, rows, 2, TD_SIZE(first + 4), rows->shape.dims[2]);
  return td_concatenate(graph, TD_VALUES(td_mxnet_columns(call, rows, 0, first), converted, rest),
                        2);
}

// The result has the input's shape: the rows that survive, and then rows of -1.
static td_value box_nms(const td_relay_call *call) {
  td_graph *graph = call->graph;
  int64_t most = td_relay_int(call, "topk", -1);
  if (!td_mxnet_has_rank(call, call->x, 2, TD_MAX_RANK) || !most) return call->x;
  td_value rows = td_merge_axes(graph, call->x, 0, call->x->shape.rank - 2);
  td_size count = rows->shape.dims[1], tried = most < 0 ? count : td_size_min(count, most);
  if (most > 0)
    rows = td_mxnet_rows_at(graph, rows,
                            td_sorted_positions(graph, scores_of(call, rows), 1, tried, false));
  // A position of -1 takes the last row, which is added for that.
  td_value filled = td_pad_axis(graph, rows, 1, TD_SIZE(0), TD_SIZE(1), -1);
  rows = in_out_format(call, td_mxnet_rows_at(graph, filled, survivors(call, rows)));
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
