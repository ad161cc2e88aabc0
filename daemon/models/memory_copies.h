// A sequence stays on its version, which needs its files to compile a new shape, and an update may
// overwrite them. Where the store has no copies, a version with state holds its own in memory.
#pragma once

#include "daemon/models/version.h"

// Before it serves. If they cannot be made, it goes without.
void td_make_memory_copies(td_version *version);
void td_free_memory_copies(td_version *version);
