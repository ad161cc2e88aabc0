#include "daemon/models/version.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "jit/job.h"

enum { EVICTIONS_PER_WARNING = 1000 };

td_version *td_version_create(td_engine *engine, const char *name) {
  td_version *version = td_alloc(sizeof *version);
  *version = (td_version){.references = 1, .engine = engine};
  version->name = td_arena_strdup(&version->arena, name);
  return version;
}

td_version *td_version_retain(td_version *version) {
  version->references++;
  return version;
}

static void free_program(void *program) { td_program_free(program); }

static void free_variant(void *context) {
  td_variant *self = context;
  td_program_free(self->program);
  td_arena_release(&self->arena);
  free(self);
}

static void free_version(void *context) {
  td_version *version = context;
  for (td_variant *self = version->variants, *next; self; self = next) {
    next = self->next;
    free_variant(self);
  }
  td_arena_release(&version->arena);
  free(version);
}

void td_version_release(td_version *version) {
  if (version && !--version->references)
    td_janitor_dispose(&version->engine->janitor, free_version, version);
}

td_status td_check_version(const td_version *version, const char *wanted) {
  int64_t number;
  if (!wanted || (td_parse_int(wanted, &number) && number == version->number)) return TD_OK;
  return td_fail(TD_NOT_FOUND, "Request for unknown model: \"%s\" has no version %s", version->name,
                 wanted);
}

static td_variant *add_variant(td_version *version, const td_tensor *inputs) {
  const td_ports *ports = &version->interface.inputs;
  td_variant *self = td_alloc(sizeof *self);
  *self = (td_variant){version->variants, version};
  self->inputs = TD_NEW_ARRAY(&self->arena, td_tensor, ports->count);
  for (size_t i = 0; i < ports->count; i++) {
    self->inputs[i] = (td_tensor){ports->items[i].tensor.name, inputs[i].type, inputs[i].shape};
    if (ports->items[i].decides_shapes && inputs[i].data)
      self->inputs[i].data =
          td_arena_copy(&self->arena, inputs[i].data, td_tensor_bytes(&inputs[i]));
  }
  return version->variants = self;
}

static void unlink_variant(td_variant *self) {
  td_variant **link = &self->version->variants;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
}

static bool serves(const td_variant *self, const td_tensor *inputs) {
  for (size_t i = 0; i < self->version->interface.inputs.count; i++) {
    const td_tensor *own = &self->inputs[i];
    if (!td_shape_equal(&own->shape, &inputs[i].shape) ||
        (own->data &&
         (!inputs[i].data || memcmp(own->data, inputs[i].data, td_tensor_bytes(own)) != 0)))
      return false;
  }
  return true;
}

td_variant *td_version_find_variant(const td_version *version, const td_tensor *inputs) {
  td_variant *found = version->variants;
  while (found && !serves(found, inputs)) found = found->next;
  return found;
}

td_status td_version_compile_now(td_version *version, const td_tensor *inputs, bool is_configured) {
  if (td_version_find_variant(version, inputs)) return TD_OK;
  td_variant *self = add_variant(version, inputs);
  self->is_configured = is_configured;
  self->has_compiled = true;
  td_status status =
      td_jit_load(&version->engine->jit, &version->model, self->inputs, &self->program);
  if (status) {
    unlink_variant(self);
    free_variant(self);
  }
  return status;
}

static void evict_surplus(td_version *version) {
  int64_t room = version->engine->limits.specialisations;
  for (td_variant *self = version->variants, *next; self; self = next) {
    next = self->next;
    if (self->is_configured || !self->has_compiled || room-- > 0 || self->claims) continue;
    unlink_variant(self);
    td_janitor_dispose(&version->engine->janitor, free_variant, self);
    if (version->evicted++ % EVICTIONS_PER_WARNING == 0)
      td_log(TD_LOG_WARNING,
             "model \"%s\" keeps meeting new input shapes (%" PRIu64 " so far), and each is "
             "compiled: pad the inputs to a few sizes and list those under shapes, or raise "
             "limits.max_specialisations from %" PRId64,
             version->name, version->specialised, version->engine->limits.specialisations);
  }
}

static void make_program(void *context) {
  td_variant *self = context;
  td_version *version = self->version;
  bool may_compile = self->worker == version->engine->compiler;
  self->compiled = NULL;
  td_job_cancel_on(&self->work.is_interrupted);
  td_blame_loading(version->crash_record);
  self->result = (may_compile ? td_jit_load : td_jit_recall)(&version->engine->jit, &version->model,
                                                             self->inputs, &self->compiled);
  td_blame_loading(NULL);
  td_job_cancel_on(NULL);
}

static void after_making(void *context);

static void make_on(td_variant *self, td_worker *worker) {
  self->worker = worker;
  self->work = (td_work){make_program, after_making, self, TD_RANK_SPECIALISE};
  td_worker_submit(worker, &self->work);
}

// Whether it has no claim but that of its own making.
static bool is_unawaited(const td_variant *self) { return self->worker && self->claims == 1; }

static void after_making(void *context) {
  td_variant *self = context;
  td_version *version = self->version;
  td_engine *engine = version->engine;
  bool is_unfinished = !self->compiled && (!self->result || self->work.is_interrupted);
  if (is_unfinished && !is_unawaited(self)) {
    td_status_free(self->result);
    make_on(self, engine->compiler);
    return;
  }
  if (self->worker == engine->compiler) td_engine_trim_cache(engine);
  self->worker = NULL;
  self->failure = self->result;
  if ((self->program = self->compiled)) {
    version->specialised += !self->has_compiled;
    self->has_compiled = true;
  }
  td_wake_all(&self->waiters);
  td_status_free(self->failure);
  self->failure = TD_OK;
  td_variant_unclaim(self);
  td_version_release(version);
}

td_variant *td_version_claim(td_version *version, const td_tensor *inputs) {
  td_variant *self = td_version_find_variant(version, inputs);
  if (!self) self = add_variant(version, inputs);
  unlink_variant(self);
  self->next = version->variants;
  version->variants = self;
  self->claimed_ns = td_now_ns();
  if (is_unawaited(self)) td_worker_set_optional(self->worker, &self->work, false);
  self->claims++;
  if (self->program || self->worker) return self;

  // The making has a claim and a reference of its own, since its waiters may give up.
  self->claims++;
  td_version_retain(version);
  make_on(self, version->engine->loader);
  return self;
}

// A compile that has begun goes on, for a client that will ask again, but it holds up no other.
static void stop_awaiting(td_variant *self) {
  if (td_worker_cancel(self->worker, &self->work)) {
    self->worker = NULL;
    self->claims--;
    self->version->references--; // never the last: the caller has one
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
  if (self->claims) return;
  if (self->has_compiled) {
    evict_surplus(self->version);
    return;
  }
  unlink_variant(self);
  free_variant(self);
}

void td_version_retire(td_version *version) {
  if (!version) return;
  version->is_retired = true;
  for (td_variant *self = version->variants; self; self = self->next)
    if (is_unawaited(self)) self->work.is_interrupted = true;
  td_version_release(version);
}

void td_variant_unload(td_variant *self) {
  if (self->claims || !self->program) return;
  td_janitor_dispose(&self->version->engine->janitor, free_program, self->program);
  self->program = NULL;
  self->run_ns = 0;
}

void td_version_unload(td_version *version) {
  for (td_variant *self = version->variants; self; self = self->next) td_variant_unload(self);
}

size_t td_version_bytes(const td_version *version) {
  if (!td_version_latest(version)) return 0;
  size_t bytes = td_weights_bytes(&version->engine->jit.weights,
                                  td_source_digest(&version->model.description.files));
  for (const td_variant *self = version->variants; self; self = self->next)
    if (self->program) bytes += td_arena_bytes(&self->program->arena);
  return bytes;
}

const td_variant *td_version_latest(const td_version *version) {
  const td_variant *self = version->variants;
  while (self && !self->program) self = self->next;
  return self;
}

size_t td_version_program_count(const td_version *version) {
  size_t count = 0;
  for (const td_variant *self = version->variants; self; self = self->next)
    count += self->program != NULL;
  return count;
}

td_status td_variant_sample_inputs(td_arena *arena, const td_variant *self, td_tensor **out) {
  size_t count = self->version->interface.inputs.count;
  *out = td_arena_copy(arena, self->inputs, count * sizeof(td_tensor));
  for (size_t i = 0; i < count; i++) {
    td_tensor *input = &(*out)[i];
    TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(input), &input->data));
    if (self->inputs[i].data) memcpy(input->data, self->inputs[i].data, td_tensor_bytes(input));
    else memset(input->data, 0, td_tensor_bytes(input));
  }
  return TD_OK;
}
