// Resizing and sampling.
#include <math.h>

#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"
#include "compiler/graph/constants.h"

// What Resize does to each axis of the input.
typedef struct {
  bool changes[TD_MAX_RANK];
  td_size sizes[TD_MAX_RANK];
  double scales[TD_MAX_RANK]; // 0 where only the size is given
  double starts[TD_MAX_RANK], ends[TD_MAX_RANK];
} resizing;

// False if the input is omitted or empty.
static bool has_items(td_graph *graph, td_value input, const char *name, size_t count) {
  int64_t given =
      input ? td_fixed(graph, "the length of a list", td_dims_elements(&input->shape)) : 0;
  if (given && (size_t)given != count)
    td_graph_fail(graph, TD_INVALID, "%s must have %zu items", name, count);
  return given && !graph->error;
}

static bool read_reals(td_graph *graph, td_value input, const char *name, size_t count,
                       double *out) {
  if (!has_items(graph, input, name, count)) return false;
  input = td_fold(graph, input);
  for (size_t i = 0; i < count && !graph->error; i++)
    out[i] = td_scalar_to_real(input->type, td_load_scalar(input->type, input->data, (int64_t)i));
  return !graph->error;
}

// With a policy, all axes get the one scale that makes the image fit inside or around the sizes.
static double common_scale(const td_onnx_call *call, td_ints axes, const td_size *sizes) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy =
      TD_ONNX_CHOICE(call, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  const char *what = "a size whose aspect ratio is kept";
  float scale = 0;
  for (size_t i = 0; i < axes.count && policy != STRETCH; i++) {
    float ratio =
        (float)td_fixed(call->graph, what, sizes[i]) /
        (float)td_fixed(call->graph, what, call->inputs.items[0]->shape.dims[axes.items[i]]);
    scale = !i ? ratio : policy == NOT_LARGER ? fminf(scale, ratio) : fmaxf(scale, ratio);
  }
  return scale;
}

// In float32, as ONNX infers shapes: ten times 0.7 is then 7. -1 if it is out of range.
static td_size scaled_extent(td_graph *graph, td_size extent, float scale,
                             float (*to_whole)(float)) {
  enum { DENOMINATOR = 256, LARGEST_EXACT = 1 << 24 };
  if (td_size_is_fixed(extent)) {
    double size = to_whole(scale * (float)td_size_value(extent));
    return TD_SIZE(size >= 0 && size <= INT32_MAX ? (int64_t)size : -1);
  }
  // A scale of few bits, such as 2 or 0.75, makes a product that needs no rounding.
  float numerator = scale * DENOMINATOR;
  if (numerator >= 1 && numerator == floorf(numerator) && scale <= DENOMINATOR) {
    int64_t odd_part = (int64_t)numerator;
    while (odd_part % 2 == 0) odd_part /= 2;
    if (td_assume_at_most(extent, LARGEST_EXACT / odd_part))
      return td_size_div(td_size_mul(extent, (int64_t)numerator), DENOMINATOR);
  }
  td_value product =
      td_scaled(graph, td_cast_to(graph, td_size_scalar(graph, extent), TD_F32), scale);
  return td_size_in_value(graph, td_cast_to(graph, product, TD_I64));
}

static bool plan_resizing(const td_onnx_call *call, td_value region_input, td_value scales_input,
                          td_value sizes_input, resizing *out) {
  td_graph *graph = call->graph;
  const td_dims *shape = &call->inputs.items[0]->shape;
  td_ints axes = td_onnx_axes(call, "axes", SIZE_MAX, shape->rank);
  double scales[TD_MAX_RANK], region[2 * TD_MAX_RANK];
  bool crops = read_reals(graph, region_input, "roi", 2 * axes.count, region),
       by_size = has_items(graph, sizes_input, "sizes", axes.count);
  if (!by_size && !read_reals(graph, scales_input, "scales", axes.count, scales))
    return !td_graph_fail(graph, TD_INVALID, "it has neither scales nor sizes");
  TD_ONNX_IGNORE(call, "keep_aspect_ratio_policy"); // beside scales
  const td_size *sizes = by_size ? td_sizes_in(graph, sizes_input).items : NULL;
  if (graph->error) return false;
  double common = by_size ? common_scale(call, axes, sizes) : 0;
  *out = (resizing){0};
  for (size_t i = 0; i < axes.count; i++) {
    int64_t axis = axes.items[i];
    double scale = by_size ? common : scales[i];
    td_size extent = shape->dims[axis],
            size = by_size && common == 0
                       ? sizes[i]
                       : scaled_extent(graph, extent, (float)scale, by_size ? roundf : floorf);
    if (!td_require_at_most(0, size) || td_size_below(INT32_MAX, size) || !(by_size || scale > 0))
      return !td_graph_fail(graph, TD_INVALID, "a scale or size of %g is out of range",
                            by_size ? (double)td_size_range(sizes[i]).low : scale);
    out->sizes[axis] = size;
    out->scales[axis] = scale;
    out->starts[axis] = crops ? region[i] : 0;
    out->ends[axis] = crops ? region[axes.count + i] : 1;
    out->changes[axis] = !td_size_is(size, extent) || (scale != 0 && scale != 1) ||
                         out->starts[axis] != 0 || out->ends[axis] != 1;
  }
  return !graph->error;
}

static td_value apply_resizing(const td_onnx_call *call, td_value x, const resizing *plan,
                               const char *mapping, const char *rounding) {
  static const char *const methods[] = {"nearest_neighbor", "linear", "cubic", "linear"};
  int64_t axes[TD_MAX_RANK];
  td_size sizes[TD_MAX_RANK];
  double scales[TD_MAX_RANK], region[2 * TD_MAX_RANK];
  size_t count = 0;
  for (int i = 0; i < x->shape.rank; i++)
    if (plan->changes[i]) axes[count++] = i;
  for (size_t i = 0; i < count; i++) {
    sizes[i] = plan->sizes[axes[i]];
    scales[i] = plan->scales[axes[i]];
    region[i] = plan->starts[axes[i]];
    region[count + i] = plan->ends[axes[i]];
  }
  const char *method =
      methods[TD_ONNX_CHOICE(call, "mode", "nearest", "linear", "cubic", "bilinear")];
  td_attrs attrs =
      TD_ATTRS(TD_INTS("axes", count, axes), TD_SIZES("size", count, sizes),
               {"scales", count, .reals = scales}, {"roi", 2 * count, .reals = region},
               TD_TEXT("method", method), TD_TEXT("coordinate_transformation_mode", mapping),
               TD_TEXT("rounding_method", rounding),
               TD_REAL("cubic_alpha", td_onnx_real(call, "cubic_coeff_a", -0.75)),
               TD_INT("cubic_exclude", td_onnx_int(call, "exclude_outside", 0)),
               TD_INT("antialias", td_onnx_int(call, "antialias", 0)),
               TD_REAL("extrapolation_value", td_onnx_real(call, "extrapolation_value", 0)));
  return count ? td_apply(call->graph, "image.resize", TD_VALUES(x), attrs) : x;
}

static td_value resize(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  const char *mapping = td_onnx_text(call, "coordinate_transformation_mode", "half_pixel");
  td_value region = td_onnx_input(call, 1);
  if (!td_streq(mapping, "tf_crop_and_resize")) region = NULL;
  resizing plan;
  if (!plan_resizing(call, region, td_onnx_input(call, 2), td_onnx_input(call, 3), &plan)) return x;
  return apply_resizing(call, x, &plan, mapping,
                        td_onnx_text(call, "nearest_mode", "round_prefer_floor"));
}

// Upsample, and Resize before opset 11, round down where they enlarge and up where they shrink.
static td_value upsample(const td_onnx_call *call) {
  td_value x = call->inputs.items[0], scales = td_onnx_reals(call, "scales");
  if (!scales) scales = td_onnx_input(call, 1);
  resizing growing, shrinking;
  if (!plan_resizing(call, NULL, scales, NULL, &growing)) return x;
  shrinking = growing;
  for (int i = 0; i < x->shape.rank; i++)
    (growing.scales[i] < 1 ? &growing : &shrinking)->changes[i] = false;
  x = apply_resizing(call, x, &shrinking, "asymmetric", "ceil");
  return apply_resizing(call, x, &growing, "asymmetric", "floor");
}

static td_value grid_sample(const td_onnx_call *call) {
  static const char *const methods[] = {"bilinear", "bilinear", "nearest", "bicubic", "bicubic"};
  td_value x = call->inputs.items[0], grid = call->inputs.items[1];
  if (!td_onnx_has_rank(call, 0, 3, 5) || !td_onnx_has_rank(call, 1, x->shape.rank, x->shape.rank))
    return x;
  const char *method =
      methods[TD_ONNX_CHOICE(call, "mode", "linear", "bilinear", "nearest", "cubic", "bicubic")];
  return td_apply(call->graph, "image.grid_sample",
                  TD_VALUES(x, td_move_axis(call->graph, grid, grid->shape.rank - 1, 1)),
                  TD_ATTRS(TD_TEXT("method", method),
                           TD_TEXT("padding_mode", td_onnx_text(call, "padding_mode", "zeros")),
                           TD_INT("align_corners", td_onnx_int(call, "align_corners", 0))));
}

// The pixels' centres, from -1 to 1.
static td_value centres(const td_onnx_call *call, td_size count) {
  td_graph *graph = call->graph;
  bool aligned = td_onnx_int(call, "align_corners", 0);
  td_value step = td_size_op(graph, "divide", td_full(graph, TD_F64, (td_dims){0}, 2),
                             td_size_max(td_size_sub(count, (int)aligned), 1));
  td_value first = td_number_op(graph, "subtract", td_scaled(graph, step, aligned ? 0 : 0.5), 1);
  return td_plus(graph, td_times(graph, td_real_positions(graph, count, 0, 1), step), first);
}

static td_value affine_grid(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value theta = call->inputs.items[0];
  td_dims size = td_onnx_shape_input(call, 1), image = {0};
  if (size.rank != 4 && size.rank != 5)
    return td_graph_fail(graph, TD_INVALID, "size must have 4 or 5 items");
  if (!td_onnx_has_rank(call, 0, 3, 3)) return theta;
  for (int i = 2; i < size.rank; i++) image.dims[image.rank++] = size.dims[i];
  td_values coordinates = {0};
  for (int i = image.rank; i-- > 0;)
    TD_PUSH(graph->arena, &coordinates,
            td_broadcast_to(
                graph, td_along_axis(graph, centres(call, image.dims[i]), i, image.rank), image));
  TD_PUSH(graph->arena, &coordinates, td_full(graph, TD_F64, image, 1));
  td_value points = td_merge_axes(graph, td_stack(graph, coordinates, image.rank), 0, image.rank);
  td_value grid = td_matrix_product(graph, td_cast_to(graph, points, theta->type),
                                    td_move_axis(graph, theta, 1, 2));
  for (int i = 0; i < image.rank; i++) size.dims[1 + i] = image.dims[i];
  size.dims[size.rank - 1] = TD_SIZE(image.rank);
  return td_reshape(graph, grid, size);
}

static void check_batches(const td_onnx_call *call, td_value batches) {
  td_onnx_require(call,
                  td_between(call->graph, batches, TD_SIZE(0),
                             td_size_sub(call->inputs.items[0]->shape.dims[0], 1)),
                  "a batch index is out of range");
}

static td_value max_roi_pool(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], regions = td_onnx_widened(graph, call->inputs.items[1]);
  td_dims bins = td_onnx_shape_attr(call, "pooled_shape");
  if (!td_onnx_has_rank(call, 0, 4, 4) || !td_onnx_has_rank(call, 1, 2, 2)) return x;
  check_batches(call, td_slice(graph, regions, 1, TD_SIZE(0), TD_SIZE(1)));
  return td_apply(graph, "vision.roi_pool", TD_VALUES(x, regions),
                  TD_ATTRS(TD_SIZES("pooled_size", bins.rank, bins.dims),
                           TD_REAL("spatial_scale", td_onnx_real(call, "spatial_scale", 1))));
}

static td_value roi_align(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]), batches = call->inputs.items[2];
  if (!td_onnx_has_rank(call, 0, 4, 4) || !td_onnx_has_rank(call, 2, 1, 1)) return x;
  check_batches(call, batches);
  td_value regions =
      td_concatenate(graph,
                     TD_VALUES(td_cast_to(graph, td_merge_axes(graph, batches, 1, 1), x->type),
                               td_onnx_widened(graph, call->inputs.items[1])),
                     1);
  bool aligned = call->opset >= 16 && !TD_ONNX_CHOICE(call, "coordinate_transformation_mode",
                                                      "half_pixel", "output_half_pixel");
  int64_t bins[] = {td_onnx_size(call, "output_height", 1), td_onnx_size(call, "output_width", 1)};
  td_value y =
      td_apply(graph, "vision.roi_align", TD_VALUES(x, regions),
               TD_ATTRS(TD_INTS("pooled_size", 2, bins), TD_INT("aligned", aligned),
                        TD_TEXT("mode", TD_ONNX_CHOICE(call, "mode", "avg", "max") ? "max" : "avg"),
                        TD_REAL("spatial_scale", td_onnx_real(call, "spatial_scale", 1)),
                        TD_INT("sample_ratio", td_onnx_int(call, "sampling_ratio", 0))));
  return td_cast_to(graph, y, call->inputs.items[0]->type);
}

const td_onnx_op td_onnx_image_ops[] = {
    {"Upsample", 7, 1, upsample, .deciding = 1 << 1},
    {"Resize", 10, 2, upsample, .deciding = 1 << 1},
    {"Resize", 11, 1, resize, .deciding = 3 << 1, .sizing = 1 << 3},
    {"GridSample", 16, 2, grid_sample},
    {"AffineGrid", 20, 2, affine_grid, .sizing = 1 << 1},
    {"MaxRoiPool", 1, 2, max_roi_pool},
    {"RoiAlign", 10, 3, roi_align},
    {0},
};
