// A group takes in the groups that only it reads, so that their results are never written out, or
// are read again while they are in cache.
//   before: transpose | conv2d, relu | max_pool2d | conv2d | conv2d | concatenate
//   after:  transpose, conv2d, relu, max_pool2d | conv2d, conv2d, concatenate
#include "compiler/schedules/merge.h"

#include "compiler/graph/constants.h"
#include "compiler/schedules/algorithm.h"
#include "compiler/schedules/in_place.h"

// Each part's code is compiled again wherever it differs in its place.
enum { MAX_PARTS = 8 };

typedef struct {
  td_arena *arena;
  const td_target *target;
  td_map users;
  td_map group_of; // by result, for the groups that are still on their own
} merger;

// The group that computes `value`, if nothing else needs it.
static td_group *sole_source(const merger *self, td_value value) {
  const td_values *users = td_map_get(&self->users, value);
  return users && users->count == 1 ? td_map_get(&self->group_of, value) : NULL;
}

static void take_in(merger *self, td_group *group, const td_group *source) {
  td_values nodes = {0};
  for (size_t i = 0; i < source->nodes.count; i++)
    TD_PUSH(self->arena, &nodes, source->nodes.items[i]);
  for (size_t i = 0; i < group->nodes.count; i++)
    TD_PUSH(self->arena, &nodes, group->nodes.items[i]);
  group->nodes = nodes;
  td_map_put(self->arena, &self->group_of, td_group_result(source), NULL);
}

// As the node's algorithm would define it with nothing merged. `algorithm` is NULL if it has none.
static td_kernel_site try_out(const merger *self, td_ir *ir, const td_group *group) {
  td_value node = td_group_leader(group);
  td_op_call call = td_call_of(ir, node);
  // An algorithm may depend on a constant's value, such as that an int32 zero point fits a byte.
  for (size_t i = 0; i < call.count; i++)
    if (node->inputs.items[i]->is_constant && node->inputs.items[i]->shape.rank <= 1)
      td_status_free(td_express_constant(ir, node->inputs.items[i], &(td_map){0}, &call.inputs[i]));
  td_kernel_site site = {td_arena_copy(&ir->arena, &call, sizeof call), self->target,
                         .shares_weights = group->shares_weights};
  if (!td_dims_are_empty(&node->shape)) td_define_with_algorithm(&site);
  return site;
}

static bool can_merge(const merger *self, const td_kernel_site *site, size_t input,
                      const td_group *source) {
  const td_algorithm *own = site->algorithm;
  if (!td_group_leader(source))
    return own->computes_input && own->computes_input(site, input, source);
  if (input || source->producer || !own->takes_pieces || !own->takes_pieces(site)) return false;
  td_kernel_site producer = try_out(self, site->call->ir, source);
  return producer.algorithm && producer.algorithm->gives_pieces &&
         producer.algorithm->gives_pieces(&producer);
}

static void merge_into_leader(merger *self, td_group *group) {
  td_value leader = td_group_leader(group);
  td_ir ir = {0};
  td_kernel_site site = try_out(self, &ir, group);
  for (size_t i = 0; site.algorithm && i < leader->inputs.count; i++) {
    const td_group *source = sole_source(self, leader->inputs.items[i]);
    if (!source || source->parts.count || !can_merge(self, &site, i, source)) continue;
    take_in(self, group, source);
    if (td_group_leader(source)) group->producer = source;
  }
  td_ir_release(&ir);
}

// Such as the rounding of a layer norm's result.
static void merge_as_epilogue(merger *self, td_group *group) {
  td_value node = group->nodes.items[0];
  td_group *source = node->inputs.count == 1 ? sole_source(self, node->inputs.items[0]) : NULL;
  td_value leader = source && !source->anchor ? td_group_leader(source) : NULL;
  if (!leader || group->nodes.count > 1 || !td_is_elementwise(node)) return;
  td_ir ir = {0};
  const td_algorithm *algorithm = try_out(self, &ir, source).algorithm;
  td_ir_release(&ir);
  if (!algorithm || !algorithm->takes_epilogue) return;
  take_in(self, group, source);
  group->anchor = leader;
}

static bool only_moves(const merger *self, const td_group *group) {
  for (size_t i = 0; i < group->nodes.count; i++) {
    td_value node = group->nodes.items[i];
    const td_values *users = td_map_get(&self->users, node);
    if (!td_moves_whole_rows(node) || (node != td_group_result(group) && users->count > 1))
      return false;
  }
  // A lone reshape is no kernel at all.
  return group->nodes.count > 1 || !td_is_op(group->nodes.items[0], "reshape");
}

static void merge_parts(merger *self, td_group *group) {
  td_routes routes = td_find_routes(self->arena, group);
  for (size_t i = 0; i < routes.count && routes.count <= MAX_PARTS; i++) {
    td_group *source = sole_source(self, routes.items[i].value);
    if (!source || !source->anchor) continue;
    take_in(self, group, source);
    TD_PUSH(self->arena, &group->parts, source);
  }
}

td_groups td_merge_groups(const td_graph *graph, td_groups groups, const td_target *target) {
  td_values order = td_graph_order(graph);
  merger self = {graph->arena, target, td_graph_users(graph, &order)};
  for (size_t i = 0; i < groups.count; i++) {
    td_group *group = groups.items[i];
    if (td_group_leader(group)) merge_into_leader(&self, group);
    else if (only_moves(&self, group)) merge_parts(&self, group);
    else merge_as_epilogue(&self, group);
    td_map_put(self.arena, &self.group_of, td_group_result(group), group);
  }
  td_groups kept = {0};
  for (size_t i = 0; i < groups.count; i++)
    if (td_map_get(&self.group_of, td_group_result(groups.items[i])))
      TD_PUSH(self.arena, &kept, groups.items[i]);
  return kept;
}
