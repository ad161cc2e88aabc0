#include "compiler/frontends/onnx/ml/ml.h"

#include <inttypes.h>
#include <math.h>

td_value td_ml_vector(const td_onnx_call *call, const char *name) {
  const td_onnx_attr *attr = td_onnx_find_attr(call, name);
  if (!attr) return NULL;
  td_tensor list = {NULL, TD_F32, TD_SHAPE((int64_t)attr->reals.count), attr->reals.items};
  if (attr->ints.count)
    list = (td_tensor){NULL, TD_I64, TD_SHAPE((int64_t)attr->ints.count), attr->ints.items};
  if (attr->tensor) list = attr->tensor->value;
  list.shape = TD_SHAPE(td_shape_elements(&list.shape));
  return list.shape.dims[0] ? td_literal(call->graph, &list) : NULL;
}

int64_t td_ml_length(td_value list) { return list ? td_size_value(list->shape.dims[0]) : 0; }

td_value td_ml_exactly(const td_onnx_call *call, const char *name, int64_t count) {
  td_value list = td_ml_vector(call, name);
  int64_t given = td_ml_length(list);
  if (list && given == count) return list;
  return td_graph_fail(call->graph, TD_INVALID, "%s must have %" PRId64 " items, not %" PRId64,
                       name, count, given);
}

td_value td_ml_matrix(const td_onnx_call *call, const char *name, int64_t rows, td_value x) {
  td_size features = x->shape.dims[1];
  td_value list = td_ml_vector(call, name);
  if (list && td_require_equal(td_size_mul(rows, features), td_ml_length(list)))
    return td_reshape(call->graph, list, TD_DIMS(rows, features));
  return td_graph_fail(call->graph, TD_INVALID,
                       "the input has %s features, but %s is not %" PRId64 " rows of that length",
                       td_size_format(features).text, name, rows);
}

td_value td_ml_rows(const td_onnx_call *call, td_dtype type) {
  td_value x = call->inputs.items[0];
  if (td_onnx_has_rank(call, 0, 1, 2) && x->shape.rank == 1)
    x = td_merge_axes(call->graph, x, 0, 0);
  return td_cast_to(call->graph, x, type);
}

td_ml_transform td_ml_post_transform(const td_onnx_call *call) {
  return (td_ml_transform)TD_ONNX_CHOICE(call, "post_transform", "NONE", "SOFTMAX", "LOGISTIC",
                                         "SOFTMAX_ZERO", "PROBIT");
}

static td_value softmax(td_graph *graph, td_value scores) {
  return td_apply(graph, "nn.softmax", TD_VALUES(scores), TD_ATTRS(TD_INT("axis", -1)));
}

static td_value softmax_of_nonzero(td_graph *graph, td_value scores) {
  td_value counts = td_number_op(graph, "greater", td_unary_op(graph, "abs", scores), 1e-7);
  return softmax(graph, td_where(graph, counts, scores, td_scalar_like(graph, scores, -INFINITY)));
}

// With Winitzki's approximation of erf's inverse, as in ONNX Runtime and ONNX's reference
// evaluator.
static td_value probit(td_graph *graph, td_value p) {
  const double a = 0.147;
  td_value x = td_number_op(graph, "subtract", td_scaled(graph, p, 2), 1);
  td_value logarithm = td_unary_op(graph, "log1p", td_scaled(graph, td_times(graph, x, x), -1));
  td_value middle = td_number_op(graph, "add", td_scaled(graph, logarithm, 0.5), M_2_PI / a);
  td_value root = td_unary_op(
      graph, "sqrt",
      td_minus(graph, td_times(graph, middle, middle), td_scaled(graph, logarithm, 1 / a)));
  td_value square = td_unary_op(graph, "abs", td_scaled(graph, td_minus(graph, root, middle), 2));
  return td_times(graph, td_unary_op(graph, "sign", x), td_unary_op(graph, "sqrt", square));
}

td_value td_ml_transformed(td_graph *graph, td_value scores, td_ml_transform transform) {
  switch (transform) {
  case TD_ML_SOFTMAX: return softmax(graph, scores);
  case TD_ML_LOGISTIC: return td_unary_op(graph, "sigmoid", scores);
  case TD_ML_SOFTMAX_ZERO: return softmax_of_nonzero(graph, scores);
  case TD_ML_PROBIT: return probit(graph, scores);
  default: return scores;
  }
}

td_value td_ml_labels(const td_onnx_call *call, const char *name) {
  td_value labels = td_ml_vector(call, name);
  const td_onnx_attr *strings = td_onnx_find_attr(call, "classlabels_strings");
  if (strings && strings->texts.count)
    return td_graph_fail(
        call->graph, TD_UNSUPPORTED,
        "class labels that are strings are not supported in a subgraph or function");
  return labels ? labels : td_graph_fail(call->graph, TD_INVALID, "%s is missing", name);
}

td_value td_ml_best_label(td_graph *graph, td_value labels, td_value scores) {
  td_value best = td_apply(graph, "argmax", TD_VALUES(scores), TD_ATTRS(TD_INT("axis", 1)));
  return td_take_from(graph, labels, best, 0);
}

td_value td_ml_with_complement(td_graph *graph, td_value second, double total) {
  td_value first = td_minus(graph, td_scalar_like(graph, second, total), second);
  return td_concatenate(graph, TD_VALUES(first, second), 1);
}
