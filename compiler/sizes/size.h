// A size is an extent, or a position or count that follows from extents: a number, or a formula
// over symbols that a run gives values to. Formulas are kept as polynomials in one normal form, so
// that sizes which are computed in different ways are still seen to be equal.
//
// It is a struct so that C's operators do not compile. Each macro takes sizes and integers alike.
#pragma once

#include "base/arena.h"
#include "base/checked.h"
#include "base/tensor.h"

// Zeroed, it is 0.
typedef struct {
  int64_t offset;
  struct td_polynomial *terms; // NULL for a number
} td_size;
typedef TD_LIST(td_size) td_sizes;

static inline td_size td_size_of_number(int64_t number) { return (td_size){number}; }
static inline td_size td_size_itself(td_size size) { return size; }
#define TD_SIZE(x) _Generic((x), td_size : td_size_itself, default : td_size_of_number)(x)

typedef enum {
  TD_SIZE_NUMBER,
  TD_SIZE_SYMBOL,
  TD_SIZE_ADD,
  TD_SIZE_MUL,
  TD_SIZE_DIV, // rounds down, and gives 0 for a divisor of 0
  TD_SIZE_MIN,
  TD_SIZE_MAX,
} td_size_kind;

// Numbers saturate, so that a size that is too large stays so.
td_size td_combine_sizes(td_size_kind kind, td_size a, td_size b);
td_size td_subtract_sizes(td_size a, td_size b);
td_size td_remainder_of_sizes(td_size a, td_size b);
td_size td_divide_sizes_up(td_size a, td_size b);
td_size td_round_size_up(td_size a, td_size step);
#define td_size_add(a, b) td_combine_sizes(TD_SIZE_ADD, TD_SIZE(a), TD_SIZE(b))
#define td_size_mul(a, b) td_combine_sizes(TD_SIZE_MUL, TD_SIZE(a), TD_SIZE(b))
#define td_size_div(a, b) td_combine_sizes(TD_SIZE_DIV, TD_SIZE(a), TD_SIZE(b))
#define td_size_min(a, b) td_combine_sizes(TD_SIZE_MIN, TD_SIZE(a), TD_SIZE(b))
#define td_size_max(a, b) td_combine_sizes(TD_SIZE_MAX, TD_SIZE(a), TD_SIZE(b))
#define td_size_sub(a, b) td_subtract_sizes(TD_SIZE(a), TD_SIZE(b))
#define td_size_mod(a, b) td_remainder_of_sizes(TD_SIZE(a), TD_SIZE(b))
#define td_size_ceil_div(a, b) td_divide_sizes_up(TD_SIZE(a), TD_SIZE(b))
#define td_size_round_up(a, step) td_round_size_up(TD_SIZE(a), TD_SIZE(step))
// Or else 0. A factor of these chooses between sizes in the run.
td_size td_one_if_positive(td_size size);
td_size td_one_if_negative(td_size size);

// What holds in every run. False means "not known", so never conclude the opposite from it.
bool td_sizes_are_equal(td_size a, td_size b);
bool td_sizes_are_ordered(td_size a, td_size b);
#define td_size_is(a, b) td_sizes_are_equal(TD_SIZE(a), TD_SIZE(b))
#define td_size_at_most(a, b) td_sizes_are_ordered(TD_SIZE(a), TD_SIZE(b))
#define td_size_below(a, b) td_sizes_are_ordered(td_size_add(a, 1), TD_SIZE(b))
td_interval td_size_range(td_size size);
td_interval td_combine_ranges(td_size_kind kind, td_interval a, td_interval b);

bool td_size_is_fixed(td_size size);
// Of a size that is fixed.
int64_t td_size_value(td_size size);
// A likely value, for choices that affect only speed. It is at least 1, unless the size is fixed.
int64_t td_size_hint(td_size size);
// Whether it is known only once some kernel has run, and not from the inputs' shapes.
bool td_size_depends_on_data(td_size size);

// The size in terms of what is known by now, which may be more than when it was made. After this,
// equal sizes have equal fields.
td_size td_settle_size(td_size size);

// One level of the formula, as it stands. Sums come apart first, then factors that are numbers.
typedef struct {
  td_size_kind kind;
  td_size a, b; // a number is `a`
  const struct td_symbol *symbol;
} td_size_parts;
td_size_parts td_take_size_apart(td_size size);

// "x[1] * 2 + 1". A long formula is cut short.
typedef struct {
  char text[96];
} td_size_string;
td_size_string td_size_format(td_size size);
