#include "compiler/schedules/layer.h"

#include "compiler/ops/quantized.h"
#include "compiler/ops/quantized_rounding.h"

static bool read_dense(const td_op_call *call, td_conv *out) {
  td_matmul product;
  if (!td_read_matmul(call, &product) || !product.is_dense || product.shape.rank < 2) return false;
  if (!td_size_is_fixed(product.depth) || !td_size_is_fixed(product.columns)) return false;
  *out = (td_conv){.input = product.left,
                   .weights = product.right,
                   .kernel_layout = {0, 1},
                   .groups = 1,
                   .group_inputs = td_size_value(product.depth),
                   .group_outputs = td_size_value(product.columns),
                   .multiplier = 1,
                   .result_type = product.result_type,
                   .sum_type = product.sum_type,
                   .shape = product.shape};
  return true;
}

static bool read_plain(const td_op_call *call, td_layer *out) {
  td_conv *conv = &out->conv;
  if (td_is_matmul(call->op) ? !read_dense(call, conv)
                             : !td_conv_rank(call->op) || !td_read_conv(call, conv) ||
                                   !td_is_channels_last(&conv->window.layout, conv->window.rank))
    return false;
  out->outputs = conv->groups * conv->group_outputs;
  out->input_zero = td_number(call->ir, td_type(conv->input), 0);
  return conv->group_inputs > 0 && !td_dims_are_empty(&conv->shape);
}

static bool read_zero_points(const td_op_call *call, td_layer *out) {
  td_dtype type = td_type(out->conv.input);
  td_expr origin[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK; i++) origin[i] = td_index(call->ir, 0);
  out->input_zero = td_cast(call->ir, type, td_at(call->inputs[2], origin));
  out->weight_zeros = call->inputs[3];
  td_interval weights = td_known_range(call->inputs[3]);
  out->is_symmetric = td_is_signed(td_type(out->conv.weights)) && !weights.low && !weights.high;
  return td_dtype_equal(td_type(call->inputs[2]), type) ||
         td_is_known_to_fit(call->inputs[2], type);
}

bool td_read_layer(const td_op_call *call, td_layer *out) {
  *out = (td_layer){.is_quantized = td_is_int8_product(call)};
  if (!out->is_quantized) return read_plain(call, out);
  td_quantized_product parts;
  return td_read_quantized_product(call, &parts) &&
         read_plain(&(td_op_call){call->ir, td_find_op(parts.plain), call->inputs, 2, parts.attrs},
                    out) &&
         read_zero_points(call, out);
}

td_expr td_layer_weight(const td_layer *layer, td_expr output, td_expr channel,
                        const td_expr *taps) {
  td_ir *ir = layer->conv.weights->ir;
  td_expr weight = td_conv_weight(&layer->conv, output, channel, taps), at[TD_MAX_RANK];
  if (!layer->is_quantized) return weight;
  at[TD_MAX_RANK - 1] = td_divi(ir, output, layer->conv.multiplier);
  return td_sub(ir, weight,
                td_cast(ir, weight->type, td_at_broadcast(layer->weight_zeros, TD_MAX_RANK, at)));
}

static bool keeps_zero_point(const td_layer *layer, td_dtype type) {
  return layer->is_quantized && type.bits == 8;
}

td_expr td_layer_input(const td_layer *layer, td_expr x, td_dtype type) {
  td_ir *ir = layer->conv.input->ir;
  if (!layer->is_quantized || td_dtype_equal(type, x->type)) return td_cast(ir, type, x);
  if (keeps_zero_point(layer, type))
    return td_addi(ir, td_cast(ir, type, x), td_is_signed(type) ? INT8_MIN : -INT8_MIN);
  td_dtype exact = td_is_float(type) ? TD_I32 : type;
  x = td_cast(ir, exact, x);
  return td_cast(ir, type, td_sub(ir, x, td_cast(ir, exact, layer->input_zero)));
}

td_expr td_without_zero_point(const td_layer *layer, td_dtype type, td_expr sum, td_expr output) {
  if (!keeps_zero_point(layer, type)) return sum;
  td_ir *ir = layer->conv.input->ir;
  td_te *totals = td_compute_over(ir, "weight_totals", TD_DIMS(layer->outputs));
  td_expr channel = td_reduce_along(totals, "c", layer->conv.group_inputs),
          taps[TD_MAX_WINDOW_RANK];
  td_add_window_axes(&layer->conv.window, totals, taps);
  td_define_reduction(totals, TD_ADD, td_layer_weight(layer, totals->axes[0], channel, taps));
  td_te *excess = td_compute_over(ir, "excess", td_extents(totals));
  td_expr zero = td_cast(ir, td_type(totals), td_layer_input(layer, layer->input_zero, type));
  td_define(excess, td_mul(ir, td_at(totals, excess->axes), zero));
  return td_sub(ir, sum, TD_AT(excess, output));
}

td_te *td_depthwise_weights(const td_layer *layer, td_dtype type) {
  const td_window *window = &layer->conv.window;
  td_ir *ir = layer->conv.input->ir;
  td_dims shape = {window->rank + 1};
  for (int i = 0; i < window->rank; i++) shape.dims[i] = TD_SIZE(window->axes[i].size);
  shape.dims[window->rank] = TD_SIZE(layer->outputs);
  td_te *packed = td_compute_over(ir, "packed", shape);
  td_expr weight =
      td_layer_weight(layer, packed->axes[window->rank], td_index(ir, 0), packed->axes);
  return td_define(packed, td_cast(ir, type, weight));
}

td_te *td_depthwise_input(const td_layer *layer, const td_te *padded, td_dtype type) {
  td_ir *ir = padded->ir;
  td_dims shape = td_extents(padded);
  int last = shape.rank - 1;
  shape.dims[last] = TD_SIZE(layer->outputs);
  td_te *staged = td_compute_over(ir, "staged", shape);
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i <= last; i++)
    at[i] = td_divi(ir, staged->axes[i], i == last ? layer->conv.group_outputs : 1);
  return td_define(staged, td_layer_input(layer, td_at(padded, at), type));
}

// Where pictures are free the channels must stand in for their size. Networks keep pixels times
// channels squared about constant: this is ResNet's figure for a picture of 320 by 320.
double td_planned_patches(const td_kernel_site *site, const td_conv *conv, int side) {
  if (site->shares_weights == TD_WITH_OTHER_SHAPES)
    return 80.0 * 80 * 64 * 64 / (double)(conv->group_inputs * conv->group_outputs * side * side);
  td_dims patches = conv->shape;
  for (int i = 1; i < patches.rank; i++) patches.dims[i] = td_size_ceil_div(patches.dims[i], side);
  return (double)td_size_hint(
      td_dims_product(&patches, site->shares_weights ? 1 : 0, patches.rank - 1));
}
