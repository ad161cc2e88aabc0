#include "compiler/graph/constants.h"

#include "compiler/te/evaluate.h"

// About where compiling a kernel becomes quicker than evaluating.
enum { MAX_COST_TO_EVALUATE = 40000 };

td_status td_express_constant(td_ir *ir, td_value constant, td_map *known, td_te **out) {
  if ((*out = td_map_get(known, constant))) return TD_OK;
  if (constant->data) {
    td_tensor tensor = td_tensor_of(constant);
    *out = td_constant_te(ir, "constant", &tensor);
  } else {
    td_op_call call = td_call_of(ir, constant);
    for (size_t i = 0; i < call.count; i++)
      TD_TRY(td_express_constant(ir, constant->inputs.items[i], known, &call.inputs[i]));
    TD_TRY(td_define_op(&call, out));
    (*out)->is_constant = true;
  }
  td_map_put(&ir->arena, known, constant, *out);
  return TD_OK;
}

td_status td_compute_constant(td_graph *graph, td_te *te, td_tensor *out) {
  td_dims shape = td_extents(te);
  *out = (td_tensor){NULL, td_type(te), td_shape_of(&shape), (void *)te->data};
  if (te->data) return TD_OK;
  TD_TRY(td_arena_alloc_data(graph->arena, td_tensor_bytes(out), &out->data));
  if (!graph->folder.compute || td_evaluation_cost(te) <= MAX_COST_TO_EVALUATE)
    return td_evaluate(te, out->data);
  return graph->folder.compute(graph->folder.context, te, out->data);
}

td_value td_fold(td_graph *graph, td_value constant) {
  if (graph->error || constant->data) return constant;
  if (!constant->is_constant)
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "a value that must be known at compile time depends on the request");
  td_ir ir = {0};
  td_te *te;
  td_tensor result = {0};
  if (td_graph_check(graph, td_express_constant(&ir, constant, &(td_map){0}, &te)))
    td_graph_check(graph, td_compute_constant(graph, te, &result));
  td_ir_release(&ir);
  return td_literal(graph, &result);
}
