#include "compiler/frontends/tflite/check.h"

#include "base/memory.h"
#include "compiler/frontends/tflite/statements.h"

const char *td_tflite_label_of(const td_tflite_node *node) {
  return node->outputs.count ? node->outputs.items[0]->tensor.name : node->op;
}

static td_status check_tensors(const td_tflite_tensors *tensors, bool may_be_handles) {
  for (size_t i = 0; i < tensors->count; i++) {
    const td_tflite_tensor *tensor = tensors->items[i];
    if (tensor && tensor->obstacle && !(may_be_handles && tensor->is_resource))
      return td_fail(TD_UNSUPPORTED, "the tensor \"%s\" %s, which is not supported",
                     tensor->tensor.name, tensor->obstacle);
  }
  return TD_OK;
}

static const td_tflite_tensor *complex_among(const td_tflite_tensors *tensors) {
  for (size_t i = 0; i < tensors->count; i++)
    if (tensors->items[i] && tensors->items[i]->is_complex) return tensors->items[i];
  return NULL;
}

static td_status refuse_complex(const td_tflite_tensors *tensors) {
  const td_tflite_tensor *tensor = complex_among(tensors);
  if (!tensor) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the tensor \"%s\" is complex, which is not supported here",
                 tensor->tensor.name);
}

const td_tflite_op *td_tflite_op_of(const td_tflite_node *node) {
  return td_find_tflite_op(node->op, complex_among(&node->inputs) || complex_among(&node->outputs));
}

static td_status check_operands(const td_tflite_node *node, const td_tflite_op *op,
                                const td_tflite_statement *statement) {
  if (node->obstacle)
    return td_fail(TD_UNSUPPORTED, "it has %s, which is not supported", node->obstacle);
  if (!op) {
    TD_TRY(refuse_complex(&node->inputs));
    TD_TRY(refuse_complex(&node->outputs));
    if (!statement) return td_fail(TD_INVALID, "none of its tensors is complex");
  }
  if (statement &&
      (node->inputs.count != statement->inputs || node->outputs.count != statement->outputs))
    return td_fail(TD_INVALID, "it must have %zu inputs and %zu outputs", statement->inputs,
                   statement->outputs);
  for (size_t i = 0; op && i < op->min_inputs; i++)
    if (i >= node->inputs.count || !node->inputs.items[i])
      return td_fail(TD_INVALID, "input %zu is missing", i);
  if (op && !node->outputs.count) return td_fail(TD_INVALID, "it has no output");
  TD_TRY(check_tensors(&node->inputs, statement));
  return check_tensors(&node->outputs, statement);
}

td_status td_tflite_in_node(td_status status, const td_tflite_node *node) {
  return td_context(status, "node \"%s\" (%s)", td_tflite_label_of(node), node->op);
}

td_status td_tflite_check_node(const td_tflite_node *node) {
  const td_tflite_statement *statement = td_tflite_find_statement(node->op);
  if (statement || td_find_tflite_op(node->op, false) || td_find_tflite_op(node->op, true))
    return td_tflite_in_node(check_operands(node, td_tflite_op_of(node), statement), node);
  return td_fail(TD_UNSUPPORTED, "node \"%s\": the operator %s is not supported",
                 td_tflite_label_of(node), node->op);
}

// A file may have other subgraphs, which the model never calls.
static void check_nodes(td_import *import, const td_tflite_model *model) {
  static const char *const calls[] = {"then_subgraph_index", "else_subgraph_index",
                                      "cond_subgraph_index", "body_subgraph_index",
                                      "decomposition_subgraph_index"};
  size_t count = model->graphs.count, *called = TD_NEW_ARRAY(import->arena, size_t, count);
  bool *is_called = TD_NEW_ARRAY(import->arena, bool, count);
  for (size_t next = 0, end = 1; next < end; next++) {
    const td_tflite_graph *graph = &model->graphs.items[called[next]];
    for (size_t i = 0; i < graph->nodes.count; i++) {
      td_import_note(import, td_tflite_check_node(&graph->nodes.items[i]));
      for (size_t j = 0; j < TD_COUNT(calls); j++) {
        const td_attr *call = td_find_attr(&graph->nodes.items[i].options, calls[j]);
        int64_t index = call ? call->ints[0] : 0;
        if (index <= 0 || index >= (int64_t)count || is_called[index]) continue;
        is_called[index] = true;
        called[end++] = (size_t)index;
      }
    }
  }
}

void td_tflite_check_model(td_import *import, const td_tflite_model *model) {
  const td_tflite_graph *graph = &model->graphs.items[0];
  check_nodes(import, model);
  td_import_note(import, check_tensors(&graph->inputs, false));
  td_import_note(import, check_tensors(&graph->outputs, false));
  td_import_note(import, refuse_complex(&graph->inputs));
  td_import_note(import, refuse_complex(&graph->outputs));
}
