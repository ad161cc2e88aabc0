#include "compiler/frontends/mxnet/operators.h"

#include "base/memory.h"
#include "base/text.h"
#include "compiler/frontends/relay/operators.h"

static const struct {
  const char *alias, *name;
} aliases[] = {
    {"BatchNorm_v1", "BatchNorm"},
    {"CuDNNBatchNorm", "BatchNorm"},
    {"Convolution_v1", "Convolution"},
    {"Pooling_v1", "Pooling"},
    {"Softmax", "SoftmaxOutput"},
    {"ElementWiseSum", "add_n"},
    {"_Plus", "elemwise_add"},
    {"_plus", "elemwise_add"},
    {"_add", "elemwise_add"},
    {"_Minus", "elemwise_sub"},
    {"_minus", "elemwise_sub"},
    {"_sub", "elemwise_sub"},
    {"_Mul", "elemwise_mul"},
    {"_mul", "elemwise_mul"},
    {"_Div", "elemwise_div"},
    {"_div", "elemwise_div"},
    {"_Power", "_power"},
    {"_Maximum", "_maximum"},
    {"_Minimum", "_minimum"},
    {"_PlusScalar", "_plus_scalar"},
    {"_MinusScalar", "_minus_scalar"},
    {"_RMinusScalar", "_rminus_scalar"},
    {"_MulScalar", "_mul_scalar"},
    {"_DivScalar", "_div_scalar"},
    {"_RDivScalar", "_rdiv_scalar"},
    {"_PowerScalar", "_power_scalar"},
    {"_RPowerScalar", "_rpower_scalar"},
    {"_MaximumScalar", "_maximum_scalar"},
    {"_MinimumScalar", "_minimum_scalar"},
    {"broadcast_plus", "broadcast_add"},
    {"broadcast_minus", "broadcast_sub"},
    {"broadcast_axes", "broadcast_axis"},
    {"sum_axis", "sum"},
    {"max_axis", "max"},
    {"min_axis", "min"},
    {"identity", "_copy"},
    {"stop_gradient", "BlockGrad"},
    {"make_loss", "MakeLoss"},
    {"cast", "Cast"},
    {"amp_cast", "Cast"},
    {"concat", "Concat"},
    {"crop", "slice"},
    {"flatten", "Flatten"},
    {"flip", "reverse"},
    {"pad", "Pad"},
    {"reshape", "Reshape"},
    {"split", "SliceChannel"},
    {"swapaxes", "SwapAxis"},
    {"_contrib_box_non_maximum_suppression", "_contrib_box_nms"},
    {"MultiBoxPrior", "_contrib_MultiBoxPrior"},
    {"MultiBoxDetection", "_contrib_MultiBoxDetection"},
};

const td_mxnet_op *td_mxnet_find_op(const char *name) {
  static const td_mxnet_op *const tables[] = {
      td_mxnet_layer_ops,     td_mxnet_normalization_ops, td_mxnet_math_ops,
      td_mxnet_reduction_ops, td_mxnet_movement_ops,      td_mxnet_indexing_ops,
      td_mxnet_image_ops,     td_mxnet_detection_ops,     td_mxnet_multibox_ops};
  for (size_t i = 0; i < TD_COUNT(aliases); i++)
    if (td_streq(aliases[i].alias, name)) name = aliases[i].name;
  for (size_t i = 0; i < TD_COUNT(tables); i++)
    for (const td_mxnet_op *op = tables[i]; op->definition.name; op++)
      if (td_streq(op->definition.name, name)) return op;
  return NULL;
}

td_dtype td_mxnet_result_type(const td_mxnet_op *op, const td_attrs *attrs,
                              const td_dtype *operands, size_t output) {
  return op->type ? op->type(attrs, operands, output) : operands[0];
}

td_values td_mxnet_apply(td_graph *graph, const td_mxnet_op *op, td_values operands,
                         td_attrs attrs) {
  const td_relay_op *definition = &op->definition;
  td_values results = {0};
  td_relay_call call = {graph, definition, operands, operands.count ? operands.items[0] : NULL,
                        attrs, &results};
  bool has_more = definition->takes_more_operands && operands.count > definition->operands;
  if (!has_more && !td_mxnet_has_operands(&call, definition->operands)) return results;
  td_value last = definition->build ? definition->build(&call)
                                    : td_mxnet_by_relay(graph, definition->core, operands, attrs);
  TD_PUSH(graph->arena, &results, last);

  td_dtype types[] = {TD_F32, TD_F32};
  for (size_t i = 0; i < operands.count && i < TD_COUNT(types); i++)
    types[i] = operands.items[i]->type;
  for (size_t i = 0; i < results.count; i++) {
    td_value y = td_cast_to(graph, results.items[i], td_mxnet_result_type(op, &attrs, types, i));
    results.items[i] = y->shape.rank ? y : td_flatten(graph, y); // MXNet has no scalars
  }
  return results;
}

td_dtype td_mxnet_stated_or_same_type(const td_attrs *attrs, const td_dtype *operands,
                                      size_t output) {
  (void)output;
  const td_attr *stated = td_find_attr(attrs, "dtype");
  td_dtype type;
  return stated && stated->text && td_dtype_parse_in(TD_NAMING_TVM, stated->text, &type)
             ? type
             : operands[0];
}

td_dtype td_mxnet_stated_type(const td_attrs *attrs, const td_dtype *operands, size_t output) {
  (void)operands;
  return td_mxnet_stated_or_same_type(attrs, &TD_F32, output);
}

td_dtype td_mxnet_type_of_second(const td_attrs *attrs, const td_dtype *operands, size_t output) {
  (void)attrs, (void)output;
  return operands[1];
}

td_value td_mxnet_identity(const td_relay_call *call) { return call->x; }

bool td_mxnet_has_operands(const td_relay_call *call, size_t count) {
  if (call->operands.count != count)
    td_relay_fail(call, "it takes %zu inputs, not %zu", count, call->operands.count);
  return !call->graph->error;
}

bool td_mxnet_has_rank(const td_relay_call *call, td_value x, int least, int most) {
  if (x->shape.rank < least || x->shape.rank > most)
    td_relay_fail(call, "%s has too %s dimensions", td_dims_format(&x->shape).text,
                  x->shape.rank < least ? "few" : "many");
  return !call->graph->error;
}

int64_t td_mxnet_required_int(const td_relay_call *call, const char *name) {
  if (!td_find_attr(&call->attrs, name)) td_relay_fail(call, "%s is missing", name);
  return td_relay_int(call, name, 1);
}

bool td_mxnet_is(const td_relay_call *call, const char *name, const char *word) {
  return td_streq(td_relay_text(call, name, ""), word);
}

td_value td_mxnet_weight(const td_relay_call *call, size_t index) {
  td_value weight = call->operands.items[index];
  if (weight->is_constant && td_is_float(weight->type) && !td_is_float(call->x->type))
    td_relay_fail(call, "its input is %s, but its weight is %s: a Cast must come first",
                  td_dtype_name(call->x->type), td_dtype_name(weight->type));
  return td_cast_to(call->graph, weight, call->x->type);
}

td_value td_mxnet_part(const td_relay_call *call, td_value x, int axis, td_size begin,
                       td_size count) {
  td_size end = td_size_add(begin, count);
  if (call->graph->error) return x;
  if (!td_require_at_most(0, begin) || !td_require_at_most(0, count) ||
      !td_require_at_most(end, x->shape.dims[axis]))
    return td_relay_fail(call, "axis %d of %s has no positions from %s to %s", axis,
                         td_dims_format(&x->shape).text, td_size_format(begin).text,
                         td_size_format(end).text);
  // The slice's own extent is a minimum, which the requirements above have settled.
  td_dims shape = x->shape;
  shape.dims[axis] = count;
  return td_reshape(call->graph, td_slice(call->graph, x, axis, begin, end), shape);
}

td_value td_mxnet_by_relay(td_graph *graph, const char *op, td_values operands, td_attrs attrs) {
  if (graph->error) return operands.items[0];
  return td_relay_apply(graph, op, operands, TD_NO_ATTRS, attrs).items[0];
}
