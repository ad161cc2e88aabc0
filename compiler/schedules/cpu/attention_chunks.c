// nn.attention of many queries over many keys, or over those before them, as for a decoder's
// prompt. A task takes a band of one head's queries through the chunks of keys that it can see.
#include <string.h>

#include "base/memory.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/online_softmax.h"

enum { BAND_ROWS = 24, CHUNK_KEYS = 128, MANY_KEYS = 1024 };

typedef struct {
  td_online_softmax softmax;
  td_contraction scoring, weighing;
  td_te *products, *sums;
} choices;

// The pieces are too small for knobs to matter.
static td_kernel_site site_of_pieces(const td_kernel_site *site) {
  return (td_kernel_site){site->call, site->target};
}

static td_contraction plan(const td_kernel_site *site, td_size depth, td_size columns) {
  const td_attention *attention = &((const choices *)site->choices)->softmax.attention;
  td_kernel_site own = site_of_pieces(site);
  td_product_shape shape = td_plain_product(site->target, attention->sum_type, TD_SIZE(1),
                                            TD_SIZE(BAND_ROWS), depth, columns);
  td_contraction product = td_plan_contraction(&own, shape, TD_SIZE(BAND_ROWS), columns);
  product.blocking = td_as_one_block(site->target, &shape, &product.tile);
  return product;
}

static td_panels declare_panels(const td_online_softmax *softmax, const td_contraction *product,
                                const td_te *operand, td_size depth) {
  td_dims outer = td_chunks_and_bands(softmax);
  for (int i = 1; i < outer.rank - 1; i++) outer.dims[i] = td_extent(operand, i - 1);
  outer.rank--;
  return td_declare_panels(product, operand->ir, outer, depth);
}

// Returns the sums as a tensor of their own, at whose tiles they can be computed.
static td_te *finish_sums(const td_online_softmax *softmax, td_contraction *product,
                          const td_te *operand, td_expr input, td_expr depth) {
  const td_expr *at = product->sums->axes;
  td_expr outer[TD_MAX_RANK] = {at[0]};
  td_attention_shared_batch(&softmax->attention, operand, at + 1, outer + 1);
  td_define_sums(product, input, outer, depth);
  td_te *tiles = td_declare_chunks(softmax, "tiles", product->columns);
  return td_define(tiles, td_at(product->sums, tiles->axes));
}

static td_te *multiply_keys(const td_online_softmax *softmax, td_contraction *product) {
  const td_attention *attention = &softmax->attention;
  td_ir *ir = attention->call->ir;
  td_panels keys = declare_panels(softmax, product, attention->keys, attention->depth);
  // A test, unlike a clamp, leaves the whole panels to be packed with vector loads.
  td_expr key = td_add(ir, td_muli(ir, keys.outer[0], CHUNK_KEYS), keys.place);
  keys.exists = td_and(ir, keys.exists, td_lt_size(ir, key, attention->key_count));
  td_define_panels(product, &keys, td_attention_key(attention, keys.outer + 1, keys.depth, key));
  const td_te *sums = td_declare_sums(product, td_chunks_and_bands(softmax));
  td_expr depth = td_add_depth_axes(product);
  return finish_sums(softmax, product, attention->keys,
                     td_query_in_band(softmax, sums->axes, depth), depth);
}

static td_te *weigh_values(const td_online_softmax *softmax, td_contraction *product) {
  const td_attention *attention = &softmax->attention;
  td_panels values = declare_panels(softmax, product, attention->values, TD_SIZE(CHUNK_KEYS));
  td_expr key = td_key_in_chunk(softmax, values.outer[0], values.depth), at[TD_MAX_RANK];
  td_define_panels(product, &values,
                   td_attention_value(attention, values.outer + 1, key, values.column));
  const td_te *sums = td_declare_sums(product, td_chunks_and_bands(softmax));
  memcpy(at, sums->axes, sizeof at);
  td_expr depth = at[td_rank(sums) - 1] = td_add_depth_axes(product);
  return finish_sums(softmax, product, attention->values, td_at(softmax->weights, at), depth);
}

static td_te *define(td_kernel_site *site) {
  const td_op_call *call = site->call;
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  td_online_softmax *softmax = &self->softmax;
  const td_attention *attention = &softmax->attention;
  if (!td_read_online_softmax(call, softmax) || td_size_below(attention->key_count, CHUNK_KEYS) ||
      (!td_find_position_mask(attention) && !td_size_at_most(MANY_KEYS, attention->key_count)))
    return NULL;
  softmax->band_rows = BAND_ROWS;
  softmax->chunk_keys = CHUNK_KEYS;
  self->scoring = plan(site, attention->depth, TD_SIZE(CHUNK_KEYS));
  self->products = multiply_keys(softmax, &self->scoring);
  td_weigh_chunks(softmax, self->products);
  self->weighing = plan(site, TD_SIZE(CHUNK_KEYS), attention->columns);
  self->sums = weigh_values(softmax, &self->weighing);
  return td_combine_chunks(softmax, self->sums, 1);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_online_softmax *softmax = &self->softmax;
  const td_expr *place = output->te->axes + softmax->attention.batch_rank;
  int64_t lanes = td_lanes(site->target, softmax->attention.sum_type);
  td_expr tasks = td_fuse_outer_loops(output, td_split(output, place[0], BAND_ROWS).outer);
  td_parallel(output, tasks);
  td_vectorize(output, td_split(output, place[1], lanes).inner);

  td_stage *running = td_stage_of(schedule, softmax->running),
           *products = td_stage_of(schedule, self->products),
           *sums = td_stage_of(schedule, self->sums);
  int row = td_rank(softmax->running) - 2;
  td_kernel_site own = site_of_pieces(site);
  td_compute_at(running, output, tasks);
  td_expr chunk = td_schedule_chunks(site->target, softmax, schedule, row);
  td_compute_at(products, running, chunk);
  td_schedule_product(&own, &self->scoring, schedule, products, row, lanes);
  td_compute_at(sums, running, chunk);
  td_schedule_product(&own, &self->weighing, schedule, sums, row, lanes);

  td_schedule_whole(site->target, schedule, self->weighing.packed);
  td_stage *keys = td_stage_of(schedule, self->scoring.packed);
  if (!keys) return;
  td_compute_root(keys);
  td_schedule_transposing(site->target, keys);
}

const td_algorithm td_cpu_attention_chunks = {"attention chunks", define, schedule,
                                              td_attention_reads_in_place};
