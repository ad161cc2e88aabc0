// What is known of each element of a small integer tensor. See size_values.h.
#pragma once

#include "compiler/graph/graph.h"

enum { TD_MAX_FOLLOWED_ELEMENTS = 32 };

typedef struct td_element {
  bool is_known;
  td_size size;
  // If it is not: the element of an earlier value that it is a copy of, or NULL.
  td_value source;
  int64_t position;
} td_element;

// One for each element of `result`, which is the node's definition. NULL if it has none to follow.
const td_element *td_follow_elements(td_graph *graph, td_value node, const td_op_call *call,
                                     const td_te *result);
// With a source, unless it is known.
td_element td_element_of(td_value x, int64_t position);
// A literal or a "sizes" node in its place, if all of its elements are known.
td_value td_fold_to_sizes(td_graph *graph, td_value node);
