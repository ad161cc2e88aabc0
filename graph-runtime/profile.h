#pragma once

#include "graph-runtime/run.h"

// td_run_whole, which also puts the time of each of the program's steps in `ns`.
td_status td_run_timed(td_run *run, double *ns);

// Runs the model for about half a second. The result has each kernel's median time and arithmetic,
// in the order of execution, and the peak that this machine reached just then:
//   {"runs", "peak_gflops", "kernels": [{"name", "function", "device", "ns", "flops"}]}
// Copies between devices count as kernels, and one in a loop has the sums of its rounds.
// A device may add "counters" and its own "peak_gflops".
td_status td_profile(td_run *run, cJSON **out);
