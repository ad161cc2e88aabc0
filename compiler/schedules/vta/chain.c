#include "compiler/schedules/vta/chain.h"

#include <math.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/rewrite.h"
#include "compiler/schedules/vta/layout.h"

const double *td_vta_read_numbers(td_arena *arena, td_graph *graph, td_value constant,
                                  int64_t count) {
  if (!constant->is_constant) return NULL;
  int64_t elements = td_vta_elements(constant);
  if (elements != 1 && elements != count) return NULL;
  td_value literal = td_fold(graph, constant);
  double *numbers = TD_NEW_ARRAY(arena, double, count);
  for (int64_t i = 0; i < count && !graph->error; i++)
    numbers[i] = td_scalar_to_real(literal->type,
                                   td_load_scalar(literal->type, literal->data, i % elements));
  return graph->error ? NULL : numbers;
}

td_status td_vta_read_rounding(const td_op_call *call, td_rounding *out) {
  *out = td_attr_rounding(call, TD_ROUND_UPWARD);
  if (!td_starts_with(td_attr_text(call, "compute_dtype", "None"), "float")) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "it requantises in floating point");
}

int64_t td_vta_chain_value(const td_vta_chain *chain, int64_t channel, int64_t x) {
  if (chain->scales) x = td_vta_rescale(&chain->scales[channel], x);
  for (size_t i = 0; i < chain->links.count; i++) {
    int64_t operand = chain->links.items[i].values[channel];
    switch (chain->links.items[i].operation) {
    case TD_ADD: x += operand; break;
    case TD_SHR: x >>= operand; break;
    case TD_MIN: x = td_min64(x, operand); break;
    default: x = td_max64(x, operand);
    }
  }
  return x;
}

td_vta_staircase td_vta_chain_staircase(td_arena *arena, const td_vta_chain *chain, int64_t channel,
                                        td_interval biased) {
  td_vta_staircase stairs = {.slope = chain->scales[channel]};
  // No level but the two that saturate is wider than this.
  int64_t widest = (INT64_C(1) << stairs.slope.shift) / td_max64(stairs.slope.multiplier, 1) + 4;
  for (int64_t first = biased.low; first <= biased.high;) {
    int64_t value = td_vta_chain_value(chain, channel, first), last = first,
            beyond = first + widest;
    if (beyond > biased.high || td_vta_chain_value(chain, channel, beyond) == value)
      beyond = biased.high + 1;
    while (beyond - last > 1) {
      int64_t middle = last + (beyond - last) / 2;
      *(td_vta_chain_value(chain, channel, middle) == value ? &last : &beyond) = middle;
    }
    TD_PUSH(arena, &stairs.levels, (td_vta_level){first, last, value});
    first = beyond;
  }
  return stairs;
}

typedef struct {
  td_arena *arena;
  const td_vta_chain_start *start;
  td_vta_chain chain;
  td_op_call call; // of the node at hand
} reader;

static const double *read_numbers(const reader *self, td_value constant) {
  return td_vta_read_numbers(self->arena, self->start->graph, constant, self->chain.channels);
}

static td_status varies_otherwise(void) {
  return td_fail(TD_UNSUPPORTED, "an operand is not one constant for each channel");
}

// `factor` times each number. An addition at the very start joins the bias.
static td_status add_link(reader *self, td_expr_kind operation, const double *numbers,
                          int64_t factor) {
  if (!numbers) return varies_otherwise();
  td_vta_chain *chain = &self->chain;
  bool joins_bias = operation == TD_ADD && !chain->scales && !chain->links.count;
  int64_t *values = TD_NEW_ARRAY(self->arena, int64_t, chain->channels);
  for (int64_t c = 0; c < chain->channels; c++) {
    values[c] = (int64_t)fmin(fmax(numbers[c], INT32_MIN), INT32_MAX) * factor;
    if (operation == TD_SHR && (values[c] < 0 || values[c] > 31 || chain->scales))
      return td_fail(TD_UNSUPPORTED, "VTA cannot shift like that");
    if (joins_bias) values[c] += chain->bias[c];
  }
  if (joins_bias) chain->bias = values;
  else TD_PUSH(self->arena, &chain->links, (td_vta_link){operation, values});
  return TD_OK;
}

static td_status add_uniform(reader *self, td_expr_kind operation, double number) {
  double *numbers = TD_NEW_ARRAY(self->arena, double, self->chain.channels);
  for (int64_t c = 0; c < self->chain.channels; c++) numbers[c] = number;
  return add_link(self, operation, numbers, 1);
}

static td_status add_clamp(reader *self, td_dtype type, double low, double high) {
  double least = (double)td_lowest_integer(type), most = (double)td_highest_integer(type);
  TD_TRY(add_uniform(self, TD_MAX, fmin(fmax(low, least), most)));
  return add_uniform(self, TD_MIN, fmin(fmax(high, least), most));
}

static bool names_channels(const reader *self, td_value node, int64_t usual_axis) {
  int64_t axis = td_attr_int(&self->call, "axis", usual_axis);
  return self->start->channel_axis == (axis < 0 ? axis + node->shape.rank : axis);
}

static td_status read_requantize(reader *self, td_value node) {
  td_vta_chain *chain = &self->chain;
  if (chain->scales || chain->links.count || chain->last->type.bits != 32)
    return td_fail(TD_UNSUPPORTED, "only a bias may come before it");
  const double *parameters[4]; // the scale and zero point before, and after
  for (int i = 0; i < 4; i++) {
    td_value given = node->inputs.items[1 + i];
    parameters[i] = read_numbers(self, given);
    if (!parameters[i] || (td_vta_elements(given) > 1 && !names_channels(self, node, -1)))
      return varies_otherwise();
  }
  double *factors = TD_NEW_ARRAY(self->arena, double, chain->channels);
  td_vta_scale *scales = TD_NEW_ARRAY(self->arena, td_vta_scale, chain->channels);
  for (int64_t c = 0; c < chain->channels; c++) factors[c] = parameters[0][c] / parameters[2][c];
  td_rounding rounding;
  TD_TRY(td_vta_read_rounding(&self->call, &rounding));
  TD_TRY(td_vta_scales_of((size_t)chain->channels, factors, rounding, scales));
  TD_TRY(add_link(self, TD_ADD, parameters[1], -1));
  chain->scales = scales;
  TD_TRY(add_link(self, TD_ADD, parameters[3], 1));
  return add_clamp(self, node->type, -INFINITY, INFINITY);
}

static td_status read_binary(reader *self, td_value node, td_expr_kind operation) {
  bool is_first = node->inputs.items[0] == self->chain.last;
  td_value operand = node->inputs.items[is_first];
  if ((!is_first && operation == TD_SHR) ||
      !td_dims_equal(&node->shape, &self->chain.last->shape) ||
      !td_varies_only_along(operand, self->start->channel_axis, node->shape.rank))
    return varies_otherwise();
  return add_link(self, operation, read_numbers(self, operand), 1);
}

static td_status read_node(reader *self, td_value node) {
  if (td_is_float(node->type) || node->type.bits < 8 || node->type.bits > 32)
    return td_fail(TD_UNSUPPORTED, "it gives %s", td_dtype_name(node->type));
  if (td_is_op(node, "add")) return read_binary(self, node, TD_ADD);
  if (td_is_op(node, "right_shift")) return read_binary(self, node, TD_SHR);
  if (td_is_op(node, "maximum")) return read_binary(self, node, TD_MAX);
  if (td_is_op(node, "minimum")) return read_binary(self, node, TD_MIN);
  if (node->inputs.items[0] != self->chain.last) return varies_otherwise();
  if (td_is_op(node, "nn.bias_add"))
    return names_channels(self, node, 1)
               ? add_link(self, TD_ADD, read_numbers(self, node->inputs.items[1]), 1)
               : varies_otherwise();
  if (td_is_op(node, "qnn.requantize")) return read_requantize(self, node);
  if (td_is_op(node, "nn.relu")) return add_uniform(self, TD_MAX, 0);
  if (td_is_op(node, "clip"))
    return add_clamp(self, node->type, td_attr_real(&self->call, "a_min", -INFINITY),
                     td_attr_real(&self->call, "a_max", INFINITY));
  return td_is_op(node, "cast") ? TD_OK : td_fail(TD_UNSUPPORTED, "the ALU cannot compute it");
}

// A value that wraps around would make the chain fall somewhere.
static td_status check_range(const reader *self, td_dtype type) {
  const td_vta_chain *chain = &self->chain;
  for (int64_t c = 0; c < chain->channels; c++) {
    int64_t low = self->start->ranges[c].low + chain->bias[c];
    int64_t high = self->start->ranges[c].high + chain->bias[c];
    if (low < INT32_MIN || high > INT32_MAX ||
        td_vta_chain_value(chain, c, low) < td_lowest_integer(type) ||
        td_vta_chain_value(chain, c, high) > td_highest_integer(type) ||
        td_vta_chain_value(chain, c, high) > INT32_MAX)
      return td_fail(TD_UNSUPPORTED, "its result can overflow %s", td_dtype_name(type));
  }
  return TD_OK;
}

// Returns why it stopped.
static td_status follow(reader *self, td_ir *ir, td_vta_chain *complete) {
  for (;;) {
    if (td_vta_is_8_bit(self->chain.last->type)) *complete = self->chain;
    const td_values *users = td_map_get(self->start->users, self->chain.last);
    if (users->count != 1 || !users->items[0])
      return td_fail(TD_UNSUPPORTED, "its %s values are needed elsewhere",
                     td_dtype_name(self->chain.last->type));
    td_value node = users->items[0];
    if (td_is_op(node, "qnn.dequantize") && !self->chain.scales && !self->chain.links.count)
      *complete = self->chain;
    self->call = td_call_of(ir, node);
    td_status status = read_node(self, node);
    TD_TRY(td_context(status ? status : check_range(self, node->type), "%s", node->op->name));
    self->chain.last = node;
  }
}

td_status td_vta_read_chain(td_arena *arena, const td_vta_chain_start *start, td_vta_chain *out) {
  reader self = {
      arena,
      start,
      {start->channels, TD_NEW_ARRAY(arena, int64_t, start->channels), .last = start->node}};
  td_ir ir = {0};
  td_vta_chain complete = {0};
  td_status obstacle = follow(&self, &ir, &complete);
  td_ir_release(&ir);
  if (!complete.last) return td_context(obstacle, "VTA can store only results of 8 bits");
  td_status_free(obstacle);
  self.chain = complete;
  td_status status = add_uniform(&self, TD_ADD, (double)td_vta_recentering(complete.last->type));
  *out = self.chain;
  return status;
}
