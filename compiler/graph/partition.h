// Where each kernel runs, as the partitioning passes have written it into the graph.
#pragma once

#include "compiler/graph/back_end.h"

// The attributes that say so. A node without a device is on the CPU.
#define TD_DEVICE_ATTR "device"
#define TD_REASON_ATTR "why_on_cpu"

// Its result is its input, on the device that it names.
extern const td_op td_device_copy_op;

// NULL for a value on the CPU.
const char *td_device_of(td_value value);

// Its own and its inputs'.
bool td_has_fixed_shapes(td_value node);
// The back end's `supports`, which is asked only about shapes that it takes.
td_status td_check_support(const td_back_end *back_end, const td_composite *composite);

typedef struct {
  const char *device; // where it runs and its result lives: "cpu", or a back end's name
  const char *reason; // why it was left to the CPU; NULL if there was no other device
  bool is_copy, is_offloaded;
  const td_group *group; // the operators that it computes
} td_assignment;

td_assignment td_assignment_of(const td_group *kernel);
// The back end's code for a kernel that is offloaded. Its arguments are values of `graph`.
td_status td_compile_offloaded(td_graph *graph, const td_target *target, const td_group *kernel,
                               struct td_knobs *knobs, td_device_code *out);
