#include "compiler/library/shapes.h"

int64_t td_dim(const td_te *te, int axis) {
  TD_NEEDS(NULL, te, 1);
  if (axis < 0 || axis >= td_rank(te)) {
    td_ir_fail(te->ir, TD_INVALID, "%s has no axis %d", te->buffer.name, axis);
    return 1;
  }
  td_expr extent = te->buffer.shape[axis];
  return td_is_const(extent) ? extent->value.integer : TD_FREE_DIM;
}

td_shape td_te_shape(const td_te *te) {
  TD_NEEDS(NULL, te, (td_shape){0});
  td_shape shape = {td_rank(te)};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = td_dim(te, i);
  return shape;
}
