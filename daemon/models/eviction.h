// What the models give up when memory is short. It all comes back from the cache, on demand.
#pragma once

#include "daemon/models/registry.h"

// Drops the spare specialisation that was used longest ago, or failing that, such an idle model.
// If there is neither, it calls off the compiles that nobody waits for, and returns false.
bool td_evict(const td_registry *registry);
