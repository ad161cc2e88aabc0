#include "compiler/ops/quantized_rounding.h"

#include <math.h>

#include "base/checked.h"
#include "base/memory.h"
#include "base/text.h"
#include "compiler/te/evaluate.h"

enum {
  MULTIPLIER_BITS = 31,
  HALF_BITS = 32, // of a product
  MAX_SHIFT = 62,
  MAX_COST_TO_KNOW = 1 << 20,
  FLOAT64_FRACTION_BITS = 52,
  FLOAT64_EXPONENT_OF_HALF = 1022,
};

td_rounding td_attr_rounding(const td_op_call *call, td_rounding otherwise) {
  static const char *const names[] = {[TD_ROUND_UPWARD] = "UPWARD",
                                      [TD_ROUND_TONEAREST] = "TONEAREST",
                                      [TD_ROUND_TOEVEN] = "TOEVEN",
                                      [TD_ROUND_TWICE] = "TWICE"};
  const char *name = td_attr_text(call, "rounding", "None");
  for (size_t i = 0; i < TD_COUNT(names); i++)
    if (td_streq(name, names[i])) return (td_rounding)i;
  if (!td_streq(name, "None"))
    td_op_fail(call, "rounding is \"%s\", not UPWARD, TONEAREST, TOEVEN or TWICE", name);
  return otherwise;
}

static td_expr like(td_ir *ir, td_expr x, double value) { return td_number(ir, x->type, value); }

static td_expr shift_right(td_ir *ir, td_expr x, int bits) {
  return td_binary(ir, TD_SHR, x, like(ir, x, bits));
}

// A float64 as multiplier / 2^shift, read from its bits.
static void split_factor(td_ir *ir, td_expr factor, td_expr *multiplier, td_expr *shift) {
  const int dropped = FLOAT64_FRACTION_BITS + 1 - MULTIPLIER_BITS;
  const int64_t leading_one = INT64_C(1) << FLOAT64_FRACTION_BITS;
  td_expr bits = td_bitcast(ir, TD_I64, td_math(ir, "fabs", factor));
  // Where rounding carries out of the fraction, it steps the exponent, as it should.
  bits = td_addi(ir, bits, INT64_C(1) << (dropped - 1));
  td_expr fraction = td_addi(ir, td_and(ir, bits, td_index(ir, leading_one - 1)), leading_one);
  td_expr places = td_sub(ir, td_index(ir, MULTIPLIER_BITS + FLOAT64_EXPONENT_OF_HALF),
                          shift_right(ir, bits, FLOAT64_FRACTION_BITS));
  td_expr size = td_select(ir, td_le(ir, places, td_index(ir, MAX_SHIFT)),
                           shift_right(ir, fraction, dropped), td_index(ir, 0));
  *multiplier = td_select(ir, td_lt(ir, factor, like(ir, factor, 0)), td_muli(ir, size, -1), size);
  *shift = td_min(ir, td_max(ir, places, td_index(ir, 0)), td_index(ir, MAX_SHIFT));
}

td_interval td_known_range(td_te *te) {
  int64_t count = te->is_constant ? td_size_value(td_element_count(te)) : 0;
  if (count < 1 || td_evaluation_cost(te) > MAX_COST_TO_KNOW || count > MAX_COST_TO_KNOW)
    return TD_ANY_INDEX;
  const void *data = te->data;
  if (!data) {
    void *values = TD_NEW_ARRAY(&te->ir->arena, td_scalar, count);
    td_status failure = td_evaluate(te, values);
    td_status_free(failure);
    if (failure) return TD_ANY_INDEX;
    data = values;
  }
  td_interval range = {INT64_MAX, INT64_MIN};
  for (int64_t i = 0; i < count; i++) {
    int64_t value = td_load_scalar(td_type(te), data, i).integer;
    range = (td_interval){td_min64(range.low, value), td_max64(range.high, value)};
  }
  return range;
}

bool td_is_known_to_fit(td_te *te, td_dtype type) {
  td_interval known = td_known_range(te);
  return known.low >= td_lowest_integer(type) && known.high <= td_highest_integer(type);
}

td_fixed_point td_fixed_point_of(const td_te *factor) {
  td_ir *ir = factor->ir;
  td_fixed_point result = {td_compute_over(ir, "multiplier", td_extents(factor)),
                           td_compute_over(ir, "shift", td_extents(factor))};
  td_expr multiplier, shift;
  split_factor(ir, td_at(factor, result.multiplier->axes), &multiplier, &shift);
  td_define(result.multiplier, td_cast(ir, TD_I32, multiplier));
  split_factor(ir, td_at(factor, result.shift->axes), &multiplier, &shift);
  td_define(result.shift, td_cast(ir, TD_I32, shift));
  result.shifts =
      td_known_range(result.multiplier).low >= 0 ? td_known_range(result.shift) : TD_ANY_INDEX;
  return result;
}

td_expr td_rounding_shift(td_ir *ir, td_expr x, td_expr shift, td_rounding rounding) {
  shift = td_cast(ir, x->type, shift);
  td_expr one = like(ir, x, 1), unit = td_binary(ir, TD_SHL, one, shift);
  td_expr below = td_binary(ir, TD_SHR, x, shift), mask = td_addi(ir, unit, -1);
  // The largest remainder that rounds down: just under a half, or the half itself.
  td_expr limit = shift_right(ir, mask, 1);
  if (rounding == TD_ROUND_TONEAREST)
    limit = td_add(ir, limit, td_cast(ir, x->type, td_lt(ir, x, like(ir, x, 0))));
  if (rounding == TD_ROUND_TOEVEN)
    limit = td_sub(ir, td_addi(ir, limit, 1), td_and(ir, below, one));
  return td_add(ir, below, td_cast(ir, x->type, td_lt(ir, limit, td_and(ir, x, mask))));
}

// Cheaper than td_rounding_shift, where there is room to add the half.
static td_expr shift_upward(td_ir *ir, td_expr product, td_expr shift) {
  shift = td_cast(ir, TD_I64, shift);
  td_expr half = shift_right(ir, td_binary(ir, TD_SHL, td_index(ir, 1), shift), 1);
  return td_binary(ir, TD_SHR, td_add(ir, product, half), shift);
}

td_expr td_fixed_point_multiply(td_ir *ir, td_expr x, td_expr multiplier, td_expr shift,
                                td_rounding rounding) {
  td_expr product = td_mul(ir, td_cast(ir, TD_I64, x), td_cast(ir, TD_I64, multiplier));
  if (rounding == TD_ROUND_UPWARD) return shift_upward(ir, product, shift);
  if (rounding != TD_ROUND_TWICE) return td_rounding_shift(ir, product, shift, rounding);
  td_expr first = td_min(ir, shift, like(ir, shift, MULTIPLIER_BITS));
  td_expr high_half = td_cast(ir, TD_I32, shift_upward(ir, product, first));
  return td_rounding_shift(ir, high_half, td_sub(ir, shift, first), TD_ROUND_TONEAREST);
}

// Every rule but TD_ROUND_TOEVEN is (product + nudge + half) >> shift, where the nudge is `always`,
// less `if_negative` for a negative x.
static td_expr nudged_product(td_ir *ir, td_expr x, td_expr multiplier, int64_t always,
                              int64_t if_negative) {
  td_expr product = td_mul(ir, td_cast(ir, TD_I64, x), td_cast(ir, TD_I64, multiplier));
  if (!if_negative) return td_addi(ir, product, always);
  td_expr sign = td_bitcast(ir, TD_U32, shift_right(ir, x, HALF_BITS - 1));
  td_expr less = td_and(ir, sign, like(ir, sign, (double)if_negative));
  return td_sub(ir, td_addi(ir, product, always), td_cast(ir, TD_I64, less));
}

static td_expr at(const td_te *te, const td_te *place) {
  return td_at_broadcast(te, td_rank(place), place->axes);
}

// What is left of the rounding and the shift for the product's high half.
static td_expr finish_in_high_half(const td_te *shift, const td_te *place, td_expr high) {
  td_ir *ir = shift->ir;
  td_te *rest = td_compute_over(ir, "rest", td_extents(shift)),
        *half = td_compute_over(ir, "half", td_extents(shift));
  td_define(rest, td_addi(ir, td_at(shift, rest->axes), -HALF_BITS));
  td_define(half,
            td_binary(ir, TD_SHL, like(ir, high, 1), td_addi(ir, td_at(rest, half->axes), -1)));
  return td_binary(ir, TD_SHR, td_add(ir, high, at(half, place)), at(rest, place));
}

td_expr td_apply_fixed_point(const td_fixed_point *factor, const td_te *place, td_expr x,
                             td_rounding rounding, bool only_positive) {
  td_ir *ir = place->ir;
  td_expr multiplier = at(factor->multiplier, place);
  int64_t least = factor->shifts.low;
  bool is_uniform = least == factor->shifts.high && least >= MULTIPLIER_BITS;
  if (rounding == TD_ROUND_TOEVEN || (least <= HALF_BITS && !is_uniform))
    return td_fixed_point_multiply(ir, x, multiplier, at(factor->shift, place), rounding);
  bool rounds_twice = rounding == TD_ROUND_TWICE && least > MULTIPLIER_BITS;
  int64_t always = rounds_twice ? INT64_C(1) << (MULTIPLIER_BITS - 1) : 0,
          if_negative = only_positive  ? 0
                        : rounds_twice ? 2 * always
                                       : rounding == TD_ROUND_TONEAREST;
  if (least <= HALF_BITS) always += INT64_C(1) << (least - 1);
  td_expr sum = nudged_product(ir, x, multiplier, always, if_negative);
  td_expr high = td_cast(ir, TD_I32, shift_right(ir, sum, (int)td_min64(least, HALF_BITS)));
  return least <= HALF_BITS ? high : finish_in_high_half(factor->shift, place, high);
}

// The multiplier's bits above the shift make a whole number, and those below it a product that
// still fits, so nothing needs 64 bits.
td_expr td_apply_fixed_point_to_byte(const td_fixed_point *factor, const td_te *place, td_expr x,
                                     int headroom, td_rounding rounding) {
  enum { MOST_PLACES = 22 };
  td_ir *ir = place->ir;
  bool rounds_up = rounding == TD_ROUND_UPWARD ||
                   (rounding == TD_ROUND_TWICE && factor->shifts.high <= MULTIPLIER_BITS);
  if (!rounds_up || factor->shifts.low < MULTIPLIER_BITS || factor->shifts.low <= headroom ||
      factor->shifts.high > headroom + MOST_PLACES)
    return NULL;
  td_dims shape = td_extents(factor->shift);
  td_te *places = td_compute_over(ir, "places", shape),
        *whole = td_compute_over(ir, "whole", shape), *part = td_compute_over(ir, "part", shape),
        *half = td_compute_over(ir, "half", shape);
  td_define(places, td_addi(ir, at(factor->shift, places), -headroom));
  td_define(whole, td_binary(ir, TD_SHR, at(factor->multiplier, whole), at(places, whole)));
  td_define(part, td_sub(ir, at(factor->multiplier, part),
                         td_binary(ir, TD_SHL, at(whole, part), at(places, part))));
  td_expr result = td_mul(ir, x, at(whole, place));
  if (!td_known_range(part).high) return result;
  td_define(half, td_binary(ir, TD_SHL, like(ir, x, 1), td_addi(ir, at(places, half), -1)));
  td_expr rest = td_add(ir, td_mul(ir, x, at(part, place)), at(half, place));
  return td_add(ir, result, td_binary(ir, TD_SHR, rest, at(places, place)));
}

// Past 2^23, adding rounds to even, and the last bits of a float32 are its integer part.
td_expr td_int32_beyond_offset(td_ir *ir, td_expr sum) {
  td_expr offset = like(ir, sum, TD_SMALL_REAL_OFFSET);
  return td_sub(ir, td_bitcast(ir, TD_I32, sum), td_bitcast(ir, TD_I32, offset));
}

td_expr td_small_real_to_int32(td_ir *ir, td_expr x) {
  return td_int32_beyond_offset(ir, td_add(ir, x, like(ir, x, TD_SMALL_REAL_OFFSET)));
}

td_expr td_round_real(td_ir *ir, td_expr x, td_rounding rounding, td_dtype goal) {
  td_dtype type = goal.bits < 32 ? TD_I32 : TD_I64;
  if (x->type.bits < 32) x = td_cast(ir, TD_F32, x);
  bool is_small = goal.bits < 32 && x->type.bits == 32;
  double bound = is_small ? TD_SMALL_REAL_LIMIT : ldexp(1, type.bits - 2);
  x = td_min(ir, td_max(ir, x, like(ir, x, -bound)), like(ir, x, bound));
  if (rounding == TD_ROUND_UPWARD) x = td_math(ir, "floor", td_add(ir, x, like(ir, x, 0.5)));
  else if (rounding != TD_ROUND_TOEVEN) x = td_math(ir, "round", x);
  else if (!is_small) x = td_math(ir, "nearbyint", x);
  if (!is_small) return td_cast(ir, type, x);
  return td_small_real_to_int32(ir, td_select(ir, td_eq(ir, x, x), x, like(ir, x, 0)));
}

td_expr td_saturate(td_ir *ir, td_dtype type, td_expr x) {
  if (type.bits >= x->type.bits) return td_cast(ir, type, x);
  td_expr raised = td_max(ir, x, td_cast(ir, x->type, td_lowest(ir, type)));
  return td_cast(ir, type, td_min(ir, raised, td_cast(ir, x->type, td_highest(ir, type))));
}
