#include "daemon/models/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "daemon/models/making.h"
#include "daemon/models/specialiser.h"
#include "daemon/timer.h"

enum { FIRST_RETRY_SECONDS = 1, LONGEST_RETRY_SECONDS = 64 };

static td_words files_to_watch(td_arena *arena, const td_model *self) {
  const char *path = self->config->path;
  td_words paths = td_configured_files(arena, self->config);
  // Where weights usually lie, since a model that fails to load cannot say.
  TD_PUSH(arena, &paths, td_path_with_ending(arena, path, ".params"));
  TD_PUSH(arena, &paths, td_path_with_ending(arena, path, ".data"));
  TD_PUSH(arena, &paths, td_arena_printf(arena, "%s.data", path));
  TD_PUSH(arena, &paths, td_arena_printf(arena, "%s_data", path));
  for (size_t i = 0; i < self->found_files.count; i++)
    TD_PUSH(arena, &paths, self->found_files.items[i]);
  return paths;
}

static bool lists(const td_words *paths, const char *path) {
  for (size_t i = 0; i < paths->count; i++)
    if (td_streq(paths->items[i], path)) return true;
  return false;
}

// A file that nobody watched may have changed since it was read, so that takes another look.
static void note_found_files(td_model *self, const td_words *found) {
  if (!found->count) return;
  td_arena arena = {0};
  td_words watched = files_to_watch(&arena, self);
  for (size_t i = 0; i < found->count; i++) self->loads_again |= !lists(&watched, found->items[i]);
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
  if (seconds <= 0 || self->requests || !td_model_can_unload(self)) return;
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

static void on_retry_timer(evutil_socket_t fd, short events, void *self) {
  (void)fd, (void)events;
  td_model_reload(self);
}

// Ever more seldom, since each try evicts other models.
static void plan_retry(td_model *self, const td_loading *load) {
  double seconds = fmin(fmax(2 * self->retry_seconds, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);
  self->retry_seconds = load->was_crowded_out ? seconds : 0;
  if (load->was_crowded_out) td_timer_start(self->retry_timer, seconds);
}

static void publish(td_model *self, td_loading *load) {
  plan_retry(self, load);
  if (load->error) report_failure(self, load->error);
  td_status_free(self->error);
  self->error = td_status_copy(load->error);
  if (!load->version) return;
  td_version_retire(self->serving);
  self->serving = td_version_retain(load->version);
  self->serving->number = ++self->last_number;
  td_compile_deferred(self->serving);
  self->load_seconds = td_seconds_since(load->started_ns);
  self->used_ns = td_now_ns();
  clock_gettime(CLOCK_REALTIME, &self->loaded_at);
  td_log(TD_LOG_INFO, "model \"%s\" is ready: version %" PRId64 ", after %.2f s",
         self->config->name, self->last_number, self->load_seconds);
}

static void settle(td_model *self) {
  td_model_retain(self);
  watch_for_idleness(self);
  td_wake_all(&self->waiters);
  self->settled(self->context);
  td_model_release(self);
}

static void after_loading(void *context) {
  td_model *self = context;
  td_loading *load = self->load;
  // A failure that comes of being overtaken is nobody's concern.
  bool is_moot = load->error && (load->is_cancelled || self->engine->jit.cancelled);
  if (!self->is_withdrawn && !is_moot) publish(self, load);
  note_found_files(self, &load->files);
  td_loading_free(load);
  self->load = NULL;
  if (self->loads_again) td_model_reload(self);
  else settle(self);
  td_model_release(self);
}

void td_model_reload(td_model *self) {
  event_del(self->retry_timer);
  if ((self->loads_again = self->load)) return;
  if (self->is_withdrawn || self->engine->jit.cancelled) {
    settle(self);
    return;
  }
  td_arena arena = {0};
  td_words paths = files_to_watch(&arena, self);
  td_watch_files(self->watch, &paths);
  td_arena_release(&arena);
  self->load = td_loading_start(self->engine, self->settings, self->config, self->serving,
                                after_loading, td_model_retain(self));
}

// What is being compiled is out of date, and may be what the compiler hangs on.
static void load_anew(void *context) {
  td_model *self = context;
  if (self->load) td_loading_cancel(self->load);
  td_model_reload(self);
}

td_model *td_model_create(td_engine *engine, td_watcher *watcher, void (*settled)(void *),
                          void *context) {
  td_model *self = td_alloc(sizeof *self);
  *self = (td_model){1,
                     engine,
                     .settled = settled,
                     .context = context,
                     .retry_timer = evtimer_new(engine->base, on_retry_timer, self),
                     .watch = td_watch_create(watcher, load_anew, self),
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
  td_watch_destroy(self->watch);
  event_free(self->retry_timer);
  event_free(self->idle_timer);
  td_arena_release(&self->found_arena);
  td_settings_release(self->settings);
  free(self);
}

bool td_model_configure(td_model *self, td_settings *settings, const td_model_config *config) {
  bool differs = !self->config || !td_digest_equal(td_model_config_digest(self->config),
                                                   td_model_config_digest(config));
  td_settings_retain(settings);
  td_settings_release(self->settings);
  self->settings = settings;
  self->config = config;
  td_sequences_review(&self->sequences);
  if (differs) load_anew(self);
  else watch_for_idleness(self);
  return differs;
}

void td_model_withdraw(td_model *self) {
  self->is_withdrawn = true;
  td_sequences_clear(&self->sequences);
  td_version_retire(self->serving);
  self->serving = NULL;
  load_anew(self);
}

void td_model_restore(td_model *self) {
  td_arena arena = {0};
  td_crash_record_clear(td_model_crash_record(&arena, self->engine, self->config));
  td_arena_release(&arena);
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
  return self->serving && !self->load && !self->error;
}

size_t td_model_bytes(const td_model *self) {
  return self->sequences.state_bytes + (self->serving ? td_version_bytes(self->serving) : 0);
}

const char *td_model_state(const td_model *self) {
  return self->serving ? "READY" : self->load && !self->is_withdrawn ? "LOADING" : "UNAVAILABLE";
}

const char *td_model_reason(const td_model *self) {
  if (self->serving) return "";
  if (self->is_withdrawn) return "unloaded";
  if (self->load) return "it is loading";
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
