// The arithmetic that takes a number from one scale to another. Runtimes differ in how they round,
// by enough to move a model's outputs several steps, so the rule is part of the model.
#pragma once

#include "compiler/ops/op.h"

typedef enum {
  TD_ROUND_UPWARD,    // halves go up
  TD_ROUND_TONEAREST, // halves go away from zero
  TD_ROUND_TOEVEN,
  // LiteRT's rule: upward to the high half of the product, then to nearest in the shift after it.
  TD_ROUND_TWICE,
} td_rounding;

// The "rounding" attribute.
td_rounding td_attr_rounding(const td_op_call *call, td_rounding otherwise);

// A real factor as multiplier / 2^shift, with a 31-bit multiplier. Both are int32 tensors of their
// own, so with constant scales they are computed ahead of time and reach a kernel as data.
typedef struct {
  td_te *multiplier, *shift;
  td_interval shifts; // what is known of them; nothing if a multiplier may be negative
} td_fixed_point;

// The least and the greatest element of a small integer constant, and otherwise TD_ANY_INDEX.
td_interval td_known_range(td_te *te);
bool td_is_known_to_fit(td_te *te, td_dtype type);

// `factor` is float64.
td_fixed_point td_fixed_point_of(const td_te *factor);
// An int32 times a fixed-point number. The result is int64, or int32 for TD_ROUND_TWICE.
td_expr td_fixed_point_multiply(td_ir *ir, td_expr x, td_expr multiplier, td_expr shift,
                                td_rounding rounding);
// The same for the element of `place`, in fewer steps and in int32 where the shifts allow. With
// `only_positive`, a negative result may be off by one.
td_expr td_apply_fixed_point(const td_fixed_point *factor, const td_te *place, td_expr x,
                             td_rounding rounding, bool only_positive);
// The same for x * 2^headroom, where x is a difference of bytes. NULL where it has no short cut.
td_expr td_apply_fixed_point_to_byte(const td_fixed_point *factor, const td_te *place, td_expr x,
                                     int headroom, td_rounding rounding);
// x / 2^shift, for a shift below the width of x.
td_expr td_rounding_shift(td_ir *ir, td_expr x, td_expr shift, td_rounding rounding);
// The nearest integer to a float32 within the limit. Unlike a cast, it is two vector instructions.
enum { TD_SMALL_REAL_LIMIT = 1 << 22, TD_SMALL_REAL_OFFSET = 3 * TD_SMALL_REAL_LIMIT };
td_expr td_small_real_to_int32(td_ir *ir, td_expr x);
// The same for a float32 to which the caller has added the offset.
td_expr td_int32_beyond_offset(td_ir *ir, td_expr sum);
// A real as an integer that is wide enough to take a zero point and then saturate to `goal`.
td_expr td_round_real(td_ir *ir, td_expr x, td_rounding rounding, td_dtype goal);
// An integer clamped to a narrower type.
td_expr td_saturate(td_ir *ir, td_dtype type, td_expr x);
