// Frees large things away from the event loop, and returns freed memory to the system.
#pragma once

#include "daemon/worker.h"

typedef struct {
  td_worker *worker;
  struct event *sweep;

  pthread_mutex_t lock; // for these two
  pthread_cond_t has_freed;
  size_t unfreed;
} td_janitor;

// It must not move. It sets up the allocator, so start it before other threads allocate.
td_status td_janitor_start(td_janitor *janitor, struct event_base *base);
// Its worker must be idle. A zeroed one is allowed.
void td_janitor_stop(td_janitor *janitor);

void td_janitor_dispose(td_janitor *janitor, void (*free_it)(void *), void *object);
// For memory that was freed elsewhere.
void td_janitor_sweep(td_janitor *janitor);
// Any number of calls within a second cost one sweep.
void td_janitor_sweep_soon(td_janitor *janitor);

// Any thread may call these two. Waits for one thing to be freed, and returns false if none was.
bool td_janitor_await(td_janitor *janitor);
bool td_janitor_is_caller(void);
