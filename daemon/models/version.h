// One loaded version of a model: its interface, and a program for each set of input shapes that it
// has met. Once it serves, it belongs to the event loop.
#pragma once

#include "daemon/models/engine.h"
#include "daemon/models/interface.h"
#include "daemon/waiters.h"

// The model specialised for one set of shapes, and of the values that decide shapes.
typedef struct td_variant {
  struct td_variant *next;
  struct td_version *version;
  td_arena arena;
  td_tensor *inputs;  // with data only where it decides shapes
  bool is_configured; // and so never evicted
  size_t claims;
  td_program *program; // NULL until it is compiled, and while it is unloaded
  td_waiters waiters;  // each finds either `program` or `failure`
  td_status failure;
  int64_t run_ns; // how long the last request took; 0 before the first
  int64_t claimed_ns;

  bool has_compiled;
  td_worker *worker; // that is making its program: first the loader, and then the compiler
  td_work work;
  td_program *compiled; // these two belong to that worker
  td_status result;
} td_variant;

typedef struct td_version {
  td_arena arena;
  size_t references;
  td_engine *engine;
  const char *name, *crash_record;
  int64_t number;
  td_digest contents; // of its settings and of all its files
  td_jit_model model;
  td_interface interface;
  td_variant *variants; // the most recently used first
  uint64_t specialised, evicted;
  bool is_retired;
} td_version;

td_version *td_version_create(td_engine *engine, const char *name);
td_version *td_version_retain(td_version *version);
void td_version_release(td_version *version);
// Releases one that will take no new requests, and ends the compiles that nobody waits for.
void td_version_retire(td_version *version);
// Fails unless `wanted` is NULL or this version's number.
td_status td_check_version(const td_version *version, const char *wanted);

// `inputs` are in the model's order. These two are for the thread that is loading the version.
td_status td_version_compile_now(td_version *version, const td_tensor *inputs, bool is_configured);
td_variant *td_version_find_variant(const td_version *version, const td_tensor *inputs);

// The variant stays until td_variant_unclaim. If it has no program yet, wait among its waiters: one
// compilation serves them all.
td_variant *td_version_claim(td_version *version, const td_tensor *inputs);
void td_variant_unclaim(td_variant *variant);
// Frees the programs that are not in use. They come back, from the cache, when they are claimed.
void td_version_unload(td_version *version);
void td_variant_unload(td_variant *variant);
// Of the programs that are loaded, with their weights.
size_t td_version_bytes(const td_version *version);

// The variant that was used last and has a program, or NULL.
const td_variant *td_version_latest(const td_version *version);
size_t td_version_program_count(const td_version *version);
// Copies the variant's inputs, with zeros for the data that it does not have.
td_status td_variant_sample_inputs(td_arena *arena, const td_variant *variant, td_tensor **out);
