// Writes out the iterations of loops marked as unrolled. One without a constant extent stays a
// loop, unless it is what is left of a size: then each iteration is tested, and indices stay
// constants.
//   before: unrolled i in 2 { b[i] = a[i] }
//   after:  b[0] = a[0]; b[1] = a[1]
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/simplify.h"

enum { MAX_COPIES = 1 << 20, MAX_TESTED_COPIES = 32 };

// Outside in, because an inner extent may depend on an outer variable.
static td_stmt unroll(td_ir *ir, td_stmt s, void *budget) {
  if (!td_is_loop(s, TD_UNROLLED)) return td_map_children(ir, s, unroll, NULL, budget);
  td_expr extent = td_simplify_expr(ir, s->loop.extent);
  int64_t most = td_static_range(ir, extent).high;
  if (!td_is_const(extent) && !(td_has_size_var(extent) && most <= MAX_TESTED_COPIES))
    return td_for(ir, TD_SERIAL, s->loop.var, extent, unroll(ir, s->loop.body, budget));
  if (most > *(int64_t *)budget) {
    td_ir_fail(ir, TD_EXHAUSTED, "unrolling %s would make over %d copies",
               s->loop.var->variable->name, MAX_COPIES);
    return s;
  }
  *(int64_t *)budget -= most;
  td_stmts copies = {0};
  for (int64_t i = 0; i < most; i++) {
    td_expr index = td_index(ir, i);
    td_stmt copy = unroll(ir, td_substitute(ir, s->loop.body, s->loop.var, index), budget);
    TD_PUSH(&ir->arena, &copies, td_if(ir, td_lt(ir, index, extent), copy, td_nothing()));
  }
  return td_sequence(ir, copies.count, copies.items);
}

td_stmt td_unroll_loops(td_ir *ir, td_stmt s) { return unroll(ir, s, &(int64_t){MAX_COPIES}); }
