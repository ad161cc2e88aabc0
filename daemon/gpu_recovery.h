// Brings GPUs back with nobody there (docs/gpu.md). One that is missing is looked for again. One
// that is lost takes a new process, and one that keeps being lost is given a rest.
#pragma once

#include "daemon/worker.h"
#include "devices/gpu/inventory.h"

typedef struct {
  // On the event loop.
  void (*lost)(void *context);
  void (*found)(void *context);
  void *context;
  td_worker *worker;
  const char *cache_folder; // NULL keeps no count of faults

  int alarm_fd;
  struct event *alarm, *timer;
  double retry_seconds;
  td_work search;
  bool is_searching, has_found, is_lost;
  int64_t recent_faults; // that ended the processes before this one
} td_gpu_recovery;

// The first five fields must be set. Call it before any model loads.
td_status td_gpu_recovery_start(td_gpu_recovery *recovery, struct event_base *base);
// The worker must be idle. Safe on a zeroed td_gpu_recovery.
void td_gpu_recovery_stop(td_gpu_recovery *recovery);
// True from the moment of the fault, and so before `lost` is called.
bool td_gpu_is_lost(void);
