// What a GPU back end makes of one node of a graph, and how a bundle stores it: as JSON, a NUL
// and the payload.
#pragma once

#include "base/json.h"

enum { TD_GPU_AXES = 3 };

// A kernel with sizes is not launched if one of them, or its threads along an axis of the grid,
// pass this. So it can compute most of its indices in 32 bits.
enum { TD_GPU_MAX_SIZE = (1 << 30) - 1 };
enum { TD_FREE_BLOCKS = -1 };

// Every launch takes the node's tensors, then the scratch memory, and then some of its sizes.
typedef struct {
  const char *name;
  int64_t blocks[TD_GPU_AXES], threads[TD_GPU_AXES]; // along x, y and z
  int64_t block_sizes[TD_GPU_AXES]; // for TD_FREE_BLOCKS: which of the node's sizes it is
  int64_t module_bytes;             // Vulkan: its share of the payload
  int64_t steps;                    // Vulkan: about how many instructions a thread makes
  void *function;                   // the driver's, once it has linked
} td_gpu_launch;

typedef struct {
  const char *prelude; // the same for all nodes; a module starts with it
  td_bytes payload;    // OpenCL C, PTX or SPIR-V that defines the launches
  int64_t tensor_count, scratch_bytes;
  // The first sizes are the arguments. The others count blocks, or the elements of tensors.
  int64_t size_count, size_arguments;
  TD_LIST(td_gpu_launch) launches;
  // Vulkan: the binding of each tensor, and then of the scratch memory, and that of a word which
  // shaders set if their loops were cut short. 0 is none.
  TD_LIST(int64_t) bindings;
  int64_t alarm_binding;
} td_gpu_code;

td_bytes td_gpu_code_print(td_arena *arena, const td_gpu_code *code);
td_status td_gpu_code_parse(td_arena *arena, td_bytes bytes, td_gpu_code *out);

static inline int64_t td_block_threads(const td_gpu_launch *launch) {
  return launch->threads[0] * launch->threads[1] * launch->threads[2];
}

static inline int64_t td_most_free_blocks(const td_gpu_launch *launch) {
  return TD_GPU_MAX_SIZE / td_block_threads(launch);
}
