// Each is within a few units of the last place, given exact division. Only pow loses more, in
// proportion to the logarithm of its result.
#include "compiler/loops/gpu/math.h"

#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/loops/approximate.h"

enum { FRACTION_BITS = 23, BIAS = 127 };

#define REAL(value) td_number(ir, TD_F32, value)
#define CALL(name, x) td_math(ir, #name, x)

static td_expr plus(td_ir *ir, td_expr x, double value) { return td_add(ir, x, REAL(value)); }
static td_expr times(td_ir *ir, td_expr x, double value) { return td_mul(ir, x, REAL(value)); }
static td_expr is_below(td_ir *ir, td_expr x, double value) { return td_lt(ir, x, REAL(value)); }

static td_expr shift(td_ir *ir, td_expr_kind kind, td_expr bits, int count) {
  return td_binary(ir, kind, bits, td_number(ir, bits->type, count));
}

static td_expr has_bit(td_ir *ir, td_expr bits, int64_t bit) {
  return td_cast(ir, TD_BOOL, td_and(ir, bits, td_number(ir, bits->type, (double)bit)));
}

// Negated if `x` is negative.
static td_expr signed_by(td_ir *ir, td_expr value, td_expr x) {
  td_expr sign = td_and(ir, td_bitcast(ir, TD_U32, x), td_number(ir, TD_U32, 0x1p31));
  return td_bitcast(ir, TD_F32, td_binary(ir, TD_XOR, td_bitcast(ir, TD_U32, value), sign));
}

// The sum of (sign * x^2)^k / (2k + 1), times x: atanh for a sign of 1, and atan for -1.
static td_expr odd_series(td_ir *ir, td_expr x, double sign, int last_power) {
  td_expr square = times(ir, td_mul(ir, x, x), sign), sum = REAL(1.0 / last_power);
  for (int power = last_power - 2; power >= 1; power -= 2)
    sum = plus(ir, td_mul(ir, sum, square), 1.0 / power);
  return td_mul(ir, x, sum);
}

// x = 2^n * m, with m between sqrt(1/2) and sqrt(2), and log(m) = 2 * atanh((m - 1) / (m + 1)).
static td_expr logarithm(td_ir *ir, td_expr x) {
  enum { ROOT_OF_HALF = 0x3f3504f3 };
  td_expr is_tiny = is_below(ir, x, 0x1p-126);
  td_expr bits = td_bitcast(ir, TD_I32, td_select(ir, is_tiny, times(ir, x, 0x1p24), x));
  td_expr exponent = shift(ir, TD_SHR, td_addi(ir, bits, -ROOT_OF_HALF), FRACTION_BITS);
  td_expr m = td_bitcast(ir, TD_F32, td_sub(ir, bits, td_muli(ir, exponent, 1 << FRACTION_BITS)));
  td_expr excess = plus(ir, m, -1), n = td_cast(ir, TD_F32, exponent);
  n = td_select(ir, is_tiny, plus(ir, n, -24), n);
  td_expr result = times(ir, odd_series(ir, td_div(ir, excess, plus(ir, excess, 2)), 1, 9), 2);
  result = td_select(ir, is_below(ir, x, INFINITY), td_add(ir, result, times(ir, n, M_LN2)), x);
  td_expr outside = td_select(ir, td_eq(ir, x, REAL(0)), REAL(-INFINITY), REAL(NAN));
  return td_select(ir, td_le(ir, x, REAL(0)), outside, result);
}

static td_expr log_of_one_plus(td_ir *ir, td_expr x) {
  td_expr near = times(ir, odd_series(ir, td_div(ir, x, plus(ir, x, 2)), 1, 15), 2);
  return td_select(ir, is_below(ir, CALL(fabs, x), 0.5), near, CALL(log, plus(ir, x, 1)));
}

static td_expr exp_minus_one(td_ir *ir, td_expr x) {
  td_expr sum = REAL(1);
  for (int n = 9; n >= 2; n--) sum = plus(ir, td_mul(ir, sum, times(ir, x, 1.0 / n)), 1);
  return td_select(ir, is_below(ir, CALL(fabs, x), 0.5), td_mul(ir, x, sum),
                   plus(ir, CALL(exp, x), -1));
}

// exp(|x|) / 2, which is finite for a little longer than exp is.
static td_expr half_exp(td_ir *ir, td_expr x) {
  td_expr root = CALL(exp, times(ir, CALL(fabs, x), 0.5));
  return td_mul(ir, times(ir, root, 0.5), root);
}

static td_expr hyperbolic_sine(td_ir *ir, td_expr x) {
  td_expr size = CALL(fabs, x), grown = CALL(expm1, size),
          near = times(ir, td_add(ir, grown, td_div(ir, grown, plus(ir, grown, 1))), 0.5);
  return signed_by(ir, td_select(ir, is_below(ir, size, 20), near, half_exp(ir, x)), x);
}

static td_expr hyperbolic_cosine(td_ir *ir, td_expr x) {
  return td_add(ir, half_exp(ir, x), td_div(ir, REAL(0.25), half_exp(ir, x)));
}

// log(1 + excess), or log(2x) where the squares in `excess` could overflow.
static td_expr area(td_ir *ir, td_expr x, td_expr excess) {
  return td_select(ir, is_below(ir, x, 0x1p14), CALL(log1p, excess), plus(ir, CALL(log, x), M_LN2));
}

static td_expr area_sine(td_ir *ir, td_expr x) {
  td_expr size = CALL(fabs, x), square = td_mul(ir, x, x),
          rest = td_div(ir, square, plus(ir, CALL(sqrt, plus(ir, square, 1)), 1));
  return signed_by(ir, area(ir, size, td_add(ir, size, rest)), x);
}

static td_expr area_cosine(td_ir *ir, td_expr x) {
  td_expr over = plus(ir, x, -1), root = CALL(sqrt, td_mul(ir, over, plus(ir, x, 1)));
  return td_select(ir, is_below(ir, x, 1), REAL(NAN), area(ir, x, td_add(ir, over, root)));
}

static td_expr area_tangent(td_ir *ir, td_expr x) {
  td_expr size = CALL(fabs, x), excess = td_div(ir, times(ir, size, 2), td_sub(ir, REAL(1), size));
  return signed_by(ir, times(ir, CALL(log1p, excess), 0.5), x);
}

// Brought within tan(pi/8) of 0 by turning through a quarter or a half of pi.
static td_expr arc_tangent(td_ir *ir, td_expr x) {
  td_expr size = CALL(fabs, x), is_low = is_below(ir, size, M_SQRT2 - 1),
          is_middle = is_below(ir, size, M_SQRT2 + 1),
          turned = td_div(ir, td_select(ir, is_middle, plus(ir, size, -1), REAL(-1)),
                          td_select(ir, is_middle, plus(ir, size, 1), size)),
          turn =
              td_select(ir, is_low, REAL(0), td_select(ir, is_middle, REAL(M_PI_4), REAL(M_PI_2)));
  return signed_by(
      ir, td_add(ir, turn, odd_series(ir, td_select(ir, is_low, size, turned), -1, 17)), x);
}

static td_expr arc_sine(td_ir *ir, td_expr x) {
  td_expr cosine = CALL(sqrt, td_mul(ir, td_sub(ir, REAL(1), x), plus(ir, x, 1)));
  return times(ir, CALL(atan, td_div(ir, x, plus(ir, cosine, 1))), 2);
}

static td_expr arc_cosine(td_ir *ir, td_expr x) {
  return times(ir, CALL(atan, CALL(sqrt, td_div(ir, td_sub(ir, REAL(1), x), plus(ir, x, 1)))), 2);
}

// |x| = quarters * pi/2 + rest
typedef struct {
  td_expr quarters, rest;
} angle;

// The 32 bits of 2/pi from the one that is worth 2^(31 - first).
static td_expr bits_of_two_over_pi(td_ir *ir, td_expr first) {
  static const uint32_t words[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                   0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  td_expr both = td_number(ir, TD_U64, 0), index = shift(ir, TD_SHR, first, 5);
  for (size_t i = 0; i + 1 < TD_COUNT(words); i++)
    both = td_select(
        ir, td_eq(ir, index, td_number(ir, TD_U32, (double)i)),
        td_const(ir, TD_U64, (td_scalar){(int64_t)((uint64_t)words[i] << 32 | words[i + 1])}),
        both);
  return shift(ir, TD_SHR, td_binary(ir, TD_SHL, both, td_cast(ir, TD_U64, td_modi(ir, first, 32))),
               32);
}

// In integers, so that it is exact for any size. Of the product with 2/pi, only the bits that are
// worth less than 4 matter, and the exponent says which part of 2/pi gives those.
static angle reduce_angle(td_ir *ir, td_expr x) {
  td_expr size = CALL(fabs, x), bits = td_bitcast(ir, TD_U32, td_max(ir, size, REAL(0.5))),
          first = td_addi(ir, shift(ir, TD_SHR, bits, FRACTION_BITS), 30 - BIAS - FRACTION_BITS),
          digits = td_cast(ir, TD_U64,
                           td_addi(ir, td_modi(ir, bits, 1 << FRACTION_BITS), 1 << FRACTION_BITS)),
          parts[3];
  for (int i = 0; i < 3; i++)
    parts[i] = td_mul(ir, digits, bits_of_two_over_pi(ir, td_addi(ir, first, 32 * i)));
  td_expr turns = td_add(ir, td_add(ir, shift(ir, TD_SHL, parts[0], 32), parts[1]),
                         shift(ir, TD_SHR, parts[2], 32)), // in units of 2^-62 quarters
      quarters = shift(ir, TD_SHR, td_addi(ir, turns, INT64_C(1) << 61), 62),
          rest = td_cast(ir, TD_F32, td_cast(ir, TD_I64, shift(ir, TD_SHL, turns, 2))),
          is_small = is_below(ir, size, M_PI_4);
  rest = td_select(ir, is_below(ir, size, INFINITY), times(ir, rest, M_PI_2 * 0x1p-64), REAL(NAN));
  return (angle){td_select(ir, is_small, td_number(ir, TD_U32, 0), td_cast(ir, TD_U32, quarters)),
                 td_select(ir, is_small, size, rest)};
}

// 1 - x^2 / (n (n - 1)) * (1 - ...), from n = `first` on: 2 gives the cosine, and 3 the sine over
// x.
static td_expr wave_series(td_ir *ir, td_expr x, int first) {
  td_expr square = td_mul(ir, x, x), sum = REAL(1);
  for (int n = first + 8; n >= first; n -= 2)
    sum = plus(ir, td_mul(ir, sum, times(ir, square, -1.0 / (n * (n - 1)))), 1);
  return sum;
}

// sin(|x| + ahead * pi/2)
static td_expr wave(td_ir *ir, td_expr x, int ahead) {
  angle parts = reduce_angle(ir, x);
  td_expr quarters = td_addi(ir, parts.quarters, ahead),
          value = td_select(ir, has_bit(ir, quarters, 1), wave_series(ir, parts.rest, 2),
                            td_mul(ir, parts.rest, wave_series(ir, parts.rest, 3)));
  return td_select(ir, has_bit(ir, quarters, 2), times(ir, value, -1), value);
}

static td_expr sine(td_ir *ir, td_expr x) { return signed_by(ir, wave(ir, x, 0), x); }
static td_expr cosine(td_ir *ir, td_expr x) { return wave(ir, x, 1); }
static td_expr tangent(td_ir *ir, td_expr x) { return td_div(ir, sine(ir, x), cosine(ir, x)); }

// Small whole exponents are multiplied out, so that whole results are exact.
static td_expr power(td_ir *ir, td_expr x, td_expr y) {
  enum { MULTIPLIED = 32 };
  td_expr size = CALL(fabs, x), count = td_cast(ir, TD_U32, y), product = REAL(1), square = x;
  for (int bit = 1; bit < MULTIPLIED; bit *= 2, square = td_mul(ir, square, square))
    product = td_select(ir, has_bit(ir, count, bit), td_mul(ir, product, square), product);
  td_expr is_whole = td_eq(ir, CALL(trunc, y), y), half = times(ir, y, 0.5),
          is_odd = td_and(ir, is_whole, td_ne(ir, CALL(trunc, half), half)),
          is_undefined = td_and(ir, td_not(ir, is_whole),
                                td_and(ir, is_below(ir, x, 0), is_below(ir, size, INFINITY))),
          general = td_select(
              ir, td_eq(ir, size, REAL(1)),
              td_select(ir, td_eq(ir, x, REAL(1)), x, td_select(ir, td_eq(ir, y, y), size, y)),
              CALL(exp, td_mul(ir, y, CALL(log, size))));
  general = td_select(ir, is_odd, signed_by(ir, general, x), general);
  general = td_select(ir, is_undefined, REAL(NAN), general);
  td_expr is_small = td_and(ir, td_le(ir, REAL(0), y), is_below(ir, y, MULTIPLIED));
  return td_select(ir, td_and(ir, is_whole, is_small), product, general);
}

static const struct {
  const char *name;
  td_expr (*write_out)(td_ir *, td_expr); // NULL where the CPU's approximation serves
} functions[] = {
    {"exp"},
    {"erf"},
    {"tanh"},
    {"log", logarithm},
    {"log1p", log_of_one_plus},
    {"expm1", exp_minus_one},
    {"sin", sine},
    {"cos", cosine},
    {"tan", tangent},
    {"asin", arc_sine},
    {"acos", arc_cosine},
    {"atan", arc_tangent},
    {"sinh", hyperbolic_sine},
    {"cosh", hyperbolic_cosine},
    {"asinh", area_sine},
    {"acosh", area_cosine},
    {"atanh", area_tangent},
};

static size_t row_of(const char *name) {
  size_t row = 0;
  while (row < TD_COUNT(functions) && !td_streq(functions[row].name, name)) row++;
  return row;
}

const char *td_library_function_of(td_expr e) {
  if (e->kind == TD_MATH)
    return row_of(e->function->name) < TD_COUNT(functions) ? e->function->name : NULL;
  return e->kind == TD_POW ? "pow" : e->kind == TD_MOD && td_is_float(e->type) ? "fmod" : NULL;
}

bool td_can_write_out(const char *function) { return !td_streq(function, "fmod"); }

td_expr td_write_out_math(td_ir *ir, td_expr e) {
  const char *name = td_library_function_of(e);
  if (!name || e->type.bits != 32 || !td_can_write_out(name)) return NULL;
  if (e->kind == TD_POW) return power(ir, e->args[0], e->args[1]);
  size_t row = row_of(name);
  return functions[row].write_out ? functions[row].write_out(ir, e->args[0])
                                  : td_approximate_math(ir, e);
}
