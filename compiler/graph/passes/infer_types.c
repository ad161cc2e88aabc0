// The builder infers a node's type and shape as it makes it, and passes copy them along. This
// infers them all anew from the operators' definitions, so that no kernel is made from a stale one.
// A formula may come out in other terms, since more is known about its symbols by now.
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

static td_value infer(td_rewriter *rewriter, td_value node) {
  td_value again = td_reapply(rewriter->graph, node, node->inputs, TD_NO_ATTRS);
  if (td_dtype_equal(again->type, node->type) && td_dims_may_equal(&again->shape, &node->shape))
    return node;
  return td_graph_fail(rewriter->graph, TD_INVALID, "%s is recorded as %s%s, but gives %s%s",
                       node->op->name, td_dtype_name(node->type), td_dims_format(&node->shape).text,
                       td_dtype_name(again->type), td_dims_format(&again->shape).text);
}

void td_infer_types(td_graph *graph) { td_rewrite_graph(graph, infer); }
