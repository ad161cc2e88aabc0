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

static size_t state_count(const td_live_sequence *sequence) {
  return sequence->state ? sequence->version->interface.state.count : 0;
}

static void free_state(td_live_sequence *sequence) {
  for (size_t i = 0; i < state_count(sequence); i++) td_kept_release(&sequence->state[i]);
  free(sequence->state);
  td_version_release(sequence->version);
}

static void free_sequence(td_live_sequence *sequence) {
  free_state(sequence);
  free(sequence->id);
  free(sequence);
}

static void remove_sequence(td_sequences *self, td_live_sequence *sequence) {
  tdelete(sequence, &self->by_id, by_id);
  TAILQ_REMOVE(&self->list, sequence, in_order);
  self->count--;
  self->state_bytes -= sequence->state_bytes;
  td_wake_all(&sequence->waiters);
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

void td_sequence_advance(td_live_sequence *sequence, td_version *version, td_kept_tensor *next) {
  size_t count = version->interface.state.count;
  if (sequence->version != version) {
    free_state(sequence);
    sequence->version = td_version_retain(version);
    sequence->state = td_alloc(count * sizeof *next);
  }
  for (size_t i = 0; i < count; i++) {
    td_kept_tensor *kept = &sequence->state[i];
    if (next[i].tensor.data) {
      td_kept_release(kept);
      *kept = next[i];
    } else {
      kept->tensor.shape = next[i].tensor.shape;
    }
  }
}

static void count_bytes(td_sequences *self, td_live_sequence *sequence) {
  size_t bytes = 0;
  for (size_t i = 0; i < state_count(sequence); i++) bytes += td_kept_bytes(&sequence->state[i]);
  self->state_bytes += bytes - sequence->state_bytes;
  sequence->state_bytes = bytes;
}

void td_sequences_leave(td_sequences *self, td_live_sequence *sequence, bool has_ended) {
  sequence->is_busy = false;
  sequence->used_ns = td_now_ns();
  if (!sequence->state || has_ended) {
    remove_sequence(self, sequence);
    return;
  }
  count_bytes(self, sequence);
  TAILQ_REMOVE(&self->list, sequence, in_order);
  TAILQ_INSERT_TAIL(&self->list, sequence, in_order);
  td_wake_all(&sequence->waiters);
}
