// What dynamic quantisation writes: products of 8-bit weights with reals that are quantised at run
// time, by their range.
#include "compiler/frontends/onnx/microsoft/standard.h"
#include "compiler/frontends/positions.h"

typedef struct {
  td_value values, scale, zero_point; // the last may be NULL
} operand;

static operand quantized_by_range(const td_onnx_call *call, td_value x) {
  const td_value *parts =
      td_onnx_standard(call, "DynamicQuantizeLinear", TD_VALUES(x), TD_ONNX_NO_ATTRS);
  return (operand){parts[0], parts[1], parts[2]};
}

static td_value real_product(const td_onnx_call *call, operand a, operand b) {
  td_graph *graph = call->graph;
  td_values inputs = TD_VALUES(a.values, b.values, a.zero_point, b.zero_point);
  td_value sums = *td_onnx_standard(call, "MatMulInteger", inputs, TD_ONNX_NO_ATTRS);
  td_value scale =
      td_times(graph, td_cast_to(graph, a.scale, TD_F32), td_cast_to(graph, b.scale, TD_F32));
  return td_cast_to(graph, td_times(graph, td_cast_to(graph, sums, TD_F32), scale), b.scale->type);
}

static td_value dynamic_matmul(const td_onnx_call *call) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  const td_value *in = call->inputs.items;
  operand b = {in[B], in[B_SCALE], td_onnx_input(call, B_ZERO)};
  return td_onnx_plus_input(call, real_product(call, quantized_by_range(call, in[A]), b), BIAS);
}

static td_value matmul_to_float(const td_onnx_call *call) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  const td_value *in = call->inputs.items;
  operand a = {in[A], in[A_SCALE], td_onnx_input(call, A_ZERO)},
          b = {in[B], in[B_SCALE], td_onnx_input(call, B_ZERO)};
  return td_onnx_plus_input(call, real_product(call, a, b), BIAS);
}

// The LSTM's inputs are the standard one's, with both weights transposed, and then their
// parameters: for each direction, one or a row.
enum { X, W, R, LENGTHS = 4, W_SCALE = 8, W_ZERO, R_SCALE, R_ZERO };

static td_value of_direction(const td_onnx_call *call, size_t index, int64_t direction) {
  return td_item_along(call->graph, td_onnx_required(call, index), 0, TD_SIZE(direction));
}

static td_value project_in_integers(const td_onnx_call *call, td_value x, int64_t direction) {
  td_graph *graph = call->graph;
  td_value lengths = td_onnx_input(call, LENGTHS);
  if (lengths) { // steps that no sequence reaches do not widen the range
    td_value longest = td_cast_to(graph, td_unary_op(graph, "max", lengths), TD_I64);
    td_value steps = td_along_axis(graph, td_iota(graph, x->shape.dims[0]), 0, 3);
    x = td_where(graph, td_binary_op(graph, "less", steps, longest), x,
                 td_scalar_like(graph, x, 0));
  }
  operand weights = {of_direction(call, W, direction), of_direction(call, W_SCALE, direction),
                     of_direction(call, W_ZERO, direction)};
  return real_product(call, quantized_by_range(call, x), weights);
}

static td_value for_each_row(const td_onnx_call *call, size_t index) {
  td_value parameter = td_cast_to(call->graph, td_onnx_required(call, index), TD_F32);
  if (!td_onnx_has_rank(call, index, 1, 2)) return parameter;
  td_size columns = parameter->shape.rank == 2 ? parameter->shape.dims[1] : TD_SIZE(1);
  return td_reshape(call->graph, parameter, TD_DIMS(parameter->shape.dims[0], 1, columns));
}

static td_value dynamic_lstm(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  if (!td_onnx_has_rank(call, R, 3, 3)) return call->inputs.items[X];
  td_value weights = td_cast_to(graph, call->inputs.items[R], TD_F32);
  weights = td_minus(graph, weights, for_each_row(call, R_ZERO));
  weights = td_times(graph, weights, for_each_row(call, R_SCALE));
  td_onnx_call standard = *call;
  standard.inputs.items =
      td_arena_copy(graph->arena, call->inputs.items, call->inputs.count * sizeof(td_value));
  standard.inputs.items[R] = td_move_axis(graph, weights, 2, 1);
  return td_onnx_recur(&standard, project_in_integers, TD_ATTRS(TD_INT("quantize_state", 1)));
}

const td_onnx_op td_onnx_dynamic_ops[] = {
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, 4, matmul_to_float},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, dynamic_lstm, "nn.lstm"},
    {0},
};
