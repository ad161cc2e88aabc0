// TensorProto, in each of the ways that it can hold its elements.
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/tensor.h"

typedef struct td_onnx_tensor {
  td_tensor value;     // raw data stays where it is in the file
  const char *problem; // why it cannot be used, if it is well-formed but unsupported
  int64_t type_code;   // as the file has it
  int bits;            // of integers that the file packs, and `value` has a byte each for; else 0
  // External data, which td_onnx_attach_data then gives it.
  const char *location;
  int64_t offset, length; // the length is -1 if the file does not state it
  // A sparse tensor has these, and only a name and a shape in `value`.
  struct td_onnx_tensor *entries, *positions;
} td_onnx_tensor;

td_status td_onnx_dtype(int64_t code, td_dtype *out);
// The same, but an integer of 2 or 4 bits is held in a byte, and sets `bits`. Others clear it.
td_status td_onnx_held_dtype(int64_t code, td_dtype *out, int *bits);
td_status td_onnx_parse_tensor(td_arena *arena, td_bytes message, td_onnx_tensor *out);
// `file` is the contents of the tensor's location.
td_status td_onnx_attach_data(td_arena *arena, td_onnx_tensor *tensor, td_bytes file);
