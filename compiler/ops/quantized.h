// Operators on quantised tensors, where the integer q stands for scale * (q - zero_point).
#pragma once

#include "compiler/ops/op.h"

// The usual "headroom" of qnn.add: the bits by which it widens 8-bit terms, to round them little.
enum { TD_SUM_HEADROOM = 20 };

// qnn.conv2d and its like are another operator, applied to operands without their zero points.
typedef struct {
  const char *plain;
  td_attrs attrs;       // for the plain operator
  int axes[2];          // along which a vector of zero points runs, in the input and the weights
  td_dtype operands[2]; // the narrowest types that hold the differences
} td_quantized_product;

bool td_is_quantized_product(const td_op *op);
// A convolution or dense layer of the usual kind: bytes into int32, with one zero point for the
// input.
bool td_is_int8_product(const td_op_call *call);
// The number of spatial dimensions if `op` is a quantised convolution, and otherwise 0.
int td_quantized_conv_rank(const td_op *op);
bool td_read_quantized_product(const td_op_call *call, td_quantized_product *out);
// The most that one output can be, with 8-bit operands and the outputs along `axis` of the weights.
double td_bound_of_byte_product(const td_dims *weights, int axis);

// qnn.quantize, qnn.dequantize and qnn.requantize take vectors that run along an axis, and so are
// not elementwise. Each has a twin that is, because it broadcasts its scales and zero points.
// NULL for other operators.
const char *td_broadcasting_twin(const td_op *op);
