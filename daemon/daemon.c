#include "daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "daemon/models/eviction.h"
#include "daemon/protocol/routes.h"
#include "daemon/relaunch.h"
#include "daemon/state/inheritance.h"
#include "daemon/state/last_config.h"
#include "devices/cpu/detect.h"

enum { SECONDS_TO_DELIVER_REPLIES = 5 };

static void tell_service_manager(void *context) {
  const td_daemon *self = context;
  if (self->is_stopping) return;
  td_text summary = {0};
  td_text_printf(&summary, "%zu of %zu models serve%s%s",
                 td_registry_serving_count(&self->registry), self->registry.count,
                 self->config_error ? "; the config was refused: " : "",
                 self->config_error ? td_status_message(self->config_error) : "");
  td_systemd_ready(&self->systemd, summary.data);
  td_text_free(&summary);
}

static void warn_of_restart(const td_daemon *self) {
  td_arena arena = {0};
  td_words names =
      td_settings_needing_restart(&arena, &self->first_settings->config, &self->settings->config);
  for (size_t i = 0; i < names.count; i++)
    td_log(TD_LOG_WARNING, "the change to %s needs a restart", names.items[i]);
  td_arena_release(&arena);
}

// The listeners are those of the start, so it is they that the new config has to guard.
static td_status check_exposure(const td_daemon *self, const td_config *config) {
  const char *exposed = td_http_exposed_listener(&self->http);
  return exposed ? td_config_check_exposed(config, exposed) : TD_OK;
}

static void apply(td_daemon *self, td_settings *settings, bool rereads_models) {
  const td_config *config = &settings->config;
  if (self->settings && !td_digest_equal(self->settings->devices_digest, settings->devices_digest))
    rereads_models = true;
  td_settings_release(self->settings);
  self->settings = settings;
  td_log_set_level(config->log_level);
  td_engine_configure(&self->engine, config);
  warn_of_restart(self);
  if (!config->shared_memory) td_regions_unregister(&self->regions, NULL);
  if (!self->has_last_config)
    td_last_config_keep(&self->engine.ledger, settings, self->first_settings);
  td_engine_trim_cache(&self->engine);
  td_registry_apply(&self->registry, settings, rereads_models);
}

// Twice: the first reading says which files to watch, and only the second can miss no change.
static td_status read_settings(td_daemon *self, td_settings **out) {
  td_arena arena = {0};
  td_words files = {0};
  td_settings *first = NULL;
  td_status_free(td_settings_read(self->arguments, &arena, &files, &first));
  td_settings_release(first);
  td_watch_files(self->config_watch, &files);
  td_status status = td_settings_read(self->arguments, &arena, &files, out);
  td_arena_release(&arena);
  return status;
}

void td_daemon_reload(td_daemon *self, bool rereads_models) {
  if (self->is_stopping) return;
  td_systemd_reloading(&self->systemd);
  td_settings *settings = NULL;
  td_status_free(self->config_error);
  self->config_error = read_settings(self, &settings);
  if (!self->config_error) self->config_error = check_exposure(self, &settings->config);
  if (!self->config_error) {
    self->has_last_config = false;
    apply(self, settings, rereads_models);
    return;
  }
  td_settings_release(settings);
  td_log(TD_LOG_ERROR, "the config stays as it was: %s", td_status_message(self->config_error));
  if (!td_registry_is_loading(&self->registry)) tell_service_manager(self);
}

void td_daemon_refresh_models(td_daemon *self) {
  td_registry_apply(&self->registry, self->settings, false);
}

// A model that a client has unloaded is not missed.
static bool misses_a_model(const td_registry *registry) {
  for (size_t i = 0; i < registry->count; i++)
    if (!registry->models[i]->serving && !registry->models[i]->is_withdrawn) return true;
  return false;
}

bool td_daemon_is_ready(const td_daemon *self) {
  return !self->is_stopping && !td_gpu_is_lost() && td_registry_is_ready(&self->registry) &&
         !(self->settings->config.strict_readiness && misses_a_model(&self->registry));
}

static void on_config_changed(void *self) { td_daemon_reload(self, false); }

static void on_signal(evutil_socket_t number, short events, void *context) {
  (void)events;
  td_daemon *self = context;
  if (number == SIGHUP) td_daemon_reload(self, true);
  else self->is_stopping = true, self->restarts = false;
}

static void on_gpu_lost(void *context) {
  td_daemon *self = context;
  self->restarts = !self->is_stopping;
  self->is_stopping = true;
}

// Those whose target stays the same keep their version.
static void on_gpu_found(void *context) {
  td_daemon *self = context;
  if (!self->is_stopping) td_registry_apply(&self->registry, self->settings, true);
}

static bool drop_slow_reader(void *context) {
  return td_http_drop_slow_reader(&((td_daemon *)context)->http);
}

static bool evict(void *context) {
  return td_evict(&((td_daemon *)context)->registry) || drop_slow_reader(context);
}

static void note_reply(int fd, const td_request *request, const td_reply *reply, void *context) {
  td_note_reply(&((td_daemon *)context)->refusals, fd, request, reply);
}

static td_status start_server(td_daemon *self) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  self->http = (td_http_server){
      self->base, {&self->engine.limits, td_admit, self, drop_slow_reader}, td_route, note_reply};
  td_refusals_init(&self->refusals, self->base);
  for (size_t i = 0; i < self->systemd.sockets.count; i++)
    TD_TRY(td_http_listen_on(&self->http, self->systemd.sockets.items[i]));
  return TD_OK;
}

// It goes on from where a call with another config has failed.
static td_status start_listening(td_daemon *self, const td_config *config) {
  if (config->socket && !self->http.listeners)
    TD_TRY(td_http_listen_unix(&self->http, config->socket));
  if (config->http && !td_http_listens_on_tcp(&self->http))
    TD_TRY(td_http_listen_tcp(&self->http, config->http));
  return check_exposure(self, config);
}

static td_status start_with_config(td_daemon *self) {
  TD_TRY(read_settings(self, &self->first_settings));
  td_log_set_level(self->first_settings->config.log_level);
  return start_listening(self, &self->first_settings->config);
}

// Whoever starts the daemon by hand would rather be told that the config is broken.
static bool is_unattended(const td_daemon *self, td_arena *arena) {
  return self->systemd.manager.size || self->systemd.sockets.count ||
         td_service_state_folder(arena) || self->arguments->state_folder ||
         getenv(TD_RELAUNCHED_VARIABLE);
}

static td_status restore_last_config(td_daemon *self, td_arena *arena) {
  td_settings_release(self->first_settings);
  self->first_settings = NULL;
  TD_TRY(td_place_open(&self->place, arena, self->arguments, NULL));
  if (!self->place.folder) return td_fail(TD_NOT_FOUND, "nothing is kept");
  TD_TRY(td_last_config_read(arena, self->place.folder, self->arguments, &self->first_settings));
  return start_listening(self, &self->first_settings->config);
}

// Passes the refusal on if there is no way round it.
static td_status start_with_last_config(td_daemon *self, td_arena *arena, td_status refusal) {
  if (!self->arguments->config || !is_unattended(self, arena)) return refusal;
  td_status failure = restore_last_config(self, arena);
  self->has_last_config = !failure;
  td_status_free(failure);
  if (!self->has_last_config) return refusal;
  self->config_error = refusal;
  td_log(TD_LOG_ERROR, "starting with the last good config: %s", td_status_message(refusal));
  return TD_OK;
}

static void open_ledger(td_daemon *self, td_arena *arena, const td_config *config) {
  td_place *place = &self->place;
  td_ledger *ledger = &self->engine.ledger;
  if (!place->folder) ledger->obstacle = td_place_open(place, arena, self->arguments, config);
  if (ledger->obstacle)
    td_log(TD_LOG_WARNING, "no version will survive a restart: %s",
           td_status_message(ledger->obstacle));
  if (!place->folder) return;
  td_ledger_open(ledger, arena, place->folder);
  if (place->is_adopted || !self->arguments->config) td_forget_other_models(ledger, config);
  td_respell_paths(ledger, config);
  td_status failure =
      place->is_new && self->arguments->config ? td_inherit_pushes(ledger, config) : TD_OK;
  td_log_status(TD_LOG_WARNING, failure ? failure : td_place_sign(place));
}

static td_status start(td_daemon *self, td_arena *arena) {
  TD_TRY(td_systemd_start(&self->systemd, arena, self->base));
  self->registry =
      (td_registry){&self->engine, td_watcher_create(self->base), tell_service_manager, self};
  self->config_watch = td_watch_create(self->registry.watcher, on_config_changed, self);
  TD_TRY(start_server(self));
  td_status refusal = start_with_config(self);
  if (refusal) TD_TRY(start_with_last_config(self, arena, refusal));
  const td_config *config = &self->first_settings->config;
  td_log_set_level(config->log_level);
  TD_TRY(td_engine_start(&self->engine, arena, self->base, config));
  self->engine.keeper.evict = evict;
  self->engine.keeper.context = self;
  self->gpus = (td_gpu_recovery){on_gpu_lost, on_gpu_found, self, self->engine.loader,
                                 self->engine.jit.cache.folder};
  TD_TRY(td_gpu_recovery_start(&self->gpus, self->base));
  td_log(TD_LOG_INFO, "CPU: %s (%s), %d threads", td_cpu_detect()->name, td_cpu_detect()->llvm_cpu,
         td_thread_pool_size(self->engine.pool));
  open_ledger(self, arena, config);
  apply(self, td_settings_retain(self->first_settings), false);
  return TD_OK;
}

static void turn_briefly(td_daemon *self) {
  event_base_loopexit(self->base, &(struct timeval){0, 2000});
  event_base_dispatch(self->base);
}

static bool has_work(const td_daemon *self) {
  for (size_t i = 0; i < self->registry.count; i++)
    if (self->registry.models[i]->requests) return true;
  return td_engine_is_busy(&self->engine);
}

static void finish_requests(td_daemon *self) {
  td_log(TD_LOG_INFO, "stopping");
  td_systemd_stopping(&self->systemd);
  td_place_give_notice(&self->place);
  td_http_stop_listening(&self->http);
  // A client that is slow to send or to read, or that waits for the compiler, gets only so long.
  int64_t start = td_now_ns();
  do turn_briefly(self);
  while (td_http_is_busy(&self->http) && td_seconds_since(start) < SECONDS_TO_DELIVER_REPLIES);
  self->engine.jit.cancelled = true;
  while (has_work(self)) turn_briefly(self);
}

static void stop(td_daemon *self) {
  td_http_stop_listening(&self->http);
  td_http_close_connections(&self->http);
  td_registry_release(&self->registry);
  td_watch_destroy(self->config_watch);
  while (td_engine_is_busy(&self->engine)) turn_briefly(self);
  td_engine_stop(&self->engine);
  td_gpu_recovery_stop(&self->gpus);
  td_place_close(&self->place);
  td_watcher_destroy(self->registry.watcher);
  td_regions_unregister(&self->regions, NULL);
  td_refusals_release(&self->refusals);
  td_settings_release(self->settings);
  td_settings_release(self->first_settings);
  td_status_free(self->config_error);
  td_systemd_release(&self->systemd);
}

td_status td_daemon_run(td_arena *arena, const td_arguments *arguments) {
  static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
  td_daemon self = {arguments, .base = event_base_new(), .started_ns = td_now_ns()};
  if (!self.base) return td_fail(TD_SYSTEM, "cannot create the event loop");
  td_log_unattended();
  td_keep_spare_memory();
  td_crashes_start();
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN); // a limit on file size is then just a full disk
  struct event *signals[TD_COUNT(numbers)];
  for (size_t i = 0; i < TD_COUNT(numbers); i++) {
    signals[i] = evsignal_new(self.base, numbers[i], on_signal, &self);
    evsignal_add(signals[i], NULL);
  }

  td_status status = start(&self, arena);
  if (!status) {
    while (!self.is_stopping) event_base_loop(self.base, EVLOOP_ONCE);
    finish_requests(&self);
  }
  bool is_managed = self.systemd.manager.size || self.systemd.sockets.count;
  stop(&self);
  for (size_t i = 0; i < TD_COUNT(signals); i++) event_free(signals[i]);
  event_base_free(self.base);
  if (!self.restarts) return status;
  return is_managed ? td_fail(TD_SYSTEM, "the service manager has to start the daemon again")
                    : td_relaunch(arguments->argv);
}
