#include "base/checked.h"
#include "base/memory.h"
#include "compiler/frontends/graph_json.h"
#include "compiler/frontends/relay/operators.h"
#include "compiler/frontends/weights.h"
#include "graph-runtime/params.h"
#include "graph-runtime/plan.h"

typedef struct {
  size_t node, output;
} reference;
typedef TD_LIST(reference) references;

typedef struct {
  enum { INPUT, CONSTANT, KERNEL } role;
  const char *name;
  references inputs;
  td_attrs attrs;
  td_tensors results;      // as the file states them
  const td_tensor *weight; // its tensor in the params file, if it has one
} node;

typedef struct {
  TD_LIST(node) nodes;
  references heads;
  bool has_spare_attrs;
} model;

static td_status read_references(td_arena *arena, const model *self, const cJSON *list,
                                 references *out) {
  const cJSON *item;
  cJSON_ArrayForEach (item, list) {
    reference next = {0};
    TD_TRY(td_json_as_reference(item, self->nodes.count, &next.node, &next.output));
    if (next.output >= self->nodes.items[next.node].results.count)
      return td_fail(TD_MALFORMED, "node %zu has no output %zu", next.node, next.output);
    TD_PUSH(arena, out, next);
  }
  return TD_OK;
}

// Every attribute is a list inside a list.
static const cJSON *first_item(const cJSON *attr) {
  return cJSON_IsArray(attr) && cJSON_IsArray(attr->child) ? attr->child->child : NULL;
}

static td_status read_results(td_arena *arena, const cJSON *attrs, td_tensors *out) {
  const cJSON *type = first_item(td_json_find(attrs, "dtype")),
              *shape = first_item(td_json_find(attrs, "shape"));
  for (; shape && cJSON_IsString(type); shape = shape->next, type = type->next) {
    td_tensor result = {0};
    if (!td_dtype_parse_in(TD_NAMING_TVM, type->valuestring, &result.type))
      return td_fail(TD_UNSUPPORTED, "the type %s is not supported", type->valuestring);
    TD_TRY(td_json_as_shape(shape, &result.shape));
    TD_TRY(td_check_size(result.type, &result.shape));
    TD_PUSH(arena, out, result);
  }
  return out->count && !shape && !type
             ? TD_OK
             : td_fail(TD_MALFORMED, "\"attrs\" must give a dtype and a shape for each output");
}

static td_status read_attr(td_arena *arena, const cJSON *json, td_attrs *out) {
  const char *name = json->string;
  if (td_streq(name, "shape") || td_streq(name, "dtype") || td_streq(name, "num_inputs") ||
      td_streq(name, "num_outputs"))
    return TD_OK;
  if (!cJSON_IsArray(json) || !cJSON_IsArray(json->child))
    return td_fail(TD_MALFORMED, "the attribute %s must be of the form [[\"text\", ...]]", name);
  td_words texts = {0};
  for (const cJSON *item = first_item(json); item; item = item->next) {
    if (!cJSON_IsString(item))
      return td_fail(TD_MALFORMED, "the items of the attribute %s must be strings", name);
    TD_PUSH(arena, &texts, item->valuestring);
  }
  if (texts.count == 1 && !*texts.items[0]) return TD_OK; // none
  td_attr attr;
  TD_TRY(td_attr_from_texts(arena, name, texts.count, texts.items, &attr));
  TD_PUSH(arena, out, attr);
  return TD_OK;
}

static td_status read_node(td_arena *arena, model *self, const cJSON *json) {
  node next = {0};
  const char *op;
  TD_TRY(td_json_string(json, "op", &op));
  if (!td_streq(op, "input") && !td_streq(op, "const") && !td_streq(op, "kernel"))
    return td_fail(TD_MALFORMED, "\"op\" is \"%s\", not input, const or kernel", op);
  next.role = td_streq(op, "input") ? INPUT : td_streq(op, "const") ? CONSTANT : KERNEL;
  TD_TRY(td_json_string(json, "name", &next.name));
  next.name = td_arena_strdup(arena, next.name);

  const cJSON *attrs = td_json_find(json, "attrs");
  TD_TRY(read_results(arena, attrs, &next.results));
  TD_TRY(read_references(arena, self, td_json_find(json, "inputs"), &next.inputs));
  for (const cJSON *attr = attrs->child; attr; attr = attr->next)
    TD_TRY(read_attr(arena, attr, &next.attrs));
  if (next.role != KERNEL && next.attrs.count)
    return td_fail(TD_UNSUPPORTED, "the attribute %s of this %s is not supported",
                   next.attrs.items[0].name, op);
  if (next.role != KERNEL && (next.inputs.count || next.results.count > 1))
    return td_fail(TD_MALFORMED, "this %s must have no inputs and one output", op);
  TD_PUSH(arena, &self->nodes, next);
  return TD_OK;
}

// Two other formats have the same envelope. Both call their inputs and weights "null".
static td_status refuse_other_formats(const cJSON *nodes) {
  bool is_other = false;
  const char *unfused = NULL;
  const cJSON *item;
  cJSON_ArrayForEach (item, nodes) {
    const char *op = cJSON_GetStringValue(td_json_find(item, "op"));
    if (op && (td_streq(op, "input") || td_streq(op, "kernel"))) return TD_OK;
    if (op && (td_streq(op, "null") || td_streq(op, "tvm_op"))) is_other = true;
    else if (!unfused) unfused = op;
  }
  if (is_other && unfused)
    return td_fail(TD_UNSUPPORTED,
                   "it is an NNVM graph of unfused operators, such as %s, and not one of MXNet's. "
                   "That format is not supported: export the model as ONNX or Relay text",
                   unfused);
  return is_other
             ? td_fail(
                   TD_UNSUPPORTED,
                   "this graph only lists calls into a library that TVM compiled, and does not say "
                   "what they compute: give that library with it, or export the model as ONNX or "
                   "Relay text")
             : TD_OK;
}

// Version 0.1.0 wrote all the attributes that a node had been handed, whether it read them or not.
// No other writer has the first two keys without the third.
static bool is_from_first_release(const cJSON *json) {
  return td_json_find(json, "symbol") && td_json_find(json, "output_names") &&
         !td_json_find(json, "producer");
}

static td_status read_model(td_import *import, const cJSON *json, model *self) {
  const cJSON *nodes, *heads, *item;
  TD_TRY(td_json_array(json, "nodes", &nodes));
  TD_TRY(refuse_other_formats(nodes));
  self->has_spare_attrs = is_from_first_release(json);
  cJSON_ArrayForEach (item, nodes) {
    size_t index = self->nodes.count;
    TD_TRY(td_context(read_node(import->arena, self, item), "node %zu", index));
  }
  TD_TRY(td_json_array(json, "heads", &heads));
  TD_TRY(td_context(read_references(import->arena, self, heads, &self->heads), "heads"));
  for (size_t i = 0; i < self->heads.count; i++) {
    td_port output = {
        self->nodes.items[self->heads.items[i].node].results.items[self->heads.items[i].output]};
    TD_TRY(td_json_output_name(import->arena, json, i, &output.tensor.name));
    TD_PUSH(import->arena, &import->description.outputs, output);
  }
  return self->heads.count ? TD_OK : td_fail(TD_INVALID, "the graph has no outputs");
}

static td_status read_weights(td_import *import, model *self) {
  td_map params = {0};
  for (size_t i = 0; i < self->nodes.count; i++) {
    node *next = &self->nodes.items[i];
    if (next->role != CONSTANT) continue;
    if (!params.count) TD_TRY(td_read_weights(import, &params));
    if (!(next->weight = td_map_get_name(&params, next->name)))
      return td_fail(TD_INVALID, "the params file lacks \"%s\"", next->name);
    TD_TRY(td_check_weight(next->weight, &next->results.items[0]));
  }
  return TD_OK;
}

static td_status describe(td_import *import) {
  model *self = import->model = TD_NEW(import->arena, model);
  cJSON *json;
  TD_TRY(td_json_parse(import->file, &json));
  td_status status = read_model(import, json, self);
  cJSON_Delete(json);
  TD_TRY(status);
  for (size_t i = 0; i < self->nodes.count; i++) {
    const node *next = &self->nodes.items[i];
    if (next->role == KERNEL && !td_is_relay_operator(next->name))
      td_import_note(import, td_fail(TD_UNSUPPORTED, "node %zu: the operator %s is not supported",
                                     i, next->name));
    if (next->role != INPUT) continue;
    TD_PUSH(import->arena, &import->description.inputs,
            (td_port){{next->name, next->results.items[0].type, next->results.items[0].shape}});
  }
  return read_weights(import, self);
}

static td_value resolve(td_graph *graph, const td_values *values, reference to) {
  if (to.output < values[to.node].count) return values[to.node].items[to.output];
  return td_graph_fail(graph, TD_UNSUPPORTED, "output %zu of node %zu exists only in training",
                       to.output, to.node);
}

// A count of sections and a list of one index look alike, so the parts' shapes have to tell.
static td_attr cuts_of_split(td_arena *arena, const node *split) {
  const td_attr *axis = td_find_attr(&split->attrs, "axis");
  int64_t *cuts = TD_NEW_ARRAY(arena, int64_t, split->results.count), end = 0;
  for (size_t i = 0; i < split->results.count; i++) {
    const td_shape *part = &split->results.items[i].shape;
    cuts[i] = end +=
        part->dims[td_floor_mod(axis && axis->ints && axis->count ? axis->ints[0] : 0, part->rank)];
  }
  return TD_INTS("indices", split->results.count - 1, cuts);
}

// The description of the result stands in for the operator's own attributes of these names.
static td_attrs restored_attrs(td_arena *arena, const node *kernel) {
  static const char *const shaped[] = {"broadcast_to", "full", "ones", "zeros"};
  const td_tensor *stated = &kernel->results.items[kernel->results.count - 1];
  td_attrs attrs =
      td_attrs_with(arena, &TD_NO_ATTRS, TD_ATTRS(TD_TEXT("dtype", td_dtype_name(stated->type))));
  if (td_streq(kernel->name, "split")) TD_PUSH(arena, &attrs, cuts_of_split(arena, kernel));
  for (size_t i = 0; i < TD_COUNT(shaped); i++)
    if (td_streq(kernel->name, shaped[i]))
      TD_PUSH(arena, &attrs, TD_INTS("shape", stated->shape.rank, stated->shape.dims));
  return attrs;
}

static td_values trace_kernel(td_graph *graph, const model *self, const node *kernel,
                              const td_values *values) {
  td_values inputs = {0};
  for (size_t i = 0; i < kernel->inputs.count; i++)
    TD_PUSH(graph->arena, &inputs, resolve(graph, values, kernel->inputs.items[i]));
  td_attrs checked = self->has_spare_attrs ? TD_NO_ATTRS : kernel->attrs,
           implied = restored_attrs(graph->arena, kernel);
  if (self->has_spare_attrs) implied = td_attrs_with(graph->arena, &kernel->attrs, implied);
  td_values results = td_relay_apply(graph, kernel->name, inputs, checked, implied);
  for (size_t i = 0; i < results.count && i < kernel->results.count; i++)
    td_check_stated_type(graph, kernel->name, results.items[i], &kernel->results.items[i]);
  return results;
}

// The stated types let the nodes after a bad one be checked too.
static td_values stand_ins_for(td_graph *graph, const node *bad) {
  td_values values = {0};
  for (size_t i = 0; i < bad->results.count; i++)
    TD_PUSH(graph->arena, &values,
            td_input(graph, td_arena_printf(graph->arena, "%s.%zu", graph->origin, i),
                     bad->results.items[i].type, td_dims_of(bad->results.items[i].shape)));
  return values;
}

static td_status trace(td_import *import, const td_value *inputs, td_graph *graph) {
  const model *self = import->model;
  td_values *values = TD_NEW_ARRAY(import->arena, td_values, self->nodes.count);
  for (size_t i = 0; i < self->nodes.count; i++) {
    const node *next = &self->nodes.items[i];
    graph->origin = td_arena_printf(import->arena, "node %zu", i);
    if (next->role == KERNEL) values[i] = trace_kernel(graph, self, next, values);
    else
      TD_PUSH(graph->arena, &values[i], next->weight ? td_literal(graph, next->weight) : *inputs++);
    if (td_import_note(import, td_context(td_graph_take_error(graph), "node %zu", i)))
      values[i] = stand_ins_for(graph, next);
  }
  for (size_t i = 0; i < self->heads.count; i++)
    td_add_output(graph, import->description.outputs.items[i].tensor.name,
                  resolve(graph, values, self->heads.items[i]));
  return td_graph_take_error(graph);
}

const td_frontend td_graph_json_frontend = {"graph_json", td_is_graph_json, describe, trace};
