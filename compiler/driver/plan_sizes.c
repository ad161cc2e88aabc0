#include "compiler/driver/plan_sizes.h"

#include <inttypes.h>
#include <stdio.h>

// The maps hold numbers plus 1, so that NULL means none.
static size_t number_in(const void *value) { return (size_t)value - 1; }
static const void *as_pointer(size_t number) { return (const void *)(number + 1); }

static void remember(td_plan_sizes *self, const char *key, size_t id) {
  td_map_put_name(self->arena, &self->ids, td_arena_strdup(self->arena, key), as_pointer(id));
}

static size_t intern(td_plan_sizes *self, td_formula formula) {
  char key[64];
  snprintf(key, sizeof key, "%d %" PRId64 " %" PRId64, formula.kind, formula.a, formula.b);
  const void *known = td_map_get_name(&self->ids, key);
  if (known) return number_in(known);
  remember(self, key, self->plan->formulas.count);
  TD_PUSH(self->arena, &self->plan->formulas, formula);
  return self->plan->formulas.count - 1;
}

static td_formula formula_of_symbol(td_plan_sizes *self, const td_symbol *symbol) {
  if (!symbol->epoch) return (td_formula){TD_FORMULA_EXTENT, (int64_t)symbol->input, symbol->axis};
  const void *epoch = td_map_get(&self->epochs, as_pointer(symbol->epoch));
  if (!epoch) self->unbound = symbol->name;
  return (td_formula){TD_FORMULA_SYMBOL, (int64_t)number_in(epoch)};
}

static size_t as_it_stands(td_plan_sizes *self, td_size size) {
  static const td_formula_kind kinds[] = {[TD_SIZE_ADD] = TD_FORMULA_ADD,
                                          [TD_SIZE_MUL] = TD_FORMULA_MUL,
                                          [TD_SIZE_DIV] = TD_FORMULA_DIV,
                                          [TD_SIZE_MIN] = TD_FORMULA_MIN,
                                          [TD_SIZE_MAX] = TD_FORMULA_MAX};
  if (!self->plan->formulas.count) intern(self, (td_formula){TD_FORMULA_NUMBER});
  char key[64];
  snprintf(key, sizeof key, "%p %" PRId64, (void *)size.terms, size.offset);
  const void *known = td_map_get_name(&self->ids, key);
  if (known) return number_in(known);
  td_size_parts parts = td_take_size_apart(size);
  td_formula formula = {TD_FORMULA_NUMBER, size.offset};
  if (parts.kind == TD_SIZE_SYMBOL) {
    formula = formula_of_symbol(self, parts.symbol);
  } else if (parts.kind != TD_SIZE_NUMBER) {
    formula = (td_formula){kinds[parts.kind], (int64_t)as_it_stands(self, parts.a)};
    formula.b = (int64_t)as_it_stands(self, parts.b);
  }
  size_t id = intern(self, formula);
  remember(self, key, id);
  return id;
}

size_t td_formula_of(td_plan_sizes *self, td_size size) {
  return as_it_stands(self, td_settle_size(size));
}

void td_export_size(td_plan_sizes *self, td_size size, size_t *number, size_t *formula) {
  if (td_size_is_fixed(size)) *number = (size_t)td_size_value(size);
  else *formula = td_formula_of(self, size);
}

td_plan_entry td_export_entry(td_plan_sizes *self, td_dtype type, td_dims shape) {
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = td_settle_size(shape.dims[i]);
  td_plan_entry entry = td_open_entry(type, shape);
  if (td_dims_are_fixed(&shape)) return entry;
  size_t *extents = TD_NEW_ARRAY(self->arena, size_t, shape.rank);
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i].terms) extents[i] = td_formula_of(self, shape.dims[i]);
  entry.extents = extents;
  return entry;
}

td_plan_entry td_open_entry(td_dtype type, td_dims shape) {
  td_plan_entry entry = {type, {shape.rank}};
  for (int i = 0; i < shape.rank; i++)
    entry.shape.dims[i] = shape.dims[i].terms ? TD_FREE_DIM : shape.dims[i].offset;
  return entry;
}

bool td_epoch_has_guards(const td_plan_sizes *self, size_t epoch) {
  for (size_t i = 0; self->symbols && i < self->symbols->guards.count; i++)
    if (self->symbols->guards.items[i].epoch == epoch) return true;
  return false;
}

// A refusal reads better as 16 <= n than as 0 <= n - 16.
static td_size_guard in_plain_terms(td_size_guard guard) {
  int64_t offset = guard.right.offset;
  if (guard.left.terms || guard.left.offset || !guard.right.terms || offset >= 0 ||
      offset < -TD_MAX_SIZE || guard.kind != TD_GUARD_AT_MOST)
    return guard;
  guard.left.offset = -offset;
  guard.right.offset = 0;
  return guard;
}

void td_export_epoch(td_plan_sizes *self, size_t epoch) {
  static const td_demand relations[] = {[TD_GUARD_EQUAL] = TD_MUST_EQUAL,
                                        [TD_GUARD_AT_MOST] = TD_MUST_NOT_EXCEED,
                                        [TD_GUARD_BROADCASTS] = TD_MUST_BROADCAST};
  if (epoch) {
    td_formula_of(self, TD_SIZE(0));
    td_map_put(self->arena, &self->epochs, as_pointer(epoch), as_pointer(++self->last_epoch));
  }
  for (size_t i = 0; self->symbols && i < self->symbols->guards.count; i++) {
    td_size_guard guard = in_plain_terms(self->symbols->guards.items[i]);
    if (guard.epoch != epoch) continue;
    size_t left = as_it_stands(self, guard.left), right = as_it_stands(self, guard.right);
    TD_PUSH(self->arena, &self->plan->guards,
            (td_plan_guard){relations[guard.kind], left, right, self->last_epoch,
                            guard.is_assumption, guard.origin});
  }
}

void td_export_symbol(td_plan_sizes *self, td_size symbol, const char *origin) {
  td_export_epoch(self, td_take_size_apart(symbol).symbol->epoch);
  td_interval range = td_size_range(symbol);
  td_size pairs[][2] = {{TD_SIZE(range.low), symbol}, {symbol, TD_SIZE(range.high)}};
  for (size_t i = range.low <= -TD_MAX_SIZE; i <= (range.high < TD_MAX_SIZE); i++) {
    size_t left = as_it_stands(self, pairs[i][0]), right = as_it_stands(self, pairs[i][1]);
    TD_PUSH(self->arena, &self->plan->guards,
            (td_plan_guard){TD_MUST_NOT_EXCEED, left, right, self->last_epoch, .origin = origin});
  }
}
