#include "tests/unit/support/random_motifs.h"

#include <math.h>

#include "compiler/graph/rewrite.h"

enum { MAX_CHANNELS = 20 };

typedef td_generator generator;

static int64_t below(generator *self, int64_t end) {
  return td_test_random(&self->state, td_max64(end, 1));
}
static bool one_in(generator *self, int64_t count) { return below(self, count) == 0; }
#define ONE_OF(self, ...)                                                                          \
  ((const char *[]){__VA_ARGS__}[below(self, TD_COUNT(((const char *[]){__VA_ARGS__})))])

static int64_t decide(generator *self, int64_t proposal) {
  if (self->graph->error) return 1;
  if (!self->inputs) TD_PUSH(self->graph->arena, &self->decisions, proposal);
  return self->decisions.items[self->next_decision++];
}

static int last_axis(td_value x) { return x->shape.rank ? x->shape.rank - 1 : 0; }

static bool is_free(generator *self, td_size size) { return decide(self, !td_size_is_fixed(size)); }

// The motif does not fit if it is free.
static int64_t fixed(generator *self, td_size size) {
  return decide(self, td_fixed(self->graph, "an extent", size));
}

static td_shape fixed_shape(generator *self, td_value x) {
  td_shape shape = {x->shape.rank};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = fixed(self, x->shape.dims[i]);
  return shape;
}

// A size from 0 to 6 that the first input's elements decide, with no rounding on the way.
static td_size size_from_data(generator *self) {
  td_graph *graph = self->graph;
  td_value large =
      td_number_op(graph, "greater", graph->inputs.items[0], (double)below(self, 8) / 8);
  td_value count = td_unary_op(graph, "sum", td_cast_to(graph, large, TD_I64));
  return td_test_size_of(graph, td_number_op(graph, "floor_mod", count, 7), self->inputs);
}

td_tensor td_random_reals(uint64_t *state, td_shape shape, double low, double high) {
  td_tensor tensor = td_test_tensor(TD_F32, shape, 0);
  for (int64_t i = 0; i < td_shape_elements(&shape); i++)
    ((float *)tensor.data)[i] =
        (float)(low + (high - low) * (double)td_test_random(state, 1001) / 1000);
  return tensor;
}

static td_value constant(generator *self, td_shape shape, double low, double high) {
  td_tensor tensor = td_random_reals(&self->state, shape, low, high);
  return td_literal(self->graph, &tensor);
}

static td_value weights(generator *self, td_shape shape, int64_t outputs) {
  double limit = 1.5 / sqrt((double)td_shape_elements(&shape) / (double)outputs);
  return constant(self, shape, -limit, limit);
}

static int any_axis(generator *self, td_value x) { return (int)below(self, x->shape.rank); }

// Most often the one where a layer would have its channels.
static int channel_axis(generator *self, td_value x) {
  return one_in(self, 4) ? any_axis(self, x) : x->shape.rank == 4 ? 1 : last_axis(x);
}

static td_value per_channel(generator *self, td_value x, int axis, double low, double high) {
  return constant(self, TD_SHAPE(fixed(self, x->shape.dims[axis])), low, high);
}

static td_value broadcast_constant(generator *self, td_value x, double low, double high) {
  int axis = channel_axis(self, x);
  if (one_in(self, 4) || is_free(self, x->shape.dims[axis]))
    return constant(self, (td_shape){0}, low, high);
  if (one_in(self, 8) && !is_free(self, td_dims_elements(&x->shape)))
    return constant(self, fixed_shape(self, x), low, high);
  return td_along_axis(self->graph, per_channel(self, x, axis, low, high), axis, x->shape.rank);
}

static td_value activation(generator *self, td_value x) {
  if (one_in(self, 8)) return td_clip(self->graph, x, -0.5, 0.75);
  if (one_in(self, 8)) return td_unary_op(self->graph, "exp", td_clip(self->graph, x, -9, 0.5));
  return td_unary_op(self->graph,
                     ONE_OF(self, "nn.relu", "nn.relu", "nn.relu", "tanh", "sigmoid", "erf", "abs",
                            "negative", "nn.leaky_relu", "nn.dropout"),
                     x);
}

static td_value with_constant(generator *self, td_value x) {
  const char *op = ONE_OF(self, "add", "add", "multiply", "multiply", "subtract", "maximum");
  if (one_in(self, 8))
    return td_binary_op(self->graph, "divide", x, broadcast_constant(self, x, 0.7, 3));
  td_value operand = broadcast_constant(self, x, one_in(self, 2) ? 0.5 : -1.2, 1.2);
  return one_in(self, 4) ? td_binary_op(self->graph, op, operand, x)
                         : td_binary_op(self->graph, op, x, operand);
}

// A free extent is matched only with another.
static bool may_broadcast(const td_dims *a, const td_dims *b) {
  for (int i = 1; i <= a->rank && i <= b->rank; i++) {
    td_size left = a->dims[a->rank - i], right = b->dims[b->rank - i];
    if (!td_size_is(left, 1) && !td_size_is(right, 1) && !td_size_is(left, right) &&
        (td_size_is_fixed(left) || td_size_is_fixed(right)))
      return false;
  }
  return true;
}

static td_value with_earlier_value(generator *self, td_value x) {
  td_value other = x;
  for (size_t i = 0, found = 0; i < self->values.count; i++)
    if (decide(self, may_broadcast(&x->shape, &self->values.items[i]->shape)) &&
        (!found++ || one_in(self, 2)))
      other = self->values.items[i];
  if (one_in(self, 4) && other->shape.rank == x->shape.rank)
    return td_apply(self->graph, "concatenate", TD_VALUES(other, x),
                    TD_ATTRS(TD_INT("axis", channel_axis(self, x))));
  if (one_in(self, 4))
    return td_binary_op(self->graph, "multiply", x, td_unary_op(self->graph, "tanh", other));
  return td_binary_op(self->graph, ONE_OF(self, "add", "subtract", "minimum"), other, x);
}

static td_attrs window_attrs(generator *self, int rank) {
  int64_t strides[3], padding[6], dilation[3];
  for (int i = 0; i < rank; i++) {
    strides[i] = 1 + one_in(self, 3);
    dilation[i] = 1 + one_in(self, 8);
    padding[i] = below(self, 2);
    padding[rank + i] = below(self, 2);
  }
  return td_attrs_with(self->graph->arena, &TD_NO_ATTRS,
                       TD_ATTRS(TD_INTS("strides", rank, strides),
                                TD_INTS("padding", 2 * rank, padding),
                                TD_INTS("dilation", rank, dilation)));
}

static td_value windowed(generator *self, const char *format, td_values inputs, td_attrs attrs) {
  int rank = inputs.items[0]->shape.rank - 2;
  if (rank < 1 || rank > 3) return inputs.items[0];
  td_attrs window = window_attrs(self, rank);
  char *op = td_arena_strdup(self->graph->arena, format);
  *strchr(op, 'N') = (char)('0' + rank);
  return td_apply(self->graph, op, inputs, td_attrs_with(self->graph->arena, &window, attrs));
}

static td_shape kernel_shape(generator *self, td_value x, int64_t first, int64_t second) {
  td_shape shape = {x->shape.rank, {first, second}};
  int64_t size = 1 + below(self, 3);
  for (int i = 2; i < shape.rank; i++) shape.dims[i] = one_in(self, 6) ? 1 + below(self, 4) : size;
  return shape;
}

static td_value convolution(generator *self, td_value x) {
  if (x->shape.rank < 3) return x;
  int64_t channels = fixed(self, x->shape.dims[1]), outputs = 1 + below(self, MAX_CHANNELS);
  if (channels > 2 * MAX_CHANNELS) return x;
  if (one_in(self, 6)) {
    td_value w = weights(self, kernel_shape(self, x, channels, 1 + outputs / 4), 1 + outputs / 4);
    return windowed(self, "nn.convNd_transpose", TD_VALUES(x, w),
                    TD_ATTRS(TD_INT("output_padding", one_in(self, 3))));
  }
  int64_t groups = one_in(self, 4) ? channels : channels % 2 == 0 && one_in(self, 6) ? 2 : 1;
  if (groups > 1) outputs = groups * (1 + one_in(self, 3));
  td_value w = weights(self, kernel_shape(self, x, outputs, channels / groups), outputs);
  return windowed(self, "nn.convNd", TD_VALUES(x, w), TD_ATTRS(TD_INT("groups", groups)));
}

static td_value pool(generator *self, td_value x) {
  if (x->shape.rank == 4 && one_in(self, 4))
    return td_unary_op(self->graph, "nn.global_avg_pool2d", x);
  // Undilated, so that no window holds nothing but padding.
  return windowed(self, ONE_OF(self, "nn.max_poolNd", "nn.avg_poolNd"), TD_VALUES(x),
                  TD_ATTRS(TD_INTS("pool_size", x->shape.rank < 3 ? 0 : x->shape.rank - 2,
                                   ((int64_t[TD_MAX_RANK]){2, 3, 2})),
                           TD_INT("dilation", 1), TD_INT("count_include_pad", one_in(self, 3))));
}

static td_value dense(generator *self, td_value x) {
  if (x->shape.rank > 2 && one_in(self, 3)) x = td_unary_op(self->graph, "nn.batch_flatten", x);
  int64_t outputs = 1 + below(self, MAX_CHANNELS), depth = fixed(self, x->shape.dims[last_axis(x)]);
  td_dims shape = x->shape;
  shape.dims[last_axis(x)] = TD_SIZE(outputs);
  if (one_in(self, 3)) x = td_merge_axes(self->graph, x, 0, last_axis(x));
  x = td_binary_op(self->graph, "nn.dense", x, weights(self, TD_SHAPE(outputs, depth), outputs));
  return td_reshape(self->graph, x, shape);
}

static td_value layer(generator *self, td_value x) {
  x = (x->shape.rank > 2 && !one_in(self, 4) ? convolution : dense)(self, x);
  for (int64_t left = below(self, 4); left && !self->graph->error; left--)
    x = (one_in(self, 3) ? activation : with_constant)(self, x);
  return x;
}

// Equal layers, for common subexpressions.
static td_value twin_layers(generator *self, td_value x) {
  uint64_t state = self->state;
  td_value first = layer(self, x);
  self->state = state;
  td_value second = layer(self, x);
  if (self->graph->error) return x;
  TD_PUSH(self->graph->arena, &self->values, first);
  return td_binary_op(self->graph, "subtract", first, activation(self, second));
}

// Branches of different widths.
static td_value inception(generator *self, td_value x) {
  bool is_image = x->shape.rank == 4, has_bias = one_in(self, 2);
  int axis = is_image ? 1 : x->shape.rank - 1;
  td_values branches = {0};
  for (int64_t left = 2 + below(self, 2); left; left--) {
    int64_t width = 1 + below(self, 9);
    td_shape shape = {is_image ? 4 : 2, {width, fixed(self, x->shape.dims[axis]), 1, 1}};
    td_value y = td_binary_op(self->graph, is_image ? "nn.conv2d" : "nn.dense", x,
                              weights(self, shape, width));
    if (has_bias) y = td_binary_op(self->graph, "add", y, broadcast_constant(self, y, -1, 1));
    TD_PUSH(self->graph->arena, &branches, activation(self, y));
  }
  return td_apply(self->graph, "concatenate", branches, TD_ATTRS(TD_INT("axis", axis)));
}

static td_value attention(generator *self, td_value x) {
  td_graph *graph = self->graph;
  int rank = x->shape.rank;
  if (rank < 3 || rank > 4) return x;
  int64_t order[] = {0, 1, 2, 3};
  order[rank - 2] = rank - 1;
  order[rank - 1] = rank - 2;
  td_value scores =
      td_matrix_product(graph, td_unary_op(graph, "tanh", x), td_transpose(graph, x, order));
  scores = td_binary_op(graph, "divide", scores, td_size_like(graph, x, x->shape.dims[rank - 1]));
  if (one_in(self, 2)) scores = with_constant(self, scores);
  return td_matrix_product(graph, td_unary_op(graph, "nn.softmax", scores), x);
}

static td_value causal_attention(generator *self, td_value x) {
  td_graph *graph = self->graph;
  if (x->shape.rank < 2) return x;
  td_value keys = td_unary_op(graph, "tanh", x),
           positions = td_merge_axes(graph, td_iota(graph, x->shape.dims[x->shape.rank - 2]), 1, 1);
  return td_apply(graph, "nn.attention", TD_VALUES(x, keys, x, positions),
                  TD_ATTRS(TD_REAL("scale", 0.125), TD_INT("right_window", below(self, 3) - 1)));
}

static td_value spelled_out_layer_norm(generator *self, td_value x, int axis) {
  td_graph *graph = self->graph;
  td_attrs along = TD_ATTRS(TD_INT("axis", axis), TD_INT("keepdims", 1));
  td_value centred =
      td_binary_op(graph, "subtract", x, td_apply(graph, "mean", TD_VALUES(x), along));
  td_value squares = td_binary_op(graph, "power", centred, td_scalar_like(graph, x, 2));
  td_value variance = td_binary_op(graph, "add", td_apply(graph, "mean", TD_VALUES(squares), along),
                                   td_scalar_like(graph, x, 0.25));
  return td_binary_op(graph, "divide", centred, td_unary_op(graph, "sqrt", variance));
}

static td_value normalization(generator *self, td_value x) {
  int axis = one_in(self, 2) ? x->shape.rank - 1 : channel_axis(self, x);
  if (is_free(self, x->shape.dims[axis]))
    return one_in(self, 2)
               ? spelled_out_layer_norm(self, x, axis)
               : td_apply(self->graph, "nn.softmax", TD_VALUES(x), TD_ATTRS(TD_INT("axis", axis)));
  td_value gamma = per_channel(self, x, axis, one_in(self, 2) ? 0.5 : -1, 1),
           beta = per_channel(self, x, axis, -1, 1);
  td_attrs attrs = TD_ATTRS(TD_INT("axis", axis), TD_REAL("epsilon", 0.25));
  switch (below(self, 6)) {
  case 0: return spelled_out_layer_norm(self, x, axis);
  case 1: return td_apply(self->graph, "nn.layer_norm", TD_VALUES(x, gamma, beta), attrs);
  case 2: return td_apply(self->graph, "nn.softmax", TD_VALUES(x), attrs);
  case 3:
    return td_apply(self->graph, ONE_OF(self, "nn.bias_add", "nn.prelu"), TD_VALUES(x, beta),
                    attrs);
  default:
    return td_apply(self->graph, "nn.batch_norm",
                    TD_VALUES(x, gamma, beta, beta, per_channel(self, x, axis, 0.5, 2)), attrs);
  }
}

static td_value reduction(generator *self, td_value x) {
  if (one_in(self, 4))
    return td_apply(self->graph, ONE_OF(self, "sum", "cumsum"),
                    TD_VALUES(td_scaled(self->graph, x, 0.125)),
                    TD_ATTRS(TD_INT("axis", any_axis(self, x))));
  return td_apply(self->graph, ONE_OF(self, "mean", "max", "min"), TD_VALUES(x),
                  TD_ATTRS(TD_INT("axis", any_axis(self, x)), TD_INT("keepdims", below(self, 2)),
                           TD_INT("exclude", one_in(self, 4))));
}

static td_value transpose(generator *self, td_value x) {
  int64_t order[TD_MAX_RANK] = {0};
  for (int i = 0; i < x->shape.rank; i++) {
    int64_t other = below(self, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return td_apply(self->graph, "transpose", TD_VALUES(x),
                  TD_ATTRS(TD_INTS("axes", x->shape.rank, order)));
}

// Merges neighbours, and may split the result in a way that only some extents allow.
static td_value regroup(generator *self, td_value x) {
  int first = any_axis(self, x), end = first + 1 + (int)below(self, x->shape.rank - first);
  x = td_merge_axes(self->graph, x, first, end);
  if (x->shape.rank > 4 || one_in(self, 2)) return x;
  td_dims split = td_merge_axes(self->graph, x, first + 1, first + 1)->shape;
  split.dims[first + 1] = TD_SIZE(2 + below(self, 2));
  split.dims[first] = td_size_div(split.dims[first], split.dims[first + 1]);
  return td_reshape(self->graph, x, split);
}

static td_value reshape(generator *self, td_value x) {
  if (is_free(self, td_dims_elements(&x->shape))) return regroup(self, x);
  td_shape shape = {1 + (int)below(self, 4)};
  int64_t left = fixed(self, td_dims_elements(&x->shape)),
          last = fixed(self, x->shape.dims[last_axis(x)]);
  for (int i = shape.rank - 1; i > 0; left /= shape.dims[i--]) {
    shape.dims[i] = one_in(self, 2) ? last : 1 + below(self, 12);
    while (left % shape.dims[i]) shape.dims[i]--;
  }
  shape.dims[0] = left;
  return td_apply(self->graph, "reshape", TD_VALUES(x),
                  TD_ATTRS(TD_INTS("newshape", shape.rank, shape.dims)));
}

// One axis in two, which change places.
static td_value shuffle(generator *self, td_value x) {
  int axis = channel_axis(self, x);
  int64_t groups = 2 + below(self, 3), extent = fixed(self, x->shape.dims[axis]);
  while (extent % groups) groups--;
  td_dims split = {x->shape.rank + 1};
  for (int i = 0; i < split.rank; i++) split.dims[i] = x->shape.dims[i - (i > axis)];
  split.dims[axis] = TD_SIZE(groups);
  split.dims[axis + 1] = TD_SIZE(extent / groups);
  td_value swapped = td_move_axis(self->graph, td_reshape(self->graph, x, split), axis, axis + 1);
  return td_reshape(self->graph, swapped, x->shape);
}

static td_value slice(generator *self, td_value x, int axis) {
  td_size extent = x->shape.dims[axis];
  int64_t begin = is_free(self, extent) ? below(self, 5) - 2 : below(self, fixed(self, extent));
  td_size end = one_in(self, 3) ? TD_SIZE(INT64_MAX) : td_size_sub(extent, below(self, 2));
  return td_apply(self->graph, "strided_slice", TD_VALUES(x),
                  TD_ATTRS(TD_INT("begin", begin), TD_ONE_SIZE("end", end),
                           TD_INT("strides", 1 + one_in(self, 4)), TD_INT("axes", axis)));
}

static td_value resizing(generator *self, td_value x) {
  int axis = any_axis(self, x);
  td_size extent = x->shape.dims[axis], widths[2 * TD_MAX_RANK] = {0};
  if (x->shape.rank == 4 && one_in(self, 4)) {
    td_size size[] = {TD_SIZE(1 + below(self, 9)),
                      one_in(self, 2) ? TD_SIZE(4) : td_size_mul(x->shape.dims[3], 2)};
    return td_apply(self->graph, "image.resize2d", TD_VALUES(x),
                    TD_ATTRS(TD_SIZES("size", 2, size),
                             TD_TEXT("method", ONE_OF(self, "linear", "nearest_neighbor"))));
  }
  if (one_in(self, 2)) return slice(self, x, axis);
  widths[2 * axis] =
      one_in(self, 4) ? td_size_sub(td_size_round_up(extent, 4), extent) : TD_SIZE(below(self, 3));
  widths[2 * x->shape.rank - 1] = TD_SIZE(below(self, 2));
  return td_apply(self->graph, "nn.pad", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("pad_width", 2 * x->shape.rank, widths),
                           TD_TEXT("pad_mode", ONE_OF(self, "constant", "constant", "edge")),
                           TD_REAL("pad_value", one_in(self, 4))));
}

// Exact, and so only on an input, which no pass can have rounded differently.
static td_value through_integers(generator *self, td_value x) {
  td_graph *graph = self->graph;
  x = td_binary_op(graph, "multiply", graph->inputs.items[0], td_scalar_like(graph, x, 512));
  for (int64_t left = 2 + below(self, 3); left; left--) {
    const char *type = ONE_OF(self, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
                              "uint64", "float16", "float32", "float64");
    x = td_apply(graph, "cast", TD_VALUES(x), TD_ATTRS(TD_TEXT("dtype", type)));
    if (td_is_float(x->type) || one_in(self, 2)) continue;
    const char *op = ONE_OF(self, "add", "multiply", "divide", "floor_mod", "mod", "left_shift",
                            "right_shift", "bitwise_xor", "minimum");
    x = td_binary_op(graph, op, x, td_cast_to(graph, broadcast_constant(self, x, -3, 9), x->type));
  }
  x = td_cast_to(graph, td_cast_to(graph, x, TD_I8), TD_F32);
  return td_binary_op(graph, "multiply", x, td_scalar_like(graph, x, 0x1p-7));
}

static td_value number(generator *self, td_dtype type, double value) {
  return td_scalar_like(self->graph, &(struct td_graph_node){.type = type}, value);
}

static td_value convert_bytes(generator *self, const char *op, td_value x, double scale, int zero) {
  return td_apply(self->graph, op,
                  TD_VALUES(x, number(self, TD_F32, scale), number(self, TD_I8, zero)),
                  TD_ATTRS(TD_TEXT("rounding", "TOEVEN")));
}

static td_value real_bytes(generator *self, td_shape shape, double scale) {
  td_value bytes = td_cast_to(self->graph, constant(self, shape, -127, 127), TD_I8);
  return convert_bytes(self, "qnn.dequantize", bytes, scale, 0);
}

// Layers between pairs of conversions, as a quantised ONNX model has them. They start at an input,
// and each divides its exact sums by an odd number, so no result is near a tie.
static td_value through_bytes(generator *self, td_value x) {
  double scale = 0x1p-6;
  x = self->graph->inputs.items[0];
  for (int64_t left = 1 + below(self, 3); !self->graph->error; left--) {
    int zero = (int)below(self, 21) - 10;
    x = convert_bytes(self, "qnn.dequantize", convert_bytes(self, "qnn.quantize", x, scale, zero),
                      scale, zero);
    if (!left) break;
    bool is_dense = x->shape.rank < 3 || one_in(self, 4),
         is_depthwise = !is_dense && one_in(self, 3);
    int64_t inputs = fixed(self, x->shape.dims[is_dense ? last_axis(x) : 1]),
            outputs = is_depthwise ? inputs : 1 + below(self, MAX_CHANNELS);
    td_shape shape = is_dense ? TD_SHAPE(outputs, inputs)
                              : kernel_shape(self, x, outputs, is_depthwise ? 1 : inputs);
    td_value w = real_bytes(self, shape, 1.0 / 301);
    x = is_dense ? td_binary_op(self->graph, "nn.dense", x, w)
                 : windowed(self, "nn.convNd", TD_VALUES(x, w),
                            TD_ATTRS(TD_INT("groups", is_depthwise ? inputs : 1)));
    if (one_in(self, 2)) x = td_unary_op(self->graph, "nn.relu", x);
  }
  return x;
}

static td_value sized_by_data(generator *self, td_value x) {
  td_graph *graph = self->graph;
  if (!self->is_general) return activation(self, x);
  int axis = any_axis(self, x);
  td_size size = size_from_data(self);
  switch (below(self, 4)) {
  case 0: return td_pad_axis(graph, x, axis, size, TD_SIZE(0), 0.5);
  case 1: return td_take_from(graph, x, td_iota(graph, size), axis);
  case 2: return td_slice(graph, x, axis, td_size_sub(size, 3), TD_SIZE(INT64_MAX));
  default: return td_slice(graph, x, axis, TD_SIZE(0), size);
  }
}

static td_value (*const motifs[])(generator *, td_value) = {
    layer,
    layer,
    layer,
    layer,
    activation,
    with_constant,
    with_constant,
    with_earlier_value,
    with_earlier_value,
    twin_layers,
    inception,
    attention,
    normalization,
    normalization,
    pool,
    reduction,
    transpose,
    reshape,
    resizing,
    resizing,
    through_integers,
    shuffle,
    reshape,
    transpose,
    causal_attention,
    through_bytes,
    sized_by_data,
    sized_by_data,
    pool,
};

td_value td_random_motif(generator *self, td_value x) {
  return motifs[below(self, TD_COUNT(motifs))](self, x);
}
