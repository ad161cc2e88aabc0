// Reads an ONNX file and traces it twice: with its inputs unknown, and with made-up values for
// them. In the second trace the evaluator computes every small operator, and checks each index on
// the way.
#include <stdlib.h>
#include <string.h>

#include "compiler/frontends/onnx/onnx.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/graph.h"

enum { MAX_INPUT_BYTES = 4096 };

// Small numbers, which make sense as axes and sizes, unless they are `wild`.
static td_value make_input(td_import *import, td_graph *graph, const td_port *port, bool wild) {
  td_tensor tensor = td_port_tensor(port);
  for (int i = 0; i < tensor.shape.rank; i++)
    if (tensor.shape.dims[i] == TD_FREE_DIM) tensor.shape.dims[i] = 2;
  td_value unknown = td_input(graph, tensor.name, tensor.type, td_dims_of(tensor.shape));
  if (graph->error || td_tensor_bytes(&tensor) > MAX_INPUT_BYTES || !(wild || port->decides_shapes))
    return unknown;
  uint8_t *bytes = tensor.data = td_arena_alloc(graph->arena, td_tensor_bytes(&tensor));
  for (size_t i = 0; i < td_tensor_bytes(&tensor); i++)
    bytes[i] = import->file.data[i % import->file.size] & (td_is_bool(tensor.type) ? 1 : 0xff);
  for (int64_t i = 0; port->decides_shapes && i < td_shape_elements(&tensor.shape); i++)
    td_store_scalar(tensor.type, tensor.data, i,
                    td_is_float(tensor.type) ? (td_scalar){.real = 1.5} : (td_scalar){1});
  return td_literal(graph, &tensor);
}

static void trace(td_import *import, bool wild) {
  td_graph graph = td_fuzzed_graph(import->arena);
  const td_ports *ports = &import->description.inputs;
  td_value *inputs = TD_NEW_ARRAY(import->arena, td_value, ports->count);
  for (size_t i = 0; i < ports->count; i++)
    inputs[i] = make_input(import, &graph, &ports->items[i], wild);
  td_status_free(graph.error ? graph.error : td_onnx_frontend.trace(import, inputs, &graph));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena = {0};
  // Nothing lies below /dev/null, so no external data can be found.
  td_import import = {&arena, &td_onnx_frontend, {"/dev/null/fuzzed"}, {data, size}};
  td_status status = td_onnx_frontend.describe(&import);
  for (int wild = 0; wild < 2 && !status; wild++) trace(&import, wild);
  for (size_t i = 0; i < import.problems.count; i++) {
    const char *stray = strstr(import.problems.items[i], " is outside axis ");
    if (stray && !memmem(data, size, "outside", 7)) abort();
  }
  td_status_free(status);
  td_arena_release(&arena);
  return 0;
}
