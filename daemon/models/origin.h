// Which files and settings a load makes its version of.
#pragma once

#include "daemon/settings.h"
#include "daemon/state/ledger.h"

// As /status names them.
typedef enum { TD_FROM_CONFIG, TD_FROM_PUSH, TD_FROM_ROLLBACK, TD_FROM_LAST_GOOD } td_origin_kind;

// What a load is for.
typedef struct {
  enum {
    TD_LOAD_CURRENT,  // whatever is to serve: the configured files, or what covers them
    TD_LOAD_PUSH,     // `bundle`, which the store has, and which covers them from then on
    TD_LOAD_ROLLBACK, // the version before the one that serves, likewise
    TD_LOAD_KEPT,     // the record's version number `index`, since nothing serves
  } kind;
  td_digest bundle;
  size_t index;
  bool forgives_crashes;
  bool is_first; // no load of the model has ended since the daemon started
} td_errand;

typedef struct {
  td_origin_kind kind;
  td_model_config config;
  td_copies copies; // none, for the configured files
  td_digest crash_key;

  td_record record;          // as it was when the load began
  td_snapshot covered;       // unless it is from the config
  const char *hidden_change; // the path of a configured file that has changed behind a push
} td_origin;

// Reads files. `serving` is the td_snapshot_digest of the version that serves, or NULL.
td_status td_origin_find(td_origin *out, td_arena *arena, td_ledger *ledger,
                         const td_settings *settings, const td_model_config *config,
                         const td_errand *errand, const td_digest *serving);
// Its config, with the paths at which the labels and the check's arrays are to be read.
const td_model_config *td_origin_located_config(const td_origin *origin, td_arena *arena);
const char *td_origin_name(td_origin_kind kind);
