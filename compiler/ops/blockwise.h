// nn.blockwise_dense(x, weights, scales[, zero_points]) is a dense layer whose weights are codes of
// a few bits, with a scale and a zero point for each block of the depth. docs/operators.md has the
// shapes and attributes.
#pragma once

#include "compiler/ops/product.h"

typedef struct {
  td_matmul product;
  td_te *scales, *zero_points; // the latter is NULL if all are the middle code
  int bits;
  int64_t blocks, block_size;
  bool quantizes_input;
} td_blockwise;

bool td_read_blockwise(const td_op_call *call, td_blockwise *out);
// A uint8.
td_expr td_blockwise_code(const td_blockwise *layer, td_expr column, td_expr block, td_expr place);
// These give the type of the sums.
td_expr td_blockwise_scale(const td_blockwise *layer, td_expr column, td_expr block);
td_expr td_blockwise_zero_point(const td_blockwise *layer, td_expr column, td_expr block);

// The input as 8-bit integers. Each block of each row has a scale of its own.
typedef struct {
  td_te *input;    // [row][block][place], as float32
  td_te *peaks;    // [row][block][1]: the bits of the largest magnitude
  td_te *scales;   // [row][block]
  td_te *integers; // [row][block][place]
} td_quantized_rows;

td_quantized_rows td_quantize_rows(const td_blockwise *layer, td_dtype integer_type);
