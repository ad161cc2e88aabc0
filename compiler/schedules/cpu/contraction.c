#include "compiler/schedules/cpu/contraction.h"

#include "base/checked.h"
#include "compiler/schedules/cpu/sum_forms.h"
#include "devices/targets/machine.h"

enum {
  MAX_UNROLLED_STEPS = 4,
  MAX_TILE_ROWS = 32,
  MAX_PREFETCH_KIB = 32,
  TRANSPOSED_STEPS = 4,
  MAX_TRANSPOSED_WIDTH = 64
};

td_contraction td_plan_contraction(const td_kernel_site *site, td_product_shape shape, td_size rows,
                                   td_size columns) {
  td_tile tile = td_choose_tile(site, &shape);
  return (td_contraction){shape,
                          rows,
                          columns,
                          tile,
                          td_choose_blocking(site, &shape, &tile),
                          td_loads_steps_together(site->target, &shape)};
}

td_panels td_declare_panels(const td_contraction *self, td_ir *ir, td_dims outer, td_size depth) {
  int64_t width = self->tile.columns, group = self->shape.dot.group;
  td_dims shape = TD_DIMS(td_size_ceil_div(self->columns, width));
  for (int i = 0; i < outer.rank; i++) shape.dims[shape.rank++] = outer.dims[i];
  shape.dims[shape.rank++] = td_size_ceil_div(depth, group);
  shape.dims[shape.rank++] = TD_SIZE(width);
  shape.dims[shape.rank++] = TD_SIZE(group);
  td_te *packed = td_compute_over(ir, "packed", shape);
  const td_expr *inner = packed->axes + 1 + outer.rank;
  td_expr place = td_add(ir, td_muli(ir, inner[0], group), inner[2]),
          column = td_add(ir, td_muli(ir, packed->axes[0], width), inner[1]);
  return (td_panels){packed,
                     packed->axes + 1,
                     place,
                     td_min(ir, column, td_size_expr(ir, td_size_sub(self->columns, 1))),
                     column,
                     td_size_is(td_size_mod(depth, group), 0) ? td_number(ir, TD_BOOL, 1)
                                                              : td_lt_size(ir, place, depth)};
}

void td_define_panels(td_contraction *self, const td_panels *panels, td_expr weight) {
  td_ir *ir = panels->te->ir;
  weight = td_guard(ir, panels->exists, weight, td_number(ir, weight->type, 0));
  self->packed = td_define(panels->te, td_cast(ir, self->shape.dot.weight, weight));
}

void td_define_decoded_panels(td_contraction *self, const td_panels *panels, td_expr weight,
                              td_te *codes) {
  td_define_panels(self, panels, weight);
  self->packed->is_constant = false;
  self->codes = codes;
}

td_expr td_packed_at(const td_te *packed, const td_expr *outer, td_expr depth, td_expr column) {
  td_ir *ir = packed->ir;
  int last = td_rank(packed) - 1;
  int64_t width = td_size_value(td_extent(packed, last - 1)),
          group = td_size_value(td_extent(packed, last));
  td_expr at[TD_MAX_RANK] = {td_divi(ir, column, width)};
  for (int i = 1; i < last - 2; i++) at[i] = outer[i - 1];
  at[last - 2] = td_divi(ir, depth, group);
  at[last - 1] = td_modi(ir, column, width);
  at[last] = td_modi(ir, depth, group);
  return td_at_broadcast(packed, last + 1, at);
}

// A few steps of a whole panel are one vector, which is shuffled together from short runs.
void td_schedule_transposing(const td_target *target, td_stage *packed) {
  const td_te *te = packed->te;
  int last = td_rank(te) - 1;
  int64_t width = td_size_value(td_extent(te, last - 1));
  if (!td_size_is(td_size_mod(td_extent(te, last - 2), TRANSPOSED_STEPS), 0) ||
      __builtin_popcountll((uint64_t)width) != 1 || width > MAX_TRANSPOSED_WIDTH) {
    td_schedule_generic(target, packed);
    return;
  }
  td_split_axes steps = td_split(packed, te->axes[last - 2], TRANSPOSED_STEPS);
  td_vectorize(
      packed, td_fuse_all(packed, 3, (td_expr[]){steps.inner, te->axes[last - 1], te->axes[last]}));
  if (packed->location == TD_AT_ROOT && td_task_count(target, td_work_of(te)) > 1)
    td_parallel(packed, td_fuse_outer_loops(packed, te->axes[last - 3]));
}

// Stored sums come in whole vectors, which is all that a widening instruction can compute.
static td_size summed_columns(const td_contraction *self) {
  return td_size_round_up(self->columns,
                          self->shape.sums == TD_IN_REGISTERS ? 1 : self->tile.lanes);
}

// Sums never exist whole. Along an axis that no tile can reach the end of, none is cut short.
static td_size endless_if_free(td_size extent) {
  return td_size_is_fixed(extent) ? extent : td_size_add(extent, INT64_C(1) << 58);
}

td_te *td_declare_sums(td_contraction *self, td_dims leading) {
  // A tile of pairs may start at any row, and is never cut short either.
  int64_t spare_rows = self->shape.dot.takes_pairs ? MAX_TILE_ROWS : 0;
  leading.dims[leading.rank++] = endless_if_free(td_size_add(self->rows, spare_rows));
  leading.dims[leading.rank++] = endless_if_free(summed_columns(self));
  return self->sums = td_compute_over(self->packed->ir, "sums", leading);
}

td_expr td_input_row(const td_contraction *self) {
  td_expr row = self->sums->axes[td_rank(self->sums) - 2];
  return td_size_is_fixed(self->rows) && !self->shape.dot.takes_pairs
             ? row
             : td_min(self->sums->ir, row,
                      td_size_expr(self->sums->ir, td_size_sub(self->rows, 1)));
}

td_expr td_add_depth_axes(const td_contraction *self) {
  td_ir *ir = self->sums->ir;
  int64_t group = self->shape.dot.group;
  td_expr step =
      td_reduce_along(self->sums, "k", td_extent(self->packed, td_rank(self->packed) - 3));
  return td_add(ir, td_muli(ir, step, group), td_reduce_along(self->sums, "e", group));
}

static td_te *store_in_vectors(const td_contraction *self) {
  const td_te *sums = self->sums;
  int64_t lanes = self->tile.lanes;
  td_ir *ir = sums->ir;
  int last = td_rank(sums) - 1;
  td_dims shape = td_extents(sums);
  shape.dims[last - 1] = self->rows;
  shape.dims[last] = td_size_div(summed_columns(self), lanes);
  shape.dims[shape.rank++] = TD_SIZE(lanes);
  td_te *stored = td_compute_over(ir, "stored", shape);
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i < last; i++) at[i] = stored->axes[i];
  at[last] = td_add(ir, td_muli(ir, stored->axes[last], lanes), stored->axes[last + 1]);
  return td_define(stored, td_at(sums, at));
}

void td_define_sums(td_contraction *self, td_expr input, const td_expr *outer, td_expr depth) {
  td_te *sums = self->sums;
  td_ir *ir = sums->ir;
  td_dtype type = td_running_type(&self->shape.dot);
  td_expr weight = td_packed_at(self->packed, outer, depth, sums->axes[td_rank(sums) - 1]);
  if (self->shape.dot.takes_pairs || self->loads_steps_together)
    input = td_gather_operands(self, input);
  input = td_cast(ir, type, input);
  td_expr term = td_mul(ir, input, td_cast(ir, type, weight));
  if (self->shape.dot.most_terms) td_define_short_sums(self, term);
  else td_define_reduction(sums, TD_ADD, term);
  if (self->shape.sums != TD_IN_REGISTERS) self->stored = store_in_vectors(self);
}

td_te *td_declare_totals(td_contraction *self, td_dims leading) {
  self->partial = self->sums;
  return td_declare_sums(self, leading);
}

void td_define_totals(td_contraction *self, td_expr term) {
  td_define_reduction(self->sums, TD_ADD, term);
  if (self->stored) self->stored = store_in_vectors(self);
}

td_expr td_sum_at(const td_contraction *self, const td_expr *indices, td_expr column) {
  td_ir *ir = self->sums->ir;
  int last = td_rank(self->sums) - 1;
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i < last; i++) at[i] = indices[i];
  at[last] = column;
  if (self->stored) {
    at[last] = td_divi(ir, column, self->tile.lanes);
    at[last + 1] = td_modi(ir, column, self->tile.lanes);
  }
  td_expr sum = td_at(self->stored ? self->stored : self->sums, at);
  return self->shape.dot.most_terms ? td_cast(ir, self->shape.dot.sum, sum) : sum;
}

void td_move_innermost(td_stage *stage, size_t count, const td_expr *axes) {
  td_exprs order = {0};
  for (size_t i = 0; i < stage->leaves.count; i++) {
    size_t place = 0;
    while (place < count && axes[place] != stage->leaves.items[i].axis) place++;
    if (place == count) TD_PUSH(&stage->te->ir->arena, &order, stage->leaves.items[i].axis);
  }
  for (size_t i = 0; i < count; i++) TD_PUSH(&stage->te->ir->arena, &order, axes[i]);
  td_reorder(stage, order.count, order.items);
}

// Returns the loop over the lanes.
static td_expr unroll_tile(td_stage *stage, td_expr rows, td_expr columns, int64_t lanes) {
  td_split_axes vectors = td_split(stage, columns, lanes);
  td_move_innermost(stage, 3, (td_expr[]){rows, vectors.outer, vectors.inner});
  td_unroll(stage, rows);
  td_unroll(stage, vectors.outer);
  return vectors.inner;
}

void td_keep_in_registers(td_stage *stage, td_expr rows, td_expr columns, int64_t lanes) {
  td_vectorize(stage, unroll_tile(stage, rows, columns, lanes));
}

static int64_t bytes_of(const td_te *weights) {
  return td_size_value(td_element_count(weights)) * (int64_t)td_dtype_bytes(td_type(weights));
}

static bool has_vectors_of_steps(const td_contraction *self) {
  const td_exprs *extents = &(self->partial ? self->partial : self->sums)->reduce_extents;
  td_expr steps = extents->items[extents->count - 2];
  return self->loads_steps_together && td_is_const(steps) &&
         steps->value.integer % TD_STEPS_IN_VECTOR == 0;
}

static int64_t unrolled_steps(const td_contraction *self) {
  if (self->codes) return 8 / self->shape.code_bits;
  if (has_vectors_of_steps(self)) return TD_STEPS_IN_VECTOR;
  int64_t per_step = self->tile.rows * self->tile.columns / self->tile.lanes,
          count = td_min64(self->shape.dot.per_loop / per_step, MAX_UNROLLED_STEPS);
  const td_te *packed = self->packed;
  while (count > 1 && !td_size_is(td_size_mod(td_extent(packed, td_rank(packed) - 3), count), 0))
    count--;
  return td_max64(count, 1);
}

// Constant weights come from memory in each run. Only the first tile on a panel would wait for
// them, so where the tiles are enough, they fetch the next panel between them.
static void prefetch_weights(const td_kernel_site *site, const td_contraction *self, td_stage *sums,
                             td_expr step) {
  const td_te *weights = self->codes ? self->codes : self->packed;
  const td_core *core = td_core_of(site->target);
  if (!weights->is_constant) return;
  int64_t element_bytes = (int64_t)td_dtype_bytes(td_type(weights)),
          row_bytes = self->tile.columns * element_bytes,
          usual = bytes_of(weights) > site->target->l1_bytes ? core->prefetch_bytes / 1024 : 0,
          bytes = 1024 * td_site_knob(site, "prefetch_kib", usual, 0, MAX_PREFETCH_KIB);
  if (!bytes) return;
  int64_t panel_bytes = bytes_of(weights) / td_size_value(td_extent(weights, 0)) /
                        td_max64(self->shape.points, 1),
          lines = td_ceil_div(row_bytes * self->shape.dot.group *
                                  (self->codes ? 1 : unrolled_steps(self)),
                              core->line_bytes),
          tiles = self->stored ? self->blocking.strip_rows / self->tile.rows
                               : self->blocking.block_strips;
  if (tiles >= td_max64(lines, 2) && !self->shape.has_free_rows &&
      !td_site_setting(site, "prefetch_kib") && panel_bytes <= site->target->l2_bytes / 2) {
    const td_stage *tile = self->partial ? sums->parent : sums;
    td_pragma((td_stage *)tile->parent, tile->parent_axis, "share_prefetches", 1);
    bytes = td_max64(bytes, panel_bytes);
  }
  td_prefetch_ahead(sums, weights, step, bytes / element_bytes);
}

// Returns what is left of the loop.
static td_expr unroll_steps(const td_contraction *self, td_stage *sums, td_expr step) {
  int64_t count = unrolled_steps(self);
  if (count == 1) return step;
  td_split_axes steps = td_split(sums, step, count);
  td_unroll(sums, steps.inner);
  return steps.outer;
}

static void decode_at(const td_contraction *self, td_schedule *schedule, td_stage *sums,
                      td_expr step) {
  td_stage *packed = td_stage_of(schedule, self->packed);
  const td_expr *inner = self->packed->axes + td_rank(self->packed) - 3;
  td_compute_at(packed, sums, step);
  td_split_axes vectors = td_split(packed, inner[1], self->tile.lanes);
  td_unroll(packed, inner[0]);
  td_unroll(packed, vectors.outer);
  td_vectorize(packed, td_fuse(packed, vectors.inner, inner[2]));
}

static void schedule_sums(const td_kernel_site *site, const td_contraction *self,
                          td_schedule *schedule, td_stage *sums) {
  const td_dot_instruction *dot = &self->shape.dot;
  if (self->partial) sums = td_schedule_totals(self, schedule, sums);
  const td_te *te = sums->te;
  const td_expr *place = te->axes + td_rank(te) - 2,
                *depth = te->reduce_axes.items + te->reduce_axes.count - 2;
  td_expr step = unroll_steps(self, sums, depth[0]);
  prefetch_weights(site, self, sums, step);
  if (self->codes) decode_at(self, schedule, sums, step);
  if (dot->takes_pairs || has_vectors_of_steps(self))
    td_schedule_operands(self, schedule, sums, step);
  if (dot->takes_pairs) {
    td_schedule_pairs(self, sums);
    return;
  }
  td_expr lane = unroll_tile(sums, place[0], place[1], self->tile.lanes);
  if (td_dtype_equal(dot->input, td_type(te))) {
    td_vectorize(sums, lane);
    return;
  }
  td_expr vector = sums->leaves.items[sums->leaves.count - 2].axis;
  TD_REORDER(sums, place[0], vector, lane, depth[1]);
  td_dot_shape whole = {(int)self->tile.lanes, dot->group, dot->input, dot->weight};
  bool has_small_weights = self->codes && self->shape.code_bits < 8;
  td_tensorize(sums, lane,
               (has_small_weights ? td_small_dot_intrinsic : td_dot_intrinsic)(te->ir, whole));
}

// Returns the loop over the tiles.
static td_expr store_tiles(td_stage *stored, int64_t tile_rows) {
  const td_expr *axes = stored->te->axes + td_rank(stored->te) - 3;
  td_split_axes rows = td_split(stored, axes[0], tile_rows);
  td_unroll(stored, rows.inner);
  td_unroll(stored, axes[1]);
  td_vectorize(stored, axes[2]);
  return rows.outer;
}

td_strip_loops td_schedule_strips(const td_kernel_site *site, const td_contraction *self,
                                  td_schedule *schedule, td_stage *output, td_expr rows,
                                  td_expr columns) {
  const td_blocking *blocking = &self->blocking;
  td_split_axes strips = td_split(output, rows, blocking->strip_rows),
                blocks = td_split(output, strips.outer, blocking->block_strips),
                panels = td_split(output, columns, self->tile.columns),
                shares = td_split(output, panels.outer, blocking->task_panels);
  TD_REORDER(output, blocks.outer, shares.outer, shares.inner, blocks.inner, strips.inner,
             panels.inner);
  td_expr tasks = blocks.outer;
  if (output->location == TD_AT_ROOT) {
    tasks = td_fuse_outer_loops(output, shares.outer);
    if (blocking->is_parallel) td_parallel(output, tasks);
  }

  td_stage *sums = td_stage_of(schedule, self->sums);
  if (self->stored) {
    td_stage *stored = td_stage_of(schedule, self->stored);
    td_compute_at(stored, output, blocks.inner);
    td_compute_at(sums, stored, store_tiles(stored, self->tile.rows));
  } else {
    td_compute_at(sums, output, blocks.inner);
  }
  schedule_sums(site, self, schedule, sums);
  return (td_strip_loops){tasks, strips.inner, panels.inner};
}

td_expr td_schedule_product(const td_kernel_site *site, const td_contraction *self,
                            td_schedule *schedule, td_stage *output, int batch_rank,
                            int64_t lanes) {
  const td_expr *axes = output->te->axes;
  int last = td_rank(output->te) - 1;
  td_expr rows = td_fuse_all(output, (size_t)(last - batch_rank), axes + batch_rank);
  td_strip_loops strip = td_schedule_strips(site, self, schedule, output, rows, axes[last]);
  if (!self->stored) {
    td_keep_in_registers(output, strip.rows, strip.columns, self->tile.lanes);
    return strip.tasks;
  }
  // What belongs to the columns, such as their scales, is loaded once for all rows.
  td_split_axes vectors = td_split(output, strip.columns, lanes);
  TD_REORDER(output, vectors.outer, strip.rows);
  td_vectorize(output, vectors.inner);
  return strip.tasks;
}
