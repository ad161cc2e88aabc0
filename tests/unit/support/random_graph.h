// Small random graphs, made of the motifs that the passes look for. Every step keeps its values
// near 1 and is continuous in them, so that rounding cannot grow into a false mismatch.
#pragma once

#include "tests/unit/support/random_motifs.h"

// The same seed gives the same graph.
td_graph_case td_random_graph(uint64_t seed);

typedef struct {
  uint64_t seed;
  td_graph *graph;
  td_shape usual; // of each input; the graph takes it
  bool is_free[TD_MAX_RANK];
  int input_count;
  TD_LIST(uint64_t) steps; // their seeds
  td_ints decisions;
} td_general_case;

// One with free dimensions, and sometimes with sizes that the data decides.
td_general_case td_random_general_graph(uint64_t seed);
// The same graph with fixed sizes, which holds an error if it cannot take them. Binding 0 is the
// usual shape, 1 has ones and 2 has a zero. The rest are random.
td_graph_case td_bind_random_graph(const td_general_case *general, int binding);
