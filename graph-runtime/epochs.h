// Gives a plan's formulas their values, an epoch at a time, and checks its guards.
#pragma once

#include "graph-runtime/params.h"
#include "graph-runtime/plan.h"

// The value of a formula that has overflowed. Only a run that uses it fails.
#define TD_OVERFLOWED INT64_MIN

typedef struct {
  const char *name; // of the node that begins it
  td_formula_ids formulas;
  TD_LIST(const td_plan_guard *) guards;
} td_epoch;

typedef struct {
  const td_plan *plan;
  const td_tensors *inputs; // as the plan declares them
  TD_LIST(td_epoch) all;
  size_t *of_formula;
} td_epochs;

// Fails if a formula or a guard refers to an input or an epoch that there is not.
td_status td_sort_into_epochs(td_arena *arena, const td_plan *plan, const td_tensors *inputs,
                              td_epochs *out);

// Sets the epoch's formulas in `values`, from the inputs' shapes or from its `symbol`. A broken
// guard gives TD_INVALID, and a broken assumption TD_UNSUPPORTED.
td_status td_begin_epoch(const td_epochs *epochs, size_t epoch, const td_tensor *inputs,
                         int64_t symbol, int64_t *values);

// Fails if it is beyond TD_MAX_SIZE.
td_status td_value_of_formula(const int64_t *values, size_t formula, int64_t *out);
