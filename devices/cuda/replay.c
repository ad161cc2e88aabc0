#include "devices/cuda/replay.h"

#include <string.h>

#include "base/checked.h"
#include "base/memory.h"

// A copy is its kind, the device's address, the offset in pinned memory and the size. A launch is
// its kind, the td_gpu_launch, the number of arguments, its blocks and the arguments.
enum { UPLOAD, DOWNLOAD, LAUNCH };
enum { COPY_WORDS = 4, FIRST_BLOCKS = 3, LAUNCH_WORDS = FIRST_BLOCKS + TD_GPU_AXES };

static _Atomic uint64_t stagings;

static void note(td_cuda_replay *self, uint64_t word) {
  TD_PUSH(&self->arena, &self->pending, word);
}

void td_replay_launch(td_cuda_replay *replay, const td_gpu_launch *launch, const int64_t *blocks,
                      size_t count) {
  note(replay, LAUNCH);
  note(replay, (uintptr_t)launch);
  note(replay, count);
  for (int i = 0; i < TD_GPU_AXES; i++) note(replay, (uint64_t)blocks[i]);
}

void td_replay_argument(td_cuda_replay *replay, uint64_t address_or_size) {
  note(replay, address_or_size);
}

static td_status issue_launch(td_cuda_replay *self, uint64_t *step) {
  const td_gpu_launch *launch = (const td_gpu_launch *)(uintptr_t)step[1];
  const uint64_t *blocks = step + FIRST_BLOCKS;
  const int64_t *threads = launch->threads;
  self->parameters.count = 0;
  for (size_t i = 0; i < step[2]; i++)
    TD_PUSH(&self->arena, &self->parameters, &step[LAUNCH_WORDS + i]);
  return TD_CUDA(LaunchKernel, launch->function, (unsigned)blocks[0], (unsigned)blocks[1],
                 (unsigned)blocks[2], (unsigned)threads[0], (unsigned)threads[1],
                 (unsigned)threads[2], 0, self->stream, self->parameters.items, NULL);
}

static td_status issue_pending(td_cuda_replay *self) {
  uint64_t *step = self->pending.items, *end = step + self->pending.count;
  for (; step < end; step += *step == LAUNCH ? LAUNCH_WORDS + step[2] : COPY_WORDS) {
    if (*step == LAUNCH) TD_TRY(issue_launch(self, step));
    else if (*step == UPLOAD)
      TD_TRY(TD_CUDA(MemcpyHtoDAsync, step[1], self->pinned + step[2], step[3], self->stream));
    else TD_TRY(TD_CUDA(MemcpyDtoHAsync, self->pinned + step[2], step[1], step[3], self->stream));
  }
  return TD_OK;
}

static td_status instantiate(CUgraph graph, CUgraphExec *out) {
  return td_cu.GraphInstantiateWithFlags ? TD_CUDA(GraphInstantiateWithFlags, out, graph, 0)
                                         : TD_CUDA(GraphInstantiate, out, graph, NULL, NULL, 0);
}

// The relaxed mode lets other threads load and unload their programs meanwhile.
static td_status capture(td_cuda_replay *self, CUgraphExec *out) {
  CUgraph graph = NULL;
  TD_TRY(TD_CUDA(StreamBeginCapture, self->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  td_status status = issue_pending(self), ended = TD_CUDA(StreamEndCapture, self->stream, &graph);
  if (status) td_status_free(ended);
  else status = ended ? ended : instantiate(graph, out);
  if (graph) td_cu.GraphDestroy(graph);
  return status;
}

static void destroy_graph(void *context, void *graph) {
  (void)context;
  td_cu.GraphExecDestroy(graph);
}

void td_cuda_graphs_init(td_replay_cache *graphs, const td_gpu_module *module) {
  td_replay_cache_init(graphs, td_most_lists(module), destroy_graph, NULL);
}

static td_status launch_graph(void *replay, td_bytes list, void **graph) {
  (void)list;
  td_cuda_replay *self = replay;
  if (!*graph) {
    CUgraphExec captured = NULL;
    TD_TRY(capture(self, &captured));
    *graph = captured;
  }
  TD_TRY(TD_CUDA(GraphLaunch, *graph, self->stream));
  return TD_CUDA(StreamSynchronize, self->stream);
}

// It waits even after a failure, since earlier steps may still use the pinned memory.
static td_status run_without_graph(td_cuda_replay *self) {
  td_status status = issue_pending(self), waited = TD_CUDA(StreamSynchronize, self->stream);
  if (status) td_status_free(waited);
  return status ? status : waited;
}

static td_status run_as_graph(td_cuda_replay *replay) {
  if (!replay->staging) replay->staging = ++stagings;
  td_bytes list = {(const uint8_t *)replay->pending.items,
                   replay->pending.count * sizeof(uint64_t)};
  return td_replay(replay->graphs, replay->staging, list, launch_graph, replay);
}

td_status td_replay_finish(td_cuda_replay *replay) {
  if (!replay->pending.count) return TD_OK;
  td_status status = replay->graphs ? run_as_graph(replay) : run_without_graph(replay);
  td_replay_discard(replay);
  return status;
}

void td_replay_discard(td_cuda_replay *replay) { replay->pending.count = replay->pinned_used = 0; }

static void drop_pinned_memory(td_cuda_replay *self) {
  if (self->pinned) td_cu.MemFreeHost(self->pinned);
  self->pinned = NULL;
  self->pinned_bytes = 0;
  self->staging = 0;
}

static td_status note_copy(td_cuda_replay *self, int kind, CUdeviceptr address, size_t bytes,
                           void **staging) {
  size_t room = (size_t)td_round_up((int64_t)bytes, TD_ALIGNMENT),
         needed = self->pinned_used + room;
  if (needed > self->pinned_bytes) { // only in the first runs
    void *larger;
    TD_TRY(td_replay_finish(self));
    drop_pinned_memory(self);
    TD_TRY(TD_CUDA(MemAllocHost, &larger, 2 * needed));
    self->pinned = larger;
    self->pinned_bytes = 2 * needed;
  }
  const uint64_t words[COPY_WORDS] = {(uint64_t)kind, address, self->pinned_used, bytes};
  for (size_t i = 0; i < COPY_WORDS; i++) note(self, words[i]);
  *staging = self->pinned + self->pinned_used;
  self->pinned_used += room;
  return TD_OK;
}

td_status td_replay_upload(td_cuda_replay *replay, CUdeviceptr to, const void *from, size_t bytes) {
  void *staging;
  TD_TRY(note_copy(replay, UPLOAD, to, bytes, &staging));
  memcpy(staging, from, bytes);
  return TD_OK;
}

td_status td_replay_download(td_cuda_replay *replay, void *to, CUdeviceptr from, size_t bytes) {
  void *staging;
  TD_TRY(note_copy(replay, DOWNLOAD, from, bytes, &staging));
  TD_TRY(td_replay_finish(replay));
  memcpy(to, staging, bytes);
  return TD_OK;
}

void td_replay_release(td_cuda_replay *replay) {
  drop_pinned_memory(replay);
  td_arena_release(&replay->arena);
}
