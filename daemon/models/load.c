#include "daemon/models/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "daemon/models/first_programs.h"
#include "daemon/models/keeping.h"
#include "daemon/models/memory_copies.h"
#include "daemon/models/opening.h"
#include "daemon/models/picture_version.h"
#include "daemon/models/succession.h"
#include "graph-runtime/run.h"
#include "jit/job.h"

static td_status compile_version(td_loading *self) {
  td_version *version = self->version;
  const td_model_config *config = self->config;
  td_find_predecessor(self);
  TD_TRY(td_interface_create(&version->arena, &version->model.description, config,
                             &version->interface));
  TD_TRY(td_context(td_check_read(&self->arena, &config->check, &version->interface, &self->check),
                    "check"));
  TD_TRY(td_open_picture_version(version, config));
  TD_TRY(td_compile_first_programs(self));
  TD_TRY(td_compile_picture_version(version));
  TD_TRY(td_check_succession(self));
  if (!self->engine->ledger.folder) td_make_memory_copies(version);
  return TD_OK;
}

static void take_step(td_loading *self, td_status (*step)(td_loading *)) {
  td_job_cancel_on(&self->is_cancelled);
  td_blame_loading(self->version->crash_record);
  self->error = step(self);
  td_blame_loading(NULL);
  td_job_cancel_on(NULL);
}

static void compile(void *self) { take_step(self, compile_version); }

// A model that has never been kept waits for its copy with nothing to serve meanwhile. An update
// is copied only once it has passed, which spares the flash.
static bool copies_while_compiling(const td_loading *self) {
  return !self->error && self->errand.is_first && self->origin.kind == TD_FROM_CONFIG &&
         self->engine->ledger.folder && !self->origin.record.versions.count;
}

static void open_and_compile(void *context) {
  td_loading *self = context;
  take_step(self, td_open_version);
  self->pauses_to_copy = copies_while_compiling(self);
  if (!self->error && !self->is_unchanged && !self->pauses_to_copy) compile(self);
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

static const td_tensor *likely_signature(td_arena *arena, const td_variant *variant) {
  const td_version *version = variant->version;
  const td_ports *ports = &version->interface.inputs;
  if (variant == version->general && version->history.count)
    return version->history.records[0]->signature;
  if (!version->interface.pictures) return variant->inputs;
  td_tensor *usual = TD_NEW_ARRAY(arena, td_tensor, ports->count);
  for (size_t i = 0; i < ports->count; i++) usual[i] = td_port_usual_tensor(&ports->items[i]);
  return usual;
}

// Its workspace is paged in and its devices are set up before a client has to wait for that.
static td_status warm_up(td_loading *self, const td_variant *variant) {
  const td_tensor *signature = likely_signature(&self->arena, variant);
  size_t count = variant->version->interface.inputs.count;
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
  if (!self->replaces) return TD_OK;
  for (const td_variant *at = self->version->variants; at; at = at->next)
    if (at != self->checked) TD_TRY(warm_up(self, at));
  return self->version->pictures ? warm_up(self, self->version->pictures->general) : TD_OK;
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
  if (!self->error && self->is_cancelled)
    self->error = td_fail(TD_UNAVAILABLE, "the load was cancelled");
  if (!td_is_worth_keeping(self)) {
    finish(self);
    return;
  }
  self->keeping = (td_work){keep, finish, self};
  td_worker_submit(self->engine->ledger.writer, &self->keeping);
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

static void after_opening(void *context) {
  td_loading *self = context;
  if (!self->pauses_to_copy) {
    after_compiling(self);
    return;
  }
  td_ledger_copy_ahead(&self->engine->ledger, &self->version->held);
  self->work = (td_work){compile, after_compiling, self, TD_RANK_LOAD};
  td_worker_submit(self->engine->compiler, &self->work);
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
  self->work = (td_work){open_and_compile, after_opening, self, TD_RANK_LOAD};
  td_worker_submit(engine->compiler, &self->work);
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
  if (previous) td_note_recent_shapes(self);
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
