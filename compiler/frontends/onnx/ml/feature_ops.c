// The steps of a pipeline that prepare its features.
#include <math.h>

#include "compiler/frontends/onnx/ml/ml.h"
#include "compiler/frontends/onnx/trace.h"

// One value for all features or one for each, in the type of `x`.
static td_value per_feature(const td_onnx_call *call, const char *name, td_value x) {
  td_value values = td_ml_vector(call, name);
  if (td_ml_length(values) == 1) {
    values = td_drop_axis(call->graph, values, 0);
  } else if (td_onnx_has_rank(call, 0, 1, 2)) {
    td_size features = x->shape.dims[x->shape.rank - 1];
    td_require_equal(features, td_ml_length(values));
    values = td_ml_exactly(call, name, td_fixed(call->graph, "the number of features", features));
  }
  return call->graph->error ? x : td_cast_to(call->graph, values, x->type);
}

static td_value scaler(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_is_float(x->type)) x = td_cast_to(graph, x, TD_F32);
  x = td_minus(graph, x, per_feature(call, "offset", x));
  return td_cast_to(graph, td_times(graph, x, per_feature(call, "scale", x)), TD_F32);
}

static td_value normalizer(const td_onnx_call *call) {
  enum { MAX, L1, L2 };
  td_graph *graph = call->graph;
  td_value x = td_ml_rows(call, TD_F32);
  int kind = TD_ONNX_CHOICE(call, "norm", "MAX", "L1", "L2");
  td_value terms = kind == L2   ? td_times(graph, x, x)
                   : kind == L1 ? td_unary_op(graph, "abs", x)
                                : x;
  td_value norm = td_reduce_range(graph, kind == MAX ? "max" : "sum", terms, 1, 2);
  if (kind == L2) norm = td_unary_op(graph, "sqrt", norm);
  td_value y = td_where(graph, td_number_op(graph, "equal", norm, 0), x, td_over(graph, x, norm));
  return td_reshape(graph, y, call->inputs.items[0]->shape);
}

static td_value imputer(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  double real = td_onnx_real(call, "replaced_value_float", 0);
  int64_t integer = td_onnx_int(call, "replaced_value_int64", 0);
  if (!td_is_float(x->type)) {
    td_value replaced = td_drop_axis(graph, td_int_vector(graph, 1, &integer), 0);
    td_value is_missing = td_binary_op(graph, "equal", td_cast_to(graph, x, TD_I64), replaced);
    return td_where(graph, is_missing, per_feature(call, "imputed_value_int64s", x), x);
  }
  td_value is_missing =
      isnan(real) ? td_unary_op(graph, "isnan", x) : td_number_op(graph, "equal", x, real);
  return td_where(graph, is_missing, per_feature(call, "imputed_value_floats", x), x);
}

static td_value binarizer(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0],
           real = td_is_float(x->type) ? x : td_cast_to(graph, x, TD_F64);
  return td_cast_to(graph, td_number_op(graph, "greater", real, td_onnx_real(call, "threshold", 0)),
                    x->type);
}

static td_value with_new_last_axis(td_graph *graph, td_value x) {
  return td_merge_axes(graph, x, x->shape.rank, x->shape.rank);
}

static td_value refuse_strings(const td_onnx_call *call) {
  return td_graph_fail(call->graph, TD_UNSUPPORTED,
                       "strings are not supported: number the categories before the pipeline");
}

static td_value one_hot_encoder(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value categories = td_ml_vector(call, "cats_int64s");
  if (!categories) return refuse_strings(call);
  td_value x = with_new_last_axis(graph, td_cast_to(graph, call->inputs.items[0], TD_I64));
  td_value matches = td_binary_op(graph, "equal", x, categories);
  if (!td_onnx_int(call, "zeros", 1))
    td_onnx_require(call, td_apply(graph, "any", TD_VALUES(matches), TD_ATTRS(TD_INT("axis", -1))),
                    "a value is in none of the categories");
  return td_cast_to(graph, matches, TD_F32);
}

// `role` is "keys" or "values". NULL if they are strings.
static td_value listed(const td_onnx_call *call, const char *role) {
  td_value list = NULL;
  for (const char *const *kind = (const char *[]){"int64s", "floats", "tensor", NULL};
       *kind && !list; kind++)
    list = td_ml_vector(call, td_arena_printf(call->graph->arena, "%s_%s", role, *kind));
  return list;
}

static td_value default_value(const td_onnx_call *call, td_dtype type) {
  td_graph *graph = call->graph;
  int64_t integer = td_onnx_int(call, "default_int64", -1);
  double real = td_onnx_real(call, "default_float", -0.0);
  TD_ONNX_IGNORE(call, "default_string");
  if (td_ml_vector(call, "default_tensor")) return td_ml_exactly(call, "default_tensor", 1);
  return td_is_float(type) ? td_full(graph, type, TD_DIMS(1), real)
                           : td_cast_to(graph, td_int_vector(graph, 1, &integer), type);
}

static td_value label_encoder(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value keys = listed(call, "keys"), values = listed(call, "values");
  if (!keys || !values) return refuse_strings(call);
  int64_t count = td_ml_length(keys);
  if (td_ml_length(values) != count)
    return td_graph_fail(graph, TD_INVALID, "there must be as many values as keys");
  td_value x = with_new_last_axis(graph, call->inputs.items[0]);
  td_value matches = td_binary_op(graph, "equal", x, keys);
  if (td_is_float(x->type)) {
    td_value is_nan = td_unary_op(graph, "isnan", x);
    matches = td_where(graph, is_nan, td_unary_op(graph, "isnan", keys), matches);
  }
  td_value positions = td_iota(graph, TD_SIZE(count));
  positions = td_where(graph, matches, positions, td_scalar_like(graph, positions, (double)count));
  td_value first = td_apply(graph, "min", TD_VALUES(positions), TD_ATTRS(TD_INT("axis", -1)));
  values = td_concatenate(graph, TD_VALUES(values, default_value(call, values->type)), 0);
  return td_take_from(graph, values, first, 0);
}

static td_value array_feature_extractor(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], indices = call->inputs.items[1];
  if (!td_onnx_has_rank(call, 0, 1, TD_MAX_RANK)) return x;
  if (x->shape.rank == 1) x = td_merge_axes(graph, x, 0, 0);
  int last = x->shape.rank - 1;
  td_onnx_check_indices(call, indices, x->shape.dims[last]);
  return td_take_from(graph, x, td_flatten(graph, indices), last);
}

// Each input is cut or filled to its stated width.
static td_value feature_vectorizer(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_ints widths =
      td_constant_ints(graph, td_ml_exactly(call, "inputdimensions", (int64_t)call->inputs.count));
  td_values parts = {0};
  for (size_t i = 0; i < widths.count && td_onnx_has_rank(call, i, 1, TD_MAX_RANK); i++) {
    td_value x = td_cast_to(graph, call->inputs.items[i], TD_F32);
    x = x->shape.rank == 1 ? td_merge_axes(graph, x, 0, 0)
                           : td_merge_axes(graph, x, 1, x->shape.rank);
    if (widths.items[i] < 0) return td_graph_fail(graph, TD_INVALID, "a width cannot be negative");
    TD_PUSH(
        graph->arena, &parts,
        td_pad_axis(graph, x, 1, TD_SIZE(0), td_size_sub(widths.items[i], x->shape.dims[1]), 0));
  }
  return td_concatenate(graph, parts, 1);
}

// The keys only name the columns, which stay in their order.
static td_value zip_map(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "classlabels_int64s", "classlabels_strings");
  return td_ml_rows(call, TD_F32);
}

const td_onnx_op td_onnx_feature_ops[] = {
    {"ai.onnx.ml.Scaler", 1, 1, scaler},
    {"ai.onnx.ml.Normalizer", 1, 1, normalizer},
    {"ai.onnx.ml.Imputer", 1, 1, imputer},
    {"ai.onnx.ml.Binarizer", 1, 1, binarizer},
    {"ai.onnx.ml.OneHotEncoder", 1, 1, one_hot_encoder},
    {"ai.onnx.ml.LabelEncoder", 1, 1, label_encoder},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, 2, array_feature_extractor},
    {"ai.onnx.ml.FeatureVectorizer", 1, TD_ONNX_ALL_INPUTS, feature_vectorizer},
    {"ai.onnx.ml.ZipMap", 1, 1, zip_map},
    {0},
};
