#include "daemon/models/origin.h"

#include "base/file.h"
#include "daemon/state/cover.h"
#include "daemon/state/inheritance.h"
#include "daemon/watch.h"

// It changes when the files are saved again, even with the same contents.
static td_digest crash_key_of(td_arena *arena, const td_model_config *config) {
  td_words paths = td_configured_files(arena, config);
  td_words params = td_usual_params_paths(arena, config->path);
  for (size_t i = 0; i < params.count; i++) TD_PUSH(arena, &paths, params.items[i]);
  td_digest both[] = {td_stamp_files(&paths), td_model_config_digest(config)};
  return td_digest_of(both, sizeof both);
}

static td_status from_config(td_origin *self, td_arena *arena, const td_model_config *config) {
  self->kind = TD_FROM_CONFIG;
  self->config = *config;
  self->crash_key = crash_key_of(arena, config);
  return td_is_pushed(config) ? td_fail(TD_NOT_FOUND, "its push has been removed") : TD_OK;
}

static void from_bundle(td_origin *self, td_arena *arena, const td_model_config *config,
                        td_digest bundle) {
  self->kind = TD_FROM_PUSH;
  self->config = td_with_pushed_bundle(config);
  self->crash_key = bundle;
  TD_PUSH(arena, &self->copies.files, (td_file_digest){TD_PUSHED_PATH, bundle});
}

static td_status from_kept(td_origin *self, td_origin_kind kind, size_t index, bool allows_push) {
  if (index >= self->record.versions.count)
    return td_fail(TD_INVALID, "no earlier version of it is kept%s",
                   self->record.cover == TD_COVER_PUSH ? "; unpush removes the push" : "");
  const td_accepted *version = &self->record.versions.items[index];
  self->kind = kind;
  self->config = version->snapshot.config;
  self->copies.files = version->snapshot.files;
  self->crash_key = version->crash_key;
  if (allows_push || !td_is_pushed(&self->config)) return TD_OK;
  return td_fail(TD_INVALID, "that version was pushed, and listen.allow_push is off");
}

static td_status find_current(td_origin *self, td_arena *arena, const td_model_config *config,
                              bool allows_push) {
  const td_record *record = &self->record;
  if (!record->cover || (td_record_serves_push(record) && !allows_push))
    return from_config(self, arena, config);
  self->covered = record->covered;
  if (record->cover == TD_COVER_PUSH) {
    from_bundle(self, arena, config, record->bundle);
    self->hidden_change = td_cover_hidden_change(record, config);
    return TD_OK;
  }
  if (!td_is_pushed(config) && td_cover_is_outdated(record, config))
    return from_config(self, arena, config);
  return from_kept(self, TD_FROM_ROLLBACK, 0, allows_push);
}

// One that serves but could not be kept is newer than all that are.
static size_t index_before(const td_record *record, const td_digest *serving) {
  size_t index = serving ? td_record_find(record, *serving) : 0;
  return index < record->versions.count ? index + 1 : 0;
}

// A push from an earlier release is read where it lies only if it cannot be copied.
static bool fetch_shared(td_origin *self, td_arena *arena, const td_store *store) {
  const td_file_digest *file = self->copies.files.items;
  if (!self->record.shared_folder || !td_streq(file->path, TD_PUSHED_PATH)) return false;
  const char *folder = td_shared_bundles(arena, self->record.shared_folder);
  td_status failure =
      td_store_add_file(store, td_path_join(arena, folder, file->digest.hex), file->digest);
  bool is_there = td_status_code(failure) != TD_UNAVAILABLE;
  if (failure) self->copies.folder = folder;
  td_status_free(failure);
  return is_there;
}

static td_status check_copies(td_origin *self, td_arena *arena, const td_store *store) {
  const td_file_digests *files = &self->copies.files;
  if (files->count) self->copies.folder = store->folder;
  for (size_t i = 0; i < files->count; i++)
    if (!td_store_verify(store, files->items[i].digest) && (i || !fetch_shared(self, arena, store)))
      return td_fail(TD_NOT_FOUND, "the copy of %s in %s is missing or damaged",
                     files->items[i].path, store->folder);
  return TD_OK;
}

td_status td_origin_find(td_origin *self, td_arena *arena, td_ledger *ledger,
                         const td_settings *settings, const td_model_config *config,
                         const td_errand *errand, const td_digest *serving) {
  bool allows_push = settings->config.allow_push;
  *self = (td_origin){.record = td_ledger_read(ledger, arena, config->name)};
  switch (errand->kind) {
  case TD_LOAD_CURRENT: TD_TRY(find_current(self, arena, config, allows_push)); break;
  case TD_LOAD_PUSH: from_bundle(self, arena, config, errand->bundle); break;
  case TD_LOAD_ROLLBACK:
    TD_TRY(from_kept(self, TD_FROM_ROLLBACK, index_before(&self->record, serving), allows_push));
    break;
  case TD_LOAD_KEPT: TD_TRY(from_kept(self, TD_FROM_LAST_GOOD, errand->index, allows_push)); break;
  }
  if (errand->kind == TD_LOAD_PUSH || errand->kind == TD_LOAD_ROLLBACK)
    self->covered = td_cover_snapshot(arena, &self->record, config);
  return check_copies(self, arena, &ledger->store);
}

static void locate_all(td_arena *arena, const td_copies *copies, td_named_texts *files) {
  td_named_texts given = *files;
  *files = (td_named_texts){0};
  for (size_t i = 0; i < given.count; i++)
    TD_PUSH(arena, files,
            (td_named_text){given.items[i].name, td_locate(arena, copies, given.items[i].value)});
}

const td_model_config *td_origin_located_config(const td_origin *self, td_arena *arena) {
  td_model_config *config = td_arena_copy(arena, &self->config, sizeof *config);
  if (config->labels) config->labels = td_locate(arena, &self->copies, config->labels);
  locate_all(arena, &self->copies, &config->check.inputs);
  locate_all(arena, &self->copies, &config->check.outputs);
  return config;
}

const char *td_origin_name(td_origin_kind kind) {
  static const char *const names[] = {[TD_FROM_CONFIG] = "config",
                                      [TD_FROM_PUSH] = "push",
                                      [TD_FROM_ROLLBACK] = "rollback",
                                      [TD_FROM_LAST_GOOD] = "last_good"};
  return names[kind];
}
