// Operators that run other subgraphs.
#include "compiler/frontends/loops.h"
#include "compiler/frontends/tflite/node.h"

static bool read_all_inputs(const td_tflite_call *call) {
  for (size_t i = 0; i < call->inputs.count; i++)
    if (!td_tflite_input(call, i))
      td_graph_fail(call->graph, TD_INVALID, "input %zu is missing", i);
  return !call->graph->error;
}

static td_value composite(const td_tflite_call *call) {
  const td_tflite_graph *body = td_tflite_subgraph(call, "decomposition_subgraph_index");
  bool traced = read_all_inputs(call) && td_tflite_inline(call->tracer, body, call->inputs,
                                                          call->node->outputs.count, call->outputs);
  return traced ? call->outputs[0] : call->inputs.items[0];
}

typedef struct {
  const td_tflite_call *call;
  const td_tflite_graph *body, *condition; // only a loop has the latter
} callee;

static td_value deliver(const td_tflite_call *call, td_values results) {
  if (call->graph->error) return call->inputs.items[0];
  for (size_t i = 0; i < results.count; i++) call->outputs[i] = results.items[i];
  return results.items[0];
}

static td_values trace_branch(void *context, td_values none) {
  const callee *self = context;
  const td_tflite_call *call = self->call;
  size_t count = call->node->outputs.count;
  td_values results = {TD_NEW_ARRAY(call->graph->arena, td_value, count), count},
            inputs = {call->inputs.items + 1, call->inputs.count - 1};
  return td_tflite_inline(call->tracer, self->body, inputs, count, results.items) ? results : none;
}

static td_value branch(const td_tflite_call *call) {
  callee then = {call, td_tflite_subgraph(call, "then_subgraph_index")},
         otherwise = {call, td_tflite_subgraph(call, "else_subgraph_index")};
  if (!read_all_inputs(call)) return call->inputs.items[0];
  return deliver(call, td_import_branch(call->graph, call->inputs.items[0],
                                        (td_tracer){trace_branch, &then},
                                        (td_tracer){trace_branch, &otherwise}, false));
}

// The condition takes the place of the round's number, which TFLite has no use for.
static td_values trace_round(void *context, td_values given) {
  const callee *self = context;
  size_t count = given.count - 1;
  td_value *results = TD_NEW_ARRAY(self->call->graph->arena, td_value, given.count);
  if (td_tflite_inline(self->call->tracer, self->body, (td_values){given.items + 1, count}, count,
                       results + 1))
    td_tflite_inline(self->call->tracer, self->condition, (td_values){results + 1, count}, 1,
                     results);
  return (td_values){results, given.count};
}

static td_value loop(const td_tflite_call *call) {
  callee self = {call, td_tflite_subgraph(call, "body_subgraph_index"),
                 td_tflite_subgraph(call, "cond_subgraph_index")};
  size_t count = call->inputs.count;
  bool *is_kept = TD_NEW_ARRAY(call->graph->arena, bool, count);
  td_model_loop described = {NULL, TD_SIZE(INT64_MAX), call->inputs, is_kept,
                             .body = {trace_round, &self}};
  if (count != call->node->outputs.count)
    td_graph_fail(call->graph, TD_INVALID, "it must have as many outputs as inputs");
  if (!read_all_inputs(call) ||
      !td_tflite_inline(call->tracer, self.condition, call->inputs, 1, &described.condition))
    return call->inputs.items[0];
  for (size_t i = 0; i < count && i < self.body->inputs.count && i < self.body->outputs.count; i++)
    is_kept[i] = self.body->inputs.items[i] == self.body->outputs.items[i];
  described.spare_rounds = td_tflite_spare_rounds(call->tracer, self.body, self.condition);
  return deliver(call, td_import_loop(call->graph, &described));
}

const td_tflite_op td_tflite_control_ops[] = {
    {"IF", 1, branch},
    {"STABLEHLO_COMPOSITE", 1, composite},
    {"WHILE", 1, loop},
    {0},
};
