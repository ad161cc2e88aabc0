// nn.sparse_dense. The sums of one row of blocks stay in registers. Vectors run along the batch or
// down a block, whichever is longer, and that operand is transposed first so that it is
// consecutive.
#include "compiler/ops/sparse.h"
#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "devices/targets/machine.h"

enum { MAX_UNROLLED_WIDTH = 4 };

typedef struct {
  td_sparse_product product;
  bool along_batch;
  td_te *transposed, *sums;
} choices;

// With its last two axes swapped.
static td_te *transpose(const td_te *te, const char *name) {
  int last = td_rank(te) - 1;
  td_dims shape = td_extents(te);
  shape.dims[last] = td_extent(te, last - 1);
  shape.dims[last - 1] = td_extent(te, last);
  td_te *out = td_compute_over(te->ir, name, shape);
  td_expr at[] = {out->axes[0], out->axes[last], out->axes[last - 1]};
  return td_define(out, td_at(te, at + 2 - last));
}

static td_te *define(td_kernel_site *site) {
  if (!td_is_sparse_dense(site->call->op)) return NULL;
  choices *self = site->choices = TD_NEW(&site->call->ir->arena, choices);
  td_sparse_product *product = &self->product;
  if (!td_read_sparse_product(site->call, product)) return NULL;
  self->along_batch =
      td_planned(td_extent(product->input, 0)) > td_planned(td_extent(product->blocks, 1));
  td_te **operand = self->along_batch ? &product->input : &product->blocks;
  if (!td_size_at_most(td_extent(*operand, td_rank(*operand) - 1), 1)) {
    self->transposed = transpose(*operand, "transposed");
    *operand = transpose(self->transposed, "view");
  }
  self->sums = td_sparse_sums(product);
  return td_sparse_result(product, self->sums);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_te *blocks = self->product.blocks;
  const td_expr *axes = output->te->axes;
  int64_t lanes = td_lanes(site->target, td_type(self->sums)),
          height = td_max64(td_planned(td_extent(blocks, 1)), 1);
  int64_t registers = site->target->vector_registers / 2;
  // How much of a block's height, and of the batch, one tile takes.
  int64_t most_rows = self->along_batch ? registers : registers * lanes;
  int64_t rows = height <= most_rows ? height : td_gcd(height, most_rows);
  int64_t batch = self->along_batch ? td_min64(registers / rows, 4) * lanes
                                    : registers / td_ceil_div(rows, lanes);

  td_tile_axes tile = td_tile_loops(output, axes[self->product.sparse_first],
                                    axes[!self->product.sparse_first], batch, rows);
  td_expr tasks = td_fuse(output, tile.rows.outer, tile.columns.outer);
  if (td_task_count(site->target, (double)td_planned(td_size_mul(td_element_count(blocks),
                                                                 td_extent(self->sums, 2)))) > 1)
    td_parallel(output, tasks);

  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_at(sums, output, tasks);
  td_keep_in_registers(sums, self->sums->axes[self->along_batch ? 1 : 2],
                       self->sums->axes[self->along_batch ? 2 : 1], lanes);
  if (td_size_at_most(td_extent(blocks, 2), MAX_UNROLLED_WIDTH))
    td_unroll(sums, sums->reduce_axes.items[1]);
  if (self->transposed) td_schedule_whole(site->target, schedule, self->transposed);
}

const td_algorithm td_cpu_sparse = {"sparse", define, schedule};
