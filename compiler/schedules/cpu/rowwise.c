// Operators that reduce along the last axis and may go over it again: softmax, layer norm, means.
// A few rows are taken through every pass together, while they are in the first cache, and so that
// one row's additions hide the latency of another's.
#include "base/checked.h"
#include "compiler/ops/reduction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "devices/targets/machine.h"

enum { MIN_LENGTH = 8, MAX_TOGETHER = 8 };

static bool is_along_rows(const td_op_call *call) {
  const td_te *x = call->inputs[0];
  int last = td_rank(x) - 1;
  if (last < 1 || !td_is_float(td_type(x)) || td_size_below(td_extent(x, last), MIN_LENGTH) ||
      td_size_is(td_element_count(x), 0))
    return false;
  // Totals for lanes take one more axis, and those for blocks another.
  if (td_rank(x) + 1 + !td_size_is_fixed(td_extent(x, last)) > TD_MAX_RANK) return false;
  const char *name = call->op->name;
  if (td_streq(name, "nn.softmax") || td_streq(name, "nn.log_softmax") ||
      td_streq(name, "nn.layer_norm") || td_streq(name, "nn.rms_norm")) {
    int64_t axis = td_attr_int(call, "axis", -1);
    return axis == -1 || axis == last;
  }
  bool chosen[TD_MAX_RANK] = {0};
  if (call->op->fusion != TD_REDUCTION || !td_attr_int(call, "keepdims", 0) ||
      !td_reduced_axes(call, chosen))
    return false;
  for (int i = 0; i <= last; i++)
    if (chosen[i] != (i == last)) return false;
  return true;
}

static td_te *define(td_kernel_site *site) {
  const td_op_call *call = site->call;
  return call->count && is_along_rows(call) ? call->op->define(call) : NULL;
}

static void vectorize_rows(td_stage *stage, int64_t lanes) {
  td_vectorize(stage, td_split(stage, stage->te->axes[td_rank(stage->te) - 1], lanes).inner);
}

static size_t count_readers(const td_tes *tensors, const td_te *te) {
  size_t count = 0;
  for (size_t i = 0; i < tensors->count; i++)
    for (size_t j = 0; j < tensors->items[i]->reads.count; j++)
      count += tensors->items[i]->reads.items[j] == te;
  return count;
}

// Has `partial` add up the totals of blocks, and returns their stage.
static td_stage *sum_in_blocks(td_schedule *schedule, td_stage *partial) {
  td_ir *ir = schedule->ir;
  td_expr steps = partial->reduce_extents.items[0];
  td_split_axes parts = td_split(partial, partial->reduce_axes.items[0], TD_MAX_WHOLE_TERMS);
  td_stage *block = td_rfactor(schedule, partial, parts.outer, 0);
  td_compute_at(block, partial, partial->reduce_axes.items[0]);
  // td_rfactor would fill the last block up with zeros, and that is usually the only one.
  td_expr *length = &block->reduce_extents.items[0];
  *length =
      td_min(ir, *length, td_sub(ir, steps, td_muli(ir, block->te->axes[0], TD_MAX_WHOLE_TERMS)));
  return block;
}

// The stage's last three axes are the rows, one of extent 1, and the lanes.
static void reduce_in_lanes(td_stage *stage) {
  const td_expr *axes = stage->te->axes + td_rank(stage->te) - 3;
  TD_REORDER(stage, axes[1], stage->reduce_axes.items[0], axes[0], axes[2]);
  td_unroll(stage, axes[0]);
  td_vectorize(stage, axes[2]);
}

// Each lane reduces its share of the row, and then the lanes are reduced.
static void schedule_reduction(td_schedule *schedule, td_stage *total, const td_stage *output,
                               td_expr rows, int64_t lanes, bool in_blocks) {
  int last = td_rank(total->te) - 1;
  td_split_axes terms = td_split(total, total->reduce_axes.items[0], lanes);
  td_stage *partial = td_rfactor(schedule, total, terms.inner, last + 1);
  td_compute_at(partial, output, rows);
  if (in_blocks && total->te->combiner == TD_ADD) reduce_in_lanes(sum_in_blocks(schedule, partial));
  reduce_in_lanes(partial);

  td_compute_at(total, output, rows);
  TD_REORDER(total, total->reduce_axes.items[0], total->te->axes[last - 1]);
  td_unroll(total, total->reduce_axes.items[0]);
  td_unroll(total, total->te->axes[last - 1]);
}

static int64_t lanes_for(const td_kernel_site *site, const td_te *input) {
  return td_lanes(site->target, td_accumulator_type(td_type(input)));
}

static td_tes passes_between(td_te *input, td_te *out) {
  return td_te_order(out->ir, &(td_tes){&input, 1}, &(td_tes){&out, 1});
}

td_expr td_schedule_rows(const td_kernel_site *site, td_schedule *schedule, td_stage *output,
                         td_te *input, bool in_blocks) {
  td_te *out = output->te;
  int row = td_rank(out) - 2;
  int64_t lanes = lanes_for(site, input);
  // Free rows would need a test for each in every pass.
  int64_t together =
      td_size_is_fixed(td_extent(out, row))
          ? td_site_knob(site, "together",
                         td_min64(td_core_of(site->target)->latency, MAX_TOGETHER), 1, MAX_TOGETHER)
          : 1;
  td_split_axes rows = td_split(output, out->axes[row], together);
  vectorize_rows(output, lanes);
  td_expr tasks = rows.outer;
  double work = 2 * (double)td_planned(td_element_count(input)); // in two passes or more
  if (output->location == TD_AT_ROOT && td_task_count(site->target, work) > 1) {
    tasks = td_fuse_outer_loops(output, tasks);
    td_parallel(output, tasks);
  }

  td_tes passes = passes_between(input, out);
  for (size_t i = 0; i < passes.count; i++) {
    td_te *te = passes.items[i];
    td_stage *stage = te == out ? NULL : td_stage_of(schedule, te);
    if (stage && td_is_reduction(te)) {
      schedule_reduction(schedule, stage, output, tasks, lanes, in_blocks);
    } else if (stage && te->body->kind == TD_MATH && count_readers(&passes, te) > 1) {
      td_compute_at(stage, output, tasks);
      vectorize_rows(stage, lanes);
    }
  }
  return tasks;
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  td_te *input = site->call->inputs[0];
  // split-long-sums counts on this.
  bool in_blocks = site->call->op->fusion != TD_REDUCTION &&
                   !td_size_is_fixed(td_extent(input, td_rank(input) - 1));
  td_expr tasks = td_schedule_rows(site, schedule, output, input, in_blocks);
  td_stage *computed = td_stage_of(schedule, input);
  td_tes passes = passes_between(input, output->te);
  if (!computed || count_readers(&passes, input) < 2) return;
  td_compute_at(computed, output, tasks);
  vectorize_rows(computed, lanes_for(site, input));
}

static bool computes_input(const td_kernel_site *site, size_t input, const td_group *source) {
  (void)site;
  return !input && td_all_nodes(source, td_is_elementwise);
}

const td_algorithm td_cpu_rowwise = {"rowwise", define, schedule, computes_input,
                                     .takes_epilogue = true};
