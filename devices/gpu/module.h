// All of a program's GPU kernels are built together, since each build has a large fixed cost.
#pragma once

#include "base/map.h"
#include "devices/device.h"
#include "devices/gpu/code.h"

// The first member of a GPU driver's module.
typedef struct {
  td_arena arena;
  TD_LIST(td_gpu_code *) kernels;
  td_map defined;       // kernels, by their payloads' digests
  size_t scratch_bytes; // kernels run one after another, so they share it
  bool has_sizes;
} td_gpu_module;

// A driver's `load`. The kernel is a td_gpu_code.
td_status td_gpu_module_add(void *module, td_bytes code, void **kernel);
// The first kernel with that payload which this was asked about, so that each is built once.
const td_gpu_code *td_gpu_module_first_like(td_gpu_module *module, const td_gpu_code *kernel);
// For payloads that are text: all as one file.
const char *td_gpu_module_source(td_gpu_module *module);
void td_gpu_module_release(td_gpu_module *module);
// Fails unless they are what the kernel takes, and its grids are within `most_side` along y and z.
td_status td_gpu_check_arguments(const td_gpu_code *kernel, const td_launch *call,
                                 int64_t most_side);
// The grid for a call that has been checked. False if it is empty.
bool td_gpu_blocks(const td_gpu_launch *launch, const td_launch *call, int64_t *blocks);
