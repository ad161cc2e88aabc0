// A product of a few rows with an operand that only the run knows, as in the attention of a
// decoder's step that also gives its weights. Packing that operand would cost more than the
// product.
#include "base/memory.h"
#include "compiler/ops/product.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/lane_reductions.h"
#include "devices/targets/machine.h"

enum { MAX_ROWS = 4, MAX_RUNNING_VECTORS = 8, DOTS_TOGETHER = 32 };

typedef struct {
  td_matmul matmul;
  int64_t width;
  td_te *sums; // [batch][panel][row][column].
} choices;

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  const td_matmul *matmul = &self->matmul;
  if (!td_is_matmul(site->call->op) || !td_read_matmul(site->call, &self->matmul) ||
      matmul->is_dense || matmul->right->is_constant || matmul->left_transposed ||
      !td_is_float(matmul->sum_type) || !td_size_is_fixed(matmul->rows) ||
      !td_size_at_most(matmul->rows, MAX_ROWS) || td_dims_are_empty(&matmul->shape) ||
      td_size_is(matmul->depth, 0) ||
      !td_size_is_fixed(matmul->right_transposed ? matmul->depth : matmul->columns))
    return NULL;
  int64_t vectors = MAX_RUNNING_VECTORS / td_size_value(matmul->rows);
  self->width =
      matmul->right_transposed ? DOTS_TOGETHER : vectors * td_lanes(site->target, matmul->sum_type);
  td_te *sums = self->sums =
      td_compute_over(ir, "sums",
                      TD_DIMS(matmul->batches, td_size_ceil_div(matmul->columns, self->width),
                              matmul->rows, self->width));
  const td_expr *at = sums->axes;
  td_expr depth = td_reduce_along(sums, "k", matmul->depth),
          column = td_add(ir, td_muli(ir, at[1], self->width), at[3]);
  if (matmul->right_transposed)
    column = td_min(ir, column, td_size_expr(ir, td_size_sub(matmul->columns, 1)));
  td_define_reduction(sums, TD_ADD,
                      td_mul(ir, td_matmul_left(matmul, at[0], at[2], depth),
                             td_matmul_right(matmul, at[0], depth, column)));
  td_te *joined = td_compute_over(ir, "joined", matmul->shape);
  at = joined->axes;
  td_define(joined, TD_AT(sums, at[0], td_divi(ir, at[2], self->width), at[1],
                          td_modi(ir, at[2], self->width)));
  return td_matmul_result(matmul, joined);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_expr *axes = output->te->axes;
  int64_t lanes = td_lanes(site->target, self->matmul.sum_type);
  td_split_axes panels = td_split(output, axes[2], self->width);
  TD_REORDER(output, panels.outer, axes[1]);
  td_vectorize(output, td_split(output, panels.inner, lanes).inner);
  td_expr tasks = td_fuse_outer_loops(output, panels.outer);
  if (output->location == TD_AT_ROOT && td_task_count(site->target, td_work_of(self->sums)) > 1)
    td_parallel(output, tasks);
  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_at(sums, output, tasks);
  if (self->matmul.right_transposed)
    td_reduce_side_by_side(site->target, schedule, sums, 2, output, tasks);
  else td_keep_in_registers(sums, self->sums->axes[2], self->sums->axes[3], lanes);
}

static bool computes_input(const td_kernel_site *site, size_t input, const td_group *source) {
  (void)site;
  (void)input;
  return td_all_nodes(source, td_only_rearranges);
}

const td_algorithm td_cpu_thin_matmul = {"thin", define, schedule, computes_input};
