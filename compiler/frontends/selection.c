#include "compiler/frontends/selection.h"

#include "compiler/frontends/positions.h"
#include "compiler/graph/size_values.h"

// Finding distinct slices sorts once for each element of a slice.
enum { MAX_UNIQUE_SLICE = 64 };

static td_value count_true(td_graph *graph, td_value mask) {
  return td_unary_op(graph, "sum", td_cast_to(graph, mask, TD_I64));
}

td_value td_true_positions(td_graph *graph, td_value mask) {
  return td_with_length(graph, td_unary_op(graph, "true_positions", mask), 0,
                        count_true(graph, mask));
}

td_value td_coordinates_of(td_graph *graph, td_value positions, const td_dims *shape) {
  td_size strides[TD_MAX_RANK];
  for (int i = 0; i < shape->rank; i++) strides[i] = td_dims_product(shape, i + 1, shape->rank);
  td_value steps = td_along_axis(graph, td_size_vector(graph, (size_t)shape->rank, strides), 0, 2),
           extents =
               td_along_axis(graph, td_size_vector(graph, (size_t)shape->rank, shape->dims), 0, 2);
  return td_binary_op(graph, "floor_mod", td_binary_op(graph, "floor_divide", positions, steps),
                      extents);
}

// The rows of a matrix in lexicographic order, by a stable sort for each column from the last.
static td_value order_of_rows(td_graph *graph, td_value rows, int64_t columns) {
  td_size count = rows->shape.dims[0];
  td_value order = td_iota(graph, count);
  for (int64_t i = columns; i-- > 0;) {
    td_value column = td_take_from(
        graph, td_flatten(graph, td_slice(graph, rows, 1, TD_SIZE(i), TD_SIZE(i + 1))), order, 0);
    order = td_take_from(graph, order, td_sorted_positions(graph, column, 0, count, true), 0);
  }
  return order;
}

static td_value scatter(td_graph *graph, const char *rule, td_value places, td_value values) {
  return td_apply(graph, "scatter_elements",
                  TD_VALUES(td_full(graph, TD_I64, places->shape, 0), places, values),
                  TD_ATTRS(TD_TEXT("reduction", rule)));
}

static td_value number_by_mask(td_graph *graph, td_value mask) {
  return td_number_op(graph, "subtract",
                      td_unary_op(graph, "cumsum", td_cast_to(graph, mask, TD_I64)), 1);
}

td_distinct td_find_distinct(td_graph *graph, td_value x, int axis, bool is_sorted) {
  td_value rows = td_merge_axes(graph, td_move_axis(graph, x, axis, 0), 1, x->shape.rank);
  int64_t columns = td_fixed(graph, "the size of a slice", rows->shape.dims[1]);
  if (columns > MAX_UNIQUE_SLICE)
    td_graph_fail(graph, TD_UNSUPPORTED, "slices of over %d elements are not supported",
                  MAX_UNIQUE_SLICE);
  if (graph->error) return (td_distinct){x, x, x};
  td_value order = order_of_rows(graph, rows, columns),
           sorted = td_take_from(graph, rows, order, 0), all = td_iota(graph, rows->shape.dims[0]);
  td_value previous = td_take_from(graph, sorted, td_number_op(graph, "subtract", all, 1), 0);
  td_value differs =
      td_reduce_range(graph, "any", td_binary_op(graph, "not_equal", sorted, previous), 1, 2);
  td_value opens = td_binary_op(graph, "logical_or", td_flatten(graph, differs),
                                td_number_op(graph, "equal", all, 0));

  td_value firsts = td_take_from(graph, order, td_unary_op(graph, "true_positions", opens), 0);
  td_value groups = scatter(graph, "update", order, number_by_mask(graph, opens));
  if (!is_sorted) {
    td_value leaders = td_take_from(graph, firsts, groups, 0),
             leads = td_binary_op(graph, "equal", leaders, all);
    firsts = td_unary_op(graph, "true_positions", leads);
    groups = td_take_from(graph, number_by_mask(graph, leads), leaders, 0);
  }
  td_value count = count_true(graph, opens),
           sizes = scatter(graph, "add", groups, td_full(graph, TD_I64, all->shape, 1));
  firsts = td_with_length(graph, firsts, 0, count);
  return (td_distinct){firsts, groups, td_with_length(graph, sizes, 0, count)};
}
