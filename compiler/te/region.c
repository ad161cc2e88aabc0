// Each index is bounded as base + [low, high], where only the base varies from outside. The box may
// be too large, which is harmless because it is clipped to the tensor.
#include "compiler/te/region.h"

#include "base/checked.h"
#include "compiler/loops/linear.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/simplify.h"
#include "compiler/loops/size_vars.h"

// No tile is this long. Such a span comes from a loop over a size, and only shows that size's
// bound.
enum { ENDLESS_SPAN = 1 << 16 };

typedef struct {
  td_expr base; // NULL: it could be anything
  td_interval offset;
} span;

typedef struct {
  const td_te *te;
  td_map inner_vars;
  span spans[TD_MAX_RANK];
  bool is_clamped[TD_MAX_RANK]; // some span is of an index before it was clamped to the tensor
  bool is_read, may_be_skipped;
} collector;

static bool varies_inside(td_expr e, void *context) {
  return e->kind == TD_LOAD || td_map_get(&((collector *)context)->inner_vars, e);
}

static span span_of(collector *self, td_expr index);

static span span_of_atom(collector *self, td_expr atom) {
  td_ir *ir = self->te->ir;
  if (!td_any_expr(atom, varies_inside, self)) return (span){atom};
  span whole = {td_index(ir, 0), td_static_range(ir, atom)};
  if ((atom->kind == TD_MIN || atom->kind == TD_MAX) &&
      !td_any_expr(atom->args[1], varies_inside, self)) {
    span inside = span_of(self, atom->args[0]);
    if (!inside.base || (td_is_const(inside.base) && td_is_const(atom->args[1]))) return whole;
    td_expr first =
        td_binary(ir, atom->kind, td_addi(ir, inside.base, inside.offset.low), atom->args[1]);
    return (span){td_simplify_expr(ir, first), {0, inside.offset.high - inside.offset.low}};
  }
  if (atom->kind != TD_DIV || !td_is_const(atom->args[1]) || atom->args[1]->value.integer <= 0)
    return whole;

  int64_t divisor = atom->args[1]->value.integer;
  span dividend = span_of(self, atom->args[0]);
  if (!dividend.base || td_is_const(dividend.base)) return whole;
  td_expr first =
      td_simplify_expr(ir, td_divi(ir, td_addi(ir, dividend.base, dividend.offset.low), divisor));
  return (span){first, {0, td_ceil_div(dividend.offset.high - dividend.offset.low, divisor)}};
}

static span span_of(collector *self, td_expr index) {
  td_ir *ir = self->te->ir;
  td_linear sum = td_linear_of(ir, index), base = {0};
  td_expr offset = td_index(ir, sum.constant);
  for (size_t i = 0; i < sum.terms.count; i++) {
    span term = span_of_atom(self, sum.terms.items[i].atom);
    td_linear_add(ir, &base, term.base, sum.terms.items[i].factor);
    offset = td_add(ir, offset,
                    td_muli(ir, td_var(ir, "offset", term.offset), sum.terms.items[i].factor));
  }
  td_interval range = td_static_range(ir, offset);
  return (span){td_is_bounded(range) ? td_linear_expr(ir, &base) : NULL, range};
}

static bool is_read(td_expr e, void *te) {
  return e->kind == TD_LOAD && td_sibling_position(te, e->buffer) >= 0;
}

bool td_reads_tensor(td_stmt s, const td_te *te) { return td_any_expr_in(s, is_read, (void *)te); }

// Without their clamps, the reads of a stencil that repeats its border have one base.
static td_expr without_clamps(collector *self, int axis, td_expr index) {
  td_ir *ir = self->te->ir;
  td_expr last = td_simplify_expr(ir, td_addi(ir, self->te->buffer.shape[axis], -1));
  while ((index->kind == TD_MAX && td_is_int(index->args[1], 0)) ||
         (index->kind == TD_MIN && index->args[1] == last)) {
    self->is_clamped[axis] = true;
    index = index->args[0];
  }
  return index;
}

static bool note_read(td_expr e, void *context) {
  collector *self = context;
  if (!is_read(e, (void *)self->te)) return false;
  for (int i = 0; i < e->count; i++) {
    td_expr index = without_clamps(self, i, td_simplify_expr(self->te->ir, e->args[i]));
    span *all = &self->spans[i], next = span_of(self, index);
    if (!self->is_read) *all = next;
    else if (all->base != next.base) all->base = NULL;
    else
      all->offset = (td_interval){td_min64(all->offset.low, next.offset.low),
                                  td_max64(all->offset.high, next.offset.high)};
  }
  self->is_read = true;
  return false;
}

static bool guards_read(td_expr e, void *te) {
  return e->kind == TD_GUARD && td_any_expr(e, is_read, te);
}

static bool note_stmt(td_stmt s, void *context) {
  collector *self = context;
  td_ir *ir = self->te->ir;
  if (s->kind == TD_FOR) td_map_put(&ir->arena, &self->inner_vars, s->loop.var, s->loop.var);
  bool conditional =
      s->kind == TD_IF || (s->kind == TD_FOR && td_static_range(ir, s->loop.extent).low < 1);
  self->may_be_skipped |= conditional && td_reads_tensor(s, self->te);
  return false;
}

td_region td_whole_region(const td_te *te) {
  td_region region;
  for (int i = 0; i < td_rank(te); i++) {
    region.start[i] = td_index(te->ir, 0);
    region.extent[i] = region.capacity[i] = te->buffer.shape[i];
  }
  return region;
}

td_region td_infer_region(const td_te *te, td_stmt reader, const td_exprs *relaxed) {
  td_ir *ir = te->ir;
  collector self = {te};
  for (size_t i = 0; relaxed && i < relaxed->count; i++)
    td_map_put(&ir->arena, &self.inner_vars, relaxed->items[i], relaxed->items[i]);
  td_any_stmt(reader, note_stmt, &self);
  td_any_expr_in(reader, note_read, &self);
  self.may_be_skipped |= td_any_expr_in(reader, guards_read, (void *)te);

  td_region region = td_whole_region(te);
  for (int i = 0; i < td_rank(te); i++) {
    span read = self.spans[i];
    if (!read.base) continue;
    int64_t size = read.offset.high - read.offset.low + 1;
    td_expr whole = te->buffer.shape[i];
    if (td_is_const(whole) ? size >= whole->value.integer
                           : td_has_size_var(whole) && size >= ENDLESS_SPAN)
      continue;
    td_expr start = td_addi(ir, read.base, read.offset.low);
    if (self.is_clamped[i]) start = td_min(ir, start, td_addi(ir, te->buffer.shape[i], -1));
    start = td_simplify_expr(ir, td_max(ir, start, td_index(ir, 0)));
    // A read that is sure to happen is inside the tensor, so at least one element is left.
    td_expr extent = td_binary(ir, self.may_be_skipped ? TD_MIN : TD_TAIL, td_index(ir, size),
                               td_sub(ir, te->buffer.shape[i], start));
    region.start[i] = start;
    region.extent[i] = td_simplify_expr(ir, extent);
    region.capacity[i] = td_index(ir, size);
  }
  return region;
}
