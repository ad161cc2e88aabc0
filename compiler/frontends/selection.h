// Builders that find elements by their values, so that the data decides how many there are.
#pragma once

#include "compiler/graph/build.h"

// Where a vector of bools is true.
td_value td_true_positions(td_graph *graph, td_value mask);
// The coordinates, [rank, count], of row-major positions in a shape.
td_value td_coordinates_of(td_graph *graph, td_value positions, const td_dims *shape);

typedef struct {
  td_value firsts; // where each group of equal slices first appears
  td_value groups; // which of them each slice is in
  td_value sizes;
} td_distinct;
// The groups are in the order of their values, or else of their first appearance.
td_distinct td_find_distinct(td_graph *graph, td_value x, int axis, bool is_sorted);
