// One pass through a program. All that changes on the way is here: the position, and a workspace
// that is borrowed on each device. Between two steps a run may wait for as long as it likes, move
// to another thread, or be ended.
#pragma once

#include "graph-runtime/program.h"

typedef struct {
  // The caller's. Kernels work directly on the tensors, which are aligned to TD_ALIGNMENT.
  const td_program *program;
  td_thread_pool *pool; // serves one step at a time
  td_arena *arena;      // for outputs
  const td_tensor *inputs;
  // NULL, or one for each of the program's: with room for its largest shape, or without data. Each
  // is given its true shape. A run that is made again keeps them.
  td_tensor *outputs;
  // With one, each step waits for its device's lane and fails once the turn is cancelled. The
  // caller leaves the last lane. Without one, the run must have the pool to itself.
  td_turn *turn;

  size_t position; // the step that comes next
  td_workspace *workspaces[TD_MAX_PARTS];
} td_run;

// From the beginning to the end.
td_status td_run_whole(td_run *run);

// Gives data to the outputs that have none. Beginning does this too.
td_status td_run_allocate_outputs(td_run *run);
// td_run_end must follow, even if this fails.
td_status td_run_begin(td_run *run);
static inline bool td_run_has_steps(const td_run *run) {
  return run->position < run->program->steps.count;
}
td_status td_run_step(td_run *run);
// A device may still be busy with the last step. This waits for it.
td_status td_run_wait(td_run *run);
// After the last step: completes the outputs, or fails if one of the plan's requirements does.
td_status td_run_deliver(td_run *run);
// At any position. Gives the workspaces back.
void td_run_end(td_run *run);
