// A convolution or dense layer as one matrix product, whose rows are the output's pixels and whose
// depth is the taps and their channels.
#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/staging.h"

enum {
  FEW_CHANNELS = 4, // with which there is next to no work for each byte of the result
  MAX_PANELS_TO_COPY_AGAIN = 2,
};

typedef struct {
  td_layer layer;
  td_staging input;
  td_contraction product;
  int batch_rank;
} choices;

// The result's first axes that are batches, and not part of the rows. That spares finding a pixel
// by dividing by free extents.
static int choose_batch_rank(const td_conv *conv, bool is_piecewise) {
  const td_window *window = &conv->window;
  int rank = 0;
  for (int i = 0; i <= window->rank && (td_window_taps(window) > 1 || is_piecewise); i++)
    if (!td_size_is_fixed(conv->shape.dims[i]))
      rank = is_piecewise || i == window->rank ? window->rank : i + 1;
  return rank;
}

static td_product_shape as_product(const td_kernel_site *site, td_dot_instruction dot,
                                   td_size rows) {
  const choices *self = site->choices;
  const td_layer *layer = &self->layer;
  const td_staging *input = &self->input;
  const td_conv *conv = &layer->conv;
  const td_window *window = &conv->window;
  dot.weight = td_weight_type(site, layer, &dot);
  td_product_shape shape = {dot,
                            td_size_hint(td_dims_product(&conv->shape, 0, self->batch_rank)),
                            td_planned(rows),
                            layer->outputs,
                            conv->group_inputs * td_window_taps(window),
                            conv->group_outputs,
                            td_planned(rows),
                            td_pixel_stride(input),
                            .has_free_rows = !td_size_is_fixed(rows),
                            .has_runs = true};
  bool is_matrix = input->form == TD_MATRIX, is_strided = false;
  for (int i = 0; i < window->rank; i++) is_strided |= window->axes[i].stride > 1;
  if (!is_matrix || (is_strided && !input->is_copied))
    shape.row_length = td_planned(window->axes[window->rank - 1].output);
  // What a task reads is taken as one box, and a box around two images holds both whole.
  if (input->is_copied && (is_matrix || self->batch_rank || td_size_is(conv->shape.dims[0], 1)))
    shape.input = TD_MAY_PREPARE;
  if (shape.input == TD_MAY_PREPARE) shape.row_stride /= conv->groups;
  // A widening instruction computes whole vectors, which only stored sums have room for.
  bool has_part = td_dot_widens(&dot) && conv->group_outputs % td_dot_lanes(site->target, &dot);
  shape.sums =
      has_part || (td_dot_widens(&dot) && !td_is_float(dot.sum)) ? TD_IN_STRIPS : TD_IN_REGISTERS;
  return shape;
}

static void pack_weights(choices *self) {
  const td_staging *input = &self->input;
  td_panels panels =
      td_declare_panels(&self->product, input->te->ir, input->outer, TD_SIZE(input->run));
  td_define_panels(&self->product, &panels,
                   td_weight_in_run(input, panels.outer, panels.depth, panels.column));
}

static void sum_products(choices *self) {
  const td_dims *shape = &self->layer.conv.shape, *runs = &self->input.outer;
  td_dims batches = *shape;
  batches.rank = self->batch_rank;
  td_te *sums = td_declare_sums(&self->product, batches);
  td_expr outer[TD_MAX_WINDOW_RANK], pixel[TD_MAX_RANK];
  for (int i = 0; i < runs->rank; i++) outer[i] = td_reduce_along(sums, "run", runs->dims[i]);
  for (int i = 0; i < batches.rank; i++) pixel[i] = sums->axes[i];
  pixel[batches.rank] = td_input_row(&self->product);
  if (self->input.form != TD_MATRIX)
    td_unflatten_index(sums->ir, pixel[batches.rank], shape->rank - 1 - batches.rank,
                       shape->dims + batches.rank, pixel + batches.rank);
  td_expr place = td_add_depth_axes(&self->product), column = sums->axes[batches.rank + 1];
  td_define_sums(&self->product, td_input_in_run(&self->input, outer, place, column, pixel), outer,
                 place);
}

static td_te *define(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  choices *self = site->choices = TD_NEW(&ir->arena, choices);
  const td_conv *conv = &self->layer.conv;
  if (!td_read_layer(site->call, &self->layer)) return NULL;
  td_dot_instruction dot = td_choose_dot(site, &self->layer);
  int batches = self->batch_rank = choose_batch_rank(conv, site->is_piecewise),
      last = conv->shape.rank - 1;
  td_size rows = td_dims_product(&conv->shape, batches, last);
  self->input = td_stage_input(site, &self->layer, &dot, batches);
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
  sum = td_without_zero_point(&self->layer, dot.input, sum, out->axes[last]);
  return td_define(out, td_cast(ir, conv->result_type, sum));
}

// Bands differ in height, so their tiles keep within a row.
static td_contraction within_rows(const td_kernel_site *site) {
  const choices *self = site->choices;
  td_contraction row = self->product;
  row.shape.rows = row.shape.row_length = td_planned(self->layer.conv.shape.dims[2]);
  row.tile.rows = td_choose_tile(site, &row.shape).rows;
  row.blocking = td_as_one_block(site->target, &row.shape, &row.tile);
  return row;
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  td_contraction product = site->is_banded ? within_rows(site) : self->product;
  td_expr tasks =
      td_schedule_product(site, &product, schedule, output, site->is_banded ? 2 : self->batch_rank,
                          td_finished_lanes(site->target, &self->layer));
  td_schedule_whole(site->target, schedule, product.packed);
  td_stage *staged = td_stage_of(schedule, self->input.te);
  if (!staged || !self->input.is_copied) return;
  if (output->location == TD_AT_ROOT && product.blocking.tasks_prepare)
    td_compute_at(staged, output, tasks);
  else if (site->is_banded && product.shape.columns <= MAX_PANELS_TO_COPY_AGAIN * site->grain)
    td_compute_at(staged, output->parent, output->parent_axis);
  else td_compute_root(staged);
  td_schedule_copy(site->target, staged);
}

static bool is_plain_2d(const td_layer *layer) {
  return layer->conv.window.rank == 2 && layer->conv.groups == 1;
}

static bool prepares_image(td_value node) {
  return td_is_elementwise(node) || td_is_op(node, "transpose") || td_is_op(node, "strided_slice");
}

// Perhaps one out of a batch, and perhaps normalised or quantised.
static bool is_transposed_image(const td_group *group) {
  size_t transposes = 0;
  for (size_t i = 0; i < group->nodes.count; i++)
    transposes += td_is_op(group->nodes.items[i], "transpose");
  return transposes == 1 && td_all_nodes(group, prepares_image);
}

static bool computes_input(const td_kernel_site *site, size_t input, const td_group *source) {
  const td_layer *layer = &((const choices *)site->choices)->layer;
  if (input || !is_plain_2d(layer)) return false;
  if (td_window_is_pointwise(&layer->conv.window)) return td_all_nodes(source, td_is_elementwise);
  return layer->conv.group_inputs <= FEW_CHANNELS && is_transposed_image(source);
}

// These two kinds are the ones that writing their result holds back.
static bool gives_pieces(const td_kernel_site *site) {
  const td_layer *layer = &((const choices *)site->choices)->layer;
  return is_plain_2d(layer) &&
         (layer->is_quantized || td_dtype_equal(layer->conv.result_type, TD_F32)) &&
         (td_window_is_pointwise(&layer->conv.window) || layer->conv.group_inputs <= FEW_CHANNELS);
}

const td_algorithm td_cpu_direct = {"direct", define, schedule, computes_input, gives_pieces};
