// Runs the compiler as a child process, at low priority and under limits. Whatever it does, the
// caller gets a status.
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/reader.h"

// Where the child is told to write its file. It is memory, so no folder has to be writable.
#define TD_JOB_FILE "/proc/self/fd/3"

typedef TD_LIST(int) td_descriptors;

typedef struct {
  const char *const *argv; // ended by NULL
  double seconds;
  uint64_t memory_bytes;
  const atomic_bool *cancelled;
  td_descriptors inherited; // the child has them under the same numbers
} td_job;

typedef struct {
  td_bytes printed, file;
} td_job_output;

// What the child printed is there after a failure too. One that is not the job's own doing, as when
// the child cannot start or is killed, is TD_UNAVAILABLE.
td_status td_job_run(td_arena *arena, const td_job *job, td_job_output *out);
// Makes a failure one that may not happen next time.
td_status td_as_passing(td_status failure);
// From now on `flag` also cancels the jobs that the calling thread runs. NULL ends that.
void td_job_cancel_on(const atomic_bool *flag);
