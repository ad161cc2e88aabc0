#include "graph-runtime/formulas.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

static const char *const kind_names[] = {
    [TD_FORMULA_NUMBER] = "number", [TD_FORMULA_EXTENT] = "extent", [TD_FORMULA_SYMBOL] = "symbol",
    [TD_FORMULA_ADD] = "add",       [TD_FORMULA_MUL] = "mul",       [TD_FORMULA_DIV] = "div",
    [TD_FORMULA_MIN] = "min",       [TD_FORMULA_MAX] = "max"};
static const char *const relation_names[] = {[TD_MUST_EQUAL] = "equal",
                                             [TD_MUST_NOT_EXCEED] = "at_most",
                                             [TD_MUST_BROADCAST] = "broadcasts"};

static td_status find_name(const cJSON *json, const char *const *names, size_t count, size_t *out) {
  if (!cJSON_IsString(json)) return td_fail(TD_MALFORMED, "it does not name its kind");
  for (*out = 0; *out < count; ++*out)
    if (td_streq(names[*out], json->valuestring)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the kind \"%s\" is unknown", json->valuestring);
}

static bool read_index(const cJSON *json, size_t end, int64_t *out) {
  return td_json_as_int(json, out) && *out >= 0 && (uint64_t)*out < end;
}

// A number is in a string, because JSON readers round those beyond 53 bits.
static bool read_operands(const cJSON *first, size_t earlier, td_formula *out) {
  switch (out->kind) {
  case TD_FORMULA_NUMBER: return cJSON_IsString(first) && td_parse_int(first->valuestring, &out->a);
  case TD_FORMULA_EXTENT:
    return read_index(first, INT32_MAX, &out->a) && read_index(first->next, TD_MAX_RANK, &out->b);
  case TD_FORMULA_SYMBOL: return read_index(first, INT32_MAX, &out->a) && out->a;
  default: return read_index(first, earlier, &out->a) && read_index(first->next, earlier, &out->b);
  }
}

static td_status read_formula(td_arena *arena, const cJSON *json, td_formulas *all) {
  size_t kind = 0;
  TD_TRY(find_name(json->child, kind_names, TD_COUNT(kind_names), &kind));
  td_formula formula = {(td_formula_kind)kind};
  if (!read_operands(json->child->next, all->count, &formula))
    return td_fail(TD_MALFORMED, "an operand is missing or out of range");
  if (!all->count && (kind != TD_FORMULA_NUMBER || formula.a))
    return td_fail(TD_MALFORMED, "the first must be the number 0");
  TD_PUSH(arena, all, formula);
  return TD_OK;
}

static td_status read_guard(td_arena *arena, const cJSON *json, const td_formulas *formulas,
                            td_plan_guards *all) {
  size_t relation = 0;
  int64_t left, right, epoch;
  TD_TRY(
      find_name(td_json_find(json, "kind"), relation_names, TD_COUNT(relation_names), &relation));
  if (!read_index(td_json_find(json, "left"), formulas->count, &left) ||
      !read_index(td_json_find(json, "right"), formulas->count, &right) ||
      !read_index(td_json_find(json, "epoch"), INT32_MAX, &epoch))
    return td_fail(TD_MALFORMED, "\"left\", \"right\" or \"epoch\" is missing or out of range");
  const char *origin = cJSON_GetStringValue(td_json_find(json, "node"));
  TD_PUSH(arena, all,
          (td_plan_guard){(td_demand)relation, (size_t)left, (size_t)right, (size_t)epoch,
                          cJSON_IsTrue(td_json_find(json, "assumed")),
                          origin ? td_arena_strdup(arena, origin) : NULL});
  return TD_OK;
}

td_status td_read_formulas(td_arena *arena, const cJSON *plan, td_formulas *formulas,
                           td_plan_guards *guards) {
  const cJSON *table = td_json_find(plan, "formulas"), *list = td_json_find(plan, "guards"), *item;
  cJSON_ArrayForEach (item, table)
    TD_TRY(td_context(read_formula(arena, item, formulas), "formula %zu", formulas->count));
  cJSON_ArrayForEach (item, list)
    TD_TRY(td_context(read_guard(arena, item, formulas, guards), "guard %zu", guards->count));
  return TD_OK;
}

static cJSON *new_formula(const td_formula *formula) {
  char digits[24];
  snprintf(digits, sizeof digits, "%" PRId64, formula->a);
  cJSON *json = cJSON_CreateArray();
  cJSON_AddItemToArray(json, td_json_new_string(kind_names[formula->kind]));
  cJSON_AddItemToArray(json, formula->kind == TD_FORMULA_NUMBER ? td_json_new_string(digits)
                                                                : td_json_new_int(formula->a));
  if (formula->kind != TD_FORMULA_NUMBER && formula->kind != TD_FORMULA_SYMBOL)
    cJSON_AddItemToArray(json, td_json_new_int(formula->b));
  return json;
}

static void print_guard(const td_plan_guard *guard, cJSON *json) {
  td_json_add_string(json, "kind", relation_names[guard->relation]);
  td_json_add_int(json, "left", (int64_t)guard->left);
  td_json_add_int(json, "right", (int64_t)guard->right);
  td_json_add_int(json, "epoch", (int64_t)guard->epoch);
  if (guard->is_assumption) cJSON_AddTrueToObject(json, "assumed");
  if (guard->origin) td_json_add_string(json, "node", guard->origin);
}

void td_print_formulas(const td_formulas *formulas, const td_plan_guards *guards, cJSON *plan) {
  if (!formulas->count) return;
  cJSON *table = cJSON_AddArrayToObject(plan, "formulas"),
        *list = cJSON_AddArrayToObject(plan, "guards");
  for (size_t i = 0; i < formulas->count; i++)
    cJSON_AddItemToArray(table, new_formula(&formulas->items[i]));
  for (size_t i = 0; i < guards->count; i++)
    print_guard(&guards->items[i], td_json_append_object(list));
}

td_status td_json_as_formula_ids(td_arena *arena, const cJSON *json, const td_formulas *formulas,
                                 td_formula_ids *out) {
  const cJSON *item;
  cJSON_ArrayForEach (item, json) {
    int64_t id;
    if (!read_index(item, formulas->count, &id))
      return td_fail(TD_MALFORMED, "it refers to a formula that there is not");
    TD_PUSH(arena, out, (size_t)id);
  }
  return TD_OK;
}

cJSON *td_json_new_formula_ids(const size_t *ids, size_t count) {
  cJSON *list = cJSON_CreateArray();
  for (size_t i = 0; i < count; i++) cJSON_AddItemToArray(list, td_json_new_int((int64_t)ids[i]));
  return list;
}
