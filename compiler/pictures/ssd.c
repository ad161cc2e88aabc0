// Models that end with their own suppression. Most give boxes, classes and scores apart.
#include "base/memory.h"
#include "base/text.h"
#include "compiler/pictures/family.h"

td_listed_outputs td_find_listed_outputs(const td_head *head) {
  size_t none = head->outputs.count, boxes = none, count = none, vectors[2], found = 0;
  for (size_t i = 0; i < head->outputs.count && boxes == none; i++) {
    td_value x = td_head_tensor(head, i, 2);
    int rank = head->outputs.items[i].value->shape.rank;
    // Scores of [1, 4] are no box, if another output has an axis more.
    bool has_more_axes = false;
    for (size_t j = 0; j < head->outputs.count; j++)
      has_more_axes |= head->outputs.items[j].value->shape.rank > rank;
    if (x && td_fixed_extent(x, 1) == 4 && !has_more_axes) boxes = i;
  }
  if (boxes == none) return (td_listed_outputs){0};
  int rank = head->outputs.items[boxes].value->shape.rank;
  td_value corners = td_head_tensor(head, boxes, 2);
  for (size_t i = 0; i < head->outputs.count; i++) {
    td_value x = td_head_tensor(head, i, 1);
    if (x && head->outputs.items[i].value->shape.rank == rank - 1 && found < 2 &&
        td_dims_may_equal(&x->shape, &TD_DIMS(corners->shape.dims[0])))
      vectors[found++] = i;
    else if (td_dims_are_single(&head->outputs.items[i].value->shape)) count = i;
  }
  if (found < 2) return (td_listed_outputs){0};

  // TensorFlow 1 puts the classes first and after the boxes, and TensorFlow 2 does neither.
  size_t scores = td_head_find(head, "score");
  bool is_second = scores == vectors[0] || scores == vectors[1]         ? scores == vectors[1]
                   : head->outputs.items[vectors[0]].is_count_or_number ? true
                   : head->outputs.items[vectors[1]].is_count_or_number ? false
                                                                        : boxes < vectors[0];
  return (td_listed_outputs){corners, td_head_tensor(head, vectors[!is_second], 1),
                             td_head_tensor(head, vectors[is_second], 1),
                             count == none ? NULL : head->outputs.items[count].value, rank == 3};
}

td_candidates td_decode_listed_pixels(const td_head *head) {
  td_listed_outputs listed = td_find_listed_outputs(head);
  return (td_candidates){listed.scores, td_cast_to(head->graph, listed.classes, TD_I32),
                         td_as_shares(head, listed.boxes)};
}

static td_likeness likeness_tensorflow(const td_head *head) {
  return td_find_listed_outputs(head).count ? TD_CERTAIN : TD_MISFIT;
}

// Boxes are top, left, bottom and right. The rows beyond the count hold anything.
static td_candidates decode_tensorflow(const td_head *head) {
  td_graph *graph = head->graph;
  td_listed_outputs listed = td_find_listed_outputs(head);
  td_value rows = td_cast_to(graph, td_iota(graph, listed.scores->shape.dims[0]), TD_F32),
           is_real = td_binary_op(graph, "less", rows, td_flatten(graph, listed.count)),
           zero = td_scalar_like(graph, rows, 0),
           order = td_int_vector(graph, 4, (int64_t[]){1, 0, 3, 2});
  return td_classes_and_scores(graph, td_where(graph, is_real, listed.classes, zero),
                               td_where(graph, is_real, listed.scores, zero),
                               td_take_from(graph, listed.boxes, order, 1));
}

static td_likeness likeness_torchvision(const td_head *head) {
  td_listed_outputs listed = td_find_listed_outputs(head);
  return listed.boxes && !listed.count && !listed.has_batch ? TD_CERTAIN : TD_MISFIT;
}

// Classes and scores are columns. A row that holds nothing has a score of -1.
static td_likeness likeness_gluoncv(const td_head *head) {
  static const int64_t widths[] = {1, 1, 4};
  if (head->outputs.count != TD_COUNT(widths)) return TD_MISFIT;
  for (size_t i = 0; i < TD_COUNT(widths); i++) {
    td_value rows = td_head_matrix(head, i);
    if (!rows || td_fixed_extent(rows, 1) != widths[i]) return TD_MISFIT;
  }
  return TD_CERTAIN;
}

static td_candidates decode_gluoncv(const td_head *head) {
  td_graph *graph = head->graph;
  td_value classes = td_column(graph, td_head_matrix(head, 0), 0);
  return (td_candidates){td_column(graph, td_head_matrix(head, 1), 0),
                         td_cast_to(graph, classes, TD_I32),
                         td_as_shares(head, td_head_matrix(head, 2))};
}

// Rows of a class, a score and corners, as MultiBoxDetection gives them. An end-to-end YOLO's have
// the same shape, in another order.
static td_likeness likeness_multibox(const td_head *head) {
  td_value rows = td_head_matrix(head, 0);
  return rows && td_fixed_extent(rows, 1) == 6 && td_head_find(head, "detection") == 0 &&
                 td_streq(head->model->description.format, "mxnet")
             ? TD_CERTAIN
             : TD_MISFIT;
}

// A suppressed row keeps its score, and has a class of -1.
static td_candidates decode_multibox(const td_head *head) {
  td_graph *graph = head->graph;
  td_value rows = td_head_matrix(head, 0), classes = td_column(graph, rows, 0);
  td_value scores =
      td_where(graph, td_number_op(graph, "less", classes, 0), classes, td_column(graph, rows, 1));
  return (td_candidates){scores, td_cast_to(graph, classes, TD_I32), td_columns(graph, rows, 2, 6)};
}

const td_variant_of_family td_ssd_variants[] = {
    {"TensorFlow SSD", "ssd", NULL, likeness_tensorflow, decode_tensorflow, "stretch",
     TD_AROUND_ZERO, 320},
    {"torchvision", "ssd", NULL, likeness_torchvision, td_decode_listed_pixels, "stretch",
     TD_ZERO_TO_ONE, 800, .keeps_proportions = true},
    {"GluonCV", "ssd", NULL, likeness_gluoncv, decode_gluoncv, "stretch", TD_IMAGENET, 512},
    {"MXNet SSD", "ssd", NULL, likeness_multibox, decode_multibox, "stretch", TD_CENTRED_PIXELS,
     512},
    {0},
};
