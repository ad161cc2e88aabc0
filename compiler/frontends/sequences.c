#include "compiler/frontends/sequences.h"

#include "compiler/frontends/positions.h"
#include "compiler/graph/size_values.h"
#include "compiler/graph/steps.h"

// A packed one's type and shape are its form, with RAGGED where the items may differ.
static const td_op plain_op = {"sequence"}, packed_op = {"packed sequence"};
enum { RAGGED = -1 };
// Its inputs, and the first column of the table; the extents follow it.
enum { ELEMENTS, TABLE };
enum { START };

static td_value new_node(td_graph *graph, const td_op *op, td_values inputs, td_dtype type,
                         td_dims shape) {
  inputs.items = td_arena_copy(graph->arena, inputs.items, inputs.count * sizeof(td_value));
  struct td_graph_node node = {op, .inputs = {inputs.items, inputs.count}, .type = type,
                               .shape = shape, .scope = graph->symbols ? graph->symbols->scope : 0};
  return td_arena_copy(graph->arena, &node, sizeof node);
}

td_value td_plain_sequence(td_graph *graph, td_values items) {
  return new_node(graph, &plain_op, items, TD_F32, (td_dims){0});
}

td_value td_unpack_sequence(td_graph *graph, td_value form, const td_value *tensors) {
  return new_node(graph, &packed_op, TD_VALUES(tensors[ELEMENTS], tensors[TABLE]), form->type,
                  form->shape);
}

bool td_is_packed_sequence(td_value value) { return value->op == &packed_op; }
bool td_is_sequence(td_value value) { return value->op == &plain_op || value->op == &packed_op; }

td_size td_sequence_length(td_value sequence) {
  return td_is_packed_sequence(sequence) ? sequence->inputs.items[TABLE]->shape.dims[0]
                                         : TD_SIZE((int64_t)sequence->inputs.count);
}

static bool is_ragged(td_value form, int axis) {
  return td_size_is(form->shape.dims[axis], RAGGED);
}

static td_value widen_for(td_graph *graph, td_value form, td_value item, size_t epoch) {
  if (form && (!td_dtype_equal(form->type, item->type) || form->shape.rank != item->shape.rank))
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "the items of a sequence that the run builds differ in type or rank");
  td_dims shape = item->shape;
  for (int i = 0; i < shape.rank; i++)
    if (!td_size_is_known_before(shape.dims[i], epoch) ||
        (form && !td_size_is(form->shape.dims[i], shape.dims[i])))
      shape.dims[i] = TD_SIZE(RAGGED);
  if (form && td_dims_equal(&form->shape, &shape)) return form;
  return new_node(graph, &packed_op, (td_values){0}, item->type, shape);
}

td_value td_widen_form(td_graph *graph, td_value form, td_value sequence, size_t epoch) {
  if (td_is_packed_sequence(sequence)) return widen_for(graph, form, sequence, epoch);
  for (size_t i = 0; i < sequence->inputs.count && !graph->error; i++)
    form = widen_for(graph, form, sequence->inputs.items[i], epoch);
  return form;
}

static td_value table_row(td_graph *graph, td_size start, const td_dims *shape) {
  td_size row[1 + TD_MAX_RANK] = {start};
  for (int i = 0; i < shape->rank; i++) row[1 + i] = shape->dims[i];
  return td_merge_axes(graph, td_size_vector(graph, 1 + (size_t)shape->rank, row), 0, 0);
}

void td_pack_sequence(td_graph *graph, td_value sequence, td_value form, td_values *out) {
  td_values items = sequence->inputs, parts[2] = {0};
  td_value tensors[] = {td_full(graph, form->type, TD_DIMS(0), 0),
                        td_full(graph, TD_I64, TD_DIMS(0, 1 + form->shape.rank), 0)};
  td_size start = {0};
  for (size_t i = 0; i < items.count && !td_is_packed_sequence(sequence); i++) {
    TD_PUSH(graph->arena, &parts[ELEMENTS], td_flatten(graph, items.items[i]));
    TD_PUSH(graph->arena, &parts[TABLE], table_row(graph, start, &items.items[i]->shape));
    start = td_size_add(start, td_dims_elements(&items.items[i]->shape));
  }
  for (size_t i = ELEMENTS; i <= TABLE; i++)
    TD_PUSH(graph->arena, out,
            td_is_packed_sequence(sequence) ? items.items[i]
            : items.count                   ? td_concatenate(graph, parts[i], 0)
                                            : tensors[i]);
}

td_value td_sequence_of_slices(td_graph *graph, td_value x, int axis, bool keeps_axis) {
  td_dims shape = {0};
  for (int i = 0; i < x->shape.rank; i++)
    if (i != axis || keeps_axis)
      shape.dims[shape.rank++] = i == axis ? TD_SIZE(1) : x->shape.dims[i];
  td_value numbers = td_along_axis(graph, td_iota(graph, x->shape.dims[axis]), 0, 2),
           steps = table_row(graph, td_dims_elements(&shape), &(td_dims){shape.rank}),
           table = td_plus(graph, td_times(graph, numbers, steps),
                           table_row(graph, TD_SIZE(0), &shape));
  return new_node(graph, &packed_op,
                  TD_VALUES(td_flatten(graph, td_move_axis(graph, x, axis, 0)), table), x->type,
                  shape);
}

// Of the parts with these numbers.
static td_value part_lengths(td_graph *graph, td_value numbers, td_size length, td_size extent) {
  td_value before = td_size_op(graph, "multiply", numbers, length);
  return td_size_op(graph, "minimum", td_minus(graph, td_size_scalar(graph, extent), before),
                    length);
}

// `x` is `outer` runs of rows. This puts each part's rows together, run after run.
static td_value gather_parts(td_graph *graph, td_value x, int axis, td_size length) {
  td_size outer = td_dims_product(&x->shape, 0, axis), extent = x->shape.dims[axis],
          whole_part = td_size_mul(outer, length);
  td_value rows = td_iota(graph, td_size_mul(outer, extent)),
           part = td_size_op(graph, "floor_divide", rows, whole_part),
           within = td_size_op(graph, "floor_mod", rows, whole_part),
           lengths = part_lengths(graph, part, length, extent),
           run = td_binary_op(graph, "floor_divide", within, lengths),
           row = td_plus(graph, td_size_op(graph, "multiply", part, length),
                         td_binary_op(graph, "floor_mod", within, lengths));
  return td_take_from(graph, td_merge_axes(graph, x, 0, axis + 1),
                      td_plus(graph, td_size_op(graph, "multiply", run, extent), row), 0);
}

td_value td_sequence_of_parts(td_graph *graph, td_value x, int axis, td_size length) {
  td_dims shape = x->shape, unit = {shape.rank};
  td_size extent = shape.dims[axis];
  td_value numbers = td_along_axis(graph, td_iota(graph, td_size_ceil_div(extent, length)), 0, 2);
  shape.dims[axis] = length;
  td_value starts = td_times(graph, numbers, table_row(graph, td_dims_elements(&shape), &unit));
  shape.dims[axis] = TD_SIZE(0);
  unit.dims[axis] = TD_SIZE(1);
  td_value lengths = td_times(graph, part_lengths(graph, numbers, length, extent),
                              table_row(graph, TD_SIZE(0), &unit)),
           table = td_plus(graph, td_plus(graph, starts, lengths),
                           table_row(graph, TD_SIZE(0), &shape));
  shape.dims[axis] = TD_SIZE(RAGGED);
  if (!td_size_is(td_dims_product(&x->shape, 0, axis), 1)) x = gather_parts(graph, x, axis, length);
  return new_node(graph, &packed_op, TD_VALUES(td_flatten(graph, x), table), x->type, shape);
}

static td_value table_entry(td_graph *graph, td_value sequence, td_size position, int column) {
  td_value row =
      td_take_from(graph, sequence->inputs.items[TABLE], td_size_scalar(graph, position), 0);
  return td_item_along(graph, row, 0, TD_SIZE(column));
}

// Along every axis but `skipped`, which may be -1.
static td_dims shape_of_item(td_graph *graph, td_value sequence, td_size position, int skipped) {
  td_dims shape = sequence->shape;
  for (int i = 0; i < shape.rank; i++)
    if (i != skipped && is_ragged(sequence, i)) {
      shape.dims[i] = td_size_in_value(graph, table_entry(graph, sequence, position, 1 + i));
      td_require_at_most(0, shape.dims[i]);
    }
  return shape;
}

static td_size start_of_item(td_graph *graph, td_value sequence, td_size position) {
  for (int i = 0; i < sequence->shape.rank; i++)
    if (is_ragged(sequence, i))
      return td_size_in_value(graph, table_entry(graph, sequence, position, START));
  return td_size_mul(position, td_dims_elements(&sequence->shape));
}

// In the scope that made it, or a loop that reads one item would pack them all in each round.
static td_value packed(td_graph *graph, td_value plain) {
  td_value form = td_widen_form(graph, NULL, plain, SIZE_MAX);
  td_values tensors = {0};
  size_t scope = graph->symbols->scope;
  graph->symbols->scope = plain->scope;
  td_pack_sequence(graph, plain, form, &tensors);
  graph->symbols->scope = scope;
  return td_unpack_sequence(graph, form, tensors.items);
}

td_value td_sequence_item(td_graph *graph, td_value sequence, td_size position) {
  if (!td_is_packed_sequence(sequence)) {
    if (td_size_is_fixed(position)) return sequence->inputs.items[td_size_value(position)];
    sequence = packed(graph, sequence);
  }
  td_dims shape = shape_of_item(graph, sequence, position, -1);
  td_size start = start_of_item(graph, sequence, position),
          end = td_size_add(start, td_dims_elements(&shape));
  td_value elements = sequence->inputs.items[ELEMENTS];
  td_require_at_most(0, start);
  td_require_at_most(end, elements->shape.dims[0]);
  return td_reshape(graph, td_slice(graph, elements, 0, start, end), shape);
}

td_value td_sequence_with_last(td_graph *graph, td_value sequence, td_value item) {
  if (td_is_sequence(item)) return td_graph_fail(graph, TD_INVALID, "an item is a sequence");
  if (!td_is_packed_sequence(sequence)) {
    td_values items = {0};
    for (size_t i = 0; i <= sequence->inputs.count; i++)
      TD_PUSH(graph->arena, &items, i < sequence->inputs.count ? sequence->inputs.items[i] : item);
    return td_plain_sequence(graph, items);
  }
  td_value form = widen_for(graph, sequence, item, SIZE_MAX),
           elements = sequence->inputs.items[ELEMENTS],
           row = table_row(graph, elements->shape.dims[0], &item->shape),
           tensors[] = {td_append(graph, elements, td_flatten(graph, item)),
                        td_append(graph, sequence->inputs.items[TABLE], row)};
  return td_unpack_sequence(graph, form, tensors);
}

td_value td_sequence_without_last(td_graph *graph, td_value sequence) {
  td_size last = td_size_sub(td_sequence_length(sequence), 1);
  td_value tensors[] = {td_slice(graph, sequence->inputs.items[ELEMENTS], 0, TD_SIZE(0),
                                 start_of_item(graph, sequence, last)),
                        td_slice(graph, sequence->inputs.items[TABLE], 0, TD_SIZE(0), last)};
  return td_unpack_sequence(graph, sequence, tensors);
}

static td_value table_column(td_graph *graph, td_value sequence, int column) {
  return td_item_along(graph, sequence->inputs.items[TABLE], 1, TD_SIZE(column));
}

// Each item is `outer` runs of rows, which have `inner` elements. The result is [outer, all rows,
// inner].
static td_value interleave(td_graph *graph, td_value sequence, td_value lengths, td_size outer,
                           td_size total, td_size inner) {
  td_value ends = td_unary_op(graph, "cumsum", lengths), rows = td_iota(graph, total),
           is_past = td_binary_op(graph, "greater_equal", td_along_axis(graph, rows, 0, 2), ends),
           item = td_drop_axis(
               graph, td_reduce_range(graph, "sum", td_cast_to(graph, is_past, TD_I64), 1, 2), 1),
           length = td_take_from(graph, lengths, item, 0),
           first = td_minus(graph, td_take_from(graph, ends, item, 0), length),
           run = td_along_axis(graph, td_iota(graph, outer), 0, 2),
           place = td_plus(graph, td_size_op(graph, "multiply", first, td_size_sub(outer, 1)),
                           td_plus(graph, rows, td_times(graph, run, length))),
           all = td_reshape(graph, sequence->inputs.items[ELEMENTS],
                            TD_DIMS(td_size_mul(outer, total), inner));
  return td_take_from(graph, all, place, 0);
}

td_value td_join_sequence(td_graph *graph, td_value sequence, int axis, bool stacks,
                          td_value *fits) {
  int skipped = stacks ? -1 : axis;
  td_size count = td_sequence_length(sequence);
  td_dims shape = shape_of_item(graph, sequence, TD_SIZE(0), skipped);
  *fits = td_full(graph, TD_BOOL, (td_dims){0}, 1);
  for (int i = 0; i < shape.rank; i++)
    if (i != skipped && is_ragged(sequence, i))
      *fits = td_binary_op(
          graph, "logical_and", *fits,
          td_size_op(graph, "equal", table_column(graph, sequence, 1 + i), shape.dims[i]));
  td_value elements = sequence->inputs.items[ELEMENTS];
  if (stacks || !is_ragged(sequence, axis)) {
    td_dims stacked = TD_DIMS(count);
    for (int i = 0; i < shape.rank; i++)
      td_graph_check(graph, td_dims_append(&stacked, shape.dims[i]));
    td_value moved = td_move_axis(graph, td_reshape(graph, elements, stacked), 0, axis);
    return stacks ? moved : td_merge_axes(graph, moved, axis, axis + 2);
  }
  td_value lengths = table_column(graph, sequence, 1 + axis);
  td_size outer = td_dims_product(&shape, 0, axis),
          inner = td_dims_product(&shape, axis + 1, shape.rank);
  shape.dims[axis] = td_size_in_value(graph, td_unary_op(graph, "sum", lengths));
  if (!td_size_is(outer, 1))
    elements = interleave(graph, sequence, lengths, outer, shape.dims[axis], inner);
  return td_reshape(graph, elements, shape);
}
