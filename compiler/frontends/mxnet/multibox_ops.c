// The anchors and the last layer of MXNet's own SSD. Boxes are shares of the picture's sides.
#include <math.h>

#include "base/memory.h"
#include "compiler/frontends/mxnet/boxes.h"
#include "compiler/frontends/positions.h"

typedef struct {
  const double *items;
  size_t count;
} reals;
#define REALS(...)                                                                                 \
  ((reals){(double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)})

// Where the default has several items, the attribute must have as many.
static reals read_reals(const td_relay_call *call, const char *name, reals otherwise) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (!attr) return otherwise;
  if (attr->text) td_relay_fail(call, "%s must be numbers", name);
  else if (otherwise.count > 1 && attr->count != otherwise.count)
    td_relay_fail(call, "%s must have %zu items", name, otherwise.count);
  if (call->graph->error) return otherwise;
  double *items = TD_NEW_ARRAY(call->graph->arena, double, attr->count);
  for (size_t i = 0; i < attr->count; i++)
    items[i] = attr->reals ? attr->reals[i] : (double)attr->ints[i];
  return (reals){items, attr->count};
}

// [rows, 1, 1] for axis 0, and [1, columns, 1] for axis 1.
static td_value cell_centres(const td_relay_call *call, int axis) {
  td_graph *graph = call->graph;
  reals steps = read_reals(call, "steps", REALS(-1, -1)),
        offsets = read_reals(call, "offsets", REALS(0.5, 0.5));
  td_size cells = call->x->shape.dims[axis + 2];
  td_value places = td_cast_to(graph, td_iota(graph, cells), call->x->type);
  places = td_along_axis(graph, td_number_op(graph, "add", places, offsets.items[axis]), axis, 3);
  return steps.items[0] > 0 && steps.items[1] > 0 ? td_scaled(graph, places, steps.items[axis])
                                                  : td_size_op(graph, "divide", places, cells);
}

// Each cell has every size in the first ratio, and then the first size in the other ratios.
static td_value anchors(const td_relay_call *call) {
  td_graph *graph = call->graph;
  if (!td_mxnet_has_rank(call, call->x, 4, 4)) return call->x;
  reals sizes = read_reals(call, "sizes", REALS(1)), ratios = read_reals(call, "ratios", REALS(1));
  size_t count = sizes.count + ratios.count - 1;
  double *widths = TD_NEW_ARRAY(graph->arena, double, count),
         *heights = TD_NEW_ARRAY(graph->arena, double, count);
  for (size_t i = 0; i < count; i++) {
    double size = sizes.items[i < sizes.count ? i : 0],
           stretch = sqrt(ratios.items[i < sizes.count ? 0 : i - sizes.count + 1]);
    widths[i] = size * stretch;
    heights[i] = size / stretch;
  }
  td_size rows = call->x->shape.dims[2], columns = call->x->shape.dims[3];
  td_value width = td_size_op(graph, "multiply", td_mxnet_vector(call, count, widths), rows);
  td_value parts[] = {cell_centres(call, 1), cell_centres(call, 0),
                      td_size_op(graph, "divide", width, columns),
                      td_mxnet_vector(call, count, heights)};
  for (size_t i = 0; i < TD_COUNT(parts); i++)
    parts[i] = td_broadcast_to(graph, parts[i], TD_DIMS(1, rows, columns, (int64_t)count));
  td_value centred =
      td_merge_axes(graph, td_stack(graph, (td_values){parts, TD_COUNT(parts)}, 4), 1, 4);
  td_value boxes =
      td_mxnet_box_columns(graph, td_mxnet_to_corners(graph, td_mxnet_box_at(call, centred, 0)));
  return td_relay_int(call, "clip", 0) ? td_clip(graph, boxes, 0, 1) : boxes;
}

// A row is a class, a score and two corners.
enum { CLASS, SCORE, CORNERS, ROW_LENGTH = CORNERS + 4 };

// For each anchor, its best class but the background, which is the first.
static td_value candidates(const td_relay_call *call) {
  td_graph *graph = call->graph;
  const td_size *dims = call->x->shape.dims;
  td_value changes = td_mxnet_weight(call, 1),
           scores = td_mxnet_part(call, call->x, 1, TD_SIZE(1), td_size_sub(dims[1], 1));
  scores = td_move_axis(graph, scores, 1, 2);
  td_mxnet_coding coding = {true, read_reals(call, "variances", REALS(0.1, 0.1, 0.2, 0.2)).items};
  td_value boxes =
      td_mxnet_decode_boxes(call, td_reshape(graph, changes, TD_DIMS(dims[0], dims[2], 4)),
                            td_mxnet_weight(call, 2), coding);
  if (td_relay_int(call, "clip", 1)) boxes = td_clip(graph, boxes, 0, 1);
  td_value classes = td_cast_to(graph, td_reduce_range(graph, "argmax", scores, 2, 3), boxes->type);
  return td_concatenate(graph,
                        TD_VALUES(classes, td_reduce_range(graph, "max", scores, 2, 3), boxes), 2);
}

// The rows that reach the threshold, in their order, and then rows of -1.
static td_value likely_rows(const td_relay_call *call, td_value rows) {
  td_graph *graph = call->graph;
  td_value is_likely = td_number_op(graph, "greater_equal", td_mxnet_columns(call, rows, SCORE, 1),
                                    td_relay_real(call, "threshold", 0.01));
  td_value keys = td_cast_to(graph, td_drop_axis(graph, is_likely, 2), TD_I32);
  return td_mxnet_rows_at(graph, td_where(graph, is_likely, rows, td_scalar_like(graph, rows, -1)),
                          td_sorted_positions(graph, keys, 1, rows->shape.dims[1], false));
}

// [batch, rows], of bool.
static td_value survives(const td_relay_call *call, td_value rows, double overlap) {
  td_graph *graph = call->graph;
  td_value classes = td_mxnet_column(call, rows, CLASS),
           scores =
               td_where(graph, td_number_op(graph, "less", classes, 0),
                        td_scalar_like(graph, rows, -INFINITY), td_mxnet_column(call, rows, SCORE));
  // Unlike in box_nms, an overlap that only equals the limit suppresses.
  td_value positions = td_mxnet_survivors(graph, td_mxnet_box_at(call, rows, CORNERS), scores,
                                          td_relay_int(call, "force_suppress", 0) ? NULL : classes,
                                          nextafterf((float)overlap, 0));
  td_value marks = td_cast_to(graph, td_number_op(graph, "greater_equal", positions, 0), TD_I32);
  marks = td_apply(graph, "scatter_elements",
                   TD_VALUES(td_full(graph, TD_I32, marks->shape, 0), positions, marks),
                   TD_ATTRS(TD_INT("axis", 1), TD_TEXT("reduction", "max")));
  return td_cast_to(graph, marks, TD_BOOL);
}

// The first nms_topk rows are the best, sorted. A row that is suppressed, or lies beyond those,
// stays where it is and only loses its class.
static td_value detections(const td_relay_call *call) {
  td_graph *graph = call->graph;
  if (!td_mxnet_has_rank(call, call->x, 3, 3)) return call->x;
  td_value rows = likely_rows(call, candidates(call));
  double overlap = td_relay_real(call, "nms_threshold", 0.5);
  if (!(overlap > 0 && overlap <= 1)) return rows;
  int64_t most = td_relay_int(call, "nms_topk", -1);
  td_size count = rows->shape.dims[1], tried = most > 0 ? td_size_min(count, most) : count;
  td_value best = td_mxnet_rows_at(
      graph, rows, td_sorted_positions(graph, td_mxnet_column(call, rows, SCORE), 1, tried, false));
  td_value classes = td_where(graph, survives(call, best, overlap),
                              td_mxnet_column(call, best, CLASS), td_scalar_like(graph, rows, -1));
  classes = td_pad_axis(graph, td_merge_axes(graph, classes, 2, 2), 1, TD_SIZE(0),
                        td_size_sub(count, tried), -1);
  rows = td_where(graph, td_size_op(graph, "less", td_positions_along(graph, rows, 1), tried),
                  td_pad_axis(graph, best, 1, TD_SIZE(0), td_size_sub(count, tried), -1), rows);
  return td_concatenate(
      graph, TD_VALUES(classes, td_mxnet_columns(call, rows, SCORE, ROW_LENGTH - SCORE)), 2);
}

const td_mxnet_op td_mxnet_multibox_ops[] = {
    {{"_contrib_MultiBoxPrior", 1, anchors}, "sizes ratios steps offsets clip"},
    {{"_contrib_MultiBoxDetection", 3, detections},
     "threshold variances clip nms_threshold nms_topk force_suppress background_id=0"},
    {{0}},
};
