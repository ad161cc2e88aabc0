// Quantised depthwise convolutions, where the target has a dot product of bytes. The inputs under a
// row of taps are shuffled side by side for each channel, so one instruction takes up to four taps,
// and nothing is widened.
#include "base/checked.h"
#include "base/memory.h"
#include "compiler/schedules/cpu/bands.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/layer.h"

enum { LEAST_LANES = 4, MAX_UNROLLED_DOTS = 16 };

typedef struct {
  td_layer layer;
  td_dot_instruction dot;
  td_te *staged;
  td_te *woven; // [batch][input row][output column][step][channel and tap within the step]
  td_te *sums;
} choices;

static int64_t count_steps(const choices *self) {
  return td_ceil_div(self->layer.conv.window.axes[1].size, self->dot.group);
}

// A last step repeats the last tap, with a weight of 0.
static td_expr tap_at(const choices *self, td_expr step, td_expr place, td_expr *exists) {
  td_ir *ir = self->staged->ir;
  int64_t taps = self->layer.conv.window.axes[1].size;
  td_expr tap = td_add(ir, td_muli(ir, step, self->dot.group), td_modi(ir, place, self->dot.group));
  if (exists) *exists = td_lt(ir, tap, td_index(ir, taps));
  return td_min(ir, tap, td_index(ir, taps - 1));
}

static td_te *weave_inputs(const choices *self) {
  const td_conv *conv = &self->layer.conv;
  const td_window_axis *across = &conv->window.axes[1];
  td_ir *ir = self->staged->ir;
  td_te *woven =
      td_compute_over(ir, "woven",
                      TD_DIMS(conv->shape.dims[0], td_extent(self->staged, 1), across->output,
                              count_steps(self), self->layer.outputs * self->dot.group));
  const td_expr *at = woven->axes;
  td_expr column = td_add(ir, td_muli(ir, at[2], across->stride),
                          td_muli(ir, tap_at(self, at[3], at[4], NULL), across->dilation));
  return td_define(woven,
                   TD_AT(self->staged, at[0], at[1], column, td_divi(ir, at[4], self->dot.group)));
}

static td_te *weave_weights(const choices *self) {
  td_ir *ir = self->staged->ir;
  td_te *packed = td_compute_over(
      ir, "packed",
      TD_DIMS(self->layer.conv.window.axes[0].size, count_steps(self), td_extent(self->woven, 4)));
  const td_expr *at = packed->axes;
  td_expr exists, taps[] = {at[0], tap_at(self, at[1], at[2], &exists)};
  td_expr weight =
      td_layer_weight(&self->layer, td_divi(ir, at[2], self->dot.group), td_index(ir, 0), taps);
  weight = td_select(ir, exists, weight, td_number(ir, weight->type, 0));
  return td_define(packed, td_cast(ir, self->dot.weight, weight));
}

static td_te *sum_products(const choices *self) {
  const td_window_axis *down = &self->layer.conv.window.axes[0];
  td_ir *ir = self->staged->ir;
  td_te *sums = td_compute_over(ir, "sums", self->layer.conv.shape);
  const td_expr *at = sums->axes;
  td_expr tap = td_reduce_along(sums, "kh", down->size),
          step = td_reduce_along(sums, "k", count_steps(self)),
          place = td_add(ir, td_muli(ir, at[3], self->dot.group),
                         td_reduce_along(sums, "e", self->dot.group)),
          row = td_add(ir, td_muli(ir, at[1], down->stride), td_muli(ir, tap, down->dilation));
  td_expr input = td_cast(ir, self->dot.sum, TD_AT(self->woven, at[0], row, at[2], step, place));
  td_expr weight = td_cast(ir, self->dot.sum, TD_AT(weave_weights(self), tap, step, place));
  return td_define_reduction(sums, TD_ADD, td_mul(ir, input, weight));
}

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  const td_layer *layer = &self->layer;
  const td_conv *conv = &layer->conv;
  if (!td_read_layer(site->call, &self->layer) || !layer->is_quantized || !td_is_depthwise(layer) ||
      conv->window.rank != 2)
    return NULL;
  self->dot = td_choose_dot(&(td_kernel_site){site->call, site->target}, layer);
  if (self->dot.input.bits != 8 || !td_site_knob(site, "dots", 1, 0, 1)) return NULL;
  self->staged = td_depthwise_input(
      layer, td_pad_for_window(&conv->window, conv->input, layer->input_zero), self->dot.input);
  self->woven = weave_inputs(self);
  self->sums = sum_products(self);
  td_te *out = td_compute_over(ir, "result", conv->shape);
  return td_define(out, td_without_zero_point(layer, self->dot.input, td_at(self->sums, out->axes),
                                              out->axes[3]));
}

// The last channels may fill only part of a vector.
static const td_intrinsic *const *dots_up_to(td_ir *ir, const td_dot_instruction *dot,
                                             int64_t lanes) {
  TD_LIST(const td_intrinsic *) all = {0};
  for (; lanes >= LEAST_LANES; lanes /= 2)
    TD_PUSH(&ir->arena, &all,
            td_dot_intrinsic(ir, (td_dot_shape){(int)lanes, dot->group, dot->input, dot->weight,
                                                .inputs_per_lane = true}));
  TD_PUSH(&ir->arena, &all, NULL);
  return all.items;
}

static void schedule_sums(const choices *self, td_stage *sums, int64_t lanes) {
  const td_expr *taps = sums->reduce_axes.items, channels = self->sums->axes[3];
  TD_REORDER(sums, taps[0], taps[1], channels, taps[2]);
  if (td_most_values(taps[0]) * count_steps(self) <= MAX_UNROLLED_DOTS) {
    td_unroll(sums, taps[0]);
    td_unroll(sums, taps[1]);
  }
  td_vectorize(sums, channels);
  td_auto_tensorize(sums, dots_up_to(self->sums->ir, &self->dot, lanes));
}

// As many as leave their woven inputs in half of the first cache.
static int64_t choose_pixels(const td_kernel_site *site, int64_t rows, int64_t lanes) {
  const choices *self = site->choices;
  const td_window_axis *axes = self->layer.conv.window.axes;
  if (!td_size_is_fixed(axes[1].output)) return TD_FREE_TILE_PIXELS;
  int64_t width = td_size_value(axes[1].output),
          bytes = ((rows - 1) * axes[0].stride + td_planned(td_window_reach(axes))) *
                  count_steps(self) * lanes * self->dot.group,
          most = td_max64(site->target->l1_bytes / 2 / bytes, 1);
  return td_ceil_div(width, td_ceil_div(width, most));
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  int64_t lanes = td_finished_lanes(site->target, &self->layer);
  td_sliding sliding = {&self->layer.conv.window, self->sums, lanes, true};
  td_band_loops band = td_schedule_bands(site, &sliding, schedule, output);
  td_copy_band(td_stage_of(schedule, self->staged), output, &band, site->target->vector_bytes);

  td_split_axes pixels = td_split(output, band.pixels, choose_pixels(site, band.height, lanes)),
                vectors = td_split(output, band.channels, lanes);
  TD_REORDER(output, vectors.outer, pixels.outer, band.rows, pixels.inner, vectors.inner);
  td_vectorize(output, vectors.inner);

  td_stage *woven = td_stage_of(schedule, self->woven), *sums = td_stage_of(schedule, self->sums);
  td_compute_at(woven, output, pixels.outer);
  td_unroll(woven, self->woven->axes[3]);
  td_vectorize(woven, self->woven->axes[4]);
  td_compute_at(sums, output, pixels.inner);
  schedule_sums(self, sums, lanes);
}

static bool takes_pieces(const td_kernel_site *site) {
  return td_can_take_bands(site, TD_SIZE(((const choices *)site->choices)->layer.outputs));
}

const td_algorithm td_cpu_depthwise_dots = {"depthwise dots", define, schedule,
                                            .takes_pieces = takes_pieces};
