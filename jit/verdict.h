// What came of compiling a model's general program. The cache keeps it, so that a restart does not
// pay again for a compile that must fail.
#pragma once

#include "jit/cache.h"

typedef struct {
  const char *refusal; // why the model has no such program, or NULL
  double seconds;      // that the compile took
} td_verdict;

// `key` is the program's. A verdict that is not there is zeroed.
td_verdict td_recall_verdict(const td_cache *cache, td_arena *arena, td_digest key);
void td_keep_verdict(const td_cache *cache, td_digest key, const td_verdict *verdict);
