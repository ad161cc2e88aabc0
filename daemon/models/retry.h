// When a load that failed for a passing reason is tried again (docs/updates.md).
#pragma once

#include "daemon/models/load.h"

typedef struct {
  struct event *timer;
  double try_seconds;   // of the load that is to be repeated; 0 if none is
  double pause_seconds; // the last one
  bool is_under_way;
} td_retry;

// For each load that ends, the stand-ins included.
void td_retry_consider(td_retry *retry, const td_loading *load);
// After the last of them. Starts the timer if any deserves another try.
void td_retry_plan(td_retry *retry);
void td_retry_call_off(td_retry *retry);
