// Makes conversions elementwise, so that they join the kernel before them. Quantised products that
// have no algorithms of their own become plain ones on integers, which do.
//   before: qnn.requantize(qnn.batch_matmul(x, y, x_zero, y_zero, ...), scales, ..., axis=2)
//   after:  qnn.broadcast_requantize(nn.batch_matmul(int16(x) - x_zero, int16(y) - y_zero), ...)
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantized.h"

static td_value spread(td_graph *graph, td_value parameter, int axis, int rank) {
  return td_dims_are_single(&parameter->shape) ? td_reshape(graph, parameter, (td_dims){0})
                                               : td_along_axis(graph, parameter, axis, rank);
}

static td_value lower_product(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_op_call call = td_call_of(&rewriter->ir, node);
  td_quantized_product product;
  if (td_is_int8_product(&call) || !td_read_quantized_product(&call, &product)) return node;
  td_value operands[2];
  for (int i = 0; i < 2; i++) {
    td_value x = td_cast_to(graph, node->inputs.items[i], product.operands[i]);
    td_value zero_point = spread(graph, node->inputs.items[2 + i], product.axes[i], x->shape.rank);
    operands[i] = td_binary_op(graph, "subtract", x, td_cast_to(graph, zero_point, x->type));
  }
  return td_apply(graph, product.plain, (td_values){operands, 2}, product.attrs);
}

static td_value lower_conversion(td_rewriter *rewriter, td_value node, const char *twin) {
  td_graph *graph = rewriter->graph;
  td_op_call call = td_call_of(&rewriter->ir, node);
  int rank = node->shape.rank, axis = (int)td_attr_int(&call, "axis", -1);
  td_values inputs = {0};
  TD_PUSH(graph->arena, &inputs, node->inputs.items[0]);
  for (size_t i = 1; i < node->inputs.count; i++)
    TD_PUSH(graph->arena, &inputs,
            spread(graph, node->inputs.items[i], axis < 0 ? axis + rank : axis, rank));
  return td_apply(graph, twin, inputs, node->attrs);
}

static td_value lower(td_rewriter *rewriter, td_value node) {
  if (td_is_quantized_product(node->op)) return lower_product(rewriter, node);
  const char *twin = td_broadcasting_twin(node->op);
  return twin ? lower_conversion(rewriter, node, twin) : node;
}

void td_lower_quantized(td_graph *graph) { td_rewrite_graph(graph, lower); }
