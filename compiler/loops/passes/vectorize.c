// Turns loops marked as vectorized into vector operations. Where lanes would have to take different
// paths through statements, or the extent is not constant, it stays a loop. But the last few
// elements of a size are one vector with idle lanes.
//   before: vectorized i in 8 { b[o + i] = a[i * 2] + c[o] }
//   after:  b[ramp(o, 1, 8)] = a[ramp(0, 2, 8)] + broadcast(c[o], 8)
#include <stdlib.h>

#include "base/checked.h"
#include "compiler/loops/distribute.h"
#include "compiler/loops/linear.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/ranges.h"
#include "compiler/loops/rewrite.h"

enum { MAX_LANES = 256 };

typedef struct {
  td_expr var;
  int lanes;
  td_map done;
} widener;

static td_expr as_ramp(td_ir *ir, const widener *self, td_expr index) {
  td_linear sum = td_linear_of(ir, index);
  int64_t stride = td_linear_factor(&sum, self->var);
  if (!stride) return NULL;
  td_linear_add(ir, &sum, td_muli(ir, self->var, stride), -1);
  td_expr base = td_linear_expr(ir, &sum);
  return td_contains(base, self->var) ? NULL : td_ramp(ir, base, td_index(ir, stride), self->lanes);
}

static td_expr widen_expr(td_ir *ir, td_expr e, void *context) {
  widener *self = context;
  td_expr wide = td_map_get(&self->done, e);
  if (wide) return wide;
  if (td_is_index(e)) wide = as_ramp(ir, self, e);
  if (!wide) wide = td_map_args(ir, e, widen_expr, self);
  td_map_put(&ir->arena, &self->done, e, wide);
  return wide;
}

static td_stmt widen_stmt(td_ir *ir, td_stmt s, void *context) {
  return td_map_children(ir, s, widen_stmt, widen_expr, context);
}

static bool is_vector(td_expr e, void *unused) {
  (void)unused;
  return e->type.lanes > 1;
}

static bool needs_a_loop(td_stmt s, void *var) {
  if (s->kind == TD_STORE) return !td_contains(s->store.target, var);
  if (s->kind == TD_ALLOCATE && td_buffer_elements(s->allocate.buffer) < 0) return true;
  if (s->kind == TD_CALL || td_is_loop(s, TD_PARALLEL)) return true;
  return td_stmt_operand(s, 0) && td_contains(td_stmt_operand(s, 0), var);
}

// o * 8 + i < 24 is the same for all i below 8, so lane 0 can answer for them.
static td_expr ask_one_lane(td_ir *ir, td_expr e, void *context) {
  const widener *self = context;
  if ((e->kind != TD_LT && e->kind != TD_LE) || !td_is_index(e->args[0]) ||
      !td_contains(e, self->var))
    return e;
  td_linear sum = td_linear_of(ir, td_sub(ir, e->args[0], e->args[1]));
  int64_t stride = td_linear_factor(&sum, self->var), period = 0;
  for (size_t i = 0; i < sum.terms.count; i++) {
    td_term term = sum.terms.items[i];
    if (term.atom == self->var) continue;
    if (td_contains(term.atom, self->var) || term.factor == INT64_MIN) return e;
    period = td_gcd(period, llabs(term.factor));
  }
  if (!period || stride > INT32_MAX || stride < INT32_MIN ||
      !td_is_bounded(td_static_range(ir, e->args[0])) ||
      !td_is_bounded(td_static_range(ir, e->args[1])) || period > INT32_MAX)
    return e;
  int64_t last = td_floor_mod(td_wrapping_add(sum.constant, -(e->kind == TD_LE)), period) +
                 stride * (self->lanes - 1);
  return last >= 0 && last < period
             ? td_substitute_all(ir, e, 1, &self->var, (td_expr[]){td_index(ir, 0)})
             : e;
}

static bool is_ordering(td_expr e, void *unused) {
  (void)unused;
  return e->kind == TD_LT || e->kind == TD_LE;
}

static td_stmt copy_for_each_lane(td_ir *ir, td_stmt s, void *context) {
  const widener *self = context;
  return s->kind == TD_ALLOCATE && td_buffer_elements(s->allocate.buffer) >= 0
             ? td_multiply_buffer(ir, s, self->var, self->lanes, true)
             : s;
}

// Only the first `extent` lanes may touch memory.
static td_stmt in_first_lanes(td_ir *ir, td_expr extent, int lanes, td_stmt body) {
  td_expr lane = td_cast(ir, TD_I32, td_ramp(ir, td_index(ir, 0), td_index(ir, 1), lanes));
  td_stmt partial = td_if(ir, td_lt(ir, lane, td_cast(ir, TD_I32, extent)), body, td_nothing());
  return td_if(ir, td_le(ir, td_index(ir, lanes), extent), body,
               td_if(ir, td_lt(ir, td_index(ir, 0), extent), partial, td_nothing()));
}

static td_stmt vectorize(td_ir *ir, td_stmt s, void *unused) {
  if (!td_is_loop(s, TD_VECTORIZED)) return s;
  td_expr var = s->loop.var, extent = s->loop.extent;
  td_stmt serial = td_for(ir, TD_SERIAL, var, extent, s->loop.body);
  int64_t lanes = td_is_const(extent)       ? extent->value.integer
                  : td_has_size_var(extent) ? td_most_values(var)
                                            : 0;
  if (lanes < 2 || lanes > MAX_LANES || td_any_expr_in(s->loop.body, is_vector, unused))
    return serial;
  widener self = {var, (int)lanes};
  td_stmt body = td_rewrite_up(ir, s->loop.body, copy_for_each_lane, &self);
  if (td_any_expr_in(body, is_ordering, unused))
    body = td_rewrite_exprs_in(ir, body, ask_one_lane, &self);
  if (td_any_stmt(body, needs_a_loop, (void *)var)) return serial;
  body = widen_stmt(ir, body, &self);
  return td_is_const(extent) ? body : in_first_lanes(ir, extent, self.lanes, body);
}

td_stmt td_vectorize_loops(td_ir *ir, td_stmt s) { return td_rewrite_up(ir, s, vectorize, NULL); }
