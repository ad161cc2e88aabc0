// Cancels a run that has had its device for longer than limits.run_timeout. If it still does not
// end, it is in a kernel that cannot give way, and the daemon aborts.
#pragma once

#include "daemon/worker.h"

typedef struct {
  td_worker *worker;
  const double *seconds; // read each time, so that it can change
  struct event *tick;
} td_watchdog;

void td_watchdog_init(td_watchdog *watchdog, struct event_base *base, td_worker *worker,
                      const double *seconds);
// A zeroed one is allowed.
void td_watchdog_release(td_watchdog *watchdog);
// After a submission. It goes back to sleep when the worker is idle.
void td_watchdog_wake(td_watchdog *watchdog);
