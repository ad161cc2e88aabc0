// Convolutions, pools and the other operators with a sliding window.
#include <inttypes.h>

#include "base/checked.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/ops/window.h"

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } padding_rule;

typedef struct {
  int rank;
  int64_t sizes[TD_MAX_WINDOW_RANK], strides[TD_MAX_WINDOW_RANK], dilations[TD_MAX_WINDOW_RANK];
  td_size pads[2 * TD_MAX_WINDOW_RANK];
  padding_rule rule;
} window;

// False if the attribute is absent.
static bool read_items(const td_onnx_call *call, const char *name, int count, int64_t least,
                       int64_t *out) {
  const td_onnx_attr *attr = td_onnx_find_attr(call, name);
  bool given = attr && attr->ints.count == (size_t)count;
  if (attr && attr->ints.count && !given)
    td_graph_fail(call->graph, TD_INVALID, "%s must have %d items", name, count);
  for (int i = 0; i < count; i++) {
    out[i] = given ? attr->ints.items[i] : least;
    if (out[i] < least || out[i] > INT32_MAX)
      td_graph_fail(call->graph, TD_INVALID, "%s holds %" PRId64 ", which is out of range", name,
                    out[i]);
  }
  return given;
}

static int64_t reach(const window *self, int axis) {
  return (self->sizes[axis] - 1) * self->dilations[axis] + 1;
}

// The spatial axes of `image` follow two others. `kernel` has the window's sizes from
// axis `first` on, or is NULL for kernel_shape.
static bool read_attributes(const td_onnx_call *call, const td_dims *image, const td_dims *kernel,
                            int first, window *out) {
  int rank = out->rank = image->rank - 2;
  if (rank < 1 || rank > TD_MAX_WINDOW_RANK)
    return !td_graph_fail(call->graph, TD_UNSUPPORTED,
                          "the input must have 3 to 5 dimensions, not %d", image->rank);
  if (!read_items(call, "kernel_shape", rank, 1, out->sizes) && !kernel)
    td_graph_fail(call->graph, TD_INVALID, "kernel_shape is missing");
  read_items(call, "strides", rank, 1, out->strides);
  read_items(call, "dilations", rank, 1, out->dilations);
  int64_t pads[2 * TD_MAX_WINDOW_RANK];
  read_items(call, "pads", 2 * rank, 0, pads);
  out->rule =
      (padding_rule)TD_ONNX_CHOICE(call, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
  for (int i = 0; i < rank; i++) {
    if (kernel)
      out->sizes[i] = td_fixed(call->graph, "the size of a window", kernel->dims[first + i]);
    if (out->sizes[i] < 1 || out->sizes[i] > INT32_MAX ||
        td_size_below(INT32_MAX, image->dims[i + 2]))
      td_graph_fail(call->graph, TD_INVALID, "spatial axis %d is empty or too long", i);
  }
  for (int i = 0; i < 2 * rank; i++) out->pads[i] = TD_SIZE(out->rule == VALID ? 0 : pads[i]);
  return !call->graph->error;
}

static void share_padding(window *self, int axis, td_size total) {
  td_size half = td_size_div(total, 2);
  self->pads[axis] = self->rule == SAME_UPPER ? half : td_size_sub(total, half);
  self->pads[self->rank + axis] = td_size_sub(total, self->pads[axis]);
}

// What so many windows cover.
static td_size span(const window *self, int axis, td_size windows) {
  return td_size_add(td_size_mul(td_size_sub(windows, 1), self->strides[axis]), reach(self, axis));
}

// How far the first window can move in the padded input.
static td_size slack_of(const window *self, int axis, td_size input) {
  td_size padding = td_size_add(self->pads[axis], self->pads[self->rank + axis]);
  return td_size_sub(td_size_add(input, padding), reach(self, axis));
}

// Over input 0. `kernel` gives the sizes, unless it is NULL.
static bool read_window(const td_onnx_call *call, td_value kernel, window *out) {
  const td_dims *image = &call->inputs.items[0]->shape;
  if (!read_attributes(call, image, kernel ? &kernel->shape : NULL, 2, out)) return false;
  for (int i = 0; i < out->rank && out->rule >= SAME_UPPER; i++) {
    td_size input = image->dims[i + 2],
            covered = span(out, i, td_size_ceil_div(input, out->strides[i]));
    share_padding(out, i, td_size_max(td_size_sub(covered, input), 0));
  }
  return true;
}

static td_value apply_windowed(td_graph *graph, const char *op, const window *shape,
                               td_values inputs, td_attrs more) {
  int rank = shape->rank;
  td_attrs attrs = TD_ATTRS(TD_INTS("strides", rank, shape->strides),
                            TD_INTS("dilation", rank, shape->dilations),
                            TD_SIZES("padding", 2 * rank, shape->pads));
  return td_apply(graph, op, inputs, td_attrs_with(graph->arena, &attrs, more));
}

static const char *of_rank(td_graph *graph, const char *op, const window *shape) {
  return td_arena_printf(graph->arena, "%s%dd", op, shape->rank);
}

td_value td_onnx_convolve(const td_onnx_call *call, const char *core, td_value weights,
                          td_values inputs, td_attrs more) {
  td_graph *graph = call->graph;
  window shape;
  if (!read_window(call, weights, &shape)) return weights;
  return apply_windowed(graph, of_rank(graph, core, &shape), &shape, inputs,
                        td_attrs_with(graph->arena, &more,
                                      TD_ATTRS(TD_INT("groups", td_onnx_size(call, "group", 1)))));
}

static td_value with_bias(td_graph *graph, td_value y, td_value bias) {
  return bias ? td_apply(graph, "nn.bias_add", TD_VALUES(y, bias), TD_ATTRS(TD_INT("axis", 1))) : y;
}

static td_value conv(const td_onnx_call *call) {
  td_value x = call->inputs.items[0], weights = call->inputs.items[1];
  return with_bias(call->graph,
                   td_onnx_convolve(call, "nn.conv", weights, TD_VALUES(x, weights), TD_NO_ATTRS),
                   td_onnx_input(call, 2));
}

static td_value convolve_transposed(td_graph *graph, const window *shape, td_values inputs,
                                    int64_t groups, const int64_t *extra) {
  return apply_windowed(
      graph, td_arena_printf(graph->arena, "nn.conv%dd_transpose", shape->rank), shape, inputs,
      TD_ATTRS(TD_INT("groups", groups), TD_INTS("output_padding", shape->rank, extra)));
}

static td_value conv_transpose(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1];
  window shape;
  int64_t extra[TD_MAX_WINDOW_RANK], wanted[TD_MAX_WINDOW_RANK];
  if (!read_attributes(call, &x->shape, &weights->shape, 2, &shape)) return x;
  read_items(call, "output_padding", shape.rank, 0, extra);
  bool has_shape = read_items(call, "output_shape", shape.rank, 1, wanted);
  for (int i = 0; i < shape.rank && !graph->error && (has_shape || shape.rule >= SAME_UPPER); i++) {
    td_size input = x->shape.dims[i + 2],
            output = has_shape ? TD_SIZE(wanted[i]) : td_size_mul(input, shape.strides[i]);
    int64_t excess = extra[i] + td_fixed(graph, "the padding that output_shape asks for",
                                         td_size_sub(span(&shape, i, input), output));
    share_padding(&shape, i, TD_SIZE(td_max64(excess, 0)));
    extra[i] -= td_min64(excess, 0);
  }
  return with_bias(graph,
                   convolve_transposed(graph, &shape, TD_VALUES(x, weights),
                                       td_onnx_size(call, "group", 1), extra),
                   td_onnx_input(call, 2));
}

// How many windows fit. With ceil_mode a last one may overhang, if it starts before the padding.
// ONNX Runtime also lets a first one overhang, by less than a stride.
static td_size window_count(const window *self, int axis, td_size input, bool ceil_mode) {
  int64_t stride = self->strides[axis];
  td_size slack = slack_of(self, axis, input);
  if (!ceil_mode) return td_size_add(td_onnx_quotient(slack, stride), 1);
  td_size last = td_size_ceil_div(slack, stride),
          left = td_size_sub(td_size_add(self->pads[axis], input), td_size_mul(last, stride));
  if (td_size_at_most(self->pads[self->rank + axis], reach(self, axis) - stride)) left = TD_SIZE(1);
  return td_size_add(last, td_size_min(td_size_max(left, 0), 1));
}

static td_value apply_pool(const td_onnx_call *call, const char *op, const window *shape,
                           td_value x, bool counts_padding) {
  td_graph *graph = call->graph;
  bool ceil_mode = td_onnx_int(call, "ceil_mode", 0), overhangs = ceil_mode;
  for (int i = 0; i < shape->rank && !counts_padding && !ceil_mode; i++) {
    td_size slack = slack_of(shape, i, x->shape.dims[i + 2]);
    td_require_at_most(1 - shape->strides[i], slack);
    overhangs |= !td_assume_at_most(0, slack);
  }
  td_attrs attrs =
      TD_ATTRS(TD_INTS("pool_size", shape->rank, shape->sizes), TD_INT("ceil_mode", overhangs),
               TD_INT("count_include_pad", counts_padding));
  if (td_streq(op, "nn.max_pool")) attrs.count--;
  td_value y = apply_windowed(graph, of_rank(graph, op, shape), shape, TD_VALUES(x), attrs);
  // Relay keeps a last window that starts beyond the input.
  for (int i = 0; i < shape->rank && !graph->error; i++)
    y = td_slice(graph, y, i + 2, TD_SIZE(0),
                 window_count(shape, i, x->shape.dims[i + 2], ceil_mode));
  return y;
}

// Makes padding of what a last window overhangs.
static void pad_overhang(window *self, const td_dims *image) {
  for (int i = 0; i < self->rank; i++) {
    td_size input = image->dims[i + 2], *after = &self->pads[self->rank + i],
            end = span(self, i, window_count(self, i, input, true));
    *after = td_size_max(*after, td_size_sub(end, td_size_add(self->pads[i], input)));
  }
}

static td_value average_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  window shape;
  if (!read_window(call, NULL, &shape)) return x;
  bool counts_padding = td_onnx_int(call, "count_include_pad", 0), is_dilated = false;
  for (int i = 0; i < shape.rank; i++) is_dilated |= shape.dilations[i] > 1;
  // ONNX's tests count the overhang of a dilated window, and not that of a plain one.
  if (td_onnx_int(call, "ceil_mode", 0) && counts_padding && is_dilated)
    pad_overhang(&shape, &x->shape);
  return apply_pool(call, "nn.avg_pool", &shape, x, counts_padding);
}

// [windows, taps]: where each tap of each window falls along one axis of the input.
static td_value tap_positions(td_graph *graph, const window *shape, int axis, td_size windows) {
  td_value starts = td_scaled(graph, td_along_axis(graph, td_iota(graph, windows), 0, 2),
                              (double)shape->strides[axis]);
  td_value taps =
      td_scaled(graph, td_iota(graph, TD_SIZE(shape->sizes[axis])), (double)shape->dilations[axis]);
  return td_size_op(graph, "subtract", td_plus(graph, starts, taps), shape->pads[axis]);
}

// Gives each window axis an axis of taps after it. Taps in the padding read `fill`.
static td_value unfolded(td_graph *graph, const window *shape, td_value x, const td_dims *pooled,
                         double fill) {
  for (int i = shape->rank; i-- > 0 && !graph->error;) {
    td_size before = shape->pads[i], windows = pooled->dims[i + 2],
            after = td_size_sub(span(shape, i, windows), td_size_add(before, x->shape.dims[i + 2]));
    x = td_take_from(graph, td_pad_axis(graph, x, i + 2, before, td_size_max(after, 0), fill),
                     td_size_op(graph, "add", tap_positions(graph, shape, i, windows), before),
                     i + 2);
  }
  return x;
}

// The first place in each window that holds its maximum, counted through the whole input.
static td_value positions_of_maxima(const td_onnx_call *call, const window *shape, td_value x,
                                    td_value maxima) {
  td_graph *graph = call->graph;
  td_size count = td_dims_elements(&x->shape);
  int64_t beyond = td_min64(td_size_range(count).high, TD_MAX_SIZE), taps[TD_MAX_WINDOW_RANK];
  td_value positions = td_reshape(graph, td_iota(graph, count), x->shape), spread = maxima;
  for (int i = 0; i < shape->rank; i++) {
    taps[i] = 3 + 2 * i;
    spread = td_merge_axes(graph, spread, (int)taps[i], (int)taps[i]);
  }
  td_value candidates = unfolded(graph, shape, positions, &maxima->shape, (double)beyond);
  td_value is_maximum =
      td_binary_op(graph, "equal", unfolded(graph, shape, x, &maxima->shape, 0), spread);
  candidates = td_where(graph, is_maximum, candidates, td_size_scalar(graph, count));
  td_value first =
      td_apply(graph, "min", TD_VALUES(candidates), TD_ATTRS(TD_INTS("axis", shape->rank, taps)));
  if (!td_onnx_int(call, "storage_order", 0) || graph->error) return first;
  // In column-major order the spatial axes count the other way round.
  td_dims reversed = x->shape;
  int64_t order[TD_MAX_RANK] = {0, 1};
  for (int i = 2; i < x->shape.rank; i++) {
    order[i] = x->shape.rank + 1 - i;
    reversed.dims[i] = x->shape.dims[order[i]];
  }
  td_value renumbered = td_transpose(graph, td_reshape(graph, positions, reversed), order);
  return td_take_from(graph, td_reshape(graph, renumbered, TD_DIMS(count)), first, 0);
}

static td_value max_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  window shape;
  if (!read_window(call, NULL, &shape)) return x;
  td_value y = apply_pool(call, "nn.max_pool", &shape, x, false);
  if (td_onnx_wants(call, 1)) call->outputs[1] = positions_of_maxima(call, &shape, x, y);
  else TD_ONNX_IGNORE(call, "storage_order");
  return y;
}

static td_value to_the_power(td_graph *graph, td_value x, double p) {
  if (p == 0.5) return td_unary_op(graph, "sqrt", x);
  return p == 1 ? x : p == 2 ? td_times(graph, x, x) : td_number_op(graph, "power", x, p);
}

static td_value lp_pool(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]);
  double p = call->opset < 2 ? td_onnx_real(call, "p", 2) : (double)td_onnx_size(call, "p", 2);
  td_value sums = to_the_power(graph, td_unary_op(graph, "abs", x), p);
  window shape;
  if (call->core) {
    sums = td_reduce_range(graph, "sum", sums, 2, x->shape.rank);
  } else if (read_window(call, NULL, &shape)) {
    td_dims pooled = x->shape;
    for (int i = 0; i < shape.rank; i++)
      pooled.dims[i + 2] =
          window_count(&shape, i, x->shape.dims[i + 2], td_onnx_int(call, "ceil_mode", 0));
    sums = td_apply(graph, "sum", TD_VALUES(unfolded(graph, &shape, sums, &pooled, 0)),
                    TD_ATTRS(TD_INTS("axis", shape.rank, ((int64_t[]){3, 5, 7}))));
  }
  return td_cast_to(graph, to_the_power(graph, sums, 1 / p), call->inputs.items[0]->type);
}

static td_value global_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  if (x->shape.rank != 4) return td_reduce_range(call->graph, call->core, x, 2, x->shape.rank);
  return td_unary_op(call->graph,
                     td_streq(call->core, "max") ? "nn.global_max_pool2d" : "nn.global_avg_pool2d",
                     x);
}

// The shape that pooling would make input 0 of.
static td_dims unpooled_shape(const td_onnx_call *call) {
  td_dims shape = call->inputs.items[0]->shape;
  int rank = shape.rank - 2;
  int64_t sizes[TD_MAX_RANK], strides[TD_MAX_RANK], pads[2 * TD_MAX_RANK];
  if (!td_onnx_has_rank(call, 0, 3, TD_MAX_RANK)) return shape;
  if (!read_items(call, "kernel_shape", rank, 1, sizes))
    td_graph_fail(call->graph, TD_INVALID, "kernel_shape is missing");
  read_items(call, "strides", rank, 1, strides);
  read_items(call, "pads", 2 * rank, 0, pads);
  for (int i = 0; i < rank && !call->graph->error; i++)
    shape.dims[i + 2] = td_size_add(td_size_mul(td_size_sub(shape.dims[i + 2], 1), strides[i]),
                                    sizes[i] - pads[i] - pads[rank + i]);
  return shape;
}

static td_value max_unpool(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], indices = call->inputs.items[1];
  td_dims result = unpooled_shape(call);
  if (td_onnx_input(call, 2)) result = td_onnx_shape_input(call, 2);
  td_value zeros = td_merge_axes(graph, td_full(graph, x->type, result, 0), 0, result.rank);
  td_onnx_check_indices(call, indices, zeros->shape.dims[0]);
  td_value y = td_apply(graph, "scatter_elements",
                        TD_VALUES(zeros, td_merge_axes(graph, indices, 0, indices->shape.rank),
                                  td_merge_axes(graph, x, 0, x->shape.rank)),
                        TD_NO_ATTRS);
  return td_reshape(graph, y, result);
}

// A transposed convolution whose kernels each have a single 1.
static td_value columns_to_image(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dims sizes = td_onnx_shape_input(call, 1), block = td_onnx_shape_input(call, 2),
          image = TD_DIMS(1, 1);
  if (!td_onnx_has_rank(call, 0, 3, 3)) return x;
  if (sizes.rank != block.rank || sizes.rank > TD_MAX_WINDOW_RANK)
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "image_shape and block_shape must both have 1 to 3 items");
  for (int i = 0; i < sizes.rank; i++) image.dims[image.rank++] = sizes.dims[i];
  window shape;
  if (!read_attributes(call, &image, &block, 0, &shape)) return x;
  int64_t extra[TD_MAX_WINDOW_RANK];
  td_size taps = td_dims_elements(&block), channels = td_size_div(x->shape.dims[1], taps);
  td_dims columns = TD_DIMS(td_size_mul(x->shape.dims[0], channels), taps),
          kernel = TD_DIMS(taps, 1);
  for (int i = 0; i < shape.rank; i++) {
    columns.dims[columns.rank++] = window_count(&shape, i, sizes.dims[i], false);
    kernel.dims[kernel.rank++] = block.dims[i];
    td_size rest = td_size_mod(slack_of(&shape, i, sizes.dims[i]), shape.strides[i]);
    extra[i] = td_size_is_fixed(rest) ? td_size_value(rest) : shape.strides[i] - 1;
  }
  td_value tap = td_iota(graph, taps),
           ones = td_binary_op(graph, "equal", td_along_axis(graph, tap, 0, 2), tap);
  td_values inputs = TD_VALUES(td_reshape(graph, x, columns),
                               td_reshape(graph, td_cast_to(graph, ones, x->type), kernel));
  image.dims[0] = x->shape.dims[0];
  image.dims[1] = channels;
  td_value y = convolve_transposed(graph, &shape, inputs, 1, extra);
  for (int i = 0; i < shape.rank; i++) y = td_slice(graph, y, i + 2, TD_SIZE(0), sizes.dims[i]);
  return td_reshape(graph, y, image);
}

// [images, 2, kernel rows, kernel columns, rows, columns] of x and y, where each tap samples.
static td_value deformed_taps(td_graph *graph, const window *shape, td_value offsets,
                              td_size images) {
  td_size rows = offsets->shape.dims[2], columns = offsets->shape.dims[3];
  offsets = td_reshape(graph, offsets,
                       TD_DIMS(images, shape->sizes[0], shape->sizes[1], 2, rows, columns));
  offsets = td_move_axis(graph, offsets, 3, 1);
  td_value places[2];
  for (int i = 0; i < 2; i++) {
    td_value regular =
        td_move_axis(graph, tap_positions(graph, shape, i, i ? columns : rows), 0, 1);
    regular =
        td_reshape(graph, regular,
                   i ? TD_DIMS(shape->sizes[1], 1, columns) : TD_DIMS(shape->sizes[0], 1, rows, 1));
    places[1 - i] = td_plus(graph, td_slice(graph, offsets, 1, TD_SIZE(i), TD_SIZE(i + 1)),
                            td_cast_to(graph, regular, offsets->type));
  }
  return td_concatenate(graph, (td_values){places, 2}, 1);
}

static td_value deform_conv(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1],
           offsets = call->inputs.items[2], mask = td_onnx_input(call, 4);
  int64_t groups = td_onnx_size(call, "group", 1), sets = td_onnx_size(call, "offset_group", 1);
  window shape;
  for (size_t i = 0; i < 3; i++) td_onnx_has_rank(call, i, 4, 4);
  if (!read_window(call, weights, &shape)) return x;
  const td_size *dims = x->shape.dims, images = td_size_mul(dims[0], sets),
                filters = weights->shape.dims[0];
  td_value grid = deformed_taps(graph, &shape, offsets, images);
  td_value samples = td_apply(
      graph, "image.grid_sample",
      TD_VALUES(td_reshape(graph, x, TD_DIMS(images, td_size_div(dims[1], sets), dims[2], dims[3])),
                grid),
      TD_ATTRS(TD_INT("in_pixels", 1)));
  td_dims of_mask = samples->shape;
  of_mask.dims[1] = TD_SIZE(1);
  if (mask) samples = td_times(graph, samples, td_reshape(graph, mask, of_mask));
  td_size depth = td_merge_axes(graph, weights, 1, 4)->shape.dims[1], rows = offsets->shape.dims[2],
          columns = offsets->shape.dims[3];
  td_value y = td_matrix_product(
      graph, td_reshape(graph, weights, TD_DIMS(groups, td_size_div(filters, groups), depth)),
      td_reshape(graph, samples, TD_DIMS(dims[0], groups, depth, td_size_mul(rows, columns))));
  return with_bias(graph, td_reshape(graph, y, TD_DIMS(dims[0], filters, rows, columns)),
                   td_onnx_input(call, 3));
}

const td_onnx_op td_onnx_window_ops[] = {
    {"Conv", 1, 2, conv},
    {"ConvTranspose", 1, 2, conv_transpose},
    {"DeformConv", 19, 3, deform_conv},
    {"MaxPool", 1, 1, max_pool},
    {"AveragePool", 1, 1, average_pool},
    {"LpPool", 1, 1, lp_pool},
    {"GlobalMaxPool", 1, 1, global_pool, "max"},
    {"GlobalAveragePool", 1, 1, global_pool, "mean"},
    {"GlobalLpPool", 1, 1, lp_pool, "global"},
    {"MaxUnpool", 9, 2, max_unpool, .sizing = 1 << 2},
    {"Col2Im", 18, 3, columns_to_image, .deciding = 1 << 2, .sizing = 1 << 1},
    {0},
};
