// Random formulas and guards, against plain integer arithmetic at every point of a small grid.
#include <stdlib.h>

#include "tests/unit/support/sizes.h"
#include "tests/unit/support/suite.h"

enum { SYMBOLS = 4, SIDE = 5, POINTS = SIDE * SIDE * SIDE * SIDE, STEPS = 24, LARGEST = 1 << 16 };

typedef struct {
  td_size size;
  bool reads_data;
  int64_t values[POINTS];
} formula;

typedef struct {
  uint64_t seed, state;
  td_symbols symbols;
  TD_LIST(formula *) formulas; // the symbols come first
  bool is_refused[POINTS];     // by a guard
  bool is_open[POINTS];        // a formula divides by 0 there, where n * m / m may be 0 or n
} world;

typedef struct {
  const world *world;
  int point;
} place;

static int64_t below(world *self, int64_t end) { return td_test_random(&self->state, end); }
static bool counts(const world *self, int i) { return !self->is_refused[i] && !self->is_open[i]; }

static int64_t symbol_at(const td_symbol *symbol, const void *context) {
  const place *at = context;
  return at->world->formulas.items[symbol->epoch ? SYMBOLS - 1 : symbol->axis]->values[at->point];
}

#define CHECK(self, condition, what, a, b)                                                         \
  do                                                                                               \
    if (!(condition))                                                                              \
      ck_abort_msg("seed %llu: %s: %s and %s", (unsigned long long)(self)->seed, what,             \
                   td_size_format(a).text, td_size_format(b).text);                                \
  while (0)

// The last is one that the data decides, and may be negative.
static void add_symbols(world *self) {
  for (int i = 0, period = 1; i < SYMBOLS; i++, period *= SIDE) {
    formula *symbol = TD_NEW(td_test_arena(), formula);
    int64_t side[SIDE] = {0, 1, 2, 3 + below(self, 2), 5 + below(self, 12)};
    symbol->reads_data = i == SYMBOLS - 1;
    if (symbol->reads_data) side[2] = -1 - below(self, 4);
    symbol->size = symbol->reads_data
                       ? td_computed_symbol(&self->symbols, (td_interval){-4, 16}, 2)
                       : td_input_symbol(&self->symbols, "x", 0, i, 1 + below(self, 64));
    for (int point = 0; point < POINTS; point++)
      symbol->values[point] = side[point / period % SIDE];
    TD_PUSH(td_test_arena(), &self->formulas, symbol);
  }
}

static const formula *any_formula(world *self) {
  return self->formulas.items[below(self, (int64_t)self->formulas.count)];
}

static const formula *any_operand(world *self) {
  if (below(self, 5) > 1) return any_formula(self);
  formula *number = TD_NEW(td_test_arena(), formula);
  number->size = TD_SIZE(below(self, 4) ? below(self, 5) : below(self, 17) - 8);
  for (int i = 0; i < POINTS; i++) number->values[i] = number->size.offset;
  return number;
}

enum { SUBTRACT = TD_SIZE_MAX + 1, REMAINDER, DIVIDE_UP, OPERATION_END };

static int64_t on_numbers(int operation, int64_t a, int64_t b) {
  return operation == SUBTRACT    ? a - b
         : operation == REMAINDER ? td_floor_mod(a, b)
         : operation == DIVIDE_UP ? td_ceil_div(a, b)
                                  : td_combine_numbers((td_size_kind)operation, a, b);
}

static td_size on_sizes(int operation, td_size a, td_size b) {
  return operation == SUBTRACT    ? td_size_sub(a, b)
         : operation == REMAINDER ? td_size_mod(a, b)
         : operation == DIVIDE_UP ? td_size_ceil_div(a, b)
                                  : td_combine_sizes((td_size_kind)operation, a, b);
}

static void add_formula(world *self) {
  const formula *a = any_formula(self), *b = any_operand(self);
  int operation = TD_SIZE_ADD + (int)below(self, OPERATION_END - TD_SIZE_ADD);
  bool divides = operation == TD_SIZE_DIV || operation >= REMAINDER;
  if (divides && td_size_is(b->size, 0)) return;
  formula *result = TD_NEW(td_test_arena(), formula);
  for (int i = 0; i < POINTS; i++)
    if (llabs(result->values[i] = on_numbers(operation, a->values[i], b->values[i])) > LARGEST)
      return;
  for (int i = 0; i < POINTS; i++) self->is_open[i] |= divides && !b->values[i];
  result->size = on_sizes(operation, a->size, b->size);
  result->reads_data = a->reads_data || b->reads_data;
  TD_PUSH(td_test_arena(), &self->formulas, result);
}

static bool recorded_guards_hold(const world *self, size_t first, int point) {
  for (size_t i = first; i < self->symbols.guards.count; i++)
    if (!td_guard_holds_under(&self->symbols.guards.items[i],
                              (td_symbol_values){symbol_at, &(place){self, point}}))
      return false;
  return true;
}

// One in a body that may not run refuses no point for good.
static void add_guard(world *self) {
  const formula *a = any_formula(self), *b = any_operand(self);
  td_guard_kind kind = (td_guard_kind)below(self, TD_GUARD_BROADCASTS + 1);
  int kept = 0;
  for (int i = 0; i < POINTS; i++)
    kept += counts(self, i) && td_relation_holds(kind, a->values[i], b->values[i]);
  if (!kept) return;
  bool is_in_body = !below(self, 5);
  size_t first = self->symbols.guards.count,
         outer = is_in_body ? td_enter_scope(&self->symbols) : 0;
  CHECK(self, td_guard_sizes(kind, a->size, b->size, false), "a guard is said never to hold",
        a->size, b->size);
  td_leave_scope(&self->symbols, outer);
  for (int i = 0; i < POINTS; i++) {
    if (!counts(self, i)) continue;
    bool holds = td_relation_holds(kind, a->values[i], b->values[i]);
    CHECK(self, recorded_guards_hold(self, first, i) == holds, "another guard is recorded", a->size,
          b->size);
    self->is_refused[i] = !holds && !is_in_body;
  }
}

static void check_values(const world *self, const formula *x) {
  td_size settled = td_settle_size(x->size);
  td_interval range = td_size_range(x->size);
  CHECK(self, x->reads_data || !td_size_depends_on_data(x->size), "it comes too late", x->size,
        settled);
  for (int i = 0; i < POINTS; i++) {
    if (!counts(self, i)) continue;
    td_symbol_values values = {symbol_at, &(place){self, i}};
    CHECK(self,
          td_size_under(x->size, values) == x->values[i] &&
              td_size_under(settled, values) == x->values[i],
          "a value is wrong", x->size, settled);
    CHECK(self, range.low <= x->values[i] && x->values[i] <= range.high, "a range is wrong",
          x->size, settled);
  }
}

static void check_claims(const world *self, const formula *a, const formula *b) {
  bool is_equal = td_size_is(a->size, b->size), is_at_most = td_size_at_most(a->size, b->size),
       is_below = td_size_below(a->size, b->size);
  for (int i = 0; i < POINTS && (is_equal || is_at_most || is_below); i++) {
    if (!counts(self, i)) continue;
    CHECK(self, !is_equal || a->values[i] == b->values[i], "they differ", a->size, b->size);
    CHECK(self, a->values[i] + is_below <= b->values[i], "they are out of order", a->size, b->size);
  }
}

START_TEST(nothing_false_is_claimed) {
  static const char *const origin;
  uint64_t seed = td_test_first_seed() + _i;
  world self = {seed, seed, {td_test_arena(), &origin}};
  add_symbols(&self);
  for (int step = 1; step <= STEPS; step++) {
    (below(&self, 6) ? add_formula : add_guard)(&self);
    for (size_t i = 0; step % (STEPS / 2) == 0 && i < self.formulas.count; i++) {
      check_values(&self, self.formulas.items[i]);
      for (size_t j = 0; j < self.formulas.count; j++)
        check_claims(&self, self.formulas.items[i], self.formulas.items[j]);
    }
  }
}
END_TEST

TD_SUITE("random-sizes") { TD_TEST_EACH(nothing_false_is_claimed, td_test_repeats(200, 20000)); }
