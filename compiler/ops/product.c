#include "compiler/ops/product.h"

#include <inttypes.h>

#include "compiler/ops/reduction.h"

enum { DENSE, BATCHED };

static bool read_types(const td_op_call *call, td_dtype *result, td_dtype *sum) {
  td_dtype left = td_type(call->inputs[0]), right = td_type(call->inputs[1]);
  *result = td_attr_dtype(call, "out_dtype", left);
  *sum = td_accumulator_type(*result);
  if (td_dtype_equal(left, right) || td_find_attr(&call->attrs, "out_dtype"))
    return !call->ir->error;
  return td_op_fail(call, "operands are of different types, %s and %s", td_dtype_name(left),
                    td_dtype_name(right));
}

// An input whose channels are not fixed must have as many as the weight reads.
static int64_t input_channels(const td_op_call *call, const td_conv *conv, int64_t outputs) {
  td_size given = td_extent(conv->input, conv->window.layout.channel),
          read = td_size_mul(conv->groups, conv->group_inputs);
  if (td_size_is_fixed(given)) return td_size_value(given);
  bool may_have_multiplier = conv->groups > 1 && outputs == conv->groups && conv->group_inputs > 1;
  if (td_guard_sizes(TD_GUARD_EQUAL, given, read, may_have_multiplier)) return td_size_value(read);
  return td_op_fixed(call, "the number of channels", given);
}

bool td_read_conv(const td_op_call *call, td_conv *out) {
  int rank = call->op->variant;
  *out = (td_conv){.input = call->inputs[0],
                   .weights = call->inputs[1],
                   .groups = td_attr_int(call, "groups", 1),
                   .multiplier = 1};
  if (td_rank(out->weights) != rank + 2)
    return td_op_fail(call, "the weight has %d dimensions, not %d", td_rank(out->weights),
                      rank + 2);
  if (!td_read_layout(call, "kernel_layout", "OI", rank, &out->kernel_layout)) return false;
  int64_t sizes[TD_MAX_WINDOW_RANK];
  for (int i = 0; i < rank; i++) sizes[i] = td_weight_extent(call, out->kernel_layout.spatial[i]);
  if (!td_read_window(call, "data_layout", rank, sizes, &out->window)) return false;

  out->group_inputs = td_weight_extent(call, out->kernel_layout.channel);
  int64_t outputs = td_weight_extent(call, out->kernel_layout.outer),
          channels = input_channels(call, out, outputs);
  if (out->groups > 1 && out->groups == channels && outputs == channels && out->group_inputs > 1) {
    out->multiplier = out->group_inputs;
    out->group_inputs = 1;
    outputs *= out->multiplier;
  }
  if (out->groups < 1 || outputs % out->groups || channels % out->groups)
    return td_op_fail(call,
                      "%" PRId64 " inputs and %" PRId64 " outputs do not make %" PRId64 " groups",
                      channels, outputs, out->groups);
  if (channels / out->groups != out->group_inputs)
    return td_op_fail(call, "weight expects %" PRId64 " channels, input has %" PRId64 "%s",
                      out->group_inputs, channels / out->groups,
                      out->groups > 1 ? " per group" : "");
  out->group_outputs = outputs / out->groups;
  out->shape = td_window_output_shape(&out->window, out->input, outputs);
  return read_types(call, &out->result_type, &out->sum_type);
}

td_expr td_conv_weight(const td_conv *conv, td_expr output, td_expr channel, const td_expr *taps) {
  td_ir *ir = conv->weights->ir;
  td_expr indices[TD_MAX_RANK];
  indices[conv->kernel_layout.outer] = td_divi(ir, output, conv->multiplier);
  indices[conv->kernel_layout.channel] = td_add(ir, channel, td_modi(ir, output, conv->multiplier));
  for (int i = 0; i < conv->window.rank; i++) indices[conv->kernel_layout.spatial[i]] = taps[i];
  return td_cast(ir, conv->sum_type, td_at(conv->weights, indices));
}

td_expr td_conv_input(const td_conv *conv, const td_te *padded, const td_expr *position,
                      td_expr output, td_expr channel, const td_expr *taps) {
  td_ir *ir = padded->ir;
  if (conv->groups > 1)
    channel = td_add(ir, td_muli(ir, td_divi(ir, output, conv->group_outputs), conv->group_inputs),
                     channel);
  return td_cast(ir, conv->sum_type, td_window_at(&conv->window, padded, position, channel, taps));
}

static td_te *convolution(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_conv conv;
  if (!td_read_conv(call, &conv)) return NULL;
  td_te *padded =
      td_pad_for_window(&conv.window, conv.input, td_number(ir, td_type(conv.input), 0));
  td_te *sums = td_compute_over(ir, "sums", conv.shape);
  td_expr taps[TD_MAX_WINDOW_RANK], output = sums->axes[conv.window.layout.channel];
  td_add_window_axes(&conv.window, sums, taps);
  td_expr channel = td_reduce_along(sums, "c", conv.group_inputs);
  td_expr x = td_conv_input(&conv, padded, sums->axes, output, channel, taps);
  td_define_reduction(sums, TD_ADD, td_mul(ir, x, td_conv_weight(&conv, output, channel, taps)));
  return td_converted(sums, conv.result_type);
}

static bool read_dense(const td_op_call *call, td_matmul *out) {
  td_dims rows = out->shape = td_extents(out->left);
  if (rows.rank < 1 || td_rank(out->right) != 2)
    return td_op_fail(call, "the weight must be a matrix, and the input at least a vector");
  out->depth = rows.dims[--rows.rank];
  out->batches = TD_SIZE(1);
  out->rows = td_dims_elements(&rows);
  out->shape.dims[rows.rank] = out->columns = td_extent(out->right, 0);
  out->right_transposed = true;
  return true;
}

static bool read_batched(const td_op_call *call, td_matmul *out) {
  if (td_rank(out->left) != 3 || td_rank(out->right) != 3)
    return td_op_fail(call, "both inputs must have 3 dimensions");
  out->left_transposed = td_attr_int(call, "transpose_a", 0);
  out->right_transposed = td_attr_int(call, "transpose_b", 0);
  td_dims batches;
  if (!td_broadcast_dims(&TD_DIMS(td_extent(out->left, 0)), &TD_DIMS(td_extent(out->right, 0)),
                         &batches))
    return td_op_fail(call, "the batch sizes differ");
  out->batches = batches.dims[0];
  out->rows = td_extent(out->left, out->left_transposed ? 2 : 1);
  out->depth = td_extent(out->left, out->left_transposed ? 1 : 2);
  out->columns = td_extent(out->right, out->right_transposed ? 1 : 2);
  out->shape = TD_DIMS(out->batches, out->rows, out->columns);
  return true;
}

bool td_read_matmul(const td_op_call *call, td_matmul *out) {
  *out = (td_matmul){call->inputs[0], call->inputs[1], call->op->variant == DENSE};
  if (!(out->is_dense ? read_dense : read_batched)(call, out)) return false;
  td_size depth = td_extent(out->right, td_rank(out->right) - (out->right_transposed ? 1 : 2));
  if (!td_require_same(&out->depth, depth))
    return td_op_fail(call, "weight expects %s features, input has %s", td_size_format(depth).text,
                      td_size_format(out->depth).text);
  return read_types(call, &out->result_type, &out->sum_type);
}

td_expr td_matmul_left(const td_matmul *product, td_expr batch, td_expr row, td_expr depth) {
  const td_te *left = product->left;
  td_expr indices[TD_MAX_RANK] = {batch, product->left_transposed ? depth : row,
                                  product->left_transposed ? row : depth};
  if (product->is_dense) {
    td_unflatten_index(left->ir, row, td_rank(left) - 1, product->shape.dims, indices);
    indices[td_rank(left) - 1] = depth;
  }
  return td_cast(left->ir, product->sum_type, td_at_broadcast(left, td_rank(left), indices));
}

td_expr td_matmul_right(const td_matmul *product, td_expr batch, td_expr depth, td_expr column) {
  td_expr indices[] = {batch, product->right_transposed ? column : depth,
                       product->right_transposed ? depth : column};
  return td_cast(product->right->ir, product->sum_type,
                 td_at_broadcast(product->right, 3, indices));
}

td_te *td_matmul_result(const td_matmul *product, const td_te *sums) {
  td_ir *ir = sums->ir;
  td_te *out = td_compute_over(ir, "product", product->shape);
  int last = product->shape.rank - 1;
  td_expr batch = product->is_dense ? td_index(ir, 0) : out->axes[0];
  td_expr row =
      product->is_dense ? td_flatten_index(ir, last, product->shape.dims, out->axes) : out->axes[1];
  return td_define(out,
                   td_cast(ir, product->result_type, TD_AT(sums, batch, row, out->axes[last])));
}

static td_te *matmul(const td_op_call *call) {
  td_matmul product;
  if (!td_read_matmul(call, &product)) return NULL;
  td_te *sums =
      td_compute_over(call->ir, "sums", TD_DIMS(product.batches, product.rows, product.columns));
  td_expr depth = td_reduce_along(sums, "k", product.depth),
          left = td_matmul_left(&product, sums->axes[0], sums->axes[1], depth);
  td_define_reduction(
      sums, TD_ADD,
      td_mul(call->ir, left, td_matmul_right(&product, sums->axes[0], depth, sums->axes[2])));
  return td_matmul_result(&product, sums);
}

int td_conv_rank(const td_op *op) { return op->define == convolution ? op->variant : 0; }
bool td_is_matmul(const td_op *op) { return op->define == matmul; }

const td_op td_product_ops[] = {
    {"nn.conv1d", TD_ANCHOR, 2, 2, convolution, .variant = 1},
    {"nn.conv2d", TD_ANCHOR, 2, 2, convolution, .variant = 2},
    {"nn.conv3d", TD_ANCHOR, 2, 2, convolution, .variant = 3},
    {"nn.dense", TD_ANCHOR, 2, 2, matmul, .variant = DENSE},
    {"nn.batch_matmul", TD_ANCHOR, 2, 2, matmul, .variant = BATCHED},
    {0},
};
