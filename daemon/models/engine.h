// What all models share: the compiler, the threads, the memory and the limits.
#pragma once

#include "config/config.h"
#include "daemon/memory/keeper.h"
#include "daemon/memory/trimmer.h"
#include "daemon/rivals.h"
#include "daemon/state/ledger.h"
#include "daemon/watchdog.h"
#include "graph-runtime/run.h"
#include "jit/jit.h"

typedef struct {
  struct event_base *base;
  td_jit jit;
  td_thread_pool *pool;
  td_worker *executor; // runs models, which take turns on their devices' lanes
  td_worker *codec;    // reads and writes large bodies, which take turns on `codec_lane`
  td_worker *compiler; // loads versions, and waits for tensorc
  td_worker *loader;   // brings programs back from the cache, and so waits for no compiler
  td_lane codec_lane;
  td_usage modelless_codec_usage;
  td_watchdog watchdog;

  td_ledger ledger; // keeps nothing until it is opened
  td_janitor janitor;
  td_keeper keeper;
  td_trimmer trimmer;
  td_rivals requests, loads; // for memory

  // These two follow the config, so only the event loop reads them.
  td_limits limits;
  int64_t cache_bytes;

  uint64_t compile_waits; // requests that waited for the compiler
  int64_t last_run_ns;    // when the last run ended

  td_work trim;
  int64_t trim_to_bytes;
  bool is_trimming, needs_trim;
} td_engine;

// The compiler takes a new version before a new shape, and that before one that nobody waits for.
enum { TD_RANK_LOAD, TD_RANK_SPECIALISE, TD_RANK_BACKGROUND };

td_status td_engine_start(td_engine *engine, td_arena *arena, struct event_base *base,
                          const td_config *config);
void td_engine_configure(td_engine *engine, const td_config *config);
bool td_engine_is_busy(const td_engine *engine);
// It must not be busy.
void td_engine_stop(td_engine *engine);

// A low max_tensor, which suits a model's inputs and outputs, must leave room for what lies
// between.
static inline td_run_limits td_run_limits_of(const td_limits *limits) {
  return (td_run_limits){limits->tensor_bytes, limits->iterations, .foreseen_bytes = 1 << 30};
}

// Submits work to the executor, under limits.run_timeout.
void td_engine_execute(td_engine *engine, td_work *work);
void td_engine_trim_cache(td_engine *engine);
