// Lets a product take its operand in the layout that it already has, so that a transpose goes.
//   before: nn.dense(flatten(to_nchw(x)), w);  nn.batch_matmul(a, transpose(b))
//   after:  nn.dense(flatten(x), to_nhwc(w));  nn.batch_matmul(a, b, transpose_b=1)
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/pattern.h"
#include "compiler/graph/rewrite.h"

static td_value permute_weights(td_graph *graph, td_value node, td_value transpose) {
  td_value flat = node->inputs.items[0], weights = node->inputs.items[1];
  int64_t order[TD_MAX_RANK], back[TD_MAX_RANK];
  td_transpose_order(transpose, order);
  td_dims unflattened = transpose->shape;
  if (flat->shape.rank != 2 || unflattened.rank < 2 || order[0] != 0 ||
      !td_size_is(flat->shape.dims[0], unflattened.dims[0]) ||
      !td_size_is_fixed(td_dims_product(&unflattened, 1, unflattened.rank)))
    return node;
  for (int i = 0; i < unflattened.rank; i++) back[order[i]] = i;
  unflattened.dims[0] = weights->shape.dims[0];
  td_value permuted = td_transpose(graph, td_reshape(graph, weights, unflattened), back);
  return td_with_inputs(graph, node,
                        TD_VALUES(td_reshape(graph, transpose->inputs.items[0], flat->shape),
                                  td_reshape(graph, permuted, weights->shape)));
}

static td_value absorb_transpose(td_rewriter *rewriter, td_value node, size_t operand,
                                 const char *flag) {
  if (!td_is_op(node, "nn.batch_matmul")) return node;
  td_value inputs[] = {node->inputs.items[0], node->inputs.items[1]};
  int64_t order[TD_MAX_RANK];
  if (!td_is_op(inputs[operand], "transpose")) return node;
  td_transpose_order(inputs[operand], order);
  if (order[0] != 0 || order[1] != 2) return node;
  td_op_call call = td_call_of(&rewriter->ir, node);
  inputs[operand] = inputs[operand]->inputs.items[0];
  return td_reapply(rewriter->graph, node, (td_values){inputs, 2},
                    TD_ATTRS(TD_INT(flag, !td_attr_int(&call, flag, 0))));
}

static td_value alter(td_rewriter *rewriter, td_value node) {
  td_match match;
  if (td_matches(node, "nn.dense(reshape($transpose=transpose($x)), #weights)", &match))
    return permute_weights(rewriter->graph, node, td_matched(&match, "transpose"));
  node = absorb_transpose(rewriter, node, 0, "transpose_a");
  return absorb_transpose(rewriter, node, 1, "transpose_b");
}

void td_alter_layout(td_graph *graph) { td_rewrite_graph(graph, alter); }
