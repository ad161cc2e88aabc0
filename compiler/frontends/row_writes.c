#include "compiler/frontends/row_writes.h"

#include "compiler/graph/rewrite.h"
#include "compiler/graph/size_values.h"

static bool is_size(td_graph *graph, td_value x, td_size size) {
  return td_is_signed(x->type) && td_dims_are_single(&x->shape) && td_has_known_elements(x) &&
         td_size_is(td_size_in_value(graph, x), size);
}

static bool is_number_of_round(td_graph *graph, td_size size, td_values initial, td_values carried,
                               const td_value *next) {
  for (size_t i = 0; i < carried.count; i++)
    if (is_size(graph, carried.items[i], size) && is_size(graph, initial.items[i], TD_SIZE(0)) &&
        is_size(graph, next[i], td_size_add(size, 1)))
      return true;
  return false;
}

static bool is_rows_of(td_graph *graph, td_value part, td_value all, td_size begin, td_size end) {
  if (!td_is_op(part, "strided_slice") || part->inputs.items[0] != all) return false;
  td_value wanted = td_slice(graph, all, 0, begin, end);
  return td_same_attrs(&part->attrs, &wanted->attrs);
}

// Whether `next` is `all` with another row at one position.
static bool replaces_row(td_graph *graph, td_value all, td_value next, td_size *position) {
  if (!td_is_op(next, "concatenate") || next->inputs.count != 3 ||
      !td_dims_equal(&all->shape, &next->shape))
    return false;
  const td_value *parts = next->inputs.items;
  *position = parts[0]->shape.dims[0];
  return td_size_is(parts[1]->shape.dims[0], 1) && !td_size_is(*position, all->shape.dims[0]) &&
         is_rows_of(graph, parts[0], all, TD_SIZE(0), *position) &&
         is_rows_of(graph, parts[2], all, td_size_add(*position, 1), all->shape.dims[0]);
}

static size_t count_users(const td_map *users, td_value value) {
  return ((const td_values *)td_map_get(users, value))->count;
}

static td_map users_in_body(td_graph *graph, td_values results) {
  td_graph body = {graph->arena};
  for (size_t i = 0; i < graph->outputs.count; i++)
    td_add_output(&body, "", graph->outputs.items[i].value);
  for (size_t i = 0; i < results.count; i++) td_add_output(&body, "", results.items[i]);
  td_values order = td_graph_order(&body);
  return td_graph_users(&body, &order);
}

td_row_writes td_find_row_writes(td_graph *graph, td_values initial, td_values carried,
                                 td_values results) {
  td_row_writes writes = {0};
  for (size_t i = 0; i < carried.count && !graph->error; i++) {
    td_value all = carried.items[i], next = results.items[1 + i];
    td_size position;
    if (!td_dims_equal(&all->shape, &initial.items[i]->shape) ||
        !replaces_row(graph, all, next, &position) ||
        !is_number_of_round(graph, position, initial, carried, results.items + 1))
      continue;
    // Nothing else may read the rows that earlier rounds wrote.
    td_map users = users_in_body(graph, results);
    const td_value *parts = next->inputs.items;
    if (count_users(&users, all) == 2 && count_users(&users, parts[0]) == 1 &&
        count_users(&users, parts[2]) == 1 && count_users(&users, next) == 1)
      TD_PUSH(graph->arena, &writes, (td_row_write){i, parts[1]});
  }
  return writes;
}

td_value td_with_first_rows(td_graph *graph, td_value all, td_value rows) {
  td_size count = rows->shape.dims[0], extent = all->shape.dims[0];
  td_require_at_most(count, extent);
  return td_concatenate(
      graph, TD_VALUES(td_merge_axes(graph, rows, 0, 2), td_slice(graph, all, 0, count, extent)),
      0);
}
