// nn.attention for a few queries, as in a decoder's step. It is bound by reading the keys and
// values, so it reads them where they lie, and once: a task takes some chunks through all heads.
#include <string.h>

#include "base/checked.h"
#include "base/memory.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/lane_reductions.h"
#include "compiler/schedules/cpu/online_softmax.h"
#include "devices/targets/machine.h"

enum {
  MAX_ROWS = 4,
  CHUNK_KEYS = 32,
  MAX_ROWS_IN_TASK = 128,
  MAX_RUNNING_VECTORS = 8,
  MAX_SHARERS = 8
};

typedef struct {
  td_online_softmax softmax;
  td_te *products, *sums;
} choices;

static td_te *multiply_keys(const td_online_softmax *softmax) {
  const td_attention *attention = &softmax->attention;
  td_te *products = td_declare_chunks(softmax, "products", TD_SIZE(CHUNK_KEYS));
  const td_expr *at = products->axes;
  td_expr shared[TD_MAX_RANK], depth = td_reduce_along(products, "k", attention->depth),
                               key = td_key_in_chunk(softmax, at[0], at[td_rank(products) - 1]);
  td_attention_shared_batch(attention, attention->keys, at + 1, shared);
  return td_define_reduction(products, TD_ADD,
                             td_mul(products->ir, td_query_in_band(softmax, at, depth),
                                    td_attention_key(attention, shared, depth, key)));
}

static td_te *weigh_values(const td_online_softmax *softmax) {
  const td_attention *attention = &softmax->attention;
  td_te *sums = td_declare_chunks(softmax, "sums", attention->columns);
  int last = td_rank(sums) - 1;
  td_expr shared[TD_MAX_RANK], at[TD_MAX_RANK];
  memcpy(at, sums->axes, sizeof at);
  at[last] = td_reduce_along(sums, "k", CHUNK_KEYS);
  td_attention_shared_batch(attention, attention->values, at + 1, shared);
  td_expr value = td_attention_value(attention, shared, td_key_in_chunk(softmax, at[0], at[last]),
                                     sums->axes[last]);
  return td_define_reduction(sums, TD_ADD, td_mul(sums->ir, td_at(softmax->weights, at), value));
}

static td_te *define(td_kernel_site *site) {
  const td_op_call *call = site->call;
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  td_online_softmax *softmax = &self->softmax;
  const td_attention *attention = &softmax->attention;
  if (!td_read_online_softmax(call, softmax) || attention->keys_transposed ||
      !td_size_is_fixed(attention->rows) || !td_size_at_most(attention->rows, MAX_ROWS))
    return NULL;
  softmax->band_rows = td_size_value(attention->rows);
  softmax->chunk_keys = CHUNK_KEYS;
  self->products = multiply_keys(softmax);
  td_weigh_chunks(softmax, self->products);
  self->sums = weigh_values(softmax);
  return td_combine_chunks(softmax, self->sums, td_core_of(site->target)->least_tasks);
}

// The first of the running result's axes that a task has whole.
static int first_in_task(const td_te *running) {
  int first = td_rank(running) - 3;
  td_dims shape = td_extents(running);
  while (first > 1 && td_size_is_fixed(shape.dims[first - 1]) &&
         td_size_at_most(td_dims_product(&shape, first - 1, shape.rank - 1), MAX_ROWS_IN_TASK))
    first--;
  return first;
}

// How many neighbouring heads read a key or value together, which they share.
static int64_t count_sharers(const td_attention *attention, const td_te *operand, int64_t most) {
  int axis = attention->batch_rank - 1;
  td_size all = td_size_div(td_extent(attention->queries, axis), td_extent(operand, axis));
  int64_t count = td_size_is_fixed(all) ? td_max64(most, 1) : 1;
  while (count > 1 && td_size_value(all) % count) count--;
  return count;
}

// Puts those heads inside the loop over the keys, which fetches the next chunk's: it reads in
// strides that the CPU does not foresee.
static void read_ahead(const td_attention *attention, td_stage *stage, td_expr keys,
                       const td_te *operand, int64_t most_heads) {
  td_pragma(stage, keys, "prefetch", CHUNK_KEYS);
  if (!attention->batch_rank) return;
  int64_t sharers = count_sharers(attention, operand, most_heads);
  if (sharers == 1) return;
  td_expr heads = td_split(stage, stage->te->axes[attention->batch_rank], sharers).inner;
  td_exprs inner = {0};
  TD_PUSH(&operand->ir->arena, &inner, heads);
  for (size_t i = (size_t)td_leaf_position(stage, keys) + 1; i < stage->leaves.count; i++)
    TD_PUSH(&operand->ir->arena, &inner, stage->leaves.items[i].axis);
  td_move_innermost(stage, inner.count, inner.items);
  td_unroll(stage, heads);
}

static void schedule_values(const td_target *target, const td_online_softmax *softmax,
                            td_stage *sums) {
  const td_te *te = sums->te;
  int64_t lanes = td_lanes(target, td_type(te)),
          vectors = td_min64(td_ceil_div(td_size_value(softmax->attention.columns), lanes),
                             MAX_RUNNING_VECTORS);
  td_split_axes parts = td_split(sums, te->axes[td_rank(te) - 1], vectors * lanes);
  td_keep_in_registers(sums, te->axes[td_rank(te) - 2], parts.inner, lanes);
  read_ahead(&softmax->attention, sums, sums->reduce_axes.items[0], softmax->attention.values,
             target->vector_registers / (vectors * softmax->band_rows) - 1);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_online_softmax *softmax = &self->softmax;
  td_stage *running = td_stage_of(schedule, softmax->running),
           *products = td_stage_of(schedule, self->products),
           *sums = td_stage_of(schedule, self->sums);
  int first = first_in_task(softmax->running), last = td_rank(self->products) - 1;
  td_expr chunk = td_schedule_chunks(site->target, softmax, schedule, first);
  td_parallel(running, td_fuse_outer_loops(running, softmax->running->axes[first - 1]));
  td_compute_at(products, running, chunk);
  td_stage *shares =
      td_reduce_side_by_side(site->target, schedule, products, first, running, chunk);
  if (shares)
    read_ahead(&softmax->attention, shares, shares->te->axes[last], softmax->attention.keys,
               MAX_SHARERS);
  td_compute_at(sums, running, chunk);
  schedule_values(site->target, softmax, sums);
  td_schedule_generic(site->target, output);
}

const td_algorithm td_cpu_attention_steps = {"attention steps", define, schedule,
                                             td_attention_reads_in_place};
