// A channels-last convolution or a dense layer, quantised or not, as algorithms read it.
// Those of 8-bit operands are exact, so they give the same bytes as each other, and on every
// device.
#pragma once

#include "compiler/ops/product.h"
#include "compiler/schedules/algorithm.h"

typedef struct {
  td_conv conv; // a dense layer's window has no axes
  int64_t outputs;
  td_expr input_zero; // in the input's type, and so also its padding
  bool is_quantized;
  const td_te *weight_zeros;
  bool is_symmetric; // the weights are int8, and their zero points are known to be 0
} td_layer;

// False if the call is anything else.
bool td_read_layer(const td_op_call *call, td_layer *out);
// A weight less its zero point, in the type of the sums. `channel` counts within the group of
// `output`.
td_expr td_layer_weight(const td_layer *layer, td_expr output, td_expr channel,
                        const td_expr *taps);
// An element of the input in `type`, less its zero point. A byte has no room for that, and gets
// only its top bit flipped if need be, so the zero point's share must come off the sums.
td_expr td_layer_input(const td_layer *layer, td_expr x, td_dtype type);
// A sum of products for this output, from inputs that were given in `type`.
td_expr td_without_zero_point(const td_layer *layer, td_dtype type, td_expr sum, td_expr output);

static inline bool td_is_depthwise(const td_layer *layer) {
  return layer->conv.group_inputs == 1 && layer->conv.groups > 1;
}
// [taps...][output]
td_te *td_depthwise_weights(const td_layer *layer, td_dtype type);
// Each output channel gets its own copy of its input, so that a multiplier costs no gather per tap.
td_te *td_depthwise_input(const td_layer *layer, const td_te *padded, td_dtype type);
// How many squares of `side` pixels cover the result, as far as that may decide the weights'
// layout.
double td_planned_patches(const td_kernel_site *site, const td_conv *conv, int side);
