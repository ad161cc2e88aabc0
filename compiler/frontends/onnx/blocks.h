// Weights that are quantised in blocks. They stay packed: a product reads them as they are, and
// a table is decoded only after its rows are picked.
#pragma once

#include "compiler/frontends/onnx/node.h"

typedef struct td_onnx_blocks {
  td_value codes; // of int8 or uint8, or if `is_packed`, bytes of several unsigned codes
  bool is_packed; // along the last axis, low bits first
  int bits;
  int axis; // that the blocks lie along
  int64_t size;
  td_value scales, zero_points; // one for each block; NULL zero points are the middle of the range
} td_onnx_blocks;

// The first `count` codes along the last axis, as uint8.
td_value td_onnx_unpack(td_graph *graph, td_value bytes, int bits, td_size count);
// False after a failure, unless there is a scale and a zero point for each block.
bool td_onnx_check_blocks(td_graph *graph, const td_onnx_blocks *blocks);
// NumPy's take, of the decoded weights.
td_value td_onnx_take_from_blocks(td_graph *graph, td_onnx_blocks blocks, td_value indices,
                                  int axis);
// x, [..., depth], times each row of a matrix whose blocks lie along the rows.
td_value td_onnx_dense_of_blocks(td_graph *graph, td_value x, td_onnx_blocks blocks,
                                 bool quantize_input);
// The same for `weights`, [rows, depth]. NULL unless DequantizeLinear made them of such blocks.
td_value td_onnx_dense_if_blocks(const td_onnx_call *call, td_value x, td_value weights);
