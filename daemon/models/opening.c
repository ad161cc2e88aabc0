#include "daemon/models/opening.h"

#include "base/file.h"
#include "daemon/crashes.h"
#include "daemon/state/cover.h"
#include "jit/tuning.h"

static td_source source_of(const td_loading *self) {
  const td_model_config *config = &self->origin.config;
  return (td_source){config->path,
                     config->params,
                     config->library,
                     .forbids_fallback = !config->fallback,
                     .precision = config->precision,
                     .vta = self->settings->devices.vta,
                     .copies = self->origin.copies,
                     .is_decoder = config->is_decoder};
}

// A file that cannot be read gets zeros, and its reader will report it.
static td_digest digest_of(td_loading *self, const char *path) {
  td_digest digest = {0};
  td_status_free(td_digest_file(td_locate(&self->arena, &self->origin.copies, path), &digest));
  return digest;
}

static td_snapshot take_snapshot(td_loading *self, const td_source_files *files) {
  td_arena *arena = &self->arena;
  td_source source = source_of(self);
  td_snapshot snapshot = {self->origin.config};
  for (size_t i = 0; i < files->count; i++)
    TD_PUSH(arena, &snapshot.files,
            (td_file_digest){td_source_original(arena, &source, &files->items[i]),
                             files->items[i].digest});
  td_words side = td_side_files(arena, &snapshot.config);
  for (size_t i = 0; i < side.count; i++)
    TD_PUSH(arena, &snapshot.files,
            (td_file_digest){side.items[i], digest_of(self, side.items[i])});
  return snapshot;
}

static td_digest digest_contents(td_loading *self, const td_snapshot *snapshot,
                                 const char *target) {
  const char *cache = self->engine->jit.cache.folder;
  td_digest records = {0};
  if (cache) records = digest_of(self, td_path_join(&self->arena, cache, TD_RECORDS_FILE));
  return td_digest_of_string(
      td_arena_printf(&self->arena, "%s %s %s %s", td_snapshot_digest(snapshot).hex,
                      self->settings->devices_digest.hex, target, records.hex));
}

// From here on the version reads each file from its copy, as soon as there is one.
static void hold_files(td_loading *self, const td_snapshot *snapshot) {
  td_version *version = self->version;
  td_store *store = &self->engine->ledger.store;
  td_copies *copies = &version->model.source.copies;
  version->held = td_file_digests_copy(&version->arena, &snapshot->files);
  td_store_retain(store, &version->held);
  for (size_t i = 0; i < version->held.count; i++)
    td_store_has(store, version->held.items[i].digest); // which removes a damaged one
  *copies = (td_copies){copies->folder ? copies->folder : store->folder, version->held};
}

static void note_files_to_watch(td_loading *self) {
  const td_source_files *files = &self->version->model.description.files;
  const td_file_digests *covered = &self->origin.covered.files;
  td_source source = source_of(self);
  for (size_t i = 0; i < covered->count; i++)
    TD_PUSH(&self->arena, &self->files, covered->items[i].path);
  for (size_t i = 0; i < files->count && self->origin.kind == TD_FROM_CONFIG; i++)
    TD_PUSH(&self->arena, &self->files,
            td_source_original(&self->arena, &source, &files->items[i]));
}

static td_status find_origin(td_loading *self) {
  td_version *version = self->version;
  td_engine *engine = self->engine;
  TD_TRY(td_origin_find(&self->origin, &self->arena, &engine->ledger, self->settings, self->entry,
                        &self->errand, self->previous ? &self->previous->snapshot : NULL));
  self->config = td_origin_located_config(&self->origin, &self->arena);
  version->crash_record = td_crash_record(&version->arena, engine->jit.cache.folder, version->name,
                                          self->origin.crash_key);
  if (self->errand.forgives_crashes) td_crash_record_clear(version->crash_record);
  return td_crash_record_check(version->crash_record);
}

// The failure is a passing one, so the last good version stands in and a retry follows.
static td_status recall_slow_failure(const td_loading *self) {
  const td_slow_failure *failure = &self->origin.record.slow_failure;
  bool recurs = self->errand.is_first && self->errand.kind == TD_LOAD_CURRENT && failure->cause &&
                td_digest_equal(failure->crash_key, self->origin.crash_key);
  return recurs ? td_fail(TD_UNAVAILABLE, "%s", failure->cause) : TD_OK;
}

static td_status open_version(td_loading *self) {
  td_version *version = self->version;
  TD_TRY(find_origin(self));
  TD_TRY(recall_slow_failure(self));
  td_blame_loading(version->crash_record);
  td_source source = source_of(self);
  TD_TRY(td_jit_open(&self->engine->jit, &version->arena, &source, self->config->target,
                     &version->model));
  td_snapshot snapshot = take_snapshot(self, &version->model.description.files);
  version->snapshot = td_snapshot_digest(&snapshot);
  version->contents = digest_contents(self, &snapshot, version->model.target);
  hold_files(self, &snapshot);
  return TD_OK;
}

// A bundle is opened by reading all of it, and a second copy of what already serves may not fit.
static bool has_same_files(td_loading *self) {
  const td_jit_model *model = &self->previous->model;
  const td_source_files *files = &model->description.files;
  td_snapshot snapshot = take_snapshot(self, files);
  for (size_t i = 0; i < files->count; i++) {
    const td_file_digest *file = &snapshot.files.items[i];
    if (!file->path || !td_digest_equal(digest_of(self, file->path), file->digest)) return false;
  }
  return td_digest_equal(digest_contents(self, &snapshot, model->target), self->previous->contents);
}

static bool is_unchanged(td_loading *self, td_status failure) {
  if (!self->previous) return false;
  if (td_status_memory_wanted(failure)) return has_same_files(self);
  return !failure && td_digest_equal(self->version->contents, self->previous->contents);
}

td_status td_open_version(td_loading *self) {
  td_status failure = open_version(self);
  note_files_to_watch(self);
  if (!(self->is_unchanged = is_unchanged(self, failure))) return failure;
  td_status_free(failure);
  return TD_OK;
}
