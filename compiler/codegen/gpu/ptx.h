// The code generator for CUDA: PTX, through LLVM's NVPTX back end.
#pragma once

#include "compiler/loops/gpu/launches.h"
#include "devices/target.h"

// There is no maths library without a toolkit, so this writes out the functions that it can.
td_stmt td_ptx_expand_math(td_ir *ir, td_stmt s);
// Fails, naming it, on a function that remains.
td_status td_ptx_supports(const td_function *function, const td_target *target);
// Sets the code's prelude and payload.
td_status td_ptx_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                         td_gpu_code *out);
