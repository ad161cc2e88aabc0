// Rotary position embeddings, which three operators share.
#pragma once

#include "compiler/frontends/onnx/node.h"

typedef struct {
  td_value cosines, sines; // [batch, steps, pairs]
  bool is_interleaved;     // the two numbers of a pair are neighbours, and not `pairs` apart
} td_onnx_rotation;

// The rows at `positions`, [batch, steps], of the tables in input `cosines` and the next. It does
// not check the positions.
td_onnx_rotation td_onnx_rotation_at(const td_onnx_call *call, size_t cosines, td_value positions,
                                     bool is_interleaved);
// Requires that the table in input `cosines` has a row for each of them. If `may_count_back`, a
// negative one counts from its end.
void td_onnx_check_positions(const td_onnx_call *call, size_t cosines, td_value positions,
                             bool may_count_back);
// Rotates the first `count` features of each head of x, [batch, heads, steps, features].
td_value td_onnx_rotate(td_graph *graph, td_value x, td_size count, td_onnx_rotation rotation);
