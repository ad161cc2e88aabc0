// Operators that only remap indices.
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/ops/sampling.h"

static td_te *view_as(const td_op_call *call, td_dims shape) {
  td_dims from = td_extents(call->inputs[0]);
  td_te *out = td_compute_over(call->ir, "reshape", shape);
  if (call->ir->error) return NULL;
  if (!td_require_equal(td_dims_elements(&shape), td_dims_elements(&from)))
    return td_op_fail(call, "%s cannot be reshaped to %s", td_dims_format(&from).text,
                      td_dims_format(&shape).text);
  td_expr indices[TD_MAX_RANK];
  td_reshape_indices(call->ir, &shape, out->axes, &from, indices);
  return td_define(out, td_at(call->inputs[0], indices));
}

static bool append_dim(const td_op_call *call, td_dims *shape, td_size dim) {
  if (shape->rank == TD_MAX_RANK)
    return td_op_fail(call, "a tensor can have at most %d dimensions", TD_MAX_RANK);
  shape->dims[shape->rank++] = dim;
  return true;
}

// Relay's codes: 0 copies a dimension, -2 copies the rest, -3 merges two, -4 splits one. An item
// that is not fixed is a dimension, and never a code.
static bool expand_reshape_codes(const td_op_call *call, const td_attr *codes, const td_dims *from,
                                 td_dims *to) {
  bool allow_zero = td_attr_int(call, "allowzero", 0);
  int source = 0;
  for (size_t i = 0; i < codes->count && !call->ir->error; i++, source++) {
    td_size item = td_attr_item(codes, i);
    int64_t code = td_size_is_fixed(item) ? td_size_value(item) : 1;
    int needed = code == -3 ? 2 : code == -4 || (code == 0 && !allow_zero) ? 1 : 0;
    if ((needed && source + needed > from->rank) || code < -4 ||
        (code == -4 && i + 2 >= codes->count))
      return td_op_fail(call, "item %zu of newshape, %" PRId64 ", does not fit %s", i, code,
                        td_dims_format(from).text);
    if (code == -2) {
      for (; source < from->rank; source++) append_dim(call, to, from->dims[source]);
    } else if (code == -3) {
      append_dim(call, to, td_dims_product(from, source, source + 2));
      source++;
    } else if (code == -4) {
      td_size first = td_attr_item(codes, ++i), second = td_attr_item(codes, ++i),
              whole = from->dims[source];
      append_dim(call, to, td_size_is(first, -1) ? td_size_div(whole, second) : first);
      append_dim(call, to, td_size_is(second, -1) ? td_size_div(whole, first) : second);
    } else {
      append_dim(call, to, needed ? from->dims[source] : item);
    }
  }
  return !call->ir->error;
}

static td_te *reshape(const td_op_call *call) {
  const td_attr *codes = td_attr_sizes(call, "newshape");
  td_dims from = td_extents(call->inputs[0]), to = {0};
  if (!codes) return td_op_fail(call, "newshape is missing");
  if (!expand_reshape_codes(call, codes, &from, &to)) return NULL;
  int inferred = -1;
  td_size known = TD_SIZE(1);
  for (int i = 0; i < to.rank; i++) {
    if (td_size_is(to.dims[i], -1) && inferred < 0) inferred = i;
    else known = td_size_mul(known, to.dims[i]);
  }
  if (inferred >= 0) to.dims[inferred] = td_size_div(td_dims_elements(&from), known);
  return view_as(call, to);
}

static td_te *batch_flatten(const td_op_call *call) {
  td_dims from = td_extents(call->inputs[0]);
  if (from.rank == 0) return td_op_fail(call, "a scalar has no batch");
  return view_as(call, TD_DIMS(from.dims[0], td_dims_product(&from, 1, from.rank)));
}

static td_te *squeeze(const td_op_call *call) {
  td_dims from = td_extents(call->inputs[0]), to = {0};
  const td_attr *axes = td_attr_ints(call, "axis");
  if (!axes) return view_as(call, td_squeeze_dims(&from));
  bool chosen[TD_MAX_RANK] = {0};
  if (!td_resolve_axes(call, axes, from.rank, chosen)) return NULL;
  for (int i = 0; i < from.rank; i++) {
    if (chosen[i] && !td_require_equal(from.dims[i], 1))
      return td_op_fail(call, "axis %d of %s is not of extent 1", i, td_dims_format(&from).text);
    if (!chosen[i]) append_dim(call, &to, from.dims[i]);
  }
  return view_as(call, to);
}

static td_te *expand_dims(const td_op_call *call) {
  td_dims from = td_extents(call->inputs[0]), to = {0};
  int axis;
  if (!td_resolve_axis(call, td_attr_int(call, "axis", 0), from.rank + 1, &axis)) return NULL;
  for (int i = 0; i <= from.rank; i++) {
    for (int64_t n = i == axis ? td_attr_int(call, "num_newaxis", 1) : 0; n > 0; n--)
      if (!append_dim(call, &to, TD_SIZE(1))) return NULL;
    if (i < from.rank) append_dim(call, &to, from.dims[i]);
  }
  return view_as(call, to);
}

static td_te *transpose(const td_op_call *call) {
  const td_te *x = call->inputs[0];
  const td_attr *axes = td_attr_ints(call, "axes");
  int rank = td_rank(x), order[TD_MAX_RANK];
  bool named[TD_MAX_RANK] = {0};
  if (axes && axes->count != (size_t)rank)
    return td_op_fail(call, "axes must name all %d dimensions", rank);
  if (axes && !td_resolve_axes(call, axes, rank, named)) return NULL;
  td_dims shape = {rank};
  for (int i = 0; i < rank; i++) {
    order[i] = axes ? (int)td_floor_mod(axes->ints[i], rank) : rank - 1 - i;
    shape.dims[i] = td_extent(x, order[i]);
  }
  td_te *out = td_compute_over(call->ir, "transpose", shape);
  td_expr indices[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) indices[order[i]] = out->axes[i];
  return td_define(out, td_at(x, indices));
}

// Bisects, so that many inputs make neither a deep expression nor a slow one.
static td_expr read_joined(td_te *out, int axis, td_te *const *parts, size_t count, td_size start) {
  td_ir *ir = out->ir;
  if (count == 1) {
    td_expr indices[TD_MAX_RANK];
    memcpy(indices, out->axes, sizeof indices);
    indices[axis] = td_add_size(ir, indices[axis], td_size_mul(start, -1));
    return td_at(parts[0], indices);
  }
  size_t half = count / 2;
  td_size middle = start;
  for (size_t i = 0; i < half; i++) middle = td_size_add(middle, td_extent(parts[i], axis));
  td_expr in_first = td_lt_size(ir, out->axes[axis], middle);
  td_expr first = read_joined(out, axis, parts, half, start);
  return td_guard(ir, in_first, first, read_joined(out, axis, parts + half, count - half, middle));
}

static td_te *concatenate(const td_op_call *call) {
  td_dims shape = td_extents(call->inputs[0]);
  int axis;
  if (!td_resolve_axis(call, td_attr_int(call, "axis", 0), shape.rank, &axis)) return NULL;
  td_size total = {0};
  for (size_t i = 0; i < call->count; i++) {
    td_dims part = td_extents(call->inputs[i]);
    total = td_size_add(total, part.dims[axis]);
    bool fits = part.rank == shape.rank;
    for (int j = 0; fits && j < shape.rank; j++)
      fits = j == axis || td_require_same(&shape.dims[j], part.dims[j]);
    if (!fits)
      return td_op_fail(call, "%s and %s cannot be joined along axis %d",
                        td_dims_format(&shape).text, td_dims_format(&part).text, axis);
  }
  shape.dims[axis] = total;
  td_te *out = td_compute_over(call->ir, "concatenate", shape);
  return td_define(out, read_joined(out, axis, call->inputs, call->count, TD_SIZE(0)));
}

static td_te *stack(const td_op_call *call) {
  td_op_call joined = *call;
  joined.inputs = TD_NEW_ARRAY(&call->ir->arena, td_te *, call->count);
  for (size_t i = 0; i < call->count; i++) {
    td_op_call one = {call->ir, call->op, call->inputs + i, 1, call->attrs};
    if (!(joined.inputs[i] = expand_dims(&one))) return NULL;
  }
  return concatenate(&joined);
}

static td_te *reshape_like(const td_op_call *call) {
  return view_as(call, td_extents(call->inputs[1]));
}

static td_te *tile(const td_op_call *call) {
  const td_te *x = call->inputs[0];
  td_dims repeats, from = td_extents(x);
  if (!td_attr_shape(call, "reps", &repeats)) return NULL;
  td_dims shape = {(int)td_max64(repeats.rank, from.rank)};
  for (int i = 1; i <= shape.rank; i++)
    shape.dims[shape.rank - i] =
        td_size_mul(i <= from.rank ? from.dims[from.rank - i] : TD_SIZE(1),
                    i <= repeats.rank ? repeats.dims[repeats.rank - i] : TD_SIZE(1));
  td_te *out = td_compute_over(call->ir, "tile", shape);
  td_expr indices[TD_MAX_RANK];
  for (int i = 0; i < from.rank; i++)
    indices[i] = td_mod_size(call->ir, out->axes[shape.rank - from.rank + i], from.dims[i]);
  return td_define(out, td_at(x, indices));
}

// pad_width has a pair for each axis, and a negative width crops. Input 1 is the fill.
static td_te *pad(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  const td_attr *widths = td_attr_sizes(call, "pad_width");
  const char *mode = td_attr_text(call, "pad_mode", "constant");
  td_dims shape = td_extents(x);
  if (!widths || widths->count != 2 * (size_t)shape.rank)
    return td_op_fail(call, "pad_width must have two items for each of %d axes", shape.rank);
  if (call->count == 2 && !td_require_equal(td_element_count(call->inputs[1]), 1))
    return td_op_fail(call, "the fill must be one number");
  for (size_t i = 0; i < widths->count; i++) {
    td_size width = td_attr_item(widths, i);
    if (td_size_below(width, INT32_MIN) || td_size_below(INT32_MAX, width))
      return td_op_fail(call, "a width of %s is out of range", td_size_format(width).text);
    shape.dims[i / 2] = td_size_add(shape.dims[i / 2], width);
  }
  td_te *out = td_compute_over(ir, "pad", shape);
  td_expr indices[TD_MAX_RANK], origin[TD_MAX_RANK], inside = td_number(ir, TD_BOOL, 1);
  for (int i = 0; i < TD_MAX_RANK; i++) origin[i] = td_index(ir, 0);
  for (int i = 0; i < shape.rank; i++) {
    td_size before = td_attr_item(widths, 2 * (size_t)i), extent = td_extent(x, i),
            widest = td_size_max(before, td_attr_item(widths, 2 * (size_t)i + 1));
    indices[i] = td_add_size(ir, out->axes[i], td_size_mul(before, -1));
    if (td_size_at_most(widest, 0)) continue;
    if (td_streq(mode, "constant"))
      inside = td_and(ir, inside,
                      td_between_sizes(ir, out->axes[i], before, td_size_add(before, extent)));
    else if (!td_require_source(extent, widest)) return td_op_fail(call, "axis %d is empty", i);
    else if (!(indices[i] = td_fold_back(ir, mode, indices[i], extent)))
      return td_op_fail(call, "pad_mode cannot be %s", mode);
  }
  td_expr fill = call->count == 2 ? td_cast(ir, td_type(x), td_at(call->inputs[1], origin))
                                  : td_number(ir, td_type(x), td_attr_real(call, "pad_value", 0));
  return td_define(out, td_guard(ir, inside, td_at(x, indices), fill));
}

// The index may come from a request, so every mode keeps it inside the tensor.
static td_te *take(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0], *positions = call->inputs[1];
  int axis = 0;
  if (!td_find_attr(&call->attrs, "axis")) x = view_as(call, TD_DIMS(td_element_count(x)));
  if (!x || !td_resolve_axis(call, td_attr_int(call, "axis", 0), td_rank(x), &axis)) return NULL;
  if (td_attr_int(call, "batch_dims", 0)) return td_op_fail(call, "batch_dims is not supported");
  if (td_is_float(td_type(positions))) return td_op_fail(call, "the indices must be integers");
  const char *mode = td_attr_text(call, "mode", "clip");
  if (!td_streq(mode, "clip") && !td_streq(mode, "wrap") && !td_streq(mode, "fast"))
    return td_op_fail(call, "mode cannot be %s", mode);
  td_size extent = td_extent(x, axis);
  if (!td_require_source(extent, td_element_count(positions)))
    return td_op_fail(call, "axis %d is empty", axis);
  td_dims shape = {0};
  for (int i = 0; i < td_rank(x); i++)
    for (int j = 0; j < (i == axis ? td_rank(positions) : 1); j++)
      if (!append_dim(call, &shape, i == axis ? td_extent(positions, j) : td_extent(x, i)))
        return NULL;

  td_te *out = td_compute_over(ir, "take", shape);
  td_expr position = td_cast(ir, TD_INDEX, td_at(positions, out->axes + axis)),
          indices[TD_MAX_RANK];
  if (td_streq(mode, "wrap")) position = td_mod_size(ir, position, extent);
  else position = td_clamp_index(ir, position, extent);
  for (int i = 0; i < td_rank(x); i++)
    indices[i] = i == axis ? position : out->axes[i < axis ? i : i + td_rank(positions) - 1];
  return td_define(out, td_at(x, indices));
}

const td_op td_movement_ops[] = {
    {"reshape", TD_INJECTIVE, 1, 1, reshape},
    {"nn.batch_flatten", TD_INJECTIVE, 1, 1, batch_flatten},
    {"squeeze", TD_INJECTIVE, 1, 1, squeeze},
    {"expand_dims", TD_INJECTIVE, 1, 1, expand_dims},
    {"transpose", TD_INJECTIVE, 1, 1, transpose},
    {"concatenate", TD_INJECTIVE, 1, TD_MANY_INPUTS, concatenate},
    {"take", TD_INJECTIVE, 2, 2, take},
    {"stack", TD_INJECTIVE, 1, TD_MANY_INPUTS, stack},
    {"reshape_like", TD_INJECTIVE, 2, 2, reshape_like},
    {"tile", TD_INJECTIVE, 1, 1, tile},
    {"nn.pad", TD_INJECTIVE, 1, 2, pad},
    {0},
};
