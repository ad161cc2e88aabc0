// Depthwise convolutions and pools, channels last. Each channel is on its own, so vectors run along
// the channels, and a few neighbouring pixels share their weights.
#include "base/checked.h"
#include "compiler/ops/pooling.h"
#include "compiler/ops/quantized_rounding.h"
#include "compiler/schedules/cpu/bands.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/layer.h"

enum {
  MAX_UNROLLED_TAPS = 7,
  MAX_COPIED_WIDTH = 16,
  MAX_TAPS_IN_FLOAT = TD_SMALL_REAL_LIMIT / (UINT8_MAX * UINT8_MAX),
};

typedef struct {
  td_window window;
  td_te *staged; // NULL if that would be the input itself
  td_te *sums;
  // Set for quantised operands, whose input is always staged, and whose results take too much code
  // to finish straight from the registers.
  td_te *stored;
  int64_t lanes, finished_lanes;
} choices;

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
  if (!td_size_is_fixed(row)) return TD_FREE_TILE_PIXELS;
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
  td_sliding sliding = {&self->window, self->sums, self->finished_lanes, self->stored};
  td_band_loops band = td_schedule_bands(site, &sliding, schedule, output);
  if (self->stored) {
    td_stage *stored = td_stage_of(schedule, self->stored);
    const td_expr *axes = self->stored->axes + td_rank(self->stored) - 2;
    td_vectorize(output, td_split(output, band.channels, self->finished_lanes).inner);
    td_compute_at(stored, output, band.rows);
    schedule_tiles(site, schedule, stored, axes[0], axes[1]);
  } else {
    schedule_tiles(site, schedule, output, band.pixels, band.channels);
  }

  td_stage *staged = self->staged ? td_stage_of(schedule, self->staged) : NULL;
  if (!staged) return;
  if (copies_input(site, output->te)) td_copy_band(staged, output, &band, self->finished_lanes);
  else td_pragma(output, band.rows, "partition", 1);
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

static td_te *define_depthwise(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  td_layer layer;
  const td_conv *conv = &layer.conv;
  if (!td_read_layer(site->call, &layer) || !td_is_depthwise(&layer)) return NULL;
  td_dtype type = choose_operands(site, &layer), wide = td_is_float(type) ? type : conv->sum_type;
  // The last tile of a free width is computed whole, from more padding.
  td_window window = conv->window;
  td_size *width = &window.axes[window.rank - 1].output;
  if (!td_size_is_fixed(*width)) *width = td_size_round_up(*width, TD_FREE_TILE_PIXELS);
  const td_te *padded = td_pad_for_window(&window, conv->input, layer.input_zero);
  td_te *staged = td_depthwise_input(&layer, padded, type),
        *sums = td_compute_over(ir, "sums", td_window_output_shape(&window, staged, layer.outputs));
  td_expr taps[TD_MAX_WINDOW_RANK + 1];
  td_add_window_axes(&conv->window, sums, taps);
  td_expr channel = taps[conv->window.rank] = sums->axes[conv->window.rank + 1];
  td_expr x = td_cast(ir, wide, td_window_at(&conv->window, staged, sums->axes, channel, taps));
  td_define_reduction(
      sums, TD_ADD,
      td_mul(ir, x, td_cast(ir, wide, td_at(td_depthwise_weights(&layer, type), taps))));

  td_te *result = td_compute_over(ir, "result", conv->shape);
  td_expr sum = td_at(sums, result->axes);
  if (!td_dtype_equal(wide, conv->sum_type)) sum = td_small_real_to_int32(ir, sum);
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  *self = (choices){window,
                    layer.is_quantized || padded != conv->input ? staged : NULL,
                    sums,
                    layer.is_quantized ? result : NULL,
                    td_lanes(site->target, wide),
                    td_finished_lanes(site->target, &layer)};
  return td_define(result, td_cast(ir, conv->result_type, sum));
}

static td_te *define_pool(td_kernel_site *site) {
  const td_op_call *call = site->call;
  int rank = td_pool_rank(call->op);
  td_window window;
  if (!rank || !td_read_pool_window(call, &window) || !td_is_channels_last(&window.layout, rank))
    return NULL;
  td_te *result = call->op->define(call);
  td_te *sums = td_is_reduction(result) ? result : result->reads.items[0],
        *read = sums->reads.items[0];
  // The greatest of some bytes needs no wider type.
  int64_t lanes =
      td_type(sums).bits == 8 ? site->target->vector_bytes : td_lanes(site->target, td_type(sums));
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  *self = (choices){window, read == call->inputs[0] ? NULL : read, sums, NULL, lanes, lanes};
  return result;
}

static bool takes_pieces(const td_kernel_site *site) {
  const td_te *sums = ((const choices *)site->choices)->sums;
  return td_can_take_bands(site, td_extent(sums, td_rank(sums) - 1));
}

const td_algorithm td_cpu_depthwise = {"depthwise", define_depthwise, schedule,
                                       .takes_pieces = takes_pieces};
const td_algorithm td_cpu_pool = {"sliding", define_pool, schedule, .takes_pieces = takes_pieces};
