// The models that the config lists, in its order, and then those that were only pushed.
#pragma once

#include "daemon/models/model.h"

typedef struct {
  td_engine *engine;
  td_watcher *watcher;
  void (*settled)(void *context); // each time that no model is loading any more
  void *context;

  const char *pushing; // the name of a push in progress, which has no record yet
  td_model **models;
  size_t count;
  td_waiters waiters; // woken at those same times
  bool has_started;   // each of the first models has loaded or failed
  bool is_changing;
} td_registry;

// Adds, changes and removes models. With `rereads_files`, the unchanged ones are looked at too.
void td_registry_apply(td_registry *registry, td_settings *settings, bool rereads_files);
// For a clean stop, which ends each model's run of crashes.
void td_registry_release(td_registry *registry);

td_model *td_registry_find(const td_registry *registry, const char *name);
bool td_registry_is_loading(const td_registry *registry);
size_t td_registry_serving_count(const td_registry *registry);
bool td_registry_is_ready(const td_registry *registry);
