// Arithmetic on sizes. Sums and products are those of polynomials. A quotient, a minimum or a
// maximum is resolved if it can be, and otherwise becomes an atom.
#include <assert.h>

#include "compiler/sizes/polynomial.h"

static int64_t combine_numbers(td_size_kind kind, int64_t a, int64_t b) {
  switch (kind) {
  case TD_SIZE_ADD: return td_saturating_add(a, b);
  case TD_SIZE_MUL: return td_saturating_mul(a, b);
  case TD_SIZE_DIV: return b == -1 ? td_saturating_mul(a, b) : td_floor_div(a, b);
  case TD_SIZE_MIN: return td_min64(a, b);
  default: return td_max64(a, b);
  }
}

static int64_t hint_of(td_size size) {
  int64_t total = size.offset;
  for (size_t i = 0; size.terms && i < size.terms->count; i++) {
    const td_monomial *term = &size.terms->items[i];
    int64_t product = term->factor;
    for (int j = 0; j < term->degree; j++)
      product = td_saturating_mul(product, term->atoms[j]->hint);
    total = td_saturating_add(total, product);
  }
  return total;
}

static bool same_atom(const void *left, const void *right) {
  const td_size_parts *a = &((const td_atom *)left)->parts, *b = &((const td_atom *)right)->parts;
  if (a->kind != b->kind) return false;
  return (td_are_identical(a->a, b->a) && td_are_identical(a->b, b->b)) ||
         (a->kind != TD_SIZE_DIV && td_are_identical(a->a, b->b) && td_are_identical(a->b, b->a));
}

static uint64_t hash_of(td_size size) {
  return td_hash_mix((uintptr_t)size.terms, (uint64_t)size.offset);
}

static td_size as_atom(td_size_kind kind, td_size a, td_size b) {
  td_symbols *symbols = td_symbols_of(a, b);
  td_atom wanted = {{kind, a, b}};
  uint64_t hash = td_hash_mix(hash_of(a) + hash_of(b), kind);
  td_atom *atom = td_map_get_hashed(&symbols->atoms, hash, &wanted, same_atom);
  if (!atom) {
    wanted.range = td_combine_ranges(kind, td_size_range(a), td_size_range(b));
    if (wanted.range.low == wanted.range.high) return TD_SIZE(wanted.range.low);
    wanted.id = symbols->atom_count++;
    wanted.epoch = td_epoch_of(td_epoch_of(a) > td_epoch_of(b) ? a : b);
    wanted.hint = combine_numbers(kind, hint_of(a), hint_of(b));
    atom = td_arena_copy(symbols->arena, &wanted, sizeof wanted);
    td_map_put_hashed(symbols->arena, &symbols->atoms, hash, atom, same_atom, atom);
  }
  return td_settle_size(td_atom_size(symbols, atom));
}

// Whole multiples of the divisor come out, so (n - 1) / 2 + 1 and (n + 1) / 2 are one atom.
static td_size divide_by_number(td_size a, int64_t divisor) {
  td_symbols *symbols = a.terms->symbols;
  td_size whole = TD_SIZE(td_floor_div(a.offset, divisor)),
          rest = TD_SIZE(td_floor_mod(a.offset, divisor));
  for (size_t i = 0; i < a.terms->count; i++) {
    td_monomial term = a.terms->items[i];
    td_size *side = term.factor % divisor ? &rest : &whole;
    if (side == &whole) term.factor /= divisor;
    *side = td_size_add(*side, td_monomial_size(symbols, term));
  }
  if (!rest.terms) return whole;

  int64_t common = td_common_factor(rest, divisor), both;
  if (common > 1)
    return td_size_add(whole, td_size_div(td_size_div(rest, common), divisor / common));
  const td_atom *inner = td_lone_atom(rest);
  if (inner && inner->parts.kind == TD_SIZE_DIV && !inner->parts.b.terms &&
      td_checked_mul(inner->parts.b.offset, divisor, &both)) {
    td_size dividend = td_size_add(inner->parts.a, td_size_mul(inner->parts.b, rest.offset));
    return td_size_add(whole, td_size_div(dividend, both));
  }
  return td_size_add(whole, as_atom(TD_SIZE_DIV, rest, TD_SIZE(divisor)));
}

// n * m / m is n even where m may be 0: that is how a reshape finds its open dimension, and either
// way its result is then empty.
static td_size divide(td_size a, td_size b) {
  td_size exact;
  if (b.terms) return td_divide_polynomials(a, b, &exact) ? exact : as_atom(TD_SIZE_DIV, a, b);
  if (b.offset < 0) return td_size_div(td_size_mul(a, -1), td_size_mul(b, -1));
  return b.offset ? divide_by_number(a, b.offset) : b;
}

td_size td_combine_sizes(td_size_kind kind, td_size a, td_size b) {
  a = td_settle_size(a);
  b = td_settle_size(b);
  if (!a.terms && !b.terms) return TD_SIZE(combine_numbers(kind, a.offset, b.offset));
  td_size result;
  if (kind == TD_SIZE_DIV) return divide(a, b);
  if (kind == TD_SIZE_ADD && td_add_polynomials(a, b, &result)) return result;
  if (kind == TD_SIZE_MUL && td_multiply_polynomials(a, b, &result)) return result;
  if (kind >= TD_SIZE_MIN && td_size_at_most(a, b)) return kind == TD_SIZE_MIN ? a : b;
  if (kind >= TD_SIZE_MIN && td_size_at_most(b, a)) return kind == TD_SIZE_MIN ? b : a;
  return as_atom(kind, a, b);
}

td_size td_subtract_sizes(td_size a, td_size b) {
  return td_size_is(a, b) ? TD_SIZE(0) : td_size_add(a, td_size_mul(b, -1));
}

td_size td_remainder_of_sizes(td_size a, td_size b) {
  if (td_size_is_fixed(a) && td_size_is_fixed(b))
    return TD_SIZE(td_floor_mod(td_size_value(a), td_size_value(b)));
  return td_size_sub(a, td_size_mul(td_size_div(a, b), b));
}

td_size td_divide_sizes_up(td_size a, td_size b) {
  if (td_size_is_fixed(a) && td_size_is_fixed(b))
    return TD_SIZE(td_ceil_div(td_size_value(a), td_size_value(b)));
  if (td_size_is_fixed(b) && td_size_value(b) > 0)
    return td_size_div(td_size_add(a, td_size_value(b) - 1), b);
  return td_size_mul(td_size_div(td_size_mul(a, -1), b), -1);
}

td_size td_round_size_up(td_size a, td_size step) {
  return td_size_mul(td_size_ceil_div(a, step), step);
}

td_size td_one_if_positive(td_size size) { return td_size_min(td_size_max(size, 0), 1); }
td_size td_one_if_negative(td_size size) { return td_one_if_positive(td_size_mul(size, -1)); }

// Two atoms can come to stand for each other, as after n / 3 == m / 3 and then n == m.
static td_size settle_atom(td_symbols *symbols, td_atom *atom) {
  td_size result = td_atom_size(symbols, atom);
  if (atom->is_settling) return result;
  atom->is_settling = true;
  if (atom->is_replaced) {
    result = td_settle_size(atom->replacement);
  } else if (atom->parts.kind != TD_SIZE_SYMBOL) {
    td_size a = td_settle_size(atom->parts.a), b = td_settle_size(atom->parts.b);
    if (!td_are_identical(a, atom->parts.a) || !td_are_identical(b, atom->parts.b))
      result = td_combine_sizes(atom->parts.kind, a, b);
  }
  atom->is_settling = false;
  return result;
}

td_size td_settle_size(td_size size) {
  td_polynomial *terms = size.terms;
  if (!terms || !terms->symbols->generation) return size;
  if (terms->generation != terms->symbols->generation) {
    // The arithmetic below settles its operands, and they may well be this polynomial.
    terms->generation = terms->symbols->generation;
    terms->settled = (td_size){0, terms};
    td_size total = {0};
    for (size_t i = 0; i < terms->count; i++) {
      td_size product = TD_SIZE(terms->items[i].factor);
      for (int j = 0; j < terms->items[i].degree; j++)
        product = td_size_mul(product, settle_atom(terms->symbols, terms->items[i].atoms[j]));
      total = td_size_add(total, product);
    }
    terms->settled = total;
  }
  return (td_size){td_saturating_add(size.offset, terms->settled.offset), terms->settled.terms};
}

bool td_sizes_are_equal(td_size a, td_size b) {
  return td_are_identical(td_settle_size(a), td_settle_size(b));
}

bool td_size_is_fixed(td_size size) { return !td_settle_size(size).terms; }

int64_t td_size_value(td_size size) {
  assert(td_size_is_fixed(size));
  return td_settle_size(size).offset;
}

int64_t td_size_hint(td_size size) {
  size = td_settle_size(size);
  return size.terms ? td_min64(td_max64(hint_of(size), 1), INT32_MAX) : size.offset;
}

bool td_size_depends_on_data(td_size size) { return td_epoch_of(td_settle_size(size)) > 0; }
