#include "compiler/frontends/tflite/quantized.h"

#include <math.h>

enum { TABLE_SIZE = 256 };

static td_value parameter(td_graph *graph, const td_tflite_tensor *tensor, td_dtype type,
                          size_t count, void *data) {
  if (!count)
    return td_graph_fail(graph, TD_INVALID, "the tensor \"%s\" has no scale", tensor->tensor.name);
  return td_literal(graph, &(td_tensor){NULL, type, {count > 1, {(int64_t)count}}, data});
}

td_value td_tflite_scale(td_graph *graph, const td_tflite_tensor *tensor) {
  return parameter(graph, tensor, TD_F32, tensor->scales.count, tensor->scales.items);
}

td_value td_tflite_zero_point(td_graph *graph, const td_tflite_tensor *tensor) {
  return parameter(graph, tensor, TD_I32, tensor->zero_points.count, tensor->zero_points.items);
}

td_value td_tflite_dequantize(td_graph *graph, td_value x, const td_tflite_tensor *tensor) {
  if (!td_tflite_is_quantized(tensor)) return x;
  if (x->type.bits == 64) x = td_cast_to(graph, x, TD_F32);
  if (td_is_float(x->type))
    return td_binary_op(graph, "multiply", x, td_tflite_scale(graph, tensor));
  return td_apply(graph, "qnn.dequantize",
                  TD_VALUES(x, td_tflite_scale(graph, tensor), td_tflite_zero_point(graph, tensor)),
                  TD_ATTRS(TD_INT("axis", tensor->axis)));
}

td_value td_tflite_quantize(td_graph *graph, td_value x, const td_tflite_tensor *tensor) {
  if (!td_tflite_is_quantized(tensor)) return x;
  return td_apply(graph, "qnn.quantize",
                  TD_VALUES(x, td_tflite_scale(graph, tensor), td_tflite_zero_point(graph, tensor)),
                  TD_ATTRS(TD_INT("axis", tensor->axis),
                           TD_TEXT("out_dtype", td_dtype_name(tensor->tensor.type))));
}

td_value td_tflite_centered(td_graph *graph, td_value x, const td_tflite_tensor *tensor,
                            td_dtype type) {
  td_value zero_point = td_cast_to(graph, td_tflite_zero_point(graph, tensor), type);
  if (zero_point->shape.rank)
    zero_point = td_along_axis(graph, zero_point, tensor->axis, x->shape.rank);
  return td_binary_op(graph, "subtract", td_cast_to(graph, x, type), zero_point);
}

td_value td_tflite_requantize(const td_tflite_call *call, td_value x, td_value scale,
                              td_value zero_point, const char *rounding) {
  td_graph *graph = call->graph;
  const td_tflite_tensor *result = td_tflite_result(call);
  return td_apply(graph, "qnn.requantize",
                  TD_VALUES(x, scale, zero_point, td_tflite_scale(graph, result),
                            td_tflite_zero_point(graph, result)),
                  TD_ATTRS(TD_INT("axis", -1), TD_TEXT("rounding", rounding),
                           TD_TEXT("out_dtype", td_dtype_name(result->tensor.type))));
}

static bool is_8_bit(const td_tflite_tensor *tensor, bool may_have_many_scales) {
  return td_tflite_is_quantized(tensor) && tensor->tensor.type.bits == 8 &&
         (tensor->scales.count == 1 || may_have_many_scales);
}

bool td_tflite_is_8_bit(const td_tflite_call *call, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!is_8_bit(td_tflite_operand(call, i), i == 1 && call->inputs.items[i]->is_constant))
      return false;
  return is_8_bit(td_tflite_result(call), false);
}

td_value td_tflite_in_float(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_tflite_call real = *call;
  real.inputs = (td_values){0};
  for (size_t i = 0; i < call->inputs.count; i++)
    TD_PUSH(graph->arena, &real.inputs,
            td_tflite_dequantize(graph, call->inputs.items[i], td_tflite_operand(call, i)));
  if (graph->error) return call->inputs.items[0];
  call->outputs[0] = call->op->import(&real);
  for (size_t i = 0; i < call->node->outputs.count && call->outputs[i]; i++)
    call->outputs[i] = td_tflite_quantize(graph, call->outputs[i], call->node->outputs.items[i]);
  return call->outputs[0];
}

td_value td_tflite_signed_weights(const td_tflite_call *call, size_t index) {
  const td_tflite_tensor *weights = td_tflite_operand(call, index);
  td_value x = call->inputs.items[index];
  if (!td_is_float(td_tflite_result(call)->tensor.type) || !td_tflite_is_quantized(weights) ||
      !x->is_constant || !td_dtype_equal(x->type, TD_U8) || weights->zero_points.items[0])
    return x;
  return td_cast_to(call->graph, x, TD_I8);
}

td_value td_tflite_with_real_weights(const td_tflite_call *call) {
  td_tflite_call corrected = *call;
  corrected.inputs = (td_values){0};
  for (size_t i = 0; i < call->inputs.count; i++)
    TD_PUSH(call->graph->arena, &corrected.inputs, td_tflite_signed_weights(call, i));
  return td_tflite_in_float(&corrected);
}

bool td_tflite_has_two_plain_operands(const td_tflite_call *call) {
  return td_tflite_is_8_bit(call, 2) && td_tflite_operand(call, 1)->scales.count == 1;
}

td_value td_tflite_on_integers(const td_tflite_call *call, const char *op, td_value result_scale,
                               td_attrs attrs) {
  td_graph *graph = call->graph;
  const td_tflite_tensor *a = td_tflite_operand(call, 0), *b = td_tflite_operand(call, 1);
  return td_apply(graph, op,
                  TD_VALUES(call->inputs.items[0], call->inputs.items[1], td_tflite_scale(graph, a),
                            td_tflite_zero_point(graph, a), td_tflite_scale(graph, b),
                            td_tflite_zero_point(graph, b), result_scale,
                            td_tflite_zero_point(graph, td_tflite_result(call))),
                  td_attrs_with(graph->arena, &attrs, TD_ATTRS(TD_TEXT("rounding", "TWICE"))));
}

// LiteRT finds the factor in float32. The result's scale is nudged so as to give the same one.
td_value td_tflite_product_of_integers(const td_tflite_call *call) {
  float a = td_tflite_only_scale(td_tflite_operand(call, 0)),
        b = td_tflite_only_scale(td_tflite_operand(call, 1));
  float factor = a * b / td_tflite_only_scale(td_tflite_result(call));
  return td_tflite_on_integers(call, "qnn.mul",
                               td_full(call->graph, TD_F64, (td_dims){0}, (double)a * b / factor),
                               TD_NO_ATTRS);
}

td_value td_tflite_every_input(const td_tflite_call *call) {
  td_dtype type = call->inputs.items[0]->type;
  uint8_t *bytes = TD_NEW_ARRAY(call->graph->arena, uint8_t, TABLE_SIZE);
  for (int i = 0; i < TABLE_SIZE; i++) bytes[i] = (uint8_t)(i + td_lowest_integer(type));
  return td_literal(call->graph, &(td_tensor){NULL, type, TD_SHAPE(TABLE_SIZE), bytes});
}

td_value td_tflite_look_up(const td_tflite_call *call, td_value table) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], wide = td_cast_to(graph, x, TD_I16);
  td_value lowest = td_scalar_like(graph, wide, (double)td_lowest_integer(x->type));
  td_value position = td_cast_to(graph, td_binary_op(graph, "subtract", wide, lowest), TD_U8);
  return td_binary_op(graph, "take", table, position);
}

td_value td_tflite_by_table(const td_tflite_call *call) {
  if (!td_tflite_is_8_bit(call, 1)) return td_tflite_in_float(call);
  td_tflite_call on_all = *call;
  on_all.inputs = TD_VALUES(td_tflite_every_input(call));
  return td_tflite_look_up(call, td_tflite_in_float(&on_all));
}

td_value td_tflite_times_fixed_point(td_graph *graph, td_value x, td_size multiplier,
                                     td_size shift) {
  return td_apply(graph, "qnn.fixed_point_multiply",
                  TD_VALUES(x, td_size_like(graph, x, multiplier), td_size_like(graph, x, shift)),
                  TD_ATTRS(TD_TEXT("rounding", "TWICE")));
}

td_value td_tflite_from_steps(const td_tflite_call *call, td_value steps) {
  td_graph *graph = call->graph;
  const td_tflite_tensor *result = td_tflite_result(call);
  td_dtype type = result->tensor.type;
  td_value sum = td_plus(graph, steps, td_tflite_zero_point(graph, result));
  return td_cast_to(
      graph, td_clip(graph, sum, (double)td_lowest_integer(type), (double)td_highest_integer(type)),
      type);
}

void td_tflite_fixed_point(double factor, int64_t *multiplier, int64_t *shift) {
  int exponent = 0;
  *multiplier = isfinite(factor) ? llround(ldexp(frexp(factor, &exponent), 31)) : 0;
  if (*multiplier > INT32_MAX) {
    *multiplier /= 2;
    exponent++;
  }
  if (exponent < -31) *multiplier = exponent = 0;
  *shift = 31 - exponent;
}
