#include "compiler/frontends/mxnet/symbol.h"

#include "base/json.h"
#include "base/memory.h"
#include "compiler/frontends/mxnet/attrs.h"
#include "compiler/frontends/mxnet/params.h"
#include "graph-runtime/plan.h"

typedef struct {
  td_arena *arena;
  td_mxnet_symbol *symbol;
  int64_t version;          // 10901 is 1.9.1
  TD_LIST(size_t) position; // in the symbol, of each of the file's nodes
} reader;

static const cJSON *stated_version(const cJSON *json) {
  return td_json_find(td_json_find(json, "attrs"), "mxnet_version");
}

// Files before 0.9, and those of some converters, state no version.
static bool starts_with_mxnet_operator(const cJSON *nodes) {
  const cJSON *item;
  cJSON_ArrayForEach (item, nodes) {
    const char *op = cJSON_GetStringValue(td_json_find(item, "op"));
    if (td_json_find(item, "backward_source_id")) return true;
    if (!op || !td_streq(op, "null")) return op && td_mxnet_find_op(op);
  }
  return false;
}

bool td_is_mxnet_symbol(td_bytes file) {
  cJSON *json = NULL;
  if (td_is_graph_json(file)) td_status_free(td_json_parse(file, &json));
  bool is_symbol = stated_version(json) || starts_with_mxnet_operator(td_json_find(json, "nodes"));
  cJSON_Delete(json);
  return is_symbol;
}

static td_status read_entries(reader *self, const cJSON *json, const char *key,
                              td_mxnet_entries *out) {
  const cJSON *list, *item;
  TD_TRY(td_json_array(json, key, &list));
  cJSON_ArrayForEach (item, list) {
    td_mxnet_entry entry = {0};
    TD_TRY(td_context(td_json_as_reference(item, self->position.count, &entry.node, &entry.output),
                      "%s", key));
    entry.node = self->position.items[entry.node];
    if (entry.output && !self->symbol->nodes.items[entry.node].op_name)
      return td_fail(TD_MALFORMED, "%s: a variable has no output %zu", key, entry.output);
    TD_PUSH(self->arena, out, entry);
  }
  return TD_OK;
}

// Before 0.9.5, an axis of -1 meant all of them.
static bool is_old_default(const reader *self, const td_mxnet_node *node, const cJSON *attr) {
  return self->version < 905 && td_starts_with(node->op_name, "argm") &&
         td_streq(attr->string, "axis") && td_streq(attr->valuestring, "-1");
}

// None is read as the default, which for these operators it is not: it would flatten their input.
static bool flattens(const td_mxnet_node *node, const cJSON *attr) {
  return node->op && node->op->needs_axis && td_streq(attr->string, "axis") &&
         td_streq(attr->valuestring, "None");
}

// A variable's other attributes are copies of its layer's.
static td_status read_variable_attr(reader *self, const cJSON *json, td_mxnet_node *node) {
  td_attrs parsed = {0};
  bool is_shape = td_streq(json->string, "__shape__");
  if (!is_shape && !td_streq(json->string, "__dtype__")) return TD_OK;
  td_mxnet_add_attr(self->arena, "", json->valuestring, &parsed);
  if (!parsed.count) return TD_OK;
  const td_attr *attr = parsed.items;
  if (!attr->ints) return td_fail(TD_MALFORMED, "%s must be integers", json->string);
  if (!is_shape) return attr->ints[0] == -1 ? TD_OK : td_mxnet_type(attr->ints[0], &node->type);
  for (size_t i = 0; i < attr->count; i++)
    TD_TRY(td_shape_append(&node->stated_shape, td_max64(attr->ints[i], 0)));
  return TD_OK;
}

static td_status read_attrs(reader *self, const cJSON *json, td_mxnet_node *node) {
  static const char *const keys[] = {"attrs", "attr", "param"}; // the newest name first
  for (size_t i = 0; i < TD_COUNT(keys); i++) {
    const cJSON *attrs = td_json_find(json, keys[i]), *attr;
    if (attrs && !cJSON_IsObject(attrs))
      return td_fail(TD_MALFORMED, "\"%s\" must be an object", keys[i]);
    cJSON_ArrayForEach (attr, attrs) {
      if (!cJSON_IsString(attr))
        return td_fail(TD_MALFORMED, "the attribute %s must be a string", attr->string);
      if (!node->op_name) TD_TRY(read_variable_attr(self, attr, node));
      else if (flattens(node, attr))
        return td_fail(TD_UNSUPPORTED, "%s: the attribute axis=None is not supported",
                       node->op_name);
      else if (!is_old_default(self, node, attr))
        td_mxnet_add_attr(self->arena, attr->string, attr->valuestring, &node->attrs);
    }
  }
  return TD_OK;
}

// Files before 0.9 leave them out of a BatchNorm's inputs.
static void add_moving_statistics(reader *self, td_mxnet_node *node) {
  static const char *const endings[] = {"moving_mean", "moving_var"};
  for (size_t i = 0; i < TD_COUNT(endings); i++) {
    const char *name = td_arena_printf(self->arena, "%s_%s", node->name, endings[i]);
    TD_PUSH(self->arena, &node->inputs, (td_mxnet_entry){self->symbol->nodes.count});
    TD_PUSH(self->arena, &self->symbol->nodes, (td_mxnet_node){name, .type = TD_F32});
  }
}

static td_status read_node(reader *self, const cJSON *json) {
  td_mxnet_node node = {.type = TD_F32};
  const char *op;
  TD_TRY(td_json_string(json, "op", &op));
  TD_TRY(td_json_string(json, "name", &node.name));
  node.name = td_arena_strdup(self->arena, node.name);
  if (!td_streq(op, "null")) {
    node.op_name = td_arena_strdup(self->arena, op);
    node.op = td_mxnet_find_op(op);
    TD_TRY(read_entries(self, json, "inputs", &node.inputs));
  }
  TD_TRY(read_attrs(self, json, &node));
  if (td_starts_with(op, "BatchNorm") && node.inputs.count == 3) add_moving_statistics(self, &node);
  if (node.op && node.op->has_label && node.inputs.count == 2) node.inputs.count--;
  TD_PUSH(self->arena, &self->position, self->symbol->nodes.count);
  TD_PUSH(self->arena, &self->symbol->nodes, node);
  return TD_OK;
}

static void mark_as_needed(td_mxnet_symbol *symbol, const td_mxnet_entries *entries) {
  for (size_t i = 0; i < entries->count; i++)
    symbol->nodes.items[entries->items[i].node].is_needed = true;
}

static td_status read_symbol(reader *self, const cJSON *json) {
  td_mxnet_symbol *symbol = self->symbol;
  const cJSON *nodes, *item;
  td_json_as_int(cJSON_GetArrayItem(stated_version(json), 1), &self->version);
  TD_TRY(td_json_array(json, "nodes", &nodes));
  cJSON_ArrayForEach (item, nodes) {
    size_t index = self->position.count;
    TD_TRY(td_context(read_node(self, item), "node %zu", index));
  }
  TD_TRY(read_entries(self, json, "heads", &symbol->heads));
  mark_as_needed(symbol, &symbol->heads);
  for (size_t i = symbol->nodes.count; i--;)
    if (symbol->nodes.items[i].is_needed) mark_as_needed(symbol, &symbol->nodes.items[i].inputs);
  return symbol->heads.count ? TD_OK : td_fail(TD_INVALID, "the graph has no outputs");
}

td_status td_mxnet_parse_symbol(td_arena *arena, td_bytes file, td_mxnet_symbol *out) {
  cJSON *json;
  TD_TRY(td_json_parse(file, &json));
  td_status status = read_symbol(&(reader){arena, out}, json);
  cJSON_Delete(json);
  return status;
}
