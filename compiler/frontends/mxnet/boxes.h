// Rows that hold boxes, as [batch, boxes, columns].
#pragma once

#include "compiler/frontends/mxnet/operators.h"

td_value td_mxnet_columns(const td_relay_call *call, td_value rows, int64_t first, int64_t count);
// [batch, boxes]
td_value td_mxnet_column(const td_relay_call *call, td_value rows, int64_t index);
// Positions are [batch, count], and -1 is the last row.
td_value td_mxnet_rows_at(td_graph *graph, td_value rows, td_value positions);

// Two corners, or a centre and a size. Each is [batch, boxes, 2].
typedef struct {
  td_value first, second;
} td_mxnet_box;

td_mxnet_box td_mxnet_box_at(const td_relay_call *call, td_value rows, int64_t first);
td_value td_mxnet_box_columns(td_graph *graph, td_mxnet_box box);
td_mxnet_box td_mxnet_to_corners(td_graph *graph, td_mxnet_box box);
td_mxnet_box td_mxnet_to_centre(td_graph *graph, td_mxnet_box box);

// A vector in the type of the first operand.
td_value td_mxnet_vector(const td_relay_call *call, size_t count, const double *items);

typedef struct {
  bool anchors_are_corners;
  const double *deviations; // one for each column of the changes
  double most_growth;       // no limit unless it is positive
} td_mxnet_coding;

// The corners of anchors that have been moved and stretched.
td_value td_mxnet_decode_boxes(const td_relay_call *call, td_value changes, td_value anchors,
                               td_mxnet_coding coding);
// [batch, boxes]: the positions of the survivors, by falling score, and then -1. A score of
// -infinity never survives. With `classes`, a box suppresses only those of its own.
td_value td_mxnet_survivors(td_graph *graph, td_mxnet_box corners, td_value scores,
                            td_value classes, double most_overlap);
