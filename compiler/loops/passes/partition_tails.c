// Gives whole tiles and the last, partial one their own code, so that both have constant extents.
// The test stands as far out as it can, and the simplifier does the rest. The last tile of a size
// has no constant extent either way, so unrolling and vectorising test for it where it is used.
//   before: for o in 3 { vectorized i in tail(8, 20 - o * 8) { ... } }
//   after:  for o in 3 { if 8 <= 20 - o * 8 { vectorized i in 8 { ... } }
//                        else { vectorized i in 4 { ... } } }
#include "compiler/loops/linear.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"

// Each tail doubles the code under its test.
enum { MAX_TAILS_PER_LOOP = 4 };

typedef struct {
  td_ir *ir;
  td_stmt loop;
  td_exprs tails;
} finder;

static bool binds_part_of(td_stmt s, void *tail) {
  return s->kind == TD_FOR && td_contains(tail, s->loop.var);
}

static bool is_left_of_size(td_ir *ir, td_expr e) {
  if (e->kind != TD_TAIL && e->kind != TD_MIN) return td_is_size_var(e);
  td_linear left = td_linear_of(ir, e->args[1]);
  for (size_t i = 0; i < left.terms.count; i++)
    if (is_left_of_size(ir, left.terms.items[i].atom)) return true;
  return false;
}

static bool note_tail(td_expr e, void *context) {
  finder *self = context;
  bool is_tail = e->kind == TD_TAIL || (e->kind == TD_MIN && td_is_const(e->args[0]));
  if (!is_tail || !td_contains(e, self->loop->loop.var) || td_reads_memory(e) ||
      is_left_of_size(self->ir, e) || td_any_stmt(self->loop->loop.body, binds_part_of, (void *)e))
    return false;
  for (size_t i = 0; i < self->tails.count; i++)
    if (self->tails.items[i] == e) return false;
  TD_PUSH(&self->ir->arena, &self->tails, e);
  return self->tails.count == MAX_TAILS_PER_LOOP;
}

static bool note_tails_of_loop(td_stmt s, void *context) {
  if (td_is_pragma(s, "tensorize")) return td_any_expr_in(s, note_tail, context);
  return (td_is_loop(s, TD_UNROLLED) || td_is_loop(s, TD_VECTORIZED)) &&
         td_any_expr(s->loop.extent, note_tail, context);
}

static td_stmt partition(td_ir *ir, td_stmt s, void *unused) {
  (void)unused;
  // Unrolling makes its variable, and so the tail, a constant anyway.
  if (s->kind != TD_FOR || s->loop.kind == TD_UNROLLED || s->loop.kind == TD_VECTORIZED) return s;
  finder found = {ir, s};
  td_any_stmt(s->loop.body, note_tails_of_loop, &found);
  td_stmt body = s->loop.body;
  for (size_t i = 0; i < found.tails.count; i++) {
    td_expr tail = found.tails.items[i];
    body = td_new_stmt(
        ir, (struct td_stmt_node){TD_IF,
                                  .branch = {td_le(ir, tail->args[0], tail->args[1]), body, body}});
  }
  return td_for(ir, s->loop.kind, s->loop.var, s->loop.extent, body);
}

td_stmt td_partition_tails(td_ir *ir, td_stmt s) { return td_rewrite_up(ir, s, partition, NULL); }
