// Convolutions and matrix products. Algorithms read their operands through these functions, and
// so work for any layout of the weights.
#pragma once

#include "compiler/ops/window.h"

typedef struct {
  td_window window;
  td_te *input, *weights;
  td_layout kernel_layout;
  int64_t groups, group_inputs, group_outputs; // the last two are channels per group
  int64_t multiplier; // of a depthwise kernel stored as [channels, multiplier]; otherwise 1
  td_dtype result_type, sum_type;
  td_dims shape; // of the result
} td_conv;

// The number of spatial dimensions if `op` is a convolution, and otherwise 0.
int td_conv_rank(const td_op *op);
bool td_read_conv(const td_op_call *call, td_conv *out);
// `channel` counts within the group of `output`.
td_expr td_conv_weight(const td_conv *conv, td_expr output, td_expr channel, const td_expr *taps);
td_expr td_conv_input(const td_conv *conv, const td_te *padded, const td_expr *position,
                      td_expr output, td_expr channel, const td_expr *taps);

// result[batch, row, column] is the sum over depth of left * right. nn.dense has one batch, and
// all of its input's leading axes make the rows.
typedef struct {
  td_te *left, *right;
  bool is_dense, left_transposed, right_transposed;
  td_size batches, rows, columns, depth;
  td_dtype result_type, sum_type;
  td_dims shape; // of the result
} td_matmul;

bool td_is_matmul(const td_op *op);
bool td_read_matmul(const td_op_call *call, td_matmul *out);
td_expr td_matmul_left(const td_matmul *product, td_expr batch, td_expr row, td_expr depth);
td_expr td_matmul_right(const td_matmul *product, td_expr batch, td_expr depth, td_expr column);
// The result in its own shape and type, from sums laid out as [batch, row, column].
td_te *td_matmul_result(const td_matmul *product, const td_te *sums);
