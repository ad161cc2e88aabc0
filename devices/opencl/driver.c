// A tensor is passed as a buffer and an offset, because sub-buffers need a coarser alignment than
// the memory plan gives.
#include "devices/opencl/driver.h"

#include <stdlib.h>

#include "base/memory.h"
#include "devices/gpu/module.h"
#include "devices/gpu/signals.h"
#include "devices/opencl/api.h"

enum { MAX_LOG_BYTES = 2000 };

typedef struct {
  const td_gpu *gpu;
  cl_device_id id;
  cl_context context;
  cl_command_queue uploads; // of weights
} opencl_device;

typedef struct {
  td_gpu_module code;
  const opencl_device *device;
  bool takes_binaries;
  cl_program program;
  pthread_mutex_t lock; // a kernel's arguments are part of it, from when they are set to its launch
} opencl_module;

typedef struct {
  cl_command_queue commands;
  opencl_module *module; // of the program that is running
  bool is_busy;
} opencl_queue;

static td_status create_queue(const opencl_device *device, cl_command_queue *out) {
  cl_int code;
  *out = td_cl.CreateCommandQueue(device->context, device->id, 0, &code);
  return td_opencl_status(code, "creating a queue");
}

static td_status identify(td_arena *arena, const td_target *target,
                          const td_device_settings *settings, const char **out) {
  (void)settings;
  return td_gpu_identify(&td_opencl_inventory, arena, target, out);
}

static td_status open_device(const td_target *target, const td_device_settings *settings,
                             void **out) {
  (void)settings;
  opencl_device self = {0};
  TD_TRY(td_choose_gpu(&td_opencl_inventory, target, &self.gpu));
  td_opencl_device *found = self.gpu->handle;
  self.id = found->id;
  TD_TRY(td_opencl_context(found, &self.context));
  TD_TRY(create_queue(&self, &self.uploads));
  *(opencl_device *)(*out = td_alloc(sizeof self)) = self;
  return TD_OK;
}

static void close_device(void *device) {
  td_cl.ReleaseCommandQueue(((opencl_device *)device)->uploads);
  free(device);
}

static cl_int copy_in(cl_command_queue queue, cl_mem memory, size_t offset, const void *from,
                      size_t bytes) {
  return td_cl.EnqueueWriteBuffer(queue, memory, CL_TRUE, offset, bytes, from, 0, NULL, NULL);
}

static td_status allocate(void *device, size_t bytes, const void *contents, void **out) {
  const opencl_device *self = device;
  cl_int code;
  cl_mem memory =
      td_cl.CreateBuffer(self->context, CL_MEM_READ_WRITE, bytes ? bytes : 1, NULL, &code);
  TD_TRY(td_opencl_status(code, "creating a buffer"));
  // Drivers find the memory only on first use, which must not be a client's request.
  code = contents && bytes ? copy_in(self->uploads, memory, 0, contents, bytes)
                           : copy_in(self->uploads, memory, 0, "", 1);
  // A blocking write need not have arrived, and other queues will read it.
  if (!code) code = td_cl.Finish(self->uploads);
  if (code) td_cl.ReleaseMemObject(memory);
  else *out = memory;
  return td_opencl_status(code, "copying to the device");
}

static void release(void *device, void *memory) {
  (void)device;
  td_cl.ReleaseMemObject(memory);
}

static td_status open_module(void *device, const td_target *target, void **out) {
  opencl_module *self = *out = td_alloc(sizeof *self);
  *self = (opencl_module){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
  self->takes_binaries = td_target_names_gpu(target, self->device->gpu);
  return TD_OK;
}

static void close_module(void *module) {
  opencl_module *self = module;
  for (size_t i = 0; i < self->code.kernels.count; i++) {
    const td_gpu_code *kernel = self->code.kernels.items[i];
    for (size_t j = 0; j < kernel->launches.count; j++)
      if (kernel->launches.items[j].function)
        td_cl.ReleaseKernel(kernel->launches.items[j].function);
  }
  if (self->program) td_cl.ReleaseProgram(self->program);
  td_gpu_module_release(&self->code);
  free(self);
}

static cl_int build(const opencl_module *self) {
  const td_opencl_device *found = self->device->gpu->handle;
  const char *options = found->divides_exactly
                            ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-cl-std=CL1.2 -w";
  return td_cl.BuildProgram(self->program, 1, &self->device->id, options, NULL, NULL);
}

static bool load_binary(opencl_module *self, td_bytes binary) {
  if (!binary.size || !self->takes_binaries) return false;
  self->program = td_cl.CreateProgramWithBinary(self->device->context, 1, &self->device->id,
                                                &binary.size, &binary.data, NULL, NULL);
  if (self->program && build(self) == CL_SUCCESS) return true;
  if (self->program) td_cl.ReleaseProgram(self->program);
  return false;
}

static td_status compile_source(opencl_module *self) {
  const char *source = td_gpu_module_source(&self->code);
  cl_int code;
  self->program = td_cl.CreateProgramWithSource(self->device->context, 1, &source, NULL, &code);
  TD_TRY(td_opencl_status(code, "creating a program"));
  if ((code = build(self)) == CL_SUCCESS) return TD_OK;
  size_t size = 0;
  td_cl.GetProgramBuildInfo(self->program, self->device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = td_arena_alloc(&self->code.arena, size + 1);
  td_cl.GetProgramBuildInfo(self->program, self->device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  return td_fail(TD_SYSTEM, "the driver cannot build the kernels (OpenCL error %d): %.*s", code,
                 MAX_LOG_BYTES, log);
}

// A kernel that needs many registers may get fewer threads than the device's limit.
static td_status find_function(const opencl_module *self, td_gpu_launch *launch) {
  cl_int code;
  size_t most = 0;
  launch->function = td_cl.CreateKernel(self->program, launch->name, &code);
  if (code == CL_SUCCESS)
    code = td_cl.GetKernelWorkGroupInfo(launch->function, self->device->id,
                                        CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
  TD_TRY(td_opencl_status(code, launch->name));
  if (td_block_threads(launch) <= (int64_t)most) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "a kernel has %lld threads in a work-group, but the driver allows it %zu: add "
                 "-max_num_threads=%zu to the target",
                 (long long)td_block_threads(launch), most, most);
}

static td_status link_module(void *module, td_bytes binary, size_t *scratch_bytes) {
  opencl_module *self = module;
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  td_status status = load_binary(self, binary) ? TD_OK : compile_source(self);
  td_restore_signal_handlers(&saved);
  TD_TRY(status);
  for (size_t i = 0; i < self->code.kernels.count; i++) {
    td_gpu_code *kernel = self->code.kernels.items[i];
    for (size_t j = 0; j < kernel->launches.count; j++)
      TD_TRY(find_function(self, &kernel->launches.items[j]));
  }
  *scratch_bytes = self->code.scratch_bytes;
  return TD_OK;
}

static td_status save_module(void *module, td_arena *arena, td_bytes *out) {
  const opencl_module *self = module;
  size_t size = 0;
  void *data;
  TD_TRY(td_opencl_status(
      td_cl.GetProgramInfo(self->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
      "sizing the program's binary"));
  TD_TRY(td_arena_alloc_data(arena, size, &data));
  *out = (td_bytes){data, size};
  return td_opencl_status(
      td_cl.GetProgramInfo(self->program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL),
      "reading the program's binary");
}

static td_status open_queue(void *device, void **out) {
  opencl_queue self = {0};
  TD_TRY(create_queue(device, &self.commands));
  *(opencl_queue *)(*out = td_alloc(sizeof self)) = self;
  return TD_OK;
}

static void close_queue(void *queue) {
  td_cl.ReleaseCommandQueue(((opencl_queue *)queue)->commands);
  free(queue);
}

static td_status wait_for_queue(void *queue) {
  opencl_queue *self = queue;
  self->is_busy = false;
  return td_opencl_outcome(td_cl.Finish(self->commands), "running");
}

static void begin_run(void *queue, void *module) { ((opencl_queue *)queue)->module = module; }

static void end_run(void *queue) {
  if (((opencl_queue *)queue)->is_busy) td_status_free(wait_for_queue(queue));
}

static td_status write_memory(void *queue, void *memory, size_t offset, const void *from,
                              size_t bytes) {
  if (!bytes) return TD_OK;
  return td_opencl_outcome(copy_in(((opencl_queue *)queue)->commands, memory, offset, from, bytes),
                           "copying to the device");
}

static td_status read_memory(void *queue, void *memory, size_t offset, void *to, size_t bytes) {
  opencl_queue *self = queue;
  if (!bytes) return TD_OK;
  TD_TRY(td_opencl_outcome(
      td_cl.EnqueueReadBuffer(self->commands, memory, CL_TRUE, offset, bytes, to, 0, NULL, NULL),
      "copying from the device"));
  self->is_busy = false;
  return TD_OK;
}

static cl_int enqueue(cl_command_queue queue, const td_gpu_code *kernel,
                      const td_gpu_launch *launch, const td_launch *call) {
  int64_t blocks[TD_GPU_AXES];
  if (!td_gpu_blocks(launch, call, blocks)) return CL_SUCCESS;
  cl_int code = CL_SUCCESS;
  for (cl_uint i = 0; i <= call->count && !code; i++) {
    cl_mem memory = i < call->count ? call->args[i] : call->scratch;
    cl_ulong offset = i < call->count ? call->offsets[i] : call->scratch_offset;
    code = td_cl.SetKernelArg(launch->function, 2 * i, sizeof(cl_mem), &memory);
    if (!code) code = td_cl.SetKernelArg(launch->function, 2 * i + 1, sizeof offset, &offset);
  }
  for (cl_uint i = 0, first = 2 * ((cl_uint)call->count + 1); i < kernel->size_arguments && !code;
       i++)
    code = td_cl.SetKernelArg(launch->function, first + i, sizeof *call->sizes, &call->sizes[i]);
  size_t all[TD_GPU_AXES], group[TD_GPU_AXES];
  for (int i = 0; i < TD_GPU_AXES; i++) {
    group[i] = (size_t)launch->threads[i];
    all[i] = group[i] * (size_t)blocks[i];
  }
  return code ? code
              : td_cl.EnqueueNDRangeKernel(queue, launch->function, TD_GPU_AXES, NULL, all, group,
                                           0, NULL, NULL);
}

static td_status launch_kernel(void *queue, void *loaded, const td_launch *call) {
  opencl_queue *self = queue;
  const td_gpu_code *kernel = loaded;
  TD_TRY(td_gpu_check_arguments(kernel, call, TD_GPU_MAX_SIZE));
  cl_int code = CL_SUCCESS;
  self->is_busy = true;
  pthread_mutex_lock(&self->module->lock);
  for (size_t i = 0; i < kernel->launches.count && !code; i++)
    code = enqueue(self->commands, kernel, &kernel->launches.items[i], call);
  pthread_mutex_unlock(&self->module->lock);
  return td_opencl_status(code, "launching");
}

static td_status adapt_target(td_arena *arena, const char *text, const td_device_settings *settings,
                              td_target *target) {
  (void)settings;
  return td_gpu_adapt_target(&td_opencl_inventory, arena, text, target);
}

static void describe(const td_device_settings *settings, cJSON *devices) {
  td_gpu_describe(&td_opencl_inventory, settings, devices);
}

const td_driver td_opencl_driver = {"opencl",
                                    .open = open_device,
                                    .close = close_device,
                                    .load = td_gpu_module_add,
                                    .launch = launch_kernel,
                                    .wait = wait_for_queue,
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
