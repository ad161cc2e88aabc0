// The part of a layout that is the same in every run of a plan with formulas, worked out at load.
// Small tensors of fixed size are *settled*: they have their places at the start of the host's
// heap. So is a step that has only those and weights, and a run need not lay it out at all. A
// decoder's step has hundreds, and its weights push all of the plan out of the caches.
#pragma once

#include "graph-runtime/steps.h"
#include "graph-runtime/storage.h"

// Where a run has one tensor.
typedef struct {
  size_t bytes;
  void *outside;    // an input's, a weight's or an output's data; NULL for the heap
  uint64_t address; // in the heap
  bool is_alive, is_settled;
  bool is_held; // it has a span in the heap of its memory
  uint8_t memory;
  td_shape shape;
} td_slot;

typedef struct {
  size_t bytes;           // of the host's heap, with the scratch of fixed size
  TD_LIST(td_slot) slots; // as a run begins, for the entries that unsettled steps and heads have
  uint32_t *slot_of_entry;
  size_t *slot_of_input;
} td_settlement;

struct td_program;
// Also gives each settled step its arguments.
void td_settle(struct td_program *program);
