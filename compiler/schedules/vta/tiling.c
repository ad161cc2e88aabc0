#include "compiler/schedules/vta/tiling.h"

#include <math.h>

#include "base/checked.h"
#include "vta-driver/cost.h"

// Each block that is finished alone sends a token, and a counter holds no more than 255.
enum { MAX_BLOCKS_FINISHED_ALONE = 64 };

// Transfers cost something even when they are hidden: the CPU shares the bus.
static const double weight_of_traffic = 0.25;

// The extents of a tile. For costs they are averages, as the last tile of a row may be smaller.
typedef struct {
  double groups, outputs, rows, columns;
} extents;

static double reach_of(const td_vta_layer *layer, int axis, double outputs) {
  td_vta_axis loaded = td_vta_loaded_axis(layer, axis);
  return (double)td_vta_reach(&loaded, 1) + (outputs - 1) * (double)loaded.stride;
}

static double window_pixels(const td_vta_layer *layer, const extents *tile) {
  return reach_of(layer, 0, tile->rows) * reach_of(layer, 1, tile->columns);
}

static double sum_count(const td_vta_layer *layer, const extents *tile) {
  return (double)layer->product_count * tile->groups * tile->outputs *
         (layer->pools ? window_pixels(layer, tile) : tile->rows * tile->columns);
}

// How many elements of WGT one output block needs for one input block.
static double taps_of(const td_vta_layer *layer) {
  const int64_t *dims = layer->products[0].weights.shape.dims + TD_VTA_WEIGHT_PARTS;
  return (double)(dims[0] * dims[1] * dims[2]);
}

static double weight_blocks(const td_vta_layer *layer, const extents *tile) {
  bool are_shared = layer->products[0].weights.shape.dims[TD_VTA_WEIGHT_GROUPS] == 1;
  return (double)layer->product_count * (are_shared ? 1 : tile->groups) * tile->outputs;
}

static bool fits(const td_vta_layer *layer, const td_vta_tiling *tiling) {
  const td_vta_config *config = &layer->config;
  extents tile = {(double)tiling->groups, (double)tiling->outputs, (double)tiling->rows,
                  (double)tiling->columns};
  double threads = tiling->threads ? TD_VTA_THREADS : 1, blocks = tile.groups * tile.outputs;
  double inp = (double)layer->op.min_inputs * tile.groups * (double)tiling->inputs *
               window_pixels(layer, &tile);
  double wgt = weight_blocks(layer, &tile) * taps_of(layer) *
               (tiling->keeps_weights ? (double)layer->inputs : (double)tiling->inputs * threads);
  double acc =
      sum_count(layer, &tile) + (tiling->finishes_by_block ? 1 : blocks) *
                                    ((double)layer->formula.rows.count +
                                     (double)layer->formula.temporaries * tile.rows * tile.columns);
  return inp * threads <= (double)td_vta_depth(config, TD_VTA_INP) &&
         wgt <= (double)td_vta_depth(config, TD_VTA_WGT) &&
         acc * threads <= (double)td_vta_usable_depth(config, TD_VTA_ACC) &&
         (!tiling->finishes_by_block || blocks <= MAX_BLOCKS_FINISHED_ALONE);
}

static double transfer(const td_vta_layer *layer, td_vta_memory memory, double rows,
                       double elements) {
  return (double)td_vta_transfer_cycles(&layer->config, memory, llround(rows), llround(elements));
}

// The cycles that one tile takes of each unit.
typedef struct {
  double window, weights, constants, compute, store;
} costs;

static costs cost_tile(const td_vta_layer *layer, const td_vta_tiling *tiling,
                       const extents *tile) {
  const td_vta_formula *formula = &layer->formula;
  const td_vta_axis *across = &layer->axes[1];
  double inputs = (double)layer->inputs, rounds = ceil(inputs / (double)tiling->inputs);
  double blocks = tile->groups * tile->outputs, results = blocks * tile->rows * tile->columns;
  double finishes = tiling->finishes_by_block ? blocks : 1;
  bool spans_rows = tiling->columns == across->output;
  bool is_one_run = spans_rows && td_vta_reach(across, across->output) == across->input &&
                    !across->before && (layer->axes[0].size > 1 || layer->axes[0].stride == 1);
  double planes = (double)layer->op.min_inputs * tile->groups * inputs;
  costs cost = {
      transfer(layer, TD_VTA_INP, planes * (is_one_run ? 1 : reach_of(layer, 0, tile->rows)),
               planes * window_pixels(layer, tile)),
      transfer(layer, TD_VTA_WGT,
               tiling->keeps_weights || rounds == 1 ? 1 : rounds * weight_blocks(layer, tile),
               weight_blocks(layer, tile) * inputs * taps_of(layer)),
      transfer(layer, TD_VTA_ACC, formula->rows.count ? finishes : 0,
               blocks * (double)formula->rows.count),
      .store = transfer(layer, TD_VTA_OUT, blocks * (spans_rows ? 1 : tile->rows), results)};
  double per_result = (double)(formula->operations * TD_VTA_CYCLES_PER_ALU_STEP +
                               formula->temporaries * TD_VTA_CYCLES_PER_COPY);
  double instructions = (rounds + 1) * (double)layer->product_count +
                        finishes * (double)(formula->operations + 2 * formula->temporaries);
  cost.compute = sum_count(layer, tile) * (1 + inputs * taps_of(layer)) + results * per_result +
                 instructions * TD_VTA_CYCLES_PER_INSTRUCTION + cost.constants;
  return cost;
}

static double estimate(const td_vta_layer *layer, const td_vta_tiling *tiling) {
  const int64_t whole[] = {layer->groups, layer->outputs, layer->axes[0].output,
                           layer->axes[1].output};
  const int64_t part[] = {tiling->groups, tiling->outputs, tiling->rows, tiling->columns};
  double counts[4], means[4];
  for (int i = 0; i < 4; i++) {
    counts[i] = (double)td_ceil_div(whole[i], part[i]);
    means[i] = (double)whole[i] / counts[i];
  }
  const double shared_among[] = {2, counts[counts[1] > 1], counts[2], counts[3]};
  if (shared_among[tiling->threads] < 2) return INFINITY;

  costs cost = cost_tile(layer, tiling, &(extents){means[0], means[1], means[2], means[3]});
  double channel_tiles = counts[0] * counts[1];
  double tiles = channel_tiles * (double)layer->batches * counts[2] * counts[3];
  double load = cost.window + (tiling->keeps_weights ? 0 : cost.weights);
  double stalls = tiling->keeps_weights ? channel_tiles * cost.weights : 0;
  double in_turn = load + cost.compute + cost.store, cycles = tiles * in_turn;
  if (tiling->threads) {
    // Only the first load and the last store stand alone, and a tile that has no partner.
    double alone = fmod(shared_among[tiling->threads], 2) * tiles / shared_among[tiling->threads];
    cycles = (tiles - alone) * fmax(fmax(load, cost.store), cost.compute) + alone * in_turn +
             load * (double)tiling->inputs / (double)layer->inputs + cost.store;
  }
  return cycles + stalls +
         weight_of_traffic * (stalls + tiles * (load + cost.constants + cost.store));
}

typedef struct {
  const td_vta_layer *layer;
  td_vta_tiling best;
  double cycles;
} search;

static void try_variants(search *self, td_vta_tiling tiling) {
  for (int threads = TD_VTA_ONE_THREAD; threads <= TD_VTA_OVER_COLUMNS; threads++)
    for (int flags = 0; flags < 4; flags++) {
      tiling.threads = threads;
      tiling.keeps_weights = flags & 1;
      tiling.finishes_by_block = flags & 2;
      if ((tiling.keeps_weights && threads == TD_VTA_OVER_CHANNELS) || !fits(self->layer, &tiling))
        continue;
      double cycles = estimate(self->layer, &tiling);
      if (cycles < self->cycles) *self = (search){self->layer, tiling, cycles};
    }
}

// The next size that cuts an extent into fewer tiles, as evenly as it can.
static int64_t next_size(int64_t extent, int64_t size) {
  int64_t tiles = td_ceil_div(extent, size);
  return tiles > 1 ? td_ceil_div(extent, tiles - 1) : extent + 1;
}

static bool could_fit(const td_vta_layer *layer, td_vta_tiling tiling) {
  if (fits(layer, &tiling)) return true;
  tiling.finishes_by_block = true;
  return fits(layer, &tiling);
}

static void try_pixels(search *self, td_vta_tiling t) {
  const td_vta_layer *layer = self->layer;
  int64_t height = layer->axes[0].output, width = layer->axes[1].output;
  for (t.columns = t.rows = 1; t.columns <= width && could_fit(layer, t); t.columns++, t.rows = 1)
    for (; width % t.columns == 0 && t.rows <= height && could_fit(layer, t);
         t.rows = next_size(height, t.rows))
      try_variants(self, t);
}

td_status td_vta_choose_tiling(td_vta_layer *layer) {
  search self = {layer, .cycles = INFINITY};
  td_vta_tiling t = {0};
  for (t.outputs = 1; t.outputs <= layer->outputs; t.outputs = next_size(layer->outputs, t.outputs))
    for (t.groups = 1; t.groups <= (t.outputs == layer->outputs ? layer->groups : 1);
         t.groups = next_size(layer->groups, t.groups))
      for (t.inputs = 1; t.inputs <= layer->inputs; t.inputs = next_size(layer->inputs, t.inputs))
        try_pixels(&self, t);
  layer->tiling = self.best;
  if (isfinite(self.cycles)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "not even the work for one pixel fits VTA's buffers");
}
