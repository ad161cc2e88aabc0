// Operators that make a tensor from shapes, numbers, diagonals or chance.
#include "base/text.h"
#include "compiler/frontends/noise.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/check.h"
#include "compiler/frontends/tflite/quantized.h"

static td_value shape_of(const td_tflite_call *call) {
  const td_dims *shape = &call->inputs.items[0]->shape;
  return td_cast_to(call->graph, td_size_vector(call->graph, (size_t)shape->rank, shape->dims),
                    td_tflite_result(call)->tensor.type);
}

static td_value fill(const td_tflite_call *call) {
  return td_broadcast_to(call->graph, call->inputs.items[1], td_tflite_shape_in(call, 0));
}

static td_value broadcast(const td_tflite_call *call) {
  return td_broadcast_to(call->graph, call->inputs.items[0], td_tflite_shape_in(call, 1));
}

static td_value zeros_like(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  return td_broadcast_to(call->graph, td_scalar_like(call->graph, x, 0), x->shape);
}

static td_value rank_of(const td_tflite_call *call) {
  return td_full(call->graph, TD_I32, (td_dims){0}, call->inputs.items[0]->shape.rank);
}

static td_value common_shape(const td_tflite_call *call) {
  td_dims a = td_tflite_shape_in(call, 0), b = td_tflite_shape_in(call, 1), both;
  if (!td_stretch_dims(&a, &b, &both))
    return td_graph_fail(call->graph, TD_INVALID, "%s and %s do not broadcast",
                         td_dims_format(&a).text, td_dims_format(&b).text);
  return td_cast_to(call->graph, td_size_vector(call->graph, (size_t)both.rank, both.dims),
                    call->inputs.items[0]->type);
}

static td_value range(const td_tflite_call *call) {
  const td_value *in = call->inputs.items;
  return td_range(call->graph, in[0], in[1], in[2], TD_F32);
}

// The reader has made the constant dense.
static td_value densify(const td_tflite_call *call) { return call->inputs.items[0]; }

// The inputs are the indices, the depth, and the values for on and off.
static td_value one_hot(const td_tflite_call *call) {
  const td_value *in = call->inputs.items;
  int axis = td_tflite_axis(call, td_tflite_int(call, "axis", 0), in[0]->shape.rank + 1);
  td_value lit = td_one_hot(call->graph, in[0], *td_tflite_sizes(call, 1, 1), axis);
  return td_where(call->graph, lit, td_reshape(call->graph, in[2], (td_dims){0}),
                  td_reshape(call->graph, in[3], (td_dims){0}));
}

static td_value with_diagonal(td_graph *graph, td_value matrices, td_value diagonal) {
  int last = diagonal->shape.rank - 1;
  if (last < 0 || matrices->shape.rank != last + 2 ||
      !td_require_equal(diagonal->shape.dims[last],
                        td_size_min(matrices->shape.dims[last], matrices->shape.dims[last + 1])))
    return td_graph_fail(graph, TD_INVALID, "%s is no diagonal of %s",
                         td_dims_format(&diagonal->shape).text,
                         td_dims_format(&matrices->shape).text);
  td_value by_column =
      td_take_from(graph, diagonal, td_iota(graph, matrices->shape.dims[last + 1]), last);
  return td_where(graph, td_number_op(graph, "equal", td_diagonals_of(graph, matrices), 0),
                  td_merge_axes(graph, by_column, last, last), matrices);
}

static td_value set_diagonal(const td_tflite_call *call) {
  return with_diagonal(call->graph, call->inputs.items[0], call->inputs.items[1]);
}

// The rest is the integer 0 even if the tensor is quantised, as in LiteRT.
static td_value diagonal_matrix(const td_tflite_call *call) {
  td_value diagonal = call->inputs.items[0];
  td_dims shape = diagonal->shape;
  td_graph_check(call->graph,
                 td_dims_append(&shape, shape.dims[td_tflite_axis(call, -1, shape.rank)]));
  return with_diagonal(call->graph, td_full(call->graph, diagonal->type, shape, 0), diagonal);
}

static uint64_t next_key(const td_tflite_call *call) {
  uint64_t key = td_hash_mix(1, call->tracer->random_streams++);
  for (int i = 0; i < 2; i++) {
    const td_attr *seed = td_tflite_option(call, i ? "seed2" : "seed");
    key = td_hash_mix(key, seed ? (uint64_t)seed->ints[0] : 0);
  }
  return key;
}

static td_value noise(const td_tflite_call *call) {
  td_dims shape = td_tflite_shape_in(call, 0);
  if (!td_graph_check(call->graph, td_check_dims(TD_U64, &shape))) return call->inputs.items[0];
  bool is_normal = td_streq(call->op->core, "normal");
  return (is_normal ? td_normal_noise : td_uniform_noise)(call->graph, next_key(call), &shape);
}

static td_value multinomial(const td_tflite_call *call) {
  td_value logits = call->inputs.items[0];
  if (!td_tflite_check_rank(call, 0, 2)) return logits;
  td_value classes =
      td_draw_classes(call->graph, next_key(call), logits, *td_tflite_sizes(call, 1, 1));
  return td_cast_to(call->graph, classes, td_tflite_result(call)->tensor.type);
}

const td_tflite_op td_tflite_creation_ops[] = {
    {"BROADCAST_ARGS", 2, common_shape},
    {"BROADCAST_TO", 2, broadcast},
    {"DENSIFY", 1, densify},
    {"FILL", 2, fill},
    {"MATRIX_DIAG", 1, diagonal_matrix},
    {"MATRIX_SET_DIAG", 2, set_diagonal},
    {"MULTINOMIAL", 2, multinomial, td_tflite_in_float},
    {"ONE_HOT", 4, one_hot},
    {"RANDOM_STANDARD_NORMAL", 1, noise, NULL, "normal"},
    {"RANDOM_UNIFORM", 1, noise, NULL, "uniform"},
    {"RANGE", 3, range, td_tflite_in_float},
    {"RANK", 1, rank_of},
    {"SHAPE", 1, shape_of},
    {"ZEROS_LIKE", 1, zeros_like},
    {0},
};
