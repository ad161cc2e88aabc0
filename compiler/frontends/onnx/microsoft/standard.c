#include "compiler/frontends/onnx/microsoft/standard.h"

enum { MAX_OUTPUTS = 3 };

const td_value *td_onnx_standard(const td_onnx_call *call, const char *op, td_values inputs,
                                 td_onnx_attrs attrs) {
  td_onnx_node node = {call->node->name, op, .attrs = attrs};
  td_onnx_call inner = *call;
  inner.node = &node;
  inner.outputs = TD_NEW_ARRAY(call->graph->arena, td_value, MAX_OUTPUTS);
  inner.outputs[0] = td_onnx_import_as(&inner, op, TD_ONNX_LAST_OPSET, inputs);
  for (int i = 1; i < MAX_OUTPUTS && call->graph->error; i++) inner.outputs[i] = inner.outputs[0];
  return inner.outputs;
}

td_value td_onnx_plus_input(const td_onnx_call *call, td_value x, size_t index) {
  td_value addend = td_onnx_input(call, index);
  return addend ? td_plus(call->graph, x, addend) : x;
}
