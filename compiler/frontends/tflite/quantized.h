// Quantised tensors in TFLite's operators. The arithmetic follows LiteRT's reference kernels down
// to the precision in which they combine scales, since one different bit can grow into several
// steps by the end of a model.
#pragma once

#include "compiler/frontends/tflite/node.h"

// A scalar, or a vector along the tensor's axis. After a failure if it is not quantised.
td_value td_tflite_scale(td_graph *graph, const td_tflite_tensor *tensor);
td_value td_tflite_zero_point(td_graph *graph, const td_tflite_tensor *tensor);
static inline float td_tflite_only_scale(const td_tflite_tensor *tensor) {
  return tensor->scales.items[0];
}

// These two leave alone what is not quantised.
td_value td_tflite_dequantize(td_graph *graph, td_value x, const td_tflite_tensor *tensor);
td_value td_tflite_quantize(td_graph *graph, td_value x, const td_tflite_tensor *tensor);
// x - zero_point, in another type.
td_value td_tflite_centered(td_graph *graph, td_value x, const td_tflite_tensor *tensor,
                            td_dtype type);
// Takes integers of `scale` and `zero_point`, which may run along the last axis, to the result's.
td_value td_tflite_requantize(const td_tflite_call *call, td_value x, td_value scale,
                              td_value zero_point, const char *rounding);

// Whether the first `count` operands and the result are quantised to 8 bits, all but the weights
// with one scale.
bool td_tflite_is_8_bit(const td_tflite_call *call, size_t count);
// The same of two operands that both have one scale, and the qnn operators on those.
bool td_tflite_has_two_plain_operands(const td_tflite_call *call);
td_value td_tflite_on_integers(const td_tflite_call *call, const char *op, td_value result_scale,
                               td_attrs attrs);
td_value td_tflite_product_of_integers(const td_tflite_call *call);

// Importers for any row. The first computes in float32 between dequantising and quantising; the
// second does that ahead of time for all 256 inputs, and looks the result up.
td_value td_tflite_in_float(const td_tflite_call *call);
td_value td_tflite_by_table(const td_tflite_call *call);
// Early converters declared the int8 weights of a float model as uint8, and LiteRT reads them as
// int8. The first gives such an operand its real type, and the second is td_tflite_in_float after
// it.
td_value td_tflite_signed_weights(const td_tflite_call *call, size_t index);
td_value td_tflite_with_real_weights(const td_tflite_call *call);
// The 256 values of the first operand's type, rising, and a look-up in a table of their results.
td_value td_tflite_every_input(const td_tflite_call *call);
td_value td_tflite_look_up(const td_tflite_call *call, td_value table);

// int32 times multiplier / 2^shift, rounded twice.
td_value td_tflite_times_fixed_point(td_graph *graph, td_value x, td_size multiplier,
                                     td_size shift);
// The result that lies a number of steps, in int32, from its zero point, or else the nearest one.
td_value td_tflite_from_steps(const td_tflite_call *call, td_value steps);
// `factor` as multiplier / 2^shift, with a multiplier of 31 bits.
void td_tflite_fixed_point(double factor, int64_t *multiplier, int64_t *shift);
