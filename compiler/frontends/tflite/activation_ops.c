// Activation functions.
#include <math.h>

#include "base/checked.h"
#include "compiler/frontends/tflite/quantized.h"

// x * slope in the result's scale, with the factor found in float32.
static td_value rescaled(const td_tflite_call *call, td_value x, float slope) {
  const td_tflite_tensor *input = td_tflite_operand(call, 0);
  float to = td_tflite_only_scale(td_tflite_result(call)),
        factor = td_tflite_only_scale(input) * slope / to;
  return td_tflite_requantize(call, x,
                              td_full(call->graph, TD_F64, (td_dims){0}, (double)factor * to),
                              td_tflite_zero_point(call->graph, input), "TWICE");
}

static td_value ramp(const td_tflite_call *call, float low, float high) {
  td_value x = call->inputs.items[0];
  bool is_quantized = !td_is_float(x->type) && td_tflite_is_8_bit(call, 1);
  return td_tflite_clamp(call, is_quantized ? rescaled(call, x, 1) : x, low, high);
}

static td_value relu(const td_tflite_call *call) { return ramp(call, 0, INFINITY); }
static td_value relu6(const td_tflite_call *call) { return ramp(call, 0, 6); }
static td_value relu_0_to_1(const td_tflite_call *call) { return ramp(call, 0, 1); }
static td_value relu_n1_to_1(const td_tflite_call *call) { return ramp(call, -1, 1); }

static td_value quantized_ramp(const td_tflite_call *call) {
  return td_tflite_is_8_bit(call, 1) ? call->op->import(call) : td_tflite_in_float(call);
}

static td_value by_sign(const td_tflite_call *call, td_value if_negative, td_value otherwise) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  double zero = td_is_float(x->type) ? 0 : td_tflite_operand(call, 0)->zero_points.items[0];
  return td_apply(graph, "where",
                  TD_VALUES(td_number_op(graph, "less", x, zero), if_negative, otherwise),
                  TD_NO_ATTRS);
}

static bool check_real(const td_tflite_call *call) {
  if (!td_is_float(call->inputs.items[0]->type))
    td_graph_fail(call->graph, TD_INVALID, "the input must be floating point or quantised");
  return !call->graph->error;
}

static td_value leaky_relu(const td_tflite_call *call) {
  return td_apply(call->graph, "nn.leaky_relu", TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_REAL("alpha", td_tflite_real(call, "alpha", 0))));
}

static td_value quantized_leaky_relu(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  if (!td_tflite_is_8_bit(call, 1)) return td_tflite_in_float(call);
  return by_sign(call, rescaled(call, x, (float)td_tflite_real(call, "alpha", 0)),
                 rescaled(call, x, 1));
}

static td_value prelu(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  if (!check_real(call)) return x;
  return by_sign(call, td_binary_op(call->graph, "multiply", x, call->inputs.items[1]), x);
}

static td_value quantized_prelu(const td_tflite_call *call) {
  if (!td_tflite_has_two_plain_operands(call)) return td_tflite_in_float(call);
  return by_sign(call, td_tflite_product_of_integers(call),
                 rescaled(call, call->inputs.items[0], 1));
}

static td_value elu(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  return check_real(call) ? by_sign(call, td_unary_op(call->graph, "expm1", x), x) : x;
}

static td_value gelu(const td_tflite_call *call) {
  return td_gelu(call->graph, call->inputs.items[0], td_tflite_int(call, "approximate", 0));
}

static td_value hard_swish(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_value gate = td_clip(graph, td_number_op(graph, "add", x, 3), 0, 6);
  return td_number_op(graph, "multiply", td_binary_op(graph, "multiply", x, gate), 1.0 / 6);
}

// LiteRT computes hard swish in 16-bit fixed point, with `multiplier` in [0.5, 1) times 2^exponent.
typedef struct {
  int64_t multiplier, exponent;
} short_factor;

static int64_t saturate_16(int64_t x) { return td_min64(td_max64(x, INT16_MIN), INT16_MAX); }
static int64_t times_fraction(int64_t x, int64_t fraction) {
  return td_floor_div(x * fraction + (1 << 14), 1 << 15);
}
// Halves go away from zero.
static int64_t times_power_of_two(int64_t x, int64_t exponent) {
  return saturate_16(llround(ldexp((double)x, (int)td_min64(exponent, 16))));
}

static short_factor short_factor_of(float factor) {
  int64_t multiplier, shift;
  td_tflite_fixed_point(factor, &multiplier, &shift);
  return (short_factor){saturate_16((multiplier + (1 << 15)) >> 16), 31 - shift};
}

static int64_t fixed_hard_swish(int64_t fine, short_factor to_gate, short_factor to_result) {
  // The gate runs from -1 to 1 as the input runs from -3 to 3.
  int64_t early = td_max64(to_gate.exponent - 1, 0);
  int64_t gate = times_fraction(times_power_of_two(fine, early), to_gate.multiplier);
  gate = (times_power_of_two(gate, to_gate.exponent - early) + (1 << 15)) / 2;
  int64_t gated = gate * times_fraction(fine, to_result.multiplier) / (1 << 15);
  return times_power_of_two(gated, to_result.exponent);
}

static td_value quantized_hard_swish(const td_tflite_call *call) {
  enum { FINE_STEPS = 128, COUNT = 256 };
  if (!td_tflite_is_8_bit(call, 1)) return td_tflite_in_float(call);
  const td_tflite_tensor *input = td_tflite_operand(call, 0), *result = td_tflite_result(call);
  float fine_scale = td_tflite_only_scale(input) / FINE_STEPS;
  short_factor to_gate = short_factor_of(fine_scale / (3.0f / (1 << 15))),
               to_result = short_factor_of(fine_scale / td_tflite_only_scale(result));
  td_dtype type = result->tensor.type;
  int64_t table[COUNT], first = td_lowest_integer(input->tensor.type) - input->zero_points.items[0];
  for (int i = 0; i < COUNT; i++) {
    int64_t steps = fixed_hard_swish((first + i) * FINE_STEPS, to_gate, to_result);
    table[i] = td_min64(td_max64(steps + result->zero_points.items[0], td_lowest_integer(type)),
                        td_highest_integer(type));
  }
  return td_tflite_look_up(call,
                           td_cast_to(call->graph, td_int_vector(call->graph, COUNT, table), type));
}

const td_tflite_op td_tflite_activation_ops[] = {
    {"ELU", 1, elu, td_tflite_by_table},
    {"GELU", 1, gelu, td_tflite_by_table},
    {"HARD_SWISH", 1, hard_swish, quantized_hard_swish},
    {"LEAKY_RELU", 1, leaky_relu, quantized_leaky_relu},
    {"LOGISTIC", 1, td_tflite_direct, td_tflite_by_table, "sigmoid"},
    {"PRELU", 2, prelu, quantized_prelu},
    {"RELU", 1, relu, quantized_ramp},
    {"RELU6", 1, relu6, quantized_ramp},
    {"RELU_0_TO_1", 1, relu_0_to_1, quantized_ramp},
    {"RELU_N1_TO_1", 1, relu_n1_to_1, quantized_ramp},
    {"TANH", 1, td_tflite_direct, td_tflite_by_table, "tanh"},
    {0},
};
