#include "daemon/models/retry.h"

#include <math.h>

#include "base/clock.h"
#include "daemon/timer.h"

enum { FIRST_PAUSE_SECONDS = 1, LONGEST_PAUSE_SECONDS = 64, LONGEST_PAUSE_IN_TRIES = 20 };

// A verdict on the files holds until they change, which the watch sees. Memory is worth another
// try only if requests were using it, since each try evicts other models.
static bool may_pass(const td_loading *load) {
  if (td_status_memory_wanted(load->error)) return load->was_crowded_out;
  td_code code = td_status_code(load->error);
  return code == TD_UNAVAILABLE || code == TD_SYSTEM || code == TD_EXHAUSTED;
}

void td_retry_consider(td_retry *self, const td_loading *load) {
  if (may_pass(load) || load->store_error)
    self->try_seconds = fmax(self->try_seconds, td_seconds_since(load->started_ns));
}

// The tries never take more than half of the time, and in the end only a small share of it.
void td_retry_plan(td_retry *self) {
  double pause = self->is_under_way ? 2 * self->pause_seconds : FIRST_PAUSE_SECONDS;
  double longest = fmax(LONGEST_PAUSE_SECONDS, LONGEST_PAUSE_IN_TRIES * self->try_seconds);
  self->pause_seconds = fmin(fmax(pause, self->try_seconds), longest);
  if (self->try_seconds > 0) td_timer_start(self->timer, self->pause_seconds);
  self->is_under_way = false;
}

void td_retry_call_off(td_retry *self) {
  event_del(self->timer);
  self->is_under_way = false;
  self->try_seconds = 0;
}
