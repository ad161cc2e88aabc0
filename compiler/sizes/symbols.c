#include "compiler/sizes/symbols.h"

#include <stdlib.h>

#include "compiler/sizes/polynomial.h"

static td_size new_symbol(td_symbols *self, td_symbol symbol, td_interval range, int64_t hint) {
  td_atom atom = {{TD_SIZE_SYMBOL, .symbol = td_arena_copy(self->arena, &symbol, sizeof symbol)},
                  self->atom_count++,
                  symbol.epoch,
                  range,
                  td_min64(td_max64(hint, range.low), range.high)};
  return td_atom_size(self, td_arena_copy(self->arena, &atom, sizeof atom));
}

td_size td_input_symbol(td_symbols *self, const char *name, size_t input, int axis, int64_t hint) {
  td_symbol symbol = {td_arena_printf(self->arena, "%s[%d]", name, axis), 0, input, axis};
  return new_symbol(self, symbol, (td_interval){0, TD_MAX_SIZE}, hint);
}

td_size td_computed_symbol(td_symbols *self, td_interval range, int64_t hint) {
  size_t epoch = ++self->last_epoch;
  range = (td_interval){td_max64(range.low, -TD_MAX_SIZE), td_min64(range.high, TD_MAX_SIZE)};
  return new_symbol(self, (td_symbol){td_arena_printf(self->arena, "n%zu", epoch), epoch}, range,
                    hint);
}

size_t td_enter_scope(td_symbols *self) {
  size_t outer = self->scope;
  self->scope = ++self->last_epoch;
  return outer;
}

void td_leave_scope(td_symbols *self, size_t outer) { self->scope = outer; }

bool td_size_is_known_before(td_size size, size_t epoch) {
  return td_epoch_of(td_settle_size(size)) < epoch;
}

static bool mentions(td_size size, const td_atom *atom) {
  for (size_t i = 0; size.terms && i < size.terms->count; i++)
    for (int j = 0; j < size.terms->items[i].degree; j++) {
      const td_atom *own = size.terms->items[i].atoms[j];
      if (own == atom ||
          (own->id > atom->id && (mentions(own->parts.a, atom) || mentions(own->parts.b, atom))))
        return true;
    }
  return false;
}

// Solves for one atom. Only one of the last epoch will do: the others are in use before the guard
// is checked.
static void learn_is_zero(td_symbols *self, td_size zero) {
  int64_t common = td_common_factor(zero, llabs(td_max64(zero.terms->items[0].factor, -INT64_MAX)));
  if (zero.offset % common == 0) zero = td_size_div(zero, common);
  for (size_t i = 0; i < zero.terms->count; i++) {
    td_monomial term = zero.terms->items[i];
    td_atom *atom = term.atoms[0];
    if (term.degree != 1 || (term.factor != 1 && term.factor != -1) || atom->is_replaced ||
        atom->epoch != zero.terms->epoch)
      continue;
    td_size solution = td_size_mul(td_size_sub(zero, td_monomial_size(self, term)), -term.factor);
    if (mentions(solution, atom)) continue;
    atom->is_replaced = true;
    atom->replacement = solution;
    self->generation++;
    return;
  }
}

static void learn_is_never_negative(td_size size) {
  int64_t least = td_saturating_mul(size.offset, -1);
  size.terms->guarded_range.low = td_max64(size.terms->guarded_range.low, least);
  const td_monomial *term = size.terms->items;
  if (size.terms->count > 1 || term->degree > 1) return;
  td_interval *range = &term->atoms[0]->range;
  if (term->factor > 0) range->low = td_max64(range->low, td_ceil_div(least, term->factor));
  else range->high = td_min64(range->high, td_floor_div(least, term->factor));
}

static bool differ(td_size a, td_size b) { return td_size_below(a, b) || td_size_below(b, a); }

static bool always_holds(td_guard_kind kind, td_size left, td_size right) {
  if (kind == TD_GUARD_AT_MOST) return td_size_at_most(left, right);
  return td_size_is(left, right) ||
         (kind == TD_GUARD_BROADCASTS && (td_size_is(left, 1) || td_size_is(right, 1)));
}

static bool never_holds(td_guard_kind kind, td_size left, td_size right) {
  if (td_size_is_fixed(left) && td_size_is_fixed(right)) return true;
  if (kind == TD_GUARD_AT_MOST) return td_size_below(right, left);
  return differ(left, right) &&
         (kind == TD_GUARD_EQUAL || (differ(left, TD_SIZE(1)) && differ(right, TD_SIZE(1))));
}

// Settling each earlier guard again would cost more than the odd repeated one does.
static bool is_recorded(const td_symbols *self, const td_size_guard *guard) {
  for (size_t i = self->guards.count; i-- > 0;) {
    const td_size_guard *known = &self->guards.items[i];
    if (known->kind == guard->kind && known->epoch == guard->epoch &&
        td_are_identical(known->left, guard->left) && td_are_identical(known->right, guard->right))
      return true;
  }
  return false;
}

bool td_guard_sizes(td_guard_kind kind, td_size left, td_size right, bool is_assumption) {
  if (always_holds(kind, left, right)) return true;
  if (never_holds(kind, left, right)) return false;
  left = td_settle_size(left);
  right = td_settle_size(right);
  td_symbols *self = td_symbols_of(left, right);
  if (self->is_sealed) return true;

  size_t epoch = td_epoch_of(td_epoch_of(left) > td_epoch_of(right) ? left : right);
  td_size_guard guard = {
      kind, left, right, is_assumption, epoch > self->scope ? epoch : self->scope, *self->origin};
  if (!is_recorded(self, &guard)) TD_PUSH(self->arena, &self->guards, guard);
  td_size difference = td_size_sub(right, left);
  if (!difference.terms || difference.terms->epoch != guard.epoch) return true;
  if (kind == TD_GUARD_EQUAL) learn_is_zero(self, difference);
  if (kind == TD_GUARD_AT_MOST) learn_is_never_negative(difference);
  return true;
}
