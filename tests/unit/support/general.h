// Holds a general program against the evaluator, which is given the graph with fixed sizes.
#pragma once

#include "graph-runtime/program.h"
#include "tests/unit/support/algorithms.h"

// Below the highest level, `how` is not used.
td_program *td_compile_general(td_graph *graph, int opt_level, td_algorithm_case how);

typedef enum { TD_SERVED, TD_REFUSED, TD_NOT_COVERED, TD_VERDICTS } td_verdict;

// The program must give the same results, or refuse what the fixed graph holds an error for, unless
// it leaves the inputs to another program. `name` begins the message of a failure.
td_verdict td_check_binding(const td_program *program, td_graph_case fixed, double tolerance,
                            const char *name);
