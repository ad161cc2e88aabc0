#include "daemon/state/record.h"

#include "daemon/state/disk.h"

td_model_config td_with_pushed_bundle(const td_model_config *config) {
  td_model_config pushed = *config;
  pushed.path = TD_PUSHED_PATH;
  pushed.params = pushed.library = NULL;
  return pushed;
}

td_digest td_snapshot_digest(const td_snapshot *self) {
  td_text all = {0};
  td_text_puts(&all, td_model_config_digest(&self->config).hex);
  for (size_t i = 0; i < self->files.count; i++)
    td_text_printf(&all, " %s", self->files.items[i].digest.hex);
  td_digest digest = td_digest_of(all.data, all.size);
  td_text_free(&all);
  return digest;
}

bool td_record_serves_push(const td_record *self) {
  return self->cover == TD_COVER_PUSH ||
         (self->cover == TD_COVER_ROLLBACK && self->versions.count &&
          td_is_pushed(&self->versions.items[0].snapshot.config));
}

td_file_digests td_record_files(td_arena *arena, const td_record *self) {
  td_file_digests all = {0};
  if (self->cover == TD_COVER_PUSH)
    TD_PUSH(arena, &all, (td_file_digest){TD_PUSHED_PATH, self->bundle});
  for (size_t i = 0; i < self->versions.count; i++) {
    const td_file_digests *files = &self->versions.items[i].snapshot.files;
    for (size_t j = 0; j < files->count; j++) TD_PUSH(arena, &all, files->items[j]);
  }
  return all;
}

size_t td_record_find(const td_record *self, td_digest snapshot) {
  size_t i = 0;
  while (i < self->versions.count &&
         !td_digest_equal(td_snapshot_digest(&self->versions.items[i].snapshot), snapshot))
    i++;
  return i;
}

// An inherited push is in the record before it has ever been loaded.
static bool is_sketch_of(const td_accepted *old, const td_accepted *fresh) {
  return !old->interface.format && old->snapshot.files.count &&
         td_digest_equal(old->snapshot.files.items[0].digest,
                         fresh->snapshot.files.items[0].digest);
}

void td_record_accept(td_arena *arena, td_record *self, const td_accepted *version) {
  td_record old = *self;
  size_t same = td_record_find(&old, td_snapshot_digest(&version->snapshot));
  self->versions = (td_record){0}.versions;
  self->traffic.count = 0;
  self->slow_failure = (td_slow_failure){0};
  TD_PUSH(arena, &self->versions, *version);
  for (size_t i = 0; i < old.versions.count && self->versions.count < TD_KEPT_VERSIONS; i++)
    if (i != same && !is_sketch_of(&old.versions.items[i], version))
      TD_PUSH(arena, &self->versions, old.versions.items[i]);
}

// An entry is kept as it was written and read again by the config's own table, so that a new
// setting needs nothing here.
static cJSON *entry_to_json(const td_yaml *node) {
  if (node->kind == TD_YAML_NULL) return cJSON_CreateNull();
  if (node->kind == TD_YAML_SCALAR) return cJSON_CreateString(node->text);
  cJSON *json = node->kind == TD_YAML_MAP ? cJSON_CreateObject() : cJSON_CreateArray();
  for (size_t i = 0; i < node->items.count; i++) {
    cJSON *item = entry_to_json(node->items.items[i]);
    if (node->kind == TD_YAML_MAP) cJSON_AddItemToObject(json, node->keys.items[i]->text, item);
    else cJSON_AddItemToArray(json, item);
  }
  return json;
}

static const td_yaml *scalar(td_arena *arena, const char *text) {
  td_yaml node = {TD_YAML_SCALAR, .text = td_arena_strdup(arena, text)};
  return td_arena_copy(arena, &node, sizeof node);
}

static const td_yaml *entry_from_json(td_arena *arena, const cJSON *json) {
  if (cJSON_IsString(json)) return scalar(arena, json->valuestring);
  td_yaml *node = TD_NEW(arena, td_yaml);
  node->kind = cJSON_IsObject(json)  ? TD_YAML_MAP
               : cJSON_IsArray(json) ? TD_YAML_LIST
                                     : TD_YAML_NULL;
  const cJSON *item;
  cJSON_ArrayForEach (item, json) {
    if (node->kind == TD_YAML_MAP) TD_PUSH(arena, &node->keys, scalar(arena, item->string));
    TD_PUSH(arena, &node->items, entry_from_json(arena, item));
  }
  return node;
}

static cJSON *snapshot_to_json(const td_snapshot *self) {
  const td_model_config *config = &self->config;
  cJSON *json = cJSON_CreateObject();
  td_state_json_put(json, "path", config->path);
  td_state_json_put(json, "folder", config->folder);
  if (config->entry) cJSON_AddItemToObject(json, "entry", entry_to_json(config->entry));
  cJSON *files = cJSON_AddObjectToObject(json, "files");
  for (size_t i = 0; i < self->files.count; i++)
    td_state_json_put(files, self->files.items[i].path, self->files.items[i].digest.hex);
  return json;
}

td_status td_reread_entry(td_arena *arena, const td_model_config *config, const char *folder,
                          td_model_config *out) {
  td_model_configs models = {0};
  if (folder) {
    td_yaml map = {TD_YAML_MAP};
    TD_PUSH(arena, &map.keys, scalar(arena, config->name));
    TD_PUSH(arena, &map.items, config->entry);
    TD_TRY(td_read_model_configs(&(td_schema_context){arena, folder}, &map, &models));
  } else {
    TD_TRY(td_add_model_config(arena, &models, config->name, config->path));
  }
  *out = td_is_pushed(config) ? td_with_pushed_bundle(models.items) : *models.items;
  return TD_OK;
}

static td_status read_config(td_arena *arena, const char *name, const cJSON *json,
                             td_model_config *out) {
  td_model_config kept = {name, td_state_json_get(arena, json, "path"),
                          .entry = entry_from_json(arena, td_json_find(json, "entry"))};
  if (!kept.path) return td_fail(TD_MALFORMED, "a version has no path");
  return td_reread_entry(arena, &kept, td_state_json_get(arena, json, "folder"), out);
}

static td_status read_snapshot(td_arena *arena, const char *name, const cJSON *json,
                               td_snapshot *out) {
  const cJSON *files = td_json_find(json, "files"), *item;
  if (!cJSON_IsObject(files)) return td_fail(TD_MALFORMED, "a version has no files");
  cJSON_ArrayForEach (item, files) {
    td_file_digest file = {td_arena_strdup(arena, item->string)};
    if (cJSON_IsString(item)) td_digest_parse(item->valuestring, &file.digest); // or it was missing
    TD_PUSH(arena, &out->files, file);
  }
  return read_config(arena, name, json, &out->config);
}

static cJSON *accepted_to_json(const td_accepted *self) {
  cJSON *json = snapshot_to_json(&self->snapshot);
  td_state_json_put(json, "absolute_path", self->absolute_path);
  td_state_json_put(json, "crash_key", self->crash_key.hex);
  if (self->interface.format)
    cJSON_AddItemToObject(json, "interface", td_description_to_json(&self->interface));
  return json;
}

static bool read_digest(const cJSON *json, const char *key, td_digest *out) {
  const char *hex = cJSON_GetStringValue(td_json_find(json, key));
  return hex && td_digest_parse(hex, out);
}

static td_status read_accepted(td_arena *arena, const char *name, const cJSON *json,
                               td_accepted *out) {
  *out = (td_accepted){.absolute_path = td_state_json_get(arena, json, "absolute_path")};
  read_digest(json, "crash_key", &out->crash_key);
  const cJSON *interface = td_json_find(json, "interface");
  if (interface) TD_TRY(td_description_from_json(arena, interface, &out->interface));
  return read_snapshot(arena, name, json, &out->snapshot);
}

static void add_traffic(cJSON *json, const td_record *self) {
  cJSON *list = cJSON_AddArrayToObject(json, "traffic");
  for (size_t i = 0; i < self->traffic.count; i++) {
    cJSON *inputs = cJSON_CreateArray();
    for (size_t j = 0; j < self->traffic.items[i].count; j++)
      cJSON_AddItemToArray(inputs, td_json_new_tensor_info(&self->traffic.items[i].items[j]));
    cJSON_AddItemToArray(list, inputs);
  }
}

static td_status read_traffic(td_arena *arena, const cJSON *json, td_record *out) {
  const cJSON *request, *item;
  cJSON_ArrayForEach (request, td_json_find(json, "traffic")) {
    td_tensors inputs = {0};
    cJSON_ArrayForEach (item, request) {
      TD_PUSH(arena, &inputs, (td_tensor){0});
      TD_TRY(td_json_as_tensor_info(arena, item, &inputs.items[inputs.count - 1]));
    }
    TD_PUSH(arena, &out->traffic, inputs);
  }
  return TD_OK;
}

const char *td_record_print(td_arena *arena, const td_record *self) {
  cJSON *json = td_state_json_create(), *versions = cJSON_AddArrayToObject(json, "versions");
  for (size_t i = 0; i < self->versions.count; i++)
    cJSON_AddItemToArray(versions, accepted_to_json(&self->versions.items[i]));
  if (self->cover == TD_COVER_PUSH) td_state_json_put(json, "push", self->bundle.hex);
  if (self->cover) cJSON_AddItemToObject(json, "covered", snapshot_to_json(&self->covered));
  add_traffic(json, self);
  if (self->slow_failure.cause) {
    cJSON *failure = cJSON_AddObjectToObject(json, "slow_failure");
    td_state_json_put(failure, "crash_key", self->slow_failure.crash_key.hex);
    td_state_json_put(failure, "cause", self->slow_failure.cause);
  }
  td_state_json_put(json, "shared_folder", self->shared_folder);
  return td_state_json_finish(arena, json);
}

static td_status read_record(td_arena *arena, const cJSON *json, td_record *out) {
  const cJSON *item, *covered = td_json_find(json, "covered");
  cJSON_ArrayForEach (item, td_json_find(json, "versions")) {
    td_accepted version;
    TD_TRY(read_accepted(arena, out->name, item, &version));
    TD_PUSH(arena, &out->versions, version);
  }
  TD_TRY(read_traffic(arena, json, out));
  const cJSON *failure = td_json_find(json, "slow_failure");
  if (read_digest(failure, "crash_key", &out->slow_failure.crash_key))
    out->slow_failure.cause = td_state_json_get(arena, failure, "cause");
  out->shared_folder = td_state_json_get(arena, json, "shared_folder");
  if (!covered) return TD_OK;
  out->cover = read_digest(json, "push", &out->bundle) ? TD_COVER_PUSH : TD_COVER_ROLLBACK;
  if (out->cover == TD_COVER_ROLLBACK && !out->versions.count)
    return td_fail(TD_MALFORMED, "a rollback has no version");
  return read_snapshot(arena, out->name, covered, &out->covered);
}

td_status td_record_parse(td_arena *arena, const char *name, const char *text, td_record *out) {
  cJSON *json;
  *out = (td_record){td_arena_strdup(arena, name)};
  TD_TRY(td_state_json_parse(text, &json));
  td_status status = read_record(arena, json, out);
  cJSON_Delete(json);
  return status;
}
