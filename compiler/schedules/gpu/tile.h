// How a matrix product is cut up among a GPU's blocks and threads.
#pragma once

#include "compiler/schedules/gpu/gpu.h"

enum { TD_THREAD_COLUMNS = 4, TD_MAX_USUAL_SIDE = 64 };

typedef struct {
  td_size batches, rows, columns, depth;
  td_dtype type; // of the operands in shared memory
  bool uses_tensor_cores;
  bool shares_weights; // an operand is a constant, whose padding must not follow from the other's
                       // shape
} td_gpu_product;

typedef struct {
  int64_t rows, columns, depth; // of one step of a block
  // Of a thread's sums or, with tensor cores, a warp's.
  int64_t inner_rows, inner_columns;
  // The depth is shared among `splits` blocks, each of which takes `steps` steps.
  int64_t splits;
  td_size steps;
  int64_t threads[3]; // along x, y and z
} td_gpu_tile;

// False if the target's limits allow none.
bool td_choose_gpu_tile(const td_kernel_site *site, const td_gpu_product *product,
                        td_gpu_tile *out);
// Elements added to each row in shared memory.
int64_t td_row_gap(const td_gpu_product *product, td_dtype type);
