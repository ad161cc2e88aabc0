#include "compiler/schedules/cpu/layer.h"

// Widening a weight in the inner loop costs about a multiply-add for every eighth row.
enum { MIN_ROWS_FOR_WIDE_WEIGHTS = 16, ROWS_PER_WIDENING = 8 };

static bool is_exact(const td_layer *layer, const td_dot_instruction *dot) {
  const td_conv *conv = &layer->conv;
  if (!td_dtype_equal(dot->sum, conv->sum_type)) return false;
  if (layer->is_quantized)
    return dot->weight.bits > 8 || (layer->is_symmetric && td_is_signed(dot->weight));
  return td_dtype_equal(dot->input, td_type(conv->input)) &&
         td_dtype_equal(dot->weight, td_type(conv->weights));
}

// Pairs of rows come with whole vectors of columns, which all read the same inputs.
static bool may_pair(const td_target *target, const td_layer *layer) {
  int64_t lanes = td_lanes(target, layer->conv.sum_type);
  return layer->conv.groups == 1
             ? layer->outputs >= lanes
             : !td_is_depthwise(layer) && layer->conv.group_outputs % lanes == 0;
}

td_dot_instruction td_choose_dot(const td_kernel_site *site, const td_layer *layer) {
  TD_LIST(const td_dot_instruction *) by_input = {0};
  int64_t fastest = -1;
  const td_dot_instruction *dot;
  for (size_t i = 0; (dot = td_dot_at(i)); i++) {
    bool is_new =
        !by_input.count || !td_dtype_equal(by_input.items[by_input.count - 1]->input, dot->input);
    if (!is_new || !is_exact(layer, dot)) continue;
    const td_dot_instruction *own =
        td_fastest_dot(site->target, dot->input, dot->sum, may_pair(site->target, layer));
    if (own) fastest = (int64_t)by_input.count;
    TD_PUSH(&site->call->ir->arena, &by_input, own ? own : dot);
  }
  if (fastest < 0) return td_wide_dot(site->target, layer);
  return *by_input.items[td_site_knob(site, "inputs", fastest, 0, (int64_t)by_input.count - 1)];
}

td_dot_instruction td_wide_dot(const td_target *target, const td_layer *layer) {
  td_dtype sum = layer->conv.sum_type, input = td_type(layer->conv.input);
  if (!td_is_float(input)) input = layer->is_quantized ? TD_I16 : sum;
  return td_dot_for(target, input, sum, may_pair(target, layer));
}

// Weights that few rows read are quicker to widen than to fetch, or not worth their room. Where the
// rows may be free, the layer's kind stands in for their number.
td_dtype td_weight_type(const td_kernel_site *site, const td_layer *layer,
                        const td_dot_instruction *dot) {
  // Reals that are narrower than the inputs stay so, and are widened as they are read.
  td_dtype given = td_type(layer->conv.weights);
  if (td_is_float(given) && given.bits < td_type(layer->conv.input).bits) return given;
  double rows = td_planned_patches(site, &layer->conv, 1);
  bool has_few_rows =
      site->shares_weights ? layer->conv.shape.rank == 2 : rows < MIN_ROWS_FOR_WIDE_WEIGHTS;
  has_few_rows |= rows < ROWS_PER_WIDENING * td_core_of(site->target)->weight_price;
  return layer->is_symmetric && has_few_rows ? TD_I8 : dot->weight;
}

int64_t td_finished_lanes(const td_target *target, const td_layer *layer) {
  // LLVM keeps a last vector of an odd length, longer than a register, as scalars.
  int64_t lanes = td_lanes(target, layer->conv.sum_type);
  return layer->is_quantized && layer->outputs % (2 * lanes) <= lanes ? 2 * lanes : lanes;
}
