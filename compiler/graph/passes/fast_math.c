// Marks the operators whose kernels may approximate exp, erf and tanh, and multiplies where the
// model divides by a constant.
//   before: sigmoid(x / 3)
//   after:  sigmoid(x * 0.33333334, fast_math=1)
#include "compiler/graph/passes/fast_math.h"

#include <math.h>

#include "base/memory.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"
#include "compiler/loops/approximate.h"

td_stmt td_apply_fast_math(td_ir *ir, const td_values *operators, td_stmt body) {
  for (size_t i = 0; i < operators->count; i++)
    if (td_find_attr(&operators->items[i]->attrs, "fast_math"))
      return td_approximate_math_in(ir, body);
  return body;
}

static bool is_discontinuous(td_value node) {
  static const char *const names[] = {"floor",     "ceil", "trunc",     "round",
                                      "nearbyint", "mod",  "floor_mod", "floor_divide"};
  for (size_t i = 0; i < TD_COUNT(names); i++)
    if (td_is_op(node, names[i])) return true;
  return !td_is_float(node->type);
}

// The values whose last bit may decide a whole number, as in floor(x / 3).
static td_map find_exact_values(td_graph *graph) {
  td_values order = td_graph_order(graph);
  td_map exact = {0};
  for (size_t i = order.count; i-- > 0;) {
    td_value node = order.items[i];
    if (!node->op || node->op->fusion == TD_ANCHOR ||
        !(is_discontinuous(node) || td_map_get(&exact, node)))
      continue;
    for (size_t j = 0; j < node->inputs.count; j++)
      td_map_put(graph->arena, &exact, node->inputs.items[j], node);
  }
  return exact;
}

static td_value multiply_by_reciprocal(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_value divisor = node->inputs.items[1];
  if (!td_dtype_equal(node->type, TD_F32) || td_map_get(rewriter->context, rewriter->original) ||
      !divisor->is_constant || !td_dims_are_single(&divisor->shape) ||
      !(fabs(log2(fabs(td_constant_real(graph, divisor)))) < 100))
    return node;
  return td_binary_op(graph, "multiply", node->inputs.items[0],
                      td_binary_op(graph, "divide", td_scalar_like(graph, node, 1), divisor));
}

static td_value mark(td_rewriter *rewriter, td_value node) {
  if (td_is_op(node, "divide")) return multiply_by_reciprocal(rewriter, node);
  td_ir ir = {0};
  td_op_call call = td_call_of(&ir, node);
  td_te *result;
  td_tes stages = {0};
  if (td_graph_check(rewriter->graph, td_define_op(&call, &result)))
    stages = td_te_order(&ir, &(td_tes){call.inputs, call.count}, &(td_tes){&result, 1});
  bool found = false;
  for (size_t i = 0; i < stages.count && !found; i++) {
    const td_te *te = stages.items[i];
    found = te->procedure ? td_can_approximate_in(te->procedure)
                          : te->body && td_can_approximate(te->body);
  }
  td_ir_release(&ir);
  return found ? td_annotate(rewriter->graph, node, TD_ATTRS(TD_INT("fast_math", 1))) : node;
}

void td_mark_fast_math(td_graph *graph) {
  td_map exact = find_exact_values(graph);
  td_rewrite_graph_with(graph, mark, &exact);
}
