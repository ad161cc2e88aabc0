// From a group of fused operators to loop IR, on which the loop passes have yet to run.
#pragma once

#include "compiler/graph/fuse.h"
#include "compiler/schedules/algorithm.h"

// An argument is a value of the graph, or a constant that the caller has to compute.
typedef struct {
  td_value value;
  td_te *constant;
} td_kernel_input;

typedef struct {
  td_function function; // takes the inputs, then the group's result; td_size_in reads its sizes
  TD_LIST(td_kernel_input) inputs;
  const char *algorithm;
} td_lowered_kernel;

// Without `use_algorithms`, every operator gets its reference definition and the generic schedule.
// `knobs` may be NULL.
td_status td_lower_group(td_ir *ir, const td_group *group, const td_target *target,
                         bool use_algorithms, td_knobs *knobs, td_lowered_kernel *out);
// A kernel that computes `result` from the placeholders that it reads, which `inputs` receives.
td_status td_lower_tensor(td_te *result, const td_target *target, td_tes *inputs, td_function *out);
