// How a matrix product is cut up: into tiles for the registers, and into blocks for the caches and
// the threads. Every choice is a knob of the site.
#pragma once

#include "compiler/schedules/algorithm.h"
#include "devices/targets/dots.h"

typedef enum {
  TD_IN_REGISTERS, // each tile is finished straight from them
  TD_IN_STRIPS,    // finishing takes too much code to write out for each, so a few are stored first
  TD_IN_BLOCKS,    // a transform needs the sums of several products, which are its `points`
} td_sums_kept;

typedef enum {
  TD_READS_INPUT,    // where it lies
  TD_MAY_PREPARE,    // a task could copy or transform the rows that it reads
  TD_COMPUTES_INPUT, // a task must compute them, since they never exist whole
} td_input_source;

// The numbers are those to plan for, and so only likely where an extent is free.
typedef struct {
  td_dot_instruction dot;
  int64_t batches, rows, columns, depth;
  int64_t group_columns; // the columns that read the same inputs
  int64_t row_length;    // rows lie at a constant stride within runs of this many
  int64_t row_stride;    // that stride, in elements
  td_input_source input;
  td_sums_kept sums;
  int64_t points; // 0 stands for 1
  int code_bits;  // if not 0, the weights are stored as codes of so many bits, with scales
  bool has_free_rows, has_free_columns;
  bool has_runs; // a row's inputs are neighbours in memory
} td_product_shape;

// Of dense matrices, without widening.
td_product_shape td_plain_product(const td_target *target, td_dtype type, td_size batches,
                                  td_size rows, td_size depth, td_size columns);

// How many columns a vector of sums stands for.
int64_t td_dot_lanes(const td_target *target, const td_dot_instruction *dot);

enum { TD_STEPS_IN_VECTOR = 4 };
// Whether each row loads a vector of inputs for several steps, which take them by lane.
bool td_loads_steps_together(const td_target *target, const td_product_shape *shape);

// The columns do not depend on the rows, so packed weights serve any batch or sequence length.
typedef struct {
  int64_t rows, columns, lanes;
} td_tile;

// A task takes a block of rows through some panels of weights, each a tile wide, strip by strip.
typedef struct {
  int64_t strip_rows, block_strips, task_panels;
  bool tasks_prepare; // their own rows, which are otherwise prepared whole and first
  bool is_parallel;
} td_blocking;

td_tile td_choose_tile(const td_kernel_site *site, const td_product_shape *shape);
// All rows, one panel at a time.
td_blocking td_as_one_block(const td_target *target, const td_product_shape *shape,
                            const td_tile *tile);
td_blocking td_choose_blocking(const td_kernel_site *site, const td_product_shape *shape,
                               const td_tile *tile);
