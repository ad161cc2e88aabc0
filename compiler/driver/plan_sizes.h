// Writes the compiler's sizes into a plan, as formulas, guards and bind steps.
#pragma once

#include "compiler/sizes/dims.h"
#include "graph-runtime/plan.h"

// Ready for use once its first three fields are set.
typedef struct {
  td_arena *arena;
  td_plan *plan;
  const td_symbols *symbols; // may be NULL
  td_map ids;                // of formulas, by their text
  td_map epochs;             // the plan's, by the compiler's
  size_t last_epoch;
  const char *unbound; // a symbol that was used before its epoch began
} td_plan_sizes;

// This makes the plan one with formulas, even for a number.
size_t td_formula_of(td_plan_sizes *sizes, td_size size);
// A number, or else a formula.
void td_export_size(td_plan_sizes *sizes, td_size size, size_t *number, size_t *formula);
td_plan_entry td_export_entry(td_plan_sizes *sizes, td_dtype type, td_dims shape);
// For a tensor that gets its shape from elsewhere: free wherever `shape` was not made as a number.
td_plan_entry td_open_entry(td_dtype type, td_dims shape);

bool td_epoch_has_guards(const td_plan_sizes *sizes, size_t epoch);
// Adds its guards. For any epoch but 0, the caller adds a bind step just then.
void td_export_epoch(td_plan_sizes *sizes, size_t epoch);
// The same for a symbol's epoch, and then guards for the range that the compiler takes it to have.
void td_export_symbol(td_plan_sizes *sizes, td_size symbol, const char *origin);
