#include "daemon/models/registry.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/crashes.h"

static void on_model_settled(void *context) {
  td_registry *self = context;
  if (self->is_changing || td_registry_is_loading(self)) return;
  self->has_started = true;
  self->settled(self->context);
  td_wake_all(&self->waiters);
}

static int by_name(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static td_words list_models(const td_registry *self, td_arena *arena, const td_config *config) {
  td_words names = {0}, pushed = {0};
  for (size_t i = 0; i < config->models.count; i++)
    TD_PUSH(arena, &names, config->models.items[i].name);
  if (config->allow_push) pushed = td_ledger_names(&self->engine->ledger, arena, true);
  if (config->allow_push && self->pushing) TD_PUSH(arena, &pushed, self->pushing);
  if (pushed.count) qsort(pushed.items, pushed.count, sizeof *pushed.items, by_name);
  for (size_t i = 0; i < pushed.count; i++)
    if (!td_words_have(&names, pushed.items[i])) TD_PUSH(arena, &names, pushed.items[i]);
  return names;
}

void td_registry_apply(td_registry *self, td_settings *settings, bool rereads_files) {
  const td_model_configs *configs = &settings->config.models;
  td_arena arena = {0};
  td_words names = list_models(self, &arena, &settings->config);
  td_registry old = *self;
  td_model **models = td_alloc(names.count * sizeof(td_model *));
  self->is_changing = true;
  for (size_t i = 0; i < names.count; i++) {
    td_model *known = td_registry_find(&old, names.items[i]);
    models[i] = known ? td_model_retain(known)
                      : td_model_create(self->engine, self->watcher, on_model_settled, self);
    bool loads = i < configs->count
                     ? td_model_configure(models[i], settings, &configs->items[i])
                     : td_model_configure_pushed(models[i], settings, names.items[i]);
    if (!loads && rereads_files) td_model_reload(models[i]);
  }
  self->models = models;
  self->count = names.count;
  for (size_t i = 0; i < old.count; i++) {
    if (!td_words_have(&names, old.models[i]->config->name)) {
      td_log(TD_LOG_INFO, "model \"%s\" is removed", old.models[i]->config->name);
      td_model_withdraw(old.models[i]);
    }
    td_model_release(old.models[i]);
  }
  free(old.models);
  td_ledger_keep_only(&self->engine->ledger, &names);
  td_arena_release(&arena);
  self->is_changing = false;
  on_model_settled(self);
}

void td_registry_release(td_registry *self) {
  self->is_changing = true;
  for (size_t i = 0; i < self->count; i++) {
    if (self->models[i]->serving) td_crash_record_clear(self->models[i]->serving->crash_record);
    td_model_release(self->models[i]);
  }
  free(self->models);
  self->models = NULL;
  self->count = 0;
}

td_model *td_registry_find(const td_registry *self, const char *name) {
  for (size_t i = 0; i < self->count; i++)
    if (td_streq(self->models[i]->config->name, name)) return self->models[i];
  return NULL;
}

bool td_registry_is_loading(const td_registry *self) {
  for (size_t i = 0; i < self->count; i++)
    if (self->models[i]->load) return true;
  return false;
}

size_t td_registry_serving_count(const td_registry *self) {
  size_t count = 0;
  for (size_t i = 0; i < self->count; i++) count += self->models[i]->serving != NULL;
  return count;
}

// A model that is added later does not take the daemon out of a load balancer while it compiles.
bool td_registry_is_ready(const td_registry *self) {
  return self->has_started && td_registry_serving_count(self);
}
