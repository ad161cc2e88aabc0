// strided_slice, whose ends may be sizes of unknown sign.
#include <stdlib.h>

#include "base/text.h"
#include "compiler/ops/op.h"

// A position this far out is how models say "to the end".
enum { FAR_POSITION = 1 << 29 };

static td_size if_negative(td_size x, td_size then, td_size otherwise) {
  if (td_size_at_most(0, x)) return otherwise;
  if (td_size_below(x, 0)) return then;
  return td_size_add(otherwise, td_size_mul(td_one_if_negative(x), td_size_sub(then, otherwise)));
}

static bool is_beyond(td_size position, td_size extent) {
  if (!td_size_is_fixed(position)) return false;
  int64_t distance = llabs(td_max64(td_size_value(position), -INT64_MAX));
  return distance > TD_MAX_SIZE ||
         (distance >= FAR_POSITION && td_assume_at_most(extent, distance - 1));
}

// Python's rule: a negative position counts from the end. The result may lie outside the axis.
static td_size from_start(td_size position, td_size extent) {
  if (is_beyond(position, extent)) return td_size_below(position, 0) ? TD_SIZE(-1) : extent;
  return if_negative(position, td_size_add(position, extent), position);
}

typedef struct {
  td_size first, count;
  int64_t step;
} span;

// Each end is clamped on one side only. Past the other the span is empty anyway, and so x[1:] and
// x[:-1] get one formula.
static span span_between(td_size begin, td_size end, int64_t step, td_size extent) {
  int64_t longest = td_min64(td_size_range(extent).high, TD_MAX_SIZE) + 1;
  step = td_min64(td_max64(step, -longest), longest);
  begin = from_start(begin, extent);
  end = from_start(end, extent);
  td_size first = step > 0 ? td_size_max(begin, 0) : td_size_min(begin, td_size_sub(extent, 1)),
          distance = step > 0 ? td_size_sub(td_size_min(end, extent), first)
                              : td_size_sub(first, td_size_max(end, -1));
  return (span){first, td_size_max(td_size_ceil_div(distance, llabs(step)), 0), step};
}

// A negative length takes the rest.
static span span_of_length(td_size begin, td_size length, td_size extent) {
  span rest = span_between(begin, extent, 1, extent);
  if (!is_beyond(length, extent))
    rest.count = td_size_min(if_negative(length, rest.count, length), rest.count);
  return rest;
}

static td_te *strided_slice(const td_op_call *call) {
  const td_attr *begin = td_attr_sizes(call, "begin"), *end = td_attr_sizes(call, "end");
  const td_attr *strides = td_attr_ints(call, "strides"), *axes = td_attr_ints(call, "axes");
  if (!begin || !end || begin->count != end->count || (axes && axes->count != begin->count))
    return td_op_fail(call, "begin, end and axes must be equally long");
  const char *mode = td_attr_text(call, "slice_mode", "end");
  if (!td_streq(mode, "end") && !td_streq(mode, "size"))
    return td_op_fail(call, "slice_mode cannot be %s", mode);
  bool by_size = td_streq(mode, "size"), sliced[TD_MAX_RANK] = {0};
  td_dims shape = td_extents(call->inputs[0]);
  if (axes && !td_resolve_axes(call, axes, shape.rank, sliced)) return NULL;
  span spans[TD_MAX_RANK];
  for (int i = 0; i < shape.rank; i++) spans[i] = (span){.step = 1};
  for (size_t i = 0; i < begin->count; i++) {
    int axis;
    if (!td_resolve_axis(call, axes ? axes->ints[i] : (int64_t)i, shape.rank, &axis)) return NULL;
    int64_t step = !by_size && strides && i < strides->count ? strides->ints[i] : 1;
    if (step == 0) return td_op_fail(call, "a stride is 0");
    td_size from = td_attr_item(begin, i), to = td_attr_item(end, i), extent = shape.dims[axis];
    spans[axis] = by_size ? span_of_length(from, to, extent) : span_between(from, to, step, extent);
    shape.dims[axis] = spans[axis].count;
  }
  td_te *out = td_compute_over(call->ir, "slice", shape);
  td_expr indices[TD_MAX_RANK];
  for (int i = 0; i < shape.rank; i++)
    indices[i] =
        td_add_size(call->ir, td_muli(call->ir, out->axes[i], spans[i].step), spans[i].first);
  return td_define(out, td_at(call->inputs[0], indices));
}

const td_op td_slicing_ops[] = {
    {"strided_slice", TD_INJECTIVE, 1, 1, strided_slice},
    {0},
};
