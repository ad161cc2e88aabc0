#include "daemon/models/making.h"

#include "base/log.h"
#include "daemon/crashes.h"
#include "jit/job.h"

static td_status obtain_program(const td_variant *self, bool may_compile, td_program **out) {
  td_jit_model model = self->version->model;
  model.shares_weights = self->shares_weights;
  return (may_compile ? td_jit_load : td_jit_recall)(&self->version->engine->jit, &model,
                                                     self->inputs, out);
}

// The CPU goes on serving a shape that its device could not take, and /status has to say why.
static void note_device_outcome(const td_variant *self, td_status failure) {
  td_version *version = self->version;
  if (self == version->general || !td_cpu_stands_in(version)) return;
  const char *cause = failure ? td_status_message(failure) : self->program->device_error;
  if (cause || (version->device_failure && td_is_passing_failure(version->device_failure))) {
    td_status_free(version->device_failure);
    version->device_failure = TD_OK;
  }
  if (!cause) return;
  td_text shapes = {0};
  td_signature_print(self->inputs, version->interface.inputs.count, &shapes);
  version->device_failure =
      td_context(failure ? td_status_copy(failure) : td_fail(TD_UNSUPPORTED, "%s", cause),
                 "the device cannot take %s", td_text_string(&shapes));
  td_text_free(&shapes);
}

td_status td_variant_recall_now(td_variant *self) {
  TD_TRY(obtain_program(self, false, &self->program));
  self->has_compiled = self->program;
  return TD_OK;
}

td_status td_variant_compile_now(td_variant *self) {
  if (!self->program) TD_TRY(obtain_program(self, true, &self->program));
  self->has_compiled = true;
  return TD_OK;
}

td_status td_version_compile_now(td_version *version, const td_tensor *inputs, bool is_configured) {
  td_variant *self = td_version_variant_for(version, inputs);
  td_status status = td_variant_compile_now(self);
  note_device_outcome(self, status);
  if (!status) self->is_configured |= is_configured;
  else if (self != version->general) td_variant_reject(self);
  return status;
}

static void make_program(void *context) {
  td_variant *self = context;
  td_version *version = self->version;
  self->compiled = NULL;
  td_job_cancel_on(&self->work.is_interrupted);
  td_blame_loading(version->crash_record);
  self->is_compiling = self->worker == version->engine->compiler;
  self->result = obtain_program(self, self->is_compiling, &self->compiled);
  td_blame_loading(NULL);
  td_job_cancel_on(NULL);
}

static void after_making(void *context);

// Whether it has no claim but that of its own making.
static bool is_unawaited(const td_variant *self) { return self->worker && self->claims == 1; }

static void make_on(td_variant *self, td_worker *worker) {
  self->worker = worker;
  self->work = (td_work){make_program, after_making, self,
                         is_unawaited(self) ? TD_RANK_BACKGROUND : TD_RANK_SPECIALISE,
                         .is_optional = is_unawaited(self)};
  td_worker_submit(worker, &self->work);
}

static void settle_failure(td_variant *self) {
  td_version *version = self->version;
  if (!self->failure || self->work.is_interrupted) return;
  if (self->is_background) self->is_configured = false; // it has to earn another try
  if (td_is_passing_failure(self->failure)) return;
  if (self == version->general && !self->has_compiled) {
    td_version_go_without_general(version, self->failure);
  } else if (self->is_background) {
    td_log(TD_LOG_WARNING, "model \"%s\" goes on without a specialisation: %s", version->name,
           td_status_message(self->failure));
    td_variant_reject(self);
  }
}

// A device that was asked for need not be faster than the CPU that stood in for it.
static bool needs_contest(const td_variant *self) {
  return !td_cpu_stands_in(self->version) || self->program->device_error;
}

static void take_result(td_variant *self) {
  td_version *version = self->version;
  td_engine *engine = version->engine;
  bool is_unfinished = !self->compiled && (!self->result || self->work.is_interrupted);
  if (is_unfinished &&
      (!is_unawaited(self) || (self->is_background && !self->work.is_interrupted))) {
    if (self->worker == engine->loader) engine->compile_waits += self->claims - 1;
    td_status_free(self->result);
    make_on(self, engine->compiler);
    return;
  }
  if (self->worker == engine->compiler) td_engine_trim_cache(engine);
  bool was_unloaded = self->is_background && is_unawaited(self) && !version->general->program;
  self->worker = NULL;
  self->failure = self->result;
  if ((self->program = self->compiled)) {
    version->specialised += !self->has_compiled && !self->is_background;
    if (self->is_configured) self->is_background = false;
    if (self->is_background && !self->has_compiled && needs_contest(self))
      self->contest = TD_NEW(&self->arena, td_contest);
    self->has_compiled = true;
  }
  if (self->program || (self->is_background && self->failure && !self->work.is_interrupted))
    note_device_outcome(self, self->failure);
  settle_failure(self);
  td_wake_all(&self->waiters);
  td_status_free(self->failure);
  self->failure = TD_OK;
  self->claims--;
  if (was_unloaded) td_variant_unload(self); // with the rest of its model; the cache has it
  td_variant_review(self);
  td_version_release(version);
}

static void after_making(void *context) {
  td_variant *self = context;
  td_attempt for_requests = self->for_requests, for_loads = self->for_loads;
  self->for_requests = self->for_loads = (td_attempt){0};
  self->is_compiling = false;
  take_result(self);
  td_attempt_end(&for_requests);
  td_attempt_end(&for_loads);
}

// The making has a claim and a reference of its own, since its waiters may give up.
static void begin_making(td_variant *self) {
  if (self->program || self->worker) return;
  self->claims++;
  td_version_retain(self->version);
  make_on(self, self->version->engine->loader);
}

void td_variant_claim(td_variant *self) {
  td_version *version = self->version;
  td_variant_touch(self);
  if (is_unawaited(self)) td_worker_set_optional(self->worker, &self->work, false);
  version->engine->compile_waits += self->worker == version->engine->compiler;
  self->claims++;
  begin_making(self);
}

void td_version_make_in_background(td_version *version, const td_tensor *signature) {
  td_variant *self = td_version_find_variant(version, signature);
  if (!self) (self = td_version_variant_for(version, signature))->is_background = true;
  td_variant_touch(self);
  if (self->is_background) begin_making(self);
}

// A compile that has begun goes on, for a client that will ask again, but it holds up no other.
static void stop_awaiting(td_variant *self) {
  if (td_worker_cancel(self->worker, &self->work)) {
    self->worker = NULL;
    self->claims--;
    td_version_release(self->version); // never the last: the caller has one
  } else if (self->version->is_retired) {
    self->work.is_interrupted = true;
  } else {
    td_worker_set_optional(self->worker, &self->work, true);
  }
}

void td_variant_unclaim(td_variant *self) {
  if (!self) return;
  self->claims--;
  if (is_unawaited(self)) stop_awaiting(self);
  td_variant_review(self);
}

void td_version_call_off_compiles(td_version *version) {
  for (td_variant *self = version->variants; self; self = self->next) {
    if (!is_unawaited(self) || !self->is_compiling) continue;
    self->work.is_interrupted = true;
    td_attempt_begin(&self->for_requests, &version->engine->requests);
    td_attempt_begin(&self->for_loads, &version->engine->loads);
  }
  if (version->pictures) td_version_call_off_compiles(version->pictures);
}

void td_version_retire(td_version *version) {
  if (!version) return;
  version->is_retired = true;
  if (version->pictures) td_version_retire(td_version_retain(version->pictures));
  for (td_variant *self = version->variants; self; self = self->next)
    if (is_unawaited(self)) self->work.is_interrupted = true;
  td_version_release(version);
}
