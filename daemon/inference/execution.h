// Runs a program on a request's tensors, copying only those that kernels cannot use where they lie.
#pragma once

#include "daemon/inference/next_state.h"
#include "daemon/metrics.h"
#include "daemon/models/version.h"
#include "graph-runtime/run.h"

typedef struct {
  td_run run; // on the binding's inputs, with outputs that have the shapes foreseen for them
  const td_version *version;
  const td_binding *binding;
  bool is_profile;
  int64_t queued_ns;
  td_next_state state; // the caller has it taken over or dropped

  cJSON *profile;
  int64_t phase_ns[TD_PHASES]; // waiting for a turn counts as time in the queue
} td_execution;

// Begins with the first of the run's turns. Without a turn, it must have the pool to itself.
td_status td_execute(td_execution *execution);
