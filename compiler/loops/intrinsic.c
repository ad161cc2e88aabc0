#include "compiler/loops/intrinsic.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/loops/linear.h"
#include "compiler/loops/rewrite.h"

bool td_operand_is_dense(const td_intrinsic *intrinsic, const td_operand *operands,
                         size_t position) {
  TD_NEEDS(NULL, intrinsic && operands, false);
  if (position >= intrinsic->accesses.count) return false;
  const td_buffer *tensor = intrinsic->accesses.items[position]->buffer;
  int64_t stride = 1;
  for (int i = tensor->rank; i-- > 0; stride *= tensor->shape[i]->value.integer)
    if (!td_is_int(tensor->shape[i], 1) && operands[position].strides[i] != stride) return false;
  return true;
}

td_expr td_load_operand(td_ir *ir, const td_operand *operand, int lanes) {
  TD_NEEDS(ir, operand, td_index(ir, 0));
  td_expr index =
      lanes != 1 ? td_ramp(ir, operand->offset, td_index(ir, 1), lanes) : operand->offset;
  return td_load(ir, operand->buffer, 1, &index);
}

td_perfect_nest td_perfect_nest_of(td_ir *ir, td_stmt s) {
  td_stmt innermost = s;
  while (innermost->kind == TD_FOR) innermost = innermost->loop.body;
  td_perfect_nest nest = {.store = innermost->kind == TD_STORE ? innermost : NULL};
  for (; nest.store && s != innermost; s = s->loop.body) {
    td_stmts *loops =
        td_contains(innermost->store.target, s->loop.var) ? &nest.spatial : &nest.reducing;
    if (td_most_values(s->loop.var) > 1) TD_PUSH(&ir->arena, loops, s);
  }
  return nest;
}

td_exprs td_long_axes(td_ir *ir, const td_exprs *axes) {
  td_exprs result = {0};
  for (size_t i = 0; i < axes->count; i++)
    if (td_most_values(axes->items[i]) > 1) TD_PUSH(&ir->arena, &result, axes->items[i]);
  return result;
}

typedef struct {
  td_ir *ir;
  const td_intrinsic *intrinsic;
  td_exprs axes, vars; // the intrinsic's, and the nest's that stand for them
  td_expr *found;      // by operand
  td_operand *operands;
} matcher;

static bool is_fixed(const matcher *self, td_expr e) {
  for (size_t i = 0; i < self->vars.count; i++)
    if (td_contains(e, self->vars.items[i])) return false;
  return true;
}

// The index must be a fixed offset, plus a multiple of each axis that the pattern uses.
static bool locate(const matcher *self, td_expr pattern, td_expr load, td_operand *out) {
  td_linear rest = td_linear_of(self->ir, load->args[0]);
  *out = (td_operand){load->buffer};
  for (int i = 0; i < pattern->count; i++) {
    for (size_t j = 0; j < self->axes.count; j++) {
      if (self->axes.items[j] != pattern->args[i]) continue;
      out->strides[i] = td_linear_factor(&rest, self->vars.items[j]);
      td_linear_add(self->ir, &rest, td_muli(self->ir, self->vars.items[j], out->strides[i]), -1);
    }
  }
  out->offset = td_linear_expr(self->ir, &rest);
  return is_fixed(self, out->offset);
}

static bool match_operand(matcher *self, td_expr pattern, td_expr e) {
  size_t position = 0;
  while (self->intrinsic->accesses.items[position] != pattern) position++;
  if (self->found[position]) return self->found[position] == e;
  self->found[position] = e;
  if (position && !pattern->count) {
    self->operands[position] = (td_operand){.scalar = e};
    return is_fixed(self, e);
  }
  const char *scope = pattern->buffer->scope;
  return e->kind == TD_LOAD &&
         (!scope || (e->buffer->scope && strcmp(scope, e->buffer->scope) == 0)) &&
         locate(self, pattern, e, &self->operands[position]);
}

static bool commutes(td_expr e) {
  return e->kind == TD_ADD || e->kind == TD_MUL || (e->kind >= TD_AND && e->kind <= TD_XOR) ||
         ((e->kind == TD_MIN || e->kind == TD_MAX) && !td_is_float(e->type));
}

static bool match(matcher *self, td_expr pattern, td_expr e) {
  if (!td_dtype_equal(pattern->type, e->type)) return false;
  if (pattern->kind == TD_LOAD) return match_operand(self, pattern, e);
  if (!pattern->count) return pattern == e;
  if (pattern->kind != e->kind || (e->kind == TD_MATH && pattern->function != e->function))
    return false;
  size_t bytes = self->intrinsic->accesses.count * sizeof *self->found;
  const td_expr *before = td_arena_copy(&self->ir->arena, self->found, bytes);
  for (int swapped = 0; swapped <= commutes(e); swapped++) {
    int i = 0;
    while (i < e->count && match(self, pattern->args[i], e->args[i ^ swapped])) i++;
    if (i == e->count) return true;
    memcpy(self->found, before, bytes);
  }
  return false;
}

static void pair_up(matcher *self, const td_exprs *axes, const td_stmts *loops) {
  td_exprs wanted = td_long_axes(self->ir, axes);
  for (size_t i = 0; i < loops->count; i++) {
    TD_PUSH(&self->ir->arena, &self->axes, wanted.items[i]);
    TD_PUSH(&self->ir->arena, &self->vars, loops->items[i]->loop.var);
  }
}

// Only the vectoriser may make such a branch, which stands for a partial vector.
static bool branches_on_vector(td_stmt s, void *unused) {
  (void)unused;
  return s->kind == TD_IF && s->branch.condition->type.lanes > 1;
}

td_stmt td_apply_intrinsic(td_ir *ir, const td_intrinsic *intrinsic, const td_perfect_nest *nest,
                           const char **reason) {
  matcher self = {ir, intrinsic,
                  .found = TD_NEW_ARRAY(&ir->arena, td_expr, intrinsic->accesses.count),
                  .operands = TD_NEW_ARRAY(&ir->arena, td_operand, intrinsic->accesses.count)};
  pair_up(&self, &intrinsic->axes, &nest->spatial);
  pair_up(&self, &intrinsic->reduce_axes, &nest->reducing);
  bool resets = nest->store->store.value == intrinsic->identity;
  *reason = "they differ in operations, types, memory scopes or indices";
  if (!match(&self, intrinsic->accesses.items[0], nest->store->store.target) ||
      (!resets && !match(&self, intrinsic->value, nest->store->store.value)))
    return NULL;
  *reason = "it cannot take operands with these strides";
  td_stmt made = (resets ? intrinsic->reset : intrinsic->update)(ir, intrinsic, self.operands);
  if (made && td_any_stmt(made, branches_on_vector, NULL))
    td_ir_fail(ir, TD_INVALID, "intrinsic %s: a statement's condition cannot be a vector",
               intrinsic->name);
  return made;
}

static const char *describe_extents(td_ir *ir, const td_exprs *vars) {
  const char *text = "";
  for (size_t i = 0; i < vars->count; i++)
    text = td_arena_printf(&ir->arena, "%s%s%" PRId64, text, i ? ", " : "",
                           td_most_values(vars->items[i]));
  return text;
}

static void check_extents(td_ir *ir, const td_note *note, const char *kind, const td_exprs *axes,
                          const td_stmts *loops) {
  td_exprs wanted = td_long_axes(ir, axes), vars = {0};
  for (size_t i = 0; i < loops->count; i++) TD_PUSH(&ir->arena, &vars, loops->items[i]->loop.var);
  const char *has = describe_extents(ir, &vars), *needs = describe_extents(ir, &wanted);
  if (strcmp(has, needs) != 0)
    td_ir_fail(ir, TD_INVALID, "%s: %s needs %s loops of [%s], not [%s]", note->origin,
               note->intrinsic->name, kind, needs, has);
}

void td_check_tensorized_loops(td_ir *ir, td_stmt pragma) {
  const td_note *note = pragma->pragma.note;
  td_perfect_nest nest = td_perfect_nest_of(ir, pragma->pragma.body);
  if (!nest.store) {
    td_ir_fail(ir, TD_INVALID,
               "%s: the loops that %s replaces hold another stage, a pragma or a condition",
               note->origin, note->intrinsic->name);
    return;
  }
  check_extents(ir, note, "spatial", &note->intrinsic->axes, &nest.spatial);
  check_extents(ir, note, "reduction", &note->intrinsic->reduce_axes, &nest.reducing);
}
