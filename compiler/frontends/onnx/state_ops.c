// Operators of language models that carry a state of fixed size from step to step.
#include <math.h>

#include "base/checked.h"
#include "compiler/frontends/onnx/node.h"

// LinearAttention is unrolled.
enum { MAX_STEPS = 1024 };
enum { QUERIES, KEYS, VALUES, PAST, DECAYS, RATES };

// An input of [batch, steps, heads * size] as [batch, steps, groups, heads in a group, size]. Where
// there are more groups than heads, neighbours share one. NULL if it is omitted.
static td_value by_group(const td_onnx_call *call, size_t index, int64_t heads, int64_t groups) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_input(call, index);
  if (!x || !td_onnx_has_rank(call, index, 3, 3)) return x;
  const td_size *dims = x->shape.dims;
  int64_t features = td_fixed(graph, "the number of features", dims[2]);
  if (index == RATES && features == 1) heads = 1;
  if (features % heads || (heads % groups && groups % heads))
    return td_graph_fail(graph, TD_INVALID,
                         "input %zu is %s, which does not fit the numbers of heads", index,
                         td_dims_format(&x->shape).text);
  int64_t size = features / heads, all = td_max64(heads, groups);
  x = td_reshape(graph, td_onnx_widened(graph, x), TD_DIMS(dims[0], dims[1], heads, 1, size));
  x = td_broadcast_to(graph, x, TD_DIMS(dims[0], dims[1], heads, all / heads, size));
  return td_reshape(graph, x, TD_DIMS(dims[0], dims[1], groups, all / groups, size));
}

static td_value at_step(td_graph *graph, td_value x, int64_t step) {
  return td_slice(graph, x, 1, TD_SIZE(step), TD_SIZE(step + 1));
}

static td_value as_column(td_graph *graph, td_value row) { return td_move_axis(graph, row, 3, 4); }

// The state is [batch, 1, groups, key size, value size].
static td_value next_state(td_graph *graph, td_value state, const td_value *in, int64_t step) {
  td_value key = at_step(graph, in[KEYS], step), value = at_step(graph, in[VALUES], step);
  if (in[DECAYS])
    state = td_times(graph, state,
                     td_unary_op(graph, "exp", as_column(graph, at_step(graph, in[DECAYS], step))));
  if (in[RATES])
    value = td_times(graph, at_step(graph, in[RATES], step),
                     td_minus(graph, value, td_matrix_product(graph, key, state)));
  return td_plus(graph, state, td_times(graph, as_column(graph, key), value));
}

static td_value linear_attention(const td_onnx_call *call) {
  enum { GATED_DELTA, GATED, DELTA, LINEAR };
  td_graph *graph = call->graph;
  TD_ONNX_IGNORE(call, "chunk_size"); // a hint for kernels
  int64_t key_heads = td_onnx_size(call, "kv_num_heads", 0),
          groups = td_onnx_int(call, "v_num_heads", 0) ? td_onnx_size(call, "v_num_heads", 0)
                                                       : key_heads;
  if (groups % key_heads)
    return td_graph_fail(graph, TD_INVALID, "v_num_heads must be a multiple of kv_num_heads");
  td_value in[] = {by_group(call, QUERIES, td_onnx_size(call, "q_num_heads", 0), groups),
                   by_group(call, KEYS, key_heads, groups),
                   by_group(call, VALUES, groups, groups),
                   td_onnx_input(call, PAST),
                   by_group(call, DECAYS, groups, groups),
                   by_group(call, RATES, groups, groups)};
  int rule = TD_ONNX_CHOICE(call, "update_rule", "gated_delta", "gated", "delta", "linear");
  if (!in[DECAYS] != (rule == DELTA || rule == LINEAR) ||
      !in[RATES] != (rule == GATED || rule == LINEAR))
    return td_graph_fail(graph, TD_INVALID,
                         "decay and beta are not given as update_rule needs them");
  const td_size *dims = in[QUERIES]->shape.dims;
  int64_t steps = td_fixed(graph, "the number of steps", dims[1]);
  if (steps > MAX_STEPS)
    return td_graph_fail(graph, TD_UNSUPPORTED, "over %d steps are not supported", MAX_STEPS);
  td_dims of_state = TD_DIMS(dims[0], 1, groups, dims[4], in[VALUES]->shape.dims[4]);
  td_value state = in[PAST]
                       ? td_reshape(graph, td_cast_to(graph, in[PAST], in[QUERIES]->type), of_state)
                       : td_full(graph, in[QUERIES]->type, of_state, 0);
  td_values states = {0}, outputs = {0};
  for (int64_t t = 0; t < steps && !graph->error; t++) {
    state = next_state(graph, state, in, t);
    TD_PUSH(graph->arena, &states, state);
    TD_PUSH(graph->arena, &outputs,
            td_matrix_product(graph, at_step(graph, in[QUERIES], t), state));
  }
  if (!steps) {
    TD_PUSH(graph->arena, &states, td_slice(graph, state, 1, TD_SIZE(0), TD_SIZE(0)));
    TD_PUSH(graph->arena, &outputs, td_matrix_product(graph, in[QUERIES], state));
  }
  td_dtype type = call->inputs.items[QUERIES]->type, state_type = in[PAST] ? in[PAST]->type : type;
  call->outputs[1] = td_cast_to(graph, td_drop_axis(graph, state, 1), state_type);
  if (td_onnx_wants(call, 2))
    call->outputs[2] = td_cast_to(graph, td_concatenate(graph, states, 1), state_type);
  double scale = td_onnx_real(call, "scale", 0);
  td_value y = td_scaled(
      graph, td_concatenate(graph, outputs, 1),
      scale != 0 ? scale : 1 / sqrt((double)td_fixed(graph, "the size of a head", dims[4])));
  return td_cast_to(graph, td_merge_axes(graph, y, 2, 5), type);
}

static td_value causal_conv(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1],
           bias = td_onnx_input(call, 2), past = td_onnx_input(call, 3);
  if (!td_onnx_has_rank(call, 0, 3, 3) || !td_onnx_has_rank(call, 1, 3, 3)) return x;
  int64_t dilation = td_onnx_size(call, "dilation", 1);
  bool activates = TD_ONNX_CHOICE(call, "activation", "none", "silu", "swish");
  td_dims of_state = TD_DIMS(x->shape.dims[0], x->shape.dims[1],
                             td_size_mul(td_size_sub(weights->shape.dims[2], 1), dilation));
  past = past ? td_reshape(graph, past, of_state) : td_full(graph, x->type, of_state, 0);
  td_value joined = td_concatenate(graph, TD_VALUES(past, x), 2);
  call->outputs[1] = td_slice(graph, joined, 2, x->shape.dims[2], joined->shape.dims[2]);
  td_require_equal(x->shape.dims[1], weights->shape.dims[0]);
  if (!td_assume_at_most(1, x->shape.dims[2])) return x;
  td_value y = td_apply(
      graph, "nn.conv1d",
      TD_VALUES(td_onnx_widened(graph, joined), td_onnx_widened(graph, weights)),
      TD_ATTRS(TD_INT("groups", td_fixed(graph, "the number of channels", x->shape.dims[1])),
               TD_INT("dilation", dilation)));
  if (bias) y = td_plus(graph, y, td_along_axis(graph, td_onnx_widened(graph, bias), 1, 3));
  if (activates) y = td_times(graph, y, td_unary_op(graph, "sigmoid", y));
  return td_cast_to(graph, y, x->type);
}

const td_onnx_op td_onnx_state_ops[] = {
    {"LinearAttention", 27, 3, linear_attention},
    {"CausalConvWithState", 27, 2, causal_conv},
    {0},
};
