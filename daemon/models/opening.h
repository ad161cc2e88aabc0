// The first step of a load: finds its files, describes the model, and notes their digests.
#pragma once

#include "daemon/models/load.h"

// For the compiler's thread, whose crashes count against the version from then on. Sets the load's
// `origin`, `config`, `files` and `is_unchanged`.
td_status td_open_version(td_loading *load);
