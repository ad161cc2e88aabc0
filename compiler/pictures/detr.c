// Detection transformers. Each query gives one box, so they need no suppression.
#include <string.h>

#include "compiler/frontends/positions.h"
#include "compiler/pictures/family.h"

// DETR has 100. Those that came after it, and score each class with a sigmoid, have this many.
enum { LATER_QUERIES = 300 };
// RF-DETR and Deformable DETR keep COCO's own numbers, gaps included. RT-DETR closes them, to 80.
enum { COCO_NUMBERS = 91 };

// [queries, classes] and [queries, centre + sides], in either order. Without logits, it is neither.
typedef struct {
  td_value logits, boxes;
} queries;

static queries find_queries(const td_head *head) {
  td_value first = td_head_matrix(head, 0), second = td_head_matrix(head, 1);
  if (!first || !second || td_fixed_extent(first, 0) < 1 ||
      td_fixed_extent(first, 0) != td_fixed_extent(second, 0))
    return (queries){0};
  bool boxes_come_first =
      td_fixed_extent(second, 1) != 4 || !td_head_find(head, "box") || !td_head_find(head, "dets");
  queries found = boxes_come_first ? (queries){second, first} : (queries){first, second};
  return td_fixed_extent(found.boxes, 1) == 4 && td_fixed_extent(found.logits, 1) > 0
             ? found
             : (queries){0};
}

static bool has_roboflows_names(const td_head *head) {
  return td_head_find(head, "dets") < head->outputs.count;
}

static td_likeness likeness_if(const td_head *head, bool is_certain) {
  return !find_queries(head).logits ? TD_MISFIT : is_certain ? TD_CERTAIN : TD_POSSIBLE;
}

static bool has_later_queries(const td_head *head) {
  td_value logits = find_queries(head).logits;
  return logits && td_fixed_extent(logits, 0) == LATER_QUERIES;
}

static td_likeness likeness_detr(const td_head *head) {
  td_value logits = find_queries(head).logits;
  if (logits && td_fixed_extent(logits, 1) < 2) return TD_MISFIT;
  return likeness_if(head, !has_roboflows_names(head) && !has_later_queries(head));
}

// It gives what RT-DETR gives, but needs another normalisation.
static bool is_rf(const td_head *head) {
  return has_roboflows_names(head) ||
         (has_later_queries(head) && td_fixed_extent(find_queries(head).logits, 1) == COCO_NUMBERS);
}

static td_likeness likeness_rf(const td_head *head) { return likeness_if(head, is_rf(head)); }

static td_likeness likeness_rt(const td_head *head) {
  return likeness_if(head, !is_rf(head) && has_later_queries(head));
}

// The last class stands for no object.
static td_candidates decode_softmax(const td_head *head) {
  td_graph *graph = head->graph;
  queries found = find_queries(head);
  td_value scores = td_columns(graph, td_unary_op(graph, "nn.softmax", found.logits), 0,
                               td_fixed_extent(found.logits, 1) - 1);
  return td_best_classes(graph, scores, 1, td_corners_of(graph, found.boxes));
}

// A query may be among the best with several classes.
static td_candidates decode_sigmoid(const td_head *head) {
  td_graph *graph = head->graph;
  queries found = find_queries(head);
  td_value logits = td_flatten(graph, found.logits);
  td_size count = td_size_min(logits->shape.dims[0], LATER_QUERIES);
  td_value best = td_sorted_positions(graph, logits, 0, count, false);
  double classes = (double)td_fixed_extent(found.logits, 1);
  return (td_candidates){td_unary_op(graph, "sigmoid", td_take_from(graph, logits, best, 0)),
                         td_cast_to(graph, td_number_op(graph, "floor_mod", best, classes), TD_I32),
                         td_take_from(graph, td_corners_of(graph, found.boxes),
                                      td_number_op(graph, "floor_divide", best, classes), 0),
                         td_fixed_extent(found.logits, 1)};
}

// The model is told its own input's size as the picture's.
static td_likeness likeness_listed(const td_head *head) {
  td_listed_outputs listed = td_find_listed_outputs(head);
  return listed.has_batch && !listed.count ? TD_CERTAIN : TD_MISFIT;
}

bool td_is_ultralytics_detr(const td_head *head) {
  const char *description = td_import_metadata(head->model, "description");
  return description && (strcasestr(description, "rt-detr") || strcasestr(description, "rtdetr"));
}

// [queries, centre + sides + score + class], or in older exports a score for each class. Only the
// metadata tells the first from an end-to-end YOLO.
static td_likeness likeness_ultralytics(const td_head *head) {
  td_value x = td_head_matrix(head, 0);
  if (!x || head->outputs.count != 1 || td_fixed_extent(x, 1) < 5) return TD_MISFIT;
  if (td_is_ultralytics_detr(head)) return TD_CERTAIN;
  return td_fixed_extent(x, 0) == LATER_QUERIES ? TD_POSSIBLE : TD_MISFIT;
}

static td_candidates decode_ultralytics(const td_head *head) {
  td_graph *graph = head->graph;
  td_value x = td_head_matrix(head, 0), boxes = td_corners_of(graph, x);
  int64_t columns = td_fixed_extent(x, 1);
  if (columns != 6) return td_best_classes(graph, td_columns(graph, x, 4, columns), 1, boxes);
  return (td_candidates){td_column(graph, x, 4), td_cast_to(graph, td_column(graph, x, 5), TD_I32),
                         boxes};
}

const td_variant_of_family td_detr_variants[] = {
    {"DETR", "detr", NULL, likeness_detr, decode_softmax, "stretch", TD_IMAGENET, 800,
     .keeps_proportions = true},
    {"RF-DETR", "detr", "rf-detr", likeness_rf, decode_sigmoid, "stretch", TD_IMAGENET, 560},
    {"RT-DETR with logits", "detr", "rt-detr", likeness_rt, decode_sigmoid, "stretch",
     TD_ZERO_TO_ONE, 640},
    {"RT-DETR or D-FINE", "detr", "rt-detr", likeness_listed, td_decode_listed_pixels, "stretch",
     TD_ZERO_TO_ONE, 640},
    {"Ultralytics RT-DETR", "detr", "rt-detr", likeness_ultralytics, decode_ultralytics, "stretch",
     TD_ZERO_TO_ONE, 640},
    {0},
};
