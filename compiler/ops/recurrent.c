// The recurrence of a layer, in one direction. What does not depend on the previous step, the
// product of the input with its weights, is left to nn.dense. The inputs are
//   0  that product plus the biases   [steps, batch, gates * hidden]
//   1  the recurrent weights          [hidden, gates * hidden]
//   2  the initial states             [states, batch, hidden]
//   3  each sequence's length         [batch]
//   4  nn.gru: the bias of the candidate's recurrent product [hidden]; nn.lstm: peepholes [3 *
//   hidden]
// and the result is each step's output followed by the final states: [steps + states, batch,
// hidden]. Gates are in ONNX's order: update, reset, candidate; and input, output, forget,
// candidate. With "quantize_state", the recurrent product reads the previous outputs of the whole
// batch as DynamicQuantizeLinear would round them.
#include <math.h>

#include "base/text.h"
#include "compiler/ops/procedure.h"

enum { PLAIN = 1, GRU = 3, LSTM = 4 }; // the number of gates
enum { MAX_PRODUCT_LANES = 64, MAX_GATE_LANES = 16 };

typedef struct {
  const td_op_call *call;
  td_ir *ir;
  td_writer *w;
  int64_t hidden;
  td_te *states;   // [states, hidden], of one sequence
  td_te *products; // [gates, hidden]
  td_expr step, sequence;
  td_expr scale, zero_point; // with "quantize_state"
} layer;

static td_expr like(td_ir *ir, td_expr x, double value) { return td_number(ir, x->type, value); }

static td_expr apply_function(const td_op_call *call, const char *name, td_expr x, td_expr alpha,
                              td_expr beta) {
  td_ir *ir = call->ir;
  td_expr zero = like(ir, x, 0), one = like(ir, x, 1), negative = td_lt(ir, x, zero);
  if (td_streq(name, "tanh")) return td_math(ir, "tanh", x);
  if (td_streq(name, "sigmoid"))
    return td_div(ir, one, td_add(ir, one, td_math(ir, "exp", td_muli(ir, x, -1))));
  if (td_streq(name, "relu")) return td_max(ir, x, zero);
  if (td_streq(name, "leaky_relu")) return td_select(ir, negative, td_mul(ir, alpha, x), x);
  if (td_streq(name, "thresholded_relu")) return td_select(ir, td_lt(ir, alpha, x), x, zero);
  if (td_streq(name, "elu"))
    return td_select(ir, negative, td_mul(ir, alpha, td_math(ir, "expm1", x)), x);
  if (td_streq(name, "scaled_tanh"))
    return td_mul(ir, alpha, td_math(ir, "tanh", td_mul(ir, beta, x)));
  td_expr size = td_math(ir, "fabs", x), affine = td_add(ir, td_mul(ir, alpha, x), beta);
  if (td_streq(name, "softsign")) return td_div(ir, x, td_add(ir, one, size));
  if (td_streq(name, "softplus")) {
    td_expr rest = td_math(ir, "log1p", td_math(ir, "exp", td_muli(ir, size, -1)));
    return td_add(ir, td_max(ir, x, zero), rest);
  }
  if (td_streq(name, "hard_sigmoid")) return td_min(ir, td_max(ir, affine, zero), one);
  if (!td_streq(name, "affine")) td_op_fail(call, "the activation cannot be %s", name);
  return affine;
}

static td_expr clipped(td_ir *ir, td_expr x, double limit) {
  if (limit < INFINITY) x = td_max(ir, x, like(ir, x, -limit));
  return limit < INFINITY ? td_min(ir, x, like(ir, x, limit)) : x;
}

// `role` is the attribute that names the function: "f" for gates, "g" for the candidate, and "h"
// for the output. "f_alpha" and the like are its parameters.
static td_expr activate(const layer *self, const char *role, td_expr x) {
  td_ir *ir = self->ir;
  const td_op_call *call = self->call;
  double alpha = td_attr_real(call, td_arena_printf(&ir->arena, "%s_alpha", role), 0),
         beta = td_attr_real(call, td_arena_printf(&ir->arena, "%s_beta", role), 0),
         limit = td_streq(role, "h") ? INFINITY : td_attr_real(call, "clip", INFINITY);
  x = clipped(ir, x, limit);
  bool is_gate = td_streq(role, "f") && call->op->variant != PLAIN;
  td_expr first = like(ir, x, alpha);
  return apply_function(call, td_attr_text(call, role, is_gate ? "sigmoid" : "tanh"), x, first,
                        like(ir, x, beta));
}

static int64_t largest_divisor(int64_t n, int64_t most) {
  while (n % most) most--;
  return most;
}

static td_expr in_row(const td_te *te, int64_t row, td_expr unit) {
  return TD_AT(te, td_index(te->ir, row), unit);
}

// products[first, first + count) = vector[row] times those gates' weights.
static void multiply(const layer *self, const td_te *vector, int64_t row, int64_t first,
                     int64_t count) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  int64_t lanes = largest_divisor(self->hidden, MAX_PRODUCT_LANES);
  TD_LOOP(w, g, td_index(ir, count)) {
    td_expr gate = td_addi(ir, g, first), width = td_index(ir, lanes);
    TD_LOOP(w, block, td_index(ir, self->hidden / lanes)) {
      td_expr start = td_muli(ir, block, lanes);
      td_expr column = td_add(ir, td_muli(ir, gate, self->hidden), start);
      td_te *sums = td_local_tensor(w, "sums", td_type(vector), TD_DIMS(lanes));
      TD_LOOP_OF_KIND(w, TD_VECTORIZED, lane, width) {
        td_assign(w, TD_AT(sums, lane), td_number(ir, td_type(sums), 0));
      }
      TD_LOOP(w, k, td_index(ir, self->hidden)) {
        TD_LOOP_OF_KIND(w, TD_VECTORIZED, lane, width) {
          td_expr weight = TD_AT(self->call->inputs[1], k, td_add(ir, column, lane));
          td_expr sum = TD_AT(sums, lane);
          td_assign(w, sum, td_add(ir, sum, td_mul(ir, in_row(vector, row, k), weight)));
        }
      }
      TD_LOOP_OF_KIND(w, TD_VECTORIZED, lane, width) {
        td_assign(w, TD_AT(self->products, gate, td_add(ir, start, lane)), TD_AT(sums, lane));
      }
    }
  }
}

typedef void (*unit_rule)(const layer *self, td_expr unit);

static void for_each_unit(const layer *self, unit_rule rule) {
  td_ir *ir = self->ir;
  int64_t lanes = largest_divisor(self->hidden, MAX_GATE_LANES);
  TD_LOOP(self->w, block, td_index(ir, self->hidden / lanes)) {
    TD_LOOP_OF_KIND(self->w, TD_VECTORIZED, lane, td_index(ir, lanes)) {
      rule(self, td_add(ir, td_muli(ir, block, lanes), lane));
    }
  }
}

static td_expr from_input(const layer *self, int64_t gate, td_expr unit) {
  return TD_AT(self->call->inputs[0], self->step, self->sequence,
               td_addi(self->ir, unit, gate * self->hidden));
}

static td_expr gate_sum(const layer *self, int64_t gate, td_expr unit) {
  td_expr input = from_input(self, gate, unit);
  return td_add(self->ir, input, in_row(self->products, gate, unit));
}

static void update_plain(const layer *self, td_expr unit) {
  td_expr next = activate(self, "f", gate_sum(self, 0, unit));
  td_assign(self->w, in_row(self->states, 0, unit), next);
}

enum { UPDATE, RESET, GRU_CANDIDATE };

static void reset_state(const layer *self, td_expr unit) {
  td_expr reset = activate(self, "f", gate_sum(self, RESET, unit));
  td_expr kept = td_mul(self->ir, reset, in_row(self->states, 0, unit));
  td_assign(self->w, in_row(self->products, RESET, unit), kept);
}

static void update_gru(const layer *self, td_expr unit) {
  td_ir *ir = self->ir;
  td_expr state = in_row(self->states, 0, unit), bias = TD_AT(self->call->inputs[4], unit);
  td_expr recurrent = td_add(ir, in_row(self->products, GRU_CANDIDATE, unit), bias);
  if (td_attr_int(self->call, "linear_before_reset", 0))
    recurrent = td_mul(ir, recurrent, activate(self, "f", gate_sum(self, RESET, unit)));
  td_expr candidate =
      activate(self, "g", td_add(ir, from_input(self, GRU_CANDIDATE, unit), recurrent));
  td_expr update = activate(self, "f", gate_sum(self, UPDATE, unit));
  td_expr fresh = td_mul(ir, td_sub(ir, like(ir, update, 1), update), candidate);
  td_assign(self->w, state, td_add(ir, fresh, td_mul(ir, update, state)));
}

enum { INPUT, OUTPUT, FORGET, LSTM_CANDIDATE };

static td_expr lstm_gate(const layer *self, int64_t gate, td_expr unit) {
  td_ir *ir = self->ir;
  td_expr sum = gate_sum(self, gate, unit);
  if (self->call->count > 4) {
    td_expr peephole = TD_AT(self->call->inputs[4], td_addi(ir, unit, gate * self->hidden));
    sum = td_add(ir, sum, td_mul(ir, peephole, in_row(self->states, 1, unit)));
  }
  return activate(self, "f", sum);
}

static void update_lstm(const layer *self, td_expr unit) {
  td_ir *ir = self->ir;
  td_expr cell = in_row(self->states, 1, unit), input = lstm_gate(self, INPUT, unit);
  td_expr forget = td_attr_int(self->call, "input_forget", 0)
                       ? td_sub(ir, like(ir, input, 1), input)
                       : lstm_gate(self, FORGET, unit);
  td_expr fresh = td_mul(ir, input, activate(self, "g", gate_sum(self, LSTM_CANDIDATE, unit)));
  td_expr next = td_add(ir, td_mul(ir, forget, cell), fresh);
  td_assign(self->w, cell, clipped(ir, next, td_attr_real(self->call, "cell_clip", INFINITY)));
  td_expr output = lstm_gate(self, OUTPUT, unit);
  output = td_mul(ir, output, activate(self, "h", cell));
  td_assign(self->w, in_row(self->states, 0, unit), output);
}

static td_te *rounded_state(const layer *self) {
  td_ir *ir = self->ir;
  td_te *rounded =
      td_local_tensor(self->w, "rounded", td_type(self->states), TD_DIMS(1, self->hidden));
  TD_LOOP(self->w, unit, td_index(ir, self->hidden)) {
    td_expr steps =
        td_math(ir, "nearbyint", td_div(ir, in_row(self->states, 0, unit), self->scale));
    steps = td_min(ir, steps, td_sub(ir, like(ir, steps, UINT8_MAX), self->zero_point));
    td_assign(self->w, in_row(rounded, 0, unit), td_mul(ir, steps, self->scale));
  }
  return rounded;
}

static void take_step(layer *self) {
  int gates = self->call->op->variant;
  self->products =
      td_local_tensor(self->w, "products", td_type(self->states), TD_DIMS(gates, self->hidden));
  bool resets_first = gates == GRU && !td_attr_int(self->call, "linear_before_reset", 0);
  multiply(self, self->scale ? rounded_state(self) : self->states, 0, 0, gates - resets_first);
  if (resets_first) {
    for_each_unit(self, reset_state);
    multiply(self, self->products, RESET, GRU_CANDIDATE, 1);
  }
  for_each_unit(self, gates == LSTM ? update_lstm : gates == GRU ? update_gru : update_plain);
}

static int64_t state_count(const td_op_call *call) { return call->op->variant == LSTM ? 2 : 1; }

static bool check_shapes(const td_op_call *call, int64_t hidden) {
  static const char *const names[] = {"the projected input", "the recurrent weights",
                                      "the initial state", "the lengths", "the last input"};
  td_dims x = td_extents(call->inputs[0]);
  int64_t gates = call->op->variant;
  td_size batch = x.dims[1];
  if (x.rank != 3 || hidden < 1 || !td_is_float(td_type(call->inputs[0])))
    return td_op_fail(call, "the input must be floating point, of [steps, batch, gates * hidden]");
  const td_dims needed[] = {TD_DIMS(x.dims[0], batch, gates * hidden),
                            TD_DIMS(hidden, gates * hidden),
                            TD_DIMS(state_count(call), batch, hidden), TD_DIMS(batch),
                            TD_DIMS(gates == LSTM ? 3 * hidden : hidden)};
  for (size_t i = 0; i < call->count; i++) {
    td_dims given = td_extents(call->inputs[i]);
    if (!td_require_equal_dims(&given, &needed[i]))
      return td_op_fail(call, "%s must be %s, not %s", names[i], td_dims_format(&needed[i]).text,
                        td_dims_format(&given).text);
  }
  return true;
}

static td_expr length_of(const layer *self, td_expr sequence) {
  td_expr given = td_cast(self->ir, TD_INDEX, TD_AT(self->call->inputs[3], sequence));
  return td_clamp_index(self->ir, given, td_size_add(td_extent(self->call->inputs[0], 0), 1));
}

// Steps beyond a sequence's length give zeros, and leave its state alone.
static void take_turn(layer *self, td_expr turn, const td_te *out) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_expr length = length_of(self, self->sequence), active = td_lt(ir, turn, length);
  td_expr from_end = td_sub(ir, td_addi(ir, length, -1), turn);
  self->step = td_attr_int(self->call, "reverse", 0)
                   ? td_local(w, "step", td_select(ir, active, from_end, turn))
                   : turn;
  TD_WHEN(w, active) { take_step(self); }
  TD_LOOP(w, unit, td_index(ir, self->hidden)) {
    td_expr state = in_row(self->states, 0, unit);
    state = td_select(ir, active, state, like(ir, state, 0));
    td_assign(w, TD_AT(out, self->step, self->sequence, unit), state);
  }
}

// Takes up a sequence, whose states are in `from` at row `first` and after.
static void load_states(layer *self, td_expr sequence, const td_te *from, td_size first) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  int64_t states = state_count(self->call);
  self->sequence = sequence;
  self->states = td_local_tensor(w, "states", td_type(from), TD_DIMS(states, self->hidden));
  TD_LOOP(w, i, td_index(ir, states)) {
    TD_LOOP(w, unit, td_index(ir, self->hidden)) {
      td_assign(w, TD_AT(self->states, i, unit),
                TD_AT(from, td_add_size(ir, i, first), sequence, unit));
    }
  }
}

static void store_states(const layer *self, const td_te *out) {
  td_ir *ir = self->ir;
  td_size steps = td_extent(self->call->inputs[0], 0);
  TD_LOOP(self->w, i, self->states->buffer.shape[0]) {
    TD_LOOP(self->w, unit, td_index(ir, self->hidden)) {
      td_assign(self->w, TD_AT(out, td_add_size(ir, i, steps), self->sequence, unit),
                TD_AT(self->states, i, unit));
    }
  }
}

// Spreads the 256 levels over the outputs of the turn before, and over 0.
static void choose_levels(layer *self, td_expr turn, const td_te *out) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_expr zero = td_number(ir, td_type(out), 0), steps = self->call->inputs[0]->buffer.shape[0];
  td_expr low = td_local(w, "low", zero), high = td_local(w, "high", zero);
  TD_LOOP(w, sequence, out->buffer.shape[1]) {
    TD_WHEN(w, td_le(ir, turn, length_of(self, sequence))) {
      TD_LOOP(w, unit, td_index(ir, self->hidden)) {
        td_assign(w, low, td_min(ir, low, TD_AT(out, steps, sequence, unit)));
        td_assign(w, high, td_max(ir, high, TD_AT(out, steps, sequence, unit)));
      }
    }
  }
  td_expr scale = td_div(ir, td_sub(ir, high, low), like(ir, low, UINT8_MAX));
  self->scale =
      td_local(w, "scale", td_select(ir, td_eq(ir, scale, zero), like(ir, low, 1), scale));
  td_expr below_zero = td_div(ir, td_sub(ir, zero, low), self->scale);
  self->zero_point = td_local(w, "zero_point", td_math(ir, "nearbyint", below_zero));
}

static td_te *recur(const td_op_call *call) {
  td_dims x = td_extents(call->inputs[0]);
  int64_t hidden = td_op_fixed(call, "the number of units", x.dims[2]) / call->op->variant;
  if (!check_shapes(call, hidden)) return NULL;
  td_ir *ir = call->ir;
  td_writer *w = td_new_writer(ir);
  const td_te *initial = call->inputs[2];
  td_size steps = x.dims[0], batch = x.dims[1];
  layer self = {call, ir, w, hidden};
  td_te *out =
      td_placeholder_over(ir, "outputs", td_type(call->inputs[0]),
                          TD_DIMS(td_size_add(steps, state_count(call)), batch, self.hidden));
  td_loop_kind kind = td_loop_kind_for(batch, td_element_count(call->inputs[1]));
  // Sequences that share their levels must keep in step. Others each run to their end.
  bool in_step = td_attr_int(call, "quantize_state", 0);
  TD_LOOP_OF_KIND(w, kind, sequence, td_size_expr(ir, batch)) {
    load_states(&self, sequence, initial, TD_SIZE(0));
    if (!in_step) {
      TD_LOOP(w, turn, td_size_expr(ir, steps)) { take_turn(&self, turn, out); }
    }
    store_states(&self, out);
  }
  if (!in_step) return td_finish_procedure(w, out);
  TD_LOOP(w, turn, td_size_expr(ir, steps)) {
    choose_levels(&self, turn, out);
    TD_LOOP(w, sequence, td_size_expr(ir, batch)) {
      load_states(&self, sequence, out, steps);
      take_turn(&self, turn, out);
      store_states(&self, out);
    }
  }
  return td_finish_procedure(w, out);
}

const td_op td_recurrent_ops[] = {
    {"nn.rnn", TD_OPAQUE, 4, 4, recur, .variant = PLAIN},
    {"nn.gru", TD_OPAQUE, 5, 5, recur, .variant = GRU},
    {"nn.lstm", TD_OPAQUE, 4, 5, recur, .variant = LSTM},
    {0},
};
