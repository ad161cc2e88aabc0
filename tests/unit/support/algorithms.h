// Runs a graph through the CPU's algorithms, against the evaluator.
#pragma once

#include "compiler/driver/kernel_cache.h"
#include "tests/unit/support/kernels.h"

typedef struct {
  int index;             // of the case: chooses the vector width, and whether knobs turn at random
  double tolerance;      // for reals
  const char *algorithm; // if set, it must have been chosen
} td_algorithm_case;

// Every knob at a random value in its range.
const td_records *td_random_records(uint64_t *seed, const td_tunables *tunables);

// Runs all the passes.
td_bundle td_bundle_with_algorithms(td_graph *graph, td_algorithm_case how);
void td_assert_algorithms_are_right(td_graph *graph, const td_tensor *inputs,
                                    td_algorithm_case how);
