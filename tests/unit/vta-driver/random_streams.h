// Random streams whose units overlap, and whose result does not depend on the timing.
#pragma once

#include "vta-driver/simulator/simulator.h"

// In the test's arena. The stream is at the start of the memory, and reads nothing from SRAM that
// it has not written.
typedef struct {
  td_vta_region memory;
  size_t count;
} td_test_random_run;

td_test_random_run td_test_random_stream(const td_vta_config *config, uint64_t seed);
