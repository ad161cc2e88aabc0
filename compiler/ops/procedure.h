// Writes loop IR in the order in which it runs, for operators that no formula describes:
//   td_writer *w = td_new_writer(ir);
//   TD_LOOP(w, i, td_size_expr(ir, n)) {
//     TD_WHEN(w, is_wanted(i)) { td_assign(w, TD_AT(out, i), value); }
//   }
//   return td_finish_procedure(w, out);
// A load is an expression, not a value: it reads memory anew in each statement that holds it.
#pragma once

#include "compiler/ops/op.h"

typedef struct td_writer td_writer;

td_writer *td_new_writer(td_ir *ir);
// Defines `out` by all that was written, and returns it.
td_te *td_finish_procedure(td_writer *w, td_te *out);

void td_assign(td_writer *w, td_expr target, td_expr value);
// These two last until the end of the enclosing block.
td_te *td_local_tensor(td_writer *w, const char *name, td_dtype type, td_dims shape);
// A variable that starts with the value that `initial` has at this point.
td_expr td_local(td_writer *w, const char *name, td_expr initial);

// The macros below pair these up. Do not leave a block by `break` or `return`.
td_expr td_open_loop(td_writer *w, td_loop_kind kind, const char *name, td_expr extent);
td_expr td_open_branch(td_writer *w, td_expr condition);
td_expr td_close_block(td_writer *w);

#define TD_LOOP_OF_KIND(w, kind, var, extent)                                                      \
  for (td_expr var = td_open_loop(w, kind, #var, extent); var; var = td_close_block(w))
#define TD_LOOP(w, var, extent) TD_LOOP_OF_KIND(w, TD_SERIAL, var, extent)
#define TD_WHEN(w, condition) TD_WHEN_ON_LINE(w, condition, __LINE__)
// These give nested branches variables of different names.
#define TD_WHEN_ON_LINE(w, condition, line) TD_WHEN_NUMBERED(w, condition, line)
#define TD_WHEN_NUMBERED(w, condition, n)                                                          \
  for (td_expr open##n = td_open_branch(w, condition); open##n; open##n = td_close_block(w))

// The lines of a tensor along one axis, numbered in row-major order.
td_size td_line_count(const td_te *te, int axis);
td_expr td_at_line(const td_te *te, int axis, td_expr line, td_expr position);
// Parallel if `count` iterations of `work` steps each are worth waking threads for, or may be.
td_loop_kind td_loop_kind_for(td_size count, td_size work);
