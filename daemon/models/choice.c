#include "daemon/models/choice.h"

#include "daemon/interface/decoding.h"
#include "daemon/models/making.h"
#include "jit/precompiled.h"

enum { MOST_LISTED_PROGRAMS = 4 };

static size_t input_count(const td_version *version) { return version->interface.inputs.count; }

// Nobody waits for what was made in the background, unless all was unloaded and they wait anyway.
static bool is_on_offer(const td_variant *self) {
  if (self->is_rejected) return false;
  if (!self->is_background) return true;
  if (self->program) return !self->contest || td_is_specials_turn(self->contest);
  return self->has_compiled && !self->contest && !self->version->general->program;
}

static bool omits_wanted_output(const td_variant *self, const td_wanted_outputs *wanted) {
  for (size_t i = 0; self->is_step && i < wanted->count; i++)
    if (td_step_omits(&self->version->interface.outputs.items[wanted->items[i].index])) return true;
  return false;
}

static td_variant *narrowest(const td_version *version, const td_binding *request,
                             size_t least_freedom) {
  td_variant *best = NULL;
  for (td_variant *at = version->variants; at; at = at->next)
    if (at->freedom >= least_freedom && (!best || at->freedom < best->freedom) && is_on_offer(at) &&
        td_signature_takes(at->inputs, request->inputs, input_count(version)) &&
        !omits_wanted_output(at, &request->outputs))
      best = at;
  return best;
}

void td_version_note_broken_assumption(td_version *version, td_status failure) {
  td_status_free(version->broken_assumption);
  version->broken_assumption = td_status_copy(failure);
}

// Leaves `out` NULL if none covers them.
static td_status find_covering(td_version *version, const td_binding *request, td_variant **out,
                               td_status *uncovered) {
  for (size_t least = 0; (*out = narrowest(version, request, least)); least = (*out)->freedom + 1) {
    if (!(*out)->program || !(*out)->freedom) return TD_OK;
    td_status status = td_program_check_shapes((*out)->program, request->inputs, NULL);
    if (status && version->interface.decoder)
      status = td_explain_length(&version->interface, (*out)->program, request, status);
    if (!status || td_status_code(status) != TD_UNSUPPORTED) return status;
    td_status_free(*uncovered);
    *uncovered = status;
  }
  return TD_OK;
}

static td_status lacks_a_program(const td_version *version, td_status uncovered) {
  const td_signatures *programs = &version->model.description.programs;
  if (uncovered)
    return td_fail(TD_INVALID, "the bundle has no program for these inputs, since %s",
                   td_status_message(uncovered));
  td_text list = {0};
  for (size_t i = 0; i < programs->count && i < MOST_LISTED_PROGRAMS; i++) {
    td_text_puts(&list, i ? "; " : "");
    td_signature_print(programs->items[i], input_count(version), &list);
  }
  td_status status =
      td_fail(TD_INVALID, "the bundle has no general program, and takes only %s%s",
              td_text_string(&list), programs->count > MOST_LISTED_PROGRAMS ? "; and others" : "");
  td_text_free(&list);
  return status;
}

static td_status own_variant(td_version *version, const td_tensor *inputs, td_status uncovered,
                             td_variant **out) {
  if (td_is_precompiled(&version->model.description)) return lacks_a_program(version, uncovered);
  for (size_t i = 0; i < input_count(version); i++)
    if (version->interface.inputs.items[i].decides_shapes)
      TD_TRY(td_check_deciding_input(&inputs[i]));
  *out = td_version_variant_for(version, inputs);
  return TD_OK;
}

td_status td_version_choose(td_version *version, const td_binding *request, bool needs_own,
                            td_variant **out) {
  td_variant *chosen = NULL;
  td_status uncovered = needs_own ? td_status_copy(version->broken_assumption) : TD_OK,
            status = needs_own ? TD_OK : find_covering(version, request, &chosen, &uncovered);
  if (!status && !chosen) {
    if (uncovered) td_version_note_broken_assumption(version, uncovered);
    status = own_variant(version, request->inputs, uncovered, &chosen);
  }
  td_status_free(uncovered);
  TD_TRY(status);
  td_variant_claim(*out = chosen);
  return TD_OK;
}

const td_tensor *td_version_sample_signature(const td_version *version) {
  for (const td_variant *at = version->variants; at; at = at->next) {
    if (td_signature_fixes_shapes(at->inputs, input_count(version)) &&
        (!at->freedom || !version->history.count))
      return at->inputs;
    if (version->history.count) return version->history.records[0]->signature;
  }
  return NULL;
}

static bool is_general(const td_version *version) {
  return version->general && version->general->has_compiled;
}

static const char *reason_of(td_arena *arena, const td_version *version) {
  const td_variant *general = version->general;
  if (version->obstacle)
    return td_arena_printf(arena, "each shape is compiled on first use: %s",
                           td_status_message(version->obstacle));
  if (general && !general->has_compiled)
    return "the general program is compiled when a request first needs it";
  if (version->device_failure && td_cpu_stands_in(version))
    return td_status_message(version->device_failure);
  if (general && td_cpu_stands_in(version))
    return td_arena_printf(arena,
                           "the CPU serves each shape until it is compiled for the device: %s",
                           general->program->device_error);
  if (version->broken_assumption)
    return td_arena_printf(arena, "some inputs need a program of their own: %s",
                           td_status_message(version->broken_assumption));
  if (!general && !td_description_is_static(&version->model.description))
    return "the bundle has no general program";
  return NULL;
}

cJSON *td_version_describe_shapes(td_arena *arena, const td_version *version) {
  cJSON *json = cJSON_CreateObject();
  cJSON_AddBoolToObject(json, "general", is_general(version));
  td_json_add_string(json, "reason", reason_of(arena, version));
  cJSON *specialised = cJSON_AddArrayToObject(json, "specialised"),
        *pending = cJSON_AddArrayToObject(json, "pending");
  for (const td_variant *at = version->variants; at; at = at->next) {
    bool is_pending = !at->has_compiled || at->contest;
    if (at != version->general && !at->is_rejected &&
        (at->program || at->worker || td_is_deferred(at)))
      cJSON_AddItemToArray(is_pending ? pending : specialised,
                           td_signature_to_json(at->inputs, input_count(version)));
  }
  return json;
}

void td_version_add_placement(const td_version *version, cJSON *object) {
  const td_variant *latest = td_version_latest(version);
  if (!latest) return;
  const td_program *program = latest->program;
  td_program_add_placement(program, object);
  if (td_cpu_has_won(version->model.race)) return;
  if (program->stands_in && version->device_failure)
    td_json_add_string(object, "device_error", td_status_message(version->device_failure));
  else if (program->device_error) td_json_add_string(object, "device_error", program->device_error);
}
