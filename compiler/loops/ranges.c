#include "compiler/loops/ranges.h"

#include "base/checked.h"
#include "compiler/loops/linear.h"
#include "compiler/loops/rewrite.h"

struct td_fact {
  td_expr core;
  td_interval range;
  const struct td_fact *next;
};

// index = core * scale + shift. Facts are about cores, so 3 * i + 1 and 8 - i tell about each
// other.
typedef struct {
  td_expr core;
  int64_t scale, shift;
} scaled;

static scaled find_core(td_ir *ir, td_expr index) {
  td_linear sum = td_linear_of(ir, index);
  if (!sum.terms.count || sum.terms.items[0].factor == INT64_MIN) return (scaled){index, 1, 0};
  int64_t first = sum.terms.items[0].factor, scale = first < 0 ? -first : first,
          shift = sum.constant;
  for (size_t i = 1; i < sum.terms.count; i++) scale = td_gcd(sum.terms.items[i].factor, scale);
  if (first < 0) scale = -scale;
  for (size_t i = 0; i < sum.terms.count; i++)
    sum.terms.items[i].factor = td_floor_div(sum.terms.items[i].factor, scale);
  sum.constant = 0;
  return (scaled){td_linear_expr(ir, &sum), scale, shift};
}

static td_interval point(int64_t value) { return (td_interval){value, value}; }
static td_interval hull(td_interval a, td_interval b) {
  return (td_interval){td_min64(a.low, b.low), td_max64(a.high, b.high)};
}

static td_interval range_of_type(td_dtype type) {
  if (td_is_float(type) || type.bits == 64) return TD_ANY_INDEX;
  return (td_interval){td_lowest_integer(type), td_highest_integer(type)};
}

static td_interval add_ranges(td_interval a, td_interval b) {
  td_interval sum;
  return td_checked_add(a.low, b.low, &sum.low) && td_checked_add(a.high, b.high, &sum.high)
             ? sum
             : TD_ANY_INDEX;
}

static td_interval multiply_ranges(td_interval a, td_interval b) {
  int64_t corners[4];
  for (int i = 0; i < 4; i++)
    if (!td_checked_mul(i & 1 ? a.low : a.high, i & 2 ? b.low : b.high, &corners[i]))
      return TD_ANY_INDEX;
  return hull(hull(point(corners[0]), point(corners[1])),
              hull(point(corners[2]), point(corners[3])));
}

static td_interval divide_ranges(td_interval a, td_interval b) {
  if (b.low < 0) return TD_ANY_INDEX;
  if (!b.low) return hull(a, point(0));
  return hull((td_interval){td_floor_div(a.low, b.low), td_floor_div(a.high, b.low)},
              (td_interval){td_floor_div(a.low, b.high), td_floor_div(a.high, b.high)});
}

static td_interval range_of_binary(td_expr_kind kind, td_interval a, td_interval b) {
  switch (kind) {
  case TD_ADD: return add_ranges(a, b);
  case TD_SUB: return add_ranges(a, multiply_ranges(b, point(-1)));
  case TD_MUL: return multiply_ranges(a, b);
  case TD_DIV: return divide_ranges(a, b);
  case TD_MOD:
    if (b.low < 0) return TD_ANY_INDEX;
    return (td_interval){0, td_min64(a.low >= 0 ? a.high : INT64_MAX, td_max64(b.high - 1, 0))};
  case TD_MIN: return (td_interval){td_min64(a.low, b.low), td_min64(a.high, b.high)};
  case TD_MAX: return (td_interval){td_max64(a.low, b.low), td_max64(a.high, b.high)};
  case TD_TAIL:
    return (td_interval){td_max64(td_min64(a.low, b.low), 1),
                         td_max64(td_min64(a.high, b.high), 1)};
  default: return TD_ANY_INDEX;
  }
}

static td_interval range_from_args(td_knowledge *known, td_expr e) {
  if (e->kind == TD_CONST) return point(e->value.integer);
  if (e->kind == TD_VAR) return e->variable->range;
  if (e->kind == TD_CAST) return td_range_of(known, e->args[0]);
  if (e->kind == TD_SELECT || e->kind == TD_GUARD)
    return hull(td_range_of(known, e->args[1]), td_range_of(known, e->args[2]));
  if (e->kind < TD_ADD || e->kind > TD_TAIL) return TD_ANY_INDEX;
  return range_of_binary(e->kind, td_range_of(known, e->args[0]), td_range_of(known, e->args[1]));
}

static td_interval apply_facts(const td_knowledge *known, td_expr index, td_interval range) {
  scaled parts = find_core(known->ir, index);
  for (const struct td_fact *fact = known->facts; fact; fact = fact->next) {
    if (fact->core != parts.core) continue;
    td_interval implied =
        add_ranges(multiply_ranges(fact->range, point(parts.scale)), point(parts.shift));
    td_interval both = {td_max64(range.low, implied.low), td_min64(range.high, implied.high)};
    if (both.low <= both.high) range = both; // otherwise the code is dead, and any answer will do
  }
  return range;
}

td_interval td_range_of(td_knowledge *known, td_expr e) {
  td_interval whole = range_of_type(e->type);
  if (td_is_float(e->type) || e->type.lanes > 1 || td_dtype_equal(e->type, TD_U64)) return whole;
  if (td_is_const(e)) return point(e->value.integer);
  const td_interval *remembered = td_map_get(&known->ranges, e);
  if (remembered) return *remembered;

  td_interval range = range_from_args(known, e);
  if (range.low < whole.low || range.high > whole.high) range = whole; // it may have wrapped
  if (known->facts && td_is_index(e)) range = apply_facts(known, e, range);
  td_map_put(&known->ir->arena, &known->ranges, e,
             td_arena_copy(&known->ir->arena, &range, sizeof range));
  return range;
}

td_interval td_static_range(td_ir *ir, td_expr e) { return td_range_of(&(td_knowledge){ir}, e); }

td_knowledge td_assume_range(const td_knowledge *known, td_expr index, td_interval range) {
  td_knowledge more = {known->ir, known->facts};
  scaled parts = find_core(known->ir, index);
  // Memory may change after it was tested, and a core that wraps says nothing about its multiples.
  td_interval unshifted = multiply_ranges(td_range_of(&more, parts.core), point(parts.scale));
  if (td_reads_memory(index) || !td_is_bounded(range) || !td_is_bounded(point(parts.shift)) ||
      !td_is_bounded(unshifted))
    return more;

  int64_t low = range.low - parts.shift, high = range.high - parts.shift;
  td_interval of_core =
      parts.scale > 0
          ? (td_interval){td_ceil_div(low, parts.scale), td_floor_div(high, parts.scale)}
          : (td_interval){td_ceil_div(high, parts.scale), td_floor_div(low, parts.scale)};
  if (of_core.low > of_core.high) return more;
  struct td_fact fact = {parts.core, of_core, known->facts};
  return (td_knowledge){known->ir, td_arena_copy(&known->ir->arena, &fact, sizeof fact)};
}

td_knowledge td_assume(td_knowledge *known, td_expr condition, bool holds) {
  td_knowledge same = {known->ir, known->facts};
  if (condition->kind == (holds ? TD_AND : TD_OR)) {
    td_knowledge first = td_assume(known, condition->args[0], holds);
    return td_assume(&first, condition->args[1], holds);
  }
  if ((condition->kind != TD_LT && condition->kind != TD_LE) || !td_is_index(condition->args[0]))
    return same;
  if (!td_is_bounded(td_range_of(known, condition->args[0])) ||
      !td_is_bounded(td_range_of(known, condition->args[1])))
    return same;

  td_expr difference = td_sub(known->ir, condition->args[0], condition->args[1]);
  td_interval range = td_range_of(known, difference);
  int64_t largest_true = condition->kind == TD_LT ? -1 : 0;
  if (holds) range.high = td_min64(range.high, largest_true);
  else range.low = td_max64(range.low, largest_true + 1);
  return td_assume_range(known, difference, range);
}
