// The sizes that a plan leaves to its runs: a table of formulas, and the guards that they must
// meet. A run passes through epochs. The inputs' extents are known in epoch 0, and the plan's nth
// bind step begins epoch n. A formula is computed when the last epoch that it depends on begins.
#pragma once

#include "base/json.h"

typedef enum {
  TD_FORMULA_NUMBER,
  TD_FORMULA_EXTENT, // of input `a` along axis `b`
  TD_FORMULA_SYMBOL, // what was bound in epoch `a`
  TD_FORMULA_ADD,    // from here on, `a` and `b` are earlier formulas
  TD_FORMULA_MUL,
  TD_FORMULA_DIV, // rounds down, and gives 0 for a divisor of 0
  TD_FORMULA_MIN,
  TD_FORMULA_MAX,
} td_formula_kind;

typedef struct {
  td_formula_kind kind;
  int64_t a, b;
} td_formula;
// Formula 0 is the number 0, unless there are none.
typedef TD_LIST(td_formula) td_formulas;
typedef TD_LIST(size_t) td_formula_ids;

// Broadcasting means that the two are equal, or that one is 1.
typedef enum { TD_MUST_EQUAL, TD_MUST_NOT_EXCEED, TD_MUST_BROADCAST } td_demand;

typedef struct {
  td_demand relation;
  size_t left, right, epoch;
  bool is_assumption; // the model may be right without it, but this plan is not
  const char *origin; // the model's node that it is for; may be NULL
} td_plan_guard;
typedef TD_LIST(td_plan_guard) td_plan_guards;

// These two take the plan's whole JSON object.
td_status td_read_formulas(td_arena *arena, const cJSON *plan, td_formulas *formulas,
                           td_plan_guards *guards);
void td_print_formulas(const td_formulas *formulas, const td_plan_guards *guards, cJSON *plan);

td_status td_json_as_formula_ids(td_arena *arena, const cJSON *json, const td_formulas *formulas,
                                 td_formula_ids *out);
cJSON *td_json_new_formula_ids(const size_t *ids, size_t count);
