// How a matrix product is cut up among a GPU's blocks and threads.
#pragma once

#include "compiler/schedules/gpu/gpu.h"

enum { TD_MAX_USUAL_SIDE = 64 };

typedef enum {
  TD_PLAIN_SUMS,
  TD_HALF_SUMS, // each step's are taken in float16, and added to totals in float32
  TD_BYTE_DOTS, // an instruction adds TD_GPU_LANES products of int8
  TD_TENSOR_CORES,
} td_gpu_arithmetic;

typedef struct {
  td_size batches, rows, columns, depth;
  td_gpu_arithmetic arithmetic;
  td_dtype types[2]; // of the operands, once they are copied
  // The operand is a constant, whose padding must not follow from the other's shape.
  bool is_shared[2];
} td_gpu_product;

typedef struct {
  int64_t rows, columns, depth; // of one step of a block
  // Of a thread's sums or, with tensor cores, a warp's.
  int64_t inner_rows, inner_columns;
  // The depth is shared among `splits` blocks, each of which takes `steps` steps.
  int64_t splits;
  td_size steps;
  int64_t threads[3]; // along x, y and z
  bool is_staged;     // operands pass through shared memory, and not straight into registers
} td_gpu_tile;

// False if the target's limits allow none.
bool td_choose_gpu_tile(const td_kernel_site *site, const td_gpu_product *product,
                        td_gpu_tile *out);
// An estimate for the tile that would be chosen without tuning; infinite if there is none.
double td_gpu_product_cycles(const td_gpu_limits *limits, const td_gpu_product *product);
// For all compute units to read or write so many floats, each only once.
double td_cycles_to_move(const td_gpu_limits *limits, double floats);
// The rows of the left operand or the columns of the right one, with their padding.
td_size td_padded_side(const td_gpu_product *product, const td_gpu_tile *tile, int operand);
// Elements added to each row in shared memory.
int64_t td_row_gap(const td_gpu_product *product, td_dtype type);
