#include "compiler/graph/passes/narrow.h"

static td_te *define_narrow(const td_op_call *call) {
  td_te *x = call->inputs[0], *out = td_compute_over(call->ir, "narrow", td_extents(x));
  return td_define(out,
                   td_cast(call->ir, call->op->variant ? TD_BF16 : TD_F16, td_at(x, out->axes)));
}

td_value td_narrow(td_graph *graph, td_value x, td_dtype type) {
  static const td_op ops[] = {{"narrow", TD_ELEMENTWISE, 1, 1, define_narrow},
                              {"narrow", TD_ELEMENTWISE, 1, 1, define_narrow, .variant = 1}};
  return td_apply_op(graph, &ops[td_is_bfloat(type)], TD_VALUES(x), TD_NO_ATTRS);
}
