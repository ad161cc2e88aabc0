#include "graph-runtime/plan_names.h"

#include "base/memory.h"

// TVM's "device_index" holds DLPack's device types.
static const struct {
  int64_t type;
  const char *name;
} device_types[] = {{kDLCUDA, "cuda"},   {kDLOpenCL, "opencl"}, {kDLVulkan, "vulkan"},
                    {kDLMetal, "metal"}, {kDLROCM, "rocm"},     {kDLExtDev, "ext_dev"}};

const char *const td_head_role_names[TD_HEAD_ROLES] = {[TD_HEAD_RESULT] = "result",
                                                       [TD_HEAD_LENGTH] = "length",
                                                       [TD_HEAD_REQUIREMENT] = "requirement"};

const char *td_device_of_type(td_arena *arena, int64_t type) {
  for (size_t i = 0; i < TD_COUNT(device_types); i++)
    if (device_types[i].type == type) return device_types[i].name;
  return type == kDLCPU ? NULL : td_arena_printf(arena, "type %lld", (long long)type);
}

int64_t td_type_of_device(const char *device) {
  for (size_t i = 0; device && i < TD_COUNT(device_types); i++)
    if (td_streq(device_types[i].name, device)) return device_types[i].type;
  return device ? kDLExtDev : kDLCPU;
}
