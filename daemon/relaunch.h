// A new daemon in place of this one, where no service manager would start it.
#pragma once

#include "base/status.h"

// Set in the new daemon's environment.
#define TD_RELAUNCHED_VARIABLE "TENSORD_RESTARTED"

// The process keeps its id. It returns only if it fails.
td_status td_relaunch(char *const *argv);
