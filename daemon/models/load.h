// Makes a new version of a model, away from the event loop: open, compile, warm up, check, keep.
#pragma once

#include "daemon/models/check.h"
#include "daemon/models/origin.h"
#include "daemon/models/version.h"

typedef struct {
  // The outcome, for `done`. Without an error or a version, nothing had changed.
  td_status error;
  td_version *version;
  td_origin origin;
  td_words files;        // to watch: those that the model turned out to read, or to lack
  bool was_crowded_out;  // it lacked memory while requests were using some
  bool has_copies;       // so the version no longer depends on its files
  td_status store_error; // why it would not survive a restart

  void (*done)(void *context);
  void *context;
  atomic_bool is_cancelled;
  int64_t started_ns;

  td_arena arena;
  td_work work, keeping;
  td_usage usage;
  td_attempt attempt;
  td_waiter waiter;
  int64_t earlier_requests; // that had ended when it began
  td_engine *engine;
  td_settings *settings;
  td_errand errand;
  const td_model_config *entry;  // in `settings`
  const td_model_config *config; // the origin's
  td_version *previous;
  const td_description *replaces; // the interface of that, or of what served before a restart
  TD_LIST(td_tensors) recent;     // the signatures that `previous` has been serving
  bool was_general;               // `previous` had compiled its general program
  td_check check;
  td_variant *checked; // runs the check
  bool is_unchanged, pauses_to_copy;
} td_loading;

// `config` lies in `settings`. `previous` is the version that serves, or NULL.
td_loading *td_loading_start(td_engine *engine, td_settings *settings,
                             const td_model_config *config, td_version *previous, td_errand errand,
                             void (*done)(void *), void *context);
// It may still succeed. Either way `done` follows.
void td_loading_cancel(td_loading *load);
// After `done`. Frees the error and the version too, unless they were taken.
void td_loading_free(td_loading *load);
