#include "compiler/schedules/cpu/staging.h"

#include "base/checked.h"
#include "compiler/loops/rewrite.h"

static bool is_view(const td_te *te) { return te->body && te->body->kind == TD_LOAD; }

static bool is_in_memory(const td_te *te) {
  return !te->body || (is_view(te) && is_in_memory(te->reads.items[0]));
}

// Whether the load, in the formula of this image, finds its width along the last axis in memory.
static bool reads_planes(td_expr e, void *context) {
  const td_te *image = context;
  if (e->kind != TD_LOAD || e->count != 4) return false;
  td_te *source = td_te_of(e->buffer);
  return e->args[3] == image->axes[2] || (e->args[3] == image->axes[3] && source->body &&
                                          td_any_expr(source->body, reads_planes, source));
}

static td_input_form choose_form(const td_target *target, const td_conv *conv, int batch_rank) {
  const td_window *window = &conv->window;
  if (td_window_taps(window) == 1) return batch_rank ? TD_PIXELS : TD_MATRIX;
  const td_te *input = conv->input;
  if (conv->groups > 1 || window->axes[window->rank - 1].dilation > 1) return TD_PIXELS;
  if (window->rank == 2 && input->body && td_any_expr(input->body, reads_planes, (void *)input))
    return TD_PLANES;
  return !input->body && conv->group_inputs < td_lanes(target, TD_F32) ? TD_LINES : TD_ROWS;
}

static void count_runs(td_staging *self) {
  const td_conv *conv = &self->layer->conv;
  const td_window *window = &conv->window;
  for (int i = 0; i < window->rank && self->form != TD_MATRIX; i++)
    self->outer.dims[self->outer.rank++] = TD_SIZE(window->axes[i].size);
  self->run = conv->group_inputs;
  if (self->form == TD_MATRIX || self->form == TD_PIXELS) return;
  int64_t taps = window->axes[window->rank - 1].size;
  self->run = self->form == TD_PLANES ? taps : taps * conv->group_inputs;
  if (self->form == TD_PLANES) self->outer.dims[window->rank - 1] = TD_SIZE(conv->group_inputs);
  else self->outer.rank--;
}

static td_te *as_planes(td_window *window, const td_te *x) {
  td_te *planes = td_compute_over(
      x->ir, "planes", TD_DIMS(td_extent(x, 0), td_extent(x, 3), td_extent(x, 1), td_extent(x, 2)));
  const td_expr *at = planes->axes;
  window->layout = (td_layout){0, 1, {2, 3}};
  return td_define(planes, TD_AT(x, at[0], at[2], at[3], at[1]));
}

// An image of one channel, which is as many times as wide.
static td_te *as_lines(td_window *window, const td_te *x, int64_t channels) {
  int width = window->rank;
  td_dims shape = td_extents(x);
  shape.dims[width] = td_size_mul(shape.dims[width], channels);
  shape.dims[width + 1] = TD_SIZE(1);
  td_te *lines = td_compute_over(x->ir, "lines", shape);
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i < width; i++) at[i] = lines->axes[i];
  at[width] = td_divi(x->ir, lines->axes[width], channels);
  at[width + 1] = td_modi(x->ir, lines->axes[width], channels);
  td_window_axis *axis = &window->axes[width - 1];
  axis->size *= channels;
  axis->stride *= channels;
  axis->before = td_size_mul(axis->before, channels);
  axis->input = shape.dims[width];
  return td_define(lines, td_at(x, at));
}

static td_te *as_matrix(const td_conv *conv, const td_te *padded) {
  td_ir *ir = padded->ir;
  int last = td_rank(padded) - 1;
  td_te *matrix = td_compute_over(
      ir, "matrix", TD_DIMS(td_dims_product(&conv->shape, 0, last), td_extent(padded, last)));
  td_expr at[TD_MAX_RANK];
  td_unflatten_index(ir, matrix->axes[0], last, conv->shape.dims, at);
  for (int i = 0; i < conv->window.rank; i++)
    at[i + 1] = td_muli(ir, at[i + 1], conv->window.axes[i].stride);
  at[last] = matrix->axes[1];
  return td_define(matrix, td_at(padded, at));
}

static td_te *converted(const td_layer *layer, const td_te *x, int64_t more_channels,
                        td_dtype type) {
  td_ir *ir = x->ir;
  int last = td_rank(x) - 1;
  td_dims shape = td_extents(x);
  shape.dims[last] = td_size_add(shape.dims[last], more_channels);
  td_te *staged = td_compute_over(ir, "staged", shape);
  td_expr element = td_at(x, staged->axes);
  if (more_channels)
    element = td_guard(ir, td_lt_size(ir, staged->axes[last], td_extent(x, last)), element,
                       layer->input_zero);
  return td_define(staged, td_layer_input(layer, element, type));
}

td_staging td_stage_input(const td_kernel_site *site, const td_layer *layer,
                          const td_dot_instruction *dot, int batch_rank) {
  const td_conv *conv = &layer->conv;
  td_staging self = {layer, choose_form(site->target, conv, batch_rank), .window = conv->window};
  count_runs(&self);
  td_te *x = self.form == TD_PLANES  ? as_planes(&self.window, conv->input)
             : self.form == TD_LINES ? as_lines(&self.window, conv->input, conv->group_inputs)
                                     : conv->input;
  // A run's last dot product may reach past it, with weights of 0, so the input gets room for that:
  // more padding after a row of taps, or else more channels.
  int64_t excess = td_round_up(self.run, dot->group) - self.run;
  if (self.form != TD_MATRIX && self.form != TD_PIXELS) {
    self.window.axes[self.window.rank - 1].size +=
        td_ceil_div(excess, self.form == TD_ROWS ? conv->group_inputs : 1);
    excess = 0;
  }
  x = td_pad_for_window(&self.window, x, layer->input_zero);
  // A dot product takes its inputs from consecutive memory, which a view may not be.
  bool is_consecutive = !x->body || self.form == TD_LINES || dot->group == 1;
  self.is_copied =
      excess || !is_in_memory(x) || !is_consecutive || !td_dtype_equal(td_type(x), dot->input);
  self.te = converted(layer, self.form == TD_MATRIX ? as_matrix(conv, x) : x, excess, dot->input);
  return self;
}

// The taps, from the outer axes and a place in the run. Returns the channel within its group.
static td_expr find_in_window(const td_staging *self, const td_expr *outer, td_expr place,
                              int64_t channels, td_expr *taps) {
  td_ir *ir = self->te->ir;
  int last = self->window.rank - 1;
  for (int i = 0; i <= last; i++) taps[i] = i < self->outer.rank ? outer[i] : td_index(ir, 0);
  if (self->form == TD_MATRIX || self->form == TD_PIXELS) return place;
  taps[last] = self->form == TD_PLANES ? place : td_divi(ir, place, channels);
  return self->form == TD_PLANES ? outer[last] : td_modi(ir, place, channels);
}

td_expr td_weight_in_run(const td_staging *self, const td_expr *outer, td_expr place,
                         td_expr column) {
  td_expr taps[TD_MAX_WINDOW_RANK],
      channel = find_in_window(self, outer, place, self->layer->conv.group_inputs, taps);
  return td_layer_weight(self->layer, column, channel, taps);
}

td_expr td_input_in_run(const td_staging *self, const td_expr *outer, td_expr place, td_expr column,
                        const td_expr *pixel) {
  const td_conv *conv = &self->layer->conv;
  td_ir *ir = self->te->ir;
  td_expr taps[TD_MAX_WINDOW_RANK], position[TD_MAX_RANK] = {pixel[0]};
  td_expr channel =
      find_in_window(self, outer, place, self->form == TD_LINES ? 1 : conv->group_inputs, taps);
  if (conv->groups > 1) {
    td_expr group = td_divi(ir, column, conv->group_outputs);
    channel = td_add(ir, td_muli(ir, group, conv->group_inputs), channel);
  }
  if (self->form == TD_MATRIX) return TD_AT(self->te, pixel[0], channel);
  for (int i = 0; i < self->window.rank; i++)
    position[self->window.layout.spatial[i]] = pixel[i + 1];
  return td_window_at(&self->window, self->te, position, channel, taps);
}

int64_t td_pixel_stride(const td_staging *self) {
  const td_conv *conv = &self->layer->conv;
  int64_t channels = self->form == TD_PLANES ? 1 : conv->groups * conv->group_inputs;
  bool is_gathered = self->form == TD_MATRIX && (self->is_copied || !conv->window.rank);
  return is_gathered ? channels : channels * conv->window.axes[conv->window.rank - 1].stride;
}

void td_schedule_copy(const td_target *target, td_stage *staged) {
  const td_te *te = staged->te;
  int last = td_rank(te) - 1;
  // Room after the channels would need a mask, which few CPUs have for bytes.
  bool is_masked = !td_size_is(td_extent(te, last), td_extent(te->reads.items[0], last));
  int64_t lanes = target->vector_bytes / (int64_t)td_dtype_bytes(td_type(te));
  td_schedule_in_lanes(target, staged, is_masked ? 1 : lanes);
}
