#include "daemon/state/cover.h"

#include "base/file.h"
#include "base/memory.h"

static void add_path(td_arena *arena, td_words *paths, const char *path) {
  if (path) TD_PUSH(arena, paths, path);
}

td_words td_side_files(td_arena *arena, const td_model_config *config) {
  td_words paths = {0};
  add_path(arena, &paths, config->labels);
  for (size_t i = 0; i < config->check.inputs.count; i++)
    add_path(arena, &paths, config->check.inputs.items[i].value);
  for (size_t i = 0; i < config->check.outputs.count; i++)
    add_path(arena, &paths, config->check.outputs.items[i].value);
  return paths;
}

td_words td_configured_files(td_arena *arena, const td_model_config *config) {
  td_words paths = {0}, side = td_side_files(arena, config);
  if (!td_is_pushed(config)) add_path(arena, &paths, config->path);
  add_path(arena, &paths, config->params);
  add_path(arena, &paths, config->library);
  for (size_t i = 0; i < side.count; i++) add_path(arena, &paths, side.items[i]);
  return paths;
}

// Zeros for a file that cannot be read.
static td_digest digest_now(const char *path) {
  td_digest digest;
  td_status unread = td_digest_file(path, &digest);
  if (unread) digest = (td_digest){0};
  td_status_free(unread);
  return digest;
}

static void add_file(td_arena *arena, td_file_digests *files, const char *path) {
  if (!td_find_file(files, path)) TD_PUSH(arena, files, (td_file_digest){path, digest_now(path)});
}

static void add_files_read_with(td_arena *arena, const td_snapshot *earlier, td_snapshot *self) {
  if (td_is_pushed(&earlier->config) || !td_streq(earlier->config.path, self->config.path)) return;
  for (size_t i = 0; i < earlier->files.count; i++)
    add_file(arena, &self->files, earlier->files.items[i].path);
}

td_snapshot td_cover_snapshot(td_arena *arena, const td_record *record,
                              const td_model_config *config) {
  td_snapshot self = {*config};
  td_words paths = td_configured_files(arena, config);
  for (size_t i = 0; i < paths.count; i++) add_file(arena, &self.files, paths.items[i]);
  for (size_t i = 0; i < record->versions.count; i++)
    add_files_read_with(arena, &record->versions.items[i].snapshot, &self);
  if (record->covered.config.path) add_files_read_with(arena, &record->covered, &self);
  return self;
}

static const char *find_changed(const td_file_digests *files, const td_words *ignored) {
  for (size_t i = 0; i < files->count; i++) {
    const td_file_digest *file = &files->items[i];
    if (!td_words_have(ignored, file->path) &&
        !td_digest_equal(digest_now(file->path), file->digest))
      return file->path;
  }
  return NULL;
}

bool td_cover_is_outdated(const td_record *record, const td_model_config *config) {
  return !td_digest_equal(td_model_config_digest(&record->covered.config),
                          td_model_config_digest(config)) ||
         find_changed(&record->covered.files, &(td_words){0});
}

const char *td_cover_hidden_change(const td_record *record, const td_model_config *config) {
  if (td_is_pushed(config)) return NULL;
  const td_snapshot *then = &record->covered;
  const char *paths[] = {config->path, config->params, config->library};
  for (size_t i = 0; i < TD_COUNT(paths); i++)
    if (paths[i] && !td_find_file(&then->files, paths[i])) return paths[i];
  td_arena arena = {0};
  td_words side = td_side_files(&arena, &then->config);
  const char *changed = find_changed(&then->files, &side);
  td_arena_release(&arena);
  return changed;
}
