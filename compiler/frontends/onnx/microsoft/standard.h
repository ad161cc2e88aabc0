// ONNX Runtime's own operators, of the domain com.microsoft, are made of ONNX's standard ones.
#pragma once

#include "compiler/frontends/onnx/node.h"

// The outputs of a standard operator with these inputs and attributes, and none of the node's.
const td_value *td_onnx_standard(const td_onnx_call *call, const char *op, td_values inputs,
                                 td_onnx_attrs attrs);
#define TD_ONNX_NO_ATTRS ((td_onnx_attrs){0})
#define TD_ONNX_ATTR(...) ((td_onnx_attrs){&(td_onnx_attr){__VA_ARGS__}, 1})

// `x`, plus that input unless it is omitted.
td_value td_onnx_plus_input(const td_onnx_call *call, td_value x, size_t index);
