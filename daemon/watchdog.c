#include "daemon/watchdog.h"

#include <math.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/log.h"
#include "daemon/timer.h"

enum { TICKS_PER_TIMEOUT = 10, LONGEST_TICK_SECONDS = 1, GRACE_SECONDS = 5 };

static double tick_seconds(const td_watchdog *self) {
  return fmin(*self->seconds / TICKS_PER_TIMEOUT, LONGEST_TICK_SECONDS);
}

// No other model can run behind it. As a crash, this gets the daemon restarted and counts against
// the model.
static void end_stuck_daemon(td_turn *turn, double seconds) {
  td_log(TD_LOG_ERROR,
         "a model has run for more than limits.run_timeout, %g s, and cannot be stopped: aborting",
         seconds);
  if (turn->resumes) turn->resumes(turn->context); // so that it is the one to be blamed
  td_log_flush();
  abort();
}

static void watch(td_work *work, void *context) {
  const td_watchdog *self = context;
  int64_t held_ns = td_max64(td_turn_held_ns(&work->turn), work->seen_ns);
  // Time in which the process was stopped counts for two ticks at most.
  work->watched_ns += td_min64(held_ns - work->seen_ns, (int64_t)(2 * tick_seconds(self) * 1e9));
  work->seen_ns = held_ns;
  double excess = (double)work->watched_ns * 1e-9 - *self->seconds;
  if (excess <= 0) return;
  if (!work->turn.cancellation) {
    work->watched_ns = (int64_t)(*self->seconds * 1e9);
    td_turn_cancel(
        &work->turn,
        td_fail(TD_UNAVAILABLE, "the run took more than limits.run_timeout, %g s", *self->seconds));
  } else if (excess > GRACE_SECONDS) {
    end_stuck_daemon(&work->turn, *self->seconds);
  }
}

static void on_tick(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_watchdog *self = context;
  td_worker_visit(self->worker, watch, self);
  td_watchdog_wake(self);
}

void td_watchdog_init(td_watchdog *self, struct event_base *base, td_worker *worker,
                      const double *seconds) {
  *self = (td_watchdog){worker, seconds, evtimer_new(base, on_tick, self)};
}

void td_watchdog_release(td_watchdog *self) {
  if (self->tick) event_free(self->tick);
}

void td_watchdog_wake(td_watchdog *self) {
  if (td_worker_pending(self->worker) && !evtimer_pending(self->tick, NULL))
    td_timer_start(self->tick, tick_seconds(self));
}
