#include "daemon/models/engine.h"

#include "base/memory.h"
#include "devices/cpu/detect.h"

// Work that takes turns keeps its thread while it waits for the next.
enum { MOST_TURN_TAKERS = 64, MOST_LOADERS = 4 };

td_status td_engine_start(td_engine *self, td_arena *arena, struct event_base *base,
                          const td_config *config) {
  *self = (td_engine){
      base, .codec_lane = {PTHREAD_MUTEX_INITIALIZER},
      .ledger = {.store.lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER}};
  td_jit_init(&self->jit, arena,
              config->cache_folder ? td_arena_strdup(arena, config->cache_folder) : NULL);
  self->jit.compile_seconds = config->limits.compile_seconds;
  TD_TRY(td_janitor_start(&self->janitor, base));
  TD_TRY(td_thread_pool_create(config->threads ? (int)config->threads : td_cpu_detect()->threads,
                               &self->pool));
  TD_TRY(td_worker_create(base, "executor", MOST_TURN_TAKERS, &self->executor));
  td_watchdog_init(&self->watchdog, base, self->executor, &self->limits.run_seconds);
  TD_TRY(td_worker_create(base, "codec", MOST_TURN_TAKERS, &self->codec));
  TD_TRY(td_worker_create(base, "compiler", (int)config->limits.compile_jobs, &self->compiler));
  TD_TRY(td_worker_create(base, "loader", MOST_LOADERS, &self->loader));
  TD_TRY(td_worker_create(base, "ledger", 1, &self->ledger.writer));
  td_trimmer_start(&self->trimmer, base, &self->janitor, &self->jit.devices);
  TD_TRY(td_keeper_start(&self->keeper, base, &self->janitor, &self->jit.devices.cpu.workspaces));
  td_engine_configure(self, config);
  return TD_OK;
}

void td_engine_configure(td_engine *self, const td_config *config) {
  self->limits = config->limits;
  self->cache_bytes = config->cache_bytes;
  td_keeper_set_limit(&self->keeper, config->limits.memory_bytes);
}

bool td_engine_is_busy(const td_engine *self) {
  const td_worker *workers[] = {self->executor, self->codec,         self->compiler,
                                self->loader,   self->ledger.writer, self->janitor.worker};
  for (size_t i = 0; i < TD_COUNT(workers); i++)
    if (workers[i] && td_worker_pending(workers[i])) return true;
  return false;
}

void td_engine_stop(td_engine *self) {
  td_worker *workers[] = {self->executor, self->codec, self->compiler, self->loader,
                          self->ledger.writer};
  for (size_t i = 0; i < TD_COUNT(workers); i++) td_worker_destroy(workers[i]);
  td_watchdog_release(&self->watchdog);
  td_trimmer_stop(&self->trimmer);
  td_janitor_stop(&self->janitor);
  td_ledger_close(&self->ledger);
  td_thread_pool_destroy(self->pool);
  td_keeper_stop(&self->keeper);
}

void td_engine_execute(td_engine *self, td_work *work) {
  td_worker_submit(self->executor, work);
  td_watchdog_wake(&self->watchdog);
}

static void trim(void *context) {
  td_engine *self = context;
  td_cache_trim(&self->jit.cache, self->trim_to_bytes);
}

static void after_trimming(void *context) {
  td_engine *self = context;
  self->is_trimming = false;
  td_janitor_sweep(&self->janitor); // what the compile or the load has freed
  if (self->needs_trim) td_engine_trim_cache(self);
}

void td_engine_trim_cache(td_engine *self) {
  if ((self->needs_trim = self->is_trimming)) return;
  self->is_trimming = true;
  self->trim_to_bytes = self->cache_bytes;
  self->trim = (td_work){trim, after_trimming, self};
  td_worker_submit(self->loader, &self->trim);
}
