// What tensorc does for the daemon before a GPU may serve a model. It happens in this process
// because drivers can crash, and only once because the daemon caches the bundle.
#pragma once

#include "compiler/driver/compilation.h"
#include "graph-runtime/bundle.h"

// Fails, and says why, if the target's GPU is not there.
td_status td_find_gpu(const td_target *target);
// Has the driver build the bundle's kernels, and adds the binary. Then compares the bundle's
// outputs with those of `imported` on the CPU, which is its graph before any pass. If the settings
// ask for a race, it times both.
td_status td_try_out_gpu(td_compilation *compilation, const td_graph *imported, td_bundle *bundle);
