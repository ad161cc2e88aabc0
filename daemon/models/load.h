// Makes a new version of a model, away from the event loop: open, compile, warm up, check.
#pragma once

#include "daemon/models/check.h"
#include "daemon/models/version.h"
#include "daemon/settings.h"

typedef struct {
  // The outcome, for `done`. Without an error or a version, nothing had changed.
  td_status error;
  td_version *version;
  td_words files;       // those that the model turned out to read, if it could be opened
  bool was_crowded_out; // it lacked memory while requests were using some

  void (*done)(void *context);
  void *context;
  atomic_bool is_cancelled;
  int64_t started_ns;

  td_arena arena;
  td_work work;
  td_usage usage;
  td_attempt attempt;
  td_waiter waiter;
  int64_t earlier_requests; // that had ended when it began
  td_engine *engine;
  td_settings *settings;
  const td_model_config *config;
  td_version *previous;
  td_signatures recent; // that `previous` has been serving
  bool was_general;     // `previous` had compiled its general program
  td_check check;
  td_variant *checked; // runs the check
  bool is_unchanged;
} td_loading;

// `config` lies in `settings`. `previous` is the version that serves, or NULL.
td_loading *td_loading_start(td_engine *engine, td_settings *settings,
                             const td_model_config *config, td_version *previous,
                             void (*done)(void *), void *context);
// It may still succeed. Either way `done` follows.
void td_loading_cancel(td_loading *load);
// After `done`. Frees the error and the version too, unless they were taken.
void td_loading_free(td_loading *load);

// The files that the config names for a model.
td_words td_configured_files(td_arena *arena, const td_model_config *config);
const char *td_model_crash_record(td_arena *arena, const td_engine *engine,
                                  const td_model_config *config);
