#include "tests/unit/support/sizes.h"

int64_t td_combine_numbers(td_size_kind kind, int64_t a, int64_t b) {
  switch (kind) {
  case TD_SIZE_ADD: return a + b;
  case TD_SIZE_MUL: return a * b;
  case TD_SIZE_DIV: return td_floor_div(a, b);
  case TD_SIZE_MIN: return td_min64(a, b);
  default: return td_max64(a, b);
  }
}

int64_t td_size_under(td_size size, td_symbol_values values) {
  td_size_parts parts = td_take_size_apart(size);
  if (parts.kind == TD_SIZE_NUMBER) return parts.a.offset;
  if (parts.kind == TD_SIZE_SYMBOL) return values.of(parts.symbol, values.context);
  return td_combine_numbers(parts.kind, td_size_under(parts.a, values),
                            td_size_under(parts.b, values));
}

bool td_relation_holds(td_guard_kind kind, int64_t left, int64_t right) {
  if (kind == TD_GUARD_AT_MOST) return left <= right;
  return left == right || (kind == TD_GUARD_BROADCASTS && (left == 1 || right == 1));
}

bool td_guard_holds_under(const td_size_guard *guard, td_symbol_values values) {
  return td_relation_holds(guard->kind, td_size_under(guard->left, values),
                           td_size_under(guard->right, values));
}
