// Convolutions and matrix products.
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/frontends/tflite/quantized.h"
#include "compiler/frontends/tflite/window.h"
#include "compiler/ops/window.h"

static td_value add_bias(const td_tflite_call *call, td_value sums, size_t index) {
  td_value bias = td_tflite_input(call, index);
  if (!bias || td_dims_are_empty(&bias->shape)) return sums;
  return td_apply(
      call->graph, "nn.bias_add",
      TD_VALUES(sums, td_reshape(call->graph, bias, TD_DIMS(td_dims_elements(&bias->shape)))),
      TD_ATTRS(TD_INT("axis", -1)));
}

// Takes the sums of products of two operands to the result's scale. LiteRT multiplies the operands'
// scales in `precision`.
static td_value requantize_sums(const td_tflite_call *call, td_value sums, size_t input,
                                td_dtype precision, const char *rounding) {
  td_graph *graph = call->graph;
  td_value scales[2];
  for (size_t i = 0; i < 2; i++)
    scales[i] = td_cast_to(graph, td_tflite_scale(graph, td_tflite_operand(call, i ? 1 : input)),
                           precision);
  return td_tflite_requantize(call, sums, td_binary_op(graph, "multiply", scales[0], scales[1]),
                              td_scalar_like(graph, sums, 0), rounding);
}

static bool check_scale_axis(const td_tflite_call *call, int axis) {
  const td_tflite_tensor *weights = td_tflite_operand(call, 1);
  if (weights->scales.count > 1 && weights->axis != axis)
    td_graph_fail(call->graph, TD_INVALID, "the weights' scales run along axis %d, not %d",
                  weights->axis, axis);
  return !call->graph->error;
}

// The row's `core` on x and the weights, and then the bias. With integers, it is the qnn operator.
static td_value biased_product(const td_tflite_call *call, td_value x, td_attrs attrs) {
  td_graph *graph = call->graph;
  td_value weights = call->inputs.items[1];
  if (td_is_float(x->type))
    return add_bias(
        call,
        td_apply(graph, call->op->core, TD_VALUES(x, td_cast_to(graph, weights, x->type)), attrs),
        2);
  const td_tflite_tensor *of_x = td_tflite_operand(call, 0), *of_w = td_tflite_operand(call, 1);
  bool is_dense = td_streq(call->op->core, "nn.dense");
  td_value sums = td_apply(graph, is_dense ? "qnn.dense" : "qnn.conv2d",
                           TD_VALUES(x, weights, td_tflite_zero_point(graph, of_x),
                                     td_tflite_zero_point(graph, of_w),
                                     td_tflite_scale(graph, of_x), td_tflite_scale(graph, of_w)),
                           attrs);
  sums = add_bias(call, sums, 2);
  // Unlike LiteRT's other kernels, the fully connected one rounds once.
  return is_dense
             ? requantize_sums(call, sums, 0, TD_F64, "TONEAREST")
             : requantize_sums(call, sums, 0, td_is_signed(x->type) ? TD_F64 : TD_F32, "TWICE");
}

// Weights that alone are quantised, and 16-bit activations, are computed in float32.
static td_value quantized_product(const td_tflite_call *call) {
  return td_tflite_is_8_bit(call, 2) ? call->op->import(call) : td_tflite_with_real_weights(call);
}

static int axis_in(const char *layout, char letter) {
  return (int)(strchr(layout, letter) - layout);
}

static td_tflite_window kernel_window(const td_tflite_call *call, const td_dims *image,
                                      const td_dims *kernel, const char *kernel_layout) {
  int first = axis_in(kernel_layout, kernel->rank == 5 ? 'D' : 'H');
  int64_t sizes[TD_MAX_WINDOW_RANK];
  for (int i = 0; i < kernel->rank - 2; i++)
    sizes[i] = td_fixed(call->graph, "the size of a window", kernel->dims[first + i]);
  return td_tflite_read_window(call, image, sizes);
}

// Channels that only the run knows, as after a reshape by the data, are assumed to be those that
// the file stores, or else the usual ones.
static int64_t count_groups(const td_tflite_call *call, const char *kernel_layout) {
  const td_dims *image = &call->inputs.items[0]->shape, *kernel = &call->inputs.items[1]->shape;
  const td_tflite_tensor *stored = td_tflite_operand(call, 0);
  int last = image->rank - 1;
  bool is_depthwise = kernel_layout[0] == 'I';
  td_size each = kernel->dims[axis_in(kernel_layout, 'I')],
          likely = is_depthwise ? kernel->dims[axis_in(kernel_layout, 'O')] : each;
  if (stored->tensor.shape.rank == image->rank && !td_tflite_has_placeholder(stored, last))
    likely = TD_SIZE(stored->tensor.shape.dims[last]);
  td_assume_equal(image->dims[last], likely);
  return td_fixed(call->graph, "the number of groups", td_size_div(image->dims[last], each));
}

static td_value convolve(const td_tflite_call *call, const char *kernel_layout) {
  td_value x = call->inputs.items[0], weights = call->inputs.items[1];
  int rank = (int)strlen(kernel_layout);
  if (!td_tflite_check_rank(call, 0, rank) || !td_tflite_check_rank(call, 1, rank) ||
      !check_scale_axis(call, axis_in(kernel_layout, 'O')))
    return x;
  td_tflite_window window = kernel_window(call, &x->shape, &weights->shape, kernel_layout);
  int64_t groups = count_groups(call, kernel_layout);
  td_attrs attrs = td_tflite_window_attrs(
      call, &window,
      TD_ATTRS(TD_TEXT("data_layout", td_channels_last_layout(rank - 2)),
               TD_TEXT("kernel_layout", kernel_layout), TD_INT("groups", td_max64(groups, 1))));
  return td_tflite_activate(call, biased_product(call, x, attrs));
}

static td_value convolution(const td_tflite_call *call) { return convolve(call, "OHWI"); }
static td_value depthwise(const td_tflite_call *call) { return convolve(call, "IHWO"); }
static td_value convolution_3d(const td_tflite_call *call) { return convolve(call, "DHWIO"); }

static td_value fully_connected(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  if (!td_tflite_check_rank(call, 1, 2) || !check_scale_axis(call, 0)) return x;
  if (td_tflite_int(call, "weights_format", 0))
    return td_graph_fail(call->graph, TD_UNSUPPORTED, "shuffled weights are not supported");
  td_size depth = call->inputs.items[1]->shape.dims[1];
  if (!td_tflite_int(call, "keep_num_dims", 0))
    x = td_reshape(call->graph, x, TD_DIMS(td_size_div(td_dims_elements(&x->shape), depth), depth));
  return td_tflite_activate(call, biased_product(call, x, TD_NO_ATTRS));
}

// Spreads input `image` over a result of the `wanted` shape. The weights are input 1.
static td_value spread(const td_tflite_call *call, size_t image, size_t bias,
                       const td_dims *wanted) {
  td_graph *graph = call->graph;
  td_value weights = call->inputs.items[1], x = call->inputs.items[image];
  int rank = wanted->rank;
  const char *kernel_layout = rank == 5 ? "DHWOI" : "OHWI";
  if (!td_tflite_check_rank(call, 1, rank) || !td_tflite_check_rank(call, image, rank) ||
      !check_scale_axis(call, axis_in(kernel_layout, 'O')))
    return x;
  td_tflite_window window = kernel_window(call, wanted, &weights->shape, kernel_layout);
  td_size extra[TD_MAX_WINDOW_RANK];
  for (int i = 0; i < window.rank; i++) {
    td_size last_start = td_size_mul(td_size_sub(x->shape.dims[i + 1], 1), window.strides[i]),
            beyond = td_size_sub(td_size_add(last_start, window.reaches[i]),
                                 td_size_add(window.padding[i], wanted->dims[i + 1]));
    window.padding[window.rank + i] = td_size_max(beyond, 0);
    extra[i] = td_size_sub(window.padding[window.rank + i], beyond);
  }
  bool is_real = td_is_float(x->type);
  if (!is_real) {
    x = td_tflite_centered(graph, x, td_tflite_operand(call, image), TD_I32);
    weights = td_tflite_centered(graph, weights, td_tflite_operand(call, 1), TD_I32);
  }
  td_value sums = td_apply(
      graph, call->op->core, TD_VALUES(x, td_cast_to(graph, weights, x->type)),
      td_tflite_window_attrs(call, &window,
                             TD_ATTRS(TD_TEXT("data_layout", td_channels_last_layout(window.rank)),
                                      TD_TEXT("kernel_layout", kernel_layout),
                                      TD_SIZES("output_padding", window.rank, extra))));
  sums = add_bias(call, sums, bias);
  if (!is_real) sums = requantize_sums(call, sums, image, TD_F64, "TWICE");
  return td_tflite_activate(call, sums);
}

// The inputs are the result's shape, the weights, the image and the bias.
static td_value transposed_convolution(const td_tflite_call *call) {
  td_dims wanted = {td_streq(call->op->core, "nn.conv3d_transpose") ? 5 : 4};
  memcpy(wanted.dims, td_tflite_sizes(call, 0, (size_t)wanted.rank),
         (size_t)wanted.rank * sizeof *wanted.dims);
  return spread(call, 2, 3, &wanted);
}

// MediaPipe's has the image, the weights and the bias. Only the result's declared shape tells its
// size, which grows by a stride for each pixel that the image has beyond its own declared shape.
static td_value mediapipe_transposed_convolution(const td_tflite_call *call) {
  const td_dims *image = &call->inputs.items[0]->shape;
  const td_shape *usual = &td_tflite_operand(call, 0)->tensor.shape;
  const td_tflite_tensor *result = td_tflite_result(call);
  td_dims wanted = td_dims_of(result->tensor.shape);
  if (wanted.rank != 4 || usual->rank != 4 || image->rank != 4)
    return td_graph_fail(call->graph, TD_INVALID,
                         "its image and its result must be declared with 4 dimensions");
  for (int i = 1; i <= 2; i++) {
    int64_t stride = td_tflite_int(call, i == 1 ? "stride_h" : "stride_w", 0);
    if (td_tflite_has_placeholder(result, i))
      return td_graph_fail(call->graph, TD_UNSUPPORTED, "the file does not tell its result's size");
    td_size more = td_size_sub(image->dims[i], usual->dims[i]);
    wanted.dims[i] = td_size_add(wanted.dims[i], td_size_mul(more, stride));
  }
  return td_graph_check(call->graph, td_check_dims(TD_F32, &wanted)) ? spread(call, 0, 2, &wanted)
                                                                     : call->inputs.items[0];
}

static td_value quantized_transposed_convolution(const td_tflite_call *call) {
  return call->inputs.items[2]->type.bits == 8 ? transposed_convolution(call)
                                               : td_tflite_in_float(call);
}

static td_value batch_matmul(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value operands[2];
  bool adjoint[] = {td_tflite_int(call, "adj_x", 0), td_tflite_int(call, "adj_y", 0)};
  bool is_real = td_is_float(call->inputs.items[0]->type);
  for (size_t i = 0; i < 2; i++) {
    td_value x = call->inputs.items[i];
    int64_t order[TD_MAX_RANK];
    int rank = x->shape.rank;
    if (rank < 2) return td_graph_fail(graph, TD_INVALID, "input %zu is not a matrix", i);
    for (int j = 0; j < rank; j++) order[j] = j >= rank - 2 && adjoint[i] ? 2 * rank - 3 - j : j;
    if (!is_real) x = td_tflite_centered(graph, x, td_tflite_operand(call, i), TD_I32);
    operands[i] = graph->error ? x : td_transpose(graph, x, order);
  }
  if (!is_real) check_scale_axis(call, operands[1]->shape.rank - (adjoint[1] ? 2 : 1));
  td_value sums = td_matrix_product(graph, operands[0], operands[1]);
  return is_real ? sums : requantize_sums(call, sums, 0, TD_F32, "TWICE");
}

const td_tflite_op td_tflite_product_ops[] = {
    {"BATCH_MATMUL", 2, batch_matmul, quantized_product},
    {"CONV_2D", 2, convolution, quantized_product, "nn.conv2d"},
    {"CONV_3D", 2, convolution_3d, td_tflite_in_float, "nn.conv3d"},
    {"CONV_3D_TRANSPOSE", 3, transposed_convolution, td_tflite_in_float, "nn.conv3d_transpose"},
    {"DEPTHWISE_CONV_2D", 2, depthwise, quantized_product, "nn.conv2d"},
    {"FULLY_CONNECTED", 2, fully_connected, quantized_product, "nn.dense"},
    {"TRANSPOSE_CONV", 3, transposed_convolution, quantized_transposed_convolution,
     "nn.conv2d_transpose"},
    {"custom Convolution2DTransposeBias", 3, mediapipe_transposed_convolution, td_tflite_in_float,
     "nn.conv2d_transpose"},
    {0},
};
