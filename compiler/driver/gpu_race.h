// Times a program on a GPU against the same on the CPU, for the target "auto".
#pragma once

#include "graph-runtime/run.h"
#include "jit/race.h"

typedef struct {
  int64_t wall, thread, process; // in ns; the last two are time on a core
} td_run_clocks;

// What a run on the CPU would have taken with `cores` to itself.
int64_t td_unhindered_ns(td_run_clocks run, int64_t cores);
// The runs have their inputs. Each is timed from host memory to host memory.
td_status td_race_devices(td_run *gpu, td_run *cpu, td_race_times *out);
