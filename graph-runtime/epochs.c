#include "graph-runtime/epochs.h"

#include <inttypes.h>

#include "base/checked.h"

// A message spells out no more of a formula, which as a tree could be of any size.
enum { MAX_SPELT_OPERATIONS = 24 };

static td_status find_epoch(const td_epochs *self, const td_formula *formula, size_t *out) {
  size_t a = (size_t)formula->a, b = (size_t)formula->b;
  if (formula->kind == TD_FORMULA_EXTENT &&
      (a >= self->inputs->count || formula->b >= self->inputs->items[a].shape.rank))
    return td_fail(TD_MALFORMED, "it is an extent that no input has");
  if (formula->kind == TD_FORMULA_SYMBOL) *out = a;
  if (formula->kind >= TD_FORMULA_ADD)
    *out = self->of_formula[self->of_formula[a] > self->of_formula[b] ? a : b];
  return *out < self->all.count ? TD_OK : td_fail(TD_MALFORMED, "no step binds its symbol");
}

td_status td_sort_into_epochs(td_arena *arena, const td_plan *plan, const td_tensors *inputs,
                              td_epochs *out) {
  *out = (td_epochs){plan, inputs, .of_formula = TD_NEW_ARRAY(arena, size_t, plan->formulas.count)};
  TD_PUSH(arena, &out->all, (td_epoch){0});
  for (size_t i = 0; i < plan->nodes.count; i++)
    if (td_node_is(&plan->nodes.items[i], TD_BIND))
      TD_PUSH(arena, &out->all, (td_epoch){plan->nodes.items[i].name});
  for (size_t i = 0; i < plan->formulas.count; i++) {
    TD_TRY(td_context(find_epoch(out, &plan->formulas.items[i], &out->of_formula[i]), "formula %zu",
                      i));
    TD_PUSH(arena, &out->all.items[out->of_formula[i]].formulas, i);
  }
  for (size_t i = 0; i < plan->guards.count; i++) {
    const td_plan_guard *guard = &plan->guards.items[i];
    if (guard->epoch >= out->all.count || out->of_formula[guard->left] > guard->epoch ||
        out->of_formula[guard->right] > guard->epoch)
      return td_fail(TD_MALFORMED, "guard %zu: its sizes are not known in its epoch", i);
    TD_PUSH(arena, &out->all.items[guard->epoch].guards, guard);
  }
  return TD_OK;
}

static int64_t combine(td_formula_kind kind, int64_t a, int64_t b) {
  int64_t result;
  if (a == TD_OVERFLOWED || b == TD_OVERFLOWED) return TD_OVERFLOWED;
  switch (kind) {
  case TD_FORMULA_ADD: return td_checked_add(a, b, &result) ? result : TD_OVERFLOWED;
  case TD_FORMULA_MUL: return td_checked_mul(a, b, &result) ? result : TD_OVERFLOWED;
  case TD_FORMULA_DIV: return td_floor_div(a, b);
  case TD_FORMULA_MIN: return td_min64(a, b);
  default: return td_max64(a, b);
  }
}

static int64_t evaluate(const td_formula *formula, const td_tensor *inputs, int64_t symbol,
                        const int64_t *values) {
  switch (formula->kind) {
  case TD_FORMULA_NUMBER: return formula->a;
  case TD_FORMULA_EXTENT: return inputs[formula->a].shape.dims[formula->b];
  case TD_FORMULA_SYMBOL: return td_max64(-TD_MAX_SIZE, td_min64(symbol, TD_MAX_SIZE));
  default: return combine(formula->kind, values[formula->a], values[formula->b]);
  }
}

static td_status too_large(void) {
  return td_fail(TD_EXHAUSTED, "a size is beyond the limit of %" PRId64, TD_MAX_SIZE);
}

td_status td_value_of_formula(const int64_t *values, size_t formula, int64_t *out) {
  *out = values[formula];
  return *out >= -TD_MAX_SIZE && *out <= TD_MAX_SIZE ? TD_OK : too_large();
}

typedef struct {
  const td_epochs *epochs;
  const int64_t *values;
  td_text text;
  int operations_left;
  size_t sources[2 * MAX_SPELT_OPERATIONS + 2], source_count; // the extents and symbols within
} message;

static const td_formula *formula_at(const message *self, size_t id) {
  return &self->epochs->plan->formulas.items[id];
}

static void note_source(message *self, size_t id) {
  for (size_t i = 0; i < self->source_count; i++)
    if (self->sources[i] == id) return;
  self->sources[self->source_count++] = id;
}

static void spell(message *self, size_t id, bool is_operand);

static void spell_operation(message *self, const td_formula *formula, bool is_operand) {
  const td_formula *second = formula_at(self, (size_t)formula->b);
  bool is_sum = formula->kind == TD_FORMULA_ADD, is_call = formula->kind >= TD_FORMULA_MIN,
       is_enclosed = is_call || (is_operand && formula->kind != TD_FORMULA_MUL),
       binds_tightly = !is_sum && !is_call;
  if (is_call) td_text_puts(&self->text, formula->kind == TD_FORMULA_MIN ? "min" : "max");
  if (is_enclosed) td_text_puts(&self->text, "(");
  spell(self, (size_t)formula->a, binds_tightly);
  if (is_sum && second->kind == TD_FORMULA_NUMBER && second->a < 0) {
    td_text_printf(&self->text, " - %" PRIu64, -(uint64_t)second->a);
  } else {
    bool encloses = formula->kind == TD_FORMULA_DIV && second->kind == TD_FORMULA_MUL;
    td_text_puts(&self->text, is_call                           ? ", "
                              : is_sum                          ? " + "
                              : formula->kind == TD_FORMULA_MUL ? " * "
                              : encloses                        ? " / ("
                                                                : " / ");
    spell(self, (size_t)formula->b, binds_tightly);
    if (encloses) td_text_puts(&self->text, ")");
  }
  if (is_enclosed) td_text_puts(&self->text, ")");
}

static void spell(message *self, size_t id, bool is_operand) {
  const td_formula *formula = formula_at(self, id);
  if (formula->kind == TD_FORMULA_NUMBER) td_text_printf(&self->text, "%" PRId64, formula->a);
  else if (formula->kind == TD_FORMULA_EXTENT)
    td_text_printf(&self->text, "%s[%d]", self->epochs->inputs->items[formula->a].name,
                   (int)formula->b);
  else if (formula->kind == TD_FORMULA_SYMBOL)
    td_text_printf(&self->text, "the size from \"%s\"", self->epochs->all.items[formula->a].name);
  else if (self->operations_left-- > 0) spell_operation(self, formula, is_operand);
  else td_text_puts(&self->text, "...");
  if (formula->kind == TD_FORMULA_EXTENT || formula->kind == TD_FORMULA_SYMBOL)
    note_source(self, id);
}

static void spell_with_value(message *self, size_t id, const char *verb) {
  spell(self, id, false);
  if (formula_at(self, id)->kind != TD_FORMULA_NUMBER)
    td_text_printf(&self->text, "%s %" PRId64, verb, self->values[id]);
}

// "mask[1] is 7, but must equal ids[1] * 2, which is 10 (ids[1] is 5)"
static td_status explain(const td_epochs *epochs, const td_plan_guard *guard,
                         const int64_t *values) {
  static const char *const demands[][2] = {
      [TD_MUST_EQUAL] = {"equal", "equal"},
      [TD_MUST_NOT_EXCEED] = {"be at most", "be at least"},
      [TD_MUST_BROADCAST] = {"broadcast with", "broadcast with"}};
  message self = {epochs, values, .operations_left = MAX_SPELT_OPERATIONS};
  bool swaps = formula_at(&self, guard->left)->kind == TD_FORMULA_NUMBER;
  spell_with_value(&self, swaps ? guard->right : guard->left, " is");
  td_text_printf(&self.text, ", but %s %s ", guard->is_assumption ? "is assumed to" : "must",
                 demands[guard->relation][swaps]);
  spell_with_value(&self, swaps ? guard->left : guard->right, ", which is");
  size_t listed = 0;
  for (size_t i = 0; i < self.source_count; i++) {
    if (self.sources[i] == guard->left || self.sources[i] == guard->right) continue;
    td_text_puts(&self.text, listed++ ? ", " : " (");
    spell_with_value(&self, self.sources[i], " is");
  }
  td_status status = td_fail(guard->is_assumption ? TD_UNSUPPORTED : TD_INVALID, "%s%s",
                             self.text.data, listed ? ")" : "");
  td_text_free(&self.text);
  return status;
}

static td_status check(const td_epochs *self, const td_plan_guard *guard, const int64_t *values) {
  int64_t left = values[guard->left], right = values[guard->right];
  if (left == TD_OVERFLOWED || right == TD_OVERFLOWED) return too_large();
  bool holds = left == right || (guard->relation == TD_MUST_NOT_EXCEED && left < right) ||
               (guard->relation == TD_MUST_BROADCAST && (left == 1 || right == 1));
  return holds ? TD_OK : explain(self, guard, values);
}

td_status td_begin_epoch(const td_epochs *self, size_t index, const td_tensor *inputs,
                         int64_t symbol, int64_t *values) {
  const td_epoch *epoch = &self->all.items[index];
  for (size_t i = 0; i < epoch->formulas.count; i++) {
    size_t id = epoch->formulas.items[i];
    values[id] = evaluate(&self->plan->formulas.items[id], inputs, symbol, values);
  }
  for (size_t i = 0; i < epoch->guards.count; i++) {
    const char *origin = epoch->guards.items[i]->origin;
    td_status status = check(self, epoch->guards.items[i], values);
    if (status) return origin && *origin ? td_context(status, "node \"%s\"", origin) : status;
  }
  return TD_OK;
}
