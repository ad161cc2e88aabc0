// Frees the workspaces that large requests have left behind, once no run has needed them for a
// while. It sleeps when there are none.
#pragma once

#include "daemon/memory/janitor.h"
#include "graph-runtime/device_set.h"

typedef struct {
  td_janitor *janitor;
  td_device_set *devices;
  struct event *timer;
  td_work work;
  bool is_working, has_more;
} td_trimmer;

// It must not move.
void td_trimmer_start(td_trimmer *trimmer, struct event_base *base, td_janitor *janitor,
                      td_device_set *devices);
// The janitor must be idle. A zeroed one is allowed.
void td_trimmer_stop(td_trimmer *trimmer);
// After a run that may have borrowed more than its program reserves.
void td_trimmer_wake(td_trimmer *trimmer);
