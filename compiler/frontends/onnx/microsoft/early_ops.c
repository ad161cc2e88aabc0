// Operators that ONNX Runtime had before the standard did.
#include "compiler/frontends/onnx/microsoft/standard.h"

static td_value as_standard(const td_onnx_call *call) {
  return td_onnx_import_as(call, call->core, TD_ONNX_LAST_OPSET, call->inputs);
}

static td_value range(const td_onnx_call *call) {
  td_value start = call->inputs.items[0], step = td_onnx_input(call, 2);
  if (!step) step = td_scalar_like(call->graph, start, 1);
  return td_onnx_import_as(call, "Range", TD_ONNX_LAST_OPSET,
                           TD_VALUES(start, call->inputs.items[1], step));
}

// It needs one spatial dimension, which the ranks of its inputs show.
static td_value causal_conv(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "ndim");
  td_onnx_refuse_if_set(call, "channels_last");
  td_onnx_refuse_if_set(call, "state_window");
  return as_standard(call);
}

const td_onnx_op td_onnx_early_ops[] = {
    {"com.microsoft.CausalConvWithState", 1, 2, causal_conv, "CausalConvWithState"},
    {"com.microsoft.ExpandDims", 1, 2, as_standard, "Unsqueeze", .deciding = 1 << 1},
    {"com.microsoft.GridSample", 1, 2, as_standard, "GridSample"},
    {"com.microsoft.Range", 1, 2, range, .sizing = 7},
    {"com.microsoft.Trilu", 1, 1, as_standard, "Trilu"},
    {0},
};
