// The template of every convolution and matrix product. The sums of a tile of rows by columns stay
// in vector registers for the whole reduction: each step loads a few vectors of packed weights,
// broadcasts a few inputs for each row, and applies the dot instruction to every pair.
//
// An algorithm says which elements its matrices are made of:
//   td_plan_contraction
//   td_declare_panels, td_define_panels    the weight at a depth and a column
//   td_declare_sums, td_add_depth_axes,
//   td_define_sums                         the input at a row and a depth
//   td_sum_at                              what becomes of a sum
//
// Where the rows or columns are free, the last tile is computed whole, from copies of the last one,
// and only what exists of it is stored. So the kernel has one inner loop, whatever the size.
#pragma once

#include "compiler/schedules/cpu/tiling.h"

enum { TD_MAX_OUTER_RANK = TD_MAX_RANK - 4 };

typedef struct {
  td_product_shape shape;
  td_size rows, columns;
  td_tile tile;
  td_blocking blocking;
  bool loads_steps_together;
  td_te *packed; // [panel][outer axes...][step][column][element of a dot product]
  td_te *codes;  // if set, `packed` never exists: each step decodes its part from these
  td_te *sums;   // [leading axes...][row][column]
  td_te *stored; // [leading axes...][row][vector][lane]; NULL if the sums stay in registers
  td_te *partial, *operands; // see sum_forms.h; NULL unless the instruction needs them
} td_contraction;

td_contraction td_plan_contraction(const td_kernel_site *site, td_product_shape shape, td_size rows,
                                   td_size columns);

typedef struct {
  td_te *te;
  const td_expr *outer;
  td_expr depth, column; // the last panel is filled up with copies of the last column
  td_expr place;         // the column, also past the last
  td_expr exists;        // false where a last step reaches past the depth
} td_panels;

// The outer axes may be batches, or more of the reduction. `depth` is what is left of that.
td_panels td_declare_panels(const td_contraction *self, td_ir *ir, td_dims outer, td_size depth);
void td_define_panels(td_contraction *self, const td_panels *panels, td_expr weight);
// The same for weights that are decoded from `codes`, which are laid out as the panels are, but
// with several steps in each byte.
void td_define_decoded_panels(td_contraction *self, const td_panels *panels, td_expr weight,
                              td_te *codes);
td_expr td_packed_at(const td_te *packed, const td_expr *outer, td_expr depth, td_expr column);

// For weights that are packed at run time, from an operand whose depth may run along memory.
void td_schedule_transposing(const td_target *target, td_stage *packed);

td_te *td_declare_sums(td_contraction *self, td_dims leading);
// The row whose inputs a sum reads.
td_expr td_input_row(const td_contraction *self);
// Gives the sums their last reduction axes, and returns the depth that they stand for.
td_expr td_add_depth_axes(const td_contraction *self);
// `input` is in the instruction's type. Past the depth it may be anything finite. The axes
// that td_declare_sums gave may mean nothing afterwards.
void td_define_sums(td_contraction *self, td_expr input, const td_expr *outer, td_expr depth);
// For sums that are only those of blocks: they become `partial`, and the totals take their place.
// The totals' last reduction axis is the block.
td_te *td_declare_totals(td_contraction *self, td_dims leading);
void td_define_totals(td_contraction *self, td_expr term);
// `indices` are the leading ones and the row.
td_expr td_sum_at(const td_contraction *self, const td_expr *indices, td_expr column);

typedef struct {
  td_expr tasks;
  td_expr rows, columns; // within a strip
} td_strip_loops;

// Cuts two adjacent loops of `output` into tasks and strips, and has each strip compute its sums.
// The loops outside them are batches.
td_strip_loops td_schedule_strips(const td_kernel_site *site, const td_contraction *self,
                                  td_schedule *schedule, td_stage *output, td_expr rows,
                                  td_expr columns);
// The same for an output whose axes are batches, rows and last the columns, down to the loops
// that finish `lanes` of them at a time. Returns the loop over the tasks.
td_expr td_schedule_product(const td_kernel_site *site, const td_contraction *self,
                            td_schedule *schedule, td_stage *output, int batch_rank, int64_t lanes);

// The other loops keep their order.
void td_move_innermost(td_stage *stage, size_t count, const td_expr *axes);
// Unrolls `rows` and the vectors of `columns`, and makes them the innermost loops.
void td_keep_in_registers(td_stage *stage, td_expr rows, td_expr columns, int64_t lanes);
