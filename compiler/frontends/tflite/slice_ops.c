// Operators that cut parts out of a tensor.
#include <inttypes.h>

#include "base/checked.h"
#include "compiler/frontends/open_extents.h"
#include "compiler/frontends/tflite/node.h"

// The guard lets the compiler see that the result is `size` long.
static td_value slice_within(td_graph *graph, td_value x, int axis, td_size begin, td_size size) {
  td_size end = td_size_add(begin, size);
  if (td_require_at_most(0, begin) && td_require_at_most(0, size) &&
      td_require_at_most(end, x->shape.dims[axis]))
    return td_slice(graph, x, axis, begin, end);
  return td_graph_fail(graph, TD_INVALID, "the slice reaches outside axis %d", axis);
}

// Without `sizes`, the parts are equal. One size may be -1, for what the others leave.
static td_value split_along(const td_tflite_call *call, td_value x, int axis,
                            const td_size *sizes) {
  int64_t count = (int64_t)call->node->outputs.count;
  td_size extent = x->shape.dims[axis], rest = extent, start = {0};
  for (int64_t i = 0; sizes && i < count; i++) rest = td_size_sub(rest, td_size_max(sizes[i], 0));
  bool fits = sizes ? td_require_at_most(0, rest) : td_require_equal(td_size_mod(extent, count), 0);
  for (int64_t i = 0; i < count && fits; i++) {
    td_size size = sizes ? td_size_or_rest(sizes[i], rest) : td_size_div(extent, count);
    call->outputs[i] = slice_within(call->graph, x, axis, start, size);
    start = td_size_add(start, size);
  }
  if (fits && td_require_equal(start, extent)) return call->outputs[0];
  return td_graph_fail(call->graph, TD_INVALID, "axis %d of %s cannot be split in these %" PRId64,
                       axis, td_dims_format(&x->shape).text, count);
}

static td_value split(const td_tflite_call *call) {
  td_value x = call->inputs.items[1];
  return split_along(call, x, td_tflite_axis(call, *td_tflite_constants(call, 0, 1), x->shape.rank),
                     NULL);
}

static td_value split_by_sizes(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int axis = td_tflite_axis(call, *td_tflite_constants(call, 2, 1), x->shape.rank);
  return split_along(call, x, axis, td_tflite_sizes(call, 1, call->node->outputs.count));
}

static td_value unpack(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int axis = td_tflite_axis(call, td_tflite_int(call, "axis", 0), x->shape.rank);
  // With a fixed extent that differs, the splitting or the squeezing says so.
  td_require_equal(x->shape.dims[axis], (int64_t)call->node->outputs.count);
  td_value first = split_along(call, x, axis, NULL);
  for (size_t i = 0; i < call->node->outputs.count && !call->graph->error; i++)
    call->outputs[i] = td_apply(call->graph, "squeeze", TD_VALUES(call->outputs[i]),
                                TD_ATTRS(TD_INT("axis", axis)));
  return call->graph->error ? first : call->outputs[0];
}

static td_value slice(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int rank = x->shape.rank;
  const td_size *begin = td_tflite_sizes(call, 1, (size_t)rank),
                *sizes = td_tflite_sizes(call, 2, (size_t)rank);
  for (int i = 0; i < rank && !call->graph->error; i++)
    x = slice_within(call->graph, x, i, begin[i],
                     td_size_or_rest(sizes[i], td_size_sub(x->shape.dims[i], begin[i])));
  return x;
}

// A negative position counts from the end.
static td_size from_start(td_size position, td_size extent) {
  return td_size_add(position, td_size_mul(td_one_if_negative(position), extent));
}

// Python's x[a:b:c, ..., None, i], with a bit in a mask for each item that is not of the first
// kind.
static td_value strided_slice(const td_tflite_call *call) {
  enum { NO_BEGIN, NO_END, ELLIPSIS, NEW_AXIS, SHRINK, MASKS, MAX_ITEMS = 31 };
  static const char *const names[] = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
                                      "shrink_axis_mask"};
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int count = (int)td_min64(td_fixed(graph, "the length of a slice's lists",
                                     td_dims_elements(&call->inputs.items[1]->shape)),
                            MAX_ITEMS);
  const td_size *begin = td_tflite_sizes(call, 1, (size_t)count),
                *end = td_tflite_sizes(call, 2, (size_t)count);
  const int64_t *strides = td_tflite_constants(call, 3, (size_t)count);
  int64_t masks[MASKS];
  for (int i = 0; i < MASKS; i++) masks[i] = td_tflite_int(call, names[i], 0);
  bool end_is_offset = td_tflite_int(call, "offset", 0);
  int rank = x->shape.rank, axis = 0, unnamed = rank;
  for (int i = 0; i < count; i++) unnamed -= !((masks[ELLIPSIS] | masks[NEW_AXIS]) >> i & 1);
  if (unnamed < 0) return td_graph_fail(graph, TD_INVALID, "it slices more axes than there are");

  td_dims shape = {0};
  for (int i = 0; i <= count && !graph->error; i++) {
    if (i == count || masks[ELLIPSIS] >> i & 1) {
      for (; unnamed; unnamed--)
        td_graph_check(graph, td_dims_append(&shape, x->shape.dims[axis++]));
      continue;
    }
    if (masks[NEW_AXIS] >> i & 1) {
      td_graph_check(graph, td_dims_append(&shape, TD_SIZE(1)));
      continue;
    }
    bool shrinks = masks[SHRINK] >> i & 1;
    int64_t step = shrinks ? 1 : strides[i], far = step > 0 ? INT64_MAX : -INT64_MAX;
    bool has_begin = !(masks[NO_BEGIN] >> i & 1);
    td_size extent = x->shape.dims[axis], first = has_begin ? begin[i] : TD_SIZE(-far),
            start = has_begin ? from_start(first, extent) : TD_SIZE(0),
            last = end_is_offset ? td_size_add(end[i], start) : end[i];
    last = shrinks ? td_size_add(start, 1) : masks[NO_END] >> i & 1 ? TD_SIZE(far) : last;
    if (shrinks && !(td_require_at_most(0, start) && td_require_at_most(last, extent)))
      return td_graph_fail(graph, TD_INVALID, "the slice reaches outside axis %d", axis);
    if (step != 1 || !td_size_is(start, 0) || !td_size_at_most(extent, last))
      x = td_apply(graph, "strided_slice", TD_VALUES(x),
                   TD_ATTRS(TD_ONE_SIZE("begin", first), TD_ONE_SIZE("end", last),
                            TD_INT("strides", step), TD_INT("axes", axis)));
    if (!shrinks) td_graph_check(graph, td_dims_append(&shape, x->shape.dims[axis]));
    axis++;
  }
  return td_reshape(graph, x, shape);
}

static td_value reverse(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  td_shape axes = td_tflite_short_list(call, td_constant_ints(call->graph, call->inputs.items[1]));
  for (int i = 0; i < axes.rank; i++)
    x = td_apply(call->graph, "strided_slice", TD_VALUES(x),
                 TD_ATTRS(TD_INT("begin", -1), TD_INT("end", -INT64_MAX), TD_INT("strides", -1),
                          TD_INT("axes", axes.dims[i])));
  return x;
}

const td_tflite_op td_tflite_slice_ops[] = {
    {"REVERSE_V2", 2, reverse},
    {"SLICE", 3, slice},
    {"SPLIT", 2, split},
    {"SPLIT_V", 3, split_by_sizes},
    {"STRIDED_SLICE", 4, strided_slice},
    {"UNPACK", 1, unpack},
    {0},
};
