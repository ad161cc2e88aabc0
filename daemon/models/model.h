// A name that clients ask for, and the life of the versions behind it. A new version replaces the
// old by the exchange of one pointer, and requests keep the version that they began with.
#pragma once

#include "daemon/metrics.h"
#include "daemon/models/load.h"
#include "daemon/models/retry.h"
#include "daemon/models/sequences.h"
#include "daemon/watch.h"

// A push or a rollback, which a client waits for. One that fails changes nothing.
typedef struct {
  td_errand errand;
  void (*done)(void *context, td_status outcome);
  void *context;
  bool found_it_withdrawn;
} td_order;

typedef struct td_model {
  size_t references;
  td_engine *engine;
  td_settings *settings;
  const td_model_config *config; // within `settings`, or `unlisted`
  td_model_configs unlisted;     // the entry of a model that exists only as a push
  td_arena arena;

  td_version *serving; // NULL until it has loaded
  td_status error;     // of the last load
  td_origin_kind source;
  bool has_copies;       // of the files of the version that serves
  td_status store_error; // why that would not survive a restart
  char *hidden_change;   // the path of a configured file that has changed behind a push
  int64_t last_number;
  double load_seconds;
  struct timespec loaded_at; // by the wall clock
  bool is_withdrawn;         // by a client's unload, or by its removal from the config

  td_loading *load; // in progress
  bool loads_again, forgives_crashes;
  td_order *order; // until it is done
  td_retry retry;
  td_waiters waiters; // woken when no load is in progress any more
  void (*settled)(void *context);
  void *context;

  td_watch *watch;
  td_arena found_arena;
  td_words found_files; // that the model reads, beyond those in the config

  int64_t requests; // in progress
  int64_t used_ns;
  struct event *idle_timer;
  td_sequences sequences;
  struct td_batch *batches;
  td_usage run_usage, codec_usage;
  td_model_metrics metrics;
} td_model;

// `settled` is called after the model's waiters. Configure the model next.
td_model *td_model_create(td_engine *engine, td_watcher *watcher, void (*settled)(void *),
                          void *context);
td_model *td_model_retain(td_model *model);
void td_model_release(td_model *model);

// Loads it if the settings differ from those it has, and returns whether they did.
bool td_model_configure(td_model *model, td_settings *settings, const td_model_config *config);
// The same, for a model that the config does not list.
bool td_model_configure_pushed(td_model *model, td_settings *settings, const char *name);
// Reads its files again. If they are what already serves, the version stays. If they fail and
// nothing serves, the last good version does.
void td_model_reload(td_model *model);
// The same, without waiting for a load that is in progress.
void td_model_load_anew(td_model *model);
// It must have no other order. A model that was unloaded comes back if it succeeds.
void td_model_order(td_model *model, td_order *order);
// Stops serving until td_model_restore, which also forgives the model its crashes.
void td_model_withdraw(td_model *model);
void td_model_restore(td_model *model);

// Fails if the queue is full.
td_status td_model_check_room(const td_model *model);
void td_model_begin_request(td_model *model);
void td_model_end_request(td_model *model);

// Not while it depends on files that are changing or broken, since it might never come back.
bool td_model_can_unload(const td_model *model);
// Its programs, weights and state. Workspaces are shared, and count for no model.
size_t td_model_bytes(const td_model *model);

// READY, LOADING or UNAVAILABLE.
const char *td_model_state(const td_model *model);
// Why it does not serve; empty if it does.
const char *td_model_reason(const td_model *model);
td_status td_model_check_ready(const td_model *model);
// Whether a load is in progress or about to begin, so that its waiters will be woken.
bool td_model_is_changing(td_model *model);
