// What static quantisation writes. Each QLinear operator is a QDQ group in one node, and `core`
// names what the group encloses. A graph pass makes integer operators of such groups.
#include "compiler/frontends/onnx/microsoft/standard.h"

// An operand is three inputs.
enum { VALUES, SCALE, ZERO_POINT, OPERAND_INPUTS };

static td_value as_standard(const td_onnx_call *call) {
  td_values inputs =
      TD_VALUES(call->inputs.items[0], call->inputs.items[1], td_onnx_input(call, 2));
  return td_onnx_import_as(call, call->core, TD_ONNX_LAST_OPSET, inputs);
}

static td_value dequantized_input(const td_onnx_call *call, size_t index, int64_t axis) {
  td_values inputs = TD_VALUES(td_onnx_required(call, index), td_onnx_required(call, index + SCALE),
                               td_onnx_input(call, index + ZERO_POINT));
  return *td_onnx_standard(call, "DequantizeLinear", inputs, TD_ONNX_ATTR("axis", .integer = axis));
}

// The optimiser may have put the channels last, where the standard operators have them second.
static td_value import_channels_last(const td_onnx_call *call, td_values operands) {
  if (!td_onnx_has_rank(call, 0, 3, TD_MAX_RANK)) return operands.items[0];
  int last = operands.items[0]->shape.rank - 1;
  operands.items[0] = td_move_axis(call->graph, operands.items[0], last, 1);
  return td_move_axis(call->graph,
                      td_onnx_import_as(call, call->core, TD_ONNX_LAST_OPSET, operands), 1, last);
}

static td_value import_in_layout(const td_onnx_call *call, td_values operands) {
  if (td_onnx_int(call, "channels_last", 0)) return import_channels_last(call, operands);
  return td_onnx_import_as(call, call->core, td_onnx_int(call, "opset", TD_ONNX_LAST_OPSET),
                           operands);
}

// The result's zero point follows its scale.
static td_value quantized(const td_onnx_call *call, td_value y, size_t scale, td_dtype type) {
  td_value zero_point = td_onnx_input(call, scale + 1);
  if (!zero_point) zero_point = td_full(call->graph, type, (td_dims){0}, 0);
  return *td_onnx_standard(call, "QuantizeLinear",
                           TD_VALUES(y, td_onnx_required(call, scale), zero_point),
                           TD_ONNX_NO_ATTRS);
}

// `count` operands start at input `first`, and the result's scale is input `scale`.
static td_value enclose(const td_onnx_call *call, td_values operands, size_t first, size_t count,
                        size_t scale) {
  for (size_t i = 0; i < count; i++)
    TD_PUSH(call->graph->arena, &operands, dequantized_input(call, first + i * OPERAND_INPUTS, 1));
  return quantized(call, import_in_layout(call, operands), scale, call->inputs.items[first]->type);
}

static td_value unary(const td_onnx_call *call) {
  return enclose(call, (td_values){0}, 0, 1, OPERAND_INPUTS);
}

static td_value binary(const td_onnx_call *call) {
  return enclose(call, (td_values){0}, 0, 2, 2 * (size_t)OPERAND_INPUTS);
}

static td_value where(const td_onnx_call *call) {
  td_values condition = {0};
  TD_PUSH(call->graph->arena, &condition, call->inputs.items[0]);
  return enclose(call, condition, 1, 2, 1 + 2 * OPERAND_INPUTS);
}

static td_value concat(const td_onnx_call *call) {
  return enclose(call, (td_values){0}, 2, call->inputs.count / OPERAND_INPUTS, 0);
}

// With no scale for it, the result stays real.
static td_value gemm(const td_onnx_call *call) {
  enum { A, B = OPERAND_INPUTS, C = 2 * OPERAND_INPUTS, RESULT_SCALE };
  td_graph *graph = call->graph;
  const td_value *in = call->inputs.items;
  td_value a = dequantized_input(call, A, 1), bias = td_onnx_input(call, C);
  td_value b = dequantized_input(call, B, !td_onnx_int(call, "transB", 0));
  if (bias) {
    td_value scale = td_times(graph, in[A + SCALE], in[B + SCALE]);
    scale = td_scaled(graph, scale, td_onnx_real(call, "alpha", 1));
    bias = td_times(graph, td_cast_to(graph, bias, TD_F32), scale);
  }
  td_value y = td_onnx_import_as(call, "Gemm", TD_ONNX_LAST_OPSET, TD_VALUES(a, b, bias));
  return td_onnx_input(call, RESULT_SCALE) ? quantized(call, y, RESULT_SCALE, in[A]->type) : y;
}

static td_value conv(const td_onnx_call *call) {
  enum { INPUTS = 9 };
  td_value inputs[INPUTS];
  for (size_t i = 0; i < INPUTS; i++) inputs[i] = td_onnx_input(call, i);
  return import_in_layout(call, (td_values){inputs, INPUTS});
}

static td_value max_pool(const td_onnx_call *call) {
  return import_channels_last(call, TD_VALUES(call->inputs.items[0]));
}

const td_onnx_op td_onnx_qlinear_ops[] = {
    {"com.microsoft.QuantizeLinear", 1, 2, as_standard, "QuantizeLinear"},
    {"com.microsoft.DequantizeLinear", 1, 2, as_standard, "DequantizeLinear"},
    {"com.microsoft.NhwcMaxPool", 1, 1, max_pool, "MaxPool"},
    {"com.microsoft.QGemm", 1, 6, gemm},
    {"com.microsoft.QLinearAdd", 1, 2, binary, "Add"},
    {"com.microsoft.QLinearAveragePool", 1, 2, unary, "AveragePool"},
    {"com.microsoft.QLinearConcat", 1, 5, concat, "Concat"},
    {"com.microsoft.QLinearConv", 1, 8, conv, "QLinearConv"},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 2, unary, "GlobalAveragePool"},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, unary, "LeakyRelu"},
    {"com.microsoft.QLinearMul", 1, 2, binary, "Mul"},
    {"com.microsoft.QLinearSigmoid", 1, 2, unary, "Sigmoid"},
    {"com.microsoft.QLinearSoftmax", 1, 2, unary, "Softmax"},
    {"com.microsoft.QLinearWhere", 1, 9, where, "Where"},
    {0},
};
