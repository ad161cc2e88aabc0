#include "compiler/driver/back_ends.h"

#include "compiler/codegen/vta/back_end.h"
#include "compiler/driver/gpu_back_ends.h"
#include "devices/targets/kinds.h"

// A back end serves the targets that have its name among their keys.
static const td_back_end *const back_ends[] = {&td_cuda_back_end, &td_opencl_back_end,
                                               &td_vulkan_back_end, &td_vta_back_end, NULL};

td_status td_find_back_end(const td_target *target, const td_back_end **out) {
  *out = NULL;
  if (td_is_cpu_kind(target->kind)) return TD_OK;
  for (size_t i = 0; (*out = back_ends[i]); i++)
    if (td_spec_has_key(&target->spec, (*out)->name)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "there is no back end for the target kind %s", target->kind);
}
