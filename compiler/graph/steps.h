// Nodes that the run performs itself, so that they have no kernel and are never folded.
#pragma once

#include "compiler/graph/graph.h"

// A graph that a branch or a loop runs. It shares its symbols and constants with the outer graph.
typedef struct {
  td_graph graph;     // its inputs are what a loop carries, and then what it captures
  td_values captured; // the outer graph's values, as they were when it was traced
  size_t epoch;       // that begins with it
} td_body;

// The operator of one branch or loop, whose results are read through nodes of td_result_op.
//   A branch's inputs are its condition, and what each of its two bodies captures.
//   A loop's inputs are the first values of what it carries, and what its body captures. It runs
//   while the first of those is true, and they are also its results and its body's.
typedef struct {
  td_op op;
  bool is_loop;
  TD_LIST(td_body) bodies;
  td_values forms; // they have only the results' types and shapes
} td_control;

extern const td_op td_seed_op, td_append_op, td_extent_op, td_result_op;

bool td_is_step(td_value node);
// NULL unless it is a branch or a loop.
const td_control *td_control_of(td_value node);

// An int64 scalar that is different in each run, and in each pass through a loop's body. Two of
// them may be merged into one.
td_value td_fresh_seed(td_graph *graph);
// Joins them along the first axis, and does not copy the list each time that a loop adds to it. A
// list with no rows may have any other extents.
td_value td_append(td_graph *graph, td_value list, td_value rows);
// Binds `symbol`, which must be the latest, to the extent that `x` really has.
void td_bind_extent(td_graph *graph, td_size symbol, td_value x, int axis);

// Makes the node of a branch or a loop, whose `op` this sets.
td_value td_apply_control(td_graph *graph, td_control control, td_values inputs);
td_value td_result_of(td_graph *graph, td_value control, size_t index);

// Gives each branch and loop in the graph copies of its bodies, which `change` may change.
td_status td_change_bodies(td_graph *graph, td_status (*change)(td_graph *, const void *context),
                           const void *context);
