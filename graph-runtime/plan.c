#include "graph-runtime/plan.h"

#include "base/memory.h"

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

bool td_is_graph_json(td_bytes text) {
  return td_bytes_start_with(td_skip_blank_start(text), "{", 1);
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
