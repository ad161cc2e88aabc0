#include "compiler/schedules/cpu/online_softmax.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reduction.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/lane_reductions.h"

// What is known of a row so far. The sum and the total are relative to the largest score.
enum { SUM, TOTAL, LARGEST, RUNNING_VALUES };

static td_ir *ir_of(const td_online_softmax *self) { return self->attention.call->ir; }
static int band_axis(const td_online_softmax *self) { return 1 + self->attention.batch_rank; }

// The panels of a chunk's keys have the most axes: five besides the batch's.
bool td_read_online_softmax(const td_op_call *call, td_online_softmax *out) {
  const td_attention *attention = &out->attention;
  return td_read_cpu_attention(call, &out->attention) && attention->batch_rank + 5 <= TD_MAX_RANK &&
         td_size_is_fixed(attention->depth) && td_size_is_fixed(attention->columns) &&
         !td_size_is(attention->depth, 0) && !td_size_is(attention->key_count, 0) &&
         !td_dims_are_empty(&attention->shape);
}

size_t td_find_position_mask(const td_attention *attention) {
  for (size_t i = TD_FIRST_MASK; i < attention->call->count; i++) {
    td_dtype type = td_type(attention->call->inputs[i]);
    if (!td_is_float(type) && !td_is_bool(type)) return i;
  }
  return 0;
}

td_dims td_chunks_and_bands(const td_online_softmax *self) {
  const td_attention *attention = &self->attention;
  td_dims shape = TD_DIMS(td_size_ceil_div(attention->key_count, self->chunk_keys));
  for (int i = 0; i < attention->batch_rank; i++)
    shape.dims[shape.rank++] = attention->shape.dims[i];
  shape.dims[shape.rank++] = td_size_ceil_div(attention->rows, self->band_rows);
  return shape;
}

static td_dims with_rows(const td_online_softmax *self, td_dims shape, td_size last) {
  shape.dims[shape.rank++] = TD_SIZE(self->band_rows);
  shape.dims[shape.rank++] = last;
  return shape;
}

td_te *td_declare_chunks(const td_online_softmax *self, const char *name, td_size last) {
  return td_compute_over(ir_of(self), name, with_rows(self, td_chunks_and_bands(self), last));
}

static td_expr in_piece(td_ir *ir, td_expr piece, int64_t length, td_expr within) {
  return td_add(ir, td_muli(ir, piece, length), within);
}

static td_expr held_below(td_ir *ir, td_expr index, td_size end) {
  return td_min(ir, index, td_size_expr(ir, td_size_sub(end, 1)));
}

static td_expr row_in_band(const td_online_softmax *self, td_expr band, td_expr within) {
  td_ir *ir = ir_of(self);
  return held_below(ir, in_piece(ir, band, self->band_rows, within), self->attention.rows);
}

td_expr td_query_in_band(const td_online_softmax *self, const td_expr *axes, td_expr depth) {
  const td_expr *band = axes + band_axis(self);
  return td_attention_query(&self->attention, axes + 1, row_in_band(self, band[0], band[1]), depth);
}

td_expr td_key_in_chunk(const td_online_softmax *self, td_expr chunk, td_expr within) {
  td_ir *ir = ir_of(self);
  return held_below(ir, in_piece(ir, chunk, self->chunk_keys, within), self->attention.key_count);
}

static td_expr most_negative(td_ir *ir, td_dtype type) {
  return td_number(ir, type, type.bits == 64 ? -DBL_MAX : -FLT_MAX);
}

static td_te *score_chunks(const td_online_softmax *self, const td_te *products) {
  td_ir *ir = ir_of(self);
  const td_attention *attention = &self->attention;
  td_te *scores = td_declare_chunks(self, "scores", TD_SIZE(self->chunk_keys));
  const td_expr *band = scores->axes + band_axis(self);
  td_expr at[TD_MAX_RANK], key = in_piece(ir, scores->axes[0], self->chunk_keys, band[2]);
  memcpy(at, scores->axes + 1, (size_t)attention->batch_rank * sizeof(td_expr));
  at[attention->batch_rank] = row_in_band(self, band[0], band[1]);
  at[attention->batch_rank + 1] = key;
  return td_define(scores,
                   td_guard(ir, td_lt_size(ir, key, attention->key_count),
                            td_attention_score(attention, td_at(products, scores->axes), at),
                            td_lowest(ir, attention->sum_type)));
}

// It stays finite, so that a chunk that is all masked has weights of 0.
static td_expr largest_at(const td_online_softmax *self, const td_expr *indices) {
  td_expr largest = td_at_broadcast(self->largest, td_rank(self->largest), indices);
  return td_max(ir_of(self), largest, most_negative(ir_of(self), largest->type));
}

void td_weigh_chunks(td_online_softmax *self, const td_te *products) {
  td_ir *ir = ir_of(self);
  bool keys[TD_MAX_RANK] = {0};
  keys[band_axis(self) + 2] = true;
  self->scores = score_chunks(self, products);
  self->largest = td_reduce(self->scores, "largest", TD_MAX, keys, true);
  td_te *weights = self->weights = td_declare_chunks(self, "weights", TD_SIZE(self->chunk_keys));
  td_define(weights, td_math(ir, "exp",
                             td_sub(ir, td_at(self->scores, weights->axes),
                                    largest_at(self, weights->axes))));
  self->totals = td_reduce(weights, "totals", TD_ADD, keys, true);
}

// Only the side with the smaller scores needs scaling, so there is one exponential.
static const td_reducer *rescaling(td_ir *ir, td_dtype type) {
  td_expr zero = td_number(ir, type, 0);
  td_reducer *reducer =
      td_create_reducer(ir, RUNNING_VALUES, (td_expr[]){zero, zero, most_negative(ir, type)});
  const td_expr *left = reducer->left, *right = reducer->right;
  td_expr rises = td_lt(ir, left[LARGEST], right[LARGEST]),
          high = reducer->combined[LARGEST] = td_max(ir, left[LARGEST], right[LARGEST]),
          factor = td_math(ir, "exp", td_sub(ir, td_min(ir, left[LARGEST], right[LARGEST]), high));
  for (int i = 0; i < LARGEST; i++)
    reducer->combined[i] = td_add(ir, td_mul(ir, td_select(ir, rises, left[i], right[i]), factor),
                                  td_select(ir, rises, right[i], left[i]));
  return reducer;
}

// [batch axes...][band]. A finite fill would give weight to the later keys of a row that is all
// masked, so then nothing is skipped.
static td_te *find_reach(const td_online_softmax *self) {
  const td_attention *attention = &self->attention;
  size_t mask = td_find_position_mask(attention);
  if (!mask || attention->right_window < 0 || attention->fill != -INFINITY) return NULL;
  td_te *positions = attention->call->inputs[mask];
  if (td_rank(positions) && !td_size_is(td_extent(positions, td_rank(positions) - 1), 1))
    return NULL;
  td_ir *ir = ir_of(self);
  td_dims shape = attention->shape;
  int band = attention->batch_rank;
  shape.dims[band] = td_size_ceil_div(attention->rows, self->band_rows);
  shape.rank = band + 1;
  td_te *reach = td_compute_over(ir, "reach", shape);
  td_expr at[TD_MAX_RANK];
  memcpy(at, reach->axes, sizeof at);
  at[band] = row_in_band(self, at[band], td_reduce_along(reach, "row", self->band_rows));
  return td_define_reduction(reach, TD_MAX,
                             td_cast(ir, TD_INDEX, td_at_broadcast(positions, band + 2, at)));
}

static td_expr first_chunk(const td_online_softmax *self, td_expr part) {
  td_ir *ir = ir_of(self);
  return td_div_size(ir, td_mul_size(ir, part, td_chunks_and_bands(self).dims[0]), self->parts);
}

static td_expr count_chunks(const td_online_softmax *self, const td_expr *axes) {
  td_ir *ir = ir_of(self);
  const td_attention *attention = &self->attention;
  td_expr count = td_size_expr(ir, td_chunks_and_bands(self).dims[0]);
  if (!td_size_is(self->parts, 1))
    return td_min(
        ir, count,
        td_sub(ir, first_chunk(self, td_addi(ir, axes[0], 1)), first_chunk(self, axes[0])));
  if (!self->reach) return count;
  td_expr position = td_clamp_index(ir, td_at(self->reach, axes + 1), attention->key_count),
          last = td_divi(ir, td_addi(ir, position, attention->right_window), self->chunk_keys);
  return td_min(ir, count, td_addi(ir, last, 1));
}

static td_te *run_through_chunks(td_online_softmax *self, const td_te *sums) {
  td_ir *ir = ir_of(self);
  td_dims shape = td_chunks_and_bands(self);
  shape.dims[0] = self->parts;
  td_te *running = td_compute_over(ir, "running", with_rows(self, shape, self->attention.columns));
  td_expr at[TD_MAX_RANK];
  memcpy(at, running->axes, sizeof at);
  td_expr chunk = td_reduce_axis_over(running, "chunk", count_chunks(self, at));
  at[0] = td_size_is(self->parts, 1) ? chunk : td_add(ir, first_chunk(self, at[0]), chunk);
  td_define_reductions(running, rescaling(ir, self->attention.sum_type),
                       (td_expr[]){td_at(sums, at),
                                   td_at_broadcast(self->totals, td_rank(running), at),
                                   largest_at(self, at)});
  return running;
}

static td_te *merge_parts(const td_online_softmax *self) {
  td_dims shape = td_extents(self->running);
  shape.dims[0] = TD_SIZE(1);
  td_te *merged = td_compute_over(ir_of(self), "merged", shape);
  td_expr at[TD_MAX_RANK], terms[RUNNING_VALUES];
  memcpy(at, merged->axes, sizeof at);
  at[0] = td_reduce_along(merged, "part", self->parts);
  for (size_t i = 0; i < RUNNING_VALUES; i++) terms[i] = td_at(td_sibling(self->running, i), at);
  td_define_reductions(merged, self->running->reducer, terms);
  return merged;
}

td_te *td_combine_chunks(td_online_softmax *self, const td_te *sums, int64_t most_parts) {
  td_ir *ir = ir_of(self);
  const td_attention *attention = &self->attention;
  self->parts = td_size_max(td_size_min(td_chunks_and_bands(self).dims[0], most_parts), 1);
  if (most_parts == 1) self->reach = find_reach(self);
  self->running = run_through_chunks(self, sums);
  if (!td_size_is(self->parts, 1)) self->merged = merge_parts(self);

  const td_te *all = self->merged ? self->merged : self->running;
  td_te *out = td_compute_over(ir, "attention", attention->shape);
  int band = band_axis(self);
  td_expr at[TD_MAX_RANK] = {td_index(ir, 0)}, row = out->axes[band - 1];
  memcpy(at + 1, out->axes, (size_t)attention->batch_rank * sizeof(td_expr));
  at[band] = td_divi(ir, row, self->band_rows);
  at[band + 1] = td_modi(ir, row, self->band_rows);
  at[band + 2] = out->axes[band];
  // With no keys the result is an empty sum.
  td_expr least = td_size_as(ir, attention->sum_type,
                             td_size_sub(1, td_one_if_positive(attention->key_count))),
          total = td_max(ir, td_at(td_sibling(all, TOTAL), at), least),
          share = td_share_of_total(attention->call, td_at(td_sibling(all, SUM), at), total);
  return td_define(out, td_cast(ir, td_type(attention->queries), share));
}

static td_expr vectorize_last_axis(const td_target *target, td_stage *stage) {
  const td_te *te = stage->te;
  td_split_axes vectors = td_split(stage, te->axes[td_rank(te) - 1], td_lanes(target, td_type(te)));
  td_move_innermost(stage, 1, &vectors.inner);
  td_vectorize(stage, vectors.inner);
  return vectors.outer;
}

static void reduce_outside(td_stage *stage, int first) {
  td_move_innermost(stage, (size_t)(td_rank(stage->te) - first), stage->te->axes + first);
}

td_expr td_schedule_chunks(const td_target *target, const td_online_softmax *self,
                           td_schedule *schedule, int first) {
  td_stage *running = td_stage_of(schedule, self->running);
  td_expr chunk = running->reduce_axes.items[0];
  reduce_outside(running, first);
  vectorize_last_axis(target, running);
  const td_te *passes[] = {self->scores, self->largest, self->weights, self->totals};
  for (size_t i = 0; i < TD_COUNT(passes); i++) {
    td_stage *stage = td_stage_of(schedule, passes[i]);
    td_compute_at(stage, running, chunk);
    if (td_is_reduction(passes[i]))
      td_reduce_side_by_side(target, schedule, stage, first, running, chunk);
    else vectorize_last_axis(target, stage);
  }
  if (self->merged) {
    td_stage *merged = td_stage_of(schedule, self->merged);
    reduce_outside(merged, first);
    vectorize_last_axis(target, merged);
  }
  if (self->reach) td_schedule_whole(target, schedule, self->reach);
  return chunk;
}
