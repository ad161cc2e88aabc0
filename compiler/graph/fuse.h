// Fusion: which operators share a kernel.
#pragma once

#include "compiler/graph/graph.h"

// With which other programs of the model. What differs among them may not decide a weight's layout.
typedef enum { TD_WITH_NONE, TD_WITH_OTHER_BATCHES, TD_WITH_OTHER_SHAPES } td_weight_sharing;

typedef struct td_group td_group;
typedef TD_LIST(td_group *) td_groups;

struct td_group {
  td_values nodes; // each after its inputs; only the last is read from outside
  td_value anchor; // if set, only elementwise nodes of its shape lie between it and the result
  td_weight_sharing shares_weights;
  // The rest is set where groups were merged. The nodes of those named here are among `nodes`.
  const td_group *producer; // the leading operator computes this, its first input, piece by piece
  td_groups parts; // these store their results in place, since the other nodes only move them
};

// Every operator that is not constant, in groups that are in an order of execution.
td_groups td_fuse_operators(const td_graph *graph, bool fuse);

// The operator that an algorithm is chosen for, or NULL.
td_value td_group_leader(const td_group *group);

static inline td_value td_group_result(const td_group *group) {
  return group->nodes.items[group->nodes.count - 1];
}
