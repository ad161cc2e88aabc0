// Keras has each round of a loop rebuild its whole result around one new row, which would take
// quadratic time. So the rows are collected, and the result is built once.
//   before: for i in 0, 1, ... { all = concatenate(all[:i], row, all[i + 1:]) }
//   after:  for i in 0, 1, ... { append(rows, row) }  all = concatenate(rows, all[len(rows):])
#pragma once

#include "compiler/graph/build.h"

typedef struct {
  size_t index; // among the carried values
  td_value row;
} td_row_write;
typedef TD_LIST(td_row_write) td_row_writes;

// Within the scope of a body, which was given `carried`. Its `results` are the condition, the next
// values and then any others.
td_row_writes td_find_row_writes(td_graph *graph, td_values initial, td_values carried,
                                 td_values results);
// `rows` is the stack of a write's rows.
td_value td_with_first_rows(td_graph *graph, td_value all, td_value rows);
