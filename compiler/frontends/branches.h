// A model's branches, whatever its format. Their results may be sequences.
#pragma once

#include "compiler/graph/control.h"

// A bool scalar, which is a literal if it is known.
td_value td_as_condition(td_graph *graph, td_value x);
bool td_is_known_condition(td_graph *graph, td_value condition, bool value);

// Computes a body whether or not it is `active`, and applies its requirements only if it is.
td_values td_trace_masked(td_graph *graph, td_value active, td_tracer tracer, td_values parameters);
// Between results that were both computed, and so must have one shape.
td_value td_choose(td_graph *graph, td_value condition, td_value then, td_value otherwise);

// A condition that is known picks its branch, and any other is left to the run. If the results
// differ in rank, the condition must follow from the inputs' shapes, and is assumed to be what is
// likely: true if `expects_true`, and otherwise what the sizes' hints make it. A graph with no
// steps computes both branches.
td_values td_import_branch(td_graph *graph, td_value condition, td_tracer then, td_tracer otherwise,
                           bool expects_true);
