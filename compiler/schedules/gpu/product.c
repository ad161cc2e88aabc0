// Operands and sums are padded with zeros to whole tiles, so that only the copies into shared
// memory and the final stores have conditions. For constant weights the padding is done beforehand.
#include "compiler/schedules/gpu/product.h"

#include "base/checked.h"
#include "compiler/loops/gpu/launches.h"
#include "compiler/schedules/gpu/tensor_cores.h"

enum { MIN_ROWS = 4, MIN_COLUMNS = 4, WIDEST_COPY_BYTES = 16, DEPTH_PER_READ = 4, THREADS = 128 };

static td_te *padded_operand(const td_tiled_product *self, td_ir *ir, int which, bool is_shared) {
  const td_gpu_product *shape = &self->shape;
  const td_gpu_tile *tile = &self->tile;
  td_size depth = td_size_mul(tile->steps, tile->splits * tile->depth);
  int64_t step = which ? tile->columns : tile->rows;
  if (is_shared) step = td_max64(step, TD_MAX_USUAL_SIDE);
  td_size side = td_size_round_up(which ? shape->columns : shape->rows, step);
  td_te *te = which ? td_compute_over(ir, "right", TD_DIMS(shape->batches, depth, side))
                    : td_compute_over(ir, "left", TD_DIMS(shape->batches, side, depth));
  td_expr inside = td_lt_size(ir, te->axes[1], which ? shape->depth : shape->rows);
  inside = td_and(ir, inside, td_lt_size(ir, te->axes[2], which ? shape->columns : shape->depth));
  td_expr value = self->read[which](self->context, te->axes);
  return td_define(
      te, td_cast(ir, shape->type, td_guard(ir, inside, value, td_number(ir, value->type, 0))));
}

static td_te *sum_products(const td_tiled_product *self, td_ir *ir) {
  const td_gpu_tile *tile = &self->tile;
  td_te *const *operands = self->operands;
  td_te *sums = td_compute_over(ir, "sums",
                                TD_DIMS(td_size_mul(self->shape.batches, tile->splits),
                                        td_size_round_up(self->shape.rows, tile->rows),
                                        td_size_round_up(self->shape.columns, tile->columns)));
  td_size share = td_size_mul(tile->steps, tile->depth);
  td_expr batch = td_divi(ir, sums->axes[0], tile->splits),
          depth = td_mul_size(ir, td_modi(ir, sums->axes[0], tile->splits), share);
  depth = td_add(ir, depth, td_reduce_along(sums, "k", share));
  td_expr left = td_cast(ir, self->sum_type, TD_AT(operands[0], batch, sums->axes[1], depth)),
          right = td_cast(ir, self->sum_type, TD_AT(operands[1], batch, depth, sums->axes[2]));
  return td_define_reduction(sums, TD_ADD, td_mul(ir, left, right));
}

// Where programs share weights, only those decide whether they are laid out for tiles.
static bool is_thin(const td_gpu_product *shape, td_size side, int64_t least,
                    const td_te *operand) {
  return td_size_below(side, least) && (!shape->shares_weights || operand->is_constant);
}

bool td_define_gpu_product(td_kernel_site *site, td_tiled_product *product) {
  td_ir *ir = site->call->ir;
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  td_gpu_product *shape = &product->shape;
  td_te *const *inputs = site->call->inputs;
  shape->shares_weights =
      site->shares_weights && (inputs[0]->is_constant || inputs[1]->is_constant);
  if (is_thin(shape, shape->rows, MIN_ROWS, inputs[0]) ||
      is_thin(shape, shape->columns, MIN_COLUMNS, inputs[1]) || td_size_is(shape->depth, 0))
    return false;
  shape->uses_tensor_cores =
      limits.has_tensor_cores && td_dtype_equal(product->sum_type, TD_F32) &&
      (limits.allows_float16 || td_dtype_equal(product->operand_type, TD_F16));
  shape->type = shape->uses_tensor_cores ? TD_F16 : product->sum_type;
  if (!td_choose_gpu_tile(site, shape, &product->tile)) return false;

  for (int i = 0; i < 2; i++)
    product->operands[i] =
        padded_operand(product, ir, i, shape->shares_weights && inputs[i]->is_constant);
  product->sums = sum_products(product, ir);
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

static void make_vector(td_stage *stage, td_expr axis, bool is_regular) {
  (is_regular && td_is_float(td_type(stage->te)) ? td_vectorize : td_unroll)(stage, axis);
}

// All threads of the block take turns along the rows, `width` elements at a time.
static void spread_over_block(td_stage *stage, td_expr rows, td_expr columns, int64_t width,
                              const td_gpu_tile *tile) {
  td_split_axes parts = td_split(stage, columns, width);
  make_vector(stage, parts.inner, width > 1);
  td_expr rest = td_fuse(stage, rows, parts.outer);
  for (int i = 0; i < 3; i++) {
    parts = td_split(stage, rest, tile->threads[i]);
    td_bind(stage, parts.inner, TD_THREAD_X - i);
    rest = parts.outer;
  }
  td_unroll(stage, rest);
}

// Ranges alone cannot show that a tile lies within a free extent that was padded for it.
static void compute_tile_at(td_stage *stage, const td_stage *parent, td_expr axis) {
  td_compute_at(stage, parent, axis);
  stage->has_whole_tiles = true;
}

static void align_rows(const td_tiled_product *self, td_stage *stage, int64_t length) {
  int64_t gap = td_row_gap(&self->shape, td_type(stage->te));
  if (gap) td_storage_align(stage, stage->te->axes[1], length + gap, 0);
}

static void copy_operands(const td_tiled_product *self, td_schedule *schedule, td_stage *sums,
                          td_expr steps) {
  const td_gpu_tile *tile = &self->tile;
  for (int i = 0; i < 2; i++) {
    const td_te *operand = self->operands[i];
    td_stage *copy = td_cache_read(schedule, operand, "shared", 1, &sums);
    compute_tile_at(copy, sums, steps);
    td_dtype source = operand->is_constant ? td_type(operand) : self->sum_type;
    int64_t widest = WIDEST_COPY_BYTES / (int64_t)td_dtype_bytes(source);
    spread_over_block(copy, copy->te->axes[1], copy->te->axes[2],
                      operand->is_constant ? widest : td_dividing_power(self->runs[i], widest),
                      tile);
    align_rows(self, copy, i ? tile->columns : tile->depth);
  }
  td_pragma(sums, steps, TD_FETCH_AHEAD, 1);
}

// How many neighbouring columns of the result, up to a thread's, no edge ever separates.
static int64_t whole_columns(const td_stage *result) {
  return td_dividing_power(td_extent(result->te, td_rank(result->te) - 1), TD_THREAD_COLUMNS);
}

static void use_registers(const td_kernel_site *site, td_schedule *schedule, td_stage *result,
                          td_expr rows, td_expr columns) {
  const td_tiled_product *self = site->choices;
  const td_gpu_tile *tile = &self->tile;
  td_tile_axes threads =
      td_tile_loops(result, rows, columns, tile->inner_rows, tile->inner_columns);
  td_bind(result, threads.rows.outer, TD_THREAD_Y);
  td_bind(result, threads.columns.outer, TD_THREAD_X);
  td_unroll(result, threads.rows.inner);
  make_vector(result, threads.columns.inner, whole_columns(result) == tile->inner_columns);

  td_stage *sums = td_stage_of(schedule, self->sums);
  const td_expr *axes = sums->te->axes;
  compute_tile_at(sums, result, threads.columns.outer);
  td_split_axes steps = td_split(sums, sums->reduce_axes.items[0], tile->depth),
                reads = td_split(sums, steps.inner, DEPTH_PER_READ);
  TD_REORDER(sums, steps.outer, reads.outer, reads.inner, axes[1], axes[2]);
  if (!td_gpu_dialect_of(site->target)->driver_unrolls) td_unroll(sums, reads.outer);
  td_unroll(sums, reads.inner);
  td_unroll(sums, axes[1]);
  make_vector(sums, axes[2], true);
  copy_operands(self, schedule, sums, steps.outer);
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
  compute_tile_at(staged, result, blocks.columns.outer);
  align_rows(self, staged, tile->columns);
  td_tile_axes warps = td_tile_loops(staged, staged->te->axes[1], staged->te->axes[2],
                                     tile->inner_rows, tile->inner_columns);
  td_bind(staged, warps.rows.outer, TD_THREAD_Y);
  td_bind(staged, warps.columns.outer, TD_THREAD_Z);
  td_tensorize(staged, unroll_warp_tiles(staged, warps.rows.inner, warps.columns.inner).rows.inner,
               td_warp_store(schedule->ir));

  td_stage *sums = td_stage_of(schedule, self->sums);
  compute_tile_at(sums, staged, warps.columns.outer);
  td_tile_axes tiles = unroll_warp_tiles(sums, sums->te->axes[1], sums->te->axes[2]);
  td_split_axes steps = td_split(sums, sums->reduce_axes.items[0], tile->depth),
                depth = td_split(sums, steps.inner, TD_WARP_TILE);
  TD_REORDER(sums, steps.outer, depth.outer, tiles.rows.outer, tiles.columns.outer,
             tiles.rows.inner, tiles.columns.inner, depth.inner);
  td_unroll(sums, depth.outer);
  td_tensorize(sums, tiles.rows.inner, td_warp_multiply(schedule->ir));
  copy_operands(self, schedule, sums, steps.outer);
}

void td_schedule_gpu_product(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const td_tiled_product *self = site->choices;
  td_stage *result = self->partials ? td_stage_of(schedule, self->partials) : output;
  if (self->partials) {
    td_compute_root(result);
    td_bind_elements(output, td_min64(THREADS, td_gpu_limits_of(site->target).threads));
  }
  const td_expr *axes = result->te->axes;
  int first = self->partials ? 1 : self->row_axis, last = td_rank(result->te) - 1;
  td_expr rows = td_fuse_all(result, (size_t)(last - first), axes + first);
  td_tile_axes blocks =
      td_tile_loops(result, rows, axes[last], self->tile.rows, self->tile.columns);
  if (first) td_bind(result, axes[0], TD_BLOCK_Z);
  td_bind(result, blocks.rows.outer, TD_BLOCK_X);
  td_bind(result, blocks.columns.outer, TD_BLOCK_Y);
  if (self->shape.uses_tensor_cores) use_tensor_cores(self, schedule, result, blocks);
  else use_registers(site, schedule, result, blocks.rows.inner, blocks.columns.inner);
}
