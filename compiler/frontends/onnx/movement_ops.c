// Operators that move elements by a rule that follows from shapes and sizes.
#include "compiler/frontends/onnx/node.h"

static td_value transpose(const td_onnx_call *call) {
  const td_onnx_attr *order = td_onnx_find_attr(call, "perm");
  return td_apply(call->graph, "transpose", TD_VALUES(call->inputs.items[0]),
                  order ? TD_ATTRS(TD_INTS("axes", order->ints.count, order->ints.items))
                        : TD_NO_ATTRS);
}

static td_size extent_along(const td_onnx_call *call, td_value x, int64_t axis) {
  return x->shape.dims[x->shape.rank == 1 ? 0 : td_onnx_axis(call, axis, x->shape.rank)];
}

// False if they fit only when one of them adds nothing.
static bool assume_alike(const td_onnx_call *call, td_value a, td_value b, int64_t axis) {
  td_dims own = a->shape, other = b->shape;
  if (own.rank != other.rank) return false;
  int along = own.rank == 1 ? 0 : td_onnx_axis(call, axis, own.rank);
  td_size both_count = td_size_min(td_size_min(own.dims[along], other.dims[along]), 1);
  own.dims[along] = other.dims[along];
  if (!td_dims_may_equal(&own, &other)) return false;
  for (int i = 0; i < own.rank; i++) {
    td_require_equal(td_size_mul(own.dims[i], both_count), td_size_mul(other.dims[i], both_count));
    td_assume_equal(own.dims[i], other.dims[i]);
  }
  return true;
}

// A part that adds nothing need not fit: exporters start a cache from an empty tensor of any shape.
static td_value concat(const td_onnx_call *call) {
  int64_t axis = td_onnx_int(call, "axis", call->opset < 4);
  const td_value *in = call->inputs.items;
  td_value pattern = in[0]; // the first part that is never empty, or else the last that may not be
  for (size_t i = 1; i < call->inputs.count; i++)
    if (!td_size_below(0, extent_along(call, pattern, axis)) &&
        !td_size_is(extent_along(call, in[i], axis), 0))
      pattern = in[i];
  td_values parts = {0};
  for (size_t i = 0; i < call->inputs.count; i++) {
    td_size extent = extent_along(call, in[i], axis);
    if (td_size_is(extent, 0)) continue;
    if (assume_alike(call, in[i], pattern, axis) || !td_assume_equal(extent, 0))
      TD_PUSH(call->graph->arena, &parts, in[i]);
  }
  if (!parts.count) parts = call->inputs;
  return td_concatenate(call->graph, parts, td_onnx_axis(call, axis, parts.items[0]->shape.rank));
}

static td_value split(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int axis = td_onnx_axis(call, td_onnx_int(call, "axis", 0), x->shape.rank);
  size_t count = call->node->outputs.count;
  td_size extent = x->shape.dims[axis], start = {0};
  td_sizes sizes;
  td_onnx_sizes(call, "split", 1, &sizes);
  bool fits = sizes.count
                  ? sizes.count == count
                  : count && td_onnx_int(call, "num_outputs", (int64_t)count) == (int64_t)count;
  for (size_t i = 0; fits && i < count; i++) {
    td_size size = sizes.count ? sizes.items[i]
                               : td_size_min(td_size_ceil_div(extent, (int64_t)count),
                                             td_size_sub(extent, start));
    td_size end = td_size_add(start, size);
    if (!(fits = td_require_at_most(0, size) && td_require_at_most(end, extent))) break;
    call->outputs[i] = td_slice(graph, x, axis, start, end);
    start = end;
  }
  if (fits && td_require_equal(start, extent)) return call->outputs[0];
  return td_graph_fail(graph, TD_INVALID, "an axis of %s cannot be split that way into %zu outputs",
                       td_size_format(extent).text, count);
}

// The largest integer means "to the end" in ONNX Runtime, whichever way the steps go.
static td_size backward_end(td_size end) {
  if (td_size_is(end, INT64_MAX) || td_size_is(end, INT32_MAX)) return TD_SIZE(INT64_MIN);
  if (!td_size_depends_on_data(end)) return end;
  td_size is_largest = td_one_if_positive(td_size_sub(end, INT32_MAX - 1));
  return td_size_sub(end, td_size_mul(is_largest, td_size_add(end, TD_MAX_SIZE)));
}

static td_value slice(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_sizes starts, ends;
  td_ints steps, axes = td_onnx_axes(call, "axes", 3, x->shape.rank);
  td_onnx_sizes(call, "starts", 1, &starts);
  td_onnx_sizes(call, "ends", 2, &ends);
  td_onnx_list(call, "steps", 4, &steps);
  if (starts.count != ends.count || axes.count < starts.count ||
      (steps.count && steps.count != starts.count))
    return td_graph_fail(graph, TD_INVALID, "starts, ends, axes and steps must be equally long");
  for (size_t i = 0; i < starts.count; i++) {
    int axis = (int)axes.items[i];
    int64_t step = steps.count ? steps.items[i] : 1;
    td_size start = starts.items[i], end = step < 0 ? backward_end(ends.items[i]) : ends.items[i];
    if (step == 1) x = td_slice(graph, x, axis, start, end);
    else // unlike NumPy, ONNX brings a start before the first element to that element
      x = td_apply(
          graph, "strided_slice", TD_VALUES(x),
          TD_ATTRS(TD_ONE_SIZE("begin", td_size_max(start, td_size_sub(0, x->shape.dims[axis]))),
                   TD_ONE_SIZE("end", end), TD_INT("strides", step), TD_INT("axes", axis)));
  }
  return x;
}

static td_value expand(const td_onnx_call *call) {
  return td_onnx_expand(call->graph, call->inputs.items[0], call->inputs.items[1]);
}

static td_value tile(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_dims repeats = td_onnx_shape_input(call, 1);
  if (repeats.rank != x->shape.rank)
    return td_graph_fail(call->graph, TD_INVALID, "repeats must have an item for each of %d axes",
                         x->shape.rank);
  return td_apply(call->graph, "tile", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("reps", repeats.rank, repeats.dims)));
}

static td_value pad(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], fill = td_onnx_input(call, 2);
  td_sizes pads;
  td_ints axes = td_onnx_axes(call, "axes", 3, x->shape.rank);
  td_onnx_sizes(call, call->opset < 2 ? "paddings" : "pads", 1, &pads);
  if (pads.count != 2 * axes.count)
    return td_graph_fail(graph, TD_INVALID, "pads must have %zu items", 2 * axes.count);
  bool is_constant = !TD_ONNX_CHOICE(call, "mode", "constant", "reflect", "edge", "wrap");
  td_size widths[2 * TD_MAX_RANK] = {0};
  for (size_t i = 0; i < axes.count; i++) {
    td_size before = pads.items[i], after = pads.items[axes.count + i];
    // What is cropped is not there to be repeated.
    if (!is_constant)
      x = td_pad_axis(graph, x, (int)axes.items[i], td_size_min(before, 0), td_size_min(after, 0),
                      0);
    widths[2 * axes.items[i]] = is_constant ? before : td_size_max(before, 0);
    widths[2 * axes.items[i] + 1] = is_constant ? after : td_size_max(after, 0);
  }
  if (!fill || td_dims_are_empty(&fill->shape))
    fill = td_scalar_like(graph, x, td_onnx_real(call, "value", 0));
  return td_apply(
      graph, "nn.pad", TD_VALUES(x, fill),
      TD_ATTRS(TD_SIZES("pad_width", 2 * x->shape.rank, widths),
               TD_TEXT("pad_mode", is_constant ? "constant" : td_onnx_text(call, "mode", ""))));
}

static td_value center_crop_pad(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_dims sizes = td_onnx_shape_input(call, 1);
  td_ints axes = td_onnx_axes(call, "axes", SIZE_MAX, x->shape.rank);
  if (axes.count != (size_t)sizes.rank)
    return td_graph_fail(call->graph, TD_INVALID, "shape must have %zu items", axes.count);
  for (size_t i = 0; i < axes.count; i++) {
    td_size growth = td_size_sub(sizes.dims[i], x->shape.dims[axes.items[i]]),
            before = td_onnx_quotient(growth, 2);
    x = td_pad_axis(call->graph, x, (int)axes.items[i], before, td_size_sub(growth, before), 0);
  }
  return x;
}

static td_value depth_to_space(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int64_t block = td_onnx_size(call, "blocksize", 0);
  if (!td_onnx_has_rank(call, 0, 4, 4)) return x;
  td_size n = x->shape.dims[0], c = td_size_div(x->shape.dims[1], block * block),
          h = x->shape.dims[2], w = x->shape.dims[3];
  if (TD_ONNX_CHOICE(call, "mode", "DCR", "CRD"))
    x = td_transpose(graph, td_reshape(graph, x, TD_DIMS(n, c, block, block, h, w)),
                     (int64_t[]){0, 1, 4, 2, 5, 3});
  else
    x = td_transpose(graph, td_reshape(graph, x, TD_DIMS(n, block, block, c, h, w)),
                     (int64_t[]){0, 3, 4, 1, 5, 2});
  return graph->error
             ? x
             : td_reshape(graph, x, TD_DIMS(n, c, td_size_mul(h, block), td_size_mul(w, block)));
}

static td_value space_to_depth(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int64_t block = td_onnx_size(call, "blocksize", 0);
  if (!td_onnx_has_rank(call, 0, 4, 4)) return x;
  td_size n = x->shape.dims[0], c = x->shape.dims[1], h = td_size_div(x->shape.dims[2], block),
          w = td_size_div(x->shape.dims[3], block);
  static const int64_t orders[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
  x = td_transpose(graph, td_reshape(graph, x, TD_DIMS(n, c, h, block, w, block)),
                   orders[TD_ONNX_CHOICE(call, "mode", "DCR", "CRD")]);
  return td_merge_axes(graph, x, 1, 4);
}

const td_onnx_op td_onnx_movement_ops[] = {
    {"Transpose", 1, 1, transpose, .narrow = TD_ONNX_MOVES},
    {"Concat", 1, TD_ONNX_ALL_INPUTS, concat},
    {"Split", 1, 1, split, .sizing = 1 << 1},
    {"Slice", 1, 1, slice, .deciding = 3 << 3, .sizing = 3 << 1},
    {"Expand", 8, 2, expand, .sizing = 1 << 1},
    {"Tile", 6, 2, tile, .sizing = 1 << 1},
    {"Pad", 1, 1, pad, .deciding = 1 << 3, .sizing = 1 << 1},
    {"CenterCropPad", 18, 2, center_crop_pad, .sizing = 1 << 1},
    {"DepthToSpace", 1, 1, depth_to_space},
    {"SpaceToDepth", 1, 1, space_to_depth},
    {0},
};
