// Keeps the process's budget (base/budget.h) within limits.max_memory. Whoever asks for more than
// there is waits while room is made: idle workspaces go first, and then whatever `evict` gives up.
#pragma once

#include "daemon/memory/janitor.h"
#include "graph-runtime/workspace.h"

typedef struct {
  td_janitor *janitor;
  td_workspace_pool *workspaces;
  // On the event loop. Frees one thing, or gives it to the janitor. False if there is nothing.
  bool (*evict)(void *context);
  void *context;

  atomic_size_t limit;
  atomic_bool refuses;
  size_t machine_bytes;

  // How other threads have the event loop call `evict`.
  pthread_t loop_thread;
  struct event *plea;
  pthread_mutex_t lock;
  pthread_cond_t has_answer;
  uint64_t answers;
  bool has_evicted;
} td_keeper;

// On the event loop's thread. It must not move, and there can be only one.
td_status td_keeper_start(td_keeper *keeper, struct event_base *base, td_janitor *janitor,
                          td_workspace_pool *workspaces);
// Once all other threads have ended. A zeroed one is allowed.
void td_keeper_stop(td_keeper *keeper);
// With 0, room is made before the machine or the cgroup runs out, and nothing is refused.
void td_keeper_set_limit(td_keeper *keeper, int64_t bytes);
// Whether the bytes could be had beside those that are in use now, or else why not.
td_status td_keeper_make_room(td_keeper *keeper, size_t bytes);
