// Depthwise convolutions and pools, channels last. Each channel is on its own, so vectors run along
// the channels, and a few neighbouring pixels share their weights. They do little arithmetic per
// byte, so the input is staged one band of rows at a time, while it is in cache.
#include "base/checked.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/quantized_rounding.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/layer.h"
#include "devices/targets/machine.h"

enum {
  MAX_UNROLLED_TAPS = 7,
  SLICE_VECTORS = 4,
  MAX_BAND = 8,
  MIN_CONVERTED_BAND = 7,
  MIN_COMPUTED_BAND = 14,
  MAX_COPIED_WIDTH = 16,
  FREE_TILE_PIXELS = 8, // of a width that is free
  FREE_BAND_PIXELS = 8 * FREE_TILE_PIXELS,
  MAX_TAPS_IN_FLOAT = TD_SMALL_REAL_LIMIT / (UINT8_MAX * UINT8_MAX),
};

typedef struct {
  td_te *staged; // NULL if that would be the input itself
  td_te *sums;
  // Set for quantised operands, whose input is always staged, and whose results take too much code
  // to finish straight from the registers.
  td_te *stored;
  int64_t lanes, finished_lanes;
} choices;

// A task's share of the output.
typedef struct {
  int64_t rows, channels;
} band;

static band choose_band(const td_kernel_site *site, const td_te *out, int64_t tasks) {
  const choices *self = site->choices;
  int last = td_rank(out) - 1;
  int64_t height = td_max64(td_planned(td_extent(out, last - 2)), 1),
          channels = td_max64(td_planned(td_extent(out, last)), 1);
  int64_t grain = site->producer ? site->producer->grain : self->finished_lanes;
  bool is_prepared = site->producer || self->stored;
  int64_t slice = grain * td_site_knob(site, "slice", is_prepared ? 1 : SLICE_VECTORS, 1,
                                       td_ceil_div(channels, grain));
  // Neighbouring bands both prepare the rows between them.
  int64_t bands = is_prepared ? height / (site->producer ? MIN_COMPUTED_BAND : MIN_CONVERTED_BAND)
                              : td_max64(td_ceil_div(height, MAX_BAND),
                                         td_ceil_div(tasks, td_ceil_div(channels, slice)));
  bands = td_site_knob(site, "bands", td_min64(td_max64(bands, 1), height), 1, height);
  return (band){td_ceil_div(height, bands), slice};
}

static void schedule_taps(const td_kernel_site *site, td_stage *sums, int64_t lanes) {
  const td_te *te = sums->te;
  int last = td_rank(te) - 1;
  td_keep_in_registers(sums, te->axes[last - 1], te->axes[last], lanes);
  td_expr tap = te->reduce_axes.items[last - 2];
  if (td_most_values(tap) > MAX_UNROLLED_TAPS) return;
  td_unroll(sums, tap);
  // Pixel by pixel, few inputs are needed at a time.
  if (td_site_knob(site, "by_pixel", 1, 0, 1)) TD_REORDER(sums, te->axes[last - 1], tap);
}

static int64_t choose_pixels(const td_kernel_site *site, td_size row) {
  if (!td_size_is_fixed(row)) return FREE_TILE_PIXELS;
  int64_t width = td_size_value(row), most = site->target->vector_registers / 2;
  return td_site_knob(site, "pixels", td_ceil_div(width, td_ceil_div(width, most)), 1,
                      td_min64(most, width));
}

// Has `reader` take the sums of a few pixels at a time from the registers.
static void schedule_tiles(const td_kernel_site *site, td_schedule *schedule, td_stage *reader,
                           td_expr row, td_expr channels) {
  const choices *self = site->choices;
  td_split_axes pixels =
      td_split(reader, row, choose_pixels(site, td_extent(reader->te, td_rank(reader->te) - 2)));
  td_split_axes vectors = td_split(reader, channels, self->lanes);
  TD_REORDER(reader, vectors.outer, pixels.inner);
  td_unroll(reader, pixels.inner);
  td_vectorize(reader, vectors.inner);

  td_stage *sums = td_stage_of(schedule, self->sums);
  td_compute_at(sums, reader, vectors.outer);
  schedule_taps(site, sums, self->lanes);
}

// A copy pays where most tiles touch the border, and no stride makes reads rare. Otherwise the
// tiles at the border test their reads.
static bool copies_input(const td_kernel_site *site, const td_te *out) {
  const choices *self = site->choices;
  int row = td_rank(out) - 3;
  bool pays = td_size_at_most(td_extent(out, row + 1), MAX_COPIED_WIDTH) &&
              td_planned(td_extent(self->staged, row)) < 2 * td_planned(td_extent(out, row));
  return self->stored || td_site_knob(site, "copy", pays, 0, 1);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_te *out = output->te;
  int last = td_rank(out) - 1, row = last - 2;
  int64_t task_count = td_task_count(site->target, td_work_of(self->sums));
  band share = choose_band(site, out, task_count);

  td_split_axes rows = td_split(output, out->axes[row], share.rows),
                channels = td_split(output, out->axes[last], share.channels);
  td_expr pixels = out->axes[row + 1];
  // A band of any width would not stay in cache.
  if (!td_size_is_fixed(td_extent(out, row + 1))) {
    td_split_axes columns = td_split(output, pixels, FREE_BAND_PIXELS);
    TD_REORDER(output, columns.outer, rows.inner);
    pixels = columns.inner;
  }
  TD_REORDER(output, channels.outer, rows.inner, pixels);
  td_expr tasks = td_fuse_outer_loops(output, channels.outer);
  if (task_count > 1 || site->producer) td_parallel(output, tasks);
  if (self->stored) {
    td_stage *stored = td_stage_of(schedule, self->stored);
    td_vectorize(output, td_split(output, channels.inner, self->finished_lanes).inner);
    td_compute_at(stored, output, rows.inner);
    schedule_tiles(site, schedule, stored, self->stored->axes[row + 1], self->stored->axes[last]);
  } else {
    schedule_tiles(site, schedule, output, pixels, channels.inner);
  }

  if (site->producer) {
    site->producer->is_banded = !td_size_at_most(td_extent(out, row), share.rows);
    td_schedule_producer(site, schedule, output, tasks);
  }
  td_stage *staged = self->staged ? td_stage_of(schedule, self->staged) : NULL;
  if (!staged) return;
  if (!copies_input(site, out)) {
    td_pragma(output, rows.inner, "partition", 1);
    return;
  }
  td_compute_at(staged, output, tasks);
  td_split_axes copied = td_split(staged, self->staged->axes[last], self->finished_lanes);
  td_unroll(staged, copied.outer);
  td_vectorize(staged, copied.inner);
}

// A sum has one product per lane and tap. If the target has no instruction for just that in int16,
// float32 holds the same whole numbers, exactly, because no sum reaches 2^22.
static td_dtype choose_operands(const td_kernel_site *site, const td_layer *layer) {
  td_dot_instruction dot = td_wide_dot(site->target, layer);
  return !layer->is_quantized || td_window_taps(&layer->conv.window) > MAX_TAPS_IN_FLOAT ||
                 td_site_knob(site, "int16", dot.group == 1, 0, 1)
             ? dot.input
             : TD_F32;
}

static td_te *pack_weights(const td_layer *layer, td_dtype type) {
  const td_window *window = &layer->conv.window;
  td_ir *ir = layer->conv.input->ir;
  td_dims shape = {window->rank + 1};
  for (int i = 0; i < window->rank; i++) shape.dims[i] = TD_SIZE(window->axes[i].size);
  shape.dims[window->rank] = TD_SIZE(layer->outputs);
  td_te *packed = td_compute_over(ir, "packed", shape);
  td_expr weight =
      td_layer_weight(layer, packed->axes[window->rank], td_index(ir, 0), packed->axes);
  return td_define(packed, td_cast(ir, type, weight));
}

// Each output channel gets its own copy of its input, so that a multiplier costs no gather per tap.
static td_te *stage_input(const td_layer *layer, const td_te *padded, td_dtype type) {
  td_ir *ir = padded->ir;
  td_dims shape = td_extents(padded);
  int last = shape.rank - 1;
  shape.dims[last] = TD_SIZE(layer->outputs);
  td_te *staged = td_compute_over(ir, "staged", shape);
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i <= last; i++)
    at[i] = td_divi(ir, staged->axes[i], i == last ? layer->conv.group_outputs : 1);
  return td_define(staged, td_layer_input(layer, td_at(padded, at), type));
}

static td_te *define_depthwise(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  td_layer layer;
  const td_conv *conv = &layer.conv;
  if (!td_read_layer(site->call, &layer) || conv->group_inputs != 1 || conv->groups == 1)
    return NULL;
  td_dtype type = choose_operands(site, &layer), wide = td_is_float(type) ? type : conv->sum_type;
  // The last tile of a free width is computed whole, from more padding.
  td_window window = conv->window;
  td_size *width = &window.axes[window.rank - 1].output;
  if (!td_size_is_fixed(*width)) *width = td_size_round_up(*width, FREE_TILE_PIXELS);
  const td_te *padded = td_pad_for_window(&window, conv->input, layer.input_zero);
  td_te *staged = stage_input(&layer, padded, type),
        *sums = td_compute_over(ir, "sums", td_window_output_shape(&window, staged, layer.outputs));
  td_expr taps[TD_MAX_WINDOW_RANK + 1];
  td_add_window_axes(&conv->window, sums, taps);
  td_expr channel = taps[conv->window.rank] = sums->axes[conv->window.rank + 1];
  td_expr x = td_cast(ir, wide, td_window_at(&conv->window, staged, sums->axes, channel, taps));
  td_define_reduction(sums, TD_ADD,
                      td_mul(ir, x, td_cast(ir, wide, td_at(pack_weights(&layer, type), taps))));

  td_te *result = td_compute_over(ir, "result", conv->shape);
  td_expr sum = td_at(sums, result->axes);
  if (!td_dtype_equal(wide, conv->sum_type)) sum = td_small_real_to_int32(ir, sum);
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  *self = (choices){layer.is_quantized || padded != conv->input ? staged : NULL, sums,
                    layer.is_quantized ? result : NULL, td_lanes(site->target, wide),
                    td_finished_lanes(site->target, &layer)};
  return td_define(result, td_cast(ir, conv->result_type, sum));
}

static td_te *define_pool(td_kernel_site *site) {
  const td_op_call *call = site->call;
  int rank = td_pool_rank(call->op);
  td_layout layout;
  if (!rank || !td_read_layout(call, "layout", "NC", rank, &layout) ||
      !td_is_channels_last(&layout, rank))
    return NULL;
  td_te *result = call->op->define(call);
  td_te *sums = td_is_reduction(result) ? result : result->reads.items[0],
        *read = sums->reads.items[0];
  // The greatest of some bytes needs no wider type.
  int64_t lanes =
      td_type(sums).bits == 8 ? site->target->vector_bytes : td_lanes(site->target, td_type(sums));
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  *self = (choices){read == call->inputs[0] ? NULL : read, sums, NULL, lanes, lanes};
  return result;
}

// A piece is a band of an image's rows and a slice of its channels, which must be the result's.
static bool takes_pieces(const td_kernel_site *site) {
  const td_te *input = site->call->inputs[0], *sums = ((const choices *)site->choices)->sums;
  return td_rank(input) == 4 && td_size_is(td_extent(input, 3), td_extent(sums, 3)) &&
         td_dtype_equal(td_type(input), TD_F32);
}

const td_algorithm td_cpu_depthwise = {"depthwise", define_depthwise, schedule,
                                       .takes_pieces = takes_pieces};
const td_algorithm td_cpu_pool = {"sliding", define_pool, schedule, .takes_pieces = takes_pieces};
