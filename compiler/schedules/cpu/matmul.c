// nn.batch_matmul, and nn.dense where the right operand has a free extent. That operand is packed
// for each batch.
#include "compiler/ops/product.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  td_matmul matmul;
  if (!td_is_matmul(site->call->op) || !td_read_matmul(site->call, &matmul) ||
      matmul.shape.rank < 2)
    return NULL;
  td_contraction *self = site->choices = TD_NEW(&ir->arena, td_contraction);
  td_product_shape shape = td_plain_product(site->target, matmul.sum_type, matmul.batches,
                                            matmul.rows, matmul.depth, matmul.columns);
  if (matmul.left_transposed) shape.row_stride = 1;
  *self = td_plan_contraction(site, shape, matmul.rows, matmul.columns);
  td_panels right = td_declare_panels(
      self, ir, matmul.is_dense ? TD_DIMS(1) : TD_DIMS(td_extent(matmul.right, 0)), matmul.depth);
  td_define_panels(self, &right,
                   td_matmul_right(&matmul, right.outer[0], right.depth, right.column));
  const td_expr *at = td_declare_sums(self, TD_DIMS(matmul.batches))->axes;
  td_expr depth = td_add_depth_axes(self);
  td_define_sums(self, td_matmul_left(&matmul, at[0], td_input_row(self), depth), at, depth);
  return td_matmul_result(&matmul, self->sums);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const td_contraction *self = site->choices;
  int batch_rank = td_rank(site->call->inputs[1]) - 2;
  td_schedule_product(site, self, schedule, output, batch_rank, self->tile.lanes);
  td_schedule_whole(site->target, schedule, self->packed);
}

static bool computes_input(const td_kernel_site *site, size_t input, const td_group *source) {
  (void)input;
  return !td_attr_int(site->call, "transpose_a", 0) && td_all_nodes(source, td_only_rearranges);
}

const td_algorithm td_cpu_matmul = {"packed", define, schedule, computes_input};
