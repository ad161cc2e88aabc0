// Convolutions, pools, dense layers and activations.
#include <float.h>
#include <math.h>

#include "base/text.h"
#include "compiler/frontends/mxnet/operators.h"

// One item for each axis of the kernel.
static td_shape window_list(const td_relay_call *call, const char *name, int64_t otherwise) {
  td_shape list = td_relay_shape(call, name);
  int rank = td_relay_shape(call, "kernel").rank;
  if (list.rank && list.rank != rank) td_relay_fail(call, "%s must have %d items", name, rank);
  for (; list.rank < rank; list.rank++) list.dims[list.rank] = otherwise;
  return list;
}

typedef struct {
  int rank;
  td_shape kernel, stride, dilate;
  td_size padding[6]; // before each axis, then after each
} window;

static bool read_window(const td_relay_call *call, window *out) {
  td_shape kernel = td_relay_shape(call, "kernel"), pad = window_list(call, "pad", 0);
  *out =
      (window){kernel.rank, kernel, window_list(call, "stride", 1), window_list(call, "dilate", 1)};
  if (kernel.rank < 1 || kernel.rank > 3) td_relay_fail(call, "kernel must have 1 to 3 items");
  if (!td_mxnet_has_rank(call, call->x, kernel.rank + 2, kernel.rank + 2)) return false;
  for (int i = 0; i < 2 * kernel.rank; i++) out->padding[i] = TD_SIZE(pad.dims[i % kernel.rank]);
  return true;
}

static td_value apply_windowed(td_graph *graph, const char *prefix, const char *suffix,
                               const window *shape, td_values operands, td_attrs more) {
  td_attrs attrs = TD_ATTRS(TD_INTS("strides", shape->rank, shape->stride.dims),
                            TD_INTS("dilation", shape->rank, shape->dilate.dims),
                            TD_SIZES("padding", 2 * shape->rank, shape->padding));
  return td_apply(graph, td_arena_printf(graph->arena, "%s%dd%s", prefix, shape->rank, suffix),
                  operands, td_attrs_with(graph->arena, &attrs, more));
}

static td_value with_bias(const td_relay_call *call, td_value y, int axis, bool usually_has_none) {
  bool has_bias = !td_relay_int(call, "no_bias", usually_has_none);
  if (!td_mxnet_has_operands(call, 2 + has_bias) || !has_bias) return y;
  return td_apply(call->graph, "nn.bias_add", TD_VALUES(y, td_mxnet_weight(call, 2)),
                  TD_ATTRS(TD_INT("axis", axis)));
}

// The core operators take these from the weight, so a file that says otherwise would still run.
static td_value checked_filters(const td_relay_call *call, const window *shape, int axis,
                                int64_t count) {
  td_value weight = td_mxnet_weight(call, 1);
  td_dims stated = weight->shape;
  stated.rank = shape->rank + 2;
  stated.dims[axis] = TD_SIZE(count);
  for (int i = 0; i < shape->rank; i++) stated.dims[i + 2] = TD_SIZE(shape->kernel.dims[i]);
  if (td_require_equal_dims(&weight->shape, &stated)) return weight;
  return td_relay_fail(call, "the weight is %s, but kernel and num_filter make it %s",
                       td_dims_format(&weight->shape).text, td_dims_format(&stated).text);
}

static td_value convolution(const td_relay_call *call) {
  window shape;
  if (!read_window(call, &shape)) return call->x;
  td_value weight = checked_filters(call, &shape, 0, td_mxnet_required_int(call, "num_filter"));
  td_value y = apply_windowed(call->graph, "nn.conv", "", &shape, TD_VALUES(call->x, weight),
                              TD_ATTRS(TD_INT("groups", td_relay_int(call, "num_group", 1))));
  return with_bias(call, y, 1, false);
}

// A target_shape takes the place of pad and adj.
static void pad_to_target(const td_relay_call *call, window *shape, td_shape *adj) {
  td_shape target = window_list(call, "target_shape", 0);
  bool is_given = false;
  for (int i = 0; i < shape->rank; i++) is_given |= target.dims[i] != 0;
  for (int i = 0; i < shape->rank && is_given; i++) {
    td_size last = td_size_sub(call->x->shape.dims[i + 2], 1),
            reach = td_size_add(td_size_mul(shape->kernel.dims[i] - 1, shape->dilate.dims[i]), 1),
            whole = td_size_add(td_size_mul(last, shape->stride.dims[i]), reach),
            excess = td_size_sub(whole, target.dims[i]);
    if (!td_require_at_most(0, excess)) td_relay_fail(call, "target_shape is too large");
    shape->padding[i] = td_size_ceil_div(excess, 2);
    shape->padding[shape->rank + i] = td_size_sub(excess, shape->padding[i]);
    adj->dims[i] = 0;
  }
}

static td_value deconvolution(const td_relay_call *call) {
  window shape;
  if (!read_window(call, &shape)) return call->x;
  td_shape adj = window_list(call, "adj", 0);
  pad_to_target(call, &shape, &adj);
  int64_t groups = td_relay_int(call, "num_group", 1);
  td_value weight = checked_filters(
      call, &shape, 1, td_floor_div(td_mxnet_required_int(call, "num_filter"), groups));
  td_value y = apply_windowed(
      call->graph, "nn.conv", "_transpose", &shape, TD_VALUES(call->x, weight),
      TD_ATTRS(TD_INT("groups", groups), TD_INTS("output_padding", shape.rank, adj.dims)));
  return with_bias(call, y, 1, true);
}

static td_value fully_connected(const td_relay_call *call) {
  td_value x = call->x, weight = td_mxnet_weight(call, 1);
  int64_t units = td_mxnet_required_int(call, "num_hidden");
  if (weight->shape.rank != 2 || !td_require_equal(weight->shape.dims[0], units))
    return td_relay_fail(call, "the weight is %s, but num_hidden is %lld",
                         td_dims_format(&weight->shape).text, (long long)units);
  if (td_relay_int(call, "flatten", 1)) x = td_unary_op(call->graph, "nn.batch_flatten", x);
  return with_bias(call, td_binary_op(call->graph, "nn.dense", x, weight), -1, false);
}

static td_value max_pool(const td_relay_call *call, const window *shape, td_attrs attrs) {
  td_value y = apply_windowed(call->graph, "nn.max_pool", "", shape, TD_VALUES(call->x), attrs);
  // The last window may start in the padding. MXNet then gives the lowest finite number.
  for (int i = 0; i < shape->rank && td_mxnet_is(call, "pooling_convention", "full"); i++)
    if (td_size_below(shape->kernel.dims[i] - shape->stride.dims[i], shape->padding[i]))
      return td_clip(call->graph, y, -FLT_MAX, INFINITY);
  return y;
}

// A sum is an average that counts every tap, even those beyond the padding.
static td_value sum_pool(const td_relay_call *call, window shape, td_value x) {
  double taps = 1;
  for (int i = 0; i < shape.rank; i++) {
    taps *= (double)shape.kernel.dims[i];
    if (td_mxnet_is(call, "pooling_convention", "full"))
      shape.padding[shape.rank + i] = td_size_add(shape.padding[i], shape.stride.dims[i] - 1);
  }
  td_value y = apply_windowed(call->graph, "nn.avg_pool", "", &shape, TD_VALUES(x),
                              TD_ATTRS(TD_INTS("pool_size", shape.rank, shape.kernel.dims),
                                       TD_INT("count_include_pad", 1)));
  return td_scaled(call->graph, y, taps);
}

static td_value global_pool(const td_relay_call *call, const char *kind, td_value x) {
  if (!td_mxnet_has_rank(call, x, 3, 5)) return x;
  if (x->shape.rank == 4 && !td_streq(kind, "sum"))
    return td_unary_op(call->graph,
                       td_arena_printf(call->graph->arena, "nn.global_%s_pool2d", kind), x);
  return td_reduce_range(call->graph, td_streq(kind, "avg") ? "mean" : kind, x, 2, x->shape.rank);
}

static td_value pool(const td_relay_call *call, const char *kind, td_value x) {
  if (td_relay_int(call, "global_pool", 0)) return global_pool(call, kind, x);
  window shape;
  if (!read_window(call, &shape)) return x;
  if (td_streq(kind, "sum")) return sum_pool(call, shape, x);
  td_attrs attrs = TD_ATTRS(TD_INTS("pool_size", shape.rank, shape.kernel.dims),
                            TD_INT("ceil_mode", td_mxnet_is(call, "pooling_convention", "full")));
  if (td_streq(kind, "max")) return max_pool(call, &shape, attrs);
  td_attr counts_padding = TD_INT("count_include_pad", td_relay_int(call, "count_include_pad", 1));
  return apply_windowed(call->graph, "nn.avg_pool", "", &shape, TD_VALUES(x),
                        td_attrs_with(call->graph->arena, &attrs, TD_ATTRS(counts_padding)));
}

static td_value pooling(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->x;
  const char *kind = td_relay_text(call, "pool_type", "max");
  if (!td_streq(kind, "lp")) return pool(call, kind, x);
  if (td_mxnet_required_int(call, "p_value") == 1) return pool(call, "sum", x);
  return td_unary_op(graph, "sqrt", pool(call, "sum", td_times(graph, x, x)));
}

static td_value softsign(const td_relay_call *call) {
  td_graph *graph = call->graph;
  return td_over(graph, call->x, td_number_op(graph, "add", td_unary_op(graph, "abs", call->x), 1));
}

// log(1 + exp(x)), in a form that cannot overflow.
static td_value softrelu(td_graph *graph, td_value x) {
  td_value tail = td_unary_op(graph, "exp", td_scaled(graph, td_unary_op(graph, "abs", x), -1));
  return td_plus(graph, td_unary_op(graph, "nn.relu", x), td_unary_op(graph, "log1p", tail));
}

static td_value activation(const td_relay_call *call) {
  const char *kind = td_relay_text(call, "act_type", NULL);
  if (!kind) return td_relay_fail(call, "act_type is missing");
  if (td_streq(kind, "softsign")) return softsign(call);
  if (td_streq(kind, "softrelu")) return softrelu(call->graph, call->x);
  return td_unary_op(call->graph, td_streq(kind, "relu") ? "nn.relu" : kind, call->x);
}

static td_value elu(td_graph *graph, td_value x, double slope) {
  return td_where(graph, td_number_op(graph, "greater", x, 0), x,
                  td_scaled(graph, td_unary_op(graph, "expm1", x), slope));
}

// There is a slope for each channel, or one for all.
static td_value prelu(const td_relay_call *call) {
  int axis = call->x->shape.rank > 1;
  td_value slopes = td_mxnet_weight(call, 1);
  if (td_dims_are_single(&slopes->shape))
    slopes = td_broadcast_to(call->graph, slopes, TD_DIMS(call->x->shape.dims[axis]));
  return td_apply(call->graph, "nn.prelu", TD_VALUES(call->x, slopes),
                  TD_ATTRS(TD_INT("axis", axis)));
}

static td_value leaky_relu(const td_relay_call *call) {
  static const double selu_alpha = 1.6732632423543772, selu_lambda = 1.0507009873554805;
  td_graph *graph = call->graph;
  const char *kind = td_relay_text(call, "act_type", "leaky");
  double slope = td_relay_real(call, "slope", 0.25);
  if (!td_mxnet_has_operands(call, 1 + td_streq(kind, "prelu"))) return call->x;
  if (td_streq(kind, "prelu")) return prelu(call);
  if (td_streq(kind, "elu")) return elu(graph, call->x, slope);
  if (td_streq(kind, "selu")) return td_scaled(graph, elu(graph, call->x, selu_alpha), selu_lambda);
  if (td_streq(kind, "gelu")) return td_gelu(graph, call->x, false);
  if (td_streq(kind, "rrelu"))
    slope =
        (td_relay_real(call, "lower_bound", 0.125) + td_relay_real(call, "upper_bound", 0.334)) / 2;
  return td_apply(graph, "nn.leaky_relu", TD_VALUES(call->x), TD_ATTRS(TD_REAL("alpha", slope)));
}

static td_value hard_sigmoid(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value y = td_scaled(graph, call->x, td_relay_real(call, "alpha", 0.2));
  return td_clip(graph, td_number_op(graph, "add", y, td_relay_real(call, "beta", 0.5)), 0, 1);
}

#define WINDOW "kernel stride pad layout=NCW|NCHW|NCDHW "

const td_mxnet_op td_mxnet_layer_ops[] = {
    {{"Convolution", 2, convolution, .takes_more_operands = true},
     WINDOW "dilate num_filter num_group no_bias",
     .has_weights = true},
    {{"Deconvolution", 2, deconvolution, .takes_more_operands = true},
     WINDOW "dilate num_filter num_group no_bias adj target_shape",
     .has_weights = true},
    {{"FullyConnected", 2, fully_connected, .takes_more_operands = true},
     "num_hidden no_bias flatten",
     .has_weights = true},
    {{"Pooling", 1, pooling},
     WINDOW "pool_type=max|avg|sum|lp global_pool pooling_convention=valid|full "
            "count_include_pad p_value=1|2"},
    {{"Activation", 1, activation}, "act_type=relu|sigmoid|tanh|softrelu|softsign"},
    {{"LeakyReLU", 1, leaky_relu, .takes_more_operands = true},
     "act_type=leaky|prelu|rrelu|elu|selu|gelu slope lower_bound upper_bound",
     .has_weights = true},
    {{"hard_sigmoid", 1, hard_sigmoid}, "alpha beta"},
    {{"softsign", 1, softsign}},
    {{"Dropout", 1, td_mxnet_identity}, "p axes mode=training"},
    {{0}},
};
