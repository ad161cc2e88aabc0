// Which values a size can take. The ends of int64 stand for "no bound".
#include "compiler/sizes/polynomial.h"

// Each level tries two operands of a minimum or maximum.
enum { MAX_ATOMS_OPENED = 4 };

static td_interval point(int64_t value) { return (td_interval){value, value}; }

static td_interval corners(int64_t (*apply)(int64_t, int64_t), td_interval a, td_interval b) {
  td_interval all = {INT64_MAX, INT64_MIN};
  for (int i = 0; i < 4; i++) {
    int64_t corner = apply(i & 1 ? a.low : a.high, i & 2 ? b.low : b.high);
    all = (td_interval){td_min64(all.low, corner), td_max64(all.high, corner)};
  }
  return all;
}

static bool is_endless(int64_t bound) { return bound <= -INT64_MAX || bound == INT64_MAX; }

static int64_t divide_bounds(int64_t a, int64_t b) {
  return is_endless(a) && b ? a : td_floor_div(a, b);
}

td_interval td_combine_ranges(td_size_kind kind, td_interval a, td_interval b) {
  switch (kind) {
  case TD_SIZE_ADD:
    return (td_interval){
        a.low <= -INT64_MAX || b.low <= -INT64_MAX ? INT64_MIN : td_saturating_add(a.low, b.low),
        a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : td_saturating_add(a.high, b.high)};
  case TD_SIZE_MUL: return corners(td_saturating_mul, a, b);
  case TD_SIZE_MIN: return corners(td_min64, a, b);
  case TD_SIZE_MAX: return corners(td_max64, a, b);
  default:
    if (b.low < 0) return (td_interval){INT64_MIN, INT64_MAX};
    return b.low ? corners(divide_bounds, a, b)
                 : (td_interval){td_min64(a.low, 0), td_max64(a.high, 0)};
  }
}

td_interval td_size_range(td_size size) {
  size = td_settle_size(size);
  if (!size.terms) return point(size.offset);
  td_interval total = point(0), guarded = size.terms->guarded_range;
  for (size_t i = 0; i < size.terms->count; i++) {
    const td_monomial *term = &size.terms->items[i];
    td_interval product = point(term->factor);
    for (int j = 0; j < term->degree; j++)
      product = td_combine_ranges(TD_SIZE_MUL, product, term->atoms[j]->range);
    total = td_combine_ranges(TD_SIZE_ADD, total, product);
  }
  total = (td_interval){td_max64(total.low, guarded.low), td_min64(total.high, guarded.high)};
  return td_combine_ranges(TD_SIZE_ADD, total, point(size.offset));
}

static bool is_never_negative(td_size size, int budget);

// Whether `rest` plus `term` is never negative, by what the term's atom is made of.
static bool holds_when_opened(td_size rest, const td_monomial *term, int budget) {
  td_size_parts parts = term->atoms[0]->parts;
  if (parts.kind == TD_SIZE_DIV) {
    // A quotient lies between (a - b + 1) / b and a / b, and a whole number above -1 is at least 0.
    td_size slack = td_size_sub(parts.b, 1),
            dividend = term->factor > 0 ? td_size_sub(parts.a, slack) : parts.a,
            scaled = td_size_add(td_size_mul(rest, parts.b), td_size_mul(dividend, term->factor));
    return is_never_negative(td_size_add(scaled, slack), budget);
  }
  bool one_suffices = (parts.kind == TD_SIZE_MAX) == (term->factor > 0),
       first = is_never_negative(td_size_add(rest, td_size_mul(parts.a, term->factor)), budget);
  if (first == one_suffices) return first;
  return is_never_negative(td_size_add(rest, td_size_mul(parts.b, term->factor)), budget);
}

static bool is_never_negative(td_size size, int budget) {
  td_interval range = td_size_range(size);
  if (range.low >= 0 || range.high < 0 || !budget) return range.low >= 0;
  for (size_t i = 0; i < size.terms->count; i++) {
    const td_monomial *term = &size.terms->items[i];
    const td_size_parts *parts = &term->atoms[0]->parts;
    bool can_open = parts->kind >= TD_SIZE_MIN || (parts->kind == TD_SIZE_DIV && !parts->b.terms);
    if (term->degree == 1 && can_open)
      return holds_when_opened(td_size_sub(size, td_monomial_size(size.terms->symbols, *term)),
                               term, budget - 1);
  }
  return false;
}

bool td_sizes_are_ordered(td_size a, td_size b) {
  td_interval left = td_size_range(a), right = td_size_range(b);
  if (td_size_is_fixed(a) && td_size_is_fixed(b)) return left.low <= right.low;
  if (left.high <= right.low) return true;
  return left.low <= right.high && is_never_negative(td_size_sub(b, a), MAX_ATOMS_OPENED);
}
