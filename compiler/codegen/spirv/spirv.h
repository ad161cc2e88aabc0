// The code generator for Vulkan 1.1: SPIR-V 1.3, with a module for each launch (docs/vulkan.md).
#pragma once

#include "compiler/loops/gpu/launches.h"
#include "devices/target.h"

// Fails, naming it, on anything that the target's device cannot compute or hold.
td_status td_spirv_supports(const td_function *function, const td_target *target);
// Sets the code's payload and bindings.
td_status td_spirv_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                           td_gpu_code *out);
// Each module as the text that spirv-as takes, after a comment with its launch's name.
const char *td_spirv_list(td_arena *arena, const td_gpu_code *code);
