#include "daemon/models/succession.h"

#include "daemon/models/compatibility.h"

enum { MAX_RECENT_SHAPES = 4 };

static void note_recent(td_loading *self, const td_tensor *signature) {
  size_t count = self->previous->interface.inputs.count;
  if (self->recent.count < MAX_RECENT_SHAPES)
    TD_PUSH(&self->arena, &self->recent,
            (td_tensors){td_signature_copy(&self->arena, signature, count), count});
}

void td_note_recent_shapes(td_loading *self) {
  const td_version *previous = self->previous;
  const td_history *history = &previous->history;
  self->was_general = previous->general && previous->general->has_compiled;
  if (previous->interface.decoder) return;
  for (const td_variant *at = previous->variants; at; at = at->next) {
    for (size_t i = 0; at == previous->general && i < history->count; i++)
      note_recent(self, history->records[i]->signature);
    if (at != previous->general && at->has_compiled &&
        td_signature_fixes_shapes(at->inputs, previous->interface.inputs.count))
      note_recent(self, at->inputs);
  }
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

void td_find_predecessor(td_loading *self) {
  const td_record *record = &self->origin.record;
  self->replaces = find_replaced(self);
  bool is_decoder = td_is_decoder(&self->version->model.description);
  if (is_decoder) self->recent.count = 0; // its programs take every length
  if (!self->replaces || self->recent.count || is_decoder) return;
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

td_status td_check_succession(td_loading *self) {
  // A rollback is the cure for a warning, and must not earn the opposite one.
  bool undoes = self->errand.kind == TD_LOAD_ROLLBACK && self->previous && self->previous->warning;
  if (!self->replaces || undoes) return TD_OK;
  td_status difference =
      td_context(check_requests(self), "it cannot take the old version's requests");
  if (self->entry->keeps_interface && self->origin.kind != TD_FROM_ROLLBACK)
    return td_context(difference, "keep_interface");
  self->version->warning = difference;
  return TD_OK;
}
