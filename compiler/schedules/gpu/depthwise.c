// Depthwise convolutions. A thread takes four channels of several pixels in a row, and reads each
// input that they share only once. The sums are padded to whole threads and blocks, so that only
// loads and stores have conditions.
#include "base/checked.h"
#include "compiler/schedules/gpu/gpu.h"

enum { MAX_PIXELS = 16, MAX_WIDTH = 7, ADDRESS_REGISTERS = 8 };

typedef struct {
  td_layer layer;
  int64_t pixels, threads;
  td_te *inputs, *weights, *sums;
} choices;

static const td_window_axis *last_axis(const td_conv *conv) {
  return &conv->window.axes[conv->window.rank - 1];
}

// Those with the fewest loads for a row, among those that fit the registers and fill the GPU.
static int64_t choose_pixels(const td_kernel_site *site, const td_conv *conv) {
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  const td_window_axis *axis = last_axis(conv);
  int64_t width = td_size_hint(axis->output), best = 1, fewest = INT64_MAX,
          vectors = td_size_hint(td_dims_elements(&conv->shape)) / TD_GPU_LANES;
  for (int64_t pixels = 1; pixels <= MAX_PIXELS; pixels++) {
    int64_t loaded = (pixels - 1) * axis->stride + 2 * axis->size,
            loads = td_ceil_div(width, pixels) * (loaded + pixels);
    if (pixels > 1 &&
        ((loaded + pixels) * TD_GPU_LANES + ADDRESS_REGISTERS > limits.family->registers ||
         vectors / pixels < limits.compute_units * limits.family->busy_threads))
      break;
    if (loads >= fewest) continue;
    best = pixels;
    fewest = loads;
  }
  return td_site_knob(site, "pixels", best, 1, MAX_PIXELS);
}

// With all that sums of this shape read.
static td_te *pad_inputs(const td_layer *layer, td_dims shape) {
  const td_conv *conv = &layer->conv;
  td_ir *ir = conv->input->ir;
  for (int i = 0; i < conv->window.rank; i++) {
    const td_window_axis *axis = &conv->window.axes[i];
    shape.dims[i + 1] =
        td_size_add(td_size_mul(shape.dims[i + 1], axis->stride), td_window_reach(axis));
  }
  td_te *padded = td_compute_over(ir, "padded", shape);
  td_expr at[TD_MAX_RANK], inside = td_lt_size(ir, padded->axes[0], conv->shape.dims[0]);
  for (int i = 0; i < shape.rank; i++) at[i] = padded->axes[i];
  for (int i = 0; i < conv->window.rank; i++) {
    const td_window_axis *axis = &conv->window.axes[i];
    at[i + 1] = td_sub_size(ir, padded->axes[i + 1], axis->before);
    inside = td_and(ir, inside, td_between_sizes(ir, at[i + 1], TD_SIZE(0), axis->input));
  }
  td_expr x = td_guard(ir, inside, td_at(conv->input, at), layer->input_zero);
  return td_define(padded, td_layer_input(layer, x, conv->sum_type));
}

static bool suits(const td_layer *layer) {
  const td_conv *conv = &layer->conv;
  return td_is_depthwise(layer) && conv->weights->is_constant && conv->group_outputs == 1 &&
         conv->groups % TD_GPU_LANES == 0 && conv->groups <= TD_GPU_GRID_SIDE &&
         conv->sum_type.bits == 32 && last_axis(conv)->size <= MAX_WIDTH &&
         last_axis(conv)->dilation == 1 && last_axis(conv)->stride <= last_axis(conv)->size;
}

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  choices *self = TD_NEW(&ir->arena, choices);
  const td_conv *conv = &self->layer.conv;
  if (!td_read_layer(site->call, &self->layer) || !suits(&self->layer)) return NULL;
  int rank = conv->window.rank;
  self->pixels = choose_pixels(site, conv);
  self->threads = td_choose_gpu_threads(site);
  td_dims shape = conv->shape;
  shape.dims[0] = td_size_add(shape.dims[0], self->threads);
  shape.dims[rank] = td_size_round_up(shape.dims[rank], self->pixels);
  self->inputs = pad_inputs(&self->layer, shape);
  self->weights = td_depthwise_weights(&self->layer, td_gpu_weight_type(&self->layer));

  td_te *sums = self->sums = td_compute_over(ir, "sums", shape);
  td_expr at[TD_MAX_RANK];
  td_add_window_axes(&conv->window, sums, at);
  at[rank] = sums->axes[rank + 1];
  td_expr x = td_window_at(&conv->window, self->inputs, sums->axes, at[rank], at);
  td_define_reduction(sums, TD_ADD, td_mul(ir, x, td_cast(ir, x->type, td_at(self->weights, at))));
  site->choices = self;
  td_te *out = td_compute_over(ir, "conv", conv->shape);
  return td_define(out, td_cast(ir, conv->result_type, td_at(sums, out->axes)));
}

// What the sums read of `tensor` in one iteration of `loop`, or in all if that is the thread's.
static void keep_in_registers(td_schedule *schedule, const td_te *tensor, td_stage *sums,
                              const td_stage *parent, td_expr loop) {
  td_stage *copy = td_cache_read(schedule, tensor, "local", 1, &sums);
  int last = td_rank(tensor) - 1;
  td_compute_tile_at(copy, parent, loop);
  td_unroll(copy, copy->te->axes[last - 1]);
  td_vectorize(copy, copy->te->axes[last]);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  int rank = self->layer.conv.window.rank;
  td_expr outer[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) outer[i] = output->te->axes[i];
  td_tile_axes tiles = td_tile_loops(output, output->te->axes[rank], output->te->axes[rank + 1],
                                     self->pixels, TD_GPU_LANES);
  outer[rank] = tiles.rows.outer;
  // Spare threads get pixels that do not exist, and never channels.
  int64_t across = td_dividing_power(TD_SIZE(self->layer.outputs / TD_GPU_LANES), self->threads);
  td_tile_axes blocks = td_tile_loops(output, td_fuse_all(output, (size_t)rank + 1, outer),
                                      tiles.columns.outer, self->threads / across, across);
  td_expr thread = td_fuse(output, blocks.rows.inner, blocks.columns.inner);
  td_bind(output, blocks.rows.outer, TD_BLOCK_X);
  td_bind(output, blocks.columns.outer, TD_BLOCK_Y);
  td_bind(output, thread, TD_THREAD_X);
  td_unroll(output, tiles.rows.inner);
  td_vectorize(output, tiles.columns.inner);

  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_tile_at(sums, output, thread);
  td_expr order[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = sums->reduce_axes.items[i];
  for (int i = rank; i < rank + 2; i++) order[i] = self->sums->axes[i];
  td_reorder(sums, (size_t)rank + 2, order);
  td_unroll(sums, order[rank - 1]);
  td_unroll(sums, order[rank]);
  td_vectorize(sums, order[rank + 1]);
  const td_stage *parent = rank > 1 ? sums : output;
  td_expr row = rank > 1 ? order[rank - 2] : thread;
  keep_in_registers(schedule, self->inputs, sums, parent, row);
  keep_in_registers(schedule, self->weights, sums, parent, row);
}

const td_algorithm td_gpu_depthwise = {"depthwise", define, schedule};
