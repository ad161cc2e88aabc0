#include "graph-runtime/plan.h"

#include "base/memory.h"

// TVM's "device_index" holds DLPack's device types.
static const struct {
  int64_t type;
  const char *name;
} device_types[] = {{kDLCUDA, "cuda"},   {kDLOpenCL, "opencl"}, {kDLVulkan, "vulkan"},
                    {kDLMetal, "metal"}, {kDLROCM, "rocm"},     {kDLExtDev, "ext_dev"}};

static const char *const role_names[] = {[TD_HEAD_RESULT] = "result",
                                         [TD_HEAD_LENGTH] = "length",
                                         [TD_HEAD_REQUIREMENT] = "requirement"};

td_tensor td_entry_tensor(const td_plan *plan, size_t entry, const char *name) {
  return (td_tensor){name, plan->entries.items[entry].type, plan->entries.items[entry].shape};
}

size_t td_entry_bytes(const td_plan *plan, size_t entry) {
  td_tensor tensor = td_entry_tensor(plan, entry, NULL);
  return td_shape_is_static(&tensor.shape) ? td_tensor_bytes(&tensor) : 0;
}

bool td_node_is(const td_plan_node *node, const char *function) {
  return node->function && td_streq(node->function, function);
}

const td_plan_node *td_producer_of(const td_plan *plan, size_t entry) {
  size_t first = 0, end = plan->nodes.count;
  while (end - first > 1) {
    size_t middle = first + (end - first) / 2;
    *(plan->nodes.items[middle].first_output <= entry ? &first : &end) = middle;
  }
  return &plan->nodes.items[first];
}

td_status td_json_as_reference(const cJSON *json, size_t node_count, size_t *node, size_t *output) {
  int64_t first, second;
  if (!cJSON_IsArray(json) || !td_json_as_int(json->child, &first) ||
      !td_json_as_int(json->child->next, &second) || second < 0)
    return td_fail(TD_MALFORMED, "a reference must be [node, output]");
  if (first < 0 || (uint64_t)first >= node_count)
    return td_fail(TD_MALFORMED, "it refers to node %lld, which does not come before it",
                   (long long)first);
  *node = (size_t)first;
  *output = (size_t)second;
  return TD_OK;
}

cJSON *td_json_new_reference(size_t node, size_t output) {
  return cJSON_CreateIntArray((int[]){(int)node, (int)output, 0}, 3);
}

td_status td_json_output_name(td_arena *arena, const cJSON *graph, size_t index, const char **out) {
  const cJSON *names = td_json_find(graph, "output_names");
  const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(names, (int)index));
  if (names && !name)
    return td_fail(TD_MALFORMED, "\"output_names\" must have a string for each head");
  *out = name ? td_arena_strdup(arena, name) : td_arena_printf(arena, "output_%zu", index);
  return TD_OK;
}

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
    if (!td_dtype_parse_in(TD_NAMING_TVM, type->valuestring, &entry.type))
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

static const char *device_of_type(td_arena *arena, int64_t type) {
  for (size_t i = 0; i < TD_COUNT(device_types); i++)
    if (device_types[i].type == type) return device_types[i].name;
  return type == kDLCPU ? NULL : td_arena_printf(arena, "type %lld", (long long)type);
}

// Our own graphs name each node's device, and TVM's give only the type of each tensor's.
static void read_device_types(td_arena *arena, const cJSON *item, td_plan *plan) {
  for (size_t i = 0; i < plan->nodes.count; i++) {
    td_plan_node *node = &plan->nodes.items[i];
    int64_t type;
    if (!node->device && node->output_count && item && td_json_as_int(item, &type))
      node->device = device_of_type(arena, type);
    for (size_t j = 0; j < node->output_count && item; j++) item = item->next;
  }
}

static td_status read_role(const cJSON *json, td_plan_output *output) {
  const char *role;
  int64_t axis = 0;
  TD_TRY(td_json_string(json, "role", &role));
  while (!td_streq(role_names[output->role], role))
    if (++output->role == TD_COUNT(role_names))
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

bool td_is_graph_json(td_bytes text) {
  return td_bytes_start_with(td_skip_blank_start(text), "{", 1);
}

td_status td_plan_parse(td_arena *arena, td_bytes text, td_plan *out) {
  *out = (td_plan){0};
  cJSON *json;
  TD_TRY(td_json_parse(text, &json));
  td_status status = read_plan(arena, json, out);
  cJSON_Delete(json);
  return status;
}

static void add_count(td_arena *arena, cJSON *attrs, const char *key, size_t count) {
  td_json_add_string(attrs, key, td_arena_printf(arena, "%zu", count));
}

static void print_call(td_arena *arena, const td_plan_node *node, cJSON *attrs) {
  td_json_add_string(attrs, "func_name", node->function);
  add_count(arena, attrs, "num_inputs", node->inputs.count);
  add_count(arena, attrs, "num_outputs", node->output_count);
  add_count(arena, attrs, "flatten_data", node->flattens);
  add_count(arena, attrs, "scratch_bytes", node->scratch_bytes);
  add_count(arena, attrs, "thread_scratch_bytes", node->thread_scratch_bytes);
  td_json_add_string(attrs, "flops", td_arena_printf(arena, "%lld", (long long)node->flops));
  if (node->reason) td_json_add_string(attrs, "reason", node->reason);
  if (node->scratch_formula) add_count(arena, attrs, "scratch_formula", node->scratch_formula);
  if (node->thread_scratch_formula)
    add_count(arena, attrs, "thread_scratch_formula", node->thread_scratch_formula);
  if (node->flops_formula) add_count(arena, attrs, "flops_formula", node->flops_formula);
  if (td_node_is(node, TD_JUMP)) add_count(arena, attrs, "target", node->target);
  if (node->binds_extent) add_count(arena, attrs, "axis", node->axis);
}

static cJSON *add_column(cJSON *attrs, const char *key, const char *tag) {
  cJSON *pair = cJSON_AddArrayToObject(attrs, key), *list = cJSON_CreateArray();
  cJSON_AddItemToArray(pair, td_json_new_string(tag));
  cJSON_AddItemToArray(pair, list);
  return list;
}

static void print_entries(const td_plan *plan, cJSON *attrs) {
  cJSON *shapes = add_column(attrs, "shape", "list_shape"),
        *types = add_column(attrs, "dltype", "list_str");
  cJSON *storages = add_column(attrs, "storage_id", "list_int"),
        *offsets = add_column(attrs, "storage_offset", "list_int");
  cJSON *extents =
      td_plan_has_formulas(plan) ? add_column(attrs, "shape_formulas", "list_shape") : NULL;
  for (size_t i = 0; i < plan->entries.count; i++) {
    const td_plan_entry *entry = &plan->entries.items[i];
    cJSON_AddItemToArray(shapes, td_json_new_shape(&entry->shape));
    cJSON_AddItemToArray(types, td_json_new_string(td_dtype_name(entry->type)));
    cJSON_AddItemToArray(storages, td_json_new_int((int64_t)entry->storage));
    cJSON_AddItemToArray(offsets, td_json_new_int((int64_t)entry->offset));
    if (extents)
      cJSON_AddItemToArray(
          extents,
          td_json_new_formula_ids(entry->extents, entry->extents ? (size_t)entry->shape.rank : 0));
  }
}

static int64_t type_of_device(const char *device) {
  for (size_t i = 0; device && i < TD_COUNT(device_types); i++)
    if (td_streq(device_types[i].name, device)) return device_types[i].type;
  return device ? kDLExtDev : kDLCPU;
}

static void print_device_types(const td_plan *plan, cJSON *attrs) {
  cJSON *types = add_column(attrs, "device_index", "list_int");
  for (size_t i = 0; i < plan->nodes.count; i++)
    for (size_t j = 0; j < plan->nodes.items[i].output_count; j++)
      cJSON_AddItemToArray(types, td_json_new_int(type_of_device(plan->nodes.items[i].device)));
}

static void print_role(const td_plan_output *output, cJSON *json) {
  td_json_add_string(json, "role", role_names[output->role]);
  if (output->role == TD_HEAD_LENGTH) td_json_add_int(json, "axis", output->axis);
}

static cJSON *new_entry_reference(const td_plan *plan, const size_t *producers, size_t entry) {
  return td_json_new_reference(producers[entry],
                               entry - plan->nodes.items[producers[entry]].first_output);
}

void td_plan_print(const td_plan *plan, td_text *out) {
  td_arena arena = {0};
  size_t *producers = TD_NEW_ARRAY(&arena, size_t, plan->entries.count);
  cJSON *json = cJSON_CreateObject(), *nodes = cJSON_AddArrayToObject(json, "nodes");
  cJSON *arguments = cJSON_AddArrayToObject(json, "arg_nodes"),
        *rows = cJSON_AddArrayToObject(json, "node_row_ptr");
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    cJSON *item = td_json_append_object(nodes);
    td_json_add_string(item, "op", node->function ? "tvm_op" : "null");
    td_json_add_string(item, "name", node->name);
    cJSON *inputs = cJSON_AddArrayToObject(item, "inputs");
    for (size_t j = 0; j < node->inputs.count; j++)
      cJSON_AddItemToArray(inputs, new_entry_reference(plan, producers, node->inputs.items[j]));
    if (node->sizes.count)
      cJSON_AddItemToObject(item, "sizes",
                            td_json_new_formula_ids(node->sizes.items, node->sizes.count));
    cJSON *attrs = node->function || node->device ? cJSON_AddObjectToObject(item, "attrs") : NULL;
    if (node->device) td_json_add_string(attrs, "device", node->device);
    if (node->function) print_call(&arena, node, attrs);
    else cJSON_AddItemToArray(arguments, td_json_new_int((int64_t)i));
    cJSON_AddItemToArray(rows, td_json_new_int((int64_t)node->first_output));
    for (size_t j = 0; j < node->output_count; j++) producers[node->first_output + j] = i;
  }
  cJSON_AddItemToArray(rows, td_json_new_int((int64_t)plan->entries.count));
  cJSON *heads = cJSON_AddArrayToObject(json, "heads"),
        *names = cJSON_AddArrayToObject(json, "output_names"),
        *roles = cJSON_AddArrayToObject(json, "head_roles");
  for (size_t i = 0; i < plan->outputs.count; i++) {
    print_role(&plan->outputs.items[i], td_json_append_object(roles));
    cJSON_AddItemToArray(heads, new_entry_reference(plan, producers, plan->outputs.items[i].entry));
    cJSON_AddItemToArray(names, td_json_new_string(plan->outputs.items[i].name));
  }
  cJSON *columns = cJSON_AddObjectToObject(json, "attrs");
  print_entries(plan, columns);
  print_device_types(plan, columns);
  td_print_formulas(&plan->formulas, &plan->guards, json);
  td_json_finish(out, json, false);
  td_arena_release(&arena);
}
