// Operators that read a shape, or change it and no element.
#include "compiler/frontends/onnx/node.h"
#include "compiler/frontends/open_extents.h"

static td_value identity(const td_onnx_call *call) { return call->inputs.items[0]; }

static td_value shape(const td_onnx_call *call) {
  const td_dims *dims = &call->inputs.items[0]->shape;
  return td_slice(call->graph, td_size_vector(call->graph, (size_t)dims->rank, dims->dims), 0,
                  TD_SIZE(td_onnx_int(call, "start", 0)),
                  TD_SIZE(td_onnx_int(call, "end", dims->rank)));
}

static td_value size(const td_onnx_call *call) {
  return td_size_scalar(call->graph, td_dims_elements(&call->inputs.items[0]->shape));
}

// Whether the extent is 0 in every run in which the item is.
static bool vanishes_with(td_size extent, td_size item) {
  enum { ANY_FACTOR = 1 << 20 };
  return td_size_is(td_size_mod(extent, item), 0) ||
         td_size_at_most(extent, td_size_mul(item, ANY_FACTOR));
}

// An item of 0 stands for the input's extent. Where the inputs' shapes decide the item, a program
// of its own can see to that.
static td_size with_zero_copied(td_size item, td_size extent) {
  if (td_size_is(item, 0)) return extent;
  if (td_size_is_fixed(item) || (td_size_at_most(0, item) && vanishes_with(extent, item)))
    return item;
  if (!td_size_depends_on_data(item) && td_assume_at_most(1, item)) return item;
  td_size is_zero = td_size_sub(1, td_one_if_positive(td_size_max(item, td_size_sub(0, item))));
  return td_size_add(item, td_size_mul(is_zero, extent));
}

static td_value reshape(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_sizes items = td_sizes_in(graph, call->inputs.items[1]);
  bool copies = !td_onnx_int(call, "allowzero", 0);
  td_dims shape = {0};
  for (size_t i = 0; i < items.count; i++)
    if (!td_graph_check(graph, td_dims_append(&shape, items.items[i]))) return x;
  if (!td_require_open_shape(&shape))
    return td_graph_fail(graph, TD_INVALID, "%s is no shape", td_dims_format(&shape).text);
  for (int i = 0; i < shape.rank; i++) {
    td_size item = shape.dims[i];
    if (!td_size_depends_on_data(item)) td_assume_at_most(0, item);
    if (copies && i < x->shape.rank) shape.dims[i] = with_zero_copied(item, x->shape.dims[i]);
    else if (copies && td_size_is(item, 0))
      return td_graph_fail(graph, TD_INVALID, "item %d of the shape, 0, does not fit %s", i,
                           td_dims_format(&x->shape).text);
  }
  shape = td_close_shape(shape, &x->shape);
  return td_apply(graph, "reshape", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("newshape", shape.rank, shape.dims), TD_INT("allowzero", 1)));
}

static td_value flatten(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  int64_t axis = td_onnx_int(call, "axis", 1);
  if (axis != x->shape.rank) axis = td_onnx_axis(call, axis, x->shape.rank);
  return td_reshape(call->graph, x,
                    TD_DIMS(td_dims_product(&x->shape, 0, (int)axis),
                            td_dims_product(&x->shape, (int)axis, x->shape.rank)));
}

static td_value squeeze(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_ints axes;
  td_onnx_list(call, "axes", 1, &axes);
  if (!axes.count) return td_reshape(graph, x, td_squeeze_dims(&x->shape));
  bool named[TD_MAX_RANK] = {0};
  for (size_t i = 0; i < axes.count; i++)
    named[td_onnx_axis(call, axes.items[i], x->shape.rank)] = true;
  td_dims result = {0};
  for (int i = 0; i < x->shape.rank; i++) {
    td_size extent = x->shape.dims[i];
    if (named[i] && !td_require_equal(extent, 1))
      return td_graph_fail(graph, TD_INVALID, "axis %d of %s is not of extent 1", i,
                           td_dims_format(&x->shape).text);
    if (!named[i]) result.dims[result.rank++] = extent;
  }
  return td_reshape(graph, x, result);
}

static td_value unsqueeze(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_ints axes;
  if (!td_onnx_list(call, "axes", 1, &axes))
    return td_graph_fail(call->graph, TD_INVALID, "axes is missing");
  td_dims result = {x->shape.rank + (int)axes.count};
  axes = td_onnx_axes(call, "axes", 1, result.rank);
  if (call->graph->error) return x;
  for (size_t i = 0; i < axes.count; i++) result.dims[axes.items[i]] = TD_SIZE(1);
  for (int i = 0, next = 0; i < result.rank; i++)
    if (td_size_is(result.dims[i], 0)) result.dims[i] = x->shape.dims[next++];
  return td_reshape(call->graph, x, result);
}

const td_onnx_op td_onnx_shape_ops[] = {
    {"Identity", 1, 1, identity, .sequences = 1, .narrow = TD_ONNX_MOVES},
    {"Shape", 1, 1, shape, .shape_only = 1, .narrow = TD_ONNX_READS},
    {"Size", 1, 1, size, .shape_only = 1, .narrow = TD_ONNX_READS},
    {"Reshape", 5, 2, reshape, .sizing = 1 << 1, .narrow = TD_ONNX_MOVES},
    {"Flatten", 1, 1, flatten, .narrow = TD_ONNX_MOVES},
    {"Squeeze", 1, 1, squeeze, .deciding = 1 << 1, .narrow = TD_ONNX_MOVES},
    {"Unsqueeze", 1, 1, unsqueeze, .deciding = 1 << 1, .narrow = TD_ONNX_MOVES},
    {0},
};
