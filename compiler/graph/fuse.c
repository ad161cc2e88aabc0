// From the outputs backwards, a node joins the group of its users if they are all in one group and
// computing it there repeats no work.
//   before: conv2d | add | nn.relu | transpose | reshape
//   after:  conv2d, add, nn.relu | transpose, reshape
#include "compiler/graph/fuse.h"

#include "compiler/graph/steps.h"

// A node's formula is written out once for each different place at which its group reads it. Those
// multiply along a chain such as x = concatenate(x[1:], x[:1]), so they and their sum are limited.
enum { MAX_GROUP_NODES = 48, MAX_VIEWS = 8, MAX_GROUP_READS = 160 };

// Names for those places.
typedef struct {
  size_t count, ids[MAX_VIEWS];
} views;

typedef struct {
  td_group *group;
  bool follows_anchor; // it could be part of an anchor's kernel
  bool in_step;        // its elements correspond one to one with the group's result
  bool is_merged;      // it is read through a reshape that merges its free last axis with others
  views views;
  size_t group_reads; // of a group's result: the operands in the group's whole formula
} placement;

static placement *place_of(const td_map *places, td_value node) { return td_map_get(places, node); }

static bool passes_through(td_value user, td_value node) {
  return user->op->fusion == TD_ELEMENTWISE && td_dims_equal(&user->shape, &node->shape);
}

static bool follows_anchor(const td_map *places, const td_map *users, td_value node) {
  if (node->op->fusion == TD_ANCHOR) return true;
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value input = node->inputs.items[i];
    const placement *place = place_of(places, input);
    if (!place || !place->follows_anchor || !passes_through(node, input)) continue;
    const td_values *readers = td_map_get(users, input);
    bool all_elementwise = true;
    for (size_t j = 0; j < readers->count; j++)
      all_elementwise &= readers->items[j] && passes_through(readers->items[j], input);
    if (all_elementwise) return true;
  }
  return false;
}

static td_size row_length(td_value node) {
  for (int i = node->shape.rank; i-- > 0;)
    if (!td_size_is(node->shape.dims[i], 1)) return node->shape.dims[i];
  return TD_SIZE(1);
}

static bool reads_merged(td_value user, const placement *user_place, td_value node) {
  if (user_place->is_merged) return true;
  td_size row = row_length(node);
  return td_is_op(user, "reshape") && !td_size_is_fixed(row) &&
         !td_size_is(td_size_mod(row, row_length(user)), 0);
}

// Whether an element's position in memory is all that is needed to find its operands.
static bool ignores_axes(td_value node) {
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i];
    if (!passes_through(node, x) && !td_dims_are_single(&x->shape))
      return td_is_op(node, "reshape");
  }
  return true;
}

// Such as a decoder's cache, which would otherwise be copied whole for the one row that it gains.
static bool rearranges_list(td_value node) {
  while (td_is_op(node, "reshape") || td_is_op(node, "transpose")) node = node->inputs.items[0];
  return node->op == &td_append_op;
}

static bool can_compute_within(td_value node, const placement *place, td_value user,
                               const placement *user_place) {
  // Each lane would divide by a free extent, which costs far more than a pass over memory.
  if (reads_merged(user, user_place, node) && !ignores_axes(node)) return false;
  bool in_step = user_place->in_step && passes_through(user, node);
  if (node->op->fusion == TD_ANCHOR) return in_step && !user_place->group->anchor;
  if (node->op->fusion > TD_INJECTIVE || user->op->fusion > TD_REDUCTION) return false;
  // The cheapest place for what follows an anchor is the kernel of that anchor.
  if (place->follows_anchor || user->op->fusion == TD_ELEMENTWISE)
    return place->follows_anchor ? in_step : passes_through(user, node);
  return td_size_hint(td_dims_elements(&user->shape)) <=
             td_size_hint(td_dims_elements(&node->shape)) ||
         td_is_op(user, "concatenate") || td_is_op(user, "take") || rearranges_list(node);
}

// False if there are too many.
static bool add_views(views *all, const views *of_user, bool are_the_same, size_t *last_id) {
  for (size_t i = 0; i < of_user->count; i++) {
    size_t id = are_the_same ? of_user->ids[i] : ++*last_id, at = 0;
    while (at < all->count && all->ids[at] != id) at++;
    if (at == MAX_VIEWS) return false;
    if (at == all->count) all->ids[all->count++] = id;
  }
  return true;
}

static void choose_group(td_arena *arena, const td_map *places, td_value node,
                         const td_values *users, bool fuse, size_t *last_view) {
  placement *place = place_of(places, node);
  td_group *group = fuse && users->items[0] ? place_of(places, users->items[0])->group : NULL;
  place->in_step = true;
  for (size_t i = 0; group && i < users->count; i++) {
    td_value user = users->items[i];
    const placement *user_place = user ? place_of(places, user) : NULL;
    if (!user_place || user_place->group != group ||
        !can_compute_within(node, place, user, user_place) ||
        !add_views(&place->views, &user_place->views, passes_through(user, node), last_view))
      group = NULL;
    if (!group) break;
    place->in_step &= user_place->in_step && passes_through(user, node);
    place->is_merged |= reads_merged(user, user_place, node);
  }
  placement *result = group ? place_of(places, group->nodes.items[0]) : place;
  // A wide join has room for its parts, which would otherwise each be a kernel.
  if (!group || group->nodes.count >= MAX_GROUP_NODES + users->items[0]->inputs.count - 1 ||
      result->group_reads + place->views.count * node->inputs.count > MAX_GROUP_READS) {
    group = TD_NEW(arena, td_group);
    place->in_step = true;
    place->is_merged = false;
    place->views = (views){1};
    result = place;
  }
  result->group_reads += place->views.count * node->inputs.count;
  if (node->op->fusion == TD_ANCHOR) group->anchor = node;
  place->group = group;
  TD_PUSH(arena, &group->nodes, node);
}

static void reverse(td_values *nodes) {
  for (size_t i = 0, j = nodes->count - 1; i < j; i++, j--) {
    td_value first = nodes->items[i];
    nodes->items[i] = nodes->items[j];
    nodes->items[j] = first;
  }
}

td_value td_group_leader(const td_group *group) {
  td_value result = td_group_result(group);
  return group->anchor ? group->anchor : result->op->fusion >= TD_REDUCTION ? result : NULL;
}

td_groups td_fuse_operators(const td_graph *graph, bool fuse) {
  td_arena *arena = graph->arena;
  td_values order = td_graph_order(graph), operators = {0};
  td_map users = td_graph_users(graph, &order), places = {0};
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i];
    if (!node->op || node->is_constant) continue;
    placement place = {.follows_anchor = follows_anchor(&places, &users, node)};
    td_map_put(arena, &places, node, td_arena_copy(arena, &place, sizeof place));
    TD_PUSH(arena, &operators, node);
  }
  for (size_t i = operators.count, last_view = 0; i-- > 0;)
    choose_group(arena, &places, operators.items[i], td_map_get(&users, operators.items[i]), fuse,
                 &last_view);

  td_groups groups = {0};
  for (size_t i = 0; i < operators.count; i++) {
    td_group *group = place_of(&places, operators.items[i])->group;
    if (group->nodes.items[0] != operators.items[i]) continue;
    reverse(&group->nodes);
    TD_PUSH(arena, &groups, group);
  }
  return groups;
}
