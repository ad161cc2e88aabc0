#include "compiler/te/extents.h"

td_te *td_placeholder_over(td_ir *ir, const char *name, td_dtype type, td_dims shape) {
  td_status refusal = td_check_dims(type, &shape);
  if (refusal) td_ir_fail(ir, td_status_code(refusal), "%s", td_status_message(refusal));
  td_expr extents[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK && i < shape.rank; i++)
    extents[i] = td_size_expr(ir, refusal ? TD_SIZE(1) : shape.dims[i]);
  td_status_free(refusal);
  return td_declare(ir, name, type, shape.rank, extents);
}

// The definition will give the type. Until then it is the widest, for the check of its size.
td_te *td_compute_over(td_ir *ir, const char *name, td_dims shape) {
  return td_placeholder_over(ir, name, TD_F64, shape);
}

td_size td_extent(const td_te *te, int axis) {
  if (axis >= 0 && axis < td_rank(te)) return td_size_in(te->buffer.shape[axis]);
  td_ir_fail(te->ir, TD_INVALID, "%s has no axis %d", te->buffer.name, axis);
  return TD_SIZE(1);
}

td_dims td_extents(const td_te *te) {
  td_dims shape = {td_rank(te)};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = td_extent(te, i);
  return shape;
}

td_size td_element_count(const td_te *te) {
  td_dims shape = td_extents(te);
  return td_dims_elements(&shape);
}
