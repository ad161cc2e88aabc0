// The records of a daemon's models, and the files that they name (docs/updates.md).
//
// A version's files are on the disk before a record names them, and stay until a record that does
// not is on the disk too. So a power cut leaves the old record or the new one, each with its files.
#pragma once

#include "base/command_line.h"
#include "daemon/state/record.h"
#include "daemon/state/store.h"
#include "daemon/worker.h"

typedef struct {
  const char *folder; // NULL: there is nowhere to keep anything
  td_status obstacle; // why not, unless the user wants it so
  const char *reserve;
  td_store store;
  td_worker *writer;    // has one thread, so changes are made in their order
  pthread_mutex_t lock; // for `pages`, which only the writer changes
  struct td_page *pages;
} td_ledger;

// Reads the records, and removes whatever they do not name. The folder must be this process's
// alone.
void td_ledger_open(td_ledger *ledger, td_arena *arena, const char *folder);
// No version may be left.
void td_ledger_close(td_ledger *ledger);

// These two are for any thread. A model that has no record gets an empty one.
td_record td_ledger_read(td_ledger *ledger, td_arena *arena, const char *name);
// Of all the records, or only of those that serve a push.
td_words td_ledger_names(td_ledger *ledger, td_arena *arena, bool only_pushed);

// The rest are for the writer, or for the start. An empty record is removed.
// A failure changes nothing.
td_status td_ledger_write(td_ledger *ledger, const td_record *record);
// Even after a failure the record holds, for as long as the daemon runs.
td_status td_ledger_insist(td_ledger *ledger, const td_record *record);
// Gives up the model's oldest versions, but only if that leaves so many bytes free.
void td_ledger_make_room(td_ledger *ledger, const char *name, uint64_t bytes);

// These are for the event loop, and leave the work to the writer.
// Forgets each model that has no push and is not among these.
void td_ledger_keep_only(td_ledger *ledger, const td_words *names);
// Adds files that the caller holds to the store, if it can.
void td_ledger_copy_ahead(td_ledger *ledger, const td_file_digests *files);
// td_store_release, which may have to remove a large file.
void td_ledger_let_go(td_ledger *ledger, const td_file_digests *files);
