#include "compiler/frontends/mxnet/mxnet.h"

#include "base/memory.h"
#include "compiler/frontends/mxnet/attrs.h"
#include "compiler/frontends/mxnet/params.h"
#include "compiler/frontends/mxnet/shapes.h"
#include "compiler/frontends/mxnet/symbol.h"
#include "compiler/frontends/mxnet/trace.h"

static void note_what_is_unsupported(td_import *import, const td_mxnet_node *node) {
  if (!node->op) {
    td_import_note(import,
                   td_fail(TD_UNSUPPORTED, "the operator %s is not supported", node->op_name));
    return;
  }
  for (size_t i = 0; i < node->attrs.count; i++) {
    const td_attr *attr = &node->attrs.items[i];
    td_status status = td_find_attr(&node->attrs, attr->name) == attr
                           ? td_mxnet_check_attr(import->arena, node->op->attrs, attr)
                           : td_fail(TD_MALFORMED, "the attribute %s is given twice", attr->name);
    if (td_import_note(import, td_context(status, "node \"%s\": %s", node->name, node->op_name)))
      return;
  }
}

// The first that a layer needs and does not have, or NULL.
static const char *missing_weight(const td_mxnet_symbol *symbol) {
  for (size_t i = 0; i < symbol->nodes.count; i++) {
    const td_mxnet_node *node = &symbol->nodes.items[i];
    if (!node->is_needed || !node->op || !node->op->has_weights) continue;
    for (size_t j = 1; j < node->inputs.count; j++) {
      const td_mxnet_node *operand = &symbol->nodes.items[node->inputs.items[j].node];
      if (!operand->op_name && !operand->weight) return operand->name;
    }
  }
  return NULL;
}

static td_status find_weights(td_import *import, td_mxnet_symbol *symbol, td_bytes file) {
  td_map weights = {0};
  TD_TRY(td_mxnet_parse_params(import->arena, file, &weights));
  bool has_any = false;
  for (size_t i = 0; i < symbol->nodes.count; i++) {
    td_mxnet_node *node = &symbol->nodes.items[i];
    if (node->op_name || !(node->weight = td_map_get_name(&weights, node->name))) continue;
    node->type = node->weight->type;
    has_any = true;
  }
  const char *missing = missing_weight(symbol);
  if (!missing) return TD_OK;
  return td_fail(TD_INVALID, "it lacks \"%s\"%s", missing,
                 has_any ? ""
                         : " and every other weight, so it is another model's, or comes from "
                           "Gluon's save_parameters in place of export");
}

static td_status read_weights(td_import *import, td_mxnet_symbol *symbol) {
  td_arena *arena = import->arena;
  const char *path = td_source_original(arena, &import->source, &(td_source_file){TD_FILE_PARAMS});
  if (!td_source_has_params(arena, &import->source))
    return missing_weight(symbol)
               ? td_fail(TD_NOT_FOUND,
                         "its weights are not in %s, which does not exist: name their file with "
                         "--params, or with params in a config",
                         path)
               : TD_OK;
  td_bytes file;
  TD_TRY(td_import_read(import, TD_FILE_PARAMS, NULL, &file));
  return td_context(find_weights(import, symbol, file), "%s", path);
}

// MXNet lets a caller bind another shape than the stated one, so that is only the usual.
static td_port input_port(const td_mxnet_node *variable) {
  td_port port = {{variable->name, variable->type, variable->stated_shape},
                  .any_rank = !variable->stated_shape.rank,
                  .usual = variable->stated_shape};
  for (int i = 0; i < port.tensor.shape.rank; i++) {
    if (!port.tensor.shape.dims[i]) port.usual = (td_shape){0};
    port.tensor.shape.dims[i] = TD_FREE_DIM;
  }
  return port;
}

static void describe_inputs(td_import *import, td_mxnet_symbol *symbol) {
  td_ports *ports = &import->description.inputs;
  td_map by_name = {0};
  for (size_t i = 0; i < symbol->nodes.count; i++) {
    td_mxnet_node *node = &symbol->nodes.items[i];
    if (!node->is_needed || node->op_name || node->weight) continue;
    const td_mxnet_node *namesake = td_map_get_name(&by_name, node->name);
    node->port = namesake ? namesake->port : ports->count;
    if (namesake) {
      node->type = namesake->type;
      continue;
    }
    td_map_put_name(import->arena, &by_name, node->name, node);
    TD_PUSH(import->arena, ports, input_port(node));
  }
}

// Types do not depend on shapes, so they are known even where no shape is. Outputs after a node's
// second have the type of that.
typedef struct {
  td_dtype of_output[2];
} node_types;

static td_dtype type_of(const node_types *types, td_mxnet_entry entry) {
  return types[entry.node].of_output[entry.output > 0];
}

static node_types *infer_types(td_arena *arena, const td_mxnet_symbol *symbol) {
  node_types *types = TD_NEW_ARRAY(arena, node_types, symbol->nodes.count);
  for (size_t i = 0; i < symbol->nodes.count; i++) {
    const td_mxnet_node *node = &symbol->nodes.items[i];
    td_dtype operands[] = {TD_F32, TD_F32};
    for (size_t j = 0; j < node->inputs.count && j < TD_COUNT(operands); j++)
      operands[j] = type_of(types, node->inputs.items[j]);
    for (size_t j = 0; j < TD_COUNT(types[i].of_output); j++)
      types[i].of_output[j] =
          node->op ? td_mxnet_result_type(node->op, &node->attrs, operands, j) : node->type;
  }
  return types;
}

// As list_outputs gives it.
static const char *output_name(td_arena *arena, const td_mxnet_node *node, size_t output) {
  if (!node->op_name) return node->name;
  const td_attr *top_k = td_find_attr(&node->attrs, "ret_typ");
  bool has_top_values = top_k && top_k->text && !td_streq(top_k->text, "indices");
  return has_top_values || (node->op && node->op->numbers_outputs)
             ? td_arena_printf(arena, "%s_output%zu", node->name, output)
             : td_arena_printf(arena, "%s_output", node->name);
}

static void describe_outputs(td_import *import, const td_mxnet_symbol *symbol) {
  td_arena *arena = import->arena;
  const node_types *types = infer_types(arena, symbol);
  td_map taken = {0};
  for (size_t i = 0; i < symbol->heads.count; i++) {
    td_mxnet_entry head = symbol->heads.items[i];
    const char *name = output_name(arena, &symbol->nodes.items[head.node], head.output);
    // A Gluon block that is called twice gives its nodes the same names.
    while (td_map_get_name(&taken, name)) name = td_arena_printf(arena, "%s_%zu", name, i);
    td_map_put_name(arena, &taken, name, name);
    TD_PUSH(arena, &import->description.outputs,
            (td_port){{name, type_of(types, head)}, .any_rank = true});
  }
}

static td_status describe(td_import *import) {
  td_mxnet_symbol *symbol = import->model = TD_NEW(import->arena, td_mxnet_symbol);
  TD_TRY(td_mxnet_parse_symbol(import->arena, import->file, symbol));
  TD_TRY(read_weights(import, symbol));
  for (size_t i = 0; i < symbol->nodes.count; i++)
    if (symbol->nodes.items[i].is_needed && symbol->nodes.items[i].op_name)
      note_what_is_unsupported(import, &symbol->nodes.items[i]);
  describe_inputs(import, symbol);
  describe_outputs(import, symbol);
  if (!import->problems.count) td_mxnet_find_shapes(import);
  return TD_OK;
}

static td_status trace(td_import *import, const td_value *inputs, td_graph *graph) {
  const td_ports *ports = &import->description.outputs;
  const td_value *outputs = td_mxnet_trace(import, inputs, graph, false);
  for (size_t i = 0; i < ports->count; i++)
    if (outputs[i]) td_add_output(graph, ports->items[i].tensor.name, outputs[i]);
  return td_graph_take_error(graph);
}

const td_frontend td_mxnet_frontend = {"mxnet", td_is_mxnet_symbol, describe, trace};
