// "sizes" is a small integer tensor whose elements are sizes, such as the shape of another.
#include "compiler/ops/op.h"

static td_te *sizes(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_attr *values = td_attr_sizes(call, "values");
  td_dims shape;
  if (!td_attr_shape(call, "shape", &shape)) return NULL;
  if (!values || !values->count || !td_size_is(td_dims_elements(&shape), (int64_t)values->count))
    return td_op_fail(call, "values must have an item for each element");
  td_te *out = td_compute_over(ir, "sizes", shape);
  td_expr position = td_flatten_index(ir, shape.rank, shape.dims, out->axes),
          value = td_size_expr(ir, td_attr_item(values, 0));
  for (size_t i = 1; i < values->count; i++)
    value = td_select(ir, td_lt_size(ir, position, (int64_t)i), value,
                      td_size_expr(ir, td_attr_item(values, i)));
  return td_define(out, td_cast(ir, td_attr_dtype(call, "dtype", TD_I64), value));
}

const td_op td_size_ops[] = {
    {"sizes", TD_INJECTIVE, 0, 0, sizes},
    {0},
};
