// Operands and sums are padded with zeros to whole tiles, so that only the copies into shared
// memory and the final stores have conditions. For constant weights the padding is done beforehand.
#include "compiler/schedules/gpu/product.h"

#include "base/checked.h"
#include "base/memory.h"
#include "compiler/loops/gpu/launches.h"
#include "compiler/schedules/gpu/tensor_cores.h"
#include "devices/targets/precision.h"

enum { MIN_ROWS = 4, MIN_COLUMNS = 4, WIDEST_COPY_BYTES = 16 };
// With fewer products in a sum, a layer waits for its stores, and would lose accuracy for nothing.
enum { MIN_HALF_DEPTH = 16 };

// How many of a column's neighbours in depth lie side by side in the right operand.
static int64_t group_of(const td_tiled_product *self) {
  return self->shape.arithmetic == TD_BYTE_DOTS ? TD_GPU_LANES : 1;
}

// [batch, row, depth], or [batch, depth / group, column * group + depth % group].
static td_te *padded_operand(const td_tiled_product *self, td_ir *ir, int which) {
  const td_gpu_product *shape = &self->shape;
  const td_gpu_tile *tile = &self->tile;
  int64_t group = which ? group_of(self) : 1;
  td_size depth = td_size_mul(tile->steps, tile->splits * tile->depth / group),
          side = td_size_mul(td_padded_side(shape, tile, which), group);
  td_te *te = which ? td_compute_over(ir, "right", TD_DIMS(shape->batches, depth, side))
                    : td_compute_over(ir, "left", TD_DIMS(shape->batches, side, depth));
  td_expr at[] = {te->axes[0], te->axes[1], te->axes[2]};
  if (group > 1) {
    at[1] = td_add(ir, td_muli(ir, at[1], group), td_modi(ir, at[2], group));
    at[2] = td_divi(ir, at[2], group);
  }
  td_expr inside = td_lt_size(ir, at[1], which ? shape->depth : shape->rows);
  inside = td_and(ir, inside, td_lt_size(ir, at[2], which ? shape->columns : shape->depth));
  td_expr value = self->read[which](self->context, at);
  return td_define(te, td_cast(ir, shape->types[which],
                               td_guard(ir, inside, value, td_number(ir, value->type, 0))));
}

// Defines `te`, whose axes start with the batch and end with the row and the column, as the sum of
// `count` products from `first` on. Both count groups.
static td_te *define_products(const td_tiled_product *self, td_te *te, td_dtype type, td_expr first,
                              td_size count) {
  td_ir *ir = te->ir;
  int64_t splits = self->tile.splits, group = group_of(self);
  td_size share = td_size_mul(self->tile.steps, self->tile.depth / group);
  td_expr batch = td_divi(ir, te->axes[0], splits), row = te->axes[td_rank(te) - 2],
          column = te->axes[td_rank(te) - 1],
          start = td_add(ir, td_mul_size(ir, td_modi(ir, te->axes[0], splits), share), first),
          depth = td_add(ir, start, td_reduce_along(te, "k", count)), along = depth;
  if (group > 1) {
    td_expr member = td_reduce_along(te, "g", group);
    along = td_add(ir, td_muli(ir, depth, group), member);
    column = td_add(ir, td_muli(ir, column, group), member);
  }
  td_expr left = td_cast(ir, type, TD_AT(self->operands[0], batch, row, along)),
          right = td_cast(ir, type, TD_AT(self->operands[1], batch, depth, column));
  return td_define_reduction(te, TD_ADD, td_mul(ir, left, right));
}

static void define_sums(td_tiled_product *self, td_ir *ir) {
  const td_gpu_tile *tile = &self->tile;
  td_size batches = td_size_mul(self->shape.batches, tile->splits),
          rows = td_size_round_up(self->shape.rows, tile->rows),
          columns = td_size_round_up(self->shape.columns, tile->columns);
  if (self->shape.arithmetic != TD_HALF_SUMS) {
    self->sums = self->products = td_compute_over(ir, "sums", TD_DIMS(batches, rows, columns));
    define_products(self, self->sums, self->sum_type, td_index(ir, 0),
                    td_size_mul(tile->steps, tile->depth / group_of(self)));
    return;
  }
  td_te *steps = td_compute_over(ir, "steps", TD_DIMS(batches, tile->steps, rows, columns));
  self->products = define_products(self, steps, TD_F16, td_muli(ir, steps->axes[1], tile->depth),
                                   TD_SIZE(tile->depth));
  td_te *sums = self->sums = td_compute_over(ir, "sums", TD_DIMS(batches, rows, columns));
  td_expr step = td_reduce_along(sums, "step", tile->steps);
  td_define_reduction(
      sums, TD_ADD,
      td_cast(ir, TD_F32, TD_AT(steps, sums->axes[0], step, sums->axes[1], sums->axes[2])));
}

// Where programs share weights, only those decide whether they are laid out for tiles.
static bool is_thin(const td_gpu_product *shape, int operand) {
  return td_size_below(operand ? shape->columns : shape->rows, operand ? MIN_COLUMNS : MIN_ROWS) &&
         (shape->is_shared[operand] || !shape->is_shared[!operand]);
}

void td_choose_gpu_arithmetic(const td_kernel_site *site, td_tiled_product *product) {
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  td_gpu_product *shape = &product->shape;
  const char *precision = td_precision_in_effect(site->target);
  if (shape->types[0].bits) return;
  shape->types[0] = shape->types[1] = product->sum_type;
  if (!td_dtype_equal(product->sum_type, TD_F32)) return;
  if (limits.has_tensor_cores &&
      (!td_streq(precision, "fp32") || td_dtype_equal(product->operand_type, TD_F16))) {
    shape->arithmetic = TD_TENSOR_CORES;
    shape->types[0] = shape->types[1] = TD_F16;
  } else if (td_streq(precision, "half") && site->call->inputs[1]->is_constant &&
             !td_size_below(shape->depth, MIN_HALF_DEPTH)) {
    shape->types[1] = TD_F16;
    if (limits.family->emulates_float16) return;
    shape->arithmetic = TD_HALF_SUMS;
    shape->types[0] = TD_F16;
  }
}

bool td_define_gpu_product(td_kernel_site *site, td_tiled_product *product) {
  td_ir *ir = site->call->ir;
  td_gpu_product *shape = &product->shape;
  for (int i = 0; i < 2; i++)
    shape->is_shared[i] = site->shares_weights && site->call->inputs[i]->is_constant;
  if (is_thin(shape, 0) || is_thin(shape, 1) || td_size_is(shape->depth, 0)) return false;
  td_choose_gpu_arithmetic(site, product);
  if (!td_choose_gpu_tile(site, shape, &product->tile)) return false;

  for (int i = 0; i < 2; i++) product->operands[i] = padded_operand(product, ir, i);
  define_sums(product, ir);
  if (product->tile.splits > 1 || product->has_odd_order) {
    td_te *partials = product->partials =
        td_compute_over(ir, "partials", td_extents(product->sums));
    td_define(partials, td_at(product->sums, partials->axes));
  }
  site->choices = product;
  return true;
}

td_expr td_gpu_product_at(const td_tiled_product *product, td_expr batch, td_expr row,
                          td_expr column) {
  if (!product->partials) return TD_AT(product->sums, batch, row, column);
  td_ir *ir = product->sums->ir;
  td_expr first = td_muli(ir, batch, product->tile.splits), total = NULL;
  for (int64_t i = 0; i < product->tile.splits; i++) {
    td_expr part = TD_AT(product->partials, td_addi(ir, first, i), row, column);
    total = total ? td_add(ir, total, part) : part;
  }
  return total;
}

// Splits off vectors of `lanes`, which stay scalars if that is 1, and returns the loop over them.
static td_expr make_vectors(td_stage *stage, td_expr axis, int64_t lanes) {
  td_split_axes parts = td_split(stage, axis, lanes);
  (lanes > 1 ? td_vectorize : td_unroll)(stage, parts.inner);
  return parts.outer;
}

// All threads of the block take turns along the rows, `width` elements at a time.
static void spread_over_block(td_stage *stage, td_expr rows, td_expr columns, int64_t width,
                              const td_gpu_tile *tile) {
  td_expr rest = td_fuse(stage, rows, make_vectors(stage, columns, width));
  for (int i = 0; i < 3; i++) {
    td_split_axes parts = td_split(stage, rest, tile->threads[i]);
    td_bind(stage, parts.inner, TD_THREAD_X - i);
    rest = parts.outer;
  }
  td_unroll(stage, rest);
}

static void align_rows(const td_tiled_product *self, td_stage *stage, int64_t length) {
  int64_t gap = td_row_gap(&self->shape, td_type(stage->te));
  if (gap) td_storage_align(stage, stage->te->axes[1], length + gap, 0);
}

static int64_t copy_width(const td_tiled_product *self, int which) {
  const td_te *operand = self->operands[which];
  bool is_wide = self->shape.arithmetic == TD_TENSOR_CORES && operand->is_constant;
  td_dtype source = operand->is_constant ? td_type(operand) : self->sum_type;
  int64_t widest = WIDEST_COPY_BYTES / (int64_t)td_dtype_bytes(source);
  if (!is_wide) widest = td_min64(widest, TD_GPU_LANES);
  return operand->is_constant ? widest : td_dividing_power(self->runs[which], widest);
}

static td_stage *copy_operand(const td_tiled_product *self, td_schedule *schedule, int which,
                              const td_stage *parent, td_expr axis) {
  td_stage *reader = td_stage_of(schedule, self->products),
           *copy = td_cache_read(schedule, self->operands[which],
                                 self->tile.is_staged ? "shared" : "local", 1, &reader);
  td_compute_tile_at(copy, parent, axis);
  return copy;
}

static void stage_operands(const td_tiled_product *self, td_schedule *schedule, td_stage *sums,
                           td_expr steps) {
  const td_gpu_tile *tile = &self->tile;
  for (int i = 0; i < 2; i++) {
    td_stage *copy = copy_operand(self, schedule, i, sums, steps);
    spread_over_block(copy, copy->te->axes[1], copy->te->axes[2], copy_width(self, i), tile);
    align_rows(self, copy, i ? tile->columns : tile->depth);
  }
  td_pragma(sums, steps, TD_FETCH_AHEAD, 1);
}

static void read_into_registers(const td_tiled_product *self, td_schedule *schedule, int which,
                                td_expr axis) {
  td_stage *copy = copy_operand(self, schedule, which, td_stage_of(schedule, self->products), axis);
  td_unroll(copy, copy->te->axes[1]);
  td_unroll(copy, make_vectors(copy, copy->te->axes[2], copy_width(self, which)));
}

// How many neighbouring columns of the result, up to a vector, no edge ever separates.
static int64_t whole_columns(const td_stage *result) {
  return td_dividing_power(td_extent(result->te, td_rank(result->te) - 1), TD_GPU_LANES);
}

// Writes a thread's tile out, inside all other loops. Returns the loop over the lanes.
static td_expr unroll_tile(td_stage *stage) {
  const td_expr *axes = stage->te->axes + td_rank(stage->te) - 2;
  td_split_axes columns = td_split(stage, axes[1], TD_GPU_LANES);
  td_exprs order = {0};
  td_arena *arena = &stage->te->ir->arena;
  td_expr member = stage->reduce_axes.count > 1 ? stage->reduce_axes.items[1] : NULL;
  for (size_t i = 0; i < stage->leaves.count; i++)
    if (stage->leaves.items[i].reduces && stage->leaves.items[i].axis != member)
      TD_PUSH(arena, &order, stage->leaves.items[i].axis);
  td_expr tile[] = {axes[0], columns.outer, columns.inner};
  for (size_t i = 0; i < TD_COUNT(tile); i++) TD_PUSH(arena, &order, tile[i]);
  td_reorder(stage, order.count, order.items);
  td_unroll(stage, axes[0]);
  td_unroll(stage, columns.outer);
  return columns.inner;
}

// With a loop of its own for each of a convolution's taps, their padding is tested outside that.
static td_expr split_off_runs(const td_tiled_product *self, td_stage *sums, td_expr steps) {
  if (self->tile.is_staged || !td_size_is_fixed(self->runs[0]) ||
      !td_size_is_fixed(self->tile.steps))
    return steps;
  int64_t run = td_size_value(self->runs[0]), depth = self->tile.depth;
  bool has_runs = run % depth == 0 && td_size_value(self->tile.steps) % (run / depth) == 0;
  return has_runs ? td_split(sums, steps, run / depth).inner : steps;
}

// Returns the loop over the steps, which is one of the sums'.
static td_expr multiply_in_registers(const td_target *target, const td_tiled_product *self,
                                     td_schedule *schedule) {
  td_stage *sums = td_stage_of(schedule, self->sums),
           *products = td_stage_of(schedule, self->products);
  int64_t group = group_of(self);
  td_split_axes steps = {sums->reduce_axes.items[0], products->reduce_axes.items[0]};
  if (products == sums) steps = td_split(sums, steps.outer, self->tile.depth / group);
  steps.outer = split_off_runs(self, sums, steps.outer);
  if (products != sums) {
    td_vectorize(sums, unroll_tile(sums));
    td_compute_tile_at(products, sums, steps.outer);
  }
  td_split_axes reads = td_split(products, steps.inner, TD_GPU_LANES / group);
  td_expr lanes = unroll_tile(products);
  if (self->tile.is_staged && !td_gpu_dialect_of(target)->driver_unrolls)
    td_unroll(products, reads.outer);
  td_unroll(products, reads.inner);
  td_dot_shape dot = {TD_GPU_LANES, TD_GPU_LANES, TD_I8, TD_I8};
  if (group > 1) td_tensorize(products, lanes, td_dot_intrinsic(schedule->ir, dot));
  else td_vectorize(products, lanes);
  if (!self->tile.is_staged) {
    read_into_registers(self, schedule, 0, reads.outer);
    read_into_registers(self, schedule, 1, reads.inner);
  }
  return steps.outer;
}

static void use_registers(const td_target *target, const td_tiled_product *self,
                          td_schedule *schedule, td_stage *result, td_tile_axes blocks) {
  const td_gpu_tile *tile = &self->tile;
  td_tile_axes threads = td_tile_loops(result, blocks.rows.inner, blocks.columns.inner,
                                       tile->inner_rows, tile->inner_columns);
  td_expr thread = threads.columns.outer;
  if (tile->is_staged) td_bind(result, threads.rows.outer, TD_THREAD_Y);
  else thread = td_fuse(result, threads.rows.outer, thread);
  td_bind(result, thread, TD_THREAD_X);
  td_unroll(result, threads.rows.inner);
  int64_t lanes = whole_columns(result) == TD_GPU_LANES ? TD_GPU_LANES : 1;
  td_unroll(result, make_vectors(result, threads.columns.inner, lanes));

  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_tile_at(sums, result, thread);
  td_expr steps = multiply_in_registers(target, self, schedule);
  if (tile->is_staged) stage_operands(self, schedule, sums, steps);
}

static td_tile_axes unroll_warp_tiles(td_stage *stage, td_expr rows, td_expr columns) {
  td_tile_axes tiles = td_tile_loops(stage, rows, columns, TD_WARP_TILE, TD_WARP_TILE);
  td_unroll(stage, tiles.rows.outer);
  td_unroll(stage, tiles.columns.outer);
  return tiles;
}

// No thread knows which sums it holds, so they pass through shared memory on their way out.
static void use_tensor_cores(const td_tiled_product *self, td_schedule *schedule, td_stage *result,
                             td_tile_axes blocks) {
  const td_gpu_tile *tile = &self->tile;
  spread_over_block(result, blocks.rows.inner, blocks.columns.inner, whole_columns(result), tile);
  td_stage *staged = td_cache_read(schedule, self->sums, "shared", 0, NULL);
  td_compute_tile_at(staged, result, blocks.columns.outer);
  align_rows(self, staged, tile->columns);
  td_tile_axes warps = td_tile_loops(staged, staged->te->axes[1], staged->te->axes[2],
                                     tile->inner_rows, tile->inner_columns);
  td_bind(staged, warps.rows.outer, TD_THREAD_Y);
  td_bind(staged, warps.columns.outer, TD_THREAD_Z);
  td_tensorize(staged, unroll_warp_tiles(staged, warps.rows.inner, warps.columns.inner).rows.inner,
               td_warp_store(schedule->ir));

  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_tile_at(sums, staged, warps.columns.outer);
  td_tile_axes tiles = unroll_warp_tiles(sums, sums->te->axes[1], sums->te->axes[2]);
  td_split_axes steps = td_split(sums, sums->reduce_axes.items[0], tile->depth),
                depth = td_split(sums, steps.inner, TD_WARP_TILE);
  TD_REORDER(sums, steps.outer, depth.outer, tiles.rows.outer, tiles.columns.outer,
             tiles.rows.inner, tiles.columns.inner, depth.inner);
  td_unroll(sums, depth.outer);
  td_tensorize(sums, tiles.rows.inner, td_warp_multiply(schedule->ir));
  stage_operands(self, schedule, sums, steps.outer);
}

void td_schedule_gpu_sums(const td_target *target, const td_tiled_product *self,
                          td_schedule *schedule, td_stage *output) {
  td_stage *result = self->partials ? td_stage_of(schedule, self->partials) : output;
  if (self->partials) td_compute_root(result);
  const td_expr *axes = result->te->axes;
  int first = self->partials ? 1 : self->row_axis, last = td_rank(result->te) - 1;
  td_expr rows = td_fuse_all(result, (size_t)(last - first), axes + first);
  td_tile_axes blocks =
      td_tile_loops(result, rows, axes[last], self->tile.rows, self->tile.columns);
  if (first) td_bind(result, axes[0], TD_BLOCK_Z);
  td_bind(result, blocks.rows.outer, TD_BLOCK_X);
  td_bind(result, blocks.columns.outer, TD_BLOCK_Y);
  if (self->shape.arithmetic == TD_TENSOR_CORES) use_tensor_cores(self, schedule, result, blocks);
  else use_registers(target, self, schedule, result, blocks);
}

void td_schedule_gpu_product(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const td_tiled_product *self = site->choices;
  td_schedule_gpu_sums(site->target, self, schedule, output);
  if (self->partials) td_bind_elements(output, td_choose_gpu_threads(site));
}
