// A mock of libcuda.so.1. It is stricter than the real one: work runs only when it is waited for,
// the host cannot read the device's memory, and every misuse ends the process. Its settings are
// variables that start with MOCK_CUDA_:
//   ARCH, VERSION, MEMORY  of the device, such as 87, 12020 and a number of bytes
//   FAULT    no-device, refuse (to build), crash (when building), miscompile, or stop (SIGTERM
//            comes while the daemon destroys a stream)
//   ABSENT   a file: if it exists at the first cuInit, there is no device until this is unloaded
//   TRIGGER  a file with an error for the daemon's next wait. All but 701 then stay
//   BLOCK_NS what a block takes in the runs that tensorc times. Those then compute nothing
//   ASSEMBLER, LOG  the command that builds PTX, and a file that gets a line for each event
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "devices/cuda/functions.h"
#include "tests/support/cuda/machine.h"

#define CONSTANT(name, value) name = (value),
enum {
  TD_CUDA_CONSTANTS(CONSTANT) NO_DEVICE = 100,
  INVALID_PTX = 218,
  NOT_FOUND = 500,
  OUT_OF_RESOURCES = 701
};
#define DECLARE(name, version, ...) CUresult cu##name##version(__VA_ARGS__);
TD_CUDA_FUNCTIONS(DECLARE)
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags);

// A device's address is its allocation's number, and below that the offset.
enum { OFFSET_BITS = 40, MAX_ALLOCATIONS = 1 << 16, MAX_PARAMETERS = 512 };

typedef struct {
  char *data;
  size_t size;
  bool is_pinned;
} allocation;

typedef struct step {
  struct step *next;
  const gpu_kernel *kernel; // NULL for a copy
  uint32_t blocks[3], threads[3];
  uint64_t parameters[MAX_PARAMETERS];
  char *to;
  const char *from;
  size_t bytes;
} step;

typedef struct {
  step *first, *last;
  bool is_capturing;
} queue; // a stream, a graph or an instance of one

typedef struct {
  void *library;
  int file;
} module;

typedef struct {
  char *log;
  size_t *image; // its size, and then a shared library
} linker;

static allocation allocations[MAX_ALLOCATIONS];
static _Atomic size_t allocation_count = 1, used_bytes;
static _Atomic long live_objects;
static _Thread_local CUcontext current;

static long setting(const char *name, long usual) {
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : usual;
}

static bool has_fault(const char *name) {
  const char *fault = getenv("MOCK_CUDA_FAULT");
  return fault && strcmp(fault, name) == 0;
}

static void note(const char *event) {
  FILE *log = fopen(getenv("MOCK_CUDA_LOG"), "ae");
  assert(log);
  fprintf(log, "%s %s\n", program_invocation_short_name, event);
  fclose(log);
}

__attribute__((destructor)) static void note_leaks(void) {
  if (live_objects) note("leak");
}

static void *create(size_t bytes) {
  assert(current);
  live_objects++;
  return calloc(1, bytes);
}

static CUresult destroy(void *object) {
  assert(current && object);
  live_objects--;
  free(object);
  return 0;
}

CUresult cuInit(unsigned flags) {
  static bool was_absent;
  const char *absent = getenv("MOCK_CUDA_ABSENT");
  was_absent |= absent && access(absent, F_OK) == 0;
  return flags || was_absent || has_fault("no-device") ? NO_DEVICE : 0;
}

static CUresult pending_error(void) {
  static _Atomic CUresult lasting;
  const char *trigger = getenv("MOCK_CUDA_TRIGGER");
  bool is_daemon = strcmp(program_invocation_short_name, "tensord") == 0;
  FILE *file = trigger && is_daemon && !lasting ? fopen(trigger, "re") : NULL;
  char text[16];
  if (!file) return lasting;
  assert(fgets(text, sizeof text, file) && !fclose(file) && !unlink(trigger));
  CUresult code = (CUresult)strtol(text, NULL, 10);
  if (code != OUT_OF_RESOURCES) lasting = code;
  return code;
}

CUresult cuGetErrorString(CUresult code, const char **out) {
  *out = code == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
         : code == NO_DEVICE              ? "no CUDA-capable device is detected"
                                          : "it failed";
  return 0;
}

CUresult cuDriverGetVersion(int *out) { return *out = (int)setting("MOCK_CUDA_VERSION", 12020), 0; }
CUresult cuDeviceGetCount(int *out) { return *out = 2, 0; }
CUresult cuDeviceGet(CUdevice *out, int ordinal) { return *out = ordinal, 0; }

CUresult cuDeviceGetName(char *out, int size, CUdevice device) {
  return snprintf(out, (size_t)size, "Mock GPU %d", device) < 0;
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute what, CUdevice device) {
  int arch = device ? 53 : (int)setting("MOCK_CUDA_ARCH", 87);
  switch (what) {
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *out = 1024, 0;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return *out = 48 << 10, 0;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *out = arch == 90 ? 132 : 8, 0;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *out = arch / 10, 0;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *out = arch % 10, 0;
  default: abort();
  }
}

CUresult cuDeviceTotalMem_v2(size_t *out, CUdevice device) {
  (void)device;
  return *out = (size_t)setting("MOCK_CUDA_MEMORY", 1L << 32), 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
  static char contexts[2];
  return *out = &contexts[device], 0;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, 0; }

static size_t add_allocation(size_t bytes, bool is_pinned) {
  size_t number = allocation_count++;
  assert(bytes && number < MAX_ALLOCATIONS);
  allocations[number] = (allocation){memset(create(bytes), 0xff, bytes), bytes, is_pinned};
  return number;
}

static char *resolve(uint64_t address, size_t bytes) {
  const allocation *memory = &allocations[(address >> OFFSET_BITS) % MAX_ALLOCATIONS];
  uint64_t offset = address % (UINT64_C(1) << OFFSET_BITS);
  assert(offset + bytes <= memory->size && !memory->is_pinned);
  return memory->data + offset;
}

static allocation *pinned_around(const char *data, size_t bytes) {
  for (allocation *at = allocations; at < allocations + allocation_count; at++)
    if (at->is_pinned && data >= at->data && data + bytes <= at->data + at->size) return at;
  return NULL;
}

static CUresult release(allocation *memory) {
  assert(memory);
  char *data = memory->data;
  if (!memory->is_pinned) used_bytes -= memory->size;
  *memory = (allocation){0};
  return destroy(data);
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t bytes) {
  size_t total;
  cuDeviceTotalMem_v2(&total, 0);
  if (used_bytes + bytes > total) return CUDA_ERROR_OUT_OF_MEMORY;
  used_bytes += bytes;
  note("allocate");
  return *out = (CUdeviceptr)add_allocation(bytes, false) << OFFSET_BITS, 0;
}

CUresult cuMemAllocHost_v2(void **out, size_t bytes) {
  return *out = allocations[add_allocation(bytes, true)].data, 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  note("free");
  return release(&allocations[address >> OFFSET_BITS]);
}

CUresult cuMemFreeHost(void *data) { return release(pinned_around(data, 1)); }

// Warps take turns from barrier to barrier, so one that runs ahead reads memory not yet written.
static void run_block(const gpu_kernel *kernel, gpu_thread *threads, size_t count) {
  for (pause_kind all = AT_BARRIER; all == AT_BARRIER;) {
    for (size_t first = 0; first < count; first += WARP) {
      pause_kind warp = AT_WARP_STEP;
      while (warp == AT_WARP_STEP) {
        warp = kernel->run(&threads[first]);
        assert(warp != AT_WARP_STEP || first + WARP <= count);
        for (size_t i = first + 1; i < first + WARP && i < count; i++)
          assert(kernel->run(&threads[i]) == warp && threads[i].place == threads[first].place);
      }
      assert(!first || (warp == all && threads[first].place == threads[0].place));
      all = warp;
    }
  }
}

static void unflatten(size_t position, const uint32_t *extents, uint32_t *out) {
  for (int i = 0; i < 3; position /= extents[i++]) out[i] = (uint32_t)(position % extents[i]);
}

static void run_kernel(const step *launch) {
  const gpu_kernel *kernel = launch->kernel;
  size_t count = (size_t)launch->threads[0] * launch->threads[1] * launch->threads[2],
         blocks = (size_t)launch->blocks[0] * launch->blocks[1] * launch->blocks[2];
  gpu_thread *threads = calloc(count, sizeof *threads);
  char *registers = aligned_alloc(64, count * kernel->register_bytes + 64),
       *shared = malloc(kernel->shared_bytes + 1);
  warp_state warp;
  for (size_t block = 0; block < blocks; block++) {
    memset(shared, 0xff, kernel->shared_bytes);
    for (size_t i = 0; i < count; i++) {
      threads[i] = (gpu_thread){launch->parameters,
                                .lane = i % WARP,
                                .registers = registers + i * kernel->register_bytes,
                                .shared = shared,
                                .shared_bytes = kernel->shared_bytes,
                                .warp = &warp,
                                .global = resolve};
      unflatten(i, launch->threads, threads[i].tid);
      unflatten(block, launch->blocks, threads[i].ctaid);
    }
    if (block || !has_fault("miscompile")) run_block(kernel, threads, count);
  }
  free(threads);
  free(registers);
  free(shared);
}

static CUresult append(queue *to, const step *next) {
  assert(current && to);
  step *copy = memcpy(malloc(sizeof *copy), next, sizeof *copy);
  copy->next = NULL;
  *(to->last ? &to->last->next : &to->first) = copy;
  to->last = copy;
  return 0;
}

static CUresult append_all(queue *to, const queue *from) {
  for (const step *at = from->first; at; at = at->next) append(to, at);
  return 0;
}

static void clear(queue *self) {
  for (step *next; self->first; self->first = next) {
    next = self->first->next;
    free(self->first);
  }
  *self = (queue){0};
}

CUresult cuStreamCreate(CUstream *out, unsigned flags) {
  return *out = create(sizeof(queue)), flags != CU_STREAM_NON_BLOCKING;
}

// The compiler compares its first run, and only times the others.
static void run_or_pretend(const step *launch, bool has_run) {
  long ns = setting("MOCK_CUDA_BLOCK_NS", -1);
  if (ns < 0 || !has_run || strcmp(program_invocation_short_name, "tensorc") != 0)
    run_kernel(launch);
  else if (ns) usleep(ns * launch->blocks[0] * launch->blocks[1] * launch->blocks[2] / 1000);
}

CUresult cuStreamSynchronize(CUstream stream) {
  queue *self = stream;
  assert(current && !self->is_capturing);
  CUresult error = pending_error();
  static _Thread_local bool has_run;
  bool has_kernels = false;
  for (const step *at = self->first; at && !error; at = at->next) {
    has_kernels |= at->kernel != NULL;
    if (at->kernel) run_or_pretend(at, has_run);
    else memcpy(at->to, at->from, at->bytes);
  }
  has_run |= has_kernels;
  clear(self);
  return error;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  queue *self = stream;
  assert(current && !self->first && !self->is_capturing && mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return self->is_capturing = true, 0;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
  assert(((queue *)stream)->is_capturing);
  append_all(*out = create(sizeof(queue)), stream);
  return clear(stream), 0;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags) {
  assert(!flags);
  note("instantiate");
  return append_all(*out = create(sizeof(queue)), graph);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  note("replay");
  return append_all(stream, graph);
}

CUresult cuGraphDestroy(CUgraph graph) { return clear(graph), destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return cuGraphDestroy(graph); }

CUresult cuStreamDestroy_v2(CUstream stream) {
  if (has_fault("stop") && strcmp(program_invocation_short_name, "tensord") == 0) raise(SIGTERM);
  return cuGraphDestroy(stream);
}

static CUresult copy(queue *stream, char *to, const char *from, size_t bytes, const char *host) {
  assert(!stream->is_capturing || pinned_around(host, bytes));
  if (!stream->is_capturing) note("plain copy");
  return append(stream, &(step){.to = to, .from = from, .bytes = bytes});
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return copy(stream, resolve(to, bytes), from, bytes, from);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(stream, to, resolve(from, bytes), bytes, to);
}

CUresult cuLaunchKernel(CUfunction function, unsigned bx, unsigned by, unsigned bz, unsigned tx,
                        unsigned ty, unsigned tz, unsigned dynamic_bytes, CUstream stream,
                        void **parameters, void **extra) {
  step launch = {NULL, function, {bx, by, bz}, {tx, ty, tz}};
  assert(by < 1 << 16 && bz < 1 << 16 && tx * ty * tz <= 1024 && tz <= 64);
  assert(!memcmp(launch.threads, launch.kernel->required_threads, sizeof launch.threads));
  assert(launch.kernel->shared_bytes <= 48 << 10 && !dynamic_bytes && !extra);
  for (size_t i = 0; i < launch.kernel->parameter_count; i++)
    launch.parameters[i] = *(uint64_t *)parameters[i];
  if (!((queue *)stream)->is_capturing) note("plain launch");
  return append(stream, &launch);
}

CUresult cuLinkCreate_v2(unsigned count, CUjit_option *options, void **values, CUlinkState *out) {
  assert(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER);
  ((linker *)(*out = create(sizeof(linker))))->log = values[0];
  return 0;
}

static int file_holding(const void *data, size_t size) {
  int file = memfd_create("mock", MFD_CLOEXEC);
  assert(write(file, data, size) == (ssize_t)size);
  return file;
}

CUresult cuLinkAddData_v2(CUlinkState state, CUjitInputType type, void *data, size_t size,
                          const char *name, unsigned count, CUjit_option *options, void **values) {
  linker *self = state;
  assert(type == CU_JIT_INPUT_PTX && strlen(data) == size - 1 && name);
  assert(!count && !options && !values && !has_fault("crash"));
  note("build");
  if (has_fault("refuse")) return sprintf(self->log, "line 1: no"), INVALID_PTX;
  int source = file_holding(data, size - 1), result = file_holding("", 0);
  char *command;
  assert(asprintf(&command, "%s /proc/%d/fd/%d /proc/%d/fd/%d", getenv("MOCK_CUDA_ASSEMBLER"),
                  getpid(), source, getpid(), result) > 0);
  assert(system(command) == 0);
  size = (size_t)lseek(result, 0, SEEK_END);
  self->image = malloc(sizeof(size_t) + size);
  self->image[0] = size;
  assert(pread(result, self->image + 1, size, 0) == (ssize_t)size);
  free(command);
  return close(source) || close(result);
}

CUresult cuLinkComplete(CUlinkState state, void **out, size_t *size) {
  size_t *image = *out = ((linker *)state)->image;
  return *size = sizeof(size_t) + image[0], 0;
}

CUresult cuLinkDestroy(CUlinkState state) { return free(((linker *)state)->image), destroy(state); }

CUresult cuModuleLoadData(CUmodule *out, const void *image) {
  module *self = *out = create(sizeof *self);
  char path[32];
  note("load module");
  self->file = file_holding((const size_t *)image + 1, *(const size_t *)image);
  sprintf(path, "/proc/self/fd/%d", self->file);
  assert((self->library = dlopen(path, RTLD_NOW)));
  return 0;
}

CUresult cuModuleUnload(CUmodule loaded) {
  module *self = loaded;
  return dlclose(self->library) || close(self->file) || destroy(self);
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule loaded, const char *name) {
  return (*out = dlsym(((module *)loaded)->library, name)) ? 0 : NOT_FOUND;
}
