// NAME-symbol.json: a list of nodes, each after its inputs.
#pragma once

#include "base/reader.h"
#include "compiler/frontends/mxnet/operators.h"

typedef struct {
  size_t node, output;
} td_mxnet_entry;
typedef TD_LIST(td_mxnet_entry) td_mxnet_entries;

typedef struct {
  const char *name;
  const char *op_name;   // NULL for a variable
  const td_mxnet_op *op; // NULL if it is not supported either
  td_mxnet_entries inputs;
  td_attrs attrs;
  bool is_needed; // by an output

  // A variable is a weight if the params file has it, and otherwise an input of the model.
  const td_tensor *weight;
  size_t port;
  td_shape stated_shape; // of rank 0 unless the file says; an unknown extent is 0
  td_dtype type;
} td_mxnet_node;

typedef struct {
  TD_LIST(td_mxnet_node) nodes;
  td_mxnet_entries heads;
} td_mxnet_symbol;

// TVM's graphs have the same envelope.
bool td_is_mxnet_symbol(td_bytes file);
td_status td_mxnet_parse_symbol(td_arena *arena, td_bytes file, td_mxnet_symbol *out);
