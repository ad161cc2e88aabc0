// From a model's files to a program: out of the cache if possible, and otherwise through tensorc.
// These calls block, and any thread may make them.
#pragma once

#include <stdatomic.h>

#include "graph-runtime/program.h"
#include "jit/cache.h"
#include "jit/pictures.h"
#include "jit/race.h"
#include "jit/weight_store.h"

typedef struct {
  td_cache cache;
  const char *compiler; // the path of tensorc
  double compile_seconds;
  uint64_t compile_memory_bytes;
  td_weight_store weights;
  td_device_set devices;
  atomic_bool cancelled;
  _Atomic uint64_t kernels_compiled;
} td_jit;

// Finds tensorc beside this program, and sets the default limits.
void td_jit_init(td_jit *jit, td_arena *arena, const char *cache_folder);

// A model as its files were when it was opened.
typedef struct {
  td_source source;
  const char *target;
  td_description description;
  const char *fallback_target; // the CPU, if it may take over from a GPU that fails
  const char *stand_in_target; // the CPU, if it may run the general program in a device's place
  td_race *race;  // if the faster of a GPU and that CPU is to run it; its opener sets the threads
  bool needs_gpu; // its target is one, and it may not fall back
  bool shares_weights; // programs for fixed shapes must pack weights as the general one does
} td_jit_model;

// If it fails for want of a file that the model names, the description lists that file.
td_status td_jit_open(td_jit *jit, td_arena *arena, const td_source *source, const char *target,
                      td_jit_model *out);
// The same model with an image and a task around it. It shares the memory of `model`.
td_status td_jit_open_pictures(td_jit *jit, td_arena *arena, const td_jit_model *model,
                               const td_picture_config *settings, td_jit_model *out);
// That of its programs from now on, unless the device fails.
const char *td_jit_target(const td_jit_model *model);
// The model's program for a signature, which is the general one or else fixes every shape. That the
// model has no general program is TD_UNSUPPORTED. Fails if the files have changed and the result is
// not cached. The program shares weights and devices through `jit`, and so must be freed before it.
td_status td_jit_load(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                      td_program **out);
// The same if it takes no compiler. Otherwise `out` is NULL.
td_status td_jit_recall(td_jit *jit, const td_jit_model *model, const td_tensor *signature,
                        td_program **out);
// Whether the load was cancelled, its files changed, memory was short or the compiler was killed.
bool td_is_passing_failure(td_status failure);
enum { TD_MAX_DECIDING_ELEMENTS = 4096 };
// Fails if an input has too many values for them to be compiled in.
td_status td_check_deciding_input(const td_tensor *input);
