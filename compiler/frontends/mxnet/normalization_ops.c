// Normalisations, softmax, and the layers that end a graph for training.
#include "compiler/frontends/mxnet/operators.h"

// The statistics of a float16 network are float32.
static td_values in_full_precision(const td_relay_call *call) {
  td_dtype type = td_dtype_equal(call->x->type, TD_F64) ? TD_F64 : TD_F32;
  td_values operands = {0};
  for (size_t i = 0; i < call->operands.count; i++)
    TD_PUSH(call->graph->arena, &operands, td_cast_to(call->graph, call->operands.items[i], type));
  return operands;
}

// The row's number is the usual eps.
static td_value normalised(const td_relay_call *call, td_attrs more) {
  td_attrs attrs = TD_ATTRS(TD_REAL("epsilon", td_relay_real(call, "eps", call->op->number)));
  return td_mxnet_by_relay(call->graph, call->op->core, in_full_precision(call),
                           td_attrs_with(call->graph->arena, &attrs, more));
}

static td_value batch_norm(const td_relay_call *call) {
  return normalised(call, TD_ATTRS(TD_INT("axis", td_relay_int(call, "axis", 1)),
                                   TD_INT("scale", !td_relay_int(call, "fix_gamma", 1))));
}

static td_value instance_norm(const td_relay_call *call) {
  return td_mxnet_has_rank(call, call->x, 3, TD_MAX_RANK) ? normalised(call, TD_NO_ATTRS) : call->x;
}

// MXNet 1 has a gamma and a beta for each group, and not for each channel.
static td_value group_norm(const td_relay_call *call) {
  td_value x = call->x;
  if (!td_mxnet_has_rank(call, x, 3, TD_MAX_RANK)) return x;
  int64_t groups = td_relay_int(call, "num_groups", 1);
  if (groups < 1 || !td_require_equal(td_size_mod(x->shape.dims[1], groups), 0))
    return td_relay_fail(call, "num_groups must divide the channels of %s",
                         td_dims_format(&x->shape).text);
  td_size each = td_size_mul(td_size_div(x->shape.dims[1], groups),
                             td_dims_product(&x->shape, 2, x->shape.rank));
  td_relay_call grouped = *call;
  grouped.operands = TD_VALUES(td_reshape(call->graph, x, TD_DIMS(x->shape.dims[0], groups, each)),
                               call->operands.items[1], call->operands.items[2]);
  return td_reshape(call->graph, normalised(&grouped, TD_NO_ATTRS), x->shape);
}

static td_value layer_norm(const td_relay_call *call) {
  return normalised(call, TD_ATTRS(TD_INT("axis", td_relay_int(call, "axis", -1))));
}

static td_value local_response_norm(const td_relay_call *call) {
  int64_t size = td_mxnet_required_int(call, "nsize");
  if (size % 2 == 0) return td_relay_fail(call, "nsize must be odd");
  return td_apply(call->graph, "nn.lrn", TD_VALUES(call->x),
                  TD_ATTRS(TD_INT("size", size),
                           TD_REAL("alpha", td_relay_real(call, "alpha", 1e-4)),
                           TD_REAL("beta", td_relay_real(call, "beta", 0.75)),
                           TD_REAL("bias", td_relay_real(call, "knorm", 2))));
}

static td_value l2_normalization(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value x = in_full_precision(call).items[0];
  int first = td_mxnet_is(call, "mode", "spatial") ? 2 : 1,
      end = td_mxnet_is(call, "mode", "channel") ? 2 : x->shape.rank;
  if (!td_mxnet_has_rank(call, x, first + 1, TD_MAX_RANK)) return x;
  td_value sums = td_reduce_range(graph, "sum", td_times(graph, x, x), first, end);
  sums = td_number_op(graph, "add", sums, td_relay_real(call, "eps", 1e-10));
  return td_over(graph, x, td_unary_op(graph, "sqrt", sums));
}

static td_value along_axis(td_graph *graph, const char *op, td_value x, int64_t axis) {
  return td_apply(graph, op, TD_VALUES(x), TD_ATTRS(TD_INT("axis", axis)));
}

// The row's number is the sign of the scores.
static td_value softmax(const td_relay_call *call) {
  td_value x = td_find_attr(&call->attrs, "dtype") ? in_full_precision(call).items[0] : call->x;
  x = td_scaled(call->graph, x, call->op->number / td_relay_real(call, "temperature", 1));
  return along_axis(call->graph, call->op->core, x, td_relay_int(call, "axis", -1));
}

static td_value softmax_output(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->x;
  if (td_relay_int(call, "multi_output", 0)) return along_axis(graph, "nn.softmax", x, 1);
  if (td_relay_int(call, "preserve_shape", 0) || x->shape.rank == 2)
    return along_axis(graph, "nn.softmax", x, -1);
  td_value samples = td_unary_op(graph, "nn.batch_flatten", x);
  return td_reshape(graph, along_axis(graph, "nn.softmax", samples, 1), x->shape);
}

// An "instance" is a row along the last axis, whatever MXNet's manual says.
static td_value softmax_activation(const td_relay_call *call) {
  return along_axis(call->graph, "nn.softmax", call->x,
                    td_mxnet_is(call, "mode", "channel") ? 1 : -1);
}

#define BATCH_NORM                                                                                 \
  "eps fix_gamma axis momentum use_global_stats output_mean_var=0 min_calib_range max_calib_range"
#define SOFTMAX "axis temperature use_length=0 dtype=float16|float32|float64"

const td_mxnet_op td_mxnet_normalization_ops[] = {
    {{"BatchNorm", 5, batch_norm, "nn.batch_norm", 1e-3}, BATCH_NORM, .has_weights = true},
    {{"_contrib_SyncBatchNorm", 5, batch_norm, "nn.batch_norm", 1e-3},
     BATCH_NORM " ndev key",
     .has_weights = true},
    {{"InstanceNorm", 3, instance_norm, "nn.instance_norm", 1e-3}, "eps", .has_weights = true},
    {{"GroupNorm", 3, group_norm, "nn.instance_norm", 1e-5},
     "eps num_groups output_mean_var=0",
     .has_weights = true},
    {{"LayerNorm", 3, layer_norm, "nn.layer_norm", 1e-5},
     "eps axis output_mean_var=0",
     .has_weights = true},
    {{"LRN", 1, local_response_norm}, "nsize alpha beta knorm"},
    {{"L2Normalization", 1, l2_normalization}, "eps mode=instance|channel|spatial"},
    {{"softmax", 1, softmax, "nn.softmax", 1}, SOFTMAX, td_mxnet_stated_or_same_type},
    {{"softmin", 1, softmax, "nn.softmax", -1}, SOFTMAX, td_mxnet_stated_or_same_type},
    {{"log_softmax", 1, softmax, "nn.log_softmax", 1}, SOFTMAX, td_mxnet_stated_or_same_type},
    {{"SoftmaxActivation", 1, softmax_activation}, "mode=instance|channel"},
    {{"SoftmaxOutput", 1, softmax_output},
     "multi_output preserve_shape grad_scale ignore_label use_ignore normalization out_grad "
     "smooth_alpha",
     .has_label = true},
    {{"LinearRegressionOutput", 1, td_mxnet_identity}, "grad_scale", .has_label = true},
    {{"MAERegressionOutput", 1, td_mxnet_identity}, "grad_scale", .has_label = true},
    {{"LogisticRegressionOutput", 1, .core = "sigmoid"}, "grad_scale", .has_label = true},
    {{"MakeLoss", 1, td_mxnet_identity}, "grad_scale valid_thresh normalization"},
    {{"BlockGrad", 1, td_mxnet_identity}},
    {{0}},
};
