// For the target "auto": whether a model is faster on the GPU or on the CPU. The compiler times
// both with the model's first program, and the winner gets them all, since they share weights and
// state.
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "base/tensor.h"
#include "jit/cache.h"

typedef struct {
  int64_t gpu_ns, cpu_ns; // of a run; 0 if there has been no race
} td_race_times;

// Any thread may use it, once its settings are made.
typedef struct {
  const char *gpu;           // the kind of its target
  int threads;               // of the CPU
  TD_LIST(td_tensor) shapes; // of inputs to time a general program with; the others get likely ones
  _Atomic int64_t gpu_ns, cpu_ns;
} td_race;

// These two take NULL, for a model whose device is not chosen by a race.
td_race_times td_race_result(const td_race *race);
bool td_cpu_has_won(const td_race *race);
// The first result stays. Returns whether it is this one.
bool td_decide_race(td_race *race, td_race_times times);

// As members of an object. Reading gives zeros unless both are there.
void td_race_times_add(cJSON *object, td_race_times times);
td_race_times td_race_times_in(const cJSON *object);
td_race_times td_recall_race(const td_cache *cache, td_digest key);
void td_keep_race(const td_cache *cache, td_digest key, td_race_times times);
