// nn.attention. A task takes a band of one head's queries through the scores, their softmax and
// the product with the values, so the scores never leave the cache.
#include "compiler/ops/attention.h"

#include <string.h>

#include "base/memory.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reduction.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"

// Each step has knobs of its own, which tuning records tell apart by this number.
typedef enum { WEIGHING, SOFTMAX, SCORING } step;

typedef struct {
  td_attention attention;
  td_contraction scoring, weighing;
  td_te *scores, *weights;
} choices;

static td_kernel_site site_of(const td_kernel_site *site, step which) {
  td_kernel_site own = *site;
  own.position += (int)which;
  own.is_piecewise = which != WEIGHING;
  return own;
}

typedef td_expr (*operand_reader)(const td_attention *, const td_expr *batch, td_expr depth,
                                  td_expr column);

static td_dims batches_of(const td_attention *attention, td_dims shape) {
  shape.rank = attention->batch_rank;
  return shape;
}

// `left` has the batch axes of the queries, and `right` is the keys or the values.
static td_te *multiply(const td_attention *attention, td_contraction *self, const td_te *left,
                       const td_te *right, operand_reader read) {
  td_panels panels = td_declare_panels(self, left->ir, batches_of(attention, td_extents(right)),
                                       td_extent(left, td_rank(left) - 1));
  // A test, unlike a clamp, leaves the whole panels to be packed with vector loads.
  td_ir *ir = left->ir;
  panels.exists = td_and(ir, panels.exists, td_lt_size(ir, panels.place, self->columns));
  td_define_panels(self, &panels, read(attention, panels.outer, panels.depth, panels.place));
  td_te *sums = td_declare_sums(self, batches_of(attention, attention->shape));
  int last = td_rank(sums) - 1;
  td_expr in_left[TD_MAX_RANK], shared[TD_MAX_RANK];
  memcpy(in_left, sums->axes, sizeof in_left);
  in_left[last - 1] = td_input_row(self);
  in_left[last] = td_add_depth_axes(self);
  td_attention_shared_batch(attention, right, sums->axes, shared);
  td_define_sums(self, td_at_broadcast(left, last + 1, in_left), shared, in_left[last]);
  return sums;
}

static td_contraction plan(const td_kernel_site *site, step which) {
  const td_attention *attention = &((const choices *)site->choices)->attention;
  td_kernel_site own = site_of(site, which);
  bool scores = which == SCORING;
  td_size depth = scores ? attention->depth : attention->key_count,
          columns = scores ? attention->key_count : attention->columns;
  td_product_shape shape = td_plain_product(site->target, attention->sum_type, attention->batches,
                                            attention->rows, depth, columns);
  if (!scores) shape.input = TD_COMPUTES_INPUT;
  return td_plan_contraction(&own, shape, attention->rows, columns);
}

bool td_read_cpu_attention(const td_op_call *call, td_attention *out) {
  return call->op == td_attention_ops && td_read_attention(call, out) &&
         !(out->queries->is_constant && out->keys->is_constant);
}

static td_te *define(td_kernel_site *site) {
  const td_op_call *call = site->call;
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  const td_attention *attention = &self->attention;
  if (!td_read_cpu_attention(call, &self->attention) || td_size_is(attention->depth, 0) ||
      td_size_is(attention->key_count, 0) || attention->batch_rank > TD_MAX_OUTER_RANK)
    return NULL;

  self->scoring = plan(site, SCORING);
  self->scores =
      td_attention_scores(attention, multiply(attention, &self->scoring, attention->queries,
                                              attention->keys, td_attention_key));
  self->weights = td_softmax(call, self->scores, attention->batch_rank + 1);
  self->weighing = plan(site, WEIGHING);
  td_te *sums =
      multiply(attention, &self->weighing, self->weights, attention->values, td_attention_value);
  td_dims summed = td_extents(sums);
  if (td_dims_equal(&summed, &attention->shape))
    return td_converted(sums, td_type(attention->queries));
  td_te *out = td_compute_over(call->ir, "attention", attention->shape);
  return td_define(out, td_cast(call->ir, td_type(attention->queries), td_at(sums, out->axes)));
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  td_kernel_site softmax = site_of(site, SOFTMAX), scoring = site_of(site, SCORING);
  td_stage *weights = td_stage_of(schedule, self->weights),
           *scores = td_stage_of(schedule, self->scores);
  int batch_rank = self->attention.batch_rank;
  int64_t lanes = self->weighing.tile.lanes;
  td_expr tasks = td_schedule_product(site, &self->weighing, schedule, output, batch_rank, lanes);
  td_compute_at(weights, output, tasks);
  td_schedule_rows(&softmax, schedule, weights, self->scores, false);
  td_compute_at(scores, output, tasks);
  td_schedule_product(&scoring, &self->scoring, schedule, scores, batch_rank, lanes);

  // A task that has a head to itself packs that head's keys and values.
  const td_blocking *band = &self->weighing.blocking;
  bool has_whole_head =
      td_size_at_most(self->attention.rows, band->block_strips * band->strip_rows);
  const td_te *operands[] = {self->scoring.packed, self->weighing.packed};
  for (size_t i = 0; i < TD_COUNT(operands); i++) {
    td_stage *packed = td_stage_of(schedule, operands[i]);
    if (!packed) continue;
    if (has_whole_head) td_compute_at(packed, output, tasks);
    else td_compute_root(packed);
    if (operands[i] == self->scoring.packed) td_schedule_transposing(site->target, packed);
    else td_schedule_generic(site->target, packed);
  }
}

// Heads that are cut out of one projection or repeated to serve several queries, or a mask that is
// spread or turned round.
static bool is_free_to_repeat(td_value node) {
  return td_only_rearranges(node) || td_is_op(node, "strided_slice") ||
         td_is_op(node, "broadcast_to") || td_is_op(node, "logical_not");
}

bool td_attention_reads_in_place(const td_kernel_site *site, size_t input, const td_group *source) {
  (void)site;
  (void)input;
  return td_all_nodes(source, is_free_to_repeat);
}

const td_algorithm td_cpu_attention = {"attention", define, schedule, td_attention_reads_in_place};
