// Reading an image at places that are computed at run time. Whatever those are, NaN included, every
// index is brought inside the image before it is used.
#include "compiler/ops/sampling.h"

#include "base/checked.h"
#include "base/text.h"
#include "compiler/ops/procedure.h"
#include "compiler/ops/reduction.h"

enum { MAX_SAMPLED_RANK = 3 };

static td_expr like(td_ir *ir, td_expr x, double value) { return td_number(ir, x->type, value); }

static td_expr size_like(td_ir *ir, td_expr x, td_size size) {
  return td_size_as(ir, x->type, size);
}

td_expr td_fold_back(td_ir *ir, const char *mode, td_expr position, td_size extent) {
  if (td_streq(mode, "edge")) return td_clamp_index(ir, position, extent);
  if (td_streq(mode, "wrap")) return td_mod_size(ir, position, extent);
  bool repeats_edge = td_streq(mode, "symmetric");
  if (!repeats_edge && !td_streq(mode, "reflect")) return NULL;
  td_size period = td_size_max(td_size_sub(td_size_mul(extent, 2), repeats_edge ? 0 : 2), 1);
  position = td_mod_size(ir, position, period);
  return td_min(ir, position,
                td_sub(ir, td_size_expr(ir, td_size_sub(period, repeats_edge)), position));
}

td_expr td_linear_filter(td_ir *ir, td_expr d) {
  return td_max(ir, td_sub(ir, like(ir, d, 1), d), like(ir, d, 0));
}

td_expr td_cubic_filter(td_ir *ir, td_expr d, double alpha) {
  td_expr inner = td_sub(ir, td_mul(ir, d, like(ir, d, alpha + 2)), like(ir, d, alpha + 3));
  inner = td_addi(ir, td_mul(ir, td_mul(ir, inner, d), d), 1);
  td_expr outer = td_mul(ir, td_addi(ir, td_mul(ir, td_addi(ir, d, -5), d), 8), d);
  outer = td_mul(ir, td_addi(ir, outer, -4), like(ir, d, alpha));
  return td_select(ir, td_le(ir, d, like(ir, d, 1)), inner,
                   td_select(ir, td_lt(ir, d, like(ir, d, 2)), outer, like(ir, d, 0)));
}

// Through int32, which saturates, so that adding a tap cannot overflow.
static td_expr to_index(td_ir *ir, td_expr whole) {
  return td_cast(ir, TD_INDEX, td_cast(ir, TD_I32, whole));
}

static bool require_elements(const td_te *x, int first_axis) {
  for (int i = first_axis; i < td_rank(x); i++)
    if (!td_require_at_most(1, td_extent(x, i))) return false;
  return true;
}

// The grid runs from -1 to 1, unless it is "in_pixels" already.
static td_expr to_pixels(const td_op_call *call, td_expr at, td_size extent) {
  td_ir *ir = call->ir;
  if (td_attr_int(call, "in_pixels", 0)) return at;
  td_expr half = like(ir, at, 0.5), moved = td_addi(ir, at, 1);
  if (td_attr_int(call, "align_corners", 1))
    return td_mul(ir, td_mul(ir, moved, half), size_like(ir, at, td_size_sub(extent, 1)));
  return td_mul(ir, td_sub(ir, td_mul(ir, moved, size_like(ir, at, extent)), like(ir, at, 1)),
                half);
}

// The image is [N, C, ...] and the grid [N, axis, ...], with the image's last axis first.
static td_te *grid_sample(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0], *grid = call->inputs[1];
  const char *method = td_attr_text(call, "method", "bilinear"),
             *padding = td_attr_text(call, "padding_mode", "zeros");
  int rank = td_rank(x) - 2;
  td_dims image = td_extents(x), shape = td_extents(grid);
  if (rank < 1 || rank > MAX_SAMPLED_RANK || shape.rank < 2 ||
      !td_require_equal(shape.dims[0], image.dims[0]) || !td_require_equal(shape.dims[1], rank) ||
      !require_elements(x, 1) || !td_is_float(td_type(grid)))
    return td_op_fail(call, "a grid of %s does not fit an image of %s", td_dims_format(&shape).text,
                      td_dims_format(&image).text);
  int64_t taps = td_streq(method, "nearest") ? 1 : td_streq(method, "bilinear") ? 2 : 4;
  if (taps == 4 && !td_streq(method, "bicubic"))
    return td_op_fail(call, "method cannot be %s", method);
  bool reflects = td_streq(padding, "reflection"), zeros = td_streq(padding, "zeros");
  if (!reflects && !zeros && !td_streq(padding, "border"))
    return td_op_fail(call, "padding_mode cannot be %s", padding);
  const char *fold = !reflects                               ? "edge"
                     : td_attr_int(call, "align_corners", 1) ? "reflect"
                                                             : "symmetric";

  shape.dims[1] = image.dims[1];
  td_dtype type = td_type(x).bits == 64 ? TD_F64 : TD_F32;
  td_te *out = td_compute_over(ir, "sampled", shape);
  td_expr place[TD_MAX_RANK], source[TD_MAX_RANK] = {out->axes[0], out->axes[1]};
  td_expr weight = td_number(ir, type, 1), inside = td_number(ir, TD_BOOL, 1);
  for (int i = 0; i < shape.rank; i++) place[i] = out->axes[i];
  for (int axis = 2; axis < image.rank; axis++) {
    place[1] = td_index(ir, image.rank - 1 - axis);
    td_expr at = to_pixels(call, td_cast(ir, type, td_at(grid, place)), image.dims[axis]);
    td_expr first = td_math(ir, taps == 1 ? "nearbyint" : "floor", at);
    td_expr step = td_addi(ir, td_reduce_along(out, "tap", taps), -(taps / 4));
    td_expr distance =
        td_math(ir, "fabs", td_sub(ir, td_sub(ir, at, first), td_cast(ir, type, step)));
    if (taps > 1)
      weight =
          td_mul(ir, weight,
                 taps == 2 ? td_linear_filter(ir, distance) : td_cubic_filter(ir, distance, -0.75));
    td_expr index = td_add(ir, to_index(ir, first), step);
    if (zeros)
      inside = td_and(ir, inside, td_between_sizes(ir, index, TD_SIZE(0), image.dims[axis]));
    source[axis] = td_fold_back(ir, fold, index, image.dims[axis]);
  }
  td_expr term = td_mul(ir, weight, td_cast(ir, type, td_at(x, source)));
  td_define_reduction(out, TD_ADD, td_select(ir, inside, term, td_number(ir, type, 0)));
  return td_converted(out, td_type(x));
}

// How one side of a region is cut into bins, and each bin into samples.
typedef struct {
  td_size extent;
  td_expr start, bin, samples;
} region_side;

// Side 0 is the height. A region is (batch, left, top, right, bottom).
static region_side measure_side(const td_op_call *call, td_writer *w, td_expr region, int side,
                                td_size bins) {
  td_ir *ir = call->ir;
  bool half_pixel = td_attr_int(call, "aligned", 0);
  td_expr ends[2];
  for (int i = 0; i < 2; i++) {
    td_expr end = TD_AT(call->inputs[1], region, td_index(ir, 2 - side + 2 * i));
    end = td_mul(ir, end, like(ir, end, td_attr_real(call, "spatial_scale", 1)));
    ends[i] = td_sub(ir, end, like(ir, end, half_pixel ? 0.5 : 0));
  }
  td_expr length = td_sub(ir, ends[1], ends[0]);
  if (!half_pixel) length = td_max(ir, length, like(ir, length, 1));
  region_side result = {td_extent(call->inputs[0], 2 + side), td_local(w, "start", ends[0])};
  result.bin = td_local(w, "bin", td_div(ir, length, size_like(ir, length, bins)));
  // A request must not be able to ask for endless work.
  int64_t ratio = td_attr_int(call, "sample_ratio", -1);
  td_size limit = td_size_add(td_size_mul(result.extent, 4), 1);
  td_expr wanted = td_local(w, "samples", to_index(ir, td_math(ir, "ceil", result.bin)));
  result.samples =
      ratio > 0 ? td_index(ir, td_min64(ratio, INT16_MAX)) : td_clamp_index(ir, wanted, limit);
  return result;
}

typedef struct {
  td_expr inside, indices[2], weights[2];
} neighbours;

static neighbours locate(td_ir *ir, const region_side *side, td_expr bin, td_expr sample) {
  td_dtype type = side->bin->type;
  td_expr within = td_add(ir, td_cast(ir, type, sample), td_number(ir, type, 0.5));
  within = td_div(ir, td_mul(ir, within, side->bin), td_cast(ir, type, side->samples));
  td_expr at = td_add(ir, side->start, td_mul(ir, td_cast(ir, type, bin), side->bin));
  at = td_add(ir, at, within);
  neighbours result = {td_le(ir, like(ir, at, -1), at)};
  result.inside = td_and(ir, result.inside, td_le(ir, at, size_like(ir, at, side->extent)));
  at = td_max(ir, at, like(ir, at, 0));
  at = td_min(ir, at, size_like(ir, at, td_size_sub(side->extent, 1)));
  td_expr below = td_math(ir, "floor", at);
  result.weights[1] = td_sub(ir, at, below);
  result.weights[0] = td_sub(ir, like(ir, at, 1), result.weights[1]);
  for (int i = 0; i < 2; i++)
    result.indices[i] = td_clamp_index(ir, td_addi(ir, to_index(ir, below), i), side->extent);
  return result;
}

// `place` is the batch, the channel and the bin. As in ONNX, the maximum is over weighted corners.
static td_expr pool_bin(td_writer *w, const td_te *x, const region_side *sides,
                        const td_expr *place, td_expr_kind combiner) {
  td_ir *ir = x->ir;
  td_expr zero = td_number(ir, td_type(x), 0),
          count = td_mul(ir, sides[0].samples, sides[1].samples);
  td_expr total = td_local(w, "total", combiner == TD_ADD ? zero : td_lowest(ir, td_type(x)));
  TD_LOOP(w, i, sides[0].samples) {
    neighbours rows = locate(ir, &sides[0], place[2], i);
    TD_LOOP(w, j, sides[1].samples) {
      neighbours columns = locate(ir, &sides[1], place[3], j);
      td_expr value = NULL;
      for (int corner = 0; corner < 4; corner++) {
        td_expr weight = td_mul(ir, rows.weights[corner / 2], columns.weights[corner % 2]);
        td_expr term = td_mul(
            ir, weight,
            TD_AT(x, place[0], place[1], rows.indices[corner / 2], columns.indices[corner % 2]));
        value = value ? td_binary(ir, combiner, value, term) : term;
      }
      value = td_select(ir, td_and(ir, rows.inside, columns.inside), value, zero);
      td_assign(w, total, td_binary(ir, combiner, total, value));
    }
  }
  td_expr result = combiner == TD_ADD ? td_div(ir, total, td_cast(ir, td_type(x), count)) : total;
  return td_select(ir, td_lt(ir, td_index(ir, 0), count), result, zero);
}

// The pixels [span[0], span[1]) of a bin, along one side of a region whose corners are rounded.
static void bin_span(const td_op_call *call, td_writer *w, td_expr region, int side, td_size bins,
                     td_expr bin, td_expr *span) {
  td_ir *ir = call->ir;
  td_expr ends[2];
  for (int i = 0; i < 2; i++) {
    td_expr end = TD_AT(call->inputs[1], region, td_index(ir, 2 - side + 2 * i));
    ends[i] = td_math(ir, "round",
                      td_mul(ir, end, like(ir, end, td_attr_real(call, "spatial_scale", 1))));
  }
  td_expr length = td_max(ir, td_addi(ir, td_sub(ir, ends[1], ends[0]), 1), like(ir, ends[0], 1));
  td_expr size = td_div(ir, length, size_like(ir, length, bins));
  for (int i = 0; i < 2; i++) {
    td_expr edge = td_mul(ir, td_cast(ir, size->type, td_addi(ir, bin, i)), size);
    edge = td_add(ir, td_math(ir, i ? "ceil" : "floor", edge), ends[0]);
    span[i] = td_clamp_index(ir, td_local(w, "edge", to_index(ir, edge)),
                             td_size_add(td_extent(call->inputs[0], 2 + side), 1));
  }
}

// `place` is the batch, the channel and the bin. A bin outside the image gives 0.
static td_expr largest_in_bin(const td_op_call *call, td_writer *w, td_expr region,
                              const td_dims *bins, const td_expr *place) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  td_expr rows[2], columns[2];
  bin_span(call, w, region, 0, bins->dims[0], place[2], rows);
  bin_span(call, w, region, 1, bins->dims[1], place[3], columns);
  td_expr has_pixels = td_and(ir, td_lt(ir, rows[0], rows[1]), td_lt(ir, columns[0], columns[1]));
  td_expr largest =
      td_local(w, "largest",
               td_select(ir, has_pixels, td_lowest(ir, td_type(x)), td_number(ir, td_type(x), 0)));
  TD_LOOP(w, i, td_sub(ir, rows[1], rows[0])) {
    TD_LOOP(w, j, td_sub(ir, columns[1], columns[0])) {
      td_expr pixel =
          TD_AT(x, place[0], place[1], td_add(ir, rows[0], i), td_add(ir, columns[0], j));
      td_assign(w, largest, td_max(ir, largest, pixel));
    }
  }
  return largest;
}

enum { ALIGN, POOL };

static td_te *pool_regions(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0], *regions = call->inputs[1];
  const char *mode = td_attr_text(call, "mode", "avg");
  bool aligns = call->op->variant == ALIGN;
  td_dims bins;
  if (!td_attr_shape(call, "pooled_size", &bins)) return NULL;
  if (td_rank(x) != 4 || !require_elements(x, 0) || !td_is_float(td_type(x)) ||
      td_rank(regions) != 2 || !td_require_equal(td_extent(regions, 1), 5) || bins.rank != 2)
    return td_op_fail(call, "it needs images [N, C, H, W], regions [R, 5] and two pooled sizes");
  if (!td_streq(mode, "avg") && !td_streq(mode, "max"))
    return td_op_fail(call, "mode cannot be %s", mode);
  td_te *out = td_placeholder_over(
      ir, "pooled", td_type(x),
      TD_DIMS(td_extent(regions, 0), td_extent(x, 1), bins.dims[0], bins.dims[1]));
  td_writer *w = td_new_writer(ir);
  TD_LOOP_OF_KIND(w, td_loop_kind_for(td_extent(out, 0), td_line_count(out, 0)), region,
                  out->buffer.shape[0]) {
    region_side sides[2];
    for (int i = 0; i < 2 && aligns; i++) sides[i] = measure_side(call, w, region, i, bins.dims[i]);
    td_expr batch =
        td_clamp_index(ir, to_index(ir, TD_AT(regions, region, td_index(ir, 0))), td_extent(x, 0));
    TD_LOOP(w, channel, out->buffer.shape[1]) {
      TD_LOOP(w, row, out->buffer.shape[2]) {
        TD_LOOP(w, column, out->buffer.shape[3]) {
          td_expr place[] = {batch, channel, row, column};
          td_expr pooled =
              aligns ? pool_bin(w, x, sides, place, td_streq(mode, "avg") ? TD_ADD : TD_MAX)
                     : largest_in_bin(call, w, region, &bins, place);
          td_assign(w, TD_AT(out, region, channel, row, column), pooled);
        }
      }
    }
  }
  return td_finish_procedure(w, out);
}

const td_op td_sampling_ops[] = {
    {"image.grid_sample", TD_OPAQUE, 2, 2, grid_sample},
    {"vision.roi_align", TD_OPAQUE, 2, 2, pool_regions, .variant = ALIGN},
    {"vision.roi_pool", TD_OPAQUE, 2, 2, pool_regions, .variant = POOL},
    {0},
};
