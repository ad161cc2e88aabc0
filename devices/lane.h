// A device serves one run at a time, and runs take turns on its lane. The most urgent goes first,
// and among equals whoever has had the least time lately. Those that are passed over still get a
// twentieth. Nobody is interrupted: the holder looks at its turn between pieces of work.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/status.h"

// The time that someone's turns have taken, fading as it ages. Zeroed, it is none.
typedef struct {
  _Atomic int64_t ns, as_of_ns;
} td_usage;

typedef struct td_turn td_turn;

// Ready for use once it is zeroed and its lock is initialised.
typedef struct {
  pthread_mutex_t lock;
  td_turn *holder;
  td_turn *waiting; // the longest first
  int64_t mercy_ns; // when one that is being passed over gets in; 0 if nobody is
  bool is_merciful; // that is how the holder got in
} td_lane;

// One run's place on the lanes: it holds one, waits for one, or neither.
struct td_turn {
  int64_t rank; // the lowest is the most urgent
  td_usage *usage;
  void (*resumes)(const void *context); // optional: called each time that it has got a lane
  const void *context;

  td_lane *lane;
  int64_t queued_ns, waited_ns; // since when it waits, and how long it did so after it had begun
  atomic_bool has_begun;
  _Atomic int64_t granted_ns, held_ns; // the start of this turn or 0, and all earlier turns
  _Atomic int64_t ends_ns;             // 0 while nobody else wants the lane
  _Atomic td_status cancellation;
  sem_t wake;
  td_turn *next;
};

void td_turn_init(td_turn *turn, int64_t rank, td_usage *usage);
// It must have left. A zeroed one is allowed.
void td_turn_release(td_turn *turn);

// Gets in line without waiting, so that another thread can do this for the one that will run.
void td_turn_queue(td_turn *turn, td_lane *lane);
// Returns once the turn holds `lane`, having given way if it was over. Fails if it is cancelled.
// Without a turn, the caller is taken to have the device to itself.
td_status td_turn_take(td_turn *turn, td_lane *lane);
// The same on the lane that it has.
static inline td_status td_turn_go_on(td_turn *turn) {
  return turn ? td_turn_take(turn, turn->lane) : TD_OK;
}
void td_turn_leave(td_turn *turn);

static inline bool td_turn_is_over(const td_turn *turn) {
  int64_t ends_ns = turn->ends_ns;
  return turn->cancellation || (ends_ns && td_now_ns() >= ends_ns);
}

// Any thread may call these two. The first reason is kept, and td_turn_take fails with it.
void td_turn_cancel(td_turn *turn, td_status reason);
int64_t td_turn_held_ns(const td_turn *turn);
