// The tensors of a TFLite file. A constant's data stays in the file, unless it is sparse or packed.
#pragma once

#include "base/tensor.h"
#include "compiler/frontends/tflite/flatbuffer.h"

typedef struct td_tflite_tensor td_tflite_tensor;
struct td_tflite_tensor {
  td_tensor tensor;     // only a constant has data
  td_shape signature;   // the shape with its free dimensions
  bool is_resource;     // a variable's handle, and no tensor
  bool is_variable;     // a recurrent layer changes it in place
  bool is_complex;      // its shape has one more axis, for the real and imaginary parts
  const char *obstacle; // why no operator can use it, or NULL
  // An integer q stands for scale * (q - zero_point). Several of them run along `axis`.
  TD_LIST(float) scales;
  TD_LIST(int32_t) zero_points;
  int axis;
  // Or else this has a scale for each block along the last axis, and operators see real numbers.
  const td_tflite_tensor *block_scales;
};
typedef TD_LIST(const td_tflite_tensor *) td_tflite_tensors;

typedef struct {
  td_arena *arena;
  td_flat_vector buffers;
  uint64_t expanded_bytes;
} td_tflite_storage;

td_status td_tflite_read_tensors(td_tflite_storage *storage, td_flat_vector tables,
                                 td_tflite_tensors *out);

// Converters store 1 for a free dimension.
static inline bool td_tflite_has_placeholder(const td_tflite_tensor *tensor, int axis) {
  return tensor->signature.dims[axis] == TD_FREE_DIM && tensor->tensor.shape.dims[axis] <= 1;
}

static inline bool td_tflite_is_quantized(const td_tflite_tensor *tensor) {
  return tensor && tensor->scales.count > 0;
}
