// Any thread may call, so every entry makes the context current first.
#include "devices/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "devices/cuda/replay.h"
#include "devices/gpu/machine.h"
#include "devices/gpu/module.h"

enum { MAX_LOG_BYTES = 2000 };

typedef struct {
  const td_gpu *gpu;
  CUcontext context;
  CUstream uploads; // of weights
} cuda_device;

typedef struct {
  td_gpu_module code;
  const cuda_device *device;
  bool takes_binaries;
  CUmodule loaded;
  td_bytes binary; // if it was built here
  td_replay_cache graphs;
} cuda_module;

typedef struct {
  const cuda_device *device;
  td_cuda_replay replay;
} cuda_queue;

static td_status enter(const cuda_device *device) {
  return TD_CUDA(CtxSetCurrent, device->context);
}

static td_status create_stream(const cuda_device *device, CUstream *out) {
  TD_TRY(enter(device));
  return TD_CUDA(StreamCreate, out, CU_STREAM_NON_BLOCKING);
}

static td_status identify(td_arena *arena, const td_target *target,
                          const td_device_settings *settings, const char **out) {
  (void)settings;
  return td_gpu_identify(&td_cuda_inventory, arena, target, out);
}

static td_status open_device(const td_target *target, const td_device_settings *settings,
                             void **out) {
  (void)settings;
  cuda_device self = {0};
  TD_TRY(td_choose_gpu(&td_cuda_inventory, target, &self.gpu));
  TD_TRY(td_cuda_context(self.gpu, &self.context));
  TD_TRY(create_stream(&self, &self.uploads));
  *(cuda_device *)(*out = td_alloc(sizeof self)) = self;
  return TD_OK;
}

static void close_device(void *device) {
  cuda_device *self = device;
  td_status_free(enter(self));
  td_cu.StreamDestroy(self->uploads);
  free(self);
}

// An allocation is a pointer to its address, which may be wider than the host's pointers.
static CUdeviceptr address_of(const void *memory, size_t offset) {
  return *(const CUdeviceptr *)memory + offset;
}

static td_status upload(const cuda_device *self, CUdeviceptr to, const void *from, size_t bytes) {
  TD_TRY(TD_CUDA(MemcpyHtoDAsync, to, from, bytes, self->uploads));
  return TD_CUDA(StreamSynchronize, self->uploads);
}

static td_status allocate(void *device, size_t bytes, const void *contents, void **out) {
  CUdeviceptr address;
  TD_TRY(enter(device));
  TD_TRY(TD_CUDA(MemAlloc, &address, bytes ? bytes : 1));
  td_status status = contents && bytes ? upload(device, address, contents, bytes) : TD_OK;
  if (status) td_cu.MemFree(address);
  else *(CUdeviceptr *)(*out = td_alloc(sizeof address)) = address;
  return status;
}

static void release(void *device, void *memory) {
  td_status_free(enter(device));
  td_cu.MemFree(address_of(memory, 0));
  free(memory);
}

static td_status open_module(void *device, const td_target *target, void **out) {
  cuda_module *self = *out = td_alloc(sizeof *self);
  self->device = device;
  self->takes_binaries = td_target_names_gpu(target, self->device->gpu);
  return TD_OK;
}

static void close_module(void *module) {
  cuda_module *self = module;
  td_status_free(enter(self->device));
  td_replay_cache_release(&self->graphs);
  if (self->loaded) td_cu.ModuleUnload(self->loaded);
  td_gpu_module_release(&self->code);
  free(self);
}

static td_status link_ptx(cuda_module *self, CUlinkState linker) {
  const char *ptx = td_gpu_module_source(&self->code);
  void *binary;
  size_t size;
  TD_TRY(TD_CUDA(LinkAddData, linker, CU_JIT_INPUT_PTX, (void *)ptx, strlen(ptx) + 1, "model", 0,
                 NULL, NULL));
  TD_TRY(TD_CUDA(LinkComplete, linker, &binary, &size));
  self->binary = (td_bytes){td_arena_copy(&self->code.arena, binary, size), size};
  return TD_OK;
}

// Through the driver's linker, which unlike its loader hands the machine code back.
static td_status compile_source(cuda_module *self) {
  char log[MAX_LOG_BYTES] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  CUlinkState linker;
  TD_TRY(TD_CUDA(LinkCreate, TD_COUNT(options), options, values, &linker));
  td_status status = link_ptx(self, linker);
  td_cu.LinkDestroy(linker);
  TD_TRY(td_context(status, "the driver cannot build the kernels: %s", log));
  return TD_CUDA(ModuleLoadData, &self->loaded, self->binary.data);
}

static td_status link_module(void *module, td_bytes binary, size_t *scratch_bytes) {
  cuda_module *self = module;
  TD_TRY(enter(self->device));
  if (!binary.size || !self->takes_binaries || td_cu.ModuleLoadData(&self->loaded, binary.data)) {
    self->loaded = NULL;
    TD_TRY(compile_source(self));
  }
  for (size_t i = 0; i < self->code.kernels.count; i++) {
    td_gpu_code *kernel = self->code.kernels.items[i];
    for (size_t j = 0; j < kernel->launches.count; j++) {
      td_gpu_launch *launch = &kernel->launches.items[j];
      TD_TRY(TD_CUDA(ModuleGetFunction, &launch->function, self->loaded, launch->name));
    }
  }
  td_cuda_graphs_init(&self->graphs, &self->code);
  *scratch_bytes = self->code.scratch_bytes;
  return TD_OK;
}

static td_status save_module(void *module, td_arena *arena, td_bytes *out) {
  td_bytes binary = ((cuda_module *)module)->binary;
  *out = (td_bytes){td_arena_copy(arena, binary.data, binary.size), binary.size};
  return TD_OK;
}

static td_status open_queue(void *device, void **out) {
  cuda_queue self = {device};
  TD_TRY(create_stream(device, &self.replay.stream));
  *(cuda_queue *)(*out = td_alloc(sizeof self)) = self;
  return TD_OK;
}

static void close_queue(void *queue) {
  cuda_queue *self = queue;
  td_status_free(enter(self->device));
  td_replay_release(&self->replay);
  td_cu.StreamDestroy(self->replay.stream);
  free(self);
}

static void begin_run(void *queue, void *module) {
  cuda_module *program = module;
  ((cuda_queue *)queue)->replay.graphs = program->code.has_sizes ? NULL : &program->graphs;
}

static void end_run(void *queue) { td_replay_discard(&((cuda_queue *)queue)->replay); }

static td_status write_memory(void *queue, void *memory, size_t offset, const void *from,
                              size_t bytes) {
  cuda_queue *self = queue;
  if (!bytes) return TD_OK;
  TD_TRY(enter(self->device));
  return td_replay_upload(&self->replay, address_of(memory, offset), from, bytes);
}

static td_status read_memory(void *queue, void *memory, size_t offset, void *to, size_t bytes) {
  cuda_queue *self = queue;
  if (!bytes) return TD_OK;
  TD_TRY(enter(self->device));
  return td_replay_download(&self->replay, to, address_of(memory, offset), bytes);
}

static td_status launch_kernel(void *queue, void *code, const td_launch *call) {
  cuda_queue *self = queue;
  const td_gpu_code *kernel = code;
  TD_TRY(td_gpu_check_arguments(kernel, call, TD_GPU_GRID_SIDE));
  for (size_t i = 0; i < kernel->launches.count; i++) {
    int64_t blocks[TD_GPU_AXES];
    if (!td_gpu_blocks(&kernel->launches.items[i], call, blocks)) continue;
    td_replay_launch(&self->replay, &kernel->launches.items[i], blocks,
                     call->count + 1 + (size_t)kernel->size_arguments);
    for (size_t j = 0; j < call->count; j++)
      td_replay_argument(&self->replay, address_of(call->args[j], call->offsets[j]));
    td_replay_argument(&self->replay, address_of(call->scratch, call->scratch_offset));
    for (int64_t j = 0; j < kernel->size_arguments; j++)
      td_replay_argument(&self->replay, (uint64_t)call->sizes[j]);
  }
  return TD_OK;
}

static td_status wait_for_stream(void *queue) {
  cuda_queue *self = queue;
  TD_TRY(enter(self->device));
  return td_replay_finish(&self->replay);
}

static td_status adapt_target(td_arena *arena, const char *text, const td_device_settings *settings,
                              td_target *target) {
  (void)settings;
  return td_gpu_adapt_target(&td_cuda_inventory, arena, text, target);
}

static void describe(const td_device_settings *settings, cJSON *devices) {
  td_gpu_describe(&td_cuda_inventory, settings, devices);
}

const td_driver td_cuda_driver = {"cuda",
                                  .open = open_device,
                                  .close = close_device,
                                  .load = td_gpu_module_add,
                                  .launch = launch_kernel,
                                  .wait = wait_for_stream,
                                  .alloc = allocate,
                                  .free = release,
                                  .write = write_memory,
                                  .read = read_memory,
                                  .identify = identify,
                                  .open_module = open_module,
                                  .close_module = close_module,
                                  .open_queue = open_queue,
                                  .close_queue = close_queue,
                                  .begin_run = begin_run,
                                  .end_run = end_run,
                                  .adapt_target = adapt_target,
                                  .describe = describe,
                                  .link = link_module,
                                  .save = save_module};
