#include "compiler/schedules/cpu/tiling.h"

#include "base/checked.h"
#include "devices/targets/machine.h"

enum { MIN_STRIP_TILES = 4, MAX_STRIP_TILES = 16, MAX_STREAMED_CACHES = 5 };
// Joining two rows takes a turn from the arithmetic, so tiles of pairs are wide and low.
enum { PAIRED_SUMS = 24, WIDE_VECTORS = 6, MANY_WIDE_PANELS = 8, MAX_PAIRED_ROWS = 8 };

static int64_t bytes_of(td_dtype type) { return (int64_t)td_dtype_bytes(type); }

td_product_shape td_plain_product(const td_target *target, td_dtype type, td_size batches,
                                  td_size rows, td_size depth, td_size columns) {
  td_product_shape shape = {td_dot_for(target, type, type, false),
                            td_size_hint(batches),
                            td_planned(rows),
                            td_planned(columns),
                            td_planned(depth),
                            .has_free_rows = !td_size_is_fixed(rows),
                            .has_free_columns = !td_size_is_fixed(columns)};
  shape.group_columns = shape.columns;
  shape.row_length = shape.rows;
  shape.row_stride = td_size_is_fixed(depth) ? shape.depth : 1;
  return shape;
}

int64_t td_dot_lanes(const td_target *target, const td_dot_instruction *dot) {
  return dot->most_terms ? target->vector_bytes / bytes_of(dot->input) : td_lanes(target, dot->sum);
}

bool td_loads_steps_together(const td_target *target, const td_product_shape *shape) {
  return td_prefers_operands_by_lane(target) && shape->has_runs && !shape->dot.takes_pairs &&
         shape->depth % (TD_STEPS_IN_VECTOR * shape->dot.group) == 0;
}

// The time of one step of a tile, in quarters of a port's cycle. Loads that are hidden count a
// little too, and the weights' most, since they come from further away.
static int64_t step_cost(const td_core *core, const td_dot_instruction *dot, int64_t rows,
                         int64_t vectors) {
  int64_t arithmetic = td_max64(rows * vectors * dot->steps, core->ports * core->latency);
  return td_max64(arithmetic, rows + vectors) * 4 + rows + 3 * vectors;
}

// How many rows can be read side by side before they evict each other from the first cache.
static int64_t rows_without_conflict(const td_core *core, const td_product_shape *shape) {
  int64_t stride = shape->row_stride * bytes_of(shape->dot.input);
  return core->l1_way_bytes / td_gcd(stride, core->l1_way_bytes) * (core->l1_ways - 1);
}

static bool has_sums_of_blocks(const td_product_shape *shape) {
  return shape->code_bits && td_dot_widens(&shape->dot);
}

static int64_t choose_vectors(const td_kernel_site *site, const td_product_shape *shape,
                              int64_t lanes) {
  const td_target *target = site->target;
  // Free columns are packed and summed in whole tiles, however few they are.
  int64_t needed = td_ceil_div(shape->group_columns, lanes),
          most = shape->sums == TD_IN_BLOCKS || shape->has_free_columns
                     ? 2
                     : target->vector_registers / 8;
  // Each block of integers has sums of its own, beside the totals.
  if (has_sums_of_blocks(shape)) return td_min64(needed, 2);
  // A panel of weights must stay in the second cache while the rows go past.
  int64_t vector_bytes =
      shape->depth * td_dot_lanes(target, &shape->dot) * bytes_of(shape->dot.weight);
  if (shape->dot.takes_pairs) {
    bool suits_wide = needed % WIDE_VECTORS == 0 || needed >= MANY_WIDE_PANELS * WIDE_VECTORS;
    if (suits_wide && !site->is_piecewise && WIDE_VECTORS * vector_bytes <= target->l1_bytes)
      return WIDE_VECTORS;
    most = target->vector_registers / 8;
  }
  while (most > 2 && most * vector_bytes > target->l2_bytes / 2) most--;
  // Strips are finished two vectors at a time.
  int64_t step = shape->sums == TD_IN_STRIPS ? 2 : 1;
  if (most == 3 && (needed % 3 || step == 2)) most = 2;
  // Threads share the panels of pieces, and have nothing else to share in a small image.
  for (int64_t parts = td_core_of(target)->least_tasks / 2; site->is_piecewise && parts > 1;
       parts /= 2)
    for (int64_t vectors = most; vectors >= 2; vectors -= step)
      if (needed % (vectors * parts) == 0) return vectors;
  if (needed <= most) return td_max64(needed, 1);
  for (int64_t vectors = most; vectors > most / 2; vectors -= step)
    if (needed % vectors == 0) return vectors;
  return site->is_piecewise && step == 2 ? 2 : most;
}

// A register holds each sum and each vector of weights, one the input, and perhaps one a product.
static int64_t most_rows(const td_target *target, const td_product_shape *shape, int64_t vectors) {
  const td_dot_instruction *dot = &shape->dot;
  if (td_loads_steps_together(target, shape))
    return (target->vector_registers - vectors - 2) / (vectors + 1);
  if (has_sums_of_blocks(shape))
    return td_max64((target->vector_registers - dot->steps - 1) / (2 * vectors) - 1, 1);
  if (shape->code_bits) return td_max64((target->vector_registers - 2) / vectors - 2, 1);
  if (dot->takes_pairs) return td_min64(PAIRED_SUMS / vectors / 2 * 2, MAX_PAIRED_ROWS);
  return td_max64((target->vector_registers - dot->steps) / vectors - 1, 1);
}

// Every tile is computed whole.
static int64_t choose_paired_rows(const td_core *core, const td_product_shape *shape,
                                  int64_t vectors, int64_t most) {
  int64_t best = 2, best_cost = INT64_MAX;
  for (int64_t rows = 2; rows <= most; rows += 2) {
    int64_t cost = td_ceil_div(shape->rows, rows) * step_cost(core, &shape->dot, rows, vectors);
    if (cost >= best_cost) continue;
    best = rows;
    best_cost = cost;
  }
  return best;
}

static int64_t choose_rows(const td_target *target, const td_product_shape *shape,
                           int64_t vectors) {
  const td_core *core = td_core_of(target);
  const td_dot_instruction *dot = &shape->dot;
  int64_t most = td_min64(most_rows(target, shape, vectors), rows_without_conflict(core, shape));
  if (dot->takes_pairs) return choose_paired_rows(core, shape, vectors, most);
  // The last tile repeats the last row, so each row has an address of its own.
  if (shape->has_free_rows) return td_min64(most, core->address_registers);
  int64_t best = 1, best_cost = INT64_MAX;
  for (int64_t rows = 1; rows <= td_min64(most, shape->rows); rows++) {
    // Rows that are not at fixed distances each need an address of their own.
    bool regular = shape->row_length % rows == 0 || rows % shape->row_length == 0 ||
                   shape->row_length == shape->rows;
    if (!regular && rows > core->address_registers) continue;
    int64_t left = shape->rows % rows,
            cost = shape->rows / rows * step_cost(core, dot, rows, vectors) +
                   (left ? step_cost(core, dot, left, vectors) : 0);
    if (cost >= best_cost) continue;
    best = rows;
    best_cost = cost;
  }
  return best;
}

static bool has_groups(const td_product_shape *shape) {
  return shape->group_columns < shape->columns;
}

td_tile td_choose_tile(const td_kernel_site *site, const td_product_shape *shape) {
  const td_target *target = site->target;
  // Neither a vector nor a tile may straddle groups, whose inputs differ.
  bool is_grouped = has_groups(shape);
  int64_t lanes = td_dot_lanes(target, &shape->dot);
  if (is_grouped) lanes = td_gcd(shape->group_columns, lanes);
  else if (shape->sums != TD_IN_REGISTERS) lanes = td_min64(shape->columns, lanes);
  int64_t needed = td_ceil_div(shape->group_columns, lanes);
  int64_t vectors = td_site_knob(site, "vectors", choose_vectors(site, shape, lanes), 1,
                                 td_min64(needed, target->vector_registers / 4));
  if (is_grouped) vectors = td_gcd(needed, vectors);
  int64_t rows = td_site_knob(site, "rows", choose_rows(target, shape, vectors), 1,
                              td_min64(shape->rows, most_rows(target, shape, vectors)));
  return (td_tile){rows, vectors * lanes, lanes};
}

typedef struct {
  int64_t tiles, panels, weight_bytes, tasks;
  bool weights_stay; // in the second cache. Otherwise each block streams them in again.
} demand;

static demand demand_of(const td_target *target, const td_product_shape *shape,
                        const td_tile *tile) {
  int64_t weight_bytes = td_max64(shape->points, 1) * shape->depth * shape->columns *
                         (shape->code_bits ? shape->code_bits : shape->dot.weight.bits) / 8;
  // Transformed inputs and sums are used again in place, so less else goes through the cache.
  int64_t room = shape->sums == TD_IN_BLOCKS ? target->l2_bytes * 2 / 3 : target->l2_bytes / 2;
  return (demand){
      td_max64(td_ceil_div(shape->rows, tile->rows), 1),
      td_max64(td_ceil_div(shape->columns, tile->columns), 1), weight_bytes,
      td_task_count(target, (double)(shape->batches * shape->rows) * (double)weight_bytes / 8),
      weight_bytes <= room};
}

// Finishing a strip has a cost of its own.
static int64_t most_blocks(const td_product_shape *shape, const demand *need) {
  return td_ceil_div(need->tiles, shape->sums == TD_IN_STRIPS ? MIN_STRIP_TILES : 1);
}

// In one pass, a task prepares its rows and takes them through all panels. That needs enough rows
// for all tasks, and weights that stay. Transformed inputs are so large that keeping them in cache
// is worth going without one of the two.
static bool suits_one_pass(const td_target *target, const td_product_shape *shape,
                           const demand *need) {
  if (has_groups(shape)) return false;
  bool has_rows = need->tiles * shape->batches >= need->tasks &&
                  most_blocks(shape, need) * shape->batches >= need->tasks / 2;
  if (shape->sums != TD_IN_BLOCKS) return need->weights_stay && has_rows;
  return need->weights_stay ||
         (has_rows && need->weight_bytes <= (int64_t)MAX_STREAMED_CACHES * target->l2_bytes);
}

// What a block keeps in cache for each of its rows.
static int64_t kept_bytes(const td_product_shape *shape, const td_tile *tile, bool is_one_pass) {
  int64_t inputs = td_max64(shape->row_stride, 1) * bytes_of(shape->dot.input);
  if (shape->sums != TD_IN_BLOCKS) return inputs;
  return shape->points * (tile->columns * bytes_of(shape->dot.sum) + (is_one_pass ? inputs : 0));
}

static int64_t count_blocks(const td_target *target, const td_product_shape *shape,
                            const td_tile *tile, const demand *need, bool is_one_pass) {
  int64_t kept = shape->rows * kept_bytes(shape, tile, is_one_pass);
  // Blocks must be few if each has more than a product to set up, or streams in the weights.
  if (shape->input == TD_COMPUTES_INPUT)
    return td_max64(td_ceil_div(kept, target->l2_bytes / 4),
                    td_ceil_div(need->tasks, shape->batches));
  if (!need->weights_stay) {
    int64_t parts = td_core_of(target)->least_tasks / 2,
            to_share = td_min64(parts / td_gcd(parts, need->panels * shape->batches),
                                need->tiles / MIN_STRIP_TILES);
    return td_max64(td_ceil_div(kept, target->l2_bytes / 2), is_one_pass ? need->tasks : to_share);
  }
  // Otherwise they cost nothing, and finer tasks end closer together.
  int64_t room = shape->sums == TD_IN_REGISTERS ? target->l2_bytes / 8 : target->l1_bytes,
          tasks_per_block = shape->batches * (is_one_pass ? 1 : need->panels);
  int64_t blocks = td_max64(td_ceil_div(kept, room), td_ceil_div(2 * need->tasks, tasks_per_block));
  // Threads that divide the rows find in their own cache what they wrote in the kernel before.
  bool has_few_weights = shape->depth * shape->columns <
                         shape->rows * (td_max64(shape->row_stride, 1) + shape->columns);
  return has_few_weights ? td_round_up(blocks, td_core_of(target)->least_tasks / 2) : blocks;
}

static int64_t most_strip_tiles(const td_target *target, const td_product_shape *shape,
                                const td_tile *tile) {
  if (shape->sums != TD_IN_STRIPS) return shape->sums == TD_IN_REGISTERS ? 1 : shape->rows;
  int64_t tile_bytes = tile->rows * tile->columns * bytes_of(shape->dot.sum);
  return td_max64(td_min64(target->l1_bytes / 2 / tile_bytes, MAX_STRIP_TILES), 1);
}

static td_blocking in_strips(const td_target *target, const td_product_shape *shape,
                             const td_tile *tile, int64_t block_tiles) {
  int64_t strips = td_ceil_div(block_tiles, most_strip_tiles(target, shape, tile));
  return (td_blocking){td_ceil_div(block_tiles, strips) * tile->rows, strips, 1};
}

td_blocking td_as_one_block(const td_target *target, const td_product_shape *shape,
                            const td_tile *tile) {
  return in_strips(target, shape, tile, td_ceil_div(shape->rows, tile->rows));
}

td_blocking td_choose_blocking(const td_kernel_site *site, const td_product_shape *shape,
                               const td_tile *tile) {
  const td_target *target = site->target;
  demand need = demand_of(target, shape, tile);
  bool computes = shape->input == TD_COMPUTES_INPUT,
       is_one_pass =
           computes || (shape->input == TD_MAY_PREPARE &&
                        td_site_knob(site, "one_pass", suits_one_pass(target, shape, &need), 0, 1));
  int64_t blocks =
      td_min64(count_blocks(target, shape, tile, &need, is_one_pass), most_blocks(shape, &need));
  // Some records give the rows of a block, and not the number of blocks.
  int64_t recorded_rows = td_site_setting(site, "block");
  if (recorded_rows > 0 && recorded_rows <= shape->rows)
    blocks = td_ceil_div(shape->rows, recorded_rows);
  blocks = td_site_knob(site, computes ? "bands" : "blocks",
                        td_min64(td_max64(blocks, 1), need.tiles), 1, need.tiles);
  int64_t shares = is_one_pass ? 1 : need.panels;
  // A piece of another operator's task is not shared out further.
  if (!computes && !site->is_piecewise)
    shares = td_site_knob(site, "shares", shares, 1, need.panels);

  td_blocking blocking = in_strips(target, shape, tile, td_ceil_div(need.tiles, blocks));
  blocking.task_panels = td_ceil_div(need.panels, shares);
  // Narrow inputs are so quick to stage that the task of each panel may do it again, and each
  // group has inputs of its own.
  blocking.tasks_prepare = is_one_pass || (shape->input == TD_MAY_PREPARE &&
                                           (shape->sums == TD_IN_STRIPS || has_groups(shape)));
  blocking.is_parallel = need.tasks > 1;
  return blocking;
}
