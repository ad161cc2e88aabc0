// A run is the same list of copies and launches every time. They are only noted until a result is
// needed. Then the list goes to the GPU in one call, as a CUDA graph that was captured when that
// list was first seen. Copies pass through pinned memory, at addresses that also repeat.
#pragma once

#include "devices/cuda/api.h"
#include "devices/gpu/replays.h"

void td_cuda_graphs_init(td_replay_cache *graphs, const td_gpu_module *module);

// Start one as {stream}. Its context must be current in all of these calls.
typedef struct {
  CUstream stream;
  // Of the program that is running. One with sizes has none, since its lists seldom repeat.
  td_replay_cache *graphs;
  td_arena arena;
  TD_LIST(uint64_t) pending;
  TD_LIST(void *) parameters; // of the launch that is being captured
  char *pinned;
  size_t pinned_bytes, pinned_used;
  uint64_t staging; // stands for this pinned memory; unlike its address, it never comes again
} td_cuda_replay;

// Must be followed by `count` calls of td_replay_argument.
void td_replay_launch(td_cuda_replay *replay, const td_gpu_launch *launch, const int64_t *blocks,
                      size_t count);
void td_replay_argument(td_cuda_replay *replay, uint64_t address_or_size);
td_status td_replay_upload(td_cuda_replay *replay, CUdeviceptr to, const void *from, size_t bytes);
// These two run what is pending, and wait for it.
td_status td_replay_download(td_cuda_replay *replay, void *to, CUdeviceptr from, size_t bytes);
td_status td_replay_finish(td_cuda_replay *replay);
// Forgets what is pending. It needs no context.
void td_replay_discard(td_cuda_replay *replay);
void td_replay_release(td_cuda_replay *replay);
