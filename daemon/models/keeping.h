// The last step of a load, before the version serves: its files and its record go to the disk.
// These are for the ledger's writer.
#pragma once

#include "daemon/models/load.h"

// It fails the load only for a push, or if the files have changed again.
// Any other version serves without being kept, and `store_error` says why.
void td_keep_loaded(td_loading *load);
// Notes the shapes in use, by which the version will be judged again after a restart.
void td_keep_refusal(td_loading *load);
// Fails unless the model has a push or a rollback.
td_status td_remove_cover(td_ledger *ledger, const char *name);
