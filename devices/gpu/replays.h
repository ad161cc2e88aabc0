// What a driver has built to issue a list of copies and launches in one call: a CUDA graph, or
// Vulkan's command buffers. They are kept for each program and staging memory, and so for each
// workspace. They name the program's functions, and must go before those do.
#pragma once

#include "devices/address_cache.h"
#include "devices/gpu/module.h"

typedef struct {
  td_address_cache by_staging; // of further caches, which have an entry for each list
  size_t most_lists;
  void (*destroy)(void *context, void *built);
  void *context;
} td_replay_cache;

void td_replay_cache_init(td_replay_cache *cache, size_t most_lists,
                          void (*destroy)(void *context, void *built), void *context);
// A zeroed one is allowed.
void td_replay_cache_release(td_replay_cache *cache);
// Of a program without sizes.
size_t td_most_lists(const td_gpu_module *module);

// Calls `play` with what was built for the list. If that is NULL, it is for `play` to set.
td_status td_replay(td_replay_cache *cache, uint64_t staging, td_bytes list,
                    td_status (*play)(void *player, td_bytes list, void **built), void *player);
