#include "daemon/models/version.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/models/memory_copies.h"

enum { EVICTIONS_PER_WARNING = 1000 };

td_version *td_version_create(td_engine *engine, const char *name) {
  td_version *version = td_alloc(sizeof *version);
  *version = (td_version){.references = 1, .engine = engine};
  version->name = td_arena_strdup(&version->arena, name);
  return version;
}

td_version *td_version_retain(td_version *version) {
  td_whole_version(version)->references++;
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
  if (version->pictures) free_version(version->pictures);
  td_history_release(&version->history);
  td_free_memory_copies(version);
  td_store_release(&version->engine->ledger.store, &version->held);
  td_status_free(version->warning);
  td_status_free(version->obstacle);
  td_status_free(version->broken_assumption);
  td_status_free(version->device_failure);
  td_arena_release(&version->arena);
  free(version);
}

void td_version_release(td_version *version) {
  if (!version || --(version = td_whole_version(version))->references) return;
  for (td_version *part = version; part; part = part->pictures)
    if (part->specialising_timer) event_free(part->specialising_timer);
  td_janitor_dispose(&version->engine->janitor, free_version, version);
}

td_status td_check_takes_pictures(const td_version *version) {
  if (version->pictures) return TD_OK;
  return td_fail(TD_INVALID, "model \"%s\" takes no pictures, since it has no task", version->name);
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
  self->freedom = td_freedom_of(&version->model.description, self->inputs);
  self->is_step =
      td_is_decoder_signature(&version->model.description, self->inputs, TD_STEP_PROGRAM);
  self->shares_weights = version->general && version->general->has_compiled;
  return version->variants = self;
}

static void unlink_variant(td_variant *self) {
  td_variant **link = &self->version->variants;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
}

static bool is_for(const td_variant *self, const td_tensor *inputs) {
  const td_ports *ports = &self->version->interface.inputs;
  for (size_t i = 0; i < ports->count; i++) {
    td_tensor wanted = inputs[i];
    if (!ports->items[i].decides_shapes) wanted.data = NULL;
    if (!td_signatures_are_equal(&self->inputs[i], &wanted, 1)) return false;
  }
  return true;
}

td_variant *td_version_find_variant(const td_version *version, const td_tensor *inputs) {
  td_variant *found = version->variants;
  while (found && (found->is_rejected || !is_for(found, inputs))) found = found->next;
  return found;
}

td_variant *td_version_variant_for(td_version *version, const td_tensor *inputs) {
  td_variant *self = td_version_find_variant(version, inputs);
  if (!self) self = add_variant(version, inputs);
  self->is_background = false;
  self->contest = NULL;
  return self;
}

static void discard(td_variant *self) {
  unlink_variant(self);
  if (self->program) td_janitor_dispose(&self->version->engine->janitor, free_variant, self);
  else free_variant(self);
}

void td_variant_reject(td_variant *self) {
  td_version *version = self->version;
  td_shape_record *record =
      self == version->general
          ? NULL
          : td_history_find(&version->history, &version->model.description, self->inputs);
  if (record) record->is_hopeless = true;
  self->is_rejected = true;
  if (!self->claims) discard(self);
}

void td_version_go_without_general(td_version *version, td_status reason) {
  td_log(TD_LOG_INFO,
         "model \"%s\" has no general program, so each shape is compiled on first use: %s",
         version->name, td_status_message(reason));
  version->obstacle = td_status_copy(reason);
  td_variant_reject(version->general);
  version->general = NULL;
}

static void evict_surplus(td_version *version) {
  int64_t room = version->engine->limits.specialisations;
  for (td_variant *self = version->variants, *next; self; self = next) {
    next = self->next;
    if (self->is_configured || !self->has_compiled || room-- > 0 || self->claims) continue;
    bool was_needed = !self->is_background;
    discard(self);
    if (was_needed && version->evicted++ % EVICTIONS_PER_WARNING == 0)
      td_log(TD_LOG_WARNING,
             "model \"%s\" keeps meeting new input shapes (%" PRIu64 " so far), and each is "
             "compiled: pad the inputs to a few sizes and list those under shapes, or raise "
             "limits.max_specialisations from %" PRId64,
             version->name, version->specialised, version->engine->limits.specialisations);
  }
}

void td_variant_review(td_variant *self) {
  if (self->claims) return;
  if (self->is_rejected || !(self->has_compiled || self->is_configured)) discard(self);
  else evict_surplus(self->version);
}

void td_variant_touch(td_variant *self) {
  unlink_variant(self);
  self->next = self->version->variants;
  self->version->variants = self;
  self->claimed_ns = td_now_ns();
}

void td_variant_unload(td_variant *self) {
  if (self->claims || !self->program) return;
  td_janitor_dispose(&self->version->engine->janitor, free_program, self->program);
  self->program = NULL;
  self->run_ns = 0;
}

void td_version_unload(td_version *version) {
  for (td_variant *self = version->variants; self; self = self->next) td_variant_unload(self);
  if (version->pictures) td_version_unload(version->pictures);
}

size_t td_version_bytes(const td_version *version) {
  if (!td_version_program_count(version)) return 0;
  size_t bytes = td_weights_bytes(&version->engine->jit.weights,
                                  td_source_digest(&version->model.description.files));
  for (const td_version *part = version; part; part = part->pictures)
    for (const td_variant *self = part->variants; self; self = self->next)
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
  return count + (version->pictures ? td_version_program_count(version->pictures) : 0);
}
