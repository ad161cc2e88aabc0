// The quantised operators. QuantizeLinear and DequantizeLinear stay as they are here, and a graph
// pass makes integer operators of the groups that they enclose.
#include "compiler/frontends/onnx/blocks.h"
#include "compiler/frontends/onnx/trace.h"

static td_value zero_point_or_0(const td_onnx_call *call, size_t index, td_dtype type) {
  td_value given = td_onnx_input(call, index);
  return given
             ? given
             : td_literal(call->graph,
                          &(td_tensor){NULL, type, .data = TD_NEW(call->graph->arena, td_scalar)});
}

static bool is_single(td_value x) { return td_dims_are_single(&x->shape); }

static td_dtype type_attr(const td_onnx_call *call, const char *name, td_dtype otherwise) {
  int64_t code = td_onnx_int(call, name, 0);
  if (code) td_graph_check(call->graph, td_onnx_dtype(code, &otherwise));
  return otherwise;
}

// Gives each element along `axis` the parameter of its block.
static td_value per_element(const td_onnx_call *call, td_value parameter, td_value x,
                            int64_t block) {
  td_graph *graph = call->graph;
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 1), x->shape.rank);
  td_dims blocks = x->shape;
  td_size extent = blocks.dims[axis];
  blocks.dims[axis] = td_size_ceil_div(extent, block);
  if (is_single(parameter)) return parameter;
  if (block < 0 || !td_require_equal_dims(&blocks, &parameter->shape))
    return td_graph_fail(graph, TD_INVALID, "%s does not give %s in blocks of %lld",
                         td_dims_format(&parameter->shape).text, td_dims_format(&x->shape).text,
                         (long long)block);
  td_value sources = td_size_op(graph, "floor_divide", td_iota(graph, extent), TD_SIZE(block));
  return td_apply(graph, "take", TD_VALUES(parameter, sources), TD_ATTRS(TD_INT("axis", axis)));
}

static td_attrs conversion_attrs(td_graph *graph, int64_t axis, td_dtype type) {
  return td_attrs_with(graph->arena, &TD_ATTRS(TD_INT("axis", axis), TD_TEXT("rounding", "TOEVEN")),
                       TD_ATTRS(TD_TEXT("out_dtype", td_dtype_name(type))));
}

// `core` is "quantize" or "dequantize".
static td_value convert(const td_onnx_call *call, td_value x, td_value zero_point, td_dtype type) {
  td_graph *graph = call->graph;
  td_value scale = call->inputs.items[1];
  int64_t block = td_onnx_int(call, "block_size", 0);
  if (block) {
    scale = per_element(call, scale, x, block);
    zero_point = per_element(call, zero_point, x, block);
  }
  return td_apply(
      graph, td_arena_printf(graph->arena, "qnn.%s%s", block ? "broadcast_" : "", call->core),
      TD_VALUES(x, scale, zero_point), conversion_attrs(graph, td_onnx_int(call, "axis", 1), type));
}

static td_value quantize_linear(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  TD_ONNX_IGNORE(call, "saturate"); // it applies to 8-bit floats
  td_dtype type = TD_U8;
  int bits = td_onnx_notes_on(call, td_onnx_input(call, 2)).bits;
  int64_t code = td_onnx_int(call, "output_dtype", 0);
  if (code) td_graph_check(graph, td_onnx_held_dtype(code, &type, &bits));
  td_value x = call->inputs.items[0], zero_point = zero_point_or_0(call, 2, type);
  td_dtype precision = type_attr(call, "precision", call->inputs.items[1]->type);
  td_value y = convert(call, td_cast_to(graph, x, precision), zero_point, zero_point->type);
  if (!bits) return y;
  int lowest = td_is_signed(y->type) ? -(1 << (bits - 1)) : 0;
  return td_onnx_note(call, td_clip(graph, y, lowest, lowest + (1 << bits) - 1),
                      (td_onnx_notes){bits});
}

// For the products and look-ups that read them, or NULL unless they are weights in blocks.
static const td_onnx_blocks *weights_in_blocks(const td_onnx_call *call, td_value y) {
  td_graph *graph = call->graph;
  td_value codes = call->inputs.items[0], scales = call->inputs.items[1];
  int64_t size = td_onnx_int(call, "block_size", 0);
  if (!y->is_constant || size < 1 || size > INT32_MAX || codes->type.bits != 8 ||
      is_single(scales) || !td_dtype_equal(y->type, scales->type))
    return NULL;
  int bits = td_onnx_notes_on(call, codes).bits;
  td_onnx_blocks blocks = {codes, .bits = bits ? bits : 8,
                           .axis = td_onnx_axis(call, td_onnx_int(call, "axis", 1), y->shape.rank),
                           .size = size, .scales = scales};
  if (td_onnx_input(call, 2) || !td_is_signed(codes->type))
    blocks.zero_points = td_broadcast_to(graph, zero_point_or_0(call, 2, TD_U8), scales->shape);
  return td_arena_copy(graph->arena, &blocks, sizeof blocks);
}

static td_value dequantize_linear(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_value y = convert(call, x, zero_point_or_0(call, 2, x->type),
                       type_attr(call, "output_dtype", call->inputs.items[1]->type));
  return td_onnx_note(call, y, (td_onnx_notes){.blocks = weights_in_blocks(call, y)});
}

static td_value quantize(td_graph *graph, td_value x, td_value scale, td_value zero_point) {
  return td_apply(graph, "qnn.quantize", TD_VALUES(x, scale, zero_point),
                  conversion_attrs(graph, 1, zero_point->type));
}

static td_value dynamic_quantize_linear(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], zero = td_scalar_like(graph, x, 0);
  td_value low = td_binary_op(graph, "minimum", td_unary_op(graph, "min", x), zero);
  td_value high = td_binary_op(graph, "maximum", td_unary_op(graph, "max", x), zero);
  td_value range = td_binary_op(graph, "subtract", high, low);
  td_value scale = td_binary_op(graph, "divide", range, td_scalar_like(graph, x, UINT8_MAX));
  td_value is_flat = td_binary_op(graph, "equal", range, zero);
  scale =
      td_apply(graph, "where", TD_VALUES(is_flat, td_scalar_like(graph, x, 1), scale), TD_NO_ATTRS);
  td_value zero_point =
      quantize(graph, td_unary_op(graph, "negative", low), scale, td_cast_to(graph, zero, TD_U8));
  call->outputs[1] = scale;
  call->outputs[2] = zero_point;
  return quantize(graph, x, scale, zero_point);
}

// What a product multiplies. Its scales matter only to the requantisation after it.
typedef struct {
  td_value values, zero_point;
} operand;

static operand operand_at(const td_onnx_call *call, size_t values, size_t zero_point) {
  td_value x = call->inputs.items[values];
  return (operand){x, zero_point_or_0(call, zero_point, x->type)};
}

static td_values product_inputs(td_graph *graph, operand x, operand weights) {
  td_value one = td_cast_to(graph, td_scalar_like(graph, x.values, 1), TD_F32);
  td_value inputs[] = {x.values, weights.values, x.zero_point, weights.zero_point, one, one};
  return (td_values){td_arena_copy(graph->arena, inputs, sizeof inputs), 6};
}

static td_value convolve(const td_onnx_call *call, operand x, operand weights) {
  return td_onnx_convolve(call, "qnn.conv", weights.values, product_inputs(call->graph, x, weights),
                          TD_NO_ATTRS);
}

// A vector of the left operand's scales or zero points has one for each row.
static td_value by_row(td_graph *graph, td_value parameter) {
  return parameter->shape.rank == 1 && !is_single(parameter) ? td_along_axis(graph, parameter, 0, 2)
                                                             : parameter;
}

static td_value centered(td_graph *graph, operand x) {
  td_value zero_point =
      is_single(x.zero_point) ? td_reshape(graph, x.zero_point, (td_dims){0}) : x.zero_point;
  return td_binary_op(graph, "subtract", td_cast_to(graph, x.values, TD_I32),
                      td_cast_to(graph, zero_point, TD_I32));
}

static td_value multiply(td_graph *graph, operand a, operand b) {
  if (b.values->shape.rank != 2 || b.zero_point->shape.rank > 1 || !is_single(a.zero_point)) {
    a.zero_point = by_row(graph, a.zero_point);
    td_value left = centered(graph, a);
    return td_matrix_product(graph, left, centered(graph, b));
  }
  b.values = td_transpose(graph, b.values, (int64_t[]){1, 0});
  return td_apply(graph, "qnn.dense", product_inputs(graph, a, b), TD_NO_ATTRS);
}

static td_value conv_integer(const td_onnx_call *call) {
  return convolve(call, operand_at(call, 0, 2), operand_at(call, 1, 3));
}

static td_value matmul_integer(const td_onnx_call *call) {
  return multiply(call->graph, operand_at(call, 0, 2), operand_at(call, 1, 3));
}

// The inputs of QLinear operators: two operands and the result, each with a scale and a zero point.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static td_value scale_of_sums(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value left = td_cast_to(graph, by_row(graph, call->inputs.items[A_SCALE]), TD_F64);
  return td_binary_op(graph, "multiply", left,
                      td_cast_to(graph, call->inputs.items[B_SCALE], TD_F64));
}

static td_value requantize(const td_onnx_call *call, td_value sums, int axis) {
  const td_value *in = call->inputs.items;
  td_value scale = td_scale_for_float32_factor(call->graph, scale_of_sums(call), in[Y_SCALE]);
  return td_apply(
      call->graph, scale->shape.rank > 1 ? "qnn.broadcast_requantize" : "qnn.requantize",
      TD_VALUES(sums, scale, td_scalar_like(call->graph, sums, 0), in[Y_SCALE], in[Y_ZERO]),
      TD_ATTRS(TD_INT("axis", axis), TD_TEXT("out_dtype", td_dtype_name(in[Y_ZERO]->type))));
}

static td_value linear_conv(const td_onnx_call *call) {
  td_value sums = convolve(call, operand_at(call, A, A_ZERO), operand_at(call, B, B_ZERO));
  td_value bias = td_onnx_input(call, BIAS);
  if (bias) sums = td_binary_op(call->graph, "nn.bias_add", sums, bias);
  return requantize(call, sums, 1);
}

static td_value linear_matmul(const td_onnx_call *call) {
  return requantize(
      call, multiply(call->graph, operand_at(call, A, A_ZERO), operand_at(call, B, B_ZERO)), -1);
}

const td_onnx_op td_onnx_quantized_ops[] = {
    {"QuantizeLinear", 10, 2, quantize_linear, "quantize", .narrow = TD_ONNX_READS},
    {"DequantizeLinear", 10, 2, dequantize_linear, "dequantize", .narrow = TD_ONNX_READS},
    {"DynamicQuantizeLinear", 11, 1, dynamic_quantize_linear},
    {"ConvInteger", 10, 2, conv_integer},
    {"MatMulInteger", 10, 2, matmul_integer},
    {"QLinearConv", 10, 8, linear_conv},
    {"QLinearMatMul", 10, 8, linear_matmul},
    {0},
};
