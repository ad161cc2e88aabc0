#include "devices/gpu/code.h"

#include <math.h>
#include <string.h>

enum { MAX_EXTENT = INT32_MAX, MAX_THREADS_PER_AXIS = 1 << 16, MAX_BINDING = 1 << 16 };

static void add_extents(cJSON *json, const char *key, const int64_t *extents) {
  cJSON_AddItemToObject(json, key,
                        td_json_new_shape(&TD_SHAPE(extents[0], extents[1], extents[2])));
}

td_bytes td_gpu_code_print(td_arena *arena, const td_gpu_code *code) {
  cJSON *json = cJSON_CreateObject(), *launches = cJSON_AddArrayToObject(json, "launches");
  for (size_t i = 0; i < code->launches.count; i++) {
    cJSON *launch = td_json_append_object(launches);
    td_json_add_string(launch, "name", code->launches.items[i].name);
    add_extents(launch, "blocks", code->launches.items[i].blocks);
    add_extents(launch, "threads", code->launches.items[i].threads);
    if (code->size_count) add_extents(launch, "block_sizes", code->launches.items[i].block_sizes);
    if (!code->bindings.count) continue;
    td_json_add_int(launch, "module_bytes", code->launches.items[i].module_bytes);
    td_json_add_int(launch, "steps", code->launches.items[i].steps);
  }
  if (code->bindings.count) {
    cJSON *bindings = cJSON_AddArrayToObject(json, "bindings");
    for (size_t i = 0; i < code->bindings.count; i++)
      cJSON_AddItemToArray(bindings, td_json_new_int(code->bindings.items[i]));
    td_json_add_int(json, "alarm_binding", code->alarm_binding);
  }
  if (code->size_count) {
    td_json_add_int(json, "sizes", code->size_count);
    td_json_add_int(json, "size_arguments", code->size_arguments);
  }
  td_json_add_int(json, "tensors", code->tensor_count);
  td_json_add_int(json, "scratch_bytes", code->scratch_bytes);
  td_json_add_string(json, "prelude", code->prelude);
  td_text text = {0};
  td_json_finish(&text, json, false);
  td_text_append(&text, "", 1);
  td_text_append(&text, code->payload.data, code->payload.size);
  return (td_bytes){td_arena_adopt(arena, text.data), text.size};
}

static td_status read_extents(const cJSON *json, const char *key, int64_t least, int64_t most,
                              int64_t *out) {
  const cJSON *list;
  TD_TRY(td_json_array(json, key, &list));
  for (int i = 0; i < TD_GPU_AXES; i++) {
    const cJSON *item = cJSON_GetArrayItem(list, i);
    double count = cJSON_GetNumberValue(item);
    if (cJSON_GetArraySize(list) != TD_GPU_AXES ||
        !(count >= (double)least && count <= (double)most) || count != floor(count))
      return td_fail(TD_MALFORMED, "\"%s\" must be three counts that a GPU can launch", key);
    out[i] = (int64_t)count;
  }
  return TD_OK;
}

static td_status read_grid(const cJSON *json, int64_t size_count, td_gpu_launch *out) {
  TD_TRY(read_extents(json, "threads", 1, MAX_THREADS_PER_AXIS, out->threads));
  if (!size_count) return read_extents(json, "blocks", 1, MAX_EXTENT, out->blocks);
  TD_TRY(read_extents(json, "blocks", TD_FREE_BLOCKS, MAX_EXTENT, out->blocks));
  return read_extents(json, "block_sizes", 0, size_count - 1, out->block_sizes);
}

static td_status read_size_counts(const cJSON *json, td_gpu_code *out) {
  if (!cJSON_HasObjectItem(json, "sizes")) return TD_OK;
  TD_TRY(td_json_int(json, "sizes", &out->size_count));
  TD_TRY(td_json_int(json, "size_arguments", &out->size_arguments));
  if (out->size_arguments >= 0 && out->size_arguments <= out->size_count) return TD_OK;
  return td_fail(TD_MALFORMED, "\"size_arguments\" must be between 0 and \"sizes\"");
}

static td_status read_text(td_arena *arena, const cJSON *json, const char *key, const char **out) {
  TD_TRY(td_json_string(json, key, out));
  *out = td_arena_strdup(arena, *out);
  return TD_OK;
}

static td_status read_count(const cJSON *json, const char *what, int64_t most, int64_t *out) {
  if (json && td_json_as_int(json, out) && *out >= 0 && *out <= most) return TD_OK;
  return td_fail(TD_MALFORMED, "%s must be between 0 and %lld", what, (long long)most);
}

static td_status read_module(const cJSON *json, td_gpu_launch *out) {
  TD_TRY(read_count(td_json_find(json, "steps"), "a launch's steps", MAX_EXTENT, &out->steps));
  return read_count(td_json_find(json, "module_bytes"), "a module's size", MAX_EXTENT,
                    &out->module_bytes);
}

static td_status read_bindings(td_arena *arena, const cJSON *json, td_gpu_code *out) {
  const cJSON *list, *item;
  if (!cJSON_HasObjectItem(json, "bindings")) return TD_OK;
  TD_TRY(td_json_array(json, "bindings", &list));
  cJSON_ArrayForEach (item, list) {
    int64_t binding = 0;
    TD_TRY(read_count(item, "a binding", MAX_BINDING, &binding));
    TD_PUSH(arena, &out->bindings, binding);
  }
  return read_count(td_json_find(json, "alarm_binding"), "a binding", MAX_BINDING,
                    &out->alarm_binding);
}

static td_status read_code(td_arena *arena, const cJSON *json, td_gpu_code *out) {
  const cJSON *launches, *item;
  TD_TRY(read_size_counts(json, out));
  TD_TRY(read_bindings(arena, json, out));
  TD_TRY(td_json_array(json, "launches", &launches));
  cJSON_ArrayForEach (item, launches) {
    td_gpu_launch launch = {0};
    TD_TRY(read_text(arena, item, "name", &launch.name));
    TD_TRY(read_grid(item, out->size_count, &launch));
    if (out->bindings.count) TD_TRY(read_module(item, &launch));
    TD_PUSH(arena, &out->launches, launch);
  }
  TD_TRY(td_json_int(json, "tensors", &out->tensor_count));
  TD_TRY(td_json_int(json, "scratch_bytes", &out->scratch_bytes));
  if (out->scratch_bytes < 0) return td_fail(TD_MALFORMED, "\"scratch_bytes\" is negative");
  TD_TRY(read_text(arena, json, "prelude", &out->prelude));
  if (out->payload.data) return TD_OK;
  const char *source; // where version 0.1.0 has the payload
  TD_TRY(read_text(arena, json, "source", &source));
  out->payload = td_bytes_of(source);
  return TD_OK;
}

td_status td_gpu_code_parse(td_arena *arena, td_bytes bytes, td_gpu_code *out) {
  cJSON *json;
  *out = (td_gpu_code){0};
  const uint8_t *end = bytes.size ? memchr(bytes.data, 0, bytes.size) : NULL;
  if (end) { // The copy is aligned for words.
    size_t size = bytes.size - (size_t)(end + 1 - bytes.data);
    out->payload = (td_bytes){memcpy(td_arena_alloc(arena, size + 1), end + 1, size), size};
    bytes.size -= size + 1;
  }
  TD_TRY(td_json_parse(bytes, &json));
  td_status status = read_code(arena, json, out);
  cJSON_Delete(json);
  return status;
}
