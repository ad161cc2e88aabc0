#include "compiler/driver/grouping.h"

#include "base/text.h"
#include "compiler/graph/steps.h"
#include "compiler/schedules/merge.h"

td_groups td_group_kernels(const td_graph *graph, const td_pass_options *options) {
  bool fuses = td_is_pass_on(options, "fuse");
  td_groups groups = td_fuse_operators(graph, fuses);
  td_weight_sharing shares_weights = !td_shares_weights(graph, options) ? TD_WITH_NONE
                                     : options->frees_only_batch        ? TD_WITH_OTHER_BATCHES
                                                                        : TD_WITH_OTHER_SHAPES;
  for (size_t i = 0; i < groups.count; i++) groups.items[i]->shares_weights = shares_weights;
  return fuses && td_uses_algorithms(options) && options->target
             ? td_merge_groups(graph, groups, options->target)
             : groups;
}

static void add_kernels(const td_graph *graph, const td_pass_options *options, td_groups *all) {
  td_groups groups = td_group_kernels(graph, options);
  td_pass_options inner = td_options_for_bodies(graph, options);
  for (size_t i = 0; i < groups.count; i++) {
    td_value result = td_group_result(groups.items[i]);
    const td_control *control = td_control_of(result);
    if (!td_is_step(result)) TD_PUSH(graph->arena, all, groups.items[i]);
    for (size_t j = 0; control && j < control->bodies.count; j++)
      add_kernels(&control->bodies.items[j].graph, &inner, all);
  }
}

td_groups td_all_kernels(const td_graph *graph, const td_pass_options *options) {
  td_groups all = {0};
  add_kernels(graph, options, &all);
  return all;
}

const char *td_group_label(td_arena *arena, const td_group *group) {
  td_value lead = group->anchor ? group->anchor : td_group_result(group);
  td_text label = {0};
  if (lead->name && *lead->name) td_text_printf(&label, "%s: ", lead->name);
  for (size_t i = 0; i < group->nodes.count; i++)
    td_text_printf(&label, "%s%s", i ? " + " : "", group->nodes.items[i]->op->name);
  return td_arena_adopt(arena, label.data);
}
