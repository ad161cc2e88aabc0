#include "compiler/frontends/tflite/tracer.h"

#include "compiler/frontends/tflite/check.h"
#include "compiler/frontends/tflite/statements.h"

enum { MAX_INLINING_DEPTH = 8, MAX_INLINED_NODES = 1 << 19 };

static td_value scaled_by_blocks(td_graph *graph, td_value x, const td_tensor *scales) {
  int64_t count = td_shape_elements(&scales->shape);
  td_value blocks = td_reshape(graph, td_cast_to(graph, x, TD_F32), TD_DIMS(count, -1)),
           factors = td_reshape(graph, td_cast_to(graph, td_literal(graph, scales), TD_F32),
                                TD_DIMS(count, 1));
  return td_reshape(graph, td_times(graph, blocks, factors), x->shape);
}

td_value td_tflite_value_of(td_tflite_tracer *tracer, const td_tflite_tensor *tensor) {
  td_value value = td_map_get(&tracer->values, tensor);
  if (!value) value = td_map_get(&tracer->constants, tensor);
  if (value || tensor->obstacle ||
      (!tensor->tensor.data && td_shape_elements(&tensor->tensor.shape)))
    return value;
  value = td_literal(tracer->graph, &tensor->tensor);
  if (tensor->block_scales)
    value = scaled_by_blocks(tracer->graph, value, &tensor->block_scales->tensor);
  td_map_put(tracer->graph->arena, &tracer->constants, tensor, value);
  return value;
}

bool td_tflite_read_input(td_tflite_tracer *self, const td_tflite_tensor *tensor, td_value *out) {
  if (td_map_get(&self->lost, tensor)) return false;
  if (!(*out = td_tflite_value_of(self, tensor)))
    td_graph_fail(self->graph, TD_INVALID, "nothing before it defines \"%s\"", tensor->tensor.name);
  return true;
}

static bool import_node(td_tflite_tracer *self, const td_tflite_node *node, td_value *outputs) {
  td_tflite_call call = {self->graph,
                         node,
                         td_tflite_op_of(node),
                         self,
                         .outputs = outputs,
                         .inputs_read = TD_NEW_ARRAY(self->graph->arena, bool, node->inputs.count),
                         .options_read =
                             TD_NEW_ARRAY(self->graph->arena, bool, node->options.count)};
  bool is_quantized = td_tflite_is_quantized(td_tflite_result(&call));
  for (size_t i = 0; i < node->inputs.count; i++) {
    td_value input = NULL;
    if (node->inputs.items[i] && !td_tflite_read_input(self, node->inputs.items[i], &input))
      return false;
    TD_PUSH(self->graph->arena, &call.inputs, input);
    is_quantized |= td_tflite_is_quantized(node->inputs.items[i]);
  }
  if (self->graph->error) return true;
  outputs[0] = is_quantized && call.op->import_quantized ? call.op->import_quantized(&call)
                                                         : call.op->import(&call);
  td_tflite_refuse_unread(&call);
  return true;
}

static void check_results(td_graph *graph, const td_tflite_node *node, const td_value *outputs) {
  for (size_t i = 0; i < node->outputs.count && !graph->error; i++) {
    const td_tflite_tensor *declared = node->outputs.items[i];
    if (declared->is_resource) continue;
    if (!outputs[i]) td_graph_fail(graph, TD_UNSUPPORTED, "output %zu is not supported", i);
    else if (!td_dtype_equal(outputs[i]->type, declared->tensor.type))
      td_graph_fail(graph, TD_INVALID, "it gives %s, but \"%s\" is declared as %s",
                    td_dtype_name(outputs[i]->type), declared->tensor.name,
                    td_dtype_name(declared->tensor.type));
  }
}

// Returns whether it is a failure.
static bool note(td_tflite_tracer *self, td_status status) {
  if (!status || !self->caught) return td_import_note(self->import, status);
  if (*self->caught) td_status_free(status);
  else *self->caught = status;
  return true;
}

static void trace_node(td_tflite_tracer *self, const td_tflite_node *node) {
  td_graph *graph = self->graph;
  const td_tflite_statement *statement = td_tflite_find_statement(node->op);
  td_value *outputs = TD_NEW_ARRAY(graph->arena, td_value, node->outputs.count + 1);
  graph->origin = td_tflite_label_of(node);
  bool traced = !td_import_note(self->import, td_tflite_check_node(node));
  if (traced && !statement) traced = import_node(self, node, outputs);
  else if (traced && statement->run) traced = statement->run(self, node, outputs);
  if (traced) check_results(graph, node, outputs);
  traced &= !note(self, td_tflite_in_node(td_graph_take_error(graph), node));
  for (size_t i = 0; i < node->outputs.count; i++)
    if (!traced) td_map_put(graph->arena, &self->lost, node->outputs.items[i], node);
    else if (outputs[i])
      td_map_put(graph->arena, &self->values, node->outputs.items[i], outputs[i]);
}

void td_tflite_trace_nodes(td_tflite_tracer *tracer, const td_tflite_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) trace_node(tracer, &graph->nodes.items[i]);
}

// A subgraph may be inlined many times, so it starts with no values of its own each time.
static bool trace_subgraph(td_tflite_tracer *self, const td_tflite_graph *graph, td_values inputs,
                           td_value *outputs) {
  self->values = self->lost = (td_map){0};
  for (size_t i = 0; i < inputs.count; i++)
    td_map_put(self->graph->arena, &self->values, graph->inputs.items[i], inputs.items[i]);
  td_tflite_trace_nodes(self, graph);
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (!td_tflite_read_input(self, graph->outputs.items[i], &outputs[i])) return false;
  return !self->lost.count;
}

static size_t cost_of(const td_tflite_graph *graph) {
  return graph->nodes.count + graph->tensors.count + graph->inputs.count;
}

// Half of the limit is kept for what must be inlined, and each round is tried before it is traced.
int64_t td_tflite_spare_rounds(const td_tflite_tracer *tracer, const td_tflite_graph *body,
                               const td_tflite_graph *condition) {
  int64_t spare = td_max64(MAX_INLINED_NODES / 2 - (int64_t)tracer->inlined_nodes, 0);
  return spare / (int64_t)(2 * (cost_of(body) + cost_of(condition)));
}

bool td_tflite_inline(td_tflite_tracer *tracer, const td_tflite_graph *graph, td_values inputs,
                      size_t count, td_value *outputs) {
  tracer->inlined_nodes += cost_of(graph);
  if (graph->inputs.count != inputs.count || graph->outputs.count != count)
    td_graph_fail(tracer->graph, TD_INVALID, "its subgraph has %zu inputs and %zu outputs",
                  graph->inputs.count, graph->outputs.count);
  if (tracer->depth == MAX_INLINING_DEPTH || tracer->inlined_nodes > MAX_INLINED_NODES)
    td_graph_fail(tracer->graph, TD_EXHAUSTED,
                  "subgraphs may nest %d deep, and add %d operators and tensors",
                  MAX_INLINING_DEPTH, MAX_INLINED_NODES);
  if (tracer->graph->error) return false;
  td_map values = tracer->values, lost = tracer->lost;
  td_status failure = TD_OK, *outer = tracer->caught;
  const char *origin = tracer->graph->origin;
  tracer->caught = &failure;
  tracer->depth++;
  bool is_complete = trace_subgraph(tracer, graph, inputs, outputs);
  if (td_graph_check(tracer->graph, failure) && !is_complete)
    td_graph_fail(tracer->graph, TD_UNSUPPORTED, "a node of its subgraph is refused");
  tracer->depth--;
  tracer->caught = outer;
  tracer->graph->origin = origin;
  tracer->values = values;
  tracer->lost = lost;
  return !tracer->graph->error;
}

void td_tflite_add_requirement(td_tflite_tracer *tracer, const td_tflite_node *node, td_value holds,
                               const char *message) {
  td_status failure = td_tflite_in_node(td_fail(TD_INVALID, "%s", message), node);
  td_add_requirement(tracer->graph, td_status_message(failure), holds);
  td_status_free(failure);
}
