#include "daemon/models/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "daemon/models/first_programs.h"
#include "daemon/models/picture_version.h"
#include "daemon/watch.h"
#include "graph-runtime/run.h"
#include "jit/job.h"
#include "jit/tuning.h"

enum { MAX_RECENT_SHAPES = 4 };

static void add_path(td_arena *arena, td_words *paths, const char *path) {
  if (path) TD_PUSH(arena, paths, path);
}

// Those that the daemon reads itself, and the compiler does not.
static void add_side_files(td_arena *arena, const td_model_config *config, td_words *paths) {
  add_path(arena, paths, config->labels);
  for (size_t i = 0; i < config->check.inputs.count; i++)
    add_path(arena, paths, config->check.inputs.items[i].value);
  for (size_t i = 0; i < config->check.outputs.count; i++)
    add_path(arena, paths, config->check.outputs.items[i].value);
}

td_words td_configured_files(td_arena *arena, const td_model_config *config) {
  td_words paths = {0};
  add_path(arena, &paths, config->path);
  add_path(arena, &paths, config->params);
  add_path(arena, &paths, config->library);
  add_side_files(arena, config, &paths);
  return paths;
}

const char *td_model_crash_record(td_arena *arena, const td_engine *engine,
                                  const td_model_config *config) {
  td_words paths = td_configured_files(arena, config);
  add_path(arena, &paths, td_path_with_ending(arena, config->path, ".params"));
  td_digest both[] = {td_stamp_files(&paths), td_model_config_digest(config)};
  return td_crash_record(arena, engine->jit.cache.folder, config->name,
                         td_digest_of(both, sizeof both));
}

static td_digest digest_contents(td_loading *self, const td_version *version) {
  const char *cache = version->engine->jit.cache.folder;
  td_words paths = {0};
  add_side_files(&self->arena, self->config, &paths);
  if (cache) add_path(&self->arena, &paths, td_path_join(&self->arena, cache, TD_RECORDS_FILE));
  const char *text = td_arena_printf(
      &self->arena, "%s %s %s %s", td_model_config_digest(self->config).hex,
      self->settings->devices_digest.hex, td_source_digest(&version->model.description.files).hex,
      version->model.target);
  for (size_t i = 0; i < paths.count; i++) {
    td_digest digest = {0};
    td_status_free(td_digest_file(paths.items[i], &digest)); // its reader will report it
    text = td_arena_printf(&self->arena, "%s %s", text, digest.hex);
  }
  return td_digest_of_string(text);
}

static td_status open_version(td_loading *self) {
  td_version *version = self->version;
  const td_model_config *config = self->config;
  td_source source = {config->path,
                      config->params,
                      config->library,
                      .forbids_fallback = !config->fallback,
                      .precision = config->precision,
                      .vta = self->settings->devices.vta};
  TD_TRY(td_crash_record_check(version->crash_record));
  TD_TRY(td_jit_open(&version->engine->jit, &version->arena, &source, config->target,
                     &version->model));
  const td_source_files *files = &version->model.description.files;
  for (size_t i = 0; i < files->count; i++)
    add_path(&self->arena, &self->files, td_source_path(&self->arena, &source, &files->items[i]));
  version->contents = digest_contents(self, version);
  return TD_OK;
}

static td_status compile_version(td_loading *self) {
  td_version *version = self->version;
  const td_model_config *config = self->config;
  TD_TRY(td_interface_create(&version->arena, &version->model.description, config,
                             &version->interface));
  TD_TRY(td_context(td_check_read(&self->arena, &config->check, &version->interface, &self->check),
                    "check"));
  TD_TRY(td_open_picture_version(version, config));
  TD_TRY(td_compile_first_programs(self));
  return td_compile_picture_version(version);
}

// A bundle is opened by reading all of it, and a second copy of what already serves may not fit.
static bool has_same_files(td_loading *self) {
  const td_jit_model *model = &self->previous->model;
  for (size_t i = 0; i < model->description.files.count; i++) {
    const td_source_file *file = &model->description.files.items[i];
    td_digest now = {0};
    td_status_free(td_digest_file(td_source_path(&self->arena, &model->source, file), &now));
    if (!td_digest_equal(now, file->digest)) return false;
  }
  return td_digest_equal(digest_contents(self, self->previous), self->previous->contents);
}

static bool is_unchanged(td_loading *self) {
  if (!self->previous) return false;
  if (td_status_memory_wanted(self->error)) return has_same_files(self);
  return !self->error && td_digest_equal(self->version->contents, self->previous->contents);
}

static void compile(void *context) {
  td_loading *self = context;
  td_job_cancel_on(&self->is_cancelled);
  td_blame_loading(self->version->crash_record);
  self->error = open_version(self);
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
  for (const td_variant *at = self->version->variants; at && self->previous; at = at->next)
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

static void after_compiling(void *context) {
  td_loading *self = context;
  if (self->error || self->is_unchanged || !(self->previous || self->check.inputs)) {
    finish(self);
    return;
  }
  self->work = (td_work){
      try_out,     finish, self, self->config->priority, &self->engine->jit.devices.cpu.lane,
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
  self->version = td_version_create(engine, self->config->name);
  self->version->crash_record = td_model_crash_record(&self->version->arena, engine, self->config);
  self->work = (td_work){compile, after_compiling, self, TD_RANK_LOAD};
  td_worker_submit(engine->compiler, &self->work);
}

static void note_recent(td_loading *self, const td_tensor *signature) {
  size_t count = self->previous->interface.inputs.count;
  if (self->recent.count < MAX_RECENT_SHAPES)
    TD_PUSH(&self->arena, &self->recent, td_signature_copy(&self->arena, signature, count));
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
                             const td_model_config *config, td_version *previous,
                             void (*done)(void *), void *context) {
  td_loading *self = td_alloc(sizeof *self);
  *self = (td_loading){.done = done,
                       .context = context,
                       .started_ns = td_now_ns(),
                       .engine = engine,
                       .settings = td_settings_retain(settings),
                       .config = config,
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
  td_version_release(self->version);
  td_version_release(self->previous);
  td_settings_release(self->settings);
  td_arena_release(&self->arena);
  free(self);
}
