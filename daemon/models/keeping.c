#include "daemon/models/keeping.h"

#include <math.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "daemon/models/compatibility.h"
#include "daemon/models/memory_copies.h"
#include "daemon/state/inheritance.h"
#include "daemon/state/place.h"

enum { SLOW_SECONDS = 10 };

static td_status copy_files(td_loading *self, const td_file_digests *files) {
  td_ledger *ledger = &self->engine->ledger;
  td_words paths = {0};
  uint64_t bytes = 0;
  for (size_t i = 0; i < files->count; i++) {
    struct stat info;
    TD_PUSH(&self->arena, &paths,
            td_locate(&self->arena, &self->origin.copies, files->items[i].path));
    if (!td_store_has(&ledger->store, files->items[i].digest) && stat(paths.items[i], &info) == 0)
      bytes += (uint64_t)info.st_size;
  }
  td_ledger_make_room(ledger, self->config->name, bytes);
  for (size_t i = 0; i < files->count; i++)
    TD_TRY(td_store_add_file(&ledger->store, paths.items[i], files->items[i].digest));
  return TD_OK;
}

static void add_version(td_loading *self, const td_version *version, td_record *record) {
  const td_origin *origin = &self->origin;
  td_accepted accepted = {
      {origin->config, version->held},
      td_is_pushed(&origin->config) ? NULL : td_absolute_path(&self->arena, origin->config.path),
      origin->crash_key,
      td_client_interface(&self->arena, version)};
  td_record_accept(&self->arena, record, &accepted);
}

static void drop_newer(td_record *record, const td_version *version) {
  size_t newer = td_record_find(record, version->snapshot);
  record->versions.items += newer;
  record->versions.count -= newer;
}

// Those that a stand-in had to pass over would bar the way of a rollback to it.
static void drop_passed_over(const td_loading *self, td_record *record) {
  if (self->previous && td_record_find(record, self->previous->snapshot) < record->versions.count)
    drop_newer(record, self->previous);
}

// The push that an earlier release left is superseded along with the cover.
static td_status write_with_cover(td_ledger *ledger, td_record *record, td_cover cover,
                                  bool insists) {
  const char *shared_folder = record->shared_folder;
  record->cover = cover;
  record->shared_folder = NULL;
  TD_TRY((insists ? td_ledger_insist : td_ledger_write)(ledger, record));
  if (shared_folder) td_remove_shared_push(shared_folder, record->name);
  return TD_OK;
}

static td_status write_record(td_loading *self, const td_version *version, bool has_files) {
  td_ledger *ledger = &self->engine->ledger;
  td_origin_kind kind = self->origin.kind;
  td_record record = td_ledger_read(ledger, &self->arena, self->config->name);
  if (has_files && (kind == TD_FROM_CONFIG || kind == TD_FROM_PUSH)) {
    drop_passed_over(self, &record);
    add_version(self, version, &record);
  }
  if (self->errand.kind == TD_LOAD_PUSH) {
    record.bundle = self->errand.bundle;
    record.covered = self->origin.covered;
    return write_with_cover(ledger, &record, TD_COVER_PUSH, false);
  }
  if (self->errand.kind == TD_LOAD_ROLLBACK) {
    drop_newer(&record, version);
    if (!record.versions.count) add_version(self, version, &record); // it went to make room
    record.covered = self->origin.covered;
    return write_with_cover(ledger, &record, TD_COVER_ROLLBACK, true);
  }
  if (kind == TD_FROM_CONFIG && record.cover == TD_COVER_ROLLBACK) record.cover = TD_COVER_NONE;
  return td_ledger_insist(ledger, &record);
}

void td_keep_loaded(td_loading *self) {
  const td_version *version = self->is_unchanged ? self->previous : self->version;
  bool is_push = self->errand.kind == TD_LOAD_PUSH;
  td_status failure = copy_files(self, &version->held);
  if (failure && (is_push || (td_status_code(failure) == TD_UNAVAILABLE && !self->is_unchanged))) {
    self->error = failure;
    return;
  }
  self->has_copies = !failure;
  if (failure && !self->is_unchanged) td_make_memory_copies(self->version);
  td_status unwritten = write_record(self, version, self->has_copies);
  if (failure) td_status_free(unwritten);
  *(is_push ? &self->error : &self->store_error) = failure ? failure : unwritten;
}

static bool was_judged_by_traffic(const td_loading *self) {
  return self->replaces && self->recent.count && self->origin.kind == TD_FROM_CONFIG &&
         !td_is_passing_failure(self->error);
}

// One that lacked memory may well fit after a restart, with no older version beside it.
static bool has_failed_slowly(const td_loading *self) {
  const td_jit *jit = &self->engine->jit;
  const td_record *record = &self->origin.record;
  return self->errand.kind == TD_LOAD_CURRENT && record->versions.count &&
         !td_digest_equal(self->origin.crash_key, record->versions.items[0].crash_key) &&
         !self->is_cancelled && !jit->cancelled && !td_status_memory_wanted(self->error) &&
         td_seconds_since(self->started_ns) >= fmin(SLOW_SECONDS, jit->compile_seconds);
}

bool td_is_worth_keeping(const td_loading *self) {
  return self->engine->ledger.folder &&
         (!self->error || was_judged_by_traffic(self) || has_failed_slowly(self));
}

void td_keep_refusal(td_loading *self) {
  td_ledger *ledger = &self->engine->ledger;
  td_record record = td_ledger_read(ledger, &self->arena, self->entry->name);
  if (was_judged_by_traffic(self)) {
    record.traffic.count = 0;
    for (size_t i = 0; i < self->recent.count; i++)
      TD_PUSH(&self->arena, &record.traffic, self->recent.items[i]);
  }
  if (has_failed_slowly(self))
    record.slow_failure = (td_slow_failure){self->origin.crash_key, td_status_message(self->error)};
  td_status_free(td_ledger_insist(ledger, &record));
}

td_status td_remove_cover(td_ledger *ledger, const char *name) {
  td_arena arena = {0};
  td_record record = td_ledger_read(ledger, &arena, name);
  td_status status = record.cover
                         ? write_with_cover(ledger, &record, TD_COVER_NONE, false)
                         : td_fail(TD_NOT_FOUND, "no bundle has been pushed as \"%s\"", name);
  td_arena_release(&arena);
  return status;
}
