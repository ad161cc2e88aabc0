#include "daemon/models/sequences.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/timer.h"

static int by_id(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static void free_sequence(td_live_sequence *sequence) {
  td_arena_release(&sequence->arena);
  free(sequence->id);
  free(sequence);
}

static void remove_sequence(td_sequences *self, td_live_sequence *sequence) {
  tdelete(sequence, &self->by_id, by_id);
  TAILQ_REMOVE(&self->list, sequence, in_order);
  self->count--;
  self->state_bytes -= td_arena_bytes(&sequence->arena);
  td_wake_all(&sequence->waiters);
  td_version_release(sequence->version);
  free_sequence(sequence);
  td_janitor_sweep_soon(&self->engine->janitor);
}

// Returns how long the next to expire has left. One that is idle has no waiters.
static double remove_idle(td_sequences *self, double seconds) {
  for (td_live_sequence *at = TAILQ_FIRST(&self->list), *next; at; at = next) {
    next = TAILQ_NEXT(at, in_order);
    if (at->is_busy) continue;
    double left = seconds - td_seconds_since(at->used_ns);
    if (left > 0) return left;
    remove_sequence(self, at);
  }
  return seconds;
}

static void on_expiry(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_sequences *self = context;
  double soonest = remove_idle(self, self->engine->limits.sequence_seconds);
  if (self->count) td_timer_start(self->expiry, soonest);
}

void td_sequences_init(td_sequences *self, td_engine *engine) {
  *self = (td_sequences){engine, .expiry = evtimer_new(engine->base, on_expiry, self)};
  TAILQ_INIT(&self->list);
}

void td_sequences_clear(td_sequences *self) { remove_idle(self, 0); }

void td_sequences_review(td_sequences *self) { td_timer_start(self->expiry, 0); }

void td_sequences_release(td_sequences *self) {
  td_sequences_clear(self);
  event_free(self->expiry);
}

td_live_sequence *td_sequences_find(const td_sequences *self, const char *id) {
  td_live_sequence **found = tfind(&id, &self->by_id, by_id);
  return found ? *found : NULL;
}

td_status td_sequences_add(td_sequences *self, const char *id, td_live_sequence **out) {
  const td_limits *limits = &self->engine->limits;
  if ((int64_t)self->count >= limits->sequences)
    return td_fail(TD_UNAVAILABLE, "all %" PRId64 " of limits.max_sequences are open",
                   limits->sequences);
  // A small state is never refused, but a thousand of them add up.
  TD_TRY(td_keeper_make_room(&self->engine->keeper, sizeof **out));
  td_live_sequence *sequence = td_alloc(sizeof *sequence);
  sequence->id = td_strdup(id);
  if (!tsearch(sequence, &self->by_id, by_id)) {
    free_sequence(sequence);
    return td_fail_for_memory(sizeof *sequence, "out of memory for a sequence");
  }
  TAILQ_INSERT_TAIL(&self->list, sequence, in_order);
  *out = sequence;
  self->count++;
  if (!evtimer_pending(self->expiry, NULL)) td_timer_start(self->expiry, limits->sequence_seconds);
  return TD_OK;
}

static td_status copy_state(td_arena *arena, const td_interface *interface,
                            const td_tensor *outputs, td_tensor **out) {
  // Not from the arena's own blocks, which are large beside most states.
  *out = td_arena_adopt(arena, td_alloc(interface->state.count * sizeof(td_tensor)));
  for (size_t i = 0; i < interface->state.count; i++) {
    const td_state_link *link = &interface->state.items[i];
    const td_tensor *output = &outputs[link->output];
    td_tensor *state = &(*out)[i];
    *state = (td_tensor){link->initial.name, output->type, output->shape};
    TD_TRY(td_context(td_check_against_port(&interface->inputs.items[link->input], state),
                      "output \"%s\" cannot feed input \"%s\"", output->name, state->name));
    TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(state), &state->data));
    memcpy(state->data, output->data, td_tensor_bytes(state));
  }
  return TD_OK;
}

// This takes no memory, so open sequences go on when there is none for new ones.
static bool overwrite_state(const td_live_sequence *sequence, const td_tensor *outputs) {
  const td_interface *interface = &sequence->version->interface;
  for (size_t i = 0; i < interface->state.count; i++)
    if (!td_shape_equal(&sequence->state[i].shape,
                        &outputs[interface->state.items[i].output].shape))
      return false;
  for (size_t i = 0; i < interface->state.count; i++)
    memcpy(sequence->state[i].data, outputs[interface->state.items[i].output].data,
           td_tensor_bytes(&sequence->state[i]));
  return true;
}

td_status td_sequences_advance(td_sequences *self, td_live_sequence *sequence, td_version *version,
                               const td_tensor *outputs) {
  if (sequence->version == version && overwrite_state(sequence, outputs)) return TD_OK;
  td_arena arena = {0};
  td_tensor *state;
  td_status status = copy_state(&arena, &version->interface, outputs, &state);
  if (!status) self->state_bytes += td_arena_bytes(&arena) - td_arena_bytes(&sequence->arena);
  td_arena_release(status ? &arena : &sequence->arena);
  if (status) return status;
  td_version_retain(version);
  td_version_release(sequence->version);
  sequence->version = version;
  sequence->arena = arena;
  sequence->state = state;
  return TD_OK;
}

void td_sequences_leave(td_sequences *self, td_live_sequence *sequence, bool has_ended) {
  sequence->is_busy = false;
  sequence->used_ns = td_now_ns();
  if (!sequence->state || has_ended) {
    remove_sequence(self, sequence);
    return;
  }
  TAILQ_REMOVE(&self->list, sequence, in_order);
  TAILQ_INSERT_TAIL(&self->list, sequence, in_order);
  td_wake_all(&sequence->waiters);
}
