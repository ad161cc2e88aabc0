// Whether a GPU's outputs are those of the CPU, as nearly as right kernels can be expected to be.
#pragma once

#include "compiler/driver/compilation.h"
#include "compiler/driver/trial.h"

// Both runs have finished, on the same inputs. `bench` is the CPU's, and `imported` the graph
// before any pass.
td_status td_compare_with_cpu(const td_compilation *compilation, const td_bench *bench,
                              const td_graph *imported, const td_run *gpu, const td_run *cpu);
