#include "compiler/schedules/in_place.h"

#include <string.h>

#include "compiler/graph/build.h"
#include "compiler/loops/rewrite.h"

static td_size row_length(td_value value) {
  return value->shape.rank ? value->shape.dims[value->shape.rank - 1] : TD_SIZE(1);
}

bool td_moves_whole_rows(td_value node) {
  if (!node->shape.rank || td_dims_are_empty(&node->shape)) return false;
  if (td_is_op(node, "reshape"))
    return td_size_is_fixed(row_length(node)) &&
           td_size_is(td_size_mod(row_length(node), row_length(node->inputs.items[0])), 0);
  if (!td_is_op(node, "transpose")) return td_is_op(node, "concatenate");
  int64_t order[TD_MAX_RANK];
  td_transpose_order(node, order);
  return order[node->shape.rank - 1] == node->shape.rank - 1;
}

static void follow(td_arena *arena, const td_group *group, td_route route, td_routes *out) {
  bool is_moved = false;
  for (size_t i = 0; i < group->nodes.count; i++) is_moved |= group->nodes.items[i] == route.value;
  for (size_t i = 0; i < group->parts.count; i++)
    if (td_group_result(group->parts.items[i]) == route.value) route.part = group->parts.items[i];
  if (route.part || !is_moved) {
    if (!td_dims_are_empty(&route.value->shape)) TD_PUSH(arena, out, route);
    return;
  }
  for (size_t i = 0; i < route.value->inputs.count; i++) {
    td_move *move = td_arena_copy(arena, &(td_move){route.value, i, route.first}, sizeof *move);
    follow(arena, group, (td_route){route.value->inputs.items[i], NULL, move}, out);
  }
}

td_routes td_find_routes(td_arena *arena, const td_group *group) {
  td_routes routes = {0};
  follow(arena, group, (td_route){td_group_result(group)}, &routes);
  return routes;
}

static void move_indices(td_ir *ir, const td_move *move, td_expr *indices) {
  td_value node = move->node;
  const td_dims *from = &node->inputs.items[move->input]->shape, *to = &node->shape;
  if (td_is_op(node, "reshape")) {
    td_expr before[TD_MAX_RANK];
    memcpy(before, indices, sizeof before);
    td_reshape_indices(ir, from, before, to, indices);
  } else if (td_is_op(node, "transpose")) {
    int64_t order[TD_MAX_RANK];
    td_expr before[TD_MAX_RANK];
    td_transpose_order(node, order);
    memcpy(before, indices, sizeof before);
    for (int i = 0; i < to->rank; i++) indices[i] = before[order[i]];
  } else {
    td_op_call join = td_call_of(ir, node);
    int axis;
    td_resolve_axis(&join, td_attr_int(&join, "axis", 0), to->rank, &axis);
    for (size_t i = 0; i < move->input; i++)
      indices[axis] = td_add_size(ir, indices[axis], node->inputs.items[i]->shape.dims[axis]);
  }
}

typedef struct {
  const td_te *output, *result;
  const td_route *route;
} redirection;

static td_expr redirect(td_ir *ir, td_expr e, void *context) {
  const redirection *self = context;
  if (e->kind != TD_LOAD || e->buffer != &self->output->buffer) return e;
  td_expr indices[TD_MAX_RANK] = {0};
  for (int i = 0; i < e->count; i++) indices[i] = e->args[i];
  for (const td_move *move = self->route->first; move; move = move->next)
    move_indices(ir, move, indices);
  return td_at(self->result, indices);
}

td_stmt td_store_in_place(td_ir *ir, td_stmt loops, const td_te *output, const td_route *route,
                          const td_te *result) {
  return td_rewrite_exprs_in(ir, loops, redirect, &(redirection){output, result, route});
}
