// The pass "fuse": which operators share a kernel. Plans and every listing get their groups here.
#pragma once

#include "compiler/graph/passes/pipeline.h"

// In an order of execution. Each becomes one node of the plan.
td_groups td_group_kernels(const td_graph *graph, const td_pass_options *options);
// Those of the bodies of its branches and loops too, without the nodes that the run performs.
td_groups td_all_kernels(const td_graph *graph, const td_pass_options *options);

// Without algorithms, every operator gets its reference definition and the generic schedule.
static inline bool td_uses_algorithms(const td_pass_options *options) {
  return options->opt_level >= 2;
}
// A lone reshape, which needs no code.
static inline bool td_is_view(const td_group *group) {
  return group->nodes.count == 1 && td_is_op(group->nodes.items[0], "reshape");
}
// "conv1: nn.conv2d + add + nn.relu"
const char *td_group_label(td_arena *arena, const td_group *group);
