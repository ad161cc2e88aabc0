// Operators that draw random numbers.
#include <string.h>

#include "compiler/frontends/noise.h"
#include "compiler/frontends/onnx/trace.h"

static uint64_t next_key(const td_onnx_call *call) {
  uint64_t seed;
  memcpy(&seed, &(double){td_onnx_real(call, "seed", 0)}, sizeof seed);
  return td_hash_mix(td_hash_mix(1, seed), td_onnx_next_random_stream(call));
}

static td_value uniform(const td_onnx_call *call, const td_dims *shape) {
  return td_uniform_noise(call->graph, next_key(call), shape);
}

// `core` names the distribution.
static td_value noise_of(const td_onnx_call *call, const td_dims *shape, td_dtype type) {
  td_graph *graph = call->graph;
  bool is_normal = td_streq(call->core, "normal");
  double offset = td_onnx_real(call, is_normal ? "mean" : "low", 0),
         spread =
             is_normal ? td_onnx_real(call, "scale", 1) : td_onnx_real(call, "high", 1) - offset;
  td_value y = td_scaled(
      graph, (is_normal ? td_normal_noise : td_uniform_noise)(graph, next_key(call), shape),
      spread);
  return td_cast_to(graph, td_number_op(graph, "add", y, offset),
                    td_onnx_type(call, "dtype", type));
}

static td_value noise(const td_onnx_call *call) {
  td_dims shape = td_onnx_shape_attr(call, "shape");
  return noise_of(call, &shape, TD_F32);
}

static td_value noise_like(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  return noise_of(call, &x->shape, x->type);
}

static td_value bernoulli(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_value hits =
      td_binary_op(graph, "less", uniform(call, &x->shape), td_cast_to(graph, x, TD_F32));
  return td_cast_to(graph, hits, td_onnx_type(call, "dtype", x->type));
}

static td_value multinomial(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_onnx_has_rank(call, 0, 2, 2)) return x;
  td_value classes =
      td_draw_classes(graph, next_key(call), x, TD_SIZE(td_onnx_size(call, "sample_size", 1)));
  return td_cast_to(graph, classes, td_onnx_type(call, "dtype", TD_I32));
}

static td_value dropout(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], given = td_onnx_input(call, 1);
  double ratio = !td_onnx_int_input(call, 2, 0) ? 0 : given ? td_constant_real(graph, given) : 0.5;
  // Before opset 12, it is for the runtime to say whether it trains.
  TD_ONNX_IGNORE(call, "ratio", "is_test", "seed");
  if (!(ratio >= 0 && ratio < 1))
    return td_graph_fail(graph, TD_INVALID, "the ratio cannot be %g", ratio);
  call->outputs[1] = td_full(graph, call->opset < 10 ? x->type : TD_BOOL, x->shape, 1);
  if (ratio == 0) return x;
  call->outputs[1] = td_number_op(graph, "greater_equal", uniform(call, &x->shape), ratio);
  return td_where(graph, call->outputs[1], td_scaled(graph, x, 1 / (1 - ratio)),
                  td_scalar_like(graph, x, 0));
}

const td_onnx_op td_onnx_random_ops[] = {
    {"RandomNormal", 1, 0, noise, "normal"},
    {"RandomNormalLike", 1, 1, noise_like, "normal", .shape_only = 1},
    {"RandomUniform", 1, 0, noise, "uniform"},
    {"RandomUniformLike", 1, 1, noise_like, "uniform", .shape_only = 1},
    {"Bernoulli", 15, 1, bernoulli},
    {"Multinomial", 7, 1, multinomial},
    {"Dropout", 1, 1, dropout, .deciding = 3 << 1},
    {0},
};
