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

enum { MAX_ROWS = 4, CHUNK_KEYS = 32, MAX_ROWS_IN_TASK = 128, MAX_RUNNING_VECTORS = 8 };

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
  if (!td_read_cpu_attention(call, &softmax->attention) || !td_suits_online_softmax(attention) ||
      attention->keys_transposed || !td_size_is_fixed(attention->rows) ||
      !td_size_at_most(attention->rows, MAX_ROWS))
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

static void schedule_values(const td_target *target, td_stage *sums) {
  const td_te *te = sums->te;
  int64_t lanes = td_lanes(target, td_type(te));
  td_split_axes parts = td_split(sums, te->axes[td_rank(te) - 1], MAX_RUNNING_VECTORS * lanes);
  td_keep_in_registers(sums, te->axes[td_rank(te) - 2], parts.inner, lanes);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_online_softmax *softmax = &self->softmax;
  td_stage *running = td_stage_of(schedule, softmax->running),
           *products = td_stage_of(schedule, self->products),
           *sums = td_stage_of(schedule, self->sums);
  int first = first_in_task(softmax->running), last = td_rank(self->products) - 1;
  td_expr chunk = td_schedule_chunks(site->target, softmax, schedule, first);
  // A cache of free length grows far past any size that is planned for.
  if (!td_size_is_fixed(softmax->attention.key_count) ||
      td_task_count(site->target, td_work_of(self->products) + td_work_of(self->sums)) > 1)
    td_parallel(running, td_fuse_outer_loops(running, softmax->running->axes[first - 1]));
  td_compute_at(products, running, chunk);
  td_reduce_side_by_side(site->target, schedule, products, last, products,
                         self->products->axes[last - 1]);
  td_compute_at(sums, running, chunk);
  schedule_values(site->target, sums);
  td_schedule_generic(site->target, output);
}

const td_algorithm td_cpu_attention_steps = {"attention steps", define, schedule,
                                             td_attention_reads_in_place};
