// From a plan to JSON.
#include "base/memory.h"
#include "graph-runtime/plan_names.h"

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
  if (node->terms_formula) add_count(arena, attrs, "terms_formula", node->terms_formula);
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

static void print_device_types(const td_plan *plan, cJSON *attrs) {
  cJSON *types = add_column(attrs, "device_index", "list_int");
  for (size_t i = 0; i < plan->nodes.count; i++)
    for (size_t j = 0; j < plan->nodes.items[i].output_count; j++)
      cJSON_AddItemToArray(types, td_json_new_int(td_type_of_device(plan->nodes.items[i].device)));
}

static void print_role(const td_plan_output *output, cJSON *json) {
  td_json_add_string(json, "role", td_head_role_names[output->role]);
  if (output->role == TD_HEAD_LENGTH) td_json_add_int(json, "axis", output->axis);
}

static cJSON *new_entry_reference(const td_plan *plan, size_t entry) {
  const td_plan_node *producer = td_producer_of(plan, entry);
  return td_json_new_reference((size_t)(producer - plan->nodes.items),
                               entry - producer->first_output);
}

void td_plan_print(const td_plan *plan, td_text *out) {
  td_arena arena = {0};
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
      cJSON_AddItemToArray(inputs, new_entry_reference(plan, node->inputs.items[j]));
    if (node->sizes.count)
      cJSON_AddItemToObject(item, "sizes",
                            td_json_new_formula_ids(node->sizes.items, node->sizes.count));
    cJSON *attrs = node->function || node->device || node->moved_axis
                       ? cJSON_AddObjectToObject(item, "attrs")
                       : NULL;
    if (node->device) td_json_add_string(attrs, "device", node->device);
    if (node->moved_axis) add_count(&arena, attrs, "moved_axis", node->moved_axis);
    if (node->function) print_call(&arena, node, attrs);
    else cJSON_AddItemToArray(arguments, td_json_new_int((int64_t)i));
    cJSON_AddItemToArray(rows, td_json_new_int((int64_t)node->first_output));
  }
  cJSON_AddItemToArray(rows, td_json_new_int((int64_t)plan->entries.count));
  cJSON *heads = cJSON_AddArrayToObject(json, "heads"),
        *names = cJSON_AddArrayToObject(json, "output_names"),
        *roles = cJSON_AddArrayToObject(json, "head_roles");
  for (size_t i = 0; i < plan->outputs.count; i++) {
    print_role(&plan->outputs.items[i], td_json_append_object(roles));
    cJSON_AddItemToArray(heads, new_entry_reference(plan, plan->outputs.items[i].entry));
    cJSON_AddItemToArray(names, td_json_new_string(plan->outputs.items[i].name));
  }
  cJSON *columns = cJSON_AddObjectToObject(json, "attrs");
  print_entries(plan, columns);
  print_device_types(plan, columns);
  td_print_formulas(&plan->formulas, &plan->guards, json);
  td_json_finish(out, json, false);
  td_arena_release(&arena);
}
