// Compiled things on disk, keyed by content. The cache is only ever a shortcut: an entry that is
// missing or damaged is a miss, and one that cannot be stored is compiled again next time.
#pragma once

#include "base/arena.h"
#include "base/digest.h"
#include "base/reader.h"

typedef enum {
  TD_CACHE_KERNELS,
  TD_CACHE_BUNDLES,
  TD_CACHE_DESCRIPTIONS,
  TD_CACHE_WEIGHTS,
  TD_CACHE_VERDICTS,
} td_cache_shelf;

typedef struct {
  const char *folder; // NULL keeps nothing
} td_cache;

// A hit is aligned to TD_ALIGNMENT.
bool td_cache_get(const td_cache *cache, td_arena *arena, td_cache_shelf shelf, td_digest key,
                  td_bytes *out);
// The same, for an entry that may be large: a lack of memory is a failure, and not a miss.
td_status td_cache_look_up(const td_cache *cache, td_arena *arena, td_cache_shelf shelf,
                           td_digest key, bool *is_found, td_bytes *out);
td_status td_cache_put(const td_cache *cache, td_cache_shelf shelf, td_digest key,
                       td_bytes contents);
// Removes the entries that were used longest ago until the rest fit, and whatever a writer that was
// killed left behind. Other processes may be using the cache meanwhile.
void td_cache_trim(const td_cache *cache, int64_t max_bytes);
