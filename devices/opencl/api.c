#include "devices/opencl/api.h"

#include <string.h>

#include "base/checked.h"
#include "devices/gpu/signals.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 32, MAX_TEXT_BYTES = 16 << 10 };

td_opencl_api td_cl;

td_status td_opencl_status(cl_int code, const char *doing) {
  if (code == CL_SUCCESS) return TD_OK;
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_INVALID_BUFFER_SIZE ||
      code == CL_OUT_OF_HOST_MEMORY)
    return td_fail(TD_EXHAUSTED, "%s: the device is out of memory (OpenCL error %d)", doing, code);
  return td_fail(TD_SYSTEM, "%s: OpenCL error %d", doing, code);
}

// After a command has been terminated, the specification promises nothing about its context, and
// leaves the codes to the driver. So any failure counts but a lack of memory.
td_status td_opencl_outcome(cl_int code, const char *doing) {
  const char *loss = td_opencl_inventory.loss; // even a success is then not to be believed
  td_status failure = loss ? td_fail(TD_SYSTEM, "%s", loss) : td_opencl_status(code, doing);
  return failure && td_status_code(failure) != TD_EXHAUSTED
             ? td_gpu_lose(&td_opencl_inventory, failure)
             : failure;
}

static const char *text_of(td_arena *arena, cl_device_id id, cl_device_info what) {
  char text[MAX_TEXT_BYTES] = "";
  td_cl.GetDeviceInfo(id, what, sizeof text - 1, text, NULL);
  return td_arena_strdup(arena, text);
}

// The answers have various widths, and all hosts are little-endian.
static int64_t number_of(cl_device_id id, cl_device_info what) {
  int64_t number = 0;
  td_cl.GetDeviceInfo(id, what, sizeof number, &number, NULL);
  return number;
}

static const char *fault_of(td_arena *arena, cl_device_id id) {
  const char *version = text_of(arena, id, CL_DEVICE_VERSION);
  if (td_starts_with(version, "OpenCL 1.0") || td_starts_with(version, "OpenCL 1.1"))
    return td_arena_printf(arena, "it has %s, and 1.2 is needed", version);
  if (!number_of(id, CL_DEVICE_AVAILABLE)) return "its driver says that it is not available";
  if (!number_of(id, CL_DEVICE_COMPILER_AVAILABLE)) return "its driver has no compiler";
  if (td_streq(text_of(arena, id, CL_DEVICE_PROFILE), "EMBEDDED_PROFILE") &&
      !strstr(text_of(arena, id, CL_DEVICE_EXTENSIONS), "cles_khr_int64"))
    return "it has no 64-bit integers";
  return NULL;
}

static int64_t max_threads_of(cl_device_id id) {
  size_t along[TD_MAX_RANK] = {0};
  td_cl.GetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof along, along, NULL);
  return td_min64(number_of(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                  td_min64((int64_t)along[0], (int64_t)along[1]));
}

static td_gpu describe(td_arena *arena, cl_device_id id) {
  td_opencl_device *handle = TD_NEW(arena, td_opencl_device);
  handle->id = id;
  handle->divides_exactly =
      number_of(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  // A simulator claims to be of every type, and Mesa's llvmpipe can be told to claim any.
  int64_t type = number_of(id, CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU);
  const char *name = text_of(arena, id, CL_DEVICE_NAME);
  td_target_spec limits = {0};
  td_spec_set_number(arena, &limits, "max_function_args",
                     number_of(id, CL_DEVICE_MAX_PARAMETER_SIZE) / (int64_t)sizeof(cl_ulong));
  td_spec_set_number(arena, &limits, "supports_float64",
                     strstr(text_of(arena, id, CL_DEVICE_EXTENSIONS), "cl_khr_fp64") != NULL);
  return (td_gpu){name,
                  text_of(arena, id, CL_DRIVER_VERSION),
                  .fault = fault_of(arena, id),
                  .is_real = type == CL_DEVICE_TYPE_GPU && !strstr(name, "llvmpipe"),
                  .compute_units = number_of(id, CL_DEVICE_MAX_COMPUTE_UNITS),
                  .max_threads = max_threads_of(id),
                  .shared_bytes = number_of(id, CL_DEVICE_LOCAL_MEM_SIZE),
                  .limits = limits,
                  .memory_bytes = number_of(id, CL_DEVICE_GLOBAL_MEM_SIZE),
                  .handle = handle};
}

#define IMPORT(name) {"cl" #name, offsetof(td_opencl_api, name)},

static td_status list_devices(td_gpu_inventory *self) {
  // All but the first are Android's. Its linker does not always search the egl folder.
  static const char *const libraries[] = {"libOpenCL.so.1",
                                          "libOpenCL.so",
                                          "libOpenCL-pixel.so",
                                          "libGLES_mali.so",
                                          sizeof(void *) == 8 ? "/vendor/lib64/egl/libGLES_mali.so"
                                                              : "/vendor/lib/egl/libGLES_mali.so",
                                          "libPVROCL.so",
                                          NULL};
  static const td_imported_function functions[] = {TD_OPENCL_FUNCTIONS(IMPORT){0}};
  TD_TRY(td_import_driver(self, libraries, functions, &td_cl));
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  if (td_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) || !platform_count) {
    td_unload_driver(self);
    return td_fail(TD_UNSUPPORTED, "the OpenCL loader finds no driver; see /etc/OpenCL/vendors");
  }
  for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (td_cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count)) continue;
    for (cl_uint j = 0; j < count && j < MAX_DEVICES; j++)
      TD_PUSH(&self->arena, &self->devices, describe(&self->arena, ids[j]));
  }
  return TD_OK;
}

static td_status probe(td_gpu_inventory *self) {
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  td_status status = list_devices(self);
  td_restore_signal_handlers(&saved);
  return status;
}

td_gpu_inventory td_opencl_inventory = {"opencl", probe, td_has_gpu_node,
                                        PTHREAD_MUTEX_INITIALIZER};

td_status td_opencl_context(td_opencl_device *device, cl_context *out) {
  cl_int code = CL_SUCCESS;
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  if (!device->context)
    device->context = td_cl.CreateContext(NULL, 1, &device->id, NULL, NULL, &code);
  *out = device->context;
  td_restore_signal_handlers(&saved);
  return td_opencl_status(code, "creating a context");
}
