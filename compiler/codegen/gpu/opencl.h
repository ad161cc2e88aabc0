// The code generator for OpenCL 1.2: C's printer, and what OpenCL C has beyond C.
#pragma once

#include "compiler/loops/gpu/launches.h"
#include "devices/target.h"

// Fails, naming it, on anything that the target's device cannot compute.
td_status td_opencl_supports(const td_function *function, const td_target *target);
// Sets the code's prelude and payload.
td_status td_opencl_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                            td_gpu_code *out);
