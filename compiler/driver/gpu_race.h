// Times a program on a GPU against the same on the CPU, for the target "auto".
#pragma once

#include "graph-runtime/run.h"
#include "jit/race.h"

// The runs have their inputs. Each is timed from host memory to host memory.
td_status td_race_devices(td_run *gpu, td_run *cpu, td_race_times *out);
