// Non-maximum suppression, alone and in TFLite_Detection_PostProcess, which ends an SSD: that
// decodes boxes against their anchors and keeps the best that do not overlap. Its outputs are
// boxes, classes, scores and a count; the rows beyond that count are zeros.
#include <float.h>
#include <math.h>

#include "base/checked.h"
#include "compiler/frontends/tflite/quantized.h"

enum { ENCODINGS, SCORES, ANCHORS, OUTPUT_COUNT = 4 };

typedef struct {
  const td_tflite_call *call;
  td_graph *graph;
  td_value boxes;  // [anchors, 4], as corners
  td_value scores; // [anchors, classes]
  td_size anchors;
  int64_t classes, most;
} detector;

// A row for each detection, and a column for each class that it is reported with.
typedef struct {
  td_value anchors; // a vector, with -1 for an empty row
  td_value classes, scores;
} detections;

static td_value along(td_graph *graph, const char *op, td_values inputs, int axis) {
  return td_apply(graph, op, inputs, TD_ATTRS(TD_INT("axis", axis)));
}

static td_value columns_of(td_graph *graph, td_value x, int64_t begin, int64_t end) {
  return td_slice(graph, x, 1, TD_SIZE(begin), TD_SIZE(end));
}

// An encoding is (y, x, log height, log width) relative to an anchor's (y, x, height, width).
static td_value decode_boxes(const td_tflite_call *call, td_value encodings, td_value anchors) {
  static const char *const names[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
  td_graph *graph = call->graph;
  float *scales = TD_NEW_ARRAY(graph->arena, float, 4);
  for (int i = 0; i < 4; i++) scales[i] = (float)td_tflite_real(call, names[i], NAN);
  td_value relative = td_binary_op(graph, "divide", columns_of(graph, encodings, 0, 4),
                                   td_literal(graph, &(td_tensor){NULL, TD_F32, {1, {4}}, scales}));
  td_value sizes = columns_of(graph, anchors, 2, 4);
  td_value moves = td_binary_op(graph, "multiply", columns_of(graph, relative, 0, 2), sizes);
  td_value centres = td_binary_op(graph, "add", moves, columns_of(graph, anchors, 0, 2));
  td_value halves =
      td_binary_op(graph, "multiply", td_unary_op(graph, "exp", columns_of(graph, relative, 2, 4)),
                   td_binary_op(graph, "multiply", sizes, td_scalar_like(graph, sizes, 0.5)));
  td_value first = td_binary_op(graph, "subtract", centres, halves);
  return along(graph, "concatenate", TD_VALUES(first, td_binary_op(graph, "add", centres, halves)),
               1);
}

// For each row of `scores`, the anchors that survive, best first and filled up with -1.
static td_value suppress(const detector *self, td_value scores, int64_t most) {
  td_graph *graph = self->graph;
  td_value overlap =
      td_scalar_like(graph, scores, td_tflite_real(self->call, "nms_iou_threshold", NAN));
  td_value least =
      td_scalar_like(graph, scores, td_tflite_real(self->call, "nms_score_threshold", NAN));
  td_value boxes = td_reshape(graph, self->boxes, TD_DIMS(1, self->anchors, 4));
  scores = td_reshape(graph, scores, TD_DIMS(1, -1, self->anchors));
  td_value kept = td_apply(graph, "vision.select_boxes", TD_VALUES(boxes, scores, overlap, least),
                           TD_ATTRS(TD_INT("max_output", most), TD_INT("keep_equal_score", 1)));
  return td_reshape(graph, kept, TD_DIMS(-1, most));
}

static td_value best_of_rows(td_graph *graph, td_value scores, int64_t count) {
  return td_apply(graph, "argsort", TD_VALUES(scores),
                  TD_ATTRS(TD_INT("axis", -1), TD_INT("is_ascend", 0), TD_INT("k", count),
                           TD_TEXT("dtype", "int64")));
}

static td_value is_filled(td_graph *graph, td_value anchors) {
  return td_binary_op(graph, "greater_equal", anchors, td_scalar_like(graph, anchors, 0));
}

static td_value filled_or(td_graph *graph, td_value filled, td_value x, double otherwise) {
  return td_apply(graph, "where", TD_VALUES(filled, x, td_scalar_like(graph, x, otherwise)),
                  TD_NO_ATTRS);
}

// All classes compete, each box with its best score.
static detections detect_fast(const detector *self, int64_t classes_per_box) {
  td_graph *graph = self->graph;
  td_value kept = suppress(self, along(graph, "max", TD_VALUES(self->scores), 1), self->most);
  kept = td_reshape(graph, kept, TD_DIMS(self->most));
  td_value scores = along(graph, "take", TD_VALUES(self->scores, kept), 0);
  td_value classes = best_of_rows(graph, scores, td_min64(classes_per_box, self->classes));
  return (detections){kept, classes, along(graph, "gather", TD_VALUES(scores, classes), 1)};
}

// Each class is on its own, and then the best of all are taken.
static detections detect_by_class(const detector *self, int64_t boxes_per_class) {
  td_graph *graph = self->graph;
  int64_t each = td_min64(boxes_per_class, self->most);
  td_value by_class = td_apply(graph, "transpose", TD_VALUES(self->scores), TD_NO_ATTRS);
  td_value kept = suppress(self, by_class, each);
  td_value scores =
      along(graph, "gather", TD_VALUES(by_class, td_clip(graph, kept, 0, INFINITY)), 1);
  scores =
      td_reshape(graph, filled_or(graph, is_filled(graph, kept), scores, -INFINITY), TD_DIMS(-1));
  td_value best = best_of_rows(graph, scores, td_min64(self->most, self->classes * each));
  td_value column = td_reshape(graph, best, TD_DIMS(-1, 1));
  return (detections){
      td_binary_op(graph, "take", kept, best),
      td_binary_op(graph, "divide", column, td_scalar_like(graph, column, (double)each)),
      td_binary_op(graph, "take", scores, column)};
}

// From [rows, columns, depth] to [1, most * columns_wanted, depth], with zeros where none is found.
static td_value as_output(const detector *self, const detections *found, td_value x,
                          int64_t columns_wanted) {
  td_graph *graph = self->graph;
  td_dims shape = found->classes->shape;
  td_value filled = td_reshape(graph, is_filled(graph, found->anchors), TD_DIMS(-1, 1, 1));
  td_size depth = x->shape.rank == 3 ? x->shape.dims[2] : TD_SIZE(1);
  x = td_reshape(graph, td_cast_to(graph, x, TD_F32), TD_DIMS(shape.dims[0], -1, depth));
  x = td_broadcast_to(graph, filled_or(graph, filled, x, 0),
                      TD_DIMS(shape.dims[0], shape.dims[1], depth));
  td_size widths[6] = {[1] = td_size_sub(self->most, shape.dims[0]),
                       [3] = td_size_sub(columns_wanted, shape.dims[1])};
  x = td_apply(graph, "nn.pad", TD_VALUES(x), TD_ATTRS(TD_SIZES("pad_width", 6, widths)));
  return td_reshape(graph, x, td_size_below(1, depth) ? TD_DIMS(1, -1, depth) : TD_DIMS(1, -1));
}

static bool read_inputs(const td_tflite_call *call, detector *out) {
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  if (!td_tflite_check_rank(call, ENCODINGS, 3) || !td_tflite_check_rank(call, SCORES, 3) ||
      !td_tflite_check_rank(call, ANCHORS, 2))
    return false;
  *out = (detector){call, graph, .anchors = in[ANCHORS]->shape.dims[0],
                    .classes = td_tflite_count(call, "num_classes", NAN),
                    .most = td_tflite_count(call, "max_detections", NAN)};
  const td_size *encodings = in[ENCODINGS]->shape.dims, *scores = in[SCORES]->shape.dims;
  int64_t background = td_fixed(graph, "the number of classes", scores[2]) - out->classes;
  if (!td_require_equal(encodings[0], 1) || !td_require_equal(scores[0], 1))
    td_graph_fail(graph, TD_UNSUPPORTED, "the batch must be 1");
  if (!td_require_equal(encodings[1], out->anchors) || !td_require_equal(scores[1], out->anchors) ||
      !td_require_at_most(4, encodings[2]) || !td_require_equal(in[ANCHORS]->shape.dims[1], 4) ||
      background < 0 || background > 1)
    td_graph_fail(graph, TD_INVALID, "boxes %s, scores %s and anchors %s do not fit together",
                  td_dims_format(&in[ENCODINGS]->shape).text,
                  td_dims_format(&in[SCORES]->shape).text,
                  td_dims_format(&in[ANCHORS]->shape).text);
  out->boxes =
      decode_boxes(call, td_reshape(graph, in[ENCODINGS], TD_DIMS(out->anchors, -1)), in[ANCHORS]);
  out->scores = columns_of(graph, td_reshape(graph, in[SCORES], TD_DIMS(out->anchors, -1)),
                           background, background + out->classes);
  return !graph->error;
}

static td_value post_process(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  detector self;
  if (call->node->outputs.count != OUTPUT_COUNT)
    return td_graph_fail(graph, TD_INVALID, "it must have %d outputs", OUTPUT_COUNT);
  if (!read_inputs(call, &self)) return call->inputs.items[0];
  int64_t columns = td_tflite_count(call, "max_classes_per_detection", NAN);
  bool by_class = td_tflite_real(call, "use_regular_nms", 0) != 0;
  int64_t boxes_per_class = by_class ? td_tflite_count(call, "detections_per_class", 100) : 0;
  td_tflite_option(call, "detections_per_class"); // converters write it for both modes
  detections found =
      by_class ? detect_by_class(&self, boxes_per_class) : detect_fast(&self, columns);
  if (by_class) {
    self.most *= columns;
    columns = 1;
  }
  td_value rows = td_reshape(graph, found.anchors, TD_DIMS(-1, 1));
  call->outputs[1] = as_output(&self, &found, found.classes, columns);
  call->outputs[2] = as_output(&self, &found, found.scores, columns);
  call->outputs[3] =
      along(graph, "sum", TD_VALUES(td_cast_to(graph, is_filled(graph, rows), TD_F32)), 0);
  return as_output(&self, &found, along(graph, "take", TD_VALUES(self.boxes, rows), 0), columns);
}

// The outputs are the chosen boxes' positions, in version 5 their scores, and their count.
static td_value suppress_overlaps(const td_tflite_call *call) {
  enum { BOXES, BOX_SCORES, MOST, OVERLAP, LEAST_SCORE, SOFTNESS };
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  bool has_scores = call->op->min_inputs > SOFTNESS;
  if (has_scores && td_constant_real(graph, in[SOFTNESS]) != 0)
    return td_graph_fail(graph, TD_UNSUPPORTED, "soft suppression is not supported");
  // LiteRT suppresses from its limit on, and the core operator only above its own.
  td_value limit =
      td_number_op(graph, "subtract", td_scaled(graph, in[OVERLAP], 1 - FLT_EPSILON / 2), FLT_MIN);
  td_size most = *td_tflite_sizes(call, MOST, 1), count = td_dims_elements(&in[BOX_SCORES]->shape);
  td_value kept = td_apply(graph, "vision.select_boxes",
                           TD_VALUES(td_merge_axes(graph, in[BOXES], 0, 0),
                                     td_reshape(graph, in[BOX_SCORES], TD_DIMS(1, 1, count)), limit,
                                     in[LEAST_SCORE]),
                           TD_ATTRS(TD_ONE_SIZE("max_output", most)));
  kept = td_cast_to(graph, td_reshape(graph, kept, TD_DIMS(most)), TD_I32);
  td_value filled = is_filled(graph, kept);
  if (call->node->outputs.count != 2u + has_scores)
    return td_graph_fail(graph, TD_INVALID, "it must have %d outputs", 2 + has_scores);
  if (has_scores) {
    // Without any box, there must still be a score to read.
    td_value scores =
        td_pad_axis(graph, in[BOX_SCORES], 0, TD_SIZE(0), TD_SIZE(!td_size_at_most(1, count)), 0);
    call->outputs[1] = filled_or(graph, filled, td_binary_op(graph, "take", scores, kept), 0);
  }
  call->outputs[1 + has_scores] = td_unary_op(graph, "sum", td_cast_to(graph, filled, TD_I32));
  return filled_or(graph, filled, kept, 0);
}

const td_tflite_op td_tflite_detection_ops[] = {
    {"NON_MAX_SUPPRESSION_V4", 5, suppress_overlaps, td_tflite_in_float},
    {"NON_MAX_SUPPRESSION_V5", 6, suppress_overlaps, td_tflite_in_float},
    {"custom TFLite_Detection_PostProcess", 3, post_process, td_tflite_in_float},
    {0},
};
