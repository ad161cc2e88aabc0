// The back ends for CUDA, OpenCL and Vulkan (docs/gpu.md), which differ only in their last step.
#pragma once

#include "compiler/graph/back_end.h"
#include "devices/gpu/code.h"

extern const td_back_end td_opencl_back_end, td_cuda_back_end, td_vulkan_back_end;

// Code for a lowered function on which no loop pass has run. It lives in the IR's arena, and so do
// the `sizes` that `formulas` receives with its `scratch_bytes`.
td_status td_compile_for_gpu(td_ir *ir, td_function function, const td_target *target,
                             td_gpu_code *out, td_device_code *formulas);
