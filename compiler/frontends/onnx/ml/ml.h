// What the importers of the domain ai.onnx.ml share. Its operators hold their weights in
// attributes.
#pragma once

#include "compiler/frontends/onnx/node.h"

// A list attribute as a vector of its own type, or NULL if it is absent or empty. The list is of
// floats or of integers, or is a tensor.
td_value td_ml_vector(const td_onnx_call *call, const char *name);
// Of such a vector, or 0 for NULL or after a failure.
int64_t td_ml_length(td_value list);
// The same list, but a failure unless it has `count` elements.
td_value td_ml_exactly(const td_onnx_call *call, const char *name, int64_t count);
// A list of `rows` rows that are as long as those of `x`.
td_value td_ml_matrix(const td_onnx_call *call, const char *name, int64_t rows, td_value x);
// Input 0 as [rows, features].
td_value td_ml_rows(const td_onnx_call *call, td_dtype type);

typedef enum {
  TD_ML_NONE,
  TD_ML_SOFTMAX,
  TD_ML_LOGISTIC,
  TD_ML_SOFTMAX_ZERO,
  TD_ML_PROBIT
} td_ml_transform;
td_ml_transform td_ml_post_transform(const td_onnx_call *call);
td_value td_ml_transformed(td_graph *graph, td_value scores, td_ml_transform transform);

// The vector in the attribute `name`. Labels that were strings are there too: see outputs.h.
td_value td_ml_labels(const td_onnx_call *call, const char *name);
// For each row, the label of its first highest score.
td_value td_ml_best_label(td_graph *graph, td_value labels, td_value scores);
// The scores of two classes, from the second's: the first's is what is left of `total`.
td_value td_ml_with_complement(td_graph *graph, td_value second, double total);
