// One loaded version of a model: its interface, its general program, and its programs for fixed
// shapes. Once it serves, it belongs to the event loop.
#pragma once

#include "daemon/interface/interface.h"
#include "daemon/models/contest.h"
#include "daemon/models/engine.h"
#include "daemon/models/history.h"
#include "daemon/waiters.h"

// The model compiled for one signature.
typedef struct td_variant {
  struct td_variant *next;
  struct td_version *version;
  td_arena arena;
  td_tensor *inputs;   // its signature
  size_t freedom;      // td_freedom_of that
  bool is_configured;  // and so never evicted
  bool is_background;  // it only improves on the general program, so no request needs it
  bool is_rejected;    // it takes no more requests, and goes with its last claim
  td_contest *contest; // until it has been timed against the general program
  bool shares_weights;
  bool is_step; // of a decoder
  size_t claims;
  td_program *program; // NULL until it is compiled, and while it is unloaded
  td_waiters waiters;  // each finds either `program` or `failure`
  td_status failure;
  int64_t run_ns; // how long the last request took; 0 before the first
  int64_t claimed_ns;

  bool has_compiled;
  td_worker *worker; // that is making its program: first the loader, and then the compiler
  td_work work;
  atomic_bool is_compiling; // and so it holds the model's weights, even once that is unloaded
  td_attempt for_requests, for_loads; // to wait on, once that compile is called off
  td_program *compiled;               // these two belong to that worker
  td_status result;
} td_variant;

typedef struct td_version {
  td_arena arena;
  size_t references;
  td_engine *engine;
  const char *name, *crash_record;
  int64_t number;
  td_file_digests held; // in the store
  size_t copied_bytes;  // of those, in memory
  td_digest snapshot;   // of its entry and of those files
  td_digest contents;   // of that, and of whatever else decides its programs
  td_status warning;    // why it cannot take its predecessor's requests
  td_jit_model model;
  td_interface interface;
  td_variant *variants;        // the most recently used first
  td_variant *general;         // one of them, or NULL
  td_status obstacle;          // why it has none, though its inputs leave something free
  td_status broken_assumption; // the last one
  td_status device_failure;    // why the CPU goes on standing in, for the last shape that failed
  td_history history;
  struct event *specialising_timer;
  int64_t begun_in_background;
  uint64_t specialised, evicted;
  bool is_retired;
  // See picture_version.h. A reference to that version is one to its owner.
  struct td_version *pictures, *owner;
} td_version;

// Whether the load left it to be compiled in the background, which has not been done yet.
static inline bool td_is_deferred(const td_variant *variant) {
  return variant->is_background && variant->is_configured;
}

// Whether its general program is the CPU's, in the place of a device that needs fixed shapes. A CPU
// that has turned out faster has the place by right.
static inline bool td_cpu_stands_in(const td_version *version) {
  return version->general && version->general->program && version->general->program->stands_in &&
         !td_cpu_has_won(version->model.race);
}

td_version *td_version_create(td_engine *engine, const char *name);
td_version *td_version_retain(td_version *version);
void td_version_release(td_version *version);
static inline td_version *td_whole_version(td_version *version) {
  return version->owner ? version->owner : version;
}
td_status td_check_takes_pictures(const td_version *version);
// Fails unless `wanted` is NULL or this version's number.
td_status td_check_version(const td_version *version, const char *wanted);

// `inputs` are in the model's order, and only the data of those that decide shapes counts.
td_variant *td_version_find_variant(const td_version *version, const td_tensor *inputs);
// Finds it or adds it, as one that requests wait for. Claim it or compile it next.
td_variant *td_version_variant_for(td_version *version, const td_tensor *inputs);
// From now on each shape is compiled on first use.
void td_version_go_without_general(td_version *version, td_status reason);

// Makes it the most recently used.
void td_variant_touch(td_variant *variant);
// Without claims, it goes if it is of no use. So do those beyond limits.max_specialisations.
void td_variant_review(td_variant *variant);
// For a specialisation that is not worth having, now or later.
void td_variant_reject(td_variant *variant);
// Frees the programs that are not in use. They come back, from the cache, when they are claimed.
void td_version_unload(td_version *version);
void td_variant_unload(td_variant *variant);
// Of the programs that are loaded, with their weights.
size_t td_version_bytes(const td_version *version);

// The variant that was used last and has a program, or NULL.
const td_variant *td_version_latest(const td_version *version);
size_t td_version_program_count(const td_version *version);
