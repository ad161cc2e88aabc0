// A matrix product in tiles. Each thread keeps a small tile of sums in registers, or each warp one
// in a tensor core. Where shared memory pays, the threads of a block copy a step's operands there.
#pragma once

#include "compiler/schedules/gpu/tile.h"

// An operand's element at [batch, row, depth] or [batch, depth, column].
typedef td_expr (*td_operand_reader)(const void *context, const td_expr *at);

typedef struct {
  td_gpu_product shape; // with its sides, and for quantised layers also its arithmetic and types
  td_dtype operand_type, sum_type;
  td_operand_reader read[2];
  const void *context;
  // For each operand, a length that divides the runs of its last axis that are runs in memory.
  td_size runs[2];
  int row_axis;       // the output's first axis of rows: 1 if a batch axis comes before it
  bool has_odd_order; // the output is not [batch, rows..., column]

  // td_define_gpu_product sets these.
  td_gpu_tile tile;
  td_te *operands[2], *sums;
  td_te *products; // the reduction that reads the operands: the sums, or their float16 steps
  td_te *partials; // if set, the sums go through global memory to a second launch
} td_tiled_product;

// Unless its shape has them, sets the arithmetic and types that suit the device and the precision.
void td_choose_gpu_arithmetic(const td_kernel_site *site, td_tiled_product *product);
// Does that, and makes the site's choices. False if the product is too thin for tiles, or none
// fits.
bool td_define_gpu_product(td_kernel_site *site, td_tiled_product *product);
td_expr td_gpu_product_at(const td_tiled_product *product, td_expr batch, td_expr row,
                          td_expr column);
// The launch that computes the sums. It writes the partials if there are any, and else `output`.
void td_schedule_gpu_sums(const td_target *target, const td_tiled_product *product,
                          td_schedule *schedule, td_stage *output);
// An algorithm's `schedule`.
void td_schedule_gpu_product(const td_kernel_site *site, td_schedule *schedule, td_stage *output);
