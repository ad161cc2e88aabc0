// From scheduled loops to what the GPU code generators take: launches, each with one thread's code.
#pragma once

#include "compiler/loops/size_vars.h"
#include "devices/gpu/code.h"

typedef struct {
  td_gpu_launch grid;
  td_expr block_index[TD_GPU_AXES], thread_index[TD_GPU_AXES]; // variables, or NULL
  td_size blocks[TD_GPU_AXES];
  TD_LIST(const td_buffer *) shared;
  td_stmt body; // with no pragmas, and only serial loops and private buffers
} td_launch_loops;

typedef struct {
  const td_buffer *buffer;
  td_expr offset; // in bytes
} td_scratch_buffer;

typedef struct {
  const td_function *function;
  TD_LIST(td_scratch_buffer) scratch; // what one launch leaves for a later one
  td_size scratch_bytes;
  td_exprs size_vars; // the arguments that follow the scratch memory
  td_sizes sizes;     // theirs, and then the others that td_gpu_code describes
  TD_LIST(td_launch_loops) launches;
} td_gpu_kernel;

// Stands in for td_optimize_loops. A loop nest that is bound to no grid gets a single thread.
td_status td_plan_launches(td_ir *ir, const td_function *function, td_gpu_kernel *out);
// With the gaps that align each buffer to TD_SHARED_ALIGNMENT.
int64_t td_shared_bytes(const td_launch_loops *launch);
enum { TD_SHARED_ALIGNMENT = 32 };
// A power of two, up to 16, that divides the index.
int64_t td_known_factor(td_expr index);
// How many bytes, up to 16, the address of an access is sure to be a multiple of.
unsigned td_access_alignment(td_expr access);

// The calls that a warp makes together, on tiles of 16 by 16. An accumulator's tile lies in the
// first elements of its place in a private buffer, in an order that only the hardware knows.
#define TD_WARP_CLEAR "wmma.clear"       // (accumulator)
#define TD_WARP_MULTIPLY "wmma.multiply" // (accumulator, left, its stride, right, its stride)
#define TD_WARP_STORE "wmma.store"       // (destination, its stride, accumulator)
enum { TD_WARP_THREADS = 32, TD_WARP_TILE = 16 };

// The pragma for a loop that starts by filling shared memory.
#define TD_FETCH_AHEAD "gpu.fetch_ahead"
td_stmt td_fetch_ahead(td_ir *ir, td_stmt s);
// `is_general` says that the kernel has sizes, and so is launched only within TD_GPU_MAX_SIZE.
td_stmt td_narrow_indices(td_ir *ir, const td_launch_loops *launch, bool is_general, td_stmt s);
