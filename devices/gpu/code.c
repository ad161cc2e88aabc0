#include "devices/gpu/code.h"

#include <math.h>

enum { MAX_EXTENT = INT32_MAX, MAX_THREADS_PER_AXIS = 1 << 16 };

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
  }
  if (code->size_count) {
    td_json_add_int(json, "sizes", code->size_count);
    td_json_add_int(json, "size_arguments", code->size_arguments);
  }
  td_json_add_int(json, "tensors", code->tensor_count);
  td_json_add_int(json, "scratch_bytes", code->scratch_bytes);
  td_json_add_string(json, "prelude", code->prelude);
  td_json_add_string(json, "source", code->source);
  td_text text = {0};
  td_json_finish(&text, json, false);
  return td_bytes_of(td_arena_adopt(arena, text.data));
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

static td_status read_code(td_arena *arena, const cJSON *json, td_gpu_code *out) {
  const cJSON *launches, *item;
  TD_TRY(read_size_counts(json, out));
  TD_TRY(td_json_array(json, "launches", &launches));
  cJSON_ArrayForEach (item, launches) {
    td_gpu_launch launch = {0};
    TD_TRY(read_text(arena, item, "name", &launch.name));
    TD_TRY(read_grid(item, out->size_count, &launch));
    TD_PUSH(arena, &out->launches, launch);
  }
  TD_TRY(td_json_int(json, "tensors", &out->tensor_count));
  TD_TRY(td_json_int(json, "scratch_bytes", &out->scratch_bytes));
  if (out->scratch_bytes < 0) return td_fail(TD_MALFORMED, "\"scratch_bytes\" is negative");
  TD_TRY(read_text(arena, json, "prelude", &out->prelude));
  return read_text(arena, json, "source", &out->source);
}

td_status td_gpu_code_parse(td_arena *arena, td_bytes text, td_gpu_code *out) {
  cJSON *json;
  *out = (td_gpu_code){0};
  TD_TRY(td_json_parse(text, &json));
  td_status status = read_code(arena, json, out);
  cJSON_Delete(json);
  return status;
}
