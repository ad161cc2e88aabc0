#include "compiler/sizes/polynomial.h"

#include <string.h>

// A polynomial under construction. Its offset is a monomial of degree 0, and so the last.
typedef struct {
  size_t count;
  td_monomial items[TD_MAX_MONOMIALS];
} sum;

int64_t td_saturating_add(int64_t a, int64_t b) {
  int64_t result;
  return td_checked_add(a, b, &result) ? result : a < 0 ? INT64_MIN : INT64_MAX;
}

int64_t td_saturating_mul(int64_t a, int64_t b) {
  int64_t result;
  return td_checked_mul(a, b, &result) ? result : (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

// Positive if `a` comes first. Multiplying both by the same atoms keeps their order.
static int64_t compare(const td_monomial *a, const td_monomial *b) {
  for (int i = 0; a->degree == b->degree && i < a->degree; i++)
    if (a->atoms[i] != b->atoms[i]) return (int64_t)a->atoms[i]->id - b->atoms[i]->id;
  return a->degree - b->degree;
}

static bool add_monomial(sum *self, td_monomial added) {
  size_t at = 0;
  while (at < self->count && compare(&self->items[at], &added) > 0) at++;
  td_monomial *here = &self->items[at];
  size_t after = self->count - at;
  if (after && !compare(here, &added)) {
    if ((here->factor = td_saturating_add(here->factor, added.factor))) return true;
    memmove(here, here + 1, (after - 1) * sizeof added);
    self->count--;
  } else if (added.factor) {
    if (self->count == TD_MAX_MONOMIALS) return false;
    memmove(here + 1, here, after * sizeof added);
    *here = added;
    self->count++;
  }
  return true;
}

static size_t count_of(td_size size) { return (size.terms ? size.terms->count : 0) + 1; }

static td_monomial monomial_at(td_size size, size_t index) {
  return index + 1 < count_of(size) ? size.terms->items[index] : (td_monomial){size.offset};
}

static bool multiply_monomials(const td_monomial *a, const td_monomial *b, td_monomial *out) {
  *out = (td_monomial){td_saturating_mul(a->factor, b->factor), a->degree + b->degree};
  if (out->degree > TD_MAX_DEGREE) return false;
  for (int i = 0, j = 0; i + j < out->degree;) {
    td_atom **next = &out->atoms[i + j];
    bool is_from_a = j == b->degree || (i < a->degree && a->atoms[i]->id > b->atoms[j]->id);
    *next = is_from_a ? a->atoms[i++] : b->atoms[j++];
  }
  return true;
}

static bool divide_monomials(const td_monomial *a, const td_monomial *b, td_monomial *out) {
  *out = (td_monomial){td_floor_div(a->factor, b->factor)};
  int cancelled = 0;
  for (int i = 0; i < a->degree; i++)
    if (cancelled < b->degree && a->atoms[i] == b->atoms[cancelled]) cancelled++;
    else out->atoms[out->degree++] = a->atoms[i];
  return cancelled == b->degree && out->factor && !td_floor_mod(a->factor, b->factor);
}

static bool add_multiple(sum *self, td_size size, td_monomial multiplier) {
  for (size_t i = 0; i < count_of(size); i++) {
    td_monomial next = monomial_at(size, i), product;
    if (!multiply_monomials(&next, &multiplier, &product) || !add_monomial(self, product))
      return false;
  }
  return true;
}

static bool same_polynomial(const void *left, const void *right) {
  const td_polynomial *a = left, *b = right;
  bool same = a->count == b->count;
  for (size_t i = 0; same && i < a->count; i++)
    same = a->items[i].factor == b->items[i].factor && !compare(&a->items[i], &b->items[i]);
  return same;
}

static td_size intern(td_symbols *symbols, const td_monomial *items, size_t count) {
  int64_t offset = count && !items[count - 1].degree ? items[--count].factor : 0;
  if (!count) return TD_SIZE(offset);
  td_polynomial wanted = {symbols, count, items, .guarded_range = {INT64_MIN, INT64_MAX}};
  uint64_t hash = 0;
  for (size_t i = 0; i < count; i++) {
    hash = td_hash_mix(hash, (uint64_t)items[i].factor);
    for (int j = 0; j < items[i].degree; j++) {
      hash = td_hash_mix(hash, items[i].atoms[j]->id);
      if (items[i].atoms[j]->epoch > wanted.epoch) wanted.epoch = items[i].atoms[j]->epoch;
    }
  }
  td_polynomial *known = td_map_get_hashed(&symbols->polynomials, hash, &wanted, same_polynomial);
  if (known) return (td_size){offset, known};
  wanted.items = td_arena_copy(symbols->arena, items, count * sizeof *items);
  known = td_arena_copy(symbols->arena, &wanted, sizeof wanted);
  td_map_put_hashed(symbols->arena, &symbols->polynomials, hash, known, same_polynomial, known);
  return (td_size){offset, known};
}

td_size td_monomial_size(td_symbols *symbols, td_monomial monomial) {
  return intern(symbols, &monomial, monomial.factor != 0);
}

td_size td_atom_size(td_symbols *symbols, td_atom *atom) {
  return td_monomial_size(symbols, (td_monomial){1, 1, {atom}});
}

bool td_add_polynomials(td_size a, td_size b, td_size *out) {
  sum total = {0};
  if (!add_multiple(&total, a, (td_monomial){1}) || !add_multiple(&total, b, (td_monomial){1}))
    return false;
  *out = intern(td_symbols_of(a, b), total.items, total.count);
  return true;
}

bool td_multiply_polynomials(td_size a, td_size b, td_size *out) {
  sum total = {0};
  for (size_t i = 0; i < count_of(b); i++)
    if (!add_multiple(&total, a, monomial_at(b, i))) return false;
  *out = intern(td_symbols_of(a, b), total.items, total.count);
  return true;
}

// Long division: each step cancels the first monomial that is left.
bool td_divide_polynomials(td_size a, td_size b, td_size *out) {
  sum left = {0}, quotient = {0};
  td_monomial first = monomial_at(b, 0), step;
  if (!add_multiple(&left, a, (td_monomial){1})) return false;
  for (int steps = 0; left.count; steps++) {
    if (steps == TD_MAX_MONOMIALS || !divide_monomials(&left.items[0], &first, &step) ||
        !add_monomial(&quotient, step))
      return false;
    step.factor = td_saturating_mul(step.factor, -1);
    if (!add_multiple(&left, b, step)) return false;
  }
  *out = intern(td_symbols_of(a, b), quotient.items, quotient.count);
  return true;
}

int64_t td_common_factor(td_size size, int64_t positive) {
  for (size_t i = 0; i + 1 < count_of(size); i++)
    positive = td_gcd(size.terms->items[i].factor, positive);
  return positive;
}

td_atom *td_lone_atom(td_size size) {
  td_monomial first = monomial_at(size, 0);
  return count_of(size) == 2 && first.factor == 1 && first.degree == 1 ? first.atoms[0] : NULL;
}

td_size_parts td_take_size_apart(td_size size) {
  const td_polynomial *terms = size.terms;
  if (!terms) return (td_size_parts){TD_SIZE_NUMBER, size};
  if (size.offset)
    return (td_size_parts){TD_SIZE_ADD, (td_size){0, size.terms}, TD_SIZE(size.offset)};
  td_symbols *symbols = terms->symbols;
  td_monomial last = terms->items[terms->count - 1];
  if (terms->count > 1)
    return (td_size_parts){TD_SIZE_ADD, intern(symbols, terms->items, terms->count - 1),
                           td_monomial_size(symbols, last)};
  if (td_lone_atom(size)) return last.atoms[0]->parts;
  td_size factor = TD_SIZE(last.factor);
  if (last.factor == 1) factor = td_atom_size(symbols, last.atoms[--last.degree]);
  last.factor = 1;
  return (td_size_parts){TD_SIZE_MUL, td_monomial_size(symbols, last), factor};
}
