// A model's `check`: inputs, and the outputs that a version must give before it takes traffic.
#pragma once

#include "daemon/interface/interface.h"

typedef struct {
  td_tensor *inputs;   // in the model's order; NULL if there is no check
  td_tensor *expected; // likewise, and without data where an output is not checked
  size_t output_count;
  double tolerance;
} td_check;

td_status td_check_read(td_arena *arena, const td_check_config *config,
                        const td_interface *interface, td_check *out);
td_status td_check_outputs(const td_check *check, const td_tensor *outputs);
