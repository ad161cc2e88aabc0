// A TFLite file as plain records. Every index in here has been checked.
#pragma once

#include "compiler/frontends/tflite/tensor.h"
#include "compiler/graph/size_values.h"

typedef struct {
  const char *op;
  td_tflite_tensors inputs, outputs; // an omitted input is NULL
  td_attrs options;                  // those that the file gives, under the schema's names
  const char *obstacle;              // what it has that we cannot read, or NULL
} td_tflite_node;

typedef struct {
  td_tflite_tensors tensors, inputs, outputs;
  TD_LIST(td_tflite_node) nodes;
} td_tflite_graph;

typedef struct {
  TD_LIST(td_tflite_graph) graphs; // the first is the model
} td_tflite_model;

td_status td_tflite_parse(td_arena *arena, td_bytes file, td_tflite_model *out);
// The schema's name for a built-in operator.
const char *td_tflite_builtin_name(td_arena *arena, int64_t code);
