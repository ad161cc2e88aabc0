// The normal form behind td_size, for this folder only.
#pragma once

#include "compiler/sizes/symbols.h"

// A symbol, or an operation that a polynomial cannot express.
typedef struct {
  td_size_parts parts;
  uint32_t id;
  size_t epoch;
  td_interval range;
  int64_t hint;
  bool is_replaced, is_settling;
  td_size replacement;
} td_atom;

enum { TD_MAX_DEGREE = 6, TD_MAX_MONOMIALS = 32 };

typedef struct {
  int64_t factor;
  int degree;
  td_atom *atoms[TD_MAX_DEGREE]; // the newest first
} td_monomial;

typedef struct td_polynomial {
  td_symbols *symbols;
  size_t count;
  const td_monomial *items; // the highest degree first, and none of degree 0
  size_t epoch;
  td_interval guarded_range;
  size_t generation; // in which `settled` was found
  td_size settled;
} td_polynomial;

int64_t td_saturating_add(int64_t a, int64_t b);
int64_t td_saturating_mul(int64_t a, int64_t b);

// None of these settles its operands.
td_size td_monomial_size(td_symbols *symbols, td_monomial monomial);
td_size td_atom_size(td_symbols *symbols, td_atom *atom);
static inline bool td_are_identical(td_size a, td_size b) {
  return a.offset == b.offset && a.terms == b.terms;
}
// False if the result would have too many terms, or too high a degree.
bool td_add_polynomials(td_size a, td_size b, td_size *out);
bool td_multiply_polynomials(td_size a, td_size b, td_size *out);
// False unless `b` divides `a` whatever the symbols are.
bool td_divide_polynomials(td_size a, td_size b, td_size *out);
// The greatest number that divides every factor, the offset apart, and `positive`.
int64_t td_common_factor(td_size size, int64_t positive);

// The atom that is all of the size, its offset apart; or NULL.
td_atom *td_lone_atom(td_size size);
static inline size_t td_epoch_of(td_size size) { return size.terms ? size.terms->epoch : 0; }
static inline td_symbols *td_symbols_of(td_size a, td_size b) {
  return (a.terms ? a.terms : b.terms)->symbols;
}
