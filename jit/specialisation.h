// A compiled program is kept as a thin bundle, which only names its large weights. Each of those is
// in the weight store while a program uses it, and on a shelf of the cache.
#pragma once

#include "jit/bundle_program.h"
#include "jit/cache.h"

typedef struct {
  const td_cache *cache;
  td_digest key;
  td_weight_hold hold; // for weights on their way to the program; the caller releases it
  td_program_options options;
} td_specialisation;

// Leaves `out` alone if the bundle or one of its weights is not to be had.
td_status td_recall_specialisation(td_specialisation *specialisation, td_program **out);
// Takes over `arena`, which holds what the compiler wrote. That may leave out held weights.
td_status td_keep_specialisation(td_specialisation *specialisation, td_arena *arena, td_bytes file,
                                 td_program **out);
