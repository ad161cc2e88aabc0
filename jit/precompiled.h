// Models that need no compiler: bundles, and deployments that TVM built. Both are native code.
#pragma once

#include "graph-runtime/program.h"
#include "jit/description.h"
#include "jit/weight_store.h"

// Sets `found`, and describes the model if it is one of these. That loads a TVM library.
td_status td_describe_precompiled(td_arena *arena, const td_source *source, bool *found,
                                  td_description *out);

bool td_is_precompiled(const td_description *description);
// `signature` is one of a bundle's. Fails if the files are no longer those that were described.
td_status td_load_precompiled(const td_source *source, const td_description *description,
                              const td_tensor *signature, td_weight_store *store,
                              td_device_set *devices, td_program **out);
