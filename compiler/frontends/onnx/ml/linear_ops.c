// Linear models and support vector machines, which are linear in their kernels' values.
#include "compiler/frontends/onnx/ml/ml.h"

// Each has a product of its own, and there is a score for every pair of them.
enum { MAX_SVM_CLASSES = 1024 };

static td_value linear_scores(const td_onnx_call *call, td_value x, int64_t count) {
  td_graph *graph = call->graph;
  td_value y = td_binary_op(graph, "nn.dense", x, td_ml_matrix(call, "coefficients", count, x));
  return td_ml_vector(call, "intercepts")
             ? td_plus(graph, y, td_ml_exactly(call, "intercepts", count))
             : y;
}

static td_value linear_regressor(const td_onnx_call *call) {
  td_value y = linear_scores(call, td_ml_rows(call, TD_F32), td_onnx_size(call, "targets", 1));
  return td_ml_transformed(call->graph, y, td_ml_post_transform(call));
}

static td_value linear_classifier(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_ml_rows(call, TD_F32), labels = td_ml_labels(call, "classlabels_ints"),
           coefficients = td_ml_vector(call, "coefficients");
  TD_ONNX_IGNORE(call, "multi_class"); // how it was trained
  int64_t classes = td_ml_length(labels);
  bool has_one_row =
      classes == 2 && coefficients &&
      td_ml_length(coefficients) == td_fixed(graph, "the number of features", x->shape.dims[1]);
  td_value scores = linear_scores(call, x, has_one_row ? 1 : classes);
  if (has_one_row) scores = td_ml_with_complement(graph, scores, 0);
  call->outputs[1] = td_ml_transformed(graph, scores, td_ml_post_transform(call));
  return td_ml_best_label(graph, labels, scores);
}

// [rows, vectors]: the kernel of each row with each support vector.
static td_value kernel_values(const td_onnx_call *call, int64_t count) {
  enum { LINEAR, POLY, RBF, SIGMOID };
  enum { GAMMA, OFFSET, DEGREE, PARAMETERS };
  td_graph *graph = call->graph;
  int kind = TD_ONNX_CHOICE(call, "kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID");
  double parameters[PARAMETERS] = {0};
  for (int i = 0; i < PARAMETERS && td_ml_vector(call, "kernel_params"); i++)
    parameters[i] =
        td_constant_real(graph, td_slice(graph, td_ml_exactly(call, "kernel_params", PARAMETERS), 0,
                                         TD_SIZE(i), TD_SIZE(i + 1)));
  td_value x = td_ml_rows(call, TD_F32), vectors = td_ml_matrix(call, "support_vectors", count, x);
  if (kind == RBF)
    return td_unary_op(
        graph, "exp",
        td_scaled(graph, td_squared_distances(graph, x, vectors), -parameters[GAMMA]));
  td_value y = td_binary_op(graph, "nn.dense", x, vectors);
  if (kind == LINEAR) return y;
  y = td_number_op(graph, "add", td_scaled(graph, y, parameters[GAMMA]), parameters[OFFSET]);
  return kind == POLY ? td_number_op(graph, "power", y, parameters[DEGREE])
                      : td_unary_op(graph, "tanh", y);
}

static td_value svm_regressor(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  bool has_vectors = td_onnx_int(call, "n_supports", 0);
  if (!has_vectors) TD_ONNX_IGNORE(call, "kernel_type", "kernel_params", "support_vectors");
  td_value x = has_vectors ? kernel_values(call, td_onnx_size(call, "n_supports", 0))
                           : td_ml_rows(call, TD_F32);
  td_value y = td_binary_op(graph, "nn.dense", x, td_ml_matrix(call, "coefficients", 1, x));
  y = td_plus(graph, y, td_ml_exactly(call, "rho", 1));
  TD_ONNX_CHOICE(call, "post_transform", "NONE"); // ONNX Runtime would not apply another
  if (!td_onnx_int(call, "one_class", 0)) return y;
  return td_where(graph, td_number_op(graph, "greater", y, 0), td_scalar_like(graph, y, 1),
                  td_scalar_like(graph, y, -1));
}

// A classifier has a contest for each pair of classes i < j, in the order (0, 1), (0, 2) and so on.
// Class i wins it if its score is positive.
static int64_t contests_among(int64_t classes) { return classes * (classes - 1) / 2; }

// A support vector has a coefficient against each class but its own.
static td_value contest_scores(const td_onnx_call *call, td_ints vectors_per_class,
                               int64_t vectors) {
  td_graph *graph = call->graph;
  int64_t classes = (int64_t)vectors_per_class.count, others = classes - 1;
  td_value kernels = kernel_values(call, vectors);
  td_value coefficients = td_ml_matrix(call, "coefficients", others, kernels);
  td_values parts = {0};
  td_ints sides[2] = {0};
  for (int64_t i = 0, first = 0; i < classes; first += vectors_per_class.items[i++]) {
    int64_t end = first + vectors_per_class.items[i];
    td_value own = td_slice(graph, kernels, 1, TD_SIZE(first), TD_SIZE(end));
    TD_PUSH(graph->arena, &parts,
            td_binary_op(graph, "nn.dense", own,
                         td_slice(graph, coefficients, 1, TD_SIZE(first), TD_SIZE(end))));
    for (int64_t j = i + 1; j < classes; j++) {
      TD_PUSH(graph->arena, &sides[0], i * others + j - 1);
      TD_PUSH(graph->arena, &sides[1], j * others + i);
    }
  }
  td_value sums = td_concatenate(graph, parts, 1);
  td_value scores = td_ml_exactly(call, "rho", contests_among(classes));
  for (int i = 0; i < 2; i++)
    scores =
        td_plus(graph, scores,
                td_take_from(graph, sums, td_int_vector(graph, sides[i].count, sides[i].items), 1));
  return scores;
}

// [rows, i, j]: the share of class i in its contest with class j, from the first class's shares.
static td_value as_table(td_graph *graph, td_value shares, int64_t classes) {
  int64_t contests = contests_among(classes);
  int64_t *sources = TD_NEW_ARRAY(graph->arena, int64_t, classes * classes);
  for (int64_t i = 0, contest = 0; i < classes; i++) {
    sources[i * classes + i] = 2 * contests;
    for (int64_t j = i + 1; j < classes; j++, contest++) {
      sources[j * classes + i] = contest;
      sources[i * classes + j] = contests + contest;
    }
  }
  td_value all =
      td_pad_axis(graph, td_ml_with_complement(graph, shares, 1), 1, TD_SIZE(0), TD_SIZE(1), 0);
  td_value places = td_int_vector(graph, (size_t)(classes * classes), sources);
  return td_take_from(graph, all, td_reshape(graph, places, TD_DIMS(classes, classes)), 1);
}

// Platt's scaling makes each contest's score a probability.
static td_value class_probabilities(const td_onnx_call *call, td_value scores, int64_t classes) {
  const double least = 1e-7;
  td_graph *graph = call->graph;
  scores = td_times(graph, scores, td_ml_exactly(call, "prob_a", contests_among(classes)));
  scores = td_plus(graph, scores, td_ml_exactly(call, "prob_b", contests_among(classes)));
  td_value shares = td_unary_op(graph, "sigmoid", td_unary_op(graph, "negative", scores));
  return td_unary_op(graph, "ml.couple_pairs",
                     as_table(graph, td_clip(graph, shares, least, 1 - least), classes));
}

static td_value svm_classifier(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value labels = td_ml_labels(call, "classlabels_ints");
  int64_t classes = td_ml_length(labels), vectors = 0;
  if (classes < 2 || classes > MAX_SVM_CLASSES)
    return td_graph_fail(graph, TD_UNSUPPORTED, "there must be 2 to %d classes", MAX_SVM_CLASSES);
  td_ints counts = td_constant_ints(graph, td_ml_exactly(call, "vectors_per_class", classes));
  for (size_t i = 0; i < counts.count; i++) {
    if (counts.items[i] < 0 || counts.items[i] > INT32_MAX)
      return td_graph_fail(graph, TD_INVALID,
                           "vectors_per_class holds a count that is out of range");
    vectors += counts.items[i];
  }
  if (graph->error) return labels;
  td_value scores = contest_scores(call, counts, vectors), result = scores;
  td_ml_transform transform = td_ml_post_transform(call);
  if (td_ml_vector(call, "prob_a") || td_ml_vector(call, "prob_b")) {
    result = class_probabilities(call, scores, classes);
  } else if (classes == 2) {
    TD_ONNX_CHOICE(call, "post_transform", "NONE"); // runtimes disagree on the others
    result = td_ml_with_complement(graph, scores, 0);
  }
  call->outputs[1] = td_ml_transformed(graph, result, transform);
  td_value wins = td_cast_to(graph, td_number_op(graph, "greater", scores, 0), TD_F32);
  td_value votes = td_apply(graph, "sum", TD_VALUES(as_table(graph, wins, classes)),
                            TD_ATTRS(TD_INT("axis", 2)));
  return td_ml_best_label(graph, labels, votes);
}

const td_onnx_op td_onnx_linear_ops[] = {
    {"ai.onnx.ml.LinearRegressor", 1, 1, linear_regressor},
    {"ai.onnx.ml.LinearClassifier", 1, 1, linear_classifier},
    {"ai.onnx.ml.SVMRegressor", 1, 1, svm_regressor},
    {"ai.onnx.ml.SVMClassifier", 1, 1, svm_classifier},
    {0},
};
