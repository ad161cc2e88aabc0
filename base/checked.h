// Integer arithmetic that C gets wrong or lacks.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Both ends are included.
typedef struct {
  int64_t low, high;
} td_interval;

// These return false on overflow.
static inline bool td_checked_add(int64_t a, int64_t b, int64_t *out) {
  return !__builtin_add_overflow(a, b, out);
}
static inline bool td_checked_mul(int64_t a, int64_t b, int64_t *out) {
  return !__builtin_mul_overflow(a, b, out);
}

static inline int64_t td_wrapping_add(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t td_wrapping_mul(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t td_min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t td_max64(int64_t a, int64_t b) { return a > b ? a : b; }

// Division rounds down and the remainder has the divisor's sign. Both give 0 for a divisor of 0.
static inline int64_t td_floor_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return td_wrapping_mul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t td_floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}
static inline int64_t td_ceil_div(int64_t a, int64_t b) {
  return td_floor_div(a, b) + (td_floor_mod(a, b) != 0);
}
static inline int64_t td_round_up(int64_t a, int64_t step) { return td_ceil_div(a, step) * step; }

static inline int64_t td_gcd(int64_t a, int64_t positive) {
  for (a = td_floor_mod(a, positive); a;) {
    int64_t rest = positive % a;
    positive = a;
    a = rest;
  }
  return positive;
}
