#include "compiler/ops/reduction.h"

td_dtype td_accumulator_type(td_dtype type) { return td_dtype_equal(type, TD_F16) ? TD_F32 : type; }

td_te *td_converted(td_te *x, td_dtype type) {
  if (td_dtype_equal(td_type(x), type)) return x;
  td_te *out = td_compute_over(x->ir, "converted", td_extents(x));
  return td_define(out, td_cast(x->ir, type, td_at(x, out->axes)));
}

td_te *td_reduce(const td_te *x, const char *name, td_expr_kind combiner, const bool *chosen,
                 bool keep) {
  td_dims shape = {0};
  for (int i = 0; i < td_rank(x); i++)
    if (keep || !chosen[i]) shape.dims[shape.rank++] = chosen[i] ? TD_SIZE(1) : td_extent(x, i);
  td_te *out = td_compute_over(x->ir, name, shape);
  td_expr indices[TD_MAX_RANK];
  for (int i = 0, kept = 0; i < td_rank(x); i++) {
    indices[i] = chosen[i] ? td_reduce_along(out, "r", td_extent(x, i)) : out->axes[kept];
    kept += keep || !chosen[i];
  }
  return td_define_reduction(out, combiner, td_at(x, indices));
}

bool td_reduced_axes(const td_op_call *call, bool *chosen) {
  const td_attr *axes = td_attr_ints(call, "axis");
  int rank = td_rank(call->inputs[0]);
  if (axes && !td_resolve_axes(call, axes, rank, chosen)) return false;
  for (int i = 0; i < rank; i++)
    chosen[i] = !axes || chosen[i] != (td_attr_int(call, "exclude", 0) != 0);
  return true;
}

// split-long-sums leaves constants alone. Their sums are taken at compile time, where a wider type
// costs nothing.
static td_dtype type_of_total(const td_op_call *call) {
  const td_te *x = call->inputs[0];
  bool is_long_sum = call->op->variant == TD_ADD && td_is_float(td_type(x)) &&
                     td_size_below(TD_MAX_WHOLE_TERMS, td_element_count(x));
  return x->is_constant && is_long_sum ? TD_F64 : td_accumulator_type(td_type(x));
}

static td_te *accumulate(const td_op_call *call) {
  bool chosen[TD_MAX_RANK] = {0};
  if (!td_reduced_axes(call, chosen)) return NULL;
  td_te *x = td_converted(call->inputs[0], type_of_total(call));
  return td_reduce(x, "total", (td_expr_kind)call->op->variant, chosen,
                   td_attr_int(call, "keepdims", 0));
}

static td_te *reduce(const td_op_call *call) {
  td_te *total = accumulate(call);
  return total ? td_converted(total, td_type(call->inputs[0])) : NULL;
}

static td_te *mean(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_te *total = accumulate(call);
  if (!total) return NULL;
  td_expr count = td_index(ir, 1);
  for (size_t i = 0; i < total->reduce_extents.count; i++)
    count = td_mul(ir, count, total->reduce_extents.items[i]);
  td_te *out = td_compute_over(ir, "mean", td_extents(total));
  // Integers go through a real quotient, which rounds towards zero.
  td_dtype exact = td_is_float(td_type(total)) ? td_type(total) : TD_F64;
  td_expr quotient =
      td_div(ir, td_cast(ir, exact, td_at(total, out->axes)), td_cast(ir, exact, count));
  return td_define(out, td_cast(ir, td_type(call->inputs[0]), quotient));
}

// The first place where the extreme stands, or the last. Several axes count in row-major order.
static td_te *position_of_extreme(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  bool chosen[TD_MAX_RANK] = {0}, last = td_attr_int(call, "select_last_index", 0);
  if (!td_reduced_axes(call, chosen)) return NULL;
  td_te *extreme = td_reduce(x, "extreme", (td_expr_kind)call->op->variant, chosen, true);
  td_te *candidates = td_compute_over(ir, "candidates", td_extents(x));
  td_expr position = td_index(ir, 0);
  td_size count = TD_SIZE(1);
  for (int i = 0; i < td_rank(x); i++) {
    if (!chosen[i]) continue;
    if (!td_require_at_most(1, td_extent(x, i)))
      return td_op_fail(call, "there is no element to choose");
    position = td_add(ir, td_mul_size(ir, position, td_extent(x, i)), candidates->axes[i]);
    count = td_size_mul(count, td_extent(x, i));
  }
  td_expr is_extreme =
      td_eq(ir, td_at(x, candidates->axes), td_at_broadcast(extreme, td_rank(x), candidates->axes));
  position = td_select(ir, is_extreme, position,
                       last ? td_index(ir, 0) : td_size_expr(ir, td_size_sub(count, 1)));
  td_define(candidates, td_cast(ir, td_attr_dtype(call, "dtype", TD_I32), position));
  return td_reduce(candidates, "position", last ? TD_MAX : TD_MIN, chosen,
                   td_attr_int(call, "keepdims", 0));
}

const td_op td_reduction_ops[] = {
    {"sum", TD_REDUCTION, 1, 1, reduce, .variant = TD_ADD},
    {"prod", TD_REDUCTION, 1, 1, reduce, .variant = TD_MUL},
    {"min", TD_REDUCTION, 1, 1, reduce, .variant = TD_MIN},
    {"max", TD_REDUCTION, 1, 1, reduce, .variant = TD_MAX},
    {"mean", TD_REDUCTION, 1, 1, mean, .variant = TD_ADD},
    {"all", TD_REDUCTION, 1, 1, reduce, .variant = TD_AND},
    {"any", TD_REDUCTION, 1, 1, reduce, .variant = TD_OR},
    // Opaque, because they compare each element with itself, which must be computed only once.
    {"argmin", TD_OPAQUE, 1, 1, position_of_extreme, .variant = TD_MIN},
    {"argmax", TD_OPAQUE, 1, 1, position_of_extreme, .variant = TD_MAX},
    {0},
};
