// The YOLOs. Most predict for each cell of a few grids, so the number of cells tells them apart.

#include "base/memory.h"
#include "compiler/pictures/family.h"

enum { BOX = 4, OBJECTNESS = 4, ANCHORS_PER_CELL = 3, END_TO_END_COLUMNS = 6, FLAT_COLUMNS = 7 };
enum { MASKS = 32 };

// The strides of a model's grids double from the first to the last.
typedef struct {
  int64_t first, last;
} strides;
static const strides known_strides[] = {{8, 32}, {8, 64}, {4, 32}, {16, 32}};

static int64_t cells_along(td_size side, int64_t stride) {
  return td_ceil_div(td_size_hint(side), stride);
}

static const strides *strides_for(const td_head *head, int64_t count, int64_t per_cell) {
  for (const strides *row = known_strides; row < known_strides + TD_COUNT(known_strides); row++) {
    int64_t cells = 0;
    for (int64_t stride = row->first; stride <= row->last; stride *= 2)
      cells += cells_along(head->width, stride) * cells_along(head->height, stride);
    if (cells * per_cell == count) return row;
  }
  return NULL;
}

static bool metadata_says(const td_head *head, const char *key, const char *value) {
  const char *found = td_import_metadata(head->model, key);
  return found && td_streq(found, value);
}

// A segmentation model's second output is [1, 32, height, width], or has the 32 last.
static bool has_masks(const td_head *head) {
  td_value masks = head->outputs.count == 2 ? td_head_tensor(head, 1, 3) : NULL;
  return masks && (td_fixed_extent(masks, 0) == MASKS || td_fixed_extent(masks, 2) == MASKS);
}

// Masks' coefficients and keypoints follow the classes. Only the metadata tells of keypoints.
static int64_t end_of_classes(const td_head *head, int64_t first, int64_t columns) {
  if (head->named_classes) return td_min64(first + head->named_classes, columns);
  return has_masks(head) && columns > first + MASKS ? columns - MASKS : columns;
}

// For candidates along one axis of the first output, with `leading` numbers before their classes.
static td_likeness likeness_of_grid(const td_head *head, int axis, int64_t leading,
                                    int64_t per_cell) {
  td_value x = td_head_matrix(head, 0);
  if (!x || metadata_says(head, "task", "obb")) return TD_MISFIT; // whose boxes are turned
  int64_t count = td_fixed_extent(x, axis), classes = td_fixed_extent(x, !axis) - leading;
  if (count < 1 || classes < 1) return TD_MISFIT;
  if (strides_for(head, count, per_cell)) return TD_CERTAIN;
  if (classes == head->likely_classes) return TD_LIKELY;
  int64_t classes_if_turned = count - (axis ? BOX + 1 : BOX);
  bool fits_turned = head->likely_classes && classes_if_turned == head->likely_classes;
  return count > classes + leading && !fits_turned ? TD_LIKELY : TD_POSSIBLE;
}

// Exports for TFLite give shares where the others give pixels. No model's boxes all have their
// centres within two pixels of a corner.
static td_value in_either_unit(const td_head *head, td_value corners) {
  td_graph *graph = head->graph;
  td_value doubled_centres =
      td_plus(graph, td_columns(graph, corners, 0, 2), td_columns(graph, corners, 2, 4));
  td_value are_pixels =
      td_unary_op(graph, "any", td_number_op(graph, "greater", doubled_centres, 4));
  return td_where(graph, are_pixels, td_as_shares(head, corners), corners);
}

// [4 + classes, n]
static td_likeness likeness_v8(const td_head *head) { return likeness_of_grid(head, 1, BOX, 1); }

static td_candidates decode_v8(const td_head *head) {
  td_graph *graph = head->graph;
  td_value x = td_head_matrix(head, 0);
  td_value centred = td_move_axis(graph, td_slice(graph, x, 0, TD_SIZE(0), TD_SIZE(BOX)), 0, 1);
  td_size end = TD_SIZE(end_of_classes(head, BOX, td_fixed_extent(x, 0)));
  return td_best_classes(graph, td_slice(graph, x, 0, TD_SIZE(BOX), end), 0,
                         in_either_unit(head, td_corners_of(graph, centred)));
}

// [n, 4 + objectness + classes]
static td_likeness likeness_v5(const td_head *head) {
  return likeness_of_grid(head, 0, BOX + 1, ANCHORS_PER_CELL);
}

static td_likeness likeness_without_anchors(const td_head *head) {
  return likeness_of_grid(head, 0, BOX + 1, 1) == TD_CERTAIN ? TD_CERTAIN : TD_MISFIT;
}

static td_candidates with_objectness(const td_head *head, td_value x, td_value boxes) {
  td_graph *graph = head->graph;
  int64_t end = end_of_classes(head, BOX + 1, td_fixed_extent(x, 1));
  td_candidates found = td_best_classes(graph, td_columns(graph, x, BOX + 1, end), 1, boxes);
  found.scores = td_times(graph, found.scores, td_column(graph, x, OBJECTNESS));
  return found;
}

static td_candidates decode_v5(const td_head *head) {
  td_value x = td_head_matrix(head, 0);
  return with_objectness(head, x, in_either_unit(head, td_corners_of(head->graph, x)));
}

// A row for each cell: its column, its row, and its grid's stride.
static td_value cell_table(const td_head *head, int64_t count) {
  const strides *grids = strides_for(head, count, 1);
  float *table = TD_NEW_ARRAY(head->graph->arena, float, count * 3), *next = table;
  for (int64_t stride = grids->first; stride <= grids->last; stride *= 2)
    for (int64_t y = 0; y < cells_along(head->height, stride); y++)
      for (int64_t x = 0; x < cells_along(head->width, stride); x++) {
        *next++ = (float)x;
        *next++ = (float)y;
        *next++ = (float)stride;
      }
  return td_literal(head->graph, &(td_tensor){NULL, TD_F32, TD_SHAPE(count, 3), table});
}

// An export may have decoded its boxes. Their centres then average half the input's side, where
// offsets from a cell average less than 1.
static td_candidates decode_x(const td_head *head) {
  td_graph *graph = head->graph;
  td_value x = td_head_matrix(head, 0), cells = cell_table(head, td_fixed_extent(x, 0));
  td_value centres = td_plus(graph, td_columns(graph, x, 0, 2), td_columns(graph, cells, 0, 2)),
           sides = td_unary_op(graph, "exp", td_columns(graph, x, 2, 4));
  td_value centred = td_times(graph, td_concatenate(graph, TD_VALUES(centres, sides), 1),
                              td_columns(graph, cells, 2, 3));
  td_value are_decoded =
      td_number_op(graph, "greater", td_unary_op(graph, "mean", td_columns(graph, x, 0, 2)), 4);
  centred = td_where(graph, are_decoded, td_columns(graph, x, 0, BOX), centred);
  return with_objectness(head, x, td_as_shares(head, td_corners_of(graph, centred)));
}

// [n, corners + score + class]
static td_likeness likeness_end_to_end(const td_head *head) {
  td_value x = td_head_matrix(head, 0);
  if (!x || td_fixed_extent(x, 1) < END_TO_END_COLUMNS) return TD_MISFIT;
  if (metadata_says(head, "task", "obb") || td_is_ultralytics_detr(head)) return TD_MISFIT;
  if (metadata_says(head, "end2end", "True")) return TD_CERTAIN;
  if (td_fixed_extent(x, 1) > END_TO_END_COLUMNS) return TD_MISFIT;
  return td_fixed_extent(x, 0) == 300 ? TD_CERTAIN : TD_LIKELY;
}

static td_candidates decode_end_to_end(const td_head *head) {
  td_graph *graph = head->graph;
  td_value x = td_head_matrix(head, 0);
  return (td_candidates){td_column(graph, x, 4), td_cast_to(graph, td_column(graph, x, 5), TD_I32),
                         in_either_unit(head, td_columns(graph, x, 0, BOX))};
}

// [n, batch + corners + score + class]. YOLOv7 has the last two the other way round.
static td_likeness likeness_flat(const td_head *head) {
  td_value x = head->outputs.items[0].value;
  if (x->shape.rank != 2 || td_fixed_extent(x, 1) != FLAT_COLUMNS) return TD_MISFIT;
  return td_fixed_extent(x, 0) == 1 ? TD_LIKELY : TD_CERTAIN;
}

static td_likeness likeness_nas(const td_head *head) {
  return td_is_float(head->input_type) ? TD_MISFIT : likeness_flat(head);
}

static td_candidates decode_flat(const td_head *head) {
  td_graph *graph = head->graph;
  td_value x = head->outputs.items[0].value;
  return td_classes_and_scores(graph, td_column(graph, x, 6), td_column(graph, x, 5),
                               td_as_shares(head, td_columns(graph, x, 1, 5)));
}

const td_variant_of_family td_yolo_variants[] = {
    {"YOLOv5", "yolov5", NULL, likeness_v5, decode_v5, "letterbox", TD_ZERO_TO_ONE, 640,
     .needs_suppression = true},
    {"YOLOv8", "yolov8", NULL, likeness_v8, decode_v8, "letterbox", TD_ZERO_TO_ONE, 640,
     .needs_suppression = true},
    {"YOLOX", "yolox", NULL, likeness_without_anchors, decode_x, "letterbox", TD_RAW_PIXELS, 640,
     .needs_suppression = true, .is_bgr = true, .is_top_left = true},
    {"YOLOv6", "yolov6", NULL, likeness_without_anchors, decode_v5, "letterbox", TD_ZERO_TO_ONE,
     640, .needs_suppression = true},
    {"end-to-end YOLO", "yolov10", NULL, likeness_end_to_end, decode_end_to_end, "letterbox",
     TD_ZERO_TO_ONE, 640},
    {"flat YOLO-NAS", "yolov10", "yolo-nas", likeness_nas, decode_flat, "letterbox", TD_RAW_PIXELS,
     640, .is_bgr = true},
    {"flat YOLO", "yolov10", "yolo-nas", likeness_flat, decode_flat, "letterbox", TD_ZERO_TO_ONE,
     640},
    {0},
};
