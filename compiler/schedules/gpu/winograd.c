// Winograd's algorithm in three launches: threads transform the input's patches, each point is a
// batch of a tiled product, and threads transform the products back.
#include "compiler/schedules/winograd.h"

#include <math.h>

#include "compiler/schedules/gpu/product.h"

enum { LEAST_CHANNELS = 16 };
// Its weights are larger, so it must clearly pay.
static const double most_share_of_direct = 0.8;

typedef struct {
  td_layer layer;
  const td_winograd *transform;
  td_tiled_product product;
  td_te *patch, *half_in, *points, *products, *half_out;
  int64_t lanes, threads; // of the transforms
} choices;

static td_expr read_points(const void *context, const td_expr *at) {
  const choices *self = context;
  td_ir *ir = self->points->ir;
  int points = self->transform->points;
  return TD_AT(self->points, td_divi(ir, at[0], points), td_modi(ir, at[0], points), at[1], at[2]);
}

static td_expr read_weights(const void *context, const td_expr *at) {
  const choices *self = context;
  td_ir *ir = self->points->ir;
  const td_te *factors = td_winograd_weight_factors(ir, self->transform);
  td_expr down = td_divi(ir, at[0], self->transform->points),
          along = td_modi(ir, at[0], self->transform->points), sum = NULL;
  for (int i = 0; i < TD_WINOGRAD_TAPS * TD_WINOGRAD_TAPS; i++) {
    td_expr taps[] = {td_index(ir, i / TD_WINOGRAD_TAPS), td_index(ir, i % TD_WINOGRAD_TAPS)},
            factor = td_mul(ir, TD_AT(factors, down, taps[0]), TD_AT(factors, along, taps[1])),
            term = td_mul(ir, factor, td_layer_weight(&self->layer, at[2], at[1], taps));
    sum = sum ? td_add(ir, sum, term) : term;
  }
  return sum;
}

// `t` is NULL for the direct algorithm.
static td_tiled_product product_for(const td_conv *conv, const td_winograd *t, td_size rows) {
  int64_t depth = conv->group_inputs * (t ? 1 : TD_WINOGRAD_TAPS * TD_WINOGRAD_TAPS);
  td_tiled_product product = {
      {TD_SIZE(t ? t->points * t->points : 1), rows, TD_SIZE(conv->group_outputs), TD_SIZE(depth)},
      TD_F32,
      TD_F32,
      {read_points, read_weights},
      .runs = {TD_SIZE(conv->group_inputs), TD_SIZE(1)},
      .has_odd_order = true};
  // The larger transform would magnify the rounding of 16-bit operands tenfold.
  if (t && t != td_real_winograds) product.shape.types[0] = product.shape.types[1] = TD_F32;
  return product;
}

static double cycles(const td_kernel_site *site, const td_conv *conv, const td_winograd *t) {
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  double patches = ceil(td_planned_patches(site, conv, t ? t->outputs : 1));
  td_tiled_product product = product_for(conv, t, TD_SIZE((int64_t)patches));
  td_choose_gpu_arithmetic(site, &product);
  double points = (double)td_size_value(product.shape.batches),
         weights = points * (double)(td_size_value(product.shape.depth) * conv->group_outputs *
                                     (int64_t)td_dtype_bytes(product.shape.types[1])),
         moved = 2 * points * patches * (double)(conv->group_inputs + conv->group_outputs);
  return td_gpu_product_cycles(&limits, &product.shape) +
         weights / limits.family->memory_bytes_per_cycle +
         (t ? 2 * limits.family->latency_of_launch + td_cycles_to_move(&limits, moved) : 0);
}

static const td_winograd *choose_transform(const td_kernel_site *site, const td_conv *conv) {
  td_tiled_product direct = product_for(conv, NULL, TD_SIZE(1));
  td_choose_gpu_arithmetic(site, &direct);
  if (direct.shape.arithmetic == TD_TENSOR_CORES) return NULL;
  double least = most_share_of_direct * cycles(site, conv, NULL);
  int64_t best = 0, count = 0;
  while (td_real_winograds[count].outputs) {
    double cost = cycles(site, conv, &td_real_winograds[count++]);
    if (cost >= least) continue;
    best = count;
    least = cost;
  }
  best = td_site_knob(site, "winograd", best, 0, count);
  return best ? &td_real_winograds[best - 1] : NULL;
}

static td_te *gather_products(const choices *self) {
  td_ir *ir = self->points->ir;
  int points = self->transform->points;
  td_te *te = td_compute_over(
      ir, "products", TD_DIMS(points, points, self->product.shape.rows, self->layer.outputs));
  td_expr batch = td_add(ir, td_muli(ir, te->axes[0], points), te->axes[1]);
  return td_define(te, td_gpu_product_at(&self->product, batch, te->axes[2], te->axes[3]));
}

// A thread holds a whole patch of each of its channels.
static int64_t choose_lanes(const td_kernel_site *site, const choices *self) {
  int64_t points = self->transform->points;
  bool has_room =
      points * (points + 2) * TD_GPU_LANES <= td_gpu_limits_of(site->target).family->registers;
  return has_room && self->layer.conv.group_inputs % TD_GPU_LANES == 0 &&
                 self->layer.outputs % TD_GPU_LANES == 0
             ? TD_GPU_LANES
             : 1;
}

static td_te *define(td_kernel_site *site) {
  choices *self = TD_NEW(&site->call->ir->arena, choices);
  const td_conv *conv = &self->layer.conv;
  if (!td_read_layer(site->call, &self->layer) || !td_suits_winograd(conv) ||
      !td_dtype_equal(td_type(conv->input), TD_F32) || !td_dtype_equal(conv->result_type, TD_F32) ||
      conv->group_inputs < LEAST_CHANNELS || conv->group_outputs < LEAST_CHANNELS)
    return NULL;
  const td_winograd *t = self->transform = choose_transform(site, conv);
  if (!t) return NULL;
  self->patch = td_cut_patches(&self->layer, t, TD_F32);
  self->half_in = td_transform_patches("half_in", t->input, t->points, self->patch, 0, TD_F32);
  self->points = td_transform_patches("points", t->input, t->points, self->half_in, 1, TD_F32);
  self->product = product_for(conv, t, td_extent(self->patch, 2));
  self->product.context = self;
  if (!td_define_gpu_product(site, &self->product)) return NULL;
  self->products = gather_products(self);
  self->half_out =
      td_transform_patches("half_out", t->output, t->outputs, self->products, 0, TD_F32);
  self->lanes = choose_lanes(site, self);
  self->threads = td_choose_gpu_threads(site);
  site->choices = self;
  return td_assemble_patches(&self->layer, t, self->half_out);
}

static void write_out(const choices *self, td_stage *stage, td_expr rows, td_expr columns,
                      td_expr channels) {
  td_unroll(stage, rows);
  td_unroll(stage, columns);
  (self->lanes > 1 ? td_vectorize : td_unroll)(stage, channels);
}

// Gives each thread some channels of one patch, and returns the threads' loop.
static td_expr bind_patches(const choices *self, td_stage *stage, td_expr patches, td_expr rows,
                            td_expr columns, td_expr channels) {
  td_split_axes vectors = td_split(stage, channels, self->lanes);
  TD_REORDER(stage, patches, vectors.outer, rows, columns, vectors.inner);
  td_split_axes threads = td_split(stage, td_fuse(stage, patches, vectors.outer), self->threads);
  td_bind(stage, threads.outer, TD_BLOCK_X);
  td_bind(stage, threads.inner, TD_THREAD_X);
  write_out(self, stage, rows, columns, vectors.inner);
  return threads.inner;
}

// Column by column, each of which is read into registers first.
static void transform_columns(const choices *self, td_schedule *schedule, const td_te *from,
                              const td_te *to, const td_stage *parent, td_expr thread) {
  td_stage *column = td_stage_of(schedule, from), *half = td_stage_of(schedule, to);
  td_compute_at(half, parent, thread);
  TD_REORDER(half, to->axes[2], to->axes[1], to->axes[0], to->axes[3]);
  write_out(self, half, to->axes[0], to->axes[1], to->axes[3]);
  td_compute_at(column, half, to->axes[1]);
  write_out(self, column, from->axes[0], from->axes[1], from->axes[3]);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  td_stage *points = td_stage_of(schedule, self->points);
  const td_expr *axes = self->points->axes;
  td_compute_root(points);
  transform_columns(self, schedule, self->patch, self->half_in, points,
                    bind_patches(self, points, axes[2], axes[0], axes[1], axes[3]));

  td_schedule_gpu_sums(site->target, &self->product, schedule, output);

  axes = output->te->axes;
  td_tile_axes tiles =
      td_tile_loops(output, axes[1], axes[2], self->transform->outputs, self->transform->outputs);
  td_expr patches =
      td_fuse_all(output, 3, (td_expr[]){axes[0], tiles.rows.outer, tiles.columns.outer});
  transform_columns(
      self, schedule, self->products, self->half_out, output,
      bind_patches(self, output, patches, tiles.rows.inner, tiles.columns.inner, axes[3]));
}

const td_algorithm td_gpu_winograd = {"winograd", define, schedule};
