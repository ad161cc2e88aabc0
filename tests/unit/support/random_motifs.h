// The steps that random graphs are made of.
#pragma once

#include "compiler/graph/size_values.h"
#include "tests/unit/support/kernels.h"

// A graph with free dimensions is built once more for each shape that it is tried at. So whatever
// a motif decides by looking at sizes is noted the first time, and read back after that.
typedef struct {
  td_graph *graph;
  uint64_t state;
  td_values values;
  bool is_general;
  const td_tensor *inputs; // only where sizes are fixed
  td_ints decisions;
  size_t next_decision;
} td_generator;

// Fails the graph if the motif that it draws does not fit `x`.
td_value td_random_motif(td_generator *self, td_value x);
td_tensor td_random_reals(uint64_t *state, td_shape shape, double low, double high);
