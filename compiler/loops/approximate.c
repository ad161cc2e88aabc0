// The coefficients are minimax fits, weighted for the relative error of the final result.
#include "compiler/loops/approximate.h"

#include "base/memory.h"
#include "base/text.h"
#include "compiler/loops/rewrite.h"

static td_expr real(td_ir *ir, double value) { return td_number(ir, TD_F32, value); }

// The highest power comes first.
static td_expr polynomial(td_ir *ir, td_expr x, size_t count, const double *coefficients) {
  td_expr sum = real(ir, coefficients[0]);
  for (size_t i = 1; i < count; i++)
    sum = td_add(ir, td_mul(ir, sum, x), real(ir, coefficients[i]));
  return sum;
}

// exp(x) = 2^n * exp(rest)
typedef struct {
  td_expr exponent; // a uint32 whose low nine bits are n + bias
  td_expr rest;
} reduced;

static reduced reduce(td_ir *ir, td_expr x, int bias) {
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  td_expr rounder = real(ir, 0x1.8p23 + bias);
  td_expr shifted = td_add(ir, td_mul(ir, x, real(ir, 1.44269504089)), rounder);
  td_expr n = td_sub(ir, shifted, rounder);
  // ln 2 in two parts, the first so short that its product with n is exact.
  td_expr r = td_add(ir, x, td_mul(ir, n, real(ir, -0x1.62e4p-1)));
  r = td_add(ir, r, td_mul(ir, n, real(ir, -0x1.7f7d1cf79abcap-20)));
  return (reduced){td_bitcast(ir, TD_U32, shifted), r};
}

// (exp(rest) - 1 - rest) / rest^2
static td_expr curvature(td_ir *ir, td_expr rest) {
  static const double terms[] = {0.00138825329, 0.00836654473, 0.0416672006, 0.166665435,
                                 0.49999997};
  return polynomial(ir, rest, TD_COUNT(terms), terms);
}

static td_expr exp_of_rest(td_ir *ir, td_expr rest) {
  td_expr one = real(ir, 1), slope = td_add(ir, td_mul(ir, curvature(ir, rest), rest), one);
  return td_add(ir, td_mul(ir, slope, rest), one);
}

static td_expr power_of_two(td_ir *ir, td_expr biased_exponent) {
  return td_bitcast(ir, TD_F32, td_binary(ir, TD_SHL, biased_exponent, td_number(ir, TD_U32, 23)));
}

// NaN gets through, because it is the first argument.
static td_expr clamp(td_ir *ir, td_expr x, double low, double high) {
  return td_min(ir, td_max(ir, x, real(ir, low)), real(ir, high));
}

static td_expr approximate_exp(td_ir *ir, td_expr x) {
  reduced parts = reduce(ir, clamp(ir, x, -105, 89), 2 * 127);
  // 2^n comes in two factors, so that the result can overflow, or underflow gradually.
  td_expr half = td_binary(ir, TD_SHR, parts.exponent, td_number(ir, TD_U32, 1));
  td_expr first = power_of_two(ir, half),
          second = power_of_two(ir, td_sub(ir, parts.exponent, half));
  return td_mul(ir, td_mul(ir, first, exp_of_rest(ir, parts.rest)), second);
}

// exp(x) - 1, for |x| below 80.
static td_expr exp_minus_one(td_ir *ir, td_expr x) {
  reduced parts = reduce(ir, x, 127);
  td_expr r = parts.rest, excess = td_add(ir, r, td_mul(ir, td_mul(ir, r, r), curvature(ir, r)));
  td_expr scale = power_of_two(ir, parts.exponent), base = td_sub(ir, scale, real(ir, 1));
  return td_add(ir, base, td_mul(ir, scale, excess));
}

static td_expr with_sign_of(td_ir *ir, td_expr positive, td_expr x) {
  td_expr sign = td_and(ir, td_bitcast(ir, TD_U32, x), td_number(ir, TD_U32, 0x1p31));
  return td_bitcast(ir, TD_F32, td_or(ir, td_bitcast(ir, TD_U32, positive), sign));
}

static td_expr approximate_tanh(td_ir *ir, td_expr x) {
  td_expr size = td_min(ir, td_math(ir, "fabs", x), real(ir, 10)),
          grown = exp_minus_one(ir, td_add(ir, size, size));
  return with_sign_of(ir, td_div(ir, grown, td_add(ir, grown, real(ir, 2))), x);
}

// A quotient of two short polynomials, which a core computes side by side. It passes 1 before the
// argument reaches its limit, so that the result is exactly 1 from there on.
static td_expr approximate_erf(td_ir *ir, td_expr x) {
  static const double above[] = {2.10825806e-06, 0.000285675836, 0.00367400656,
                                 0.0524799414,   0.18789956,     1.12837911};
  static const double below[] = {3.8731745e-05, 0.00114551804, 0.0147850467,
                                 0.11312972,    0.499854535,   1};
  x = clamp(ir, x, -4, 4);
  td_expr square = td_mul(ir, x, x);
  td_expr numerator = td_mul(ir, x, polynomial(ir, square, TD_COUNT(above), above));
  return clamp(ir, td_div(ir, numerator, polynomial(ir, square, TD_COUNT(below), below)), -1, 1);
}

typedef td_expr (*approximation)(td_ir *, td_expr);

static approximation approximation_of(td_expr e) {
  if (e->kind != TD_MATH || e->type.bits != 32) return NULL;
  const char *name = e->function->name;
  return td_streq(name, "exp")    ? approximate_exp
         : td_streq(name, "tanh") ? approximate_tanh
         : td_streq(name, "erf")  ? approximate_erf
                                  : NULL;
}

// The denominator of a sigmoid needs no gradual underflow, and may overflow a little early.
static td_expr approximate_sigmoid(td_ir *ir, td_expr e, void *made) {
  td_expr one = real(ir, 1);
  // A gate multiplies by it, and may as well divide.
  for (int i = 0; e->kind == TD_MUL && i < 2; i++)
    if (e->args[i]->kind == TD_DIV && e->args[i]->args[0] == one && td_map_get(made, e->args[i]))
      return td_div(ir, e->args[!i], e->args[i]->args[1]);
  td_expr sum = e->kind == TD_DIV && e->args[0] == one ? e->args[1] : e;
  if (sum == e || sum->kind != TD_ADD || sum->args[1] != one ||
      approximation_of(sum->args[0]) != approximate_exp)
    return e;
  reduced parts = reduce(ir, clamp(ir, sum->args[0]->args[0], -20, 89), 127);
  td_expr power = td_mul(ir, power_of_two(ir, parts.exponent), exp_of_rest(ir, parts.rest));
  td_expr sigmoid = td_div(ir, one, td_add(ir, power, one));
  td_map_put(&ir->arena, made, sigmoid, sigmoid);
  return sigmoid;
}

static td_expr approximate(td_ir *ir, td_expr e, void *unused) {
  (void)unused;
  approximation build = approximation_of(e);
  return build ? build(ir, e->args[0]) : e;
}

td_expr td_approximate_math(td_ir *ir, td_expr e) {
  return td_rewrite_expr(ir, td_rewrite_expr(ir, e, approximate_sigmoid, &(td_map){0}), approximate,
                         NULL);
}

td_stmt td_approximate_math_in(td_ir *ir, td_stmt body) {
  return td_rewrite_exprs_in(ir, td_rewrite_exprs_in(ir, body, approximate_sigmoid, &(td_map){0}),
                             approximate, NULL);
}

static bool has_approximation(td_expr e, void *unused) {
  (void)unused;
  return approximation_of(e);
}

bool td_can_approximate(td_expr e) { return td_any_expr(e, has_approximation, NULL); }
bool td_can_approximate_in(td_stmt s) { return td_any_expr_in(s, has_approximation, NULL); }
