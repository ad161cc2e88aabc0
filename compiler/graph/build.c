#include "compiler/graph/build.h"

#include <math.h>

#include "base/checked.h"
#include "compiler/graph/constants.h"
#include "compiler/loops/arithmetic.h"
#include "compiler/ops/reduction.h"

enum { MAX_LIST_ITEMS = 1 << 20 };

td_value td_unary_op(td_graph *graph, const char *op, td_value x) {
  return td_apply(graph, op, TD_VALUES(x), TD_NO_ATTRS);
}

td_value td_binary_op(td_graph *graph, const char *op, td_value a, td_value b) {
  return td_apply(graph, op, TD_VALUES(a, b), TD_NO_ATTRS);
}

td_value td_plus(td_graph *graph, td_value a, td_value b) {
  return td_binary_op(graph, "add", a, b);
}
td_value td_minus(td_graph *graph, td_value a, td_value b) {
  return td_binary_op(graph, "subtract", a, b);
}
td_value td_times(td_graph *graph, td_value a, td_value b) {
  return td_binary_op(graph, "multiply", a, b);
}
td_value td_over(td_graph *graph, td_value a, td_value b) {
  return td_binary_op(graph, "divide", a, b);
}

td_value td_number_op(td_graph *graph, const char *op, td_value x, double number) {
  return td_binary_op(graph, op, x, td_scalar_like(graph, x, number));
}

td_value td_scaled(td_graph *graph, td_value x, double factor) {
  return factor == 1 ? x : td_number_op(graph, "multiply", x, factor);
}

td_value td_where(td_graph *graph, td_value condition, td_value then, td_value otherwise) {
  return td_apply(graph, "where", TD_VALUES(condition, then, otherwise), TD_NO_ATTRS);
}

td_value td_reduce_range(td_graph *graph, const char *op, td_value x, int first, int end) {
  int64_t axes[TD_MAX_RANK];
  int count = 0;
  for (; first + count < end; count++) axes[count] = first + count;
  return td_apply(graph, op, TD_VALUES(x),
                  TD_ATTRS(TD_INTS("axis", count, axes), TD_INT("keepdims", 1)));
}

td_value td_full(td_graph *graph, td_dtype type, td_dims shape, double value) {
  return td_broadcast_to(graph, td_scalar_like(graph, &(struct td_graph_node){.type = type}, value),
                         shape);
}

td_value td_iota(td_graph *graph, td_size count) {
  return td_apply(graph, "iota", (td_values){0}, TD_ATTRS(TD_ONE_SIZE("count", count)));
}

td_value td_scalar_like(td_graph *graph, td_value like, double value) {
  td_tensor scalar = {NULL, like->type, .data = TD_NEW(graph->arena, td_scalar)};
  td_store_scalar(scalar.type, scalar.data, 0,
                  td_convert_scalar(TD_F64, scalar.type, (td_scalar){.real = value}));
  return td_literal(graph, &scalar);
}

td_value td_int_vector(td_graph *graph, size_t count, const int64_t *items) {
  return td_literal(graph, &(td_tensor){NULL, TD_I64, TD_SHAPE((int64_t)count),
                                        td_arena_copy(graph->arena, items, count * sizeof *items)});
}

td_value td_cast_to(td_graph *graph, td_value x, td_dtype type) {
  return td_dtype_equal(x->type, type) ? x
                                       : td_apply(graph, "cast", TD_VALUES(x),
                                                  TD_ATTRS(TD_TEXT("dtype", td_dtype_name(type))));
}

td_value td_clip(td_graph *graph, td_value x, double low, double high) {
  return td_apply(graph, "clip", TD_VALUES(x),
                  TD_ATTRS(TD_REAL("a_min", low), TD_REAL("a_max", high)));
}

td_value td_gelu(td_graph *graph, td_value x, bool by_tanh) {
  td_value wide = td_cast_to(graph, x, td_accumulator_type(x->type)), step;
  if (by_tanh) {
    td_value cube = td_times(graph, td_times(graph, wide, wide), wide);
    td_value inner = td_plus(graph, wide, td_scaled(graph, cube, 0.044715));
    step = td_unary_op(graph, "tanh", td_scaled(graph, inner, sqrt(M_2_PI)));
  } else {
    step = td_unary_op(graph, "erf", td_scaled(graph, wide, M_SQRT1_2));
  }
  td_value y = td_scaled(graph, td_times(graph, wide, td_number_op(graph, "add", step, 1)), 0.5);
  return td_cast_to(graph, y, x->type);
}

td_value td_scale_for_float32_factor(td_graph *graph, td_value from, td_value to) {
  if (td_dims_are_single(&to->shape)) to = td_reshape(graph, to, (td_dims){0});
  to = td_cast_to(graph, to, TD_F64);
  td_value factor = td_cast_to(graph, td_over(graph, td_cast_to(graph, from, TD_F64), to), TD_F32);
  return td_times(graph, td_cast_to(graph, factor, TD_F64), to);
}

td_value td_reshape(td_graph *graph, td_value x, td_dims shape) {
  if (td_is_op(x, "reshape")) x = x->inputs.items[0];
  if (td_dims_equal(&x->shape, &shape)) return x;
  return td_apply(graph, "reshape", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("newshape", shape.rank, shape.dims), TD_INT("allowzero", 1)));
}

void td_transpose_order(td_value transpose, int64_t *order) {
  const td_attr *axes = td_find_attr(&transpose->attrs, "axes");
  int rank = transpose->shape.rank;
  for (int i = 0; i < rank; i++) order[i] = axes ? td_floor_mod(axes->ints[i], rank) : rank - 1 - i;
}

td_value td_transpose(td_graph *graph, td_value x, const int64_t *order) {
  int rank = x->shape.rank;
  int64_t earlier[TD_MAX_RANK], both[TD_MAX_RANK];
  bool merges = td_is_op(x, "transpose"), moves = false;
  if (merges) td_transpose_order(x, earlier);
  for (int i = 0; i < rank; i++) {
    both[i] = merges ? earlier[order[i]] : order[i];
    moves |= both[i] != i;
  }
  if (merges) x = x->inputs.items[0];
  return moves ? td_apply(graph, "transpose", TD_VALUES(x), TD_ATTRS(TD_INTS("axes", rank, both)))
               : x;
}

td_value td_move_axis(td_graph *graph, td_value x, int from, int to) {
  if (graph->error) return x;
  int64_t order[TD_MAX_RANK] = {0};
  for (int i = 0, next = 0; i < x->shape.rank; i++) {
    next += next == from;
    order[i] = i == to ? from : next++;
  }
  return td_transpose(graph, x, order);
}

td_value td_merge_axes(td_graph *graph, td_value x, int first, int end) {
  td_dims shape = {0};
  td_size merged = TD_SIZE(1);
  for (int i = 0; i <= x->shape.rank; i++) {
    if (i == end) td_graph_check(graph, td_dims_append(&shape, merged));
    if (i == x->shape.rank) break;
    if (i >= first && i < end) merged = td_size_mul(merged, x->shape.dims[i]);
    else td_graph_check(graph, td_dims_append(&shape, x->shape.dims[i]));
  }
  return td_reshape(graph, x, shape);
}

td_value td_flatten(td_graph *graph, td_value x) {
  return td_merge_axes(graph, x, 0, x->shape.rank);
}

td_value td_drop_axis(td_graph *graph, td_value x, int axis) {
  td_dims shape = {0};
  for (int i = 0; i < x->shape.rank; i++)
    if (i != axis) shape.dims[shape.rank++] = x->shape.dims[i];
  return td_reshape(graph, x, shape);
}

td_value td_concatenate(td_graph *graph, td_values parts, int axis) {
  return td_apply(graph, "concatenate", parts, TD_ATTRS(TD_INT("axis", axis)));
}

td_value td_stack(td_graph *graph, td_values parts, int axis) {
  td_values widened = {0};
  for (size_t i = 0; i < parts.count; i++)
    TD_PUSH(graph->arena, &widened, td_merge_axes(graph, parts.items[i], axis, axis));
  return td_concatenate(graph, widened, axis);
}

td_value td_pad_axis(td_graph *graph, td_value x, int axis, td_size before, td_size after,
                     double fill) {
  if (graph->error || (td_size_is(before, 0) && td_size_is(after, 0))) return x;
  td_size widths[TD_MAX_RANK][2] = {0};
  widths[axis][0] = before;
  widths[axis][1] = after;
  return td_apply(graph, "nn.pad", TD_VALUES(x, td_scalar_like(graph, x, fill)),
                  TD_ATTRS(TD_SIZES("pad_width", 2 * x->shape.rank, (const td_size *)widths)));
}

td_value td_take_from(td_graph *graph, td_value x, td_value indices, int axis) {
  return td_apply(graph, "take", TD_VALUES(x, indices),
                  TD_ATTRS(TD_INT("axis", axis), TD_TEXT("mode", "wrap")));
}

td_value td_broadcast_to(td_graph *graph, td_value x, td_dims shape) {
  return td_dims_equal(&x->shape, &shape)
             ? x
             : td_apply(graph, "broadcast_to", TD_VALUES(x),
                        TD_ATTRS(TD_SIZES("shape", shape.rank, shape.dims)));
}

td_value td_slice(td_graph *graph, td_value x, int axis, td_size begin, td_size end) {
  if (td_size_is(begin, 0) && axis < x->shape.rank && td_size_is(end, x->shape.dims[axis]))
    return x;
  return td_apply(
      graph, "strided_slice", TD_VALUES(x),
      TD_ATTRS(TD_ONE_SIZE("begin", begin), TD_ONE_SIZE("end", end), TD_INT("axes", axis)));
}

td_value td_along_axis(td_graph *graph, td_value vector, int axis, int rank) {
  td_dims shape = {rank};
  for (int i = 0; i < rank; i++)
    shape.dims[i] = i == axis ? td_dims_elements(&vector->shape) : TD_SIZE(1);
  return td_reshape(graph, vector, shape);
}

static td_dims leading_dims(td_value x) {
  td_dims shape = x->shape;
  shape.rank = shape.rank > 2 ? shape.rank - 2 : 0;
  return shape;
}

// As [batch, rows, columns], where the batch is 1 or all of `batch`.
static td_value as_batch_of_matrices(td_graph *graph, td_value x, td_dims batch) {
  td_dims own = leading_dims(x);
  td_size rows = x->shape.dims[own.rank], columns = x->shape.dims[own.rank + 1];
  td_size count = td_dims_elements(td_dims_are_single(&own) ? &own : &batch);
  batch.dims[batch.rank++] = rows;
  batch.dims[batch.rank++] = columns;
  return td_reshape(
      graph, td_size_is(count, td_dims_elements(&own)) ? x : td_broadcast_to(graph, x, batch),
      TD_DIMS(count, rows, columns));
}

td_value td_matrix_product(td_graph *graph, td_value a, td_value b) {
  td_dims shape, a_batch = leading_dims(a), b_batch = leading_dims(b);
  bool is_traced = graph->symbols && graph->symbols->is_sealed;
  if (a->shape.rank == 0 || b->shape.rank == 0 ||
      !(is_traced ? td_broadcast_dims : td_stretch_dims)(&a_batch, &b_batch, &shape))
    return td_graph_fail(graph, TD_INVALID, "%s and %s cannot be multiplied",
                         td_dims_format(&a->shape).text, td_dims_format(&b->shape).text);
  td_dims batch = shape;
  if (a->shape.rank > 1) shape.dims[shape.rank++] = a->shape.dims[a->shape.rank - 2];
  if (b->shape.rank > 1) shape.dims[shape.rank++] = b->shape.dims[b->shape.rank - 1];
  if (b->shape.rank <= 2) {
    td_value weights = b->shape.rank == 2 ? td_transpose(graph, b, (int64_t[]){1, 0})
                                          : td_reshape(graph, b, TD_DIMS(1, b->shape.dims[0]));
    return td_reshape(graph, td_binary_op(graph, "nn.dense", a, weights), shape);
  }
  if (a->shape.rank == 1) a = td_reshape(graph, a, TD_DIMS(1, a->shape.dims[0]));
  a = as_batch_of_matrices(graph, a, batch);
  return td_reshape(
      graph, td_binary_op(graph, "nn.batch_matmul", a, as_batch_of_matrices(graph, b, batch)),
      shape);
}

// As a sum of squared differences: a matrix product would lose small distances to cancellation.
td_value td_squared_distances(td_graph *graph, td_value a, td_value b) {
  td_value differences = td_minus(graph, td_merge_axes(graph, a, 1, 1), b);
  return td_apply(graph, "sum", TD_VALUES(td_times(graph, differences, differences)),
                  TD_ATTRS(TD_INT("axis", 2)));
}

td_ints td_constant_ints(td_graph *graph, td_value constant) {
  if (constant->is_constant && td_size_below(MAX_LIST_ITEMS, td_dims_elements(&constant->shape)))
    td_graph_fail(graph, TD_EXHAUSTED, "a list of numbers cannot be as large as %s",
                  td_dims_format(&constant->shape).text);
  td_value literal = td_fold(graph, constant);
  size_t count = graph->error ? 0 : (size_t)td_size_value(td_dims_elements(&literal->shape));
  td_ints ints = {TD_NEW_ARRAY(graph->arena, int64_t, count), count, count};
  for (size_t i = 0; i < count; i++)
    ints.items[i] = td_convert_scalar(literal->type, TD_I64,
                                      td_load_scalar(literal->type, literal->data, (int64_t)i))
                        .integer;
  return ints;
}

double td_constant_real(td_graph *graph, td_value constant) {
  if (!td_dims_are_single(&constant->shape))
    td_graph_fail(graph, TD_INVALID, "one number is needed, not %s",
                  td_dims_format(&constant->shape).text);
  td_value literal = td_fold(graph, constant);
  return graph->error
             ? 0
             : td_scalar_to_real(literal->type, td_load_scalar(literal->type, literal->data, 0));
}
