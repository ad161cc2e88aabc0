// The elementwise operators behind a product or an addition, read as one rising function of each
// channel's sum: a bias, perhaps a fixed-point scale, and then additions, shifts and clamps.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedules/vta/staircase.h"

typedef struct {
  td_expr_kind operation;
  const int64_t *values;
} td_vta_link;

typedef struct {
  int64_t channels;
  const int64_t *bias;
  const td_vta_scale *scales; // NULL if there is no requantisation
  TD_LIST(td_vta_link) links; // they end with the step from uint8 to int8, where it is needed
  td_value last;              // the node whose value the chain gives
} td_vta_chain;

// Where a chain starts.
typedef struct {
  td_graph *graph;
  const td_map *users;
  td_value node;
  int channel_axis;
  int64_t channels;          // 1 if all channels must be treated alike
  const td_interval *ranges; // of the node's values, in each channel
} td_vta_chain_start;

// Follows the graph for as long as it can, and then back to the last result of 8 bits. Sums
// that become reals stay whole.
td_status td_vta_read_chain(td_arena *arena, const td_vta_chain_start *start, td_vta_chain *out);
// `biased` includes the bias.
int64_t td_vta_chain_value(const td_vta_chain *chain, int64_t channel, int64_t biased);
// The chain's steps, over a range of inputs that include the bias.
td_vta_staircase td_vta_chain_staircase(td_arena *arena, const td_vta_chain *chain, int64_t channel,
                                        td_interval biased);

// The elements of a constant that has `count` of them, or one that is repeated. Otherwise NULL.
const double *td_vta_read_numbers(td_arena *arena, td_graph *graph, td_value constant,
                                  int64_t count);
// How a quantised operator rounds. Fails if it computes in floating point.
td_status td_vta_read_rounding(const td_op_call *call, td_rounding *out);
