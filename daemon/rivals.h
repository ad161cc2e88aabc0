// Attempts that may fail only because others hold what they need. One that fails in company tries
// again when another has ended, so only a failure on its own is final. This belongs to the event
// loop.
#pragma once

#include <stdint.h>

#include "daemon/waiters.h"

// Zeroed, there are none.
typedef struct {
  int64_t active, arrivals;
  td_waiters waiters;
} td_rivals;

typedef struct {
  td_rivals *rivals; // NULL unless it is under way
  int64_t arrival;
  bool met_others;
} td_attempt;

// Of those that have ended. If `arrivals` is greater later on, one was under way in between.
static inline int64_t td_rivals_ended(const td_rivals *rivals) {
  return rivals->arrivals - rivals->active;
}

// Nothing happens if it is under way already.
void td_attempt_begin(td_attempt *attempt, td_rivals *rivals);
bool td_attempt_had_company(const td_attempt *attempt);
// Ends it, and calls `retry` when it is worth another, which may be at once. That must begin it.
void td_attempt_again(td_attempt *attempt, td_waiter *waiter, void (*retry)(void *), void *context);
// Lets the next one try, if it was under way.
void td_attempt_end(td_attempt *attempt);
