// A convolution or dense layer as one matrix product, whose rows are the output's pixels and whose
// depth is the taps and their channels. The input is staged first if it needs padding, another type
// or computing, and is otherwise read where it lies.
#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/layer.h"

enum {
  MAX_UNROLLED_TAPS = 7,
  MIN_ROWS_FOR_WIDE_WEIGHTS = 16,
  FEW_CHANNELS = 4, // with which there is next to no work for each byte of the result
};

typedef struct {
  td_layer layer;
  td_contraction product;
  // The result's first axes that are batches, and not part of the rows. That spares finding a pixel
  // by dividing by free extents.
  int batch_rank;
  bool is_matrix; // the window has one tap, so the staged input has one row for each pixel
  bool is_planar; // the input is read channels first
  bool is_staged;
  // What lies in one run of memory: a group's channels, or else those under a whole row of taps.
  int outer_taps;
  int64_t run;
  td_te *staged;
} choices;

static bool is_view(const td_te *te) { return te->body && te->body->kind == TD_LOAD; }

// An image with a few channels, which the kernel would have to interleave first, is better read as
// it lies. Tiles take their inputs one by one, so any order suits them.
static bool read_as_planes(td_conv *conv) {
  const td_te *input = conv->input;
  if (conv->window.rank != 2 || !is_view(input) || input->body->count != 4 ||
      input->body->args[3] != input->axes[2])
    return false;
  td_te *planes = td_compute_over(
      input->ir, "planes",
      TD_DIMS(td_extent(input, 0), td_extent(input, 3), td_extent(input, 1), td_extent(input, 2)));
  const td_expr *at = planes->axes;
  conv->input = td_define(planes, TD_AT(input, at[0], at[2], at[3], at[1]));
  conv->window.layout = (td_layout){0, 1, {2, 3}};
  return true;
}

static void choose_form(choices *self, const td_dot_instruction *dot, bool is_piecewise) {
  td_conv *conv = &self->layer.conv;
  const td_window *window = &conv->window;
  bool has_one_tap = td_window_taps(window) == 1;
  for (int i = 0; i <= window->rank && (!has_one_tap || is_piecewise); i++)
    if (!td_size_is_fixed(conv->shape.dims[i]))
      self->batch_rank = is_piecewise || i == window->rank ? window->rank : i + 1;
  self->is_matrix = has_one_tap && !self->batch_rank;
  self->is_planar = !has_one_tap && dot->group == 1 && read_as_planes(conv);
  self->outer_taps = self->is_matrix ? 0 : window->rank;
  self->run = conv->group_inputs;
  if (!self->is_matrix && !self->is_planar && conv->groups == 1 &&
      window->axes[window->rank - 1].dilation == 1)
    self->run *= window->axes[--self->outer_taps].size;
}

static td_te *as_matrix(const td_conv *conv, const td_te *padded, td_size rows) {
  td_ir *ir = padded->ir;
  int last = td_rank(padded) - 1;
  td_te *matrix = td_compute_over(ir, "matrix", TD_DIMS(rows, td_extent(padded, last)));
  td_expr at[TD_MAX_RANK];
  td_unflatten_index(ir, matrix->axes[0], last, conv->shape.dims, at);
  for (int i = 0; i < conv->window.rank; i++)
    at[i + 1] = td_muli(ir, at[i + 1], conv->window.axes[i].stride);
  at[last] = matrix->axes[1];
  return td_define(matrix, td_at(padded, at));
}

// A run's last dot product may reach past it, with weights of 0, so the input gets room for that:
// more padding after a row of taps, or else more channels.
static void stage_input(choices *self, const td_dot_instruction *dot, td_size rows) {
  const td_conv *conv = &self->layer.conv;
  td_ir *ir = conv->input->ir;
  td_window window = conv->window;
  int64_t excess = td_round_up(self->run, dot->group) - self->run;
  if (self->run > conv->group_inputs) {
    window.axes[window.rank - 1].size += td_ceil_div(excess, conv->group_inputs);
    excess = 0;
  }
  const td_te *x = td_pad_for_window(&window, conv->input, self->layer.input_zero);
  // A widening instruction takes its inputs from consecutive memory, which a view may not be.
  bool is_read_in_place = !x->body || (is_view(x) && !td_dot_widens(dot));
  self->is_staged = excess || !is_read_in_place || !td_dtype_equal(td_type(x), dot->input);
  if (self->is_matrix) x = as_matrix(conv, x, rows);

  int last = td_rank(x) - 1;
  td_dims shape = td_extents(x);
  shape.dims[last] = td_size_add(shape.dims[last], excess);
  td_te *staged = self->staged = td_compute_over(ir, "staged", shape);
  td_expr element = td_at(x, staged->axes);
  if (excess)
    element = td_guard(ir, td_lt_size(ir, staged->axes[last], td_extent(x, last)), element,
                       self->layer.input_zero);
  td_define(staged, td_layer_input(&self->layer, element, dot->input));
}

// Weights that few rows read are quicker to widen than to fetch. Where the rows may be free, the
// layer's kind stands in for their number.
static bool has_few_rows(const td_kernel_site *site, const td_conv *conv, td_size rows) {
  return site->shares_weights ? conv->shape.rank == 2
                              : td_size_below(rows, MIN_ROWS_FOR_WIDE_WEIGHTS);
}

static td_product_shape as_product(const td_kernel_site *site, td_dot_instruction dot,
                                   td_size rows) {
  const choices *self = site->choices;
  const td_layer *layer = &self->layer;
  const td_conv *conv = &layer->conv;
  const td_window *window = &conv->window;
  if (layer->is_symmetric && has_few_rows(site, conv, rows)) dot.weight = TD_I8;
  td_product_shape shape = {dot,
                            td_size_hint(td_dims_product(&conv->shape, 0, self->batch_rank)),
                            td_planned(rows),
                            layer->outputs,
                            conv->group_inputs * td_window_taps(window),
                            conv->group_outputs,
                            td_planned(rows),
                            self->is_planar ? 1 : conv->groups * conv->group_inputs,
                            .has_free_rows = !td_size_is_fixed(rows)};
  bool is_strided = false;
  for (int i = 0; i < window->rank; i++) is_strided |= window->axes[i].stride > 1;
  if (!self->is_matrix || (is_strided && !self->is_staged)) {
    shape.row_length = td_planned(window->axes[window->rank - 1].output);
    shape.row_stride *= window->axes[window->rank - 1].stride;
  }
  // What a task reads is taken as one box, and a box around two images holds both whole.
  if (self->is_staged &&
      (self->is_matrix || self->batch_rank || td_size_is(conv->shape.dims[0], 1)))
    shape.input = TD_MAY_PREPARE;
  shape.sums = td_dot_widens(&dot) ? TD_IN_STRIPS : TD_IN_REGISTERS;
  return shape;
}

// The taps of the window, from the outer ones and a place in the run. Returns the channel.
static td_expr find_in_window(const choices *self, const td_expr *outer, td_expr place,
                              td_expr *taps) {
  const td_conv *conv = &self->layer.conv;
  td_ir *ir = conv->input->ir;
  bool spans_taps = self->run > conv->group_inputs;
  for (int i = 0; i < conv->window.rank; i++)
    taps[i] = i < self->outer_taps ? outer[i]
              : spans_taps         ? td_divi(ir, place, conv->group_inputs)
                                   : td_index(ir, 0);
  return spans_taps ? td_modi(ir, place, conv->group_inputs) : place;
}

static void pack_weights(choices *self) {
  const td_conv *conv = &self->layer.conv;
  td_dims outer = {self->outer_taps};
  for (int i = 0; i < outer.rank; i++) outer.dims[i] = TD_SIZE(conv->window.axes[i].size);
  td_panels panels = td_declare_panels(&self->product, conv->input->ir, outer, TD_SIZE(self->run));
  td_expr taps[TD_MAX_WINDOW_RANK],
      channel = find_in_window(self, panels.outer, panels.depth, taps);
  td_define_panels(&self->product, &panels,
                   td_layer_weight(&self->layer, panels.column, channel, taps));
}

static td_expr staged_under(const choices *self, const td_te *sums, const td_expr *outer,
                            td_expr place) {
  const td_conv *conv = &self->layer.conv;
  td_ir *ir = sums->ir;
  td_expr taps[TD_MAX_WINDOW_RANK], channel = find_in_window(self, outer, place, taps),
                                    row = td_input_row(&self->product);
  if (conv->groups > 1) {
    td_expr group = td_divi(ir, sums->axes[self->batch_rank + 1], conv->group_outputs);
    channel = td_add(ir, td_muli(ir, group, conv->group_inputs), channel);
  }
  if (self->is_matrix) return TD_AT(self->staged, row, channel);
  td_expr pixel[TD_MAX_RANK], position[TD_MAX_RANK];
  int batches = self->batch_rank;
  for (int i = 0; i < batches; i++) pixel[i] = sums->axes[i];
  td_unflatten_index(ir, row, conv->window.rank + 1 - batches, conv->shape.dims + batches,
                     pixel + batches);
  position[0] = pixel[0];
  for (int i = 0; i < conv->window.rank; i++)
    position[conv->window.layout.spatial[i]] = pixel[i + 1];
  return td_window_at(&conv->window, self->staged, position, channel, taps);
}

static void sum_products(choices *self) {
  td_dims batches = self->layer.conv.shape;
  batches.rank = self->batch_rank;
  td_te *sums = td_declare_sums(&self->product, batches);
  td_expr outer[TD_MAX_WINDOW_RANK];
  for (int i = 0; i < self->outer_taps; i++)
    outer[i] = td_reduce_along(sums, "tap", self->layer.conv.window.axes[i].size);
  td_expr place = td_add_depth_axes(&self->product);
  td_define_sums(&self->product, staged_under(self, sums, outer, place), outer, place);
}

// What the staged zero point adds to each column's sums.
static td_te *sum_zero_points(const choices *self) {
  const td_layer *layer = &self->layer;
  td_ir *ir = self->staged->ir;
  td_te *totals = td_compute_over(ir, "weight_totals", TD_DIMS(layer->outputs));
  td_expr channel = td_reduce_along(totals, "c", layer->conv.group_inputs),
          taps[TD_MAX_WINDOW_RANK];
  td_add_window_axes(&layer->conv.window, totals, taps);
  td_define_reduction(totals, TD_ADD, td_layer_weight(layer, totals->axes[0], channel, taps));
  td_te *excess = td_compute_over(ir, "excess", td_extents(totals));
  td_expr zero = td_layer_input(layer, layer->input_zero, td_type(self->staged));
  return td_define(excess,
                   td_mul(ir, td_at(totals, excess->axes), td_cast(ir, td_type(totals), zero)));
}

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  const td_conv *conv = &self->layer.conv;
  if (!td_read_layer(site->call, &self->layer)) return NULL;
  td_dot_instruction dot = td_choose_dot(site, &self->layer);
  choose_form(self, &dot, site->is_piecewise);
  int batches = self->batch_rank, last = conv->shape.rank - 1;
  td_size rows = td_dims_product(&conv->shape, batches, last);
  stage_input(self, &dot, rows);
  self->product =
      td_plan_contraction(site, as_product(site, dot, rows), rows, TD_SIZE(self->layer.outputs));
  site->grain = self->product.tile.columns;
  pack_weights(self);
  sum_products(self);

  td_te *out = td_compute_over(ir, "product", conv->shape);
  td_expr at[TD_MAX_RANK];
  for (int i = 0; i < batches; i++) at[i] = out->axes[i];
  at[batches] =
      td_flatten_index(ir, last - batches, conv->shape.dims + batches, out->axes + batches);
  td_expr sum = td_sum_at(&self->product, at, out->axes[last]);
  if (td_keeps_zero_point(&self->layer, dot.input))
    sum = td_sub(ir, sum, TD_AT(sum_zero_points(self), out->axes[last]));
  return td_define(out, td_cast(ir, conv->result_type, sum));
}

// Bands differ in height, so their tiles keep within a row.
static td_contraction within_rows(const td_kernel_site *site) {
  const choices *self = site->choices;
  td_contraction row = self->product;
  row.shape.rows = row.shape.row_length = td_planned(self->layer.conv.shape.dims[2]);
  row.tile.rows = td_choose_tile(site, &row.shape).rows;
  row.blocking = (td_blocking){row.tile.rows, td_ceil_div(row.shape.rows, row.tile.rows), 1};
  return row;
}

// Within a plane, the taps of a row are neighbours.
static void schedule_planes(const choices *self, td_stage *sums) {
  const td_expr *last_tap = &sums->reduce_axes.items[self->outer_taps - 1];
  TD_REORDER(sums, last_tap[1], last_tap[0]);
  if (td_most_values(last_tap[0]) <= MAX_UNROLLED_TAPS) td_unroll(sums, last_tap[0]);
}

static void schedule_staging(const td_kernel_site *site, td_stage *staged) {
  const td_te *te = staged->te;
  int last = td_rank(te) - 1;
  // Room after the channels would need a mask, which few CPUs have for bytes.
  bool is_masked = !td_size_is(td_extent(te, last), td_extent(te->reads.items[0], last));
  int64_t lanes = site->target->vector_bytes / (int64_t)td_dtype_bytes(td_type(te));
  td_schedule_in_lanes(site->target, staged, is_masked ? 1 : lanes);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  td_contraction product = site->is_banded ? within_rows(site) : self->product;
  if (self->is_planar) schedule_planes(self, td_stage_of(schedule, product.sums));
  td_expr tasks =
      td_schedule_product(site, &product, schedule, output, site->is_banded ? 2 : self->batch_rank,
                          td_finished_lanes(site->target, &self->layer));
  td_schedule_whole(site->target, schedule, product.packed);
  td_stage *staged = td_stage_of(schedule, self->staged);
  if (!staged || !self->is_staged) return;
  if (output->location == TD_AT_ROOT && product.blocking.tasks_prepare)
    td_compute_at(staged, output, tasks);
  else td_compute_root(staged);
  schedule_staging(site, staged);
}

static bool is_plain_2d(const td_layer *layer) {
  return !layer->is_quantized && layer->conv.window.rank == 2 && layer->conv.groups == 1;
}

static bool is_pointwise(const td_window *window) {
  for (const td_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++)
    if (axis->size > 1 || axis->stride > 1 || !td_size_is(axis->before, 0) ||
        !td_size_is(axis->after, 0))
      return false;
  return true;
}

// Perhaps one out of a batch.
static bool is_transposed_image(const td_group *group) {
  return td_is_op(td_group_result(group), "transpose") &&
         (group->nodes.count == 1 ||
          (group->nodes.count == 2 && td_is_op(group->nodes.items[0], "strided_slice")));
}

static bool computes_input(const td_kernel_site *site, size_t input, const td_group *source) {
  const td_layer *layer = &((const choices *)site->choices)->layer;
  if (input || !is_plain_2d(layer)) return false;
  if (is_pointwise(&layer->conv.window)) return td_all_nodes(source, td_is_elementwise);
  return layer->conv.group_inputs <= FEW_CHANNELS && is_transposed_image(source);
}

// These two kinds are the ones that writing their result holds back.
static bool gives_pieces(const td_kernel_site *site) {
  const td_layer *layer = &((const choices *)site->choices)->layer;
  return is_plain_2d(layer) && td_dtype_equal(layer->conv.result_type, TD_F32) &&
         !((const choices *)site->choices)->product.stored &&
         (is_pointwise(&layer->conv.window) || layer->conv.group_inputs <= FEW_CHANNELS);
}

const td_algorithm td_cpu_direct = {"direct", define, schedule, computes_input, gives_pieces};
