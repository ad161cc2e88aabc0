#include "compiler/loops/size_vars.h"

#include <assert.h>

#include "compiler/loops/linear.h"
#include "compiler/loops/rewrite.h"

// td_variable is public and cannot grow, so the address of this name marks one that has a size.
static const char size_name[] = "n";

typedef struct {
  td_variable variable;
  td_size size;
} size_variable;

bool td_is_size_var(td_expr e) { return e->kind == TD_VAR && e->variable->name == size_name; }

static bool is_size_var(td_expr e, void *unused) {
  (void)unused;
  return td_is_size_var(e);
}

bool td_has_size_var(td_expr e) { return td_any_expr(e, is_size_var, NULL); }

// Entered among the IR's expressions, by the address of their terms.
static td_expr variable_for(td_ir *ir, td_size size) {
  td_expr known = td_map_get(&ir->interned, size.terms);
  if (known) return known;
  td_interval range = td_size_range(size);
  size_variable *own = TD_NEW(&ir->arena, size_variable);
  *own = (size_variable){
      {size_name, {td_max64(range.low, -TD_MAX_SIZE), td_min64(range.high, TD_MAX_SIZE)}}, size};
  known = td_var_of(ir, &own->variable);
  td_map_put(&ir->arena, &ir->interned, size.terms, known);
  return known;
}

static void add_terms(td_ir *ir, td_linear *sum, td_size size) {
  td_size_parts parts = td_take_size_apart(size);
  if (parts.kind == TD_SIZE_NUMBER) {
    td_linear_add(ir, sum, td_index(ir, size.offset), 1);
  } else if (parts.kind == TD_SIZE_ADD) {
    add_terms(ir, sum, parts.a);
    add_terms(ir, sum, parts.b);
  } else if (parts.kind == TD_SIZE_MUL && !parts.b.terms) {
    td_linear_add(ir, sum, variable_for(ir, parts.a), parts.b.offset);
  } else {
    td_linear_add(ir, sum, variable_for(ir, size), 1);
  }
}

td_expr td_size_expr(td_ir *ir, td_size size) {
  if (td_size_is_fixed(size)) return td_index(ir, td_size_value(size));
  td_linear sum = {0};
  add_terms(ir, &sum, td_settle_size(size));
  return td_linear_expr(ir, &sum);
}

bool td_combine_as_sizes(td_expr_kind kind, td_size a, td_size b, td_size *out) {
  switch (kind) {
  case TD_ADD: *out = td_size_add(a, b); return true;
  case TD_SUB: *out = td_size_sub(a, b); return true;
  case TD_MUL: *out = td_size_mul(a, b); return true;
  case TD_DIV: *out = td_size_div(a, b); return true;
  case TD_MOD: *out = td_size_mod(a, b); return true;
  case TD_MIN:
  case TD_TAIL: *out = td_size_min(a, b); return true;
  case TD_MAX: *out = td_size_max(a, b); return true;
  default: return false;
  }
}

bool td_size_of_expr(td_expr e, td_size *out) {
  if (!td_is_index(e)) return false;
  if (td_is_const(e)) *out = TD_SIZE(e->value.integer);
  if (td_is_size_var(e)) *out = ((const size_variable *)e->variable)->size;
  if (td_is_const(e) || td_is_size_var(e)) return true;
  td_size a, b;
  return e->kind != TD_LOAD && e->count == 2 && td_size_of_expr(e->args[0], &a) &&
         td_size_of_expr(e->args[1], &b) && td_combine_as_sizes(e->kind, a, b, out);
}

td_size td_size_in(td_expr e) {
  td_size size = {0};
  bool is_size = td_size_of_expr(e, &size);
  assert(is_size);
  (void)is_size;
  return size;
}

typedef struct {
  td_ir *ir;
  td_exprs vars;
} collector;

static bool note_var(td_expr e, void *context) {
  collector *self = context;
  if (!td_is_size_var(e)) return false;
  for (size_t i = 0; i < self->vars.count; i++)
    if (self->vars.items[i] == e) return false;
  TD_PUSH(&self->ir->arena, &self->vars, e);
  return false;
}

static bool note_allocation(td_stmt s, void *context) {
  for (int i = 0; s->kind == TD_ALLOCATE && i < s->allocate.buffer->rank; i++)
    td_any_expr(s->allocate.buffer->shape[i], note_var, context);
  return false;
}

td_exprs td_size_vars_of(td_ir *ir, td_stmt s) {
  collector self = {ir};
  td_any_expr_in(s, note_var, &self);
  td_any_stmt(s, note_allocation, &self);
  return self.vars;
}

td_expr td_between_sizes(td_ir *ir, td_expr index, td_size low, td_size end) {
  td_expr from = td_le(ir, td_size_expr(ir, low), index);
  return td_and(ir, from, td_lt_size(ir, index, end));
}
