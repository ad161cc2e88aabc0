#include "compiler/schedules/gpu/tile.h"

#include "base/checked.h"
#include "compiler/loops/gpu/launches.h"

enum {
  MIN_SIDE = 16,
  MAX_SIDE = 128,
  MAX_DEPTH = 64,
  MAX_SPLITS = 32,
  MAX_FREE_SPLITS = 4, // each has a copy of the result, which may turn out large
  MAX_INNER_ROWS = 8,
  USUAL_THREADS = 128,
  MAX_THREADS = 512,
};

// Tensor cores read rows that are aligned to 32 bytes, and the gap spreads those over the banks.
int64_t td_row_gap(const td_gpu_product *product, td_dtype type) {
  return product->uses_tensor_cores ? TD_SHARED_ALIGNMENT / (int64_t)td_dtype_bytes(type) : 0;
}

static int64_t shared_bytes(const td_gpu_product *product, const td_gpu_tile *tile) {
  int64_t gap = td_row_gap(product, product->type);
  int64_t operands = tile->rows * (tile->depth + gap) + tile->depth * (tile->columns + gap);
  int64_t sums =
      product->uses_tensor_cores ? tile->rows * (tile->columns + td_row_gap(product, TD_F32)) : 0;
  return operands * (int64_t)td_dtype_bytes(product->type) + sums * (int64_t)sizeof(float);
}

static int64_t usable_splits(const td_gpu_product *product, td_size steps, int64_t splits) {
  if (!td_size_is_fixed(steps)) return 1;
  if (!td_dims_are_fixed(&TD_DIMS(product->batches, product->rows, product->columns)))
    splits = td_min64(splits, MAX_FREE_SPLITS);
  int64_t count = td_size_value(steps);
  if (!product->shares_weights) return td_ceil_div(count, td_ceil_div(count, splits));
  while (count % splits) splits--;
  return splits;
}

// Fills in what follows from the sides, the inner rows and the wish for splits.
static td_gpu_tile completed(const td_gpu_product *product, td_gpu_tile tile) {
  td_size steps = td_size_ceil_div(product->depth, tile.depth);
  tile.splits = usable_splits(product, steps, tile.splits);
  tile.steps = td_size_ceil_div(steps, tile.splits);
  if (product->uses_tensor_cores) {
    tile.inner_rows = TD_WARP_TILE * (tile.rows >= TD_MAX_USUAL_SIDE ? 2 : 1);
    tile.inner_columns = TD_WARP_TILE * (tile.columns >= TD_MAX_USUAL_SIDE ? 2 : 1);
  } else {
    tile.inner_columns = TD_THREAD_COLUMNS;
  }
  int64_t across = tile.columns / tile.inner_columns;
  tile.threads[0] = product->uses_tensor_cores ? TD_WARP_THREADS : across;
  tile.threads[1] = tile.rows / tile.inner_rows;
  tile.threads[2] = product->uses_tensor_cores ? across : 1;
  return tile;
}

static bool fits(const td_gpu_limits *limits, const td_gpu_product *product,
                 const td_gpu_tile *tile) {
  int64_t threads = tile->threads[0] * tile->threads[1] * tile->threads[2];
  return threads <= td_min64(limits->threads, MAX_THREADS) &&
         shared_bytes(product, tile) <= limits->shared_bytes &&
         td_size_hint(product->batches) * tile->splits <= limits->grid_side &&
         td_ceil_div(td_size_hint(product->columns), tile->columns) <= limits->grid_side;
}

static double cycles(const td_gpu_limits *limits, const td_gpu_product *product,
                     const td_gpu_tile *tile) {
  const td_compute_unit *unit = limits->unit;
  int64_t blocks = td_size_hint(product->batches) * tile->splits *
                   td_ceil_div(td_size_hint(product->rows), tile->rows) *
                   td_ceil_div(td_size_hint(product->columns), tile->columns);
  double products = (double)(tile->rows * tile->columns * tile->depth),
         bytes = (double)((tile->rows + tile->columns) * tile->depth) * sizeof(float);
  double step = products / (product->uses_tensor_cores ? unit->tensor_products_per_cycle
                                                       : unit->products_per_cycle) +
                bytes / unit->bytes_per_cycle;
  step *= (double)td_ceil_div(blocks, limits->compute_units);
  double total = (double)td_size_hint(tile->steps) *
                 (step > unit->latency_of_step ? step : unit->latency_of_step);
  if (tile->splits == 1) return total;
  double partials = (double)(blocks * tile->rows * tile->columns) * sizeof(float);
  return total + unit->latency_of_launch +
         2 * partials / unit->bytes_per_cycle / (double)limits->compute_units;
}

static bool find_usual_tile(const td_gpu_limits *limits, const td_gpu_product *product,
                            td_gpu_tile *best) {
  bool is_roomy = limits->dialect->has_room_for_large_tiles;
  int64_t depth = is_roomy && td_size_hint(product->depth) >= 64 ? 32 : MIN_SIDE,
          threads = td_min64(limits->threads, USUAL_THREADS);
  double least = 0;
  for (int64_t rows = MIN_SIDE; rows <= TD_MAX_USUAL_SIDE; rows *= 2)
    for (int64_t columns = MIN_SIDE; columns <= TD_MAX_USUAL_SIDE; columns *= 2)
      for (int64_t splits = 1; splits <= MAX_SPLITS; splits++) {
        int64_t wanted = rows * columns / TD_THREAD_COLUMNS, inner_rows = 1;
        while (inner_rows < 4 && wanted / inner_rows > threads) inner_rows *= 2;
        if (!is_roomy && wanted / inner_rows > threads) continue;
        td_gpu_tile tile =
            completed(product, (td_gpu_tile){rows, columns, depth, inner_rows, .splits = splits});
        double cost = cycles(limits, product, &tile);
        if (!fits(limits, product, &tile) || (least && cost >= least)) continue;
        least = cost;
        *best = tile;
      }
  return least > 0;
}

bool td_choose_gpu_tile(const td_kernel_site *site, const td_gpu_product *product,
                        td_gpu_tile *out) {
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  if (!find_usual_tile(&limits, product, out)) return false;
  td_gpu_tile tuned = *out;
  tuned.rows = td_power_knob(site, "log_rows", out->rows, MIN_SIDE, MAX_SIDE);
  tuned.columns = td_power_knob(site, "log_columns", out->columns, MIN_SIDE, MAX_SIDE);
  tuned.depth = td_power_knob(site, "log_depth", out->depth, MIN_SIDE, MAX_DEPTH);
  tuned.splits =
      td_site_knob(site, "splits", out->splits, 1,
                   td_min64(td_ceil_div(td_size_hint(product->depth), MIN_SIDE), MAX_SPLITS));
  if (!product->uses_tensor_cores)
    tuned.inner_rows = td_power_knob(site, "log_thread_rows", out->inner_rows, 1, MAX_INNER_ROWS);
  tuned = completed(product, tuned);
  if (fits(&limits, product, &tuned)) *out = tuned;
  return true;
}
