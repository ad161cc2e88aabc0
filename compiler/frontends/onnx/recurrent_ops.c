// RNN, GRU and LSTM: one matrix product over all steps, and a recurrence, for each direction.
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/memory.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

enum { X, WEIGHTS, RECURRENT_WEIGHTS, BIASES, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static const struct activation {
  const char *name, *core;
  int parameters;
  double alpha, beta;
} activations[] = {
    {"Sigmoid", "sigmoid"},
    {"Tanh", "tanh"},
    {"Relu", "relu"},
    {"Softsign", "softsign"},
    {"Softplus", "softplus"},
    {"LeakyRelu", "leaky_relu", 1, 0.01},
    {"ThresholdedRelu", "thresholded_relu", 1, 1},
    {"Elu", "elu", 1, 1},
    {"Affine", "affine", 2, 1, 0},
    {"ScaledTanh", "scaled_tanh", 2, 1, 1},
    {"HardSigmoid", "hard_sigmoid", 2, 0.2, 0.5},
};

typedef struct {
  const td_onnx_call *call;
  bool is_gru, is_lstm, batch_first;
  int64_t directions, hidden;
  td_onnx_projection project;
  td_attrs more;
  td_value x, lengths;
  size_t next_name, next_alpha,
      next_beta; // the lists of activations run on through both directions
} layer;

static double next_parameter(const layer *self, const char *name, size_t *next, double otherwise) {
  const td_onnx_attr *list = td_onnx_find_attr(self->call, name);
  return list && *next < list->reals.count ? list->reals.items[(*next)++] : otherwise;
}

static td_attrs with_activation(layer *self, td_attrs attrs, const char *role) {
  td_graph *graph = self->call->graph;
  const td_onnx_attr *names = td_onnx_find_attr(self->call, "activations");
  if (!names || !names->texts.count) return attrs;
  const char *name =
      self->next_name < names->texts.count ? names->texts.items[self->next_name++] : "";
  for (const struct activation *row = activations; row < activations + TD_COUNT(activations);
       row++) {
    if (strcasecmp(row->name, name) != 0) continue;
    double alpha = row->parameters > 0
                       ? next_parameter(self, "activation_alpha", &self->next_alpha, row->alpha)
                       : 0,
           beta = row->parameters > 1
                      ? next_parameter(self, "activation_beta", &self->next_beta, row->beta)
                      : 0;
    return td_attrs_with(graph->arena, &attrs,
                         TD_ATTRS(TD_TEXT(role, row->core),
                                  TD_REAL(td_arena_printf(graph->arena, "%s_alpha", role), alpha),
                                  TD_REAL(td_arena_printf(graph->arena, "%s_beta", role), beta)));
  }
  td_graph_fail(graph, TD_INVALID, "an activation cannot be \"%s\"", name);
  return attrs;
}

// One direction's part of an input, or NULL if that is omitted.
static td_value part_of(const layer *self, size_t index, int64_t direction) {
  td_graph *graph = self->call->graph;
  td_value all = td_onnx_input(self->call, index);
  int axis = self->batch_first && (index == INITIAL_HIDDEN || index == INITIAL_CELL);
  if (!all) return NULL;
  if (!td_require_equal(all->shape.dims[axis], self->directions))
    return td_graph_fail(graph, TD_INVALID, "input %zu is %s, but there are %" PRId64 " directions",
                         index, td_dims_format(&all->shape).text, self->directions);
  return td_onnx_widened(graph, td_item_along(graph, all, axis, TD_SIZE(direction)));
}

static td_value initial_states(const layer *self, int64_t direction) {
  td_graph *graph = self->call->graph;
  td_value states[2];
  for (size_t i = 0; i < 1u + self->is_lstm; i++) {
    states[i] = part_of(self, INITIAL_HIDDEN + i, direction);
    if (!states[i])
      states[i] = td_full(graph, self->x->type, TD_DIMS(self->x->shape.dims[1], self->hidden), 0);
  }
  return td_stack(graph, (td_values){states, 1 + self->is_lstm}, 0);
}

// Each step's output, and then the final states: [steps + states, batch, hidden].
static td_value run_direction(layer *self, int64_t direction, bool reverse) {
  const td_onnx_call *call = self->call;
  td_graph *graph = call->graph;
  td_value projected = self->project ? self->project(call, self->x, direction)
                                     : td_binary_op(graph, "nn.dense", self->x,
                                                    part_of(self, WEIGHTS, direction)),
           biases = part_of(self, BIASES, direction),
           last = self->is_lstm ? part_of(self, PEEPHOLES, direction) : NULL;
  if (self->is_gru) last = td_full(graph, projected->type, TD_DIMS(self->hidden), 0);
  if (biases) {
    td_size width = projected->shape.dims[2], both = td_size_mul(width, 2);
    biases = td_reshape(graph, biases, TD_DIMS(both));
    // A GRU's reset gate may scale the last recurrent bias, so that one stays apart.
    td_size apart = TD_SIZE(self->is_gru ? self->hidden : 0), joined = td_size_sub(both, apart);
    td_value recurrent =
        td_pad_axis(graph, td_slice(graph, biases, 0, width, joined), 0, TD_SIZE(0), apart, 0);
    projected = td_plus(graph, projected,
                        td_plus(graph, td_slice(graph, biases, 0, TD_SIZE(0), width), recurrent));
    if (self->is_gru) last = td_slice(graph, biases, 0, joined, both);
  }
  td_attrs attrs =
      TD_ATTRS(TD_INT("reverse", reverse), TD_REAL("clip", td_onnx_real(call, "clip", INFINITY)),
               TD_INT("input_forget", td_onnx_int(call, "input_forget", 0)),
               TD_INT("linear_before_reset", td_onnx_int(call, "linear_before_reset", 0)));
  attrs = with_activation(self, attrs, "f");
  if (self->is_gru || self->is_lstm) attrs = with_activation(self, attrs, "g");
  if (self->is_lstm) attrs = with_activation(self, attrs, "h");
  td_values inputs =
      TD_VALUES(projected, td_move_axis(graph, part_of(self, RECURRENT_WEIGHTS, direction), 0, 1),
                initial_states(self, direction), self->lengths, last);
  inputs.count -= !last;
  return td_apply(graph, call->core, inputs, td_attrs_with(graph->arena, &attrs, self->more));
}

static td_value checked_lengths(const td_onnx_call *call, td_value x) {
  td_graph *graph = call->graph;
  td_value lengths = td_onnx_input(call, LENGTHS);
  td_size steps = x->shape.dims[0];
  if (!lengths)
    return td_broadcast_to(graph, td_size_scalar(graph, steps), TD_DIMS(x->shape.dims[1]));
  td_onnx_require(call, td_between(graph, lengths, TD_SIZE(0), steps),
                  "a sequence length is outside [0, %s]", td_size_format(steps).text);
  return lengths;
}

td_value td_onnx_recur(const td_onnx_call *call, td_onnx_projection project, td_attrs more) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[X];
  for (size_t i = X; i <= RECURRENT_WEIGHTS; i++)
    if (!td_onnx_has_rank(call, i, 3, 3)) return x;
  int direction = TD_ONNX_CHOICE(call, "direction", "forward", "reverse", "bidirectional");
  layer self = {
      call,
      td_streq(call->core, "nn.gru"),
      td_streq(call->core, "nn.lstm"),
      td_onnx_int(call, "layout", 0),
      direction == BIDIRECTIONAL ? 2 : 1,
      td_fixed(graph, "the hidden size", call->inputs.items[RECURRENT_WEIGHTS]->shape.dims[2]),
      project,
      more};
  if (td_onnx_int(call, "hidden_size", self.hidden) != self.hidden)
    return td_graph_fail(graph, TD_INVALID, "hidden_size is not the weights' %" PRId64,
                         self.hidden);
  // The lists may hold more than the activations take. Which outputs are wanted shows in the node.
  TD_ONNX_IGNORE(call, "activation_alpha", "activation_beta", "output_sequence");
  self.x = td_onnx_widened(graph, self.batch_first ? td_move_axis(graph, x, 0, 1) : x);
  self.lengths = checked_lengths(call, self.x);
  td_value runs[2];
  for (int64_t i = 0; i < self.directions; i++)
    runs[i] = run_direction(&self, i, i || direction == REVERSE);
  td_value all =
      td_cast_to(graph, td_stack(graph, (td_values){runs, (size_t)self.directions}, 1), x->type);
  td_size steps = self.x->shape.dims[0];
  for (int64_t i = 0; i < 1 + self.is_lstm; i++) {
    td_value state = td_item_along(graph, all, 0, td_size_add(steps, i));
    call->outputs[1 + i] = self.batch_first ? td_move_axis(graph, state, 1, 0) : state;
  }
  td_value y = td_slice(graph, all, 0, TD_SIZE(0), steps);
  return self.batch_first ? td_move_axis(graph, y, 2, 0) : y;
}

static td_value recurrent(const td_onnx_call *call) {
  return td_onnx_recur(call, NULL, TD_NO_ATTRS);
}

const td_onnx_op td_onnx_recurrent_ops[] = {
    {"RNN", 1, 3, recurrent, "nn.rnn"},
    {"GRU", 1, 3, recurrent, "nn.gru"},
    {"LSTM", 1, 3, recurrent, "nn.lstm"},
    {0},
};
