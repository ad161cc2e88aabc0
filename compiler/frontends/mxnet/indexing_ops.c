// Operators that pick elements, and those that make tensors from nothing. Indices may be floats.
#include "compiler/frontends/mxnet/attrs.h"
#include "compiler/frontends/mxnet/operators.h"
#include "compiler/frontends/positions.h"

enum { MAX_PARTS = 1 << 12 };

static td_value slice(const td_relay_call *call) {
  td_shape begin = td_relay_shape(call, "begin"), end = td_relay_shape(call, "end"),
           step = td_relay_shape(call, "step");
  if (!begin.rank || begin.rank != end.rank || (step.rank && step.rank != begin.rank))
    return td_relay_fail(call, "begin, end and step must be equally long");
  if (!td_mxnet_has_rank(call, call->x, begin.rank, TD_MAX_RANK)) return call->x;
  td_size from[TD_MAX_RANK], to[TD_MAX_RANK];
  for (int i = 0; i < begin.rank; i++) {
    if (!step.rank || step.dims[i] == TD_MXNET_NONE) step.dims[i] = 1;
    bool ascends = step.dims[i] > 0;
    from[i] = TD_SIZE(begin.dims[i] != TD_MXNET_NONE ? begin.dims[i] : ascends ? 0 : -1);
    to[i] = end.dims[i] != TD_MXNET_NONE ? TD_SIZE(end.dims[i])
            : ascends                    ? call->x->shape.dims[i]
                                         : TD_SIZE(-INT64_MAX);
  }
  return td_apply(call->graph, "strided_slice", call->operands,
                  TD_ATTRS(TD_SIZES("begin", begin.rank, from), TD_SIZES("end", begin.rank, to),
                           TD_INTS("strides", begin.rank, step.dims)));
}

static td_value slice_axis(const td_relay_call *call) {
  int axis = td_relay_axis(call, td_mxnet_required_int(call, "axis"));
  td_size end = td_find_attr(&call->attrs, "end") ? TD_SIZE(td_relay_int(call, "end", 0))
                                                  : call->x->shape.dims[axis];
  return td_slice(call->graph, call->x, axis, TD_SIZE(td_mxnet_required_int(call, "begin")), end);
}

static td_value slice_like(const td_relay_call *call) {
  td_value x = call->x, model = call->operands.items[1];
  td_shape axes = td_relay_shape(call, "axes");
  if (!axes.rank && td_mxnet_has_rank(call, model, x->shape.rank, x->shape.rank))
    for (; axes.rank < x->shape.rank; axes.rank++) axes.dims[axes.rank] = axes.rank;
  for (int i = 0; i < axes.rank; i++) {
    int axis = td_relay_axis(call, axes.dims[i]);
    if (td_mxnet_has_rank(call, model, axis + 1, TD_MAX_RANK))
      x = td_mxnet_part(call, x, axis, TD_SIZE(0), model->shape.dims[axis]);
  }
  return x;
}

static td_value part_of_split(const td_relay_call *call, int axis, td_size begin, td_size count) {
  td_value part = td_mxnet_part(call, call->x, axis, begin, count);
  if (!td_relay_int(call, "squeeze_axis", 0)) return part;
  if (!td_require_equal(count, 1))
    return td_relay_fail(call, "a part of %s items cannot be squeezed", td_size_format(count).text);
  return td_drop_axis(call->graph, part, axis);
}

static td_value equal_parts(const td_relay_call *call, int64_t count) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 1));
  td_size extent = call->x->shape.dims[axis], each = td_size_div(extent, count);
  bool squeezes = td_relay_int(call, "squeeze_axis", 0);
  if (count < 1 || count > MAX_PARTS ||
      !td_require_equal(extent, squeezes ? TD_SIZE(count) : td_size_mul(each, count)))
    return td_relay_fail(call, "%s items cannot be cut into %lld parts%s",
                         td_size_format(extent).text, (long long)count, squeezes ? " of one" : "");
  for (int64_t i = 0; i + 1 < count; i++)
    TD_PUSH(call->graph->arena, call->results,
            part_of_split(call, axis, td_size_mul(each, i), each));
  return part_of_split(call, axis, td_size_mul(each, count - 1), each);
}

static td_value split(const td_relay_call *call) {
  return equal_parts(call, td_mxnet_required_int(call, "num_outputs"));
}

// The indices are where each part starts.
static td_value split_v2(const td_relay_call *call) {
  td_attr starts = td_relay_ints(call, "indices");
  int64_t sections = td_relay_int(call, "sections", 0);
  if (sections > 0 || !starts.count) return equal_parts(call, sections);
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 1));
  const int64_t *start = starts.ints;
  for (; start + 1 < starts.ints + starts.count; start++)
    TD_PUSH(call->graph->arena, call->results,
            part_of_split(call, axis, TD_SIZE(start[0]), td_size_sub(start[1], start[0])));
  return part_of_split(call, axis, TD_SIZE(*start), td_size_sub(call->x->shape.dims[axis], *start));
}

static td_value as_indices(const td_relay_call *call, size_t operand) {
  return td_cast_to(call->graph, call->operands.items[operand], TD_I64);
}

static td_value take(const td_relay_call *call) {
  return td_apply(call->graph, "take", TD_VALUES(call->x, as_indices(call, 1)),
                  TD_ATTRS(TD_INT("axis", td_relay_int(call, "axis", 0)),
                           TD_TEXT("mode", td_relay_text(call, "mode", "clip"))));
}

static td_value embedding(const td_relay_call *call) {
  return td_apply(call->graph, "take", TD_VALUES(call->operands.items[1], as_indices(call, 0)),
                  TD_ATTRS(TD_INT("axis", 0), TD_TEXT("mode", "clip")));
}

static td_value pick(const td_relay_call *call) {
  td_graph *graph = call->graph;
  int axis = td_relay_axis(call, td_relay_int(call, "axis", -1));
  td_dims shape = call->x->shape;
  td_size extent = shape.dims[axis];
  shape.dims[axis] = TD_SIZE(1);
  td_value indices = td_reshape(graph, as_indices(call, 1), shape);
  indices = td_mxnet_is(call, "mode", "wrap")
                ? td_size_op(graph, "floor_mod", indices, extent)
                : td_size_op(graph, "minimum", td_number_op(graph, "maximum", indices, 0),
                             td_size_sub(extent, 1));
  td_value y = td_gather_along(graph, call->x, indices, axis);
  return td_relay_int(call, "keepdims", 0) ? y : td_drop_axis(graph, y, axis);
}

static td_value gather_nd(const td_relay_call *call) {
  return td_binary_op(call->graph, "gather_nd", call->x, as_indices(call, 1));
}

static td_value real(td_graph *graph, double value) {
  return td_full(graph, TD_F64, (td_dims){0}, value);
}

static td_value one_hot(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_dtype type = td_relay_dtype(call, TD_F32);
  td_size depth = TD_SIZE(td_mxnet_required_int(call, "depth"));
  return td_where(graph, td_one_hot(graph, call->x, depth, call->x->shape.rank),
                  td_full(graph, type, (td_dims){0}, td_relay_real(call, "on_value", 1)),
                  td_full(graph, type, (td_dims){0}, td_relay_real(call, "off_value", 0)));
}

static td_value filled(const td_relay_call *call) {
  td_shape shape = td_relay_shape(call, "shape");
  // MXNet would take an extent of 0 from the operators that follow.
  bool is_whole = shape.rank;
  for (int i = 0; i < shape.rank; i++) is_whole &= shape.dims[i] > 0;
  if (!is_whole) return td_relay_fail(call, "shape must give every extent");
  return td_full(call->graph, td_relay_dtype(call, TD_F32), td_dims_of(shape),
                 td_relay_real(call, "value", call->op->number));
}

static td_value filled_like(const td_relay_call *call) {
  return td_full(call->graph, call->x->type, call->x->shape, call->op->number);
}

// start, start + step and so on, each `repeat` times, to `count` items in all.
static td_value progression(const td_relay_call *call, double start, td_size count) {
  td_graph *graph = call->graph;
  int64_t repeats = td_relay_int(call, "repeat", 1);
  if (repeats < 1) return td_relay_fail(call, "repeat must be positive");
  td_value steps = td_number_op(graph, "floor_divide", td_iota(graph, count), (double)repeats);
  steps = td_scaled(graph, td_cast_to(graph, steps, TD_F64), td_relay_real(call, "step", 1));
  return td_number_op(graph, "add", steps, start);
}

static td_value arange(const td_relay_call *call) {
  td_graph *graph = call->graph;
  bool has_stop = td_find_attr(&call->attrs, "stop");
  double first = td_relay_real(call, "start", 0), start = has_stop ? first : 0;
  td_value once =
      td_range(graph, real(graph, start), real(graph, td_relay_real(call, "stop", first)),
               real(graph, td_relay_real(call, "step", 1)), TD_F64);
  return progression(call, start,
                     td_size_mul(td_dims_elements(&once->shape), td_relay_int(call, "repeat", 1)));
}

static td_value arange_like(const td_relay_call *call) {
  td_dims shape = call->x->shape;
  if (td_find_attr(&call->attrs, "axis"))
    shape = TD_DIMS(shape.dims[td_relay_axis(call, td_relay_int(call, "axis", 0))]);
  td_value y = progression(call, td_relay_real(call, "start", 0), td_dims_elements(&shape));
  return td_reshape(call->graph, y, shape);
}

static td_value shape_array(const td_relay_call *call) {
  return td_size_vector(call->graph, (size_t)call->x->shape.rank, call->x->shape.dims);
}

static td_dtype always_int64(const td_attrs *attrs, const td_dtype *operands, size_t output) {
  (void)attrs, (void)operands, (void)output;
  return TD_I64;
}

const td_mxnet_op td_mxnet_indexing_ops[] = {
    {{"slice", 1, slice}, "begin end step"},
    {{"slice_axis", 1, slice_axis}, "axis begin end"},
    {{"slice_like", 2, slice_like}, "axes"},
    {{"SliceChannel", 1, split}, "num_outputs axis squeeze_axis", .numbers_outputs = true},
    {{"_split_v2", 1, split_v2}, "indices sections axis squeeze_axis", .numbers_outputs = true},
    {{"take", 2, take}, "axis mode=clip|wrap"},
    {{"Embedding", 2, embedding},
     "input_dim output_dim dtype sparse_grad",
     td_mxnet_type_of_second,
     .has_weights = true},
    {{"pick", 2, pick}, "axis keepdims mode=clip|wrap", .needs_axis = true},
    {{"gather_nd", 2, gather_nd}},
    {{"one_hot", 1, one_hot}, "depth on_value off_value " TD_MXNET_DTYPE, td_mxnet_stated_type},
    {{"zeros_like", 1, filled_like}, "dtype"}, // which GluonCV gives, and MXNet ignores
    {{"ones_like", 1, filled_like, .number = 1}, "dtype"},
    {{"_zeros", 0, filled}, "shape ctx " TD_MXNET_DTYPE, td_mxnet_stated_type},
    {{"_ones", 0, filled, .number = 1}, "shape ctx " TD_MXNET_DTYPE, td_mxnet_stated_type},
    {{"_full", 0, filled}, "shape value ctx " TD_MXNET_DTYPE, td_mxnet_stated_type},
    {{"_arange", 0, arange},
     "start stop step repeat infer_range=0 ctx " TD_MXNET_DTYPE,
     td_mxnet_stated_type},
    {{"_contrib_arange_like", 1, arange_like}, "start step repeat axis ctx"},
    {{"shape_array", 1, shape_array}, .type = always_int64},
    {{0}},
};
