// What a daemon takes over from others.
//
// Release 0.1.0 kept pushes in one folder, pushed/, for all the daemons that shared a cache: a link
// names/NAME led to bundles/DIGEST. They all served them, so each takes its own copy at its first
// start. The original goes when one of them replaces or removes the push, as it did then.
#pragma once

#include "daemon/settings.h"
#include "daemon/state/ledger.h"

// It only writes records. A bundle is copied when it is first loaded.
td_status td_inherit_pushes(td_ledger *ledger, const td_config *config);
const char *td_shared_bundles(td_arena *arena, const char *shared_folder);
void td_remove_shared_push(const char *shared_folder, const char *name);

// For records that another config or command line has left. A model of the same name but another
// path is another model, and must not stand in for this one.
void td_forget_other_models(td_ledger *ledger, const td_config *config);
// Paths are spelled from the config's folder as --config gives it. Another spelling, from another
// working folder, must not count as a change, which would end a rollback.
void td_respell_paths(td_ledger *ledger, const td_config *config);
