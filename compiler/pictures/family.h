// A family of models is a habit of preparing a picture, and of laying out what was found in it.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/graph/size_values.h"
#include "config/picture_config.h"

typedef struct {
  const char *name;
  td_value value;          // as float32, with its quantisation undone
  bool is_count_or_number; // it was of a wide integer type, and so holds no score or coordinate
  bool is_probability;     // by its last operator, or by the range of its quantisation
} td_head_output;

// The end of a model, as its family's decoder gets it.
typedef struct {
  td_graph *graph;
  const td_import *model;
  TD_LIST(td_head_output) outputs;
  td_dtype input_type;
  td_size width, height;  // of the input
  int64_t named_classes;  // by the model's own metadata; 0 if it names none
  int64_t likely_classes; // by that, or else by the labels' file, which may be for another model
} td_head;

// Classes are int32. Boxes are [n, 4]: left, top, right and bottom, as shares of the input's sides.
typedef struct {
  td_value scores, classes, boxes;
  int64_t class_count; // 0 if the model gives only the numbers of the classes that it found
} td_candidates;

// How well a head's shapes and names fit a variant.
typedef enum { TD_MISFIT, TD_POSSIBLE, TD_LIKELY, TD_CERTAIN } td_likeness;

typedef enum {
  TD_RAW_PIXELS,
  TD_ZERO_TO_ONE,
  TD_AROUND_ZERO,
  TD_IMAGENET,
  TD_CENTRED_PIXELS
} td_normalisation;

typedef struct {
  const char *name, *family;
  const char *alias; // a task that picks this variant where the shapes would not; optional
  td_likeness (*likeness)(const td_head *);
  td_candidates (*decode)(const td_head *);

  const char *fit;
  td_normalisation normalisation;
  int64_t side; // for a model that takes any size
  bool needs_suppression, is_bgr;
  bool is_top_left;       // a letterbox's picture is not centred
  bool keeps_proportions; // it can take `fit: scale`, and does by default if its size is free
} td_variant_of_family;

// Each table ends with an empty row.
extern const td_variant_of_family td_classifiers[], td_yolo_variants[], td_ssd_variants[],
    td_detr_variants[];

// The first variant of a task, for what must be known before the model has been traced.
const td_variant_of_family *td_usual_variant(const char *task);
// The failure names the family that would fit.
td_status td_choose_variant(const td_head *head, const char *task,
                            const td_variant_of_family **out);

// The rest is for the families.

// An output without its leading axes of extent 1. NULL unless that leaves it `rank` axes.
td_value td_head_tensor(const td_head *head, size_t index, int rank);
// The same for an output of exactly three axes, which leaves a matrix.
td_value td_head_matrix(const td_head *head, size_t index);
// The position of the first output whose name has this in it, or else the number of outputs.
size_t td_head_find(const td_head *head, const char *part_of_name);
// -1 if the data decides it.
int64_t td_fixed_extent(td_value x, int axis);

td_value td_columns(td_graph *graph, td_value matrix, int64_t begin, int64_t end);
td_value td_column(td_graph *graph, td_value matrix, int64_t position);
// From rows of a centre, a width and a height.
td_value td_corners_of(td_graph *graph, td_value centred);
// From corners in the input's pixels.
td_value td_as_shares(const td_head *head, td_value corners);
// Each candidate with its best class, from scores that have the classes along `axis`.
td_candidates td_best_classes(td_graph *graph, td_value scores, int axis, td_value boxes);
// For two vectors that exporters give in either order. The classes are the one that is whole.
td_candidates td_classes_and_scores(td_graph *graph, td_value usual_classes, td_value usual_scores,
                                    td_value boxes);

// Outputs that list what was found. Without boxes, the head has none such. The count is optional.
typedef struct {
  td_value boxes, classes, scores, count;
  bool has_batch;
} td_listed_outputs;
td_listed_outputs td_find_listed_outputs(const td_head *head);
// For those whose boxes are corners in the input's pixels.
td_candidates td_decode_listed_pixels(const td_head *head);
bool td_is_ultralytics_detr(const td_head *head);
