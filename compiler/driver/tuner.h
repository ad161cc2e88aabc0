// `tensorc --tune`: finds faster knob settings by measuring them here (docs/tuning.md).
#pragma once

#include "compiler/driver/kernel_cache.h"
#include "compiler/graph/passes/pipeline.h"

// Searches for about `seconds`, and adds the winners to the records in `folder`. `kernels` compiles
// with them from then on. A signal to stop ends the search early, and then it fails.
td_status td_tune(const td_graph *graph, const td_pass_options *passes, td_kernel_cache *kernels,
                  const char *folder, double seconds);
