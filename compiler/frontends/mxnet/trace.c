#include "compiler/frontends/mxnet/trace.h"

#include "compiler/frontends/mxnet/symbol.h"

typedef struct {
  const td_mxnet_symbol *symbol;
  td_graph *graph;
  td_values *results; // of each node; empty where they are not known
} tracer;

static td_value resolve(tracer *self, td_mxnet_entry entry) {
  const td_values *results = &self->results[entry.node];
  if (entry.output < results->count) return results->items[entry.output];
  if (results->count)
    td_graph_fail(self->graph, TD_INVALID, "\"%s\" has no output %zu, at least in inference",
                  self->symbol->nodes.items[entry.node].name, entry.output);
  return NULL;
}

static td_values trace_node(tracer *self, const td_mxnet_node *node, const td_value *inputs) {
  td_graph *graph = self->graph;
  td_values values = {0};
  if (!node->op_name) {
    td_value variable = node->weight ? td_literal(graph, node->weight) : inputs[node->port];
    if (variable) TD_PUSH(graph->arena, &values, variable);
    return values;
  }
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value operand = resolve(self, node->inputs.items[i]);
    if (!operand) return (td_values){0};
    TD_PUSH(graph->arena, &values, operand);
  }
  return node->op ? td_mxnet_apply(graph, node->op, values, node->attrs) : (td_values){0};
}

td_value *td_mxnet_trace(td_import *import, const td_value *inputs, td_graph *graph,
                         bool is_rehearsal) {
  const td_mxnet_symbol *symbol = import->model;
  tracer self = {symbol, graph, TD_NEW_ARRAY(graph->arena, td_values, symbol->nodes.count)};
  for (size_t i = 0; i < symbol->nodes.count && !graph->error; i++) {
    const td_mxnet_node *node = &symbol->nodes.items[i];
    if (!node->is_needed) continue;
    graph->origin = node->name;
    td_values results = trace_node(&self, node, inputs);
    if (!graph->error) self.results[i] = results;
    if (!is_rehearsal)
      td_import_note(import, td_context(td_graph_take_error(graph), "node \"%s\"", node->name));
  }
  td_value *outputs = TD_NEW_ARRAY(graph->arena, td_value, symbol->heads.count);
  for (size_t i = 0; i < symbol->heads.count; i++)
    outputs[i] = resolve(&self, symbol->heads.items[i]);
  return outputs;
}
