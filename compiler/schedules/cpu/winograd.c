// Winograd's algorithm as a contraction, with each transform in the tasks that need it.
#include <math.h>

#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/layer.h"
#include "compiler/schedules/winograd.h"
#include "devices/targets/machine.h"

enum { MAX_UNROLLED_POINTS = 4 };

typedef struct {
  td_layer layer;
  const td_winograd *transform;
  td_contraction product;
  td_te *patch, *half_in, *points, *half_out;
} choices;

static bool suits(const td_layer *layer, const td_dot_instruction *dot) {
  const td_conv *conv = &layer->conv;
  return td_suits_winograd(conv) && conv->group_inputs % dot->group == 0 &&
         (layer->is_quantized || (td_dtype_equal(td_type(conv->input), dot->input) &&
                                  td_dtype_equal(conv->result_type, TD_F32)));
}

static bool is_accurate(const td_layer *layer, const td_dot_instruction *dot,
                        const td_winograd *t) {
  // The larger transform would magnify the rounding of 16-bit points tenfold.
  return layer->is_quantized ? td_is_exact_winograd(layer, t)
                             : t == td_real_winograds || dot->input.bits > 16;
}

static int64_t lanes_of(const td_target *target, td_dtype type) {
  return target->vector_bytes / (int64_t)td_dtype_bytes(type);
}

// In vector multiply-adds, with the time for streaming in the weights, or else the price of their
// room. `t` is NULL for the direct algorithm.
static double estimate_cost(const td_kernel_site *site, const td_layer *layer,
                            const td_dot_instruction *dot, const td_winograd *t) {
  const td_target *target = site->target;
  const td_core *core = td_core_of(target);
  const td_conv *conv = &layer->conv;
  int64_t lanes = td_dot_lanes(target, dot), outputs = td_ceil_div(conv->group_outputs, lanes),
          results = td_ceil_div(conv->group_outputs, td_lanes(target, dot->sum)),
          inputs = td_ceil_div(conv->group_inputs, lanes_of(target, dot->input));
  double positions = td_planned_patches(site, conv, t ? t->outputs : 1),
         points = t ? t->points * t->points : TD_WINOGRAD_TAPS * TD_WINOGRAD_TAPS,
         bytes = (double)td_dtype_bytes(dot->weight),
         stream = fmax((double)(lanes * core->ports) * bytes / core->memory_bytes_per_cycle,
                       core->weight_price * bytes / (layer->is_quantized ? 1 : 4));
  return points * (double)(conv->group_inputs * outputs) *
             (positions * dot->steps / dot->group + stream) +
         points * positions * (double)(inputs + results) * (t ? t->cost : 0);
}

// NULL if the direct algorithm would be about as fast.
static const td_winograd *choose_transform(const td_kernel_site *site, const td_layer *layer,
                                           const td_dot_instruction *dot) {
  const td_winograd *all = layer->is_quantized ? td_byte_winograds : td_real_winograds;
  td_dot_instruction direct = td_choose_dot(&(td_kernel_site){site->call, site->target}, layer);
  direct.weight = td_weight_type(site, layer, &direct);
  // Larger weights must clearly pay, unless they are still smaller than in float32.
  bool is_half = td_is_float(dot->weight) && dot->weight.bits == 16;
  double least = (is_half ? 1 : 0.85) * estimate_cost(site, layer, &direct, NULL);
  int64_t best = 0, count = 0;
  while (all[count].outputs && is_accurate(layer, dot, &all[count])) {
    double cost = estimate_cost(site, layer, dot, &all[count++]);
    if (cost >= least) continue;
    best = count;
    least = cost;
  }
  best = td_site_knob(site, "winograd", best, 0, count);
  return best ? &all[best - 1] : NULL;
}

// Down the columns of taps, and then along the rows.
static void transform_weights(choices *self) {
  const td_conv *conv = &self->layer.conv;
  td_ir *ir = conv->input->ir;
  int64_t points = self->transform->points;
  td_te *factors = td_winograd_weight_factors(ir, self->transform);

  td_contraction ungrouped = self->product;
  ungrouped.shape.dot.group = 1; // so that its vectors run along the columns
  td_panels half = td_declare_panels(&ungrouped, ir, TD_DIMS(points, TD_WINOGRAD_TAPS),
                                     TD_SIZE(conv->group_inputs));
  td_expr taps[] = {td_reduce_along(half.te, "kh", TD_WINOGRAD_TAPS), half.outer[1]};
  td_expr weight = td_layer_weight(&self->layer, half.column, half.depth, taps);
  td_define_reduction(
      half.te, TD_ADD,
      td_mul(ir, weight, td_cast(ir, weight->type, TD_AT(factors, half.outer[0], taps[0]))));

  td_panels whole =
      td_declare_panels(&self->product, ir, TD_DIMS(points, points), TD_SIZE(conv->group_inputs));
  td_expr sum = NULL;
  for (int i = 0; i < TD_WINOGRAD_TAPS; i++) {
    td_expr tap = td_index(ir, i), term = td_packed_at(half.te, (td_expr[]){whole.outer[0], tap},
                                                       whole.depth, whole.column);
    term = td_mul(ir, term, td_cast(ir, term->type, TD_AT(factors, whole.outer[1], tap)));
    sum = sum ? td_add(ir, sum, term) : term;
  }
  td_define_panels(&self->product, &whole, sum);
}

static td_dtype transformed_type(const choices *self) {
  const td_dot_instruction *dot = &self->product.shape.dot;
  return td_is_float(dot->sum) ? dot->sum : dot->input;
}

static td_te *multiply_points(choices *self) {
  td_contraction *product = &self->product;
  int64_t points = self->transform->points;
  const td_expr *at = td_declare_sums(product, TD_DIMS(points, points))->axes;
  td_expr channel = td_add_depth_axes(product);
  td_define_sums(product, TD_AT(self->points, at[0], at[1], td_input_row(product), channel), at,
                 channel);
  td_te *products = td_compute_over(self->points->ir, "products",
                                    TD_DIMS(points, points, product->rows, self->layer.outputs));
  return td_define(products, td_sum_at(product, products->axes, products->axes[3]));
}

static td_te *define(td_kernel_site *site) {
  choices *self = site->choices = TD_NEW(&site->call->ir->arena, choices);
  // Portable C is for microcontrollers, which have no room for larger weights.
  if (td_streq(site->target->kind, "c") || !td_read_layer(site->call, &self->layer) ||
      site->call->inputs[0]->body)
    return NULL;
  td_dot_instruction dot = td_wide_dot(site->target, &self->layer);
  const td_winograd *t = self->transform =
      suits(&self->layer, &dot) ? choose_transform(site, &self->layer, &dot) : NULL;
  if (!t) return NULL;
  td_dims counts = td_count_patches(&self->layer.conv, t);
  td_size rows = td_dims_elements(&counts);
  int64_t patches = td_planned(rows), inputs = self->layer.conv.group_inputs,
          outputs = self->layer.outputs;
  self->product = td_plan_contraction(site,
                                      (td_product_shape){dot, 1, patches, outputs, inputs, outputs,
                                                         patches, inputs, TD_MAY_PREPARE,
                                                         TD_IN_BLOCKS, t->points * t->points,
                                                         !td_size_is_fixed(rows), .has_runs = true},
                                      rows, TD_SIZE(outputs));

  transform_weights(self);
  self->patch = td_cut_patches(&self->layer, t, transformed_type(self));
  self->half_in =
      td_transform_patches("half_in", t->input, t->points, self->patch, 0, transformed_type(self));
  self->points = td_transform_patches("points", t->input, t->points, self->half_in, 1, dot.input);
  self->half_out =
      td_transform_patches("half_out", t->output, t->outputs, multiply_points(self), 0, dot.sum);
  return td_assemble_patches(&self->layer, t, self->half_out);
}

// The axis that a stage does not transform stays a loop, unless the whole patch fits the registers.
static void unroll_if_small(td_stage *stage, td_expr axis) {
  if (td_most_values(axis) <= MAX_UNROLLED_POINTS) td_unroll(stage, axis);
}

// One vector of channels, with the transformed axis written out.
static void schedule_transform(td_stage *stage, const td_stage *parent, td_expr at) {
  const td_expr *axes = stage->te->axes;
  td_compute_at(stage, parent, at);
  TD_REORDER(stage, axes[2], axes[1], axes[0], axes[3]);
  unroll_if_small(stage, axes[1]);
  td_unroll(stage, axes[0]);
  td_vectorize(stage, axes[3]);
}

// A transform touches every point at once. If they lay a multiple of a cache's way apart, they
// would all compete for one set.
static void stagger_points(const td_target *target, td_stage *stage) {
  int64_t line = td_core_of(target)->line_bytes / (int64_t)td_dtype_bytes(td_type(stage->te));
  td_storage_align(stage, stage->te->axes[1], 2 * line, line);
}

static void schedule_input(const td_kernel_site *site, td_schedule *schedule, td_stage *output,
                           td_expr tasks) {
  const choices *self = site->choices;
  td_stage *points = td_stage_of(schedule, self->points),
           *half = td_stage_of(schedule, self->half_in);
  const td_expr *axes = self->points->axes;
  td_split_axes channels =
      td_split(points, axes[3], lanes_of(site->target, transformed_type(self)));
  TD_REORDER(points, axes[2], channels.outer, axes[0], axes[1], channels.inner);
  td_compute_root(points);
  stagger_points(site->target, points);
  if (self->product.blocking.tasks_prepare) td_compute_at(points, output, tasks);
  else td_parallel(points, axes[2]);
  unroll_if_small(points, axes[0]);
  td_unroll(points, axes[1]);
  td_vectorize(points, channels.inner);
  schedule_transform(half, points, channels.outer);
  schedule_transform(td_stage_of(schedule, self->patch), half, self->half_in->axes[1]);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  const td_expr *axes = output->te->axes;
  td_split_axes y = td_split(output, axes[1], self->transform->outputs),
                x = td_split(output, axes[2], self->transform->outputs);
  TD_REORDER(output, y.outer, x.outer, axes[3], y.inner, x.inner);
  td_expr patches = td_fuse_all(output, 3, (td_expr[]){axes[0], y.outer, x.outer});
  td_strip_loops strip =
      td_schedule_strips(site, &self->product, schedule, output, patches, axes[3]);
  td_split_axes vectors =
      td_split(output, strip.columns, td_finished_lanes(site->target, &self->layer));
  TD_REORDER(output, y.inner, x.inner, vectors.inner);
  td_unroll(output, x.inner);
  td_vectorize(output, vectors.inner);

  schedule_transform(td_stage_of(schedule, self->half_out), output, vectors.outer);
  stagger_points(site->target, td_stage_of(schedule, self->product.stored));
  schedule_input(site, schedule, output, strip.tasks);
}

const td_algorithm td_cpu_winograd = {"winograd", define, schedule};
