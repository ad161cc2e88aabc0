// A plan's nodes as a run takes them, checked and with their code loaded.
#pragma once

#include "devices/device.h"
#include "graph-runtime/plan.h"

typedef enum {
  TD_STEP_CPU_KERNEL,
  TD_STEP_DEVICE_KERNEL,
  TD_STEP_COPY,
  TD_STEP_APPEND,
  TD_STEP_SEED,
  TD_STEP_VIEW,
  TD_STEP_REQUIRE,
  // What follows one of these cannot be laid out until it has run.
  TD_STEP_BIND,
  TD_STEP_ASSIGN,
  TD_STEP_JUMP,
} td_step_kind;

// See settling.h.
typedef struct {
  void *weight;
  size_t address; // in the host's heap, unless it is a weight
} td_settled_argument;

typedef struct {
  td_step_kind kind;
  const td_settled_argument *settled; // NULL, or one for each entry
  const td_plan_node *node;
  size_t part;          // whose device does it
  td_kernel kernel;     // on a device it is only the code
  td_entry_ids entries; // inputs, then outputs
  const td_tensor *tensors;
  size_t epoch;       // that a bind begins
  size_t target;      // the step that a jump leads to
  td_entry_ids dying; // in a plan with formulas: no later step needs these
} td_step;
typedef TD_LIST(td_step) td_steps;

// Whether it is the plan's own bookkeeping, which a profile leaves out.
static inline bool td_is_control_step(const td_step *step) { return step->kind >= TD_STEP_SEED; }
static inline bool td_ends_stretch(const td_step *step) { return step->kind >= TD_STEP_BIND; }

// Sets the kind of a step that needs neither code nor a device, and checks its entries. Any other
// is left alone.
td_status td_read_built_in_step(const td_plan *plan, td_step *step);
// Sets each step's epoch, target and dying entries.
void td_connect_steps(td_arena *arena, const td_plan *plan, td_steps *steps);
