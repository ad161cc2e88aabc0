// The builder folds what is cheap at once, and leaves the rest as a chain of constant operators.
// This computes the chains whose results are small, once for all their readers. Large ones wait
// until a kernel has added its packing to the chain, so that weights are only copied once.
//   before: x - mean(table), where the table has a million elements
//   after:  x - 0.37
#include "compiler/graph/constants.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

enum { MAX_ELEMENTS = 1024 };

static td_value fold_operands(td_rewriter *rewriter, td_value node) {
  td_map *folded = rewriter->context;
  td_values inputs = {0};
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value x = node->inputs.items[i], literal = td_map_get(folded, x);
    if (!literal && x->is_constant && td_size_at_most(td_dims_elements(&x->shape), MAX_ELEMENTS))
      td_map_put(&rewriter->ir.arena, folded, x, literal = td_fold(rewriter->graph, x));
    TD_PUSH(&rewriter->ir.arena, &inputs, literal ? literal : x);
  }
  return td_with_inputs(rewriter->graph, node, inputs);
}

void td_fold_constants(td_graph *graph) {
  td_rewrite_graph_with(graph, fold_operands, &(td_map){0});
}
