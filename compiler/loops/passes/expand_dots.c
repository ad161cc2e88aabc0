// Writes dot products out as products and sums.
//   before: dot(x[ramp(0, 1, 2)], w[ramp(0, 1, 16)])
//   after:  int32(x[0]) * int32(w[ramp(0, 2, 8)]) + int32(x[1]) * int32(w[ramp(1, 2, 8)])
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"

// Element `k` of each group.
static td_expr pick(td_ir *ir, td_expr load, td_dtype type, int group, int k) {
  if (load->kind == TD_AND) load = load->args[0];
  td_expr index = load->args[0];
  index = td_addi(ir, index->kind == TD_RAMP ? index->args[0] : index, k);
  if (load->type.lanes > group)
    index = td_ramp(ir, index, td_index(ir, group), load->type.lanes / group);
  return td_cast(ir, type, td_load(ir, load->buffer, 1, &index));
}

static td_expr expand(td_ir *ir, td_expr e, void *unused) {
  (void)unused;
  if (e->kind != TD_DOT) return e;
  int group = e->args[1]->type.lanes / e->type.lanes;
  td_dtype type = td_with_lanes(e->type, 1);
  td_expr sum = NULL;
  for (int k = 0; k < group; k++) {
    td_expr inputs = pick(ir, e->args[0], type, group, k);
    td_expr product = td_mul(ir, inputs, pick(ir, e->args[1], type, group, k));
    sum = sum ? td_add(ir, sum, product) : product;
  }
  return sum;
}

td_stmt td_expand_dots(td_ir *ir, td_stmt s) { return td_rewrite_exprs_in(ir, s, expand, NULL); }
