#include "daemon/models/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "daemon/models/compatibility.h"
#include "daemon/models/first_programs.h"
#include "daemon/models/keeping.h"
#include "daemon/models/picture_version.h"
#include "daemon/state/cover.h"
#include "graph-runtime/run.h"
#include "jit/job.h"
#include "jit/tuning.h"

enum { MAX_RECENT_SHAPES = 4 };

static td_source source_of(const td_loading *self) {
  const td_model_config *config = &self->origin.config;
  return (td_source){config->path,
                     config->params,
                     config->library,
                     .forbids_fallback = !config->fallback,
                     .precision = config->precision,
                     .vta = self->settings->devices.vta,
                     .copies = self->origin.copies};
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

static td_status open_version(td_loading *self) {
  td_version *version = self->version;
  TD_TRY(find_origin(self));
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

// An update that was refused must be refused again after a restart, when nothing serves.
static const td_description *find_replaced(td_loading *self) {
  const td_record *record = &self->origin.record;
  if (self->previous) {
    td_description interface = td_client_interface(&self->arena, self->previous);
    return td_arena_copy(&self->arena, &interface, sizeof interface);
  }
  if (self->origin.kind == TD_FROM_LAST_GOOD || !td_record_find(record, self->version->snapshot))
    return NULL;
  const td_description *interface = &record->versions.items[0].interface;
  return interface->format ? interface : NULL;
}

static void recall_traffic(td_loading *self) {
  const td_record *record = &self->origin.record;
  for (size_t i = 0; i < record->traffic.count; i++)
    TD_PUSH(&self->arena, &self->recent, record->traffic.items[i]);
}

static td_status check_requests(td_loading *self) {
  const td_version *version = self->version;
  td_description interface = td_client_interface(&self->arena, version);
  TD_TRY(td_check_compatible(self->replaces, &interface));
  for (size_t i = 0; i < self->recent.count && version->model.description.programs.count; i++)
    if (td_ports_take(version, &self->recent.items[i]))
      TD_TRY(td_check_bundle_takes(version, self->recent.items[i].items));
  return TD_OK;
}

static td_status check_interface(td_loading *self) {
  td_status difference =
      td_context(check_requests(self), "it cannot take the old version's requests");
  if (self->entry->keeps_interface && self->origin.kind != TD_FROM_ROLLBACK)
    return td_context(difference, "keep_interface");
  self->version->warning = difference;
  return TD_OK;
}

static td_status compile_version(td_loading *self) {
  td_version *version = self->version;
  const td_model_config *config = self->config;
  self->replaces = find_replaced(self);
  if (self->replaces && !self->recent.count) recall_traffic(self);
  TD_TRY(td_interface_create(&version->arena, &version->model.description, config,
                             &version->interface));
  TD_TRY(td_context(td_check_read(&self->arena, &config->check, &version->interface, &self->check),
                    "check"));
  TD_TRY(td_open_picture_version(version, config));
  TD_TRY(td_compile_first_programs(self));
  TD_TRY(td_compile_picture_version(version));
  return self->replaces ? check_interface(self) : TD_OK;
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

static bool is_unchanged(td_loading *self) {
  if (!self->previous) return false;
  if (td_status_memory_wanted(self->error)) return has_same_files(self);
  return !self->error && td_digest_equal(self->version->contents, self->previous->contents);
}

static void compile(void *context) {
  td_loading *self = context;
  td_job_cancel_on(&self->is_cancelled);
  self->error = open_version(self);
  note_files_to_watch(self);
  if ((self->is_unchanged = is_unchanged(self))) {
    td_status_free(self->error);
    self->error = TD_OK;
  } else if (!self->error) {
    self->error = compile_version(self);
  }
  td_blame_loading(NULL);
  td_job_cancel_on(NULL);
}

static td_run run_of(td_loading *self, td_arena *arena, const td_variant *variant,
                     const td_tensor *inputs) {
  return (td_run){variant->program,
                  self->engine->pool,
                  arena,
                  inputs,
                  .limits = td_run_limits_of(&self->settings->config.limits),
                  .turn = &self->work.turn};
}

// Its workspace is paged in and its devices are set up before a client has to wait for that.
static td_status warm_up(td_loading *self, const td_variant *variant) {
  const td_version *version = variant->version;
  const td_tensor *signature = variant == version->general && version->history.count
                                   ? version->history.records[0]->signature
                                   : variant->inputs;
  size_t count = version->interface.inputs.count;
  if (!variant->program || !td_signature_fixes_shapes(signature, count)) return TD_OK;
  td_arena arena = {0};
  td_tensor *inputs = NULL;
  td_status status = td_signature_sample(&arena, signature, count, &inputs);
  td_run run = run_of(self, &arena, variant, inputs);
  if (!status) status = td_run_whole(&run);
  td_arena_release(&arena);
  // Zeros need not be a valid input, and may make a size or a loop run away.
  bool is_excused = !status || run.is_uncovered || td_status_code(status) == TD_INVALID ||
                    (td_status_code(status) == TD_EXHAUSTED && !td_status_memory_wanted(status) &&
                     !self->work.turn.cancellation);
  if (!is_excused) return td_context(status, "warming up");
  td_status_free(status);
  return TD_OK;
}

static td_status try_out_version(td_loading *self) {
  if (self->check.inputs) {
    td_run run = run_of(self, &self->arena, self->checked, self->check.inputs);
    TD_TRY(td_context(td_run_whole(&run), "the check failed"));
    TD_TRY(td_check_outputs(&self->check, run.outputs));
  }
  // With no older version to answer meanwhile, a warm-up would only delay the first request.
  for (const td_variant *at = self->version->variants; at && self->replaces; at = at->next)
    if (at != self->checked) TD_TRY(warm_up(self, at));
  return TD_OK;
}

static void try_out(void *context) {
  td_loading *self = context;
  if ((self->error = td_turn_go_on(&self->work.turn))) return;
  td_blame_running(self->version->crash_record, &self->work.turn);
  self->error = try_out_version(self);
  td_blame_running(NULL, NULL);
  td_thread_pool_rest(self->engine->pool);
}

static void begin(void *context);

static void finish(void *context) {
  td_loading *self = context;
  td_engine_trim_cache(self->engine);
  if (self->error || self->is_unchanged) {
    td_version_release(self->version);
    self->version = NULL;
  }
  bool lacks_memory = td_status_memory_wanted(self->error);
  if (lacks_memory && !self->is_cancelled && td_attempt_had_company(&self->attempt)) {
    td_attempt_again(&self->attempt, &self->waiter, begin, self);
    return;
  }
  self->was_crowded_out = lacks_memory && self->engine->requests.arrivals > self->earlier_requests;
  if (lacks_memory && self->previous)
    self->error = td_context(self->error,
                             "the new version does not fit in memory beside version %" PRId64
                             ", which holds %zu bytes (unload the model, and then load it)",
                             self->previous->number, td_version_bytes(self->previous));
  // The next load must find this one published, since only then can it be evicted.
  td_attempt attempt = self->attempt;
  self->done(self->context);
  td_attempt_end(&attempt);
}

static void keep(void *context) {
  td_loading *self = context;
  (self->error ? td_keep_refusal : td_keep_loaded)(self);
}

static void after_trying_out(void *context) {
  td_loading *self = context;
  td_ledger *ledger = &self->engine->ledger;
  if (!self->error && self->is_cancelled)
    self->error = td_fail(TD_UNAVAILABLE, "the load was cancelled");
  bool is_refusal = self->replaces && self->recent.count && self->origin.kind == TD_FROM_CONFIG &&
                    !td_is_passing_failure(self->error);
  if (!ledger->folder || (self->error && !is_refusal)) {
    finish(self);
    return;
  }
  self->keeping = (td_work){keep, finish, self};
  td_worker_submit(ledger->writer, &self->keeping);
}

static void after_compiling(void *context) {
  td_loading *self = context;
  if (self->error || self->is_unchanged || !(self->replaces || self->check.inputs)) {
    after_trying_out(self);
    return;
  }
  self->work = (td_work){try_out,
                         after_trying_out,
                         self,
                         self->config->priority,
                         &self->engine->jit.devices.cpu.lane,
                         &self->usage};
  td_engine_execute(self->engine, &self->work);
}

static void begin(void *context) {
  td_loading *self = context;
  td_engine *engine = self->engine;
  td_attempt_begin(&self->attempt, &engine->loads);
  self->earlier_requests = td_rivals_ended(&engine->requests);
  td_status_free(self->error);
  self->error = TD_OK;
  self->files = (td_words){0};
  self->checked = NULL;
  self->version = td_version_create(engine, self->entry->name);
  self->work = (td_work){compile, after_compiling, self, TD_RANK_LOAD};
  td_worker_submit(engine->compiler, &self->work);
}

static void note_recent(td_loading *self, const td_tensor *signature) {
  size_t count = self->previous->interface.inputs.count;
  if (self->recent.count < MAX_RECENT_SHAPES)
    TD_PUSH(&self->arena, &self->recent,
            (td_tensors){td_signature_copy(&self->arena, signature, count), count});
}

static void note_recent_shapes(td_loading *self) {
  const td_version *previous = self->previous;
  const td_history *history = &previous->history;
  self->was_general = previous->general && previous->general->has_compiled;
  for (const td_variant *at = previous->variants; at; at = at->next) {
    for (size_t i = 0; at == previous->general && i < history->count; i++)
      note_recent(self, history->records[i]->signature);
    if (at != previous->general && at->has_compiled &&
        td_signature_fixes_shapes(at->inputs, previous->interface.inputs.count))
      note_recent(self, at->inputs);
  }
}

td_loading *td_loading_start(td_engine *engine, td_settings *settings,
                             const td_model_config *config, td_version *previous, td_errand errand,
                             void (*done)(void *), void *context) {
  td_loading *self = td_alloc(sizeof *self);
  *self = (td_loading){.done = done,
                       .context = context,
                       .started_ns = td_now_ns(),
                       .engine = engine,
                       .settings = td_settings_retain(settings),
                       .errand = errand,
                       .entry = config,
                       .previous = previous ? td_version_retain(previous) : NULL};
  if (previous) note_recent_shapes(self);
  begin(self);
  return self;
}

void td_loading_cancel(td_loading *self) {
  self->is_cancelled = true;
  td_work_cancel_turn(&self->work, td_fail(TD_UNAVAILABLE, "the load was cancelled"));
}

void td_loading_free(td_loading *self) {
  td_status_free(self->error);
  td_status_free(self->store_error);
  td_version_release(self->version);
  td_version_release(self->previous);
  td_settings_release(self->settings);
  td_arena_release(&self->arena);
  free(self);
}
