// Writes the operations that SPIR-V lacks, or defines otherwise, in terms of those that it has.
//   before: a / b, of int32 that cannot be negative
//   after:  int32(uint32(a) / uint32(b))
#include <math.h>

#include "base/text.h"
#include "compiler/codegen/spirv/emitter.h"
#include "compiler/loops/gpu/math.h"

static td_expr like(td_ir *ir, td_expr e, double value) { return td_number(ir, e->type, value); }
static td_expr is_negative(td_ir *ir, td_expr e) { return td_lt(ir, e, like(ir, e, 0)); }

static td_expr shift(td_ir *ir, td_expr_kind kind, td_expr e, int count) {
  return td_binary(ir, kind, e, like(ir, e, count));
}

static td_expr negated_if(td_ir *ir, td_expr condition, td_expr e) {
  return td_select(ir, condition, td_sub(ir, like(ir, e, 0), e), e);
}

static td_dtype unsigned_for(td_dtype type) { return type.bits == 64 ? TD_U64 : TD_U32; }

static td_expr magnitude(td_ir *ir, td_expr e) {
  td_expr bits = td_cast(ir, unsigned_for(e->type), e);
  return td_is_signed(e->type) ? negated_if(ir, is_negative(ir, e), bits) : bits;
}

static td_expr signed_division(td_spv_emitter *self, td_expr e) {
  td_ir *ir = self->ir;
  td_expr a = e->args[0], b = e->args[1];
  td_interval divisors = td_spv_range(self, b);
  int64_t least = divisors.low;
  if (least > 0 && least == divisors.high && !(least & (least - 1)))
    return e->kind == TD_DIV ? shift(ir, TD_SHR, a, __builtin_ctzll((uint64_t)least))
                             : td_and(ir, a, td_const(ir, a->type, (td_scalar){least - 1}));
  td_dtype plain = unsigned_for(e->type);
  if (least >= 0 && td_spv_range(self, a).low >= 0)
    return td_cast(ir, e->type,
                   td_binary(ir, e->kind, td_cast(ir, plain, a), td_cast(ir, plain, b)));
  td_expr has_divisor = td_ne(ir, b, like(ir, b, 0));
  if (e->kind == TD_MOD)
    return td_select(ir, has_divisor, td_sub(ir, a, td_mul(ir, td_div(ir, a, b), b)), b);
  td_expr quotient = td_div(ir, magnitude(ir, a), magnitude(ir, b)),
          is_inexact = td_ne(ir, td_mul(ir, quotient, magnitude(ir, b)), magnitude(ir, a)),
          is_below = td_and(ir, has_divisor, td_ne(ir, is_negative(ir, a), is_negative(ir, b)));
  quotient = td_add(ir, quotient, td_cast(ir, plain, td_and(ir, is_below, is_inexact)));
  return td_cast(ir, e->type, negated_if(ir, is_below, quotient));
}

static td_expr extremum(td_ir *ir, td_expr e) {
  td_expr a = e->args[0], b = e->args[1];
  return td_select(ir, e->kind == TD_MAX ? td_lt(ir, a, b) : td_lt(ir, b, a), b, a);
}

static td_expr integer_operation(td_spv_emitter *self, td_expr e) {
  td_ir *ir = self->ir;
  td_expr a = e->args[0], b = e->args[1];
  bool divides = e->kind == TD_DIV || e->kind == TD_MOD,
       is_extremum = e->kind >= TD_MIN && e->kind <= TD_TAIL;
  if (!divides && !is_extremum && !td_is_comparison(e->kind) && !td_is_bool(a->type)) return NULL;
  if (td_is_bool(a->type) && (e->kind == TD_SHL || e->kind == TD_SHR)) return a;
  bool needs_number = td_is_bool(a->type) && !(e->kind >= TD_AND && e->kind <= TD_XOR) &&
                      e->kind != TD_EQ && e->kind != TD_NE;
  if (needs_number ||
      (td_spv_is_wide(a->type) && td_spv_fits_word(self, a) && td_spv_fits_word(self, b)))
    return td_cast(ir, e->type,
                   td_binary(ir, e->kind, td_cast(ir, TD_I32, a), td_cast(ir, TD_I32, b)));
  if (divides && td_is_signed(a->type)) return signed_division(self, e);
  return is_extremum && td_spv_is_wide(a->type) ? extremum(ir, e) : NULL;
}

// The bits that are dropped leave a mark in the last one that is kept, so it is rounded only once.
static td_expr wide_to_float32(td_ir *ir, td_expr size, td_expr high) {
  enum { FRACTION_BITS = 23, BIAS = 127 };
  td_expr exponent =
      shift(ir, TD_SHR, td_bitcast(ir, TD_U32, td_cast(ir, TD_F32, high)), FRACTION_BITS);
  exponent = td_addi(ir, td_max(ir, exponent, like(ir, high, BIAS - 1)), 1);
  td_expr count = td_cast(ir, TD_U64, td_addi(ir, exponent, -BIAS)),
          kept = td_binary(ir, TD_SHR, size, count),
          mark = td_ne(ir, td_binary(ir, TD_SHL, kept, count), size);
  kept = td_or(ir, td_cast(ir, TD_U32, kept), td_cast(ir, TD_U32, mark));
  return td_mul(ir, td_cast(ir, TD_F32, kept),
                td_bitcast(ir, TD_F32, shift(ir, TD_SHL, exponent, FRACTION_BITS)));
}

static td_expr wide_to_float(td_spv_emitter *self, td_dtype to, td_expr x) {
  td_ir *ir = self->ir;
  if (td_spv_fits_word(self, x)) return td_cast(ir, to, td_cast(ir, TD_I32, x));
  td_expr size = magnitude(ir, x), high = td_cast(ir, TD_U32, shift(ir, TD_SHR, size, 32));
  td_expr result = to.bits == 32
                       ? wide_to_float32(ir, size, high)
                       : td_add(ir, td_mul(ir, td_cast(ir, to, high), td_number(ir, to, 0x1p32)),
                                td_cast(ir, to, td_cast(ir, TD_U32, size)));
  return td_is_signed(x->type) ? negated_if(ir, is_negative(ir, x), result) : result;
}

static td_expr float_to_wide(td_ir *ir, td_dtype to, td_expr x) {
  td_expr size = td_is_signed(to) ? td_math(ir, "fabs", x) : x,
          high = td_cast(ir, TD_U32, td_mul(ir, size, like(ir, x, 0x1p-32))),
          low = td_sub(ir, size, td_mul(ir, td_cast(ir, x->type, high), like(ir, x, 0x1p32))),
          bits = td_or(ir, shift(ir, TD_SHL, td_cast(ir, to, high), 32),
                       td_cast(ir, to, td_cast(ir, TD_U32, low))),
          limit = td_highest(ir, to);
  if (td_is_signed(to)) {
    bits = negated_if(ir, is_negative(ir, x), bits);
    limit = td_select(ir, is_negative(ir, x), td_lowest(ir, to), limit);
  }
  return td_select(ir, td_le(ir, like(ir, x, td_is_signed(to) ? 0x1p63 : 0x1p64), size), limit,
                   bits);
}

static td_expr cast(td_spv_emitter *self, td_dtype to, td_expr x) {
  td_ir *ir = self->ir;
  td_dtype from = x->type;
  if (td_is_bool(to)) return td_ne(ir, x, like(ir, x, 0));
  if (td_is_bool(from)) return td_select(ir, x, td_number(ir, to, 1), td_number(ir, to, 0));
  td_dtype other = td_spv_is_half(to) ? from : to;
  if ((td_spv_is_half(to) || td_spv_is_half(from)) && !(td_is_float(other) && other.bits == 32))
    return td_cast(ir, to, td_cast(ir, TD_F32, x));
  if (td_is_float(to) && td_spv_is_wide(from)) return wide_to_float(self, to, x);
  return td_spv_is_wide(to) && td_is_float(from) ? float_to_wide(ir, to, x) : NULL;
}

// SPIR-V's own conversions may round either way.
td_expr td_spv_round_to_half(td_ir *ir, td_expr x) {
  enum { DROPPED_BITS = 13 };
  td_expr bits = td_bitcast(ir, TD_U32, x), size = td_math(ir, "fabs", x),
          is_odd = td_and(ir, shift(ir, TD_SHR, bits, DROPPED_BITS), like(ir, bits, 1));
  bits = td_add(ir, td_addi(ir, bits, (1 << (DROPPED_BITS - 1)) - 1), is_odd);
  bits = shift(ir, TD_SHL, shift(ir, TD_SHR, bits, DROPPED_BITS), DROPPED_BITS);
  td_expr steps = td_math(ir, "nearbyint", td_mul(ir, x, like(ir, x, 0x1p24))),
          finite = td_select(ir, td_lt(ir, size, like(ir, x, 0x1p-14)),
                             td_mul(ir, steps, like(ir, x, 0x1p-24)), td_bitcast(ir, TD_F32, bits));
  return td_select(ir, td_lt(ir, size, like(ir, x, 65520)), finite,
                   td_mul(ir, x, like(ir, x, INFINITY)));
}

static td_expr in_float32(td_ir *ir, td_expr e) {
  td_expr args[2];
  for (int i = 0; i < e->count; i++) args[i] = td_cast(ir, TD_F32, e->args[i]);
  return td_cast(ir, e->type, td_with_args(ir, e, args));
}

static td_expr round_away_from_zero(td_ir *ir, td_expr x) {
  td_expr whole = td_math(ir, "trunc", x), rest = td_math(ir, "fabs", td_sub(ir, x, whole)),
          step = td_select(ir, is_negative(ir, x), like(ir, x, -1), like(ir, x, 1));
  return td_select(ir, td_le(ir, like(ir, x, 0.5), rest), td_add(ir, whole, step), whole);
}

td_expr td_spv_expand(td_spv_emitter *self, td_expr e) {
  td_ir *ir = self->ir;
  td_dtype type = e->args[0]->type;
  if (e->kind == TD_CAST) return cast(self, e->type, e->args[0]);
  if (!td_is_float(type)) return integer_operation(self, e);
  if (td_is_comparison(e->kind)) return NULL;
  if (e->kind == TD_MIN || e->kind == TD_MAX) return extremum(ir, e);
  if (td_spv_is_half(type))
    return self->features.computes_half && e->kind <= TD_MUL ? NULL : in_float32(ir, e);
  if (e->kind == TD_MATH && td_streq(e->function->name, "round"))
    return round_away_from_zero(ir, e->args[0]);
  return td_write_out_math(ir, e);
}
