// Resampling, one axis at a time. Where each output comes from, and with what weights, depends on
// the shapes alone, so with fixed ones those tables are computed at compile time.
//
// image.resize1d to 3d are Relay's. image.resize works on any "axes", and may be given "scales"
// that are not exactly size / extent. With "begin" and "count", for each of the axes, it computes
// only that part of its result.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/window.h"

typedef struct {
  const td_op_call *call;
  const char *method, *mapping;
  int axis;
  td_size input, output;
  double scale;         // 0 if only the sizes are given
  double start, end;    // the region, as fractions of the input, for tf_crop_and_resize
  td_size begin, count; // the part of the output that is computed
} resampling;

static td_expr real(td_ir *ir, double value) { return td_number(ir, TD_F64, value); }

static td_expr real_size(td_ir *ir, td_size size) { return td_size_as(ir, TD_F64, size); }

static bool is_fixed(const resampling *self) {
  return td_size_is_fixed(self->input) && td_size_is_fixed(self->output) &&
         td_size_is_fixed(self->begin) && td_size_is_fixed(self->count);
}

// image.resize is given no axis that keeps its extent, but with sizes that are not fixed only the
// run can tell.
static td_expr is_kept(const resampling *self) {
  td_ir *ir = self->call->ir;
  if (self->call->op->variant || self->scale || is_fixed(self)) return td_number(ir, TD_BOOL, 0);
  return td_eq(ir, td_size_expr(ir, self->input), td_size_expr(ir, self->output));
}

// A scale is a float32, and only in that precision does 1.5 / 0.6 land on the half that was meant.
static td_expr unscaled(const resampling *self, td_expr x) {
  td_ir *ir = self->call->ir;
  if (!self->scale)
    return td_div(ir, td_mul(ir, x, real_size(ir, self->input)), real_size(ir, self->output));
  return td_cast(ir, TD_F64,
                 td_div(ir, td_cast(ir, TD_F32, x), td_number(ir, TD_F32, self->scale)));
}

// The place in the input that an output index stands for.
static td_expr source_of(const resampling *self, td_expr index) {
  td_ir *ir = self->call->ir;
  const char *mapping = self->mapping;
  td_expr last_input = real_size(ir, td_size_sub(self->input, 1)),
          last_output = real_size(ir, td_size_sub(self->output, 1)), half = real(ir, 0.5),
          is_single = td_eq(ir, td_size_expr(ir, self->output), td_index(ir, 1));
  td_expr x = td_cast(ir, TD_F64, td_add_size(ir, index, self->begin)),
          centre = unscaled(self, td_add(ir, x, half));
  if (td_streq(mapping, "asymmetric")) return unscaled(self, x);
  if (td_streq(mapping, "tf_half_pixel_for_nn")) return td_select(ir, is_kept(self), x, centre);
  if (td_streq(mapping, "half_pixel")) return td_sub(ir, centre, half);
  if (td_streq(mapping, "pytorch_half_pixel"))
    return td_select(ir, is_single, real(ir, 0), td_sub(ir, centre, half));
  // Measured from the middle, which then lands exactly on the input's.
  if (td_streq(mapping, "half_pixel_symmetric"))
    return td_add(ir, unscaled(self, td_sub(ir, x, td_mul(ir, last_output, half))),
                  td_mul(ir, last_input, half));
  bool crops = td_streq(mapping, "tf_crop_and_resize");
  if (!crops && !td_streq(mapping, "align_corners"))
    td_op_fail(self->call, "coordinate_transformation_mode cannot be %s", mapping);
  td_expr first = crops ? td_mul(ir, real(ir, self->start), last_input) : real(ir, 0),
          last = crops ? td_mul(ir, real(ir, self->end), last_input) : last_input;
  td_expr along = td_div(ir, td_mul(ir, x, td_sub(ir, last, first)), last_output);
  return td_select(ir, is_single, crops ? td_mul(ir, td_add(ir, first, last), half) : first,
                   td_add(ir, along, first));
}

static td_expr nearest_to(const resampling *self, td_expr x) {
  td_ir *ir = self->call->ir;
  const char *rule = td_attr_text(self->call, "rounding_method", "round");
  if (!*rule) rule = td_streq(self->mapping, "align_corners") ? "round" : "floor";
  if (td_streq(rule, "round_prefer_floor"))
    return td_math(ir, "ceil", td_sub(ir, x, real(ir, 0.5)));
  if (td_streq(rule, "round_prefer_ceil"))
    return td_math(ir, "floor", td_add(ir, x, real(ir, 0.5)));
  if (td_streq(rule, "floor") || td_streq(rule, "ceil") || td_streq(rule, "round"))
    return td_math(ir, rule, x);
  td_op_fail(self->call, "rounding_method cannot be %s", rule);
  return x;
}

static void define_table(const resampling *self, td_te *table, td_expr entry) {
  td_define(table, entry)->is_constant = is_fixed(self);
}

static td_expr read_along(const td_te *x, const td_te *reader, int axis, td_expr position) {
  td_expr indices[TD_MAX_RANK];
  memcpy(indices, reader->axes, sizeof indices);
  indices[axis] = td_clamp_index(x->ir, position, td_extent(x, axis));
  return td_at(x, indices);
}

static td_te *resized_like(const resampling *self, const td_te *x) {
  td_dims shape = td_extents(x);
  shape.dims[self->axis] = self->count;
  return td_compute_over(x->ir, "resized", shape);
}

static td_te *pick_nearest(const resampling *self, td_te *x) {
  td_ir *ir = x->ir;
  td_te *sources = td_compute_over(ir, "sources", TD_DIMS(self->count)),
        *out = resized_like(self, x);
  td_expr nearest = nearest_to(self, source_of(self, sources->axes[0]));
  define_table(self, sources, td_cast(ir, TD_INDEX, nearest));
  return td_define(out, read_along(x, out, self->axis, TD_AT(sources, out->axes[self->axis])));
}

static td_expr filter_at(const resampling *self, td_expr distance) {
  td_ir *ir = self->call->ir;
  if (td_streq(self->method, "linear")) return td_linear_filter(ir, distance);
  return td_cubic_filter(ir, distance, td_attr_real(self->call, "cubic_alpha", -0.5));
}

typedef struct {
  td_expr narrowing; // of distances
  td_size reach;     // in taps, to either side
} filter_width;

// Antialiasing widens the filter when shrinking.
static filter_width width_of_filter(const resampling *self) {
  td_ir *ir = self->call->ir;
  int64_t usual = td_streq(self->method, "linear") ? 1 : 2;
  if (!td_attr_int(self->call, "antialias", 0)) return (filter_width){real(ir, 1), TD_SIZE(usual)};
  td_expr scale = self->scale ? real(ir, self->scale)
                              : td_div(ir, real_size(ir, self->output), real_size(ir, self->input));
  td_expr narrowing = td_min(ir, real(ir, 1), scale);
  if (td_is_const(narrowing))
    return (filter_width){
        narrowing, TD_SIZE((int64_t)ceil(fmin((double)usual / narrowing->value.real, INT32_MAX)))};
  td_size reach = td_size_ceil_div(td_size_mul(self->input, usual), td_size_max(self->output, 1));
  return (filter_width){narrowing, td_size_max(reach, usual)};
}

// Weights by output and tap, which sum to 1.
static td_te *weigh_taps(const resampling *self, td_dtype type, td_te **first_taps) {
  td_ir *ir = self->call->ir;
  filter_width width = width_of_filter(self);
  td_te *first = *first_taps = td_compute_over(ir, "first_taps", TD_DIMS(self->count));
  td_expr below = td_cast(ir, TD_INDEX, td_math(ir, "floor", source_of(self, first->axes[0])));
  define_table(self, first, td_add_size(ir, below, td_size_sub(1, width.reach)));

  td_te *raw =
      td_compute_over(ir, "raw_weights", TD_DIMS(self->count, td_size_mul(width.reach, 2)));
  td_expr tap = td_add(ir, TD_AT(first, raw->axes[0]), raw->axes[1]);
  td_expr offset = td_sub(ir, td_cast(ir, TD_F64, tap), source_of(self, raw->axes[0]));
  td_expr weight = filter_at(self, td_mul(ir, td_math(ir, "fabs", offset), width.narrowing));
  if (td_attr_int(self->call, "cubic_exclude", 0))
    weight = td_select(ir, td_between_sizes(ir, tap, TD_SIZE(0), self->input), weight, real(ir, 0));
  td_te *totals = td_reduce(td_define(raw, weight), "totals", TD_ADD, (bool[]){false, true}, false),
        *weights = td_compute_over(ir, "weights", td_extents(raw));
  td_expr share = td_div(ir, td_at(raw, weights->axes), TD_AT(totals, weights->axes[0]));
  return td_define(weights, td_cast(ir, type, share));
}

static td_te *interpolate(const resampling *self, td_te *x) {
  td_ir *ir = x->ir;
  td_te *first, *weights = weigh_taps(self, td_type(x), &first), *out = resized_like(self, x);
  td_expr at = out->axes[self->axis], tap = td_reduce_along(out, "tap", td_extent(weights, 1));
  td_expr sample = read_along(x, out, self->axis, td_add(ir, TD_AT(first, at), tap));
  td_expr weight = TD_AT(weights, at, tap), zero = td_number(ir, td_type(x), 0);
  // Even with no weight, an infinity would reach the next sample of a batch.
  if (self->axis < 2 && td_size_depends_on_data(self->output))
    sample = td_select(ir, td_eq(ir, weight, zero), zero, sample);
  return td_define_reduction(out, TD_ADD, td_mul(ir, sample, weight));
}

static td_te *fill_outside(const resampling *self, td_te *x) {
  td_ir *ir = x->ir;
  td_te *inside = td_compute_over(ir, "inside", TD_DIMS(self->count)), *out = resized_like(self, x);
  td_expr source = source_of(self, inside->axes[0]),
          last = real_size(ir, td_size_sub(self->input, 1));
  define_table(self, inside, td_and(ir, td_le(ir, real(ir, 0), source), td_le(ir, source, last)));
  td_expr fill = td_number(ir, td_type(x), td_attr_real(self->call, "extrapolation_value", 0));
  return td_define(out,
                   td_select(ir, TD_AT(inside, out->axes[self->axis]), td_at(x, out->axes), fill));
}

static double number_in(const td_op_call *call, const char *name, int index, double otherwise) {
  const td_attr *list = td_find_attr(&call->attrs, name);
  if (!list || list->text || list->sizes || (size_t)index >= list->count) return otherwise;
  return list->reals ? list->reals[index] : (double)list->ints[index];
}

static td_size size_in(const td_op_call *call, const char *name, int index, td_size otherwise) {
  const td_attr *list = td_attr_sizes(call, name);
  return list && (size_t)index < list->count ? td_attr_item(list, (size_t)index) : otherwise;
}

static bool read_axes(const td_op_call *call, int count, int *axes) {
  int rank = td_rank(call->inputs[0]);
  td_layout layout;
  if (call->op->variant) {
    if (count != call->op->variant || rank != count + 2)
      return td_op_fail(call, "size must have %d items, and the input 2 dimensions more",
                        call->op->variant);
    if (!td_read_layout(call, "layout", "NC", count, &layout)) return false;
    memcpy(axes, layout.spatial, (size_t)count * sizeof *axes);
    return true;
  }
  const td_attr *list = td_attr_ints(call, "axes");
  if (!list || list->count != (size_t)count)
    return td_op_fail(call, "size and axes must be equally long");
  for (int i = 0; i < count; i++) td_resolve_axis(call, list->ints[i], rank, &axes[i]);
  return td_resolve_axes(call, list, rank, (bool[TD_MAX_RANK]){0});
}

static td_te *resize(const td_op_call *call) {
  td_te *x = call->inputs[0];
  td_dims sizes;
  int axes[TD_MAX_RANK] = {0};
  if (!td_attr_shape(call, "size", &sizes) || !read_axes(call, sizes.rank, axes)) return NULL;
  const char *method = td_attr_text(call, "method", "linear"),
             *mapping = td_attr_text(call, "coordinate_transformation_mode", "half_pixel");
  bool picks = td_streq(method, "nearest_neighbor");
  if (!picks && !td_streq(method, "linear") && !td_streq(method, "cubic"))
    return td_op_fail(call, "method cannot be %s", method);
  td_dtype type = td_attr_dtype(call, "out_dtype", td_type(x));
  if (!picks) x = td_converted(x, td_type(x).bits == 64 ? TD_F64 : TD_F32);

  resampling steps[TD_MAX_RANK];
  for (int i = 0; i < sizes.rank; i++) {
    steps[i] = (resampling){call,
                            method,
                            mapping,
                            axes[i],
                            td_extent(x, axes[i]),
                            sizes.dims[i],
                            number_in(call, "scales", i, 0),
                            number_in(call, "roi", i, 0),
                            number_in(call, "roi", sizes.rank + i, 1),
                            size_in(call, "begin", i, TD_SIZE(0)),
                            size_in(call, "count", i, sizes.dims[i])};
    if (!td_require_source(steps[i].input, steps[i].count) || !(steps[i].scale >= 0))
      return td_op_fail(call, "axis %d is empty, or its scale is not positive", axes[i]);
  }
  // The last axis comes first: its reads are scattered, and there are fewest before enlarging.
  for (int i = sizes.rank; i-- > 0;) x = (picks ? pick_nearest : interpolate)(&steps[i], x);
  for (int i = 0; i < sizes.rank && td_streq(mapping, "tf_crop_and_resize"); i++)
    x = fill_outside(&steps[i], x);
  return td_converted(x, type);
}

const td_op td_resize_ops[] = {
    {"image.resize", TD_OPAQUE, 1, 1, resize},
    {"image.resize1d", TD_OPAQUE, 1, 1, resize, .variant = 1},
    {"image.resize2d", TD_OPAQUE, 1, 1, resize, .variant = 2},
    {"image.resize3d", TD_OPAQUE, 1, 1, resize, .variant = 3},
    {0},
};
