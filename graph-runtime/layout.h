// The shapes and places of one run's tensors, for a plan with formulas. They are worked out a
// stretch at a time: from where the run stands, to the next step that binds, assigns or jumps.
// So a request that is too large fails before its kernels run. Tensors that share memory count
// their holders, and so a loop hands its values round without copying them.
#pragma once

#include "graph-runtime/heap.h"
#include "graph-runtime/run.h"

// An address on the host, or a driver's allocation, and an offset from it.
typedef struct {
  void *base;
  size_t offset;
} td_place;

typedef struct td_layout {
  td_arena arena;
  int64_t *values;     // of the formulas
  td_slot *slots;      // see td_slot_of
  td_slot *in_transit; // an assignment's sources
  uint64_t *scratch;   // for each step: an address in the heap
  td_heap heaps[TD_MAX_PARTS];
  int64_t iterations;
  td_launch launch; // has room for any step's
} td_layout;

// Of an entry that an unsettled step or a head has.
static inline td_slot *td_slot_of(const td_run *run, size_t entry) {
  return &run->layout->slots[run->program->settlement.slot_of_entry[entry]];
}

// Checks the inputs, lays out the first stretch and borrows the run's workspaces.
td_status td_layout_begin(td_run *run);
// Performs a step that ends a stretch, and lays out the next.
td_status td_layout_advance(td_run *run, const td_step *step);
// Also after a failure to begin.
void td_layout_end(td_run *run);

// Whether the step has an empty result, and so nothing to do.
bool td_layout_skips(const td_run *run, const td_step *step);
td_place td_layout_place(const td_run *run, size_t entry);
// Gives a launch the step's shapes, sizes and scratch, and `thread_bytes` each thread's scratch.
td_status td_layout_describe(const td_run *run, const td_step *step, td_launch *launch,
                             size_t *thread_bytes);
