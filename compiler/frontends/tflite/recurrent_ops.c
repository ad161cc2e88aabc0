// The fused recurrent layers. Each reads its state from tensors that it then changes in place.
#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/quantized.h"
#include "compiler/frontends/tflite/statements.h"

// Where a direction's inputs stand.
typedef struct {
  size_t weights, state;
  bool is_reversed;
} direction;

// The inputs of an LSTM's direction, from its first weights. Each group goes by gate.
enum { INPUT_WEIGHTS = 0, RECURRENT_WEIGHTS = 4, PEEPHOLES = 8, BIASES = 11 };
enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };

static td_value required(const td_tflite_call *call, size_t index) {
  td_value input = td_tflite_input(call, index);
  return input ? input : td_graph_fail(call->graph, TD_INVALID, "input %zu is missing", index);
}

static void change_in_place(const td_tflite_call *call, size_t index, td_value value) {
  td_graph *graph = call->graph;
  const td_tflite_tensor *state = td_tflite_operand(call, index);
  td_tflite_check_state_may_change(call->tracer);
  if (graph->error) return;
  if (!state->is_variable) td_graph_fail(graph, TD_INVALID, "input %zu is no variable", index);
  value =
      td_tflite_quantize(graph, td_reshape(graph, value, call->inputs.items[index]->shape), state);
  if (!graph->error) td_map_put(graph->arena, &call->tracer->values, state, value);
}

// The row's core operator on x, [steps, batch, features].
static td_value recur(const td_tflite_call *call, direction way, td_value x, td_value weights,
                      td_value recurrent, td_value bias, td_value peepholes, td_attrs attrs) {
  td_graph *graph = call->graph;
  if (recurrent->shape.rank != 2)
    return td_graph_fail(graph, TD_INVALID, "the recurrent weights must be matrices");
  td_size steps = x->shape.dims[0], batch = x->shape.dims[1];
  size_t count = td_streq(call->op->core, "nn.lstm") ? 2 : 1;
  td_value states[2];
  for (size_t i = 0; i < count; i++)
    states[i] =
        td_reshape(graph, required(call, way.state + i), TD_DIMS(batch, recurrent->shape.dims[1]));
  td_values inputs = TD_VALUES(
      td_plus(graph, td_binary_op(graph, "nn.dense", x, weights), bias),
      td_move_axis(graph, recurrent, 0, 1), td_stack(graph, (td_values){states, count}, 0),
      td_broadcast_to(graph, td_size_scalar(graph, steps), TD_DIMS(batch)), peepholes);
  inputs.count -= !peepholes;
  td_value all =
      td_apply(graph, call->op->core, inputs,
               td_attrs_with(graph->arena, &attrs, TD_ATTRS(TD_INT("reverse", way.is_reversed))));
  for (size_t i = 0; i < count; i++)
    change_in_place(call, way.state + i,
                    td_slice(graph, all, 0, td_size_add(steps, (int64_t)i),
                             td_size_add(steps, (int64_t)i + 1)));
  return td_slice(graph, all, 0, TD_SIZE(0), steps);
}

// For the core operators, whose "affine" is the identity with an alpha of 1.
static const char *activation_of(const td_tflite_call *call) {
  int64_t activation = td_tflite_int(call, "fused_activation_function", TD_TFLITE_LINEAR);
  if (activation == TD_TFLITE_RELU) return "relu";
  if (activation == TD_TFLITE_TANH) return "tanh";
  if (activation != TD_TFLITE_LINEAR)
    td_graph_fail(call->graph, TD_UNSUPPORTED,
                  "fused activation number %" PRId64 " is not supported", activation);
  return "affine";
}

static td_value plain_direction(const td_tflite_call *call, direction way, td_value x) {
  return recur(call, way, x, required(call, way.weights), required(call, way.weights + 1),
               required(call, way.weights + 2), NULL,
               TD_ATTRS(TD_TEXT("f", activation_of(call)), TD_REAL("f_alpha", 1)));
}

// One group of inputs, in the core operator's order. An input gate that is omitted is 1 less the
// forget gate, which is the sigmoid of that gate's negated sum.
static td_value join_gates(const td_tflite_call *call, size_t first, bool has_candidate) {
  td_graph *graph = call->graph;
  td_value forget = required(call, first + FORGET_GATE),
           input = td_tflite_input(call, first + INPUT_GATE);
  td_values gates = TD_VALUES(input ? input : td_unary_op(graph, "negative", forget),
                              required(call, first + OUTPUT_GATE - !has_candidate), forget,
                              required(call, first + CANDIDATE));
  gates.count -= !has_candidate;
  return td_concatenate(graph, gates, 0);
}

// From the diagonals of four matrices to the matrices.
static td_value from_diagonals(td_graph *graph, td_value diagonals) {
  td_size rows = td_dims_elements(&diagonals->shape), units = td_size_div(rows, 4);
  td_value columns = td_size_op(graph, "floor_mod", td_iota(graph, rows), units);
  return td_where(graph, td_one_hot(graph, columns, units, 1),
                  td_along_axis(graph, diagonals, 0, 2), td_scalar_like(graph, diagonals, 0));
}

static td_value lstm_direction(const td_tflite_call *call, direction way, td_value x) {
  enum { PROJECTION = 15 };
  td_graph *graph = call->graph;
  if (td_tflite_int(call, "kernel_type", 0))
    return td_graph_fail(graph, TD_UNSUPPORTED, "the basic kernel_type is not supported");
  if (td_tflite_input(call, way.weights + PROJECTION))
    return td_graph_fail(graph, TD_UNSUPPORTED, "a projection is not supported");
  td_tflite_option(call, "proj_clip"); // it limits only a projection
  td_value recurrent = join_gates(call, way.weights + RECURRENT_WEIGHTS, true), peepholes = NULL;
  if (td_tflite_int(call, "diagonal_recurrent_tensors", 0))
    recurrent = from_diagonals(graph, recurrent);
  if (td_tflite_input(call, way.weights + PEEPHOLES + FORGET_GATE))
    peepholes = join_gates(call, way.weights + PEEPHOLES, false);
  const char *activation = activation_of(call);
  double clip = td_tflite_real(call, "cell_clip", 0);
  return recur(call, way, x, join_gates(call, way.weights + INPUT_WEIGHTS, true), recurrent,
               join_gates(call, way.weights + BIASES, true), peepholes,
               TD_ATTRS(TD_TEXT("g", activation), TD_REAL("g_alpha", 1), TD_TEXT("h", activation),
                        TD_REAL("h_alpha", 1), TD_REAL("cell_clip", clip > 0 ? clip : INFINITY)));
}

static bool is_lstm(const td_tflite_call *call) { return td_streq(call->op->core, "nn.lstm"); }

// The result has its axes in the input's order.
static td_value run(const td_tflite_call *call, direction way, td_value x, bool time_major) {
  if (!time_major) x = td_move_axis(call->graph, x, 0, 1);
  td_value y = is_lstm(call) ? lstm_direction(call, way, x) : plain_direction(call, way, x);
  return time_major ? y : td_move_axis(call->graph, y, 0, 1);
}

static direction only_direction(const td_tflite_call *call) {
  return (direction){1, is_lstm(call) ? 18 : 4};
}

static td_value one_step(const td_tflite_call *call) {
  td_value x = td_merge_axes(call->graph, call->inputs.items[0], 0, 0);
  if (!td_tflite_check_rank(call, 0, 2)) return x;
  return td_drop_axis(call->graph, run(call, only_direction(call), x, true), 0);
}

static td_value sequence(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  if (!td_tflite_check_rank(call, 0, 3)) return x;
  return run(call, only_direction(call), x, td_tflite_int(call, "time_major", 0));
}

static td_value both_ways(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  if (!td_tflite_check_rank(call, 0, 3)) return x;
  bool time_major = td_tflite_int(call, "time_major", is_lstm(call));
  td_value forward = run(call, (direction){1, is_lstm(call) ? 35 : 4}, x, time_major),
           backward = run(call, is_lstm(call) ? (direction){18, 37, true} : (direction){5, 8, true},
                          x, time_major);
  if (td_tflite_int(call, "merge_outputs", 0))
    return td_concatenate(call->graph, TD_VALUES(forward, backward), 2);
  call->outputs[1] = backward;
  return forward;
}

// Each filter keeps its last few responses, and weighs them by age. `rank` filters make one unit.
static td_value svdf(const td_tflite_call *call) {
  enum { X, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE };
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  if (!td_tflite_check_rank(call, X, 2) || !td_tflite_check_rank(call, TIME_WEIGHTS, 2))
    return in[X];
  td_size batch = in[X]->shape.dims[0], memory = in[TIME_WEIGHTS]->shape.dims[1];
  int64_t filters = td_fixed(graph, "the number of filters", in[TIME_WEIGHTS]->shape.dims[0]),
          units = td_floor_div(filters, td_tflite_int(call, "rank", 0));
  if (units < 1 || filters % units)
    return td_graph_fail(graph, TD_INVALID, "the rank does not divide %" PRId64 " filters",
                         filters);
  td_value past = td_reshape(graph, required(call, STATE), TD_DIMS(batch, filters, memory)),
           newest = td_merge_axes(
               graph, td_binary_op(graph, "nn.dense", in[X], in[FEATURE_WEIGHTS]), 2, 2);
  td_value responses =
      td_concatenate(graph, TD_VALUES(td_slice(graph, past, 2, TD_SIZE(1), memory), newest), 2);
  change_in_place(call, STATE, responses);
  td_value terms =
      td_reshape(graph, td_times(graph, responses, in[TIME_WEIGHTS]), TD_DIMS(batch, units, -1));
  td_value sums = td_apply(graph, "sum", TD_VALUES(terms), TD_ATTRS(TD_INT("axis", 2))),
           bias = td_tflite_input(call, BIAS);
  return td_tflite_activate(call, bias ? td_plus(graph, sums, bias) : sums);
}

const td_tflite_op td_tflite_recurrent_ops[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 1, both_ways, td_tflite_with_real_weights, "nn.lstm"},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 1, both_ways, td_tflite_with_real_weights, "nn.rnn"},
    {"LSTM", 1, one_step, td_tflite_with_real_weights, "nn.lstm"},
    {"RNN", 1, one_step, td_tflite_with_real_weights, "nn.rnn"},
    {"SVDF", 3, svdf, td_tflite_with_real_weights},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 1, sequence, td_tflite_with_real_weights, "nn.lstm"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 1, sequence, td_tflite_with_real_weights, "nn.rnn"},
    {0},
};
