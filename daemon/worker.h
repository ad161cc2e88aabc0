// Threads that take work off the event loop. A job's data belongs to the worker from submission
// until `done` is called. Threads are started as they are needed.
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "devices/lane.h"

typedef struct td_work {
  void (*run)(void *context);  // on the worker
  void (*done)(void *context); // afterwards, on the event loop
  void *context;
  int64_t rank; // the lowest is taken first, and equals in their order

  // For work that takes turns. `run` finds `turn` in line for the lane, and must go on with it.
  // Work of one party and rank goes one at a time, unless it costs far less than what is under way.
  td_lane *lane;
  td_usage *party;
  int64_t cost;
  td_turn turn;
  int64_t watched_ns, seen_ns; // the watchdog's

  // For other work, which may stop early when it sees this.
  atomic_bool is_interrupted;
  bool is_optional;
  struct td_work *next;
} td_work;

typedef struct td_worker td_worker;

td_status td_worker_create(struct event_base *base, const char *name, int most_threads,
                           td_worker **out);
// The worker must be idle.
void td_worker_destroy(td_worker *worker);

void td_worker_submit(td_worker *worker, td_work *work);
// Takes back work that no thread has, and returns whether it could. Neither callback follows.
bool td_worker_cancel(td_worker *worker, td_work *work);
// Ends work that takes turns at its next one, if `done` has not been called yet.
void td_work_cancel_turn(td_work *work, td_status reason);
// Optional work is interrupted when other work needs its thread.
void td_worker_set_optional(td_worker *worker, td_work *work, bool is_optional);
// Work that was submitted and whose `done` has not been called yet.
size_t td_worker_pending(const td_worker *worker);
// Calls `visit` for the work that threads have now, with the worker locked.
void td_worker_visit(td_worker *worker, void (*visit)(td_work *, void *context), void *context);
