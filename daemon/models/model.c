#include "daemon/models/model.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/models/making.h"
#include "daemon/models/specialiser.h"
#include "daemon/state/cover.h"
#include "daemon/timer.h"

static td_words files_to_watch(td_arena *arena, const td_model *self) {
  const char *path = self->config->path;
  td_words paths = td_configured_files(arena, self->config);
  if (td_is_pushed(self->config)) return paths;
  // Where weights usually lie, since a model that fails to load cannot say.
  td_words params = td_usual_params_paths(arena, path);
  for (size_t i = 0; i < params.count; i++) TD_PUSH(arena, &paths, params.items[i]);
  TD_PUSH(arena, &paths, td_path_with_ending(arena, path, ".data"));
  TD_PUSH(arena, &paths, td_arena_printf(arena, "%s.data", path));
  TD_PUSH(arena, &paths, td_arena_printf(arena, "%s_data", path));
  for (size_t i = 0; i < self->found_files.count; i++)
    TD_PUSH(arena, &paths, self->found_files.items[i]);
  return paths;
}

// A file that nobody watched may have changed since it was read, so that takes another look.
static void note_found_files(td_model *self, const td_words *found) {
  if (!found->count) return;
  td_arena arena = {0};
  td_words watched = files_to_watch(&arena, self);
  for (size_t i = 0; i < found->count; i++)
    self->loads_again |= !td_words_have(&watched, found->items[i]);
  td_arena_release(&arena);
  td_arena_release(&self->found_arena);
  self->found_files = (td_words){0};
  for (size_t i = 0; i < found->count; i++)
    TD_PUSH(&self->found_arena, &self->found_files,
            td_arena_strdup(&self->found_arena, found->items[i]));
}

static void watch_for_idleness(td_model *self) {
  double seconds = self->config->idle_unload_seconds;
  if (seconds > 0) td_timer_start(self->idle_timer, seconds - td_seconds_since(self->used_ns));
}

static void on_idle_timer(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_model *self = context;
  double seconds = self->config->idle_unload_seconds;
  // Until a full disk has taken the copies, the next update would leave nothing to come back from.
  bool awaits_copies = self->engine->ledger.folder && !self->has_copies;
  if (seconds <= 0 || self->requests || awaits_copies || !td_model_can_unload(self)) return;
  if (td_seconds_since(self->used_ns) < seconds) {
    watch_for_idleness(self);
  } else if (td_version_program_count(self->serving)) {
    td_log(TD_LOG_INFO, "model \"%s\" is idle, and gives up its memory", self->config->name);
    td_version_unload(self->serving);
  }
}

static void report_failure(td_model *self, td_status error) {
  const char *name = self->config->name, *message = td_status_message(error);
  bool is_news = !self->error || !td_streq(td_status_message(self->error), message);
  if (is_news && self->serving)
    td_log(TD_LOG_ERROR, "model \"%s\" stays at version %" PRId64 ": %s", name,
           self->serving->number, message);
  else if (is_news) td_log(TD_LOG_ERROR, "model \"%s\": %s", name, message);
}

static void on_retry_timer(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_model *self = context;
  td_model_reload(self);
  self->retry.is_under_way = true;
}

static void swap_in(td_model *self, const td_loading *load) {
  static const char *const remarks[] = {[TD_FROM_CONFIG] = "",
                                        [TD_FROM_PUSH] = ", from a push",
                                        [TD_FROM_ROLLBACK] = ", from a rollback",
                                        [TD_FROM_LAST_GOOD] = ", from its last good files"};
  const char *name = self->config->name;
  td_version_retire(self->serving);
  self->serving = td_version_retain(load->version);
  self->serving->number = ++self->last_number;
  td_compile_deferred(self->serving);
  self->load_seconds = td_seconds_since(load->started_ns);
  self->used_ns = td_now_ns();
  clock_gettime(CLOCK_REALTIME, &self->loaded_at);
  td_log(TD_LOG_INFO, "model \"%s\" is ready: version %" PRId64 ", after %.2f s%s", name,
         self->last_number, self->load_seconds, remarks[load->origin.kind]);
  if (self->serving->warning)
    td_log(TD_LOG_WARNING, "model \"%s\": %s", name, td_status_message(self->serving->warning));
}

static void note_hidden_change(td_model *self, const char *path) {
  if (path && !(self->hidden_change && td_streq(self->hidden_change, path)))
    td_log(TD_LOG_WARNING, "model \"%s\": a push hides the change to %s; unpush would serve it",
           self->config->name, path);
  free(self->hidden_change);
  self->hidden_change = path ? td_strdup(path) : NULL;
}

static void note_keeping(td_model *self, const td_loading *load) {
  if (load->store_error && (load->version || !self->store_error))
    td_log(TD_LOG_WARNING, "model \"%s\" serves a version that may not survive a restart: %s",
           self->config->name, td_status_message(load->store_error));
  td_status_free(self->store_error);
  self->store_error =
      td_status_copy(load->store_error ? load->store_error : self->engine->ledger.obstacle);
  self->has_copies = load->has_copies;
}

// The error that is shown stays that of what should serve, whatever becomes of the stand-ins.
static void publish(td_model *self, const td_loading *load) {
  td_retry_consider(&self->retry, load);
  if (load->errand.kind != TD_LOAD_KEPT) {
    if (load->error) report_failure(self, load->error);
    td_status_free(self->error);
    self->error = td_status_copy(load->error);
    note_hidden_change(self, load->origin.hidden_change);
  } else if (load->error && !self->retry.is_under_way) {
    td_log(TD_LOG_WARNING, "model \"%s\": a kept version fails too: %s", self->config->name,
           td_status_message(load->error));
  }
  if (load->error) return;
  self->source = load->origin.kind;
  if (load->version) swap_in(self, load);
  note_keeping(self, load);
}

static void end_order(td_model *self, td_status outcome) {
  td_order *order = self->order;
  self->order = NULL;
  if (outcome) self->is_withdrawn |= order->found_it_withdrawn;
  order->done(order->context, outcome);
}

static void settle(td_model *self) {
  td_model_retain(self);
  td_retry_plan(&self->retry);
  if (self->order)
    end_order(self, td_fail(TD_UNAVAILABLE, "it was overtaken by an unload or a stop"));
  watch_for_idleness(self);
  td_wake_all(&self->waiters);
  self->settled(self->context);
  td_model_release(self);
}

static void after_loading(void *context);

static void start_loading(td_model *self, td_errand errand) {
  self->load = td_loading_start(self->engine, self->settings, self->config, self->serving, errand,
                                after_loading, td_model_retain(self));
}

// Which of the kept versions to try next, if any. One that may yet load is not passed over.
static bool find_stand_in(const td_model *self, const td_loading *load, size_t *index) {
  bool was_kept = load->errand.kind == TD_LOAD_KEPT;
  *index = was_kept ? load->errand.index + 1 : 0;
  return !self->serving && *index < load->origin.record.versions.count &&
         !(was_kept && td_is_passing_failure(load->error));
}

static void after_loading(void *context) {
  td_model *self = context;
  td_loading *load = self->load;
  bool is_order = load->errand.kind == TD_LOAD_PUSH || load->errand.kind == TD_LOAD_ROLLBACK;
  // A failure that comes of being overtaken is nobody's concern.
  bool is_moot = load->error && (load->is_cancelled || self->engine->jit.cancelled);
  bool is_wanted = !self->is_withdrawn && !is_moot;
  size_t index;
  if (is_order && load->error) self->loads_again = true; // for what the order has overtaken
  else if (is_wanted) publish(self, load);
  note_found_files(self, &load->files);
  bool stands_in = is_wanted && !self->loads_again && find_stand_in(self, load, &index);
  td_status outcome = is_order && !is_moot ? td_status_copy(load->error) : TD_OK;
  td_loading_free(load);
  self->load = NULL;
  if (stands_in) {
    start_loading(self, (td_errand){TD_LOAD_KEPT, .index = index});
  } else {
    if (is_order && !is_moot) end_order(self, outcome);
    if (self->loads_again) td_model_reload(self);
    else if (!self->load) settle(self);
  }
  td_model_release(self);
}

void td_model_reload(td_model *self) {
  td_retry_call_off(&self->retry);
  if ((self->loads_again = self->load)) return;
  if (self->is_withdrawn || self->engine->jit.cancelled) {
    settle(self);
    return;
  }
  td_arena arena = {0};
  td_words paths = files_to_watch(&arena, self);
  td_watch_files(self->watch, &paths);
  td_arena_release(&arena);
  td_errand errand = self->order ? self->order->errand : (td_errand){TD_LOAD_CURRENT};
  errand.forgives_crashes |= self->forgives_crashes;
  errand.is_first = !self->last_number && !self->error;
  self->forgives_crashes = false;
  start_loading(self, errand);
}

// What is being compiled is out of date, and may be what the compiler hangs on.
void td_model_load_anew(td_model *self) {
  if (self->load) td_loading_cancel(self->load);
  td_model_reload(self);
}

static void on_files_changed(void *self) { td_model_load_anew(self); }

void td_model_order(td_model *self, td_order *order) {
  self->order = order;
  order->found_it_withdrawn = self->is_withdrawn;
  self->is_withdrawn = false;
  td_model_load_anew(self);
}

td_model *td_model_create(td_engine *engine, td_watcher *watcher, void (*settled)(void *),
                          void *context) {
  td_model *self = td_alloc(sizeof *self);
  *self = (td_model){1,
                     engine,
                     .settled = settled,
                     .context = context,
                     .retry.timer = evtimer_new(engine->base, on_retry_timer, self),
                     .watch = td_watch_create(watcher, on_files_changed, self),
                     .idle_timer = evtimer_new(engine->base, on_idle_timer, self)};
  td_sequences_init(&self->sequences, engine);
  return self;
}

td_model *td_model_retain(td_model *self) {
  self->references++;
  return self;
}

void td_model_release(td_model *self) {
  if (--self->references) return;
  td_sequences_release(&self->sequences);
  td_version_release(self->serving);
  td_status_free(self->error);
  td_status_free(self->store_error);
  free(self->hidden_change);
  td_watch_destroy(self->watch);
  event_free(self->retry.timer);
  event_free(self->idle_timer);
  td_arena_release(&self->found_arena);
  td_arena_release(&self->arena);
  td_settings_release(self->settings);
  free(self);
}

bool td_model_configure(td_model *self, td_settings *settings, const td_model_config *config) {
  bool differs = !self->config || !td_digest_equal(td_model_config_digest(self->config),
                                                   td_model_config_digest(config));
  if (self->config)
    differs |= self->config->keeps_interface != config->keeps_interface ||
               self->settings->config.allow_push != settings->config.allow_push;
  td_settings_retain(settings);
  td_settings_release(self->settings);
  self->settings = settings;
  self->config = config;
  td_sequences_review(&self->sequences);
  if (differs) td_model_load_anew(self);
  else watch_for_idleness(self);
  return differs;
}

bool td_model_configure_pushed(td_model *self, td_settings *settings, const char *name) {
  if (!self->unlisted.count)
    td_status_free(td_add_model_config(&self->arena, &self->unlisted,
                                       td_arena_strdup(&self->arena, name), TD_PUSHED_PATH));
  return td_model_configure(self, settings, self->unlisted.items);
}

void td_model_withdraw(td_model *self) {
  self->is_withdrawn = true;
  td_sequences_clear(&self->sequences);
  td_version_retire(self->serving);
  self->serving = NULL;
  td_model_load_anew(self);
}

void td_model_restore(td_model *self) {
  self->forgives_crashes = true;
  self->is_withdrawn = false;
  td_model_reload(self);
}

td_status td_model_check_room(const td_model *self) {
  int64_t limit = self->engine->limits.queue;
  if (self->requests <= limit) return TD_OK; // one of them is running, not waiting
  return td_fail(TD_UNAVAILABLE, "the queue of model \"%s\" is full: limits.max_queue is %" PRId64,
                 self->config->name, limit);
}

void td_model_begin_request(td_model *self) { td_model_retain(self)->requests++; }

void td_model_end_request(td_model *self) {
  self->used_ns = td_now_ns();
  if (!--self->requests) watch_for_idleness(self);
  td_model_release(self);
}

bool td_model_can_unload(const td_model *self) {
  return self->serving && !self->load && (self->has_copies || !self->error);
}

size_t td_model_bytes(const td_model *self) {
  return self->sequences.state_bytes + (self->serving ? td_version_bytes(self->serving) : 0);
}

const char *td_model_state(const td_model *self) {
  if (self->serving) return "READY";
  return self->load && !self->is_withdrawn && !self->retry.is_under_way ? "LOADING" : "UNAVAILABLE";
}

const char *td_model_reason(const td_model *self) {
  if (self->serving) return "";
  if (self->is_withdrawn) return "unloaded";
  if (self->load && !self->retry.is_under_way) return "it is loading";
  return self->error ? td_status_message(self->error) : "the daemon is stopping";
}

td_status td_model_check_ready(const td_model *self) {
  if (self->serving) return TD_OK;
  return td_fail(TD_UNAVAILABLE, "model \"%s\" is not ready: %s", self->config->name,
                 td_model_reason(self));
}

bool td_model_is_changing(td_model *self) {
  return self->load || (!self->is_withdrawn && td_watch_is_behind(self->watch));
}
