// One run of tensorc: what it was asked for, and what it has made so far.
#pragma once

#include "compiler/driver/host.h"
#include "compiler/frontends/frontend.h"
#include "compiler/graph/passes/pipeline.h"
#include "jit/race.h"

typedef struct {
  td_source source;
  const char *output, *target, *emit, *cache_folder, *described_target;
  const char *config, *configured_model;
  const char *added_pictures; // as the source's, for one more program beside the model's own
  td_words labels;            // for that program
  const char *records_folder; // that --tune adds to
  const char *samples;        // the folder that --quantize calibrates on
  td_words kept_in_float;
  const char *program; // the only one of a decoder's to compile
  double tune_seconds;
  int race_threads; // of the CPU that a GPU is timed against; 0 for no race
  td_words shapes, values, held_weights, race_shapes;
  bool describe, check, list_passes, for_cache, json, only_general, omits_general;
} td_settings;

typedef struct {
  td_arena arena;
  td_settings settings;
  td_pass_options passes;
  td_import import;
  const td_tensor *inputs; // the signature that `graph` was traced for
  td_graph graph;
  td_target target;
  td_kernel_cache kernels;
  td_host host;
  td_race_times race;
  td_text printed; // for standard output
} td_compilation;

// Reads the model, once the settings and the target are there.
td_status td_compilation_open(td_compilation *self);
// From now on it is of the model's program for pictures. Opening does this if the source says so.
td_status td_compilation_wrap(td_compilation *self, const char *pictures);
// A compilation has one graph. This opens another of the same model, which must be released even
// if that fails, and before `self` is.
td_status td_compilation_branch(const td_compilation *self, td_compilation *out);
td_status td_compilation_trace(td_compilation *self, const td_tensor *inputs);
size_t td_kernels_compiled(const td_compilation *self);
void td_compilation_release(td_compilation *self);
