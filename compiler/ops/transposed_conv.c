// Transposed convolutions: each input element spreads the kernel over the output.
#include <inttypes.h>

#include "compiler/ops/reduction.h"
#include "compiler/ops/window.h"

typedef struct {
  int rank;
  td_layout data, kernel; // the kernel's outer axis is I, the input channels
  td_window_axis axes[TD_MAX_WINDOW_RANK];
  int64_t group_inputs, group_outputs;
  td_dims shape;
} geometry;

static bool read_geometry(const td_op_call *call, geometry *out) {
  const td_te *x = call->inputs[0], *weights = call->inputs[1];
  int rank = call->op->variant;
  *out = (geometry){rank, .shape = td_extents(x)};
  if (td_rank(x) != rank + 2 || td_rank(weights) != rank + 2)
    return td_op_fail(call, "the input and the weight must have %d dimensions", rank + 2);
  if (!td_read_layout(call, "data_layout", "NC", rank, &out->data) ||
      !td_read_layout(call, "kernel_layout", "IO", rank, &out->kernel))
    return false;
  int64_t groups = td_attr_int(call, "groups", 1),
          channels = td_weight_extent(call, out->kernel.outer);
  if (!td_require_equal(td_extent(x, out->data.channel), channels))
    return td_op_fail(call, "weight expects %" PRId64 " channels, input has %s", channels,
                      td_size_format(td_extent(x, out->data.channel)).text);
  if (groups < 1 || groups > channels || channels % groups)
    return td_op_fail(call, "%" PRId64 " channels do not make %" PRId64 " groups", channels,
                      groups);
  out->group_inputs = channels / groups;
  out->group_outputs = td_weight_extent(call, out->kernel.channel);
  out->shape.dims[out->data.channel] = td_size_mul(out->group_outputs, groups);
  for (int i = 0; i < rank; i++) {
    td_window_axis *axis = &out->axes[i];
    *axis = td_read_window_axis(call, i, rank, td_weight_extent(call, out->kernel.spatial[i]),
                                td_extent(x, out->data.spatial[i]));
    if (axis->size > INT32_MAX || td_size_below(INT32_MAX, axis->input))
      return td_op_fail(call, "spatial axis %d is too long", i);
    td_size last_start = td_size_mul(td_size_sub(axis->input, 1), axis->stride),
            added = td_size_sub(td_window_width(call, "output_padding", i, rank),
                                td_size_add(axis->before, axis->after));
    out->shape.dims[out->data.spatial[i]] =
        td_size_add(td_size_add(last_start, td_window_reach(axis)), added);
  }
  return !call->ir->error;
}

static td_te *transposed_convolution(const td_op_call *call) {
  td_ir *ir = call->ir;
  geometry conv;
  if (!read_geometry(call, &conv)) return NULL;
  td_dtype type = td_attr_dtype(call, "out_dtype", td_type(call->inputs[0])),
           sum_type = td_accumulator_type(type);
  td_te *sums = td_compute_over(ir, "sums", conv.shape);
  td_expr in_data[TD_MAX_RANK], in_kernel[TD_MAX_RANK], reaches = td_number(ir, TD_BOOL, 1);
  for (int i = 0; i < conv.rank; i++) {
    const td_window_axis *axis = &conv.axes[i];
    td_expr tap = td_reduce_along(sums, "k", axis->size);
    td_expr spread = td_sub(ir, td_add_size(ir, sums->axes[conv.data.spatial[i]], axis->before),
                            td_muli(ir, tap, axis->dilation));
    reaches = td_and(ir, reaches, td_eq(ir, td_modi(ir, spread, axis->stride), td_index(ir, 0)));
    reaches =
        td_and(ir, reaches,
               td_between_sizes(ir, spread, TD_SIZE(0), td_size_mul(axis->input, axis->stride)));
    in_data[conv.data.spatial[i]] = td_divi(ir, spread, axis->stride);
    in_kernel[conv.kernel.spatial[i]] = tap;
  }
  td_expr output = sums->axes[conv.data.channel],
          first = td_muli(ir, td_divi(ir, output, conv.group_outputs), conv.group_inputs);
  in_data[conv.data.outer] = sums->axes[conv.data.outer];
  in_data[conv.data.channel] = in_kernel[conv.kernel.outer] =
      td_add(ir, first, td_reduce_along(sums, "c", conv.group_inputs));
  in_kernel[conv.kernel.channel] = td_modi(ir, output, conv.group_outputs);
  td_expr product = td_mul(ir, td_cast(ir, sum_type, td_at(call->inputs[0], in_data)),
                           td_cast(ir, sum_type, td_at(call->inputs[1], in_kernel)));
  td_define_reduction(sums, TD_ADD, td_guard(ir, reaches, product, td_number(ir, sum_type, 0)));
  return td_converted(sums, type);
}

const td_op td_transposed_conv_ops[] = {
    {"nn.conv1d_transpose", TD_ANCHOR, 2, 2, transposed_convolution, .variant = 1},
    {"nn.conv2d_transpose", TD_ANCHOR, 2, 2, transposed_convolution, .variant = 2},
    {"nn.conv3d_transpose", TD_ANCHOR, 2, 2, transposed_convolution, .variant = 3},
    {0},
};
