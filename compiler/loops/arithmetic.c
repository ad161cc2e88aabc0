#include "compiler/loops/arithmetic.h"

#include <math.h>

#include "base/checked.h"

static td_scalar reinterpret(td_dtype from, td_dtype to, td_scalar value) {
  uint64_t bits = 0;
  td_store_scalar(from, &bits, 0, value);
  return td_load_scalar(to, &bits, 0);
}

td_scalar td_round_to(td_dtype type, td_scalar value) {
  return type.bits == 64 ? value : reinterpret(type, type, value);
}

static int64_t saturate(td_dtype type, double real) {
  if (isnan(real)) return 0;
  if (real <= (double)td_lowest_integer(type)) return td_lowest_integer(type);
  if (real >= ldexp(1, type.bits - td_is_signed(type))) return td_highest_integer(type);
  return td_is_signed(type) ? (int64_t)real : (int64_t)(uint64_t)real;
}

td_scalar td_convert_scalar(td_dtype from, td_dtype to, td_scalar value) {
  if (td_is_bool(to)) return (td_scalar){td_is_float(from) ? value.real != 0 : value.integer != 0};
  if (!td_is_float(to))
    return td_round_to(to, td_is_float(from) ? (td_scalar){saturate(to, value.real)} : value);
  // Through a double, a 64-bit integer would be rounded twice.
  if (!td_is_float(from) && to.bits == 32)
    return (td_scalar){.real = td_is_signed(from) ? (float)value.integer
                                                  : (float)(uint64_t)value.integer};
  return td_round_to(to, (td_scalar){.real = td_scalar_to_real(from, value)});
}

// Rounding the double result gives the correctly rounded narrower one.
static td_scalar compute_reals(td_expr_kind kind, td_dtype type, double a, double b) {
  switch (kind) {
  case TD_ADD: return (td_scalar){.real = a + b};
  case TD_SUB: return (td_scalar){.real = a - b};
  case TD_MUL: return (td_scalar){.real = a * b};
  case TD_DIV: return (td_scalar){.real = a / b};
  case TD_MOD: return (td_scalar){.real = fmod(a, b)};
  case TD_POW: return (td_scalar){.real = type.bits == 64 ? pow(a, b) : powf((float)a, (float)b)};
  case TD_MIN: return (td_scalar){.real = b < a ? b : a};
  case TD_MAX: return (td_scalar){.real = b > a ? b : a};
  case TD_EQ: return (td_scalar){a == b};
  case TD_NE: return (td_scalar){a != b};
  case TD_LT: return (td_scalar){a < b};
  default: return (td_scalar){a <= b};
  }
}

static int64_t compute_integers(td_expr_kind kind, td_dtype type, int64_t a, int64_t b) {
  uint64_t x = (uint64_t)a, y = (uint64_t)b, shift = y & (type.bits - 1u);
  bool is_signed = td_is_signed(type), less = is_signed ? a < b : x < y;
  switch (kind) {
  case TD_ADD: return (int64_t)(x + y);
  case TD_SUB: return (int64_t)(x - y);
  case TD_MUL: return (int64_t)(x * y);
  case TD_DIV: return is_signed || !y ? td_floor_div(a, b) : (int64_t)(x / y);
  case TD_MOD: return is_signed || !y ? td_floor_mod(a, b) : (int64_t)(x % y);
  case TD_TAIL:
  case TD_MIN: return less ? a : b;
  case TD_MAX: return less ? b : a;
  case TD_AND: return a & b;
  case TD_OR: return a | b;
  case TD_XOR: return a ^ b;
  case TD_SHL: return (int64_t)(x << shift);
  case TD_SHR: return is_signed ? a >> shift : (int64_t)(x >> shift);
  case TD_EQ: return a == b;
  case TD_NE: return a != b;
  case TD_LT: return less;
  default: return less || a == b;
  }
}

td_scalar td_compute_scalar(td_expr operation, const td_scalar *args) {
  td_dtype from = operation->args[0]->type, to = operation->type;
  td_scalar result;
  if (operation->kind == TD_CAST) return td_convert_scalar(from, to, args[0]);
  if (operation->kind == TD_BITCAST) return reinterpret(from, to, args[0]);
  if (operation->kind == TD_FMA)
    result.real = fmaf((float)args[0].real, (float)args[1].real, (float)args[2].real);
  else if (operation->kind == TD_MATH)
    result.real = to.bits == 64 ? operation->function->twice(args[0].real)
                                : operation->function->single((float)args[0].real);
  else if (td_is_float(from))
    result = compute_reals(operation->kind, from, args[0].real, args[1].real);
  else result.integer = compute_integers(operation->kind, from, args[0].integer, args[1].integer);
  return td_round_to(to, result);
}
