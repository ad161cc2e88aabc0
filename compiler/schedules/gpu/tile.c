// Where local memory is real, a block stages its operands there. Elsewhere that would only add
// copies and barriers, so each thread reads its own, for as many sums as its registers hold.
#include "compiler/schedules/gpu/tile.h"

#include <math.h>

#include "base/checked.h"
#include "compiler/loops/gpu/launches.h"

enum {
  MIN_SIDE = 16,
  MAX_SIDE = 128,
  MAX_DEPTH = 64,
  MAX_SPLITS = 32,
  MAX_FREE_SPLITS = 4, // each has a copy of the result, which may turn out large
  MAX_STAGED_ROWS = 8,
  MAX_INNER_SIDE = 16,
  MAX_THREADS = 512,
  ADDRESS_REGISTERS = 8,
};

static int64_t bytes_of(td_dtype type) { return (int64_t)td_dtype_bytes(type); }

// Tensor cores read rows that are aligned to 32 bytes, and the gap spreads those over the banks.
int64_t td_row_gap(const td_gpu_product *product, td_dtype type) {
  return product->arithmetic == TD_TENSOR_CORES ? TD_SHARED_ALIGNMENT / bytes_of(type) : 0;
}

td_size td_padded_side(const td_gpu_product *product, const td_gpu_tile *tile, int operand) {
  int64_t step = operand ? tile->columns : tile->rows;
  if (product->is_shared[operand] && !(tile->is_staged && step > TD_MAX_USUAL_SIDE))
    step = TD_MAX_USUAL_SIDE;
  return td_size_round_up(operand ? product->columns : product->rows, step);
}

static int64_t shared_bytes(const td_gpu_product *product, const td_gpu_tile *tile) {
  int64_t gap = td_row_gap(product, product->types[0]);
  int64_t sums = product->arithmetic == TD_TENSOR_CORES
                     ? tile->rows * (tile->columns + td_row_gap(product, TD_F32))
                     : 0;
  return tile->rows * (tile->depth + gap) * bytes_of(product->types[0]) +
         tile->depth * (tile->columns + gap) * bytes_of(product->types[1]) +
         sums * (int64_t)sizeof(float);
}

static int64_t usable_splits(const td_gpu_product *product, td_size steps, int64_t splits) {
  if (!td_size_is_fixed(steps)) return 1;
  if (!td_dims_are_fixed(&TD_DIMS(product->batches, product->rows, product->columns)))
    splits = td_min64(splits, MAX_FREE_SPLITS);
  int64_t count = td_size_value(steps);
  if (!product->is_shared[0] && !product->is_shared[1])
    return td_ceil_div(count, td_ceil_div(count, splits));
  while (count % splits) splits--;
  return splits;
}

static td_gpu_tile with_splits(const td_gpu_product *product, td_gpu_tile tile, int64_t splits) {
  td_size steps = td_size_ceil_div(product->depth, tile.depth);
  tile.splits = usable_splits(product, steps, splits);
  tile.steps = td_size_ceil_div(steps, tile.splits);
  return tile;
}

static int64_t block_threads(const td_gpu_tile *tile) {
  return tile->threads[0] * tile->threads[1] * tile->threads[2];
}

static bool fits(const td_gpu_limits *limits, const td_gpu_product *product,
                 const td_gpu_tile *tile) {
  for (int i = 0; i < 2; i++) {
    int64_t side = td_size_hint(i ? product->columns : product->rows);
    if (td_round_up(side, i ? tile->columns : tile->rows) >
        td_size_hint(td_padded_side(product, tile, i)))
      return false;
  }
  return block_threads(tile) <= td_min64(limits->threads, MAX_THREADS) &&
         (!tile->is_staged || shared_bytes(product, tile) <= limits->shared_bytes) &&
         td_size_hint(product->batches) * tile->splits <= limits->grid_side &&
         td_ceil_div(td_size_hint(product->columns), tile->columns) <= limits->grid_side;
}

static double products_per_cycle(const td_gpu_family *family, td_gpu_arithmetic arithmetic) {
  switch (arithmetic) {
  case TD_TENSOR_CORES: return fmax(family->tensor_products_per_cycle, family->products_per_cycle);
  case TD_BYTE_DOTS: return TD_GPU_LANES * family->products_per_cycle;
  case TD_HALF_SUMS: return 2 * family->products_per_cycle;
  default: return family->products_per_cycle;
  }
}

double td_cycles_to_move(const td_gpu_limits *limits, double floats) {
  const td_gpu_family *family = limits->family;
  double speed = family->has_local_memory
                     ? family->bytes_per_cycle
                     : fmin(family->bytes_per_cycle, family->cached_bytes_per_cycle);
  return floats * sizeof(float) / speed / (double)limits->compute_units;
}

// What one block takes for one step, if it has a compute unit to itself.
static double cycles_of_step(const td_gpu_limits *limits, const td_gpu_product *product,
                             const td_gpu_tile *tile) {
  const td_gpu_family *family = limits->family;
  double bytes = (double)tile->depth * sizeof(float),
         work = (double)(tile->rows * tile->columns * tile->depth) /
                products_per_cycle(family, product->arithmetic);
  int64_t threads = block_threads(tile);
  if (!tile->is_staged)
    work += (double)(threads * (tile->inner_rows + tile->inner_columns)) * bytes /
            family->cached_bytes_per_cycle;
  return work * (double)td_round_up(threads, limits->subgroup_threads) / (double)threads +
         (double)(tile->rows + tile->columns) * bytes / family->bytes_per_cycle;
}

// A sum takes several times the code if it is stored alone, or requantised.
static double price_of_code(const td_gpu_family *family, const td_gpu_product *product,
                            const td_gpu_tile *tile) {
  enum { LONG_EPILOGUE = 4 };
  bool is_short = td_dividing_power(product->columns, TD_GPU_LANES) == TD_GPU_LANES &&
                  td_is_float(product->types[0]);
  return family->price_of_sum *
         (double)(tile->inner_rows * tile->inner_columns * (is_short ? 1 : LONG_EPILOGUE));
}

static double cycles(const td_gpu_limits *limits, const td_gpu_product *product,
                     const td_gpu_tile *tile) {
  const td_gpu_family *family = limits->family;
  int64_t blocks = td_size_hint(product->batches) * tile->splits *
                   td_ceil_div(td_size_hint(product->rows), tile->rows) *
                   td_ceil_div(td_size_hint(product->columns), tile->columns);
  double step =
      cycles_of_step(limits, product, tile) * (double)td_ceil_div(blocks, limits->compute_units);
  double total = (double)td_size_hint(tile->steps) * fmax(step, family->latency_of_step);
  total += price_of_code(family, product, tile);
  if (tile->splits == 1) return total;
  double partials = (double)(blocks * tile->rows * tile->columns);
  return total + family->latency_of_launch + td_cycles_to_move(limits, 2 * partials);
}

typedef struct {
  td_gpu_limits limits;
  const td_gpu_product *product;
  td_gpu_tile best;
  double least; // cycles; infinite until a tile fits
} search;

static void try_tile(search *self, td_gpu_tile tile) {
  for (int64_t splits = 1; splits <= MAX_SPLITS; splits += tile.is_staged ? 1 : splits) {
    tile = with_splits(self->product, tile, splits);
    double cost = cycles(&self->limits, self->product, &tile);
    if (cost >= self->least || !fits(&self->limits, self->product, &tile)) continue;
    self->least = cost;
    self->best = tile;
  }
}

static td_gpu_tile staged_tile(const td_gpu_product *product, int64_t rows, int64_t columns,
                               int64_t depth, int64_t inner_rows) {
  td_gpu_tile tile = {rows, columns, depth, inner_rows, TD_GPU_LANES, .is_staged = true};
  bool has_warps = product->arithmetic == TD_TENSOR_CORES;
  if (has_warps) {
    tile.inner_rows = TD_WARP_TILE * (rows >= TD_MAX_USUAL_SIDE ? 2 : 1);
    tile.inner_columns = TD_WARP_TILE * (columns >= TD_MAX_USUAL_SIDE ? 2 : 1);
  }
  int64_t across = columns / tile.inner_columns;
  tile.threads[0] = has_warps ? TD_WARP_THREADS : across;
  tile.threads[1] = rows / tile.inner_rows;
  tile.threads[2] = has_warps ? across : 1;
  return tile;
}

static void search_staged(search *self) {
  bool is_roomy = self->limits.family->has_room_for_large_tiles;
  int64_t depth = is_roomy && td_size_hint(self->product->depth) >= 64 ? 32 : MIN_SIDE,
          threads = td_min64(self->limits.threads, self->limits.family->block_threads);
  for (int64_t rows = MIN_SIDE; rows <= TD_MAX_USUAL_SIDE; rows *= 2)
    for (int64_t columns = MIN_SIDE; columns <= TD_MAX_USUAL_SIDE; columns *= 2) {
      int64_t wanted = rows * columns / TD_GPU_LANES, inner_rows = 1;
      while (inner_rows < 4 && wanted / inner_rows > threads) inner_rows *= 2;
      if (is_roomy || wanted / inner_rows <= threads)
        try_tile(self, staged_tile(self->product, rows, columns, depth, inner_rows));
    }
}

static td_gpu_tile tune_staged(const td_kernel_site *site, const td_gpu_product *product,
                               const td_gpu_tile *usual) {
  int64_t rows = td_power_knob(site, "log_rows", usual->rows, MIN_SIDE, MAX_SIDE),
          columns = td_power_knob(site, "log_columns", usual->columns, MIN_SIDE, MAX_SIDE),
          depth = td_power_knob(site, "log_depth", usual->depth, MIN_SIDE, MAX_DEPTH),
          inner_rows =
              product->arithmetic == TD_TENSOR_CORES
                  ? 0
                  : td_power_knob(site, "log_thread_rows", usual->inner_rows, 1, MAX_STAGED_ROWS);
  return staged_tile(product, rows, columns, depth, inner_rows);
}

// A step is one read, but for sums in float16, which gain the more the longer it is.
static int64_t unstaged_depth(const td_gpu_product *product) {
  if (product->arithmetic != TD_HALF_SUMS) return TD_GPU_LANES;
  if (!td_size_is_fixed(product->depth)) return MIN_SIDE;
  int64_t depth = td_round_up(td_size_value(product->depth), TD_GPU_LANES);
  for (int64_t step = MAX_DEPTH; step >= MIN_SIDE; step -= TD_GPU_LANES)
    if (depth % step == 0) return step;
  return MIN_SIDE;
}

// Its threads lie `across` side by side, in as many rows as make blocks of an even size.
static td_gpu_tile unstaged_tile(const search *self, int64_t inner_rows, int64_t inner_columns,
                                 int64_t across) {
  const td_gpu_product *product = self->product;
  int64_t threads = td_min64(self->limits.threads, self->limits.family->block_threads),
          down = td_max64(threads / across, 1),
          needed = td_max64(td_ceil_div(td_size_hint(product->rows), inner_rows), 1);
  if (td_size_is_fixed(product->rows) || needed < down)
    down = td_ceil_div(needed, td_ceil_div(needed, down));
  return (td_gpu_tile){down * inner_rows, across * inner_columns, unstaged_depth(product),
                       inner_rows,        inner_columns,          .threads = {across * down, 1, 1}};
}

// The sums, a vector from each row, and what the columns have at one depth.
static int64_t registers_for(const td_gpu_product *product, int64_t rows, int64_t columns) {
  int64_t sums = rows * columns * (product->arithmetic == TD_HALF_SUMS ? 3 : 2) / 2;
  return sums + rows * bytes_of(product->types[0]) + columns + ADDRESS_REGISTERS;
}

static void search_across(search *self, int64_t rows, int64_t columns) {
  for (int64_t across = 1; across <= self->limits.family->block_threads; across++)
    try_tile(self, unstaged_tile(self, rows, columns, across));
}

static void search_unstaged(search *self) {
  for (int64_t rows = 1; rows <= MAX_INNER_SIDE; rows++)
    for (int64_t columns = TD_GPU_LANES; columns <= MAX_INNER_SIDE; columns += TD_GPU_LANES)
      if (registers_for(self->product, rows, columns) <= self->limits.family->registers)
        search_across(self, rows, columns);
}

static td_gpu_tile tune_unstaged(const td_kernel_site *site, const search *self) {
  const td_gpu_tile *usual = &self->best;
  int64_t rows = td_site_knob(site, "thread_rows", usual->inner_rows, 1, MAX_INNER_SIDE),
          vectors = td_site_knob(site, "thread_vectors", usual->inner_columns / TD_GPU_LANES, 1,
                                 MAX_INNER_SIDE / TD_GPU_LANES),
          across = td_site_knob(site, "threads_across", usual->columns / usual->inner_columns, 1,
                                self->limits.family->block_threads);
  return unstaged_tile(self, rows, vectors * TD_GPU_LANES, across);
}

static search find_usual_tile(const td_gpu_limits *limits, const td_gpu_product *product) {
  search self = {*limits, product, .least = INFINITY};
  bool is_staged = limits->family->has_local_memory || product->arithmetic == TD_TENSOR_CORES;
  (is_staged ? search_staged : search_unstaged)(&self);
  return self;
}

double td_gpu_product_cycles(const td_gpu_limits *limits, const td_gpu_product *product) {
  return find_usual_tile(limits, product).least;
}

bool td_choose_gpu_tile(const td_kernel_site *site, const td_gpu_product *product,
                        td_gpu_tile *out) {
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  search self = find_usual_tile(&limits, product);
  if (isinf(self.least)) return false;
  td_gpu_tile tuned =
      self.best.is_staged ? tune_staged(site, product, &self.best) : tune_unstaged(site, &self);
  int64_t most = td_min64(td_ceil_div(td_size_hint(product->depth), MIN_SIDE), MAX_SPLITS);
  tuned = with_splits(product, tuned, td_site_knob(site, "splits", self.best.splits, 1, most));
  *out = fits(&self.limits, product, &tuned) ? tuned : self.best;
  return true;
}
