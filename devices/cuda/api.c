#include "devices/cuda/api.h"

#include <stdio.h>
#include <string.h>

enum { OLDEST_ARCH = 53, MAX_TEXT_BYTES = 256 };

typedef struct {
  CUdevice id;
  CUcontext context; // made on first use, and kept: making it again would take a second
} cuda_device;

td_cuda_api td_cu;
static atomic_bool has_context; // before the first, no error has anything to spoil

#define IS_CODE(name, value) code == (value) ||
static bool is_fatal(CUresult code) { return TD_CUDA_FATAL_ERRORS(IS_CODE) false; }

td_status td_cuda_status(CUresult code, const char *function) {
  if (!code) return TD_OK;
  const char *meaning = NULL;
  td_cu.GetErrorString(code, &meaning);
  td_status failure =
      td_fail(code == CUDA_ERROR_OUT_OF_MEMORY ? TD_EXHAUSTED : TD_SYSTEM, "%s: %s (CUDA error %d)",
              function, meaning ? meaning : "unknown", code);
  return has_context && is_fatal(code) ? td_gpu_lose(&td_cuda_inventory, failure) : failure;
}

static int attribute(CUdevice id, CUdevice_attribute what) {
  int value = 0;
  td_cu.DeviceGetAttribute(&value, what, id);
  return value;
}

// Several releases of the driver have one CUDA version, and the kernel module tells them apart.
static const char *driver_version(td_arena *arena) {
  int version = 0;
  char release[MAX_TEXT_BYTES] = "";
  td_cu.DriverGetVersion(&version);
  FILE *file = fopen("/sys/module/nvidia/version", "re");
  if (file && !fgets(release, sizeof release, file)) release[0] = '\0';
  if (file) fclose(file);
  return td_arena_printf(arena, "%d.%d%s%.*s", version / 1000, version % 1000 / 10,
                         *release ? "/" : "", (int)strcspn(release, "\n"), release);
}

static td_status add_device(td_gpu_inventory *self, int ordinal) {
  td_arena *arena = &self->arena;
  cuda_device *handle = TD_NEW(arena, cuda_device);
  char name[MAX_TEXT_BYTES] = "";
  size_t memory_bytes;
  TD_TRY(TD_CUDA(DeviceGet, &handle->id, ordinal));
  CUdevice id = handle->id;
  TD_TRY(TD_CUDA(DeviceGetName, name, sizeof name - 1, id));
  TD_TRY(TD_CUDA(DeviceTotalMem, &memory_bytes, id));
  int arch = attribute(id, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
             attribute(id, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  TD_PUSH(arena, &self->devices,
          (td_gpu){td_arena_strdup(arena, name), driver_version(arena),
                   td_arena_printf(arena, "sm_%d", arch),
                   arch < OLDEST_ARCH ? "it is older than sm_53" : NULL, .is_real = true,
                   .compute_units = attribute(id, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                   .max_threads = attribute(id, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                   .shared_bytes = attribute(id, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
                   .memory_bytes = (int64_t)memory_bytes, .handle = handle});
  return TD_OK;
}

#define IMPORT(name, version, ...) {"cu" #name #version, offsetof(td_cuda_api, name)},

static td_status probe(td_gpu_inventory *self) {
  static const char *const libraries[] = {"libcuda.so.1", NULL};
  static const td_imported_function functions[] = {
      {"cuGraphInstantiateWithFlags", offsetof(td_cuda_api, GraphInstantiateWithFlags), true},
      {"cuGraphInstantiate", offsetof(td_cuda_api, GraphInstantiate), true},
      TD_CUDA_FUNCTIONS(IMPORT){0}};
  TD_TRY(td_import_driver(self, libraries, functions, &td_cu));
  if (!td_cu.GraphInstantiateWithFlags && !td_cu.GraphInstantiate)
    return td_fail(TD_UNSUPPORTED, "%s has no CUDA graphs", *libraries);
  int count = 0;
  td_status failure = TD_CUDA(Init, 0);
  if (failure) td_unload_driver(self);
  TD_TRY(failure);
  TD_TRY(TD_CUDA(DeviceGetCount, &count));
  for (int i = 0; i < count; i++) TD_TRY(add_device(self, i));
  return TD_OK;
}

td_gpu_inventory td_cuda_inventory = {"cuda", probe, NULL, PTHREAD_MUTEX_INITIALIZER};

td_status td_cuda_context(const td_gpu *gpu, CUcontext *out) {
  cuda_device *device = gpu->handle;
  pthread_mutex_lock(&td_cuda_inventory.lock);
  CUresult code = device->context ? 0 : td_cu.DevicePrimaryCtxRetain(&device->context, device->id);
  *out = device->context;
  pthread_mutex_unlock(&td_cuda_inventory.lock);
  if (!code) has_context = true;
  return td_cuda_status(code, "cuDevicePrimaryCtxRetain");
}
