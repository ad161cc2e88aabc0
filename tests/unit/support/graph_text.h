// Graphs written as text, so that a test case is one row:
//   y = nn.conv2d(input(1,4,8,8), weights(6,4,3,3), padding=[1,1]); add(y, nn.relu(y))
// A statement without a name is an output, and a bare number is a float32 scalar. input() and
// weights() take a shape, and dtype= unless it is float32.
//
// An input's dimension may be n, m or k, which from then on is also an int64 scalar. An item of an
// attribute may be such a scalar, or be computed, as in end=subtract(n,1); numbers are int64 there.
#pragma once

#include "tests/unit/support/kernels.h"

td_graph *td_test_graph(const char *text);

typedef struct {
  int64_t n, m, k;
} td_text_sizes;

// Each use of a letter in an input is a symbol of its own. The letters that occur are set to 1.
td_graph *td_general_test_graph(const char *text, td_text_sizes *used);
// The graph holds an error if it cannot take these sizes.
td_graph_case td_bind_test_graph(const char *text, td_text_sizes sizes);

// A test tensor for each of the graph's inputs.
const td_tensor *td_test_graph_inputs(const td_graph *graph);
const char *td_test_graph_text(const td_graph *graph);
