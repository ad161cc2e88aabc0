// From JSON to a plan, whose references are all checked.
#include "base/memory.h"
#include "graph-runtime/plan_names.h"

static td_status read_entry_id(const td_plan *plan, const cJSON *json, size_t *out) {
  size_t node = 0, output = 0;
  TD_TRY(td_json_as_reference(json, plan->nodes.count, &node, &output));
  if (output >= plan->nodes.items[node].output_count)
    return td_fail(TD_MALFORMED, "node %zu has no output %zu", node, output);
  *out = plan->nodes.items[node].first_output + output;
  return TD_OK;
}

// Node attributes are strings. An absent one leaves `out` alone.
static td_status read_count(const cJSON *attrs, const char *key, size_t *out) {
  const cJSON *json = td_json_find(attrs, key);
  int64_t count;
  if (!json) return TD_OK;
  if (!cJSON_IsString(json) || !td_parse_int(json->valuestring, &count) || count < 0 ||
      count > TD_MAX_TENSOR_BYTES)
    return td_fail(TD_MALFORMED, "\"%s\" must be a count in a string", key);
  *out = (size_t)count;
  return TD_OK;
}

static const char *optional_text(td_arena *arena, const cJSON *attrs, const char *key) {
  const char *text = cJSON_GetStringValue(td_json_find(attrs, key));
  return text ? td_arena_strdup(arena, text) : NULL;
}

static td_status read_formula_id(const td_plan *plan, const cJSON *attrs, const char *key,
                                 size_t *out) {
  TD_TRY(read_count(attrs, key, out));
  return !*out || *out < plan->formulas.count
             ? TD_OK
             : td_fail(TD_MALFORMED, "\"%s\" refers to a formula that there is not", key);
}

static td_status read_sizes(td_arena *arena, const td_plan *plan, const cJSON *json,
                            const cJSON *attrs, td_plan_node *node) {
  TD_TRY(read_formula_id(plan, attrs, "scratch_formula", &node->scratch_formula));
  TD_TRY(read_formula_id(plan, attrs, "thread_scratch_formula", &node->thread_scratch_formula));
  TD_TRY(read_formula_id(plan, attrs, "terms_formula", &node->terms_formula));
  TD_TRY(read_formula_id(plan, attrs, "flops_formula", &node->flops_formula));
  TD_TRY(read_count(attrs, "target", &node->target));
  TD_TRY(read_count(attrs, "axis", &node->axis));
  node->binds_extent = td_json_find(attrs, "axis");
  return td_json_as_formula_ids(arena, td_json_find(json, "sizes"), &plan->formulas, &node->sizes);
}

static td_status read_call(td_arena *arena, const td_plan *plan, const cJSON *json,
                           const cJSON *attrs, td_plan_node *node) {
  const cJSON *inputs, *input;
  const char *flops = cJSON_GetStringValue(td_json_find(attrs, "flops"));
  size_t flattens = 0;
  if (flops && !td_parse_int(flops, &node->flops))
    return td_fail(TD_MALFORMED, "\"flops\" must be a count in a string");
  TD_TRY(read_count(attrs, "flatten_data", &flattens));
  node->flattens = flattens;
  node->reason = optional_text(arena, attrs, "reason");
  TD_TRY(td_json_string(attrs, "func_name", &node->function));
  node->function = td_arena_strdup(arena, node->function);
  TD_TRY(read_count(attrs, "num_outputs", &node->output_count));
  TD_TRY(read_count(attrs, "scratch_bytes", &node->scratch_bytes));
  TD_TRY(read_count(attrs, "thread_scratch_bytes", &node->thread_scratch_bytes));
  TD_TRY(read_sizes(arena, plan, json, attrs, node));
  TD_TRY(td_json_array(json, "inputs", &inputs));
  cJSON_ArrayForEach (input, inputs) {
    size_t entry = 0;
    TD_TRY(read_entry_id(plan, input, &entry));
    TD_PUSH(arena, &node->inputs, entry);
  }
  return TD_OK;
}

static td_status read_node(td_arena *arena, td_plan *plan, const cJSON *json, size_t *entry_count) {
  td_plan_node node = {.first_output = *entry_count, .output_count = 1};
  const char *op;
  TD_TRY(td_json_string(json, "op", &op));
  TD_TRY(td_json_string(json, "name", &node.name));
  node.name = td_arena_strdup(arena, node.name);
  const cJSON *attrs = td_json_find(json, "attrs");
  if (!attrs) attrs = td_json_find(json, "attr");
  node.device = optional_text(arena, attrs, "device");
  TD_TRY(read_count(attrs, "moved_axis", &node.moved_axis));
  if (node.moved_axis >= TD_MAX_RANK) return td_fail(TD_MALFORMED, "an axis is out of range");
  if (td_streq(op, "tvm_op")) TD_TRY(read_call(arena, plan, json, attrs, &node));
  else if (!td_streq(op, "null"))
    return td_fail(TD_MALFORMED, "\"op\" is \"%s\", not \"null\" or \"tvm_op\"", op);
  if (node.output_count > plan->entries.count - *entry_count)
    return td_fail(TD_MALFORMED, "\"attrs\" describes too few tensors");
  *entry_count += node.output_count;
  TD_PUSH(arena, &plan->nodes, node);
  return TD_OK;
}

// The first item of a column, which is stored as [tag, list].
static const cJSON *column(const cJSON *attrs, const char *key) {
  const cJSON *list = cJSON_GetArrayItem(td_json_find(attrs, key), 1);
  return list ? list->child : NULL;
}

static td_status read_shape(td_arena *arena, const td_plan *plan, const cJSON *shape,
                            const cJSON *extents, td_plan_entry *entry) {
  td_formula_ids ids = {0};
  TD_TRY(td_json_as_shape(shape, &entry->shape));
  TD_TRY(td_json_as_formula_ids(arena, extents, &plan->formulas, &ids));
  if (ids.count && ids.count != (size_t)entry->shape.rank)
    return td_fail(TD_MALFORMED, "a tensor needs a formula for each axis, or none");
  entry->extents = ids.items;
  td_shape least = entry->shape;
  for (int i = 0; i < least.rank && td_plan_has_formulas(plan); i++)
    if (least.dims[i] == TD_FREE_DIM) least.dims[i] = 0;
  return td_check_size(entry->type, &least);
}

static td_status read_entries(td_arena *arena, const cJSON *attrs, td_plan *plan) {
  const cJSON *type = column(attrs, "dltype"), *storage = column(attrs, "storage_id"),
              *offset = column(attrs, "storage_offset"), *extents = column(attrs, "shape_formulas");
  for (const cJSON *shape = column(attrs, "shape"); shape; shape = shape->next) {
    td_plan_entry entry;
    int64_t id, start = 0;
    if (!type || !cJSON_IsString(type) || !storage || !td_json_as_int(storage, &id) ||
        (offset && !td_json_as_int(offset, &start)))
      return td_fail(TD_MALFORMED, "each tensor needs a shape, a dltype and a storage_id");
    if (td_streq(type->valuestring, td_dtype_name(TD_BF16))) entry.type = TD_BF16;
    else if (!td_dtype_parse_in(TD_NAMING_TVM, type->valuestring, &entry.type))
      return td_fail(TD_UNSUPPORTED, "the type %s is not supported", type->valuestring);
    if (id < 0 || id > INT32_MAX || start < 0 || start > TD_MAX_TENSOR_BYTES)
      return td_fail(TD_MALFORMED, "a storage id or offset is out of range");
    TD_TRY(read_shape(arena, plan, shape, extents, &entry));
    entry.storage = (size_t)id;
    entry.offset = (size_t)start;
    TD_PUSH(arena, &plan->entries, entry);
    type = type->next;
    storage = storage->next;
    offset = offset ? offset->next : NULL;
    extents = extents ? extents->next : NULL;
  }
  for (size_t i = 0; i < plan->entries.count; i++)
    if (plan->entries.items[i].storage > plan->entries.count)
      return td_fail(TD_MALFORMED, "a storage id is out of range");
  return TD_OK;
}

// Our own graphs name each node's device, and TVM's give only the type of each tensor's.
static void read_device_types(td_arena *arena, const cJSON *item, td_plan *plan) {
  for (size_t i = 0; i < plan->nodes.count; i++) {
    td_plan_node *node = &plan->nodes.items[i];
    int64_t type;
    if (!node->device && node->output_count && item && td_json_as_int(item, &type))
      node->device = td_device_of_type(arena, type);
    for (size_t j = 0; j < node->output_count && item; j++) item = item->next;
  }
}

static td_status read_role(const cJSON *json, td_plan_output *output) {
  const char *role;
  int64_t axis = 0;
  TD_TRY(td_json_string(json, "role", &role));
  while (!td_streq(td_head_role_names[output->role], role))
    if (++output->role == TD_HEAD_ROLES)
      return td_fail(TD_UNSUPPORTED, "a head has the unknown role \"%s\"", role);
  if (output->role == TD_HEAD_LENGTH) TD_TRY(td_json_int(json, "axis", &axis));
  output->axis = (int)axis;
  return axis >= 0 && axis < TD_MAX_RANK ? TD_OK : td_fail(TD_MALFORMED, "an axis is out of range");
}

static td_status read_plan(td_arena *arena, const cJSON *json, td_plan *plan) {
  const cJSON *nodes, *heads, *item;
  TD_TRY(td_json_array(json, "nodes", &nodes));
  TD_TRY(td_json_array(json, "heads", &heads));
  TD_TRY(td_read_formulas(arena, json, &plan->formulas, &plan->guards));
  TD_TRY(read_entries(arena, td_json_find(json, "attrs"), plan));
  size_t entry_count = 0;
  cJSON_ArrayForEach (item, nodes) {
    size_t index = plan->nodes.count;
    TD_TRY(td_context(read_node(arena, plan, item, &entry_count), "node %zu", index));
  }
  read_device_types(arena, column(td_json_find(json, "attrs"), "device_index"), plan);
  const cJSON *role = cJSON_GetArrayItem(td_json_find(json, "head_roles"), 0);
  cJSON_ArrayForEach (item, heads) {
    td_plan_output output = {0};
    if (role) TD_TRY(read_role(role, &output));
    role = role ? role->next : NULL;
    TD_TRY(td_json_output_name(arena, json, plan->outputs.count, &output.name));
    TD_TRY(td_context(read_entry_id(plan, item, &output.entry), "head %zu", plan->outputs.count));
    TD_PUSH(arena, &plan->outputs, output);
  }
  return TD_OK;
}

td_status td_plan_parse(td_arena *arena, td_bytes text, td_plan *out) {
  *out = (td_plan){0};
  cJSON *json;
  TD_TRY(td_json_parse(text, &json));
  td_status status = read_plan(arena, json, out);
  cJSON_Delete(json);
  return status;
}
