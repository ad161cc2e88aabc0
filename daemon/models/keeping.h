// The last step of a load, before the version serves: its files and its record go to the disk.
#pragma once

#include "daemon/models/load.h"

// Whether there is anything to write. The rest are for the ledger's writer.
bool td_is_worth_keeping(const td_loading *load);

// It fails the load only for a push, or if the files have changed again.
// Any other version serves without being kept, and `store_error` says why.
void td_keep_loaded(td_loading *load);
// Notes for the next start which shapes were in use, and whether the failure was slow to come.
void td_keep_refusal(td_loading *load);
// Fails unless the model has a push or a rollback.
td_status td_remove_cover(td_ledger *ledger, const char *name);
