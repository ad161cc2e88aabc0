// Normalisations. Variances are taken around the mean, never as a difference of two large means.
#include "compiler/frontends/onnx/node.h"

static double epsilon_of(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "stash_type"); // statistics are always taken in float32 or wider
  return td_onnx_real(call, "epsilon", 1e-5);
}

static td_value mean_over(td_graph *graph, td_value x, td_ints axes) {
  return td_apply(graph, "mean", TD_VALUES(x),
                  TD_ATTRS(TD_INTS("axis", axes.count, axes.items), TD_INT("keepdims", 1)));
}

static td_value variance_over(td_graph *graph, td_value x, td_value mean, td_ints axes) {
  td_value centred = td_minus(graph, x, mean);
  return mean_over(graph, td_times(graph, centred, centred), axes);
}

static td_ints axes_from(td_graph *graph, int first, int rank) {
  td_ints axes = {0};
  for (int i = first; i < rank; i++) TD_PUSH(graph->arena, &axes, i);
  return axes;
}

// Along the last axis. The scale and the bias are vectors, or NULL.
static td_value standardize(const td_onnx_call *call, td_value x, td_value scale, td_value bias) {
  td_graph *graph = call->graph;
  if (graph->error) return x;
  td_dims row = TD_DIMS(x->shape.dims[x->shape.rank - 1]);
  return td_apply(graph, "nn.layer_norm",
                  TD_VALUES(x, scale ? scale : td_full(graph, x->type, row, 1),
                            bias ? bias : td_full(graph, x->type, row, 0)),
                  TD_ATTRS(TD_INT("axis", -1), TD_REAL("epsilon", epsilon_of(call))));
}

// NULL unless it has an element for each one that is normalised together.
static td_value as_row(td_graph *graph, td_value parameter, td_value x, int axis) {
  if (!parameter || parameter->shape.rank != x->shape.rank - axis) return NULL;
  for (int i = 0; i < parameter->shape.rank; i++)
    if (!td_size_is(parameter->shape.dims[i], x->shape.dims[axis + i])) return NULL;
  return td_flatten(graph, parameter);
}

static td_value layer_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], scale = call->inputs.items[1], bias = td_onnx_input(call, 2);
  int rank = x->shape.rank, axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), rank);
  if (td_onnx_wants(call, 1) || td_onnx_wants(call, 2)) {
    td_value wide = td_cast_to(graph, x, td_onnx_type(call, "stash_type", TD_F32));
    call->outputs[1] = mean_over(graph, wide, axes_from(graph, axis, rank));
    td_value variance = variance_over(graph, wide, call->outputs[1], axes_from(graph, axis, rank));
    call->outputs[2] =
        td_unary_op(graph, "rsqrt", td_number_op(graph, "add", variance, epsilon_of(call)));
  }
  td_value scale_row = as_row(graph, scale, x, axis),
           bias_row = scale_row ? as_row(graph, bias, x, axis) : NULL;
  td_value y = td_reshape(
      graph, standardize(call, td_merge_axes(graph, x, axis, rank), scale_row, bias_row), x->shape);
  if (!scale_row) y = td_times(graph, y, scale);
  return bias && !bias_row ? td_plus(graph, y, bias) : y;
}

static td_value rms_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]), scale = call->inputs.items[1];
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), x->shape.rank);
  td_value power = td_reduce_range(graph, "mean", td_times(graph, x, x), axis, x->shape.rank);
  td_value y = td_times(
      graph, x, td_unary_op(graph, "rsqrt", td_number_op(graph, "add", power, epsilon_of(call))));
  return td_times(graph, td_cast_to(graph, y, scale->type), scale);
}

static td_value scale_and_shift(const td_onnx_call *call, td_value x) {
  td_graph *graph = call->graph;
  x = td_times(graph, x, td_along_axis(graph, call->inputs.items[1], 1, x->shape.rank));
  return td_plus(graph, x, td_along_axis(graph, call->inputs.items[2], 1, x->shape.rank));
}

// An instance norm has a group for each channel.
static td_value group_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (td_dims_are_empty(&x->shape)) TD_ONNX_IGNORE(call, "num_groups", "epsilon", "stash_type");
  if (!td_onnx_has_rank(call, 0, 2, TD_MAX_RANK) || td_dims_are_empty(&x->shape)) return x;
  bool has_groups = td_onnx_find_attr(call, "num_groups");
  td_size channels = x->shape.dims[1],
          groups = has_groups ? TD_SIZE(td_onnx_size(call, "num_groups", 0)) : channels;
  if (!td_require_equal(td_size_mod(channels, groups), 0))
    return td_graph_fail(graph, TD_INVALID, "%s channels do not make %s groups",
                         td_size_format(channels).text, td_size_format(groups).text);
  td_dims grouped = TD_DIMS(
      x->shape.dims[0], groups,
      td_size_mul(td_size_div(channels, groups), td_dims_product(&x->shape, 2, x->shape.rank)));
  td_value y = standardize(call, td_reshape(graph, x, grouped), NULL, NULL);
  // Before opset 21, the scale and the bias belong to groups.
  if (!td_size_is(groups, channels) &&
      td_size_is(groups, td_fixed(graph, "the length of the scale",
                                  td_dims_elements(&call->inputs.items[1]->shape))))
    return td_reshape(graph, scale_and_shift(call, y), x->shape);
  return scale_and_shift(call, td_reshape(graph, y, x->shape));
}

static td_value blend(const td_onnx_call *call, td_value running, td_value current) {
  td_graph *graph = call->graph;
  double momentum = td_onnx_real(call, "momentum", 0.9);
  return td_plus(graph, td_scaled(graph, running, momentum),
                 td_scaled(graph, td_cast_to(graph, current, running->type), 1 - momentum));
}

static td_value batch_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], inputs[5];
  for (size_t i = 0; i < 5; i++) inputs[i] = td_cast_to(graph, call->inputs.items[i], x->type);
  if (x->shape.rank == 1) inputs[0] = td_merge_axes(graph, inputs[0], 1, 1); // of one channel
  // Before opset 14, it is the further outputs that ask for training.
  TD_ONNX_IGNORE(call, "momentum", "is_test");
  // Unless it is spatial, each element of a sample may have parameters of its own.
  if (!td_onnx_int(call, "spatial", 1) && inputs[1]->shape.rank > 1)
    for (size_t i = 0; i < 5; i++)
      inputs[i] = td_merge_axes(graph, inputs[i], i == 0, inputs[i]->shape.rank);
  if (td_onnx_int(call, "training_mode", 0)) {
    td_ints axes = axes_from(graph, 2, x->shape.rank);
    TD_PUSH(graph->arena, &axes, 0);
    td_value mean = mean_over(graph, x, axes),
             statistics[] = {mean, variance_over(graph, x, mean, axes)};
    for (size_t i = 0; i < 2; i++) {
      inputs[3 + i] = td_merge_axes(graph, statistics[i], 0, x->shape.rank);
      call->outputs[1 + i] = blend(call, call->inputs.items[3 + i], inputs[3 + i]);
    }
  }
  td_value y = td_apply(graph, "nn.batch_norm", (td_values){inputs, 5},
                        TD_ATTRS(TD_INT("axis", 1), TD_REAL("epsilon", epsilon_of(call))));
  return td_reshape(graph, y, x->shape);
}

static td_value mean_variance_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]);
  td_ints axes;
  bool scales = call->opset >= 9 || td_onnx_int(call, "normalize_variance", 1),
       joins_channels = call->opset < 9 && td_onnx_int(call, "across_channels", 0);
  if (!td_onnx_list(call, "axes", SIZE_MAX, &axes) && !joins_channels)
    axes = td_constant_ints(graph, td_int_vector(graph, 3, (int64_t[]){0, 2, 3}));
  if (!axes.count) axes = axes_from(graph, 0, x->shape.rank);
  td_value mean = mean_over(graph, x, axes),
           deviation = td_unary_op(graph, "sqrt", variance_over(graph, x, mean, axes));
  td_value y = td_minus(graph, x, mean);
  if (scales)
    y = td_over(graph, y,
                td_number_op(graph, "add", deviation, td_onnx_real(call, "epsilon", 1e-9)));
  return td_cast_to(graph, y, call->inputs.items[0]->type);
}

static td_value lp_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]);
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), x->shape.rank);
  int64_t p = td_onnx_int(call, "p", 2);
  if (p != 1 && p != 2) return td_graph_fail(graph, TD_INVALID, "p must be 1 or 2");
  td_value norm = td_reduce_range(
      graph, "sum", p == 1 ? td_unary_op(graph, "abs", x) : td_times(graph, x, x), axis, axis + 1);
  if (p == 2) norm = td_unary_op(graph, "sqrt", norm);
  td_value y =
      td_where(graph, td_number_op(graph, "equal", norm, 0), norm, td_over(graph, x, norm));
  return td_cast_to(graph, y, call->inputs.items[0]->type);
}

static td_value local_response_norm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  int64_t size = td_onnx_size(call, "size", 0);
  if (size % 2 == 0) return td_graph_fail(graph, TD_UNSUPPORTED, "an even size is not supported");
  return td_apply(graph, "nn.lrn", TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_INT("size", size), TD_INT("axis", 1),
                           TD_REAL("alpha", td_onnx_real(call, "alpha", 1e-4)),
                           TD_REAL("beta", td_onnx_real(call, "beta", 0.75)),
                           TD_REAL("bias", td_onnx_real(call, "bias", 1))));
}

const td_onnx_op td_onnx_normalization_ops[] = {
    {"BatchNormalization", 1, 5, batch_norm},
    {"LayerNormalization", 1, 2, layer_norm},
    {"RMSNormalization", 23, 2, rms_norm},
    {"InstanceNormalization", 1, 3, group_norm},
    {"GroupNormalization", 18, 3, group_norm},
    {"MeanVarianceNormalization", 1, 1, mean_variance_norm},
    {"LpNormalization", 1, 1, lp_norm},
    {"LRN", 1, 1, local_response_norm},
    {0},
};
