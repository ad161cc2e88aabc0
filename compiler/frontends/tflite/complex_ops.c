// Operators on complex tensors, which have a last axis for their real and imaginary parts.
#include "compiler/frontends/fourier.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/node.h"

enum { REAL, IMAGINARY };

// Of a complex input. A real one is its own real part.
static td_value part_of(const td_tflite_call *call, size_t index, int part) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[index];
  int last = x->shape.rank - 1;
  if (!td_tflite_operand(call, index)->is_complex)
    return part == REAL ? x : td_full(graph, x->type, x->shape, 0);
  if (last < 0) return td_graph_fail(graph, TD_INVALID, "input %zu is not complex", index);
  return td_item_along(graph, x, last, TD_SIZE(part));
}

// A real result takes the real part.
static td_value as_result(const td_tflite_call *call, td_value real, td_value imaginary) {
  if (!td_tflite_result(call)->is_complex) return real;
  return td_stack(call->graph, TD_VALUES(real, imaginary), real->shape.rank);
}

// The ordinary operator, on each part of the first input.
static td_value by_parts(const td_tflite_call *call) {
  td_tflite_call on_part = *call;
  on_part.op = td_find_tflite_op(call->op->name, false);
  on_part.inputs.items =
      td_arena_copy(call->graph->arena, call->inputs.items, call->inputs.count * sizeof(td_value));
  td_value parts[2];
  for (int i = REAL; i <= IMAGINARY; i++) {
    on_part.inputs.items[0] = part_of(call, 0, i);
    if (call->graph->error) return call->inputs.items[0];
    parts[i] = on_part.op->import(&on_part);
  }
  return as_result(call, parts[REAL], parts[IMAGINARY]);
}

static td_value real_part(const td_tflite_call *call) { return part_of(call, 0, REAL); }
static td_value imaginary_part(const td_tflite_call *call) { return part_of(call, 0, IMAGINARY); }

static td_value magnitude(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value real = real_part(call), imaginary = imaginary_part(call);
  return td_unary_op(
      graph, "sqrt",
      td_plus(graph, td_times(graph, real, real), td_times(graph, imaginary, imaginary)));
}

static td_value product_of_parts(const td_tflite_call *call, int of_first, int of_second) {
  return td_times(call->graph, part_of(call, 0, of_first), part_of(call, 1, of_second));
}

static td_value multiply(const td_tflite_call *call) {
  td_value real = td_minus(call->graph, product_of_parts(call, REAL, REAL),
                           product_of_parts(call, IMAGINARY, IMAGINARY));
  return as_result(call, real,
                   td_plus(call->graph, product_of_parts(call, REAL, IMAGINARY),
                           product_of_parts(call, IMAGINARY, REAL)));
}

// Over the last two axes, which are cut or filled up to the two lengths.
static td_value real_transform(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  const int64_t *lengths = td_tflite_constants(call, 1, 2);
  int rank = x->shape.rank;
  if (rank < 2 || !td_is_float(x->type) || td_tflite_operand(call, 0)->is_complex ||
      !td_tflite_result(call)->is_complex)
    return td_graph_fail(graph, TD_INVALID, "it must take real matrices to complex ones");
  x = td_merge_axes(graph, x, rank, rank);
  if (!graph->error) x = td_fourier_transform(graph, x, lengths[1], false, true);
  if (graph->error || (lengths[0] == 1 && td_size_is(x->shape.dims[rank - 2], 1))) return x;
  x = td_fourier_transform(graph, td_move_axis(graph, x, rank - 2, rank - 1), lengths[0], false,
                           false);
  return td_move_axis(graph, x, rank - 1, rank - 2);
}

const td_tflite_op td_tflite_complex_ops[] = {
    {"BROADCAST_TO", 2, by_parts},  {"CAST", 1, by_parts},       {"COMPLEX_ABS", 1, magnitude},
    {"EXPAND_DIMS", 2, by_parts},   {"IMAG", 1, imaginary_part}, {"MUL", 2, multiply},
    {"REAL", 1, real_part},         {"RESHAPE", 1, by_parts},    {"RFFT2D", 2, real_transform},
    {"SHAPE", 1, by_parts},         {"SLICE", 3, by_parts},      {"SQUEEZE", 1, by_parts},
    {"STRIDED_SLICE", 4, by_parts}, {"TRANSPOSE", 2, by_parts},  {0},
};
