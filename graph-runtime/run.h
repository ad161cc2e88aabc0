// One pass through a program. All that changes on the way is here: the position, and a workspace
// that is borrowed on each device. Between two steps a run may wait for as long as it likes, move
// to another thread, or be ended.
#pragma once

#include "graph-runtime/program.h"

enum { TD_DEFAULT_MAX_ITERATIONS = 1000000 };

// On what a run decides itself. Passing one is TD_EXHAUSTED. Zeroed, they are the defaults.
typedef struct {
  int64_t tensor_bytes;   // of a tensor, or a kernel's scratch memory, whose size is not fixed
  int64_t iterations;     // of all loops together
  int64_t foreseen_bytes; // a higher limit for those whose sizes follow from the inputs' shapes
} td_run_limits;

typedef struct {
  // The caller's. Kernels work directly on the tensors, which are aligned to TD_ALIGNMENT.
  const td_program *program;
  td_thread_pool *pool; // serves one step at a time
  td_arena *arena;      // for outputs
  const td_tensor *inputs;
  // NULL, or one for each of the program's: without data, or with room for the result. Each is
  // given its true shape. A run that is made again keeps them.
  td_tensor *outputs;
  // With one, each step waits for its device's lane and fails once the turn is cancelled. The
  // caller leaves the last lane. Without one, the run must have the pool to itself.
  td_turn *turn;
  // The bytes at each output's data; one that needs more gets other data. If this is NULL, there is
  // room for the outputs whose shapes are fixed, and for no others.
  size_t *rooms;
  td_run_limits limits;
  uint64_t seed; // of random operators; 0 is replaced by a fresh one. It changes as they draw.

  // It failed on an assumption, or on a shape that this program is not for: another one may serve.
  bool is_uncovered;

  size_t position;     // the step that comes next
  const td_step *last; // the one that came before
  td_workspace *workspaces[TD_MAX_PARTS];
  struct td_layout *layout; // only for a plan with formulas
} td_run;

// From the beginning to the end.
td_status td_run_whole(td_run *run);

// Gives data to the outputs that need it and whose shapes are fixed. Beginning does this too.
td_status td_run_allocate_outputs(td_run *run);
// The same for any one, once its size is known.
td_status td_run_provide_output(td_run *run, size_t index, size_t bytes);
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
