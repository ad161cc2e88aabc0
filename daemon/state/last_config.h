// The last config that was accepted, for a start at which the file is broken.
#pragma once

#include "daemon/settings.h"
#include "daemon/state/ledger.h"

// The ledger's writer keeps `settings`, with the addresses of `first`, which are known to work.
void td_last_config_keep(td_ledger *ledger, const td_settings *settings, const td_settings *first);
td_status td_last_config_read(td_arena *arena, const char *folder, const td_arguments *arguments,
                              td_settings **out);
