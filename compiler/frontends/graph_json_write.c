#include "base/file.h"
#include "compiler/frontends/graph_json.h"
#include "compiler/frontends/relay/unread.h"
#include "compiler/graph/steps.h"
#include "graph-runtime/params.h"
#include "graph-runtime/plan.h"

typedef struct {
  td_arena *arena;
  td_map indices; // of the nodes written so far, plus 1
  td_map names;
  td_tensors params;
  td_text nodes;
  cJSON *arguments, *rows;
} writer;

static cJSON *add_nested_list(cJSON *attrs, const char *name) {
  cJSON *inner = cJSON_CreateArray();
  cJSON_AddItemToArray(cJSON_AddArrayToObject(attrs, name), inner);
  return inner;
}

static cJSON *reference_to(const writer *self, td_value value) {
  return td_json_new_reference((size_t)td_map_get(&self->indices, value) - 1, 0);
}

static const char *add_param(writer *self, td_value literal) {
  const char *name = literal->name;
  for (size_t n = self->params.count; !name || !*name || td_map_get_name(&self->names, name); n++)
    name = td_arena_printf(self->arena, "main_const_%zu", n);
  TD_PUSH(self->arena, &self->params,
          (td_tensor){name, literal->type, td_shape_of(&literal->shape), (void *)literal->data});
  return name;
}

static void add_operands(writer *self, td_value node, cJSON *json, cJSON *attrs) {
  cJSON *inputs = cJSON_AddArrayToObject(json, "inputs");
  for (size_t i = 0; i < node->inputs.count; i++)
    cJSON_AddItemToArray(inputs, reference_to(self, node->inputs.items[i]));
  td_attrs written = td_acceptable_attrs(self->arena, node);
  for (size_t i = 0; i < written.count; i++) {
    const td_attr *attr = &written.items[i];
    if (td_streq(attr->name, "shape") || td_streq(attr->name, "dtype")) continue;
    cJSON *items = add_nested_list(attrs, attr->name);
    for (size_t j = 0; j < attr->count; j++)
      cJSON_AddItemToArray(items, td_json_new_string(td_attr_item_text(self->arena, attr, j)));
  }
  td_json_add_string(attrs, "num_inputs", td_arena_printf(self->arena, "%zu", node->inputs.count));
  td_json_add_string(attrs, "num_outputs", "1");
}

// One node to a line, which keeps the file both short and readable.
static void add_node(writer *self, td_value node) {
  size_t index = self->indices.count;
  const char *name = node->op ? node->op->name : node->data ? add_param(self, node) : node->name;
  if (!node->op) td_map_put_name(self->arena, &self->names, name, name);
  cJSON *json = cJSON_CreateObject(), *attrs = cJSON_CreateObject();
  td_json_add_string(json, "op", node->op ? "kernel" : node->data ? "const" : "input");
  td_json_add_string(json, "name", name);
  if (node->op) add_operands(self, node, json, attrs);
  else cJSON_AddItemToArray(self->arguments, td_json_new_int((int64_t)index));
  cJSON_AddItemToArray(add_nested_list(attrs, "dtype"),
                       td_json_new_string(td_dtype_name(node->type)));
  td_shape shape = td_shape_of(&node->shape);
  cJSON_AddItemToArray(add_nested_list(attrs, "shape"), td_json_new_shape(&shape));
  cJSON_AddItemToObject(json, "attrs", attrs);

  td_text_puts(&self->nodes, index ? ",\n\t\t" : "[\n\t\t");
  td_json_finish(&self->nodes, json, false);
  cJSON_AddItemToArray(self->rows, td_json_new_int((int64_t)index + 1));
  td_map_put(self->arena, &self->indices, node, (void *)(index + 1));
}

td_status td_check_fits_graph_json(const td_graph *graph) {
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_value input = graph->inputs.items[i];
    if (!td_dims_are_fixed(&input->shape))
      return td_fail(TD_UNSUPPORTED,
                     "input \"%s\" has free dimensions, which graph JSON cannot express: give "
                     "them with --shape",
                     input->name);
  }
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i];
    if (td_control_of(node))
      return td_fail(TD_UNSUPPORTED,
                     "node \"%s\" is a branch or a loop, which graph JSON cannot express",
                     node->name ? node->name : node->op->name);
    if (!td_has_fixed_sizes(node))
      return td_fail(TD_UNSUPPORTED,
                     "node \"%s\": a size depends on the data, which graph JSON cannot express",
                     node->name ? node->name : node->op->name);
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (graph->outputs.items[i].role == TD_BINDING)
      return td_fail(TD_UNSUPPORTED, "a size depends on the data, which graph JSON cannot express");
  return TD_OK;
}

typedef struct {
  const td_text *json;
  const char *params_path;
  const td_tensors *params;
} both_files;

// The params take their place while the graph is still under its temporary name.
static td_status write_both(int json_fd, const void *context) {
  const both_files *files = context;
  TD_TRY(td_write_all(json_fd, files->json->data, files->json->size));
  return td_params_write(files->params_path, files->params);
}

td_status td_write_graph_json(td_graph *graph, const char *json_path, const char *params_path) {
  if (td_streq(json_path, params_path))
    return td_fail(TD_INVALID, "%s would be both the graph and its params", json_path);
  TD_TRY(td_check_fits_graph_json(graph));
  // The format has no place for requirements, and kernels stay in bounds without them.
  td_graph results = {graph->arena, .inputs = graph->inputs};
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (graph->outputs.items[i].role == TD_RESULT)
      TD_PUSH(graph->arena, &results.outputs, graph->outputs.items[i]);
  graph = &results;
  writer self = {graph->arena, .arguments = cJSON_CreateArray(),
                 .rows = cJSON_CreateIntArray((int[]){0}, 1)};
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < graph->inputs.count; i++) add_node(&self, graph->inputs.items[i]);
  for (size_t i = 0; i < order.count; i++)
    if (!td_is_input(order.items[i])) add_node(&self, order.items[i]);
  td_text_puts(&self.nodes, "\n\t]");

  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "symbol", "main");
  td_json_add_string(json, "producer", "tensorc " TD_VERSION);
  cJSON_AddRawToObject(json, "nodes", self.nodes.data);
  cJSON_AddItemToObject(json, "arg_nodes", self.arguments);
  cJSON *heads = cJSON_AddArrayToObject(json, "heads"),
        *names = cJSON_AddArrayToObject(json, "output_names");
  for (size_t i = 0; i < graph->outputs.count; i++) {
    cJSON_AddItemToArray(heads, reference_to(&self, graph->outputs.items[i].value));
    cJSON_AddItemToArray(names, td_json_new_string(graph->outputs.items[i].name));
  }
  cJSON_AddItemToObject(json, "node_row_ptr", self.rows);
  td_text text = {0};
  td_json_finish(&text, json, true);
  td_text_puts(&text, "\n");
  td_status status =
      td_write_file_with(json_path, write_both, &(both_files){&text, params_path, &self.params});
  td_text_free(&text);
  td_text_free(&self.nodes);
  return status;
}
