#include "compiler/ops/op.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

const td_op *td_find_op(const char *name) {
  static const td_op *const families[] = {
      td_elementwise_ops,     td_movement_ops, td_reduction_ops,
      td_normalization_ops,   td_product_ops,  td_pooling_ops,
      td_quantized_ops,       td_sparse_ops,   td_resize_ops,
      td_transposed_conv_ops, td_indexing_ops, td_sequential_ops,
      td_detection_ops,       td_sampling_ops, td_recurrent_ops,
      td_attention_ops,       td_forest_ops,   td_size_ops,
      td_slicing_ops,         td_blockwise_ops};
  for (size_t i = 0; i < TD_COUNT(families); i++)
    for (const td_op *op = families[i]; op->name; op++)
      if (td_streq(op->name, name)) return op;
  return NULL;
}

static td_te *map_scalar(const td_op_call *call) {
  td_dims shape = {0};
  for (size_t i = 0; i < call->count; i++) {
    td_dims so_far = shape, next = td_extents(call->inputs[i]);
    if (!td_broadcast_dims(&so_far, &next, &shape))
      return td_op_fail(call, "the shapes %s and %s cannot be broadcast together",
                        td_dims_format(&so_far).text, td_dims_format(&next).text);
  }
  td_te *out = td_compute_over(call->ir, call->op->name, shape);
  td_expr *args = TD_NEW_ARRAY(&call->ir->arena, td_expr, call->count);
  for (size_t i = 0; i < call->count; i++)
    args[i] = td_at_broadcast(call->inputs[i], shape.rank, out->axes);
  return td_define(out, call->op->scalar(call, args));
}

td_status td_define_op(const td_op_call *call, td_te **out) {
  const td_op *op = call->op;
  if (call->count < op->min_inputs || call->count > op->max_inputs)
    return td_fail(TD_INVALID, "%s takes %zu inputs%s, not %zu", op->name, op->min_inputs,
                   op->max_inputs > op->min_inputs ? " or more" : "", call->count);
  *out = op->define ? op->define(call) : map_scalar(call);
  return td_context(td_ir_take_error(call->ir), "%s", op->name);
}

td_te *td_op_fail(const td_op_call *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (!call->ir->error) call->ir->error = td_vfail(TD_INVALID, format, args);
  va_end(args);
  return NULL;
}

const td_attr *td_attr_ints(const td_op_call *call, const char *name) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (!attr || attr->ints) return attr;
  if (attr->sizes) td_ir_fail(call->ir, TD_UNSUPPORTED, "%s must be known at compile time", name);
  else td_op_fail(call, "%s must hold integers", name);
  return NULL;
}

const td_attr *td_attr_sizes(const td_op_call *call, const char *name) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  return attr && attr->sizes ? attr : td_attr_ints(call, name);
}

td_size td_attr_size(const td_op_call *call, const char *name, td_size otherwise) {
  const td_attr *attr = td_attr_sizes(call, name);
  if (attr && attr->count != 1) td_op_fail(call, "%s must be one integer", name);
  return attr && attr->count ? td_attr_item(attr, 0) : otherwise;
}

int64_t td_op_fixed(const td_op_call *call, const char *what, td_size size) {
  if (td_size_is_fixed(size)) return td_size_value(size);
  td_ir_fail(call->ir, TD_UNSUPPORTED, "%s must be known at compile time, but is %s", what,
             td_size_format(size).text);
  return 1;
}

int64_t td_attr_int(const td_op_call *call, const char *name, int64_t otherwise) {
  const td_attr *attr = td_attr_ints(call, name);
  if (attr && attr->count != 1) td_op_fail(call, "%s must be one integer", name);
  return attr && attr->count ? attr->ints[0] : otherwise;
}

double td_attr_real(const td_op_call *call, const char *name, double otherwise) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (attr && (attr->reals || attr->ints) && attr->count == 1)
    return attr->reals ? attr->reals[0] : (double)attr->ints[0];
  if (attr) td_op_fail(call, "%s must be one number", name);
  return otherwise;
}

const char *td_attr_text(const td_op_call *call, const char *name, const char *otherwise) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (attr && !attr->text) td_op_fail(call, "%s must be a word", name);
  return attr && attr->text ? attr->text : otherwise;
}

td_dtype td_attr_dtype(const td_op_call *call, const char *name, td_dtype otherwise) {
  const char *text = td_attr_text(call, name, NULL);
  if (text && !td_dtype_parse_in(TD_NAMING_TVM, text, &otherwise))
    td_op_fail(call, "the type %s is not supported", text);
  return otherwise;
}

bool td_resolve_axis(const td_op_call *call, int64_t axis, int rank, int *out) {
  bool valid = axis >= -rank && axis < rank;
  if (!valid) td_op_fail(call, "axis %" PRId64 " is outside a tensor of %d dimensions", axis, rank);
  *out = valid ? (int)(axis < 0 ? axis + rank : axis) : 0;
  return valid;
}

bool td_resolve_axes(const td_op_call *call, const td_attr *axes, int rank, bool *chosen) {
  for (size_t i = 0; i < axes->count; i++) {
    int axis;
    if (!td_resolve_axis(call, axes->ints[i], rank, &axis)) return false;
    if (chosen[axis]) return td_op_fail(call, "axis %d is named twice", axis);
    chosen[axis] = true;
  }
  return true;
}

bool td_attr_shape(const td_op_call *call, const char *name, td_dims *out) {
  const td_attr *attr = td_attr_sizes(call, name);
  *out = (td_dims){0};
  if (!attr || attr->count > TD_MAX_RANK)
    return td_op_fail(call, "%s must be a list of at most %d integers", name, TD_MAX_RANK);
  for (; (size_t)out->rank < attr->count; out->rank++)
    out->dims[out->rank] = td_attr_item(attr, (size_t)out->rank);
  return true;
}

bool td_require_same(td_size *size, td_size other) {
  if (!td_require_equal(*size, other)) return false;
  if (td_size_is_fixed(other)) *size = other;
  return true;
}

bool td_require_source(td_size available, td_size readers) {
  return td_size_below(0, available) || td_require_at_most(td_size_min(readers, 1), available);
}

bool td_require_broadcast(const td_dims *from, const td_dims *to) {
  td_dims both;
  return td_broadcast_dims(from, to, &both) && td_require_equal_dims(&both, to);
}

td_expr td_size_as(td_ir *ir, td_dtype type, td_size size) {
  return td_cast(ir, type, td_size_expr(ir, size));
}

td_expr td_at_broadcast(const td_te *te, int rank, const td_expr *indices) {
  td_expr own[TD_MAX_RANK];
  for (int i = 0; i < td_rank(te); i++)
    own[i] =
        td_is_int(te->buffer.shape[i], 1) ? td_index(te->ir, 0) : indices[rank - td_rank(te) + i];
  return td_at(te, own);
}

td_expr td_clamp_index(td_ir *ir, td_expr index, td_size extent) {
  return td_min(ir, td_max(ir, index, td_index(ir, 0)), td_size_expr(ir, td_size_sub(extent, 1)));
}

void td_unflatten_index(td_ir *ir, td_expr position, int rank, const td_size *dims,
                        td_expr *indices) {
  // The first axis that varies needs no remainder, and leaving it out keeps the index linear.
  int first = 0;
  while (first < rank && td_size_is(dims[first], 1)) indices[first++] = td_index(ir, 0);
  for (int i = rank - 1; i >= first; i--) {
    indices[i] = i == first ? position : td_mod_size(ir, position, dims[i]);
    position = td_div_size(ir, position, dims[i]);
  }
}

td_expr td_flatten_index(td_ir *ir, int rank, const td_size *dims, const td_expr *indices) {
  td_expr position = td_index(ir, 0);
  for (int i = 0; i < rank; i++)
    position = td_add(ir, td_mul_size(ir, position, dims[i]), indices[i]);
  return position;
}

// A free axis that lies whole within the last of `to` is kept out of the divisions, as when
// [16, n] becomes [4, 4 * n]. The simplifier can do that only for numbers.
static void reshape_run(td_ir *ir, const td_dims *from, const td_expr *indices, td_dims to,
                        td_run_of_axes run, td_expr *out) {
  int from_rank = run.from_end - run.from_first, to_rank = run.to_end - run.to_first;
  if (from_rank > 1 && to_rank > 1 && !td_size_is_fixed(to.dims[run.to_end - 1])) {
    int last = run.to_end - 1;
    td_size inner = from->dims[run.from_end - 1], times = td_size_div(to.dims[last], inner);
    if (td_size_is(td_size_mul(times, inner), to.dims[last])) {
      to.dims[last] = times;
      run.from_end--;
      reshape_run(ir, from, indices, to, run, out);
      out[last] = td_add(ir, td_mul_size(ir, out[last], inner), indices[run.from_end]);
      return;
    }
  }
  td_expr position =
      td_flatten_index(ir, from_rank, from->dims + run.from_first, indices + run.from_first);
  td_unflatten_index(ir, position, to_rank, to.dims + run.to_first, out + run.to_first);
}

void td_reshape_indices(td_ir *ir, const td_dims *from, const td_expr *indices, const td_dims *to,
                        td_expr *out) {
  for (td_run_of_axes run = {0}; td_next_run_of_axes(from, to, &run);)
    reshape_run(ir, from, indices, *to, run, out);
}
