// Builders that make positions in a tensor, or move elements by them. Several formats have these.
#pragma once

#include "compiler/graph/build.h"

// 0, 1, 2 and so on, shaped to broadcast along `axis`: as int64 for x, and as float64.
td_value td_positions_along(td_graph *graph, td_value x, int axis);
td_value td_real_positions(td_graph *graph, td_size count, int axis, int rank);
// Which diagonal each element of the last two axes is on.
td_value td_diagonals_of(td_graph *graph, td_value x);
// Python's range, of three numbers. It is empty if a step that only the run knows is 0. Steps
// between reals are counted in `precision`, which decides whether 0.1 fits into 0.3 three times or
// four.
td_value td_range(td_graph *graph, td_value start, td_value limit, td_value step,
                  td_dtype precision);
// Whether low <= x <= high.
td_value td_between(td_graph *graph, td_value x, td_size low, td_size high);
// A bool tensor with a new `axis`, true where the position along it is the index.
td_value td_one_hot(td_graph *graph, td_value indices, td_size depth, int axis);

// What is at one position along an axis, without that axis.
td_value td_item_along(td_graph *graph, td_value x, int axis, td_size position);
// The first `count` positions of a stable sort, as int64.
td_value td_sorted_positions(td_graph *graph, td_value x, int axis, td_size count, bool ascending);
// NumPy's take_along_axis.
td_value td_gather_along(td_graph *graph, td_value x, td_value indices, int axis);
// Reverses the first `lengths` steps of each sequence.
td_value td_reverse_sequences(td_graph *graph, td_value x, td_value lengths, int time_axis,
                              int batch_axis);
