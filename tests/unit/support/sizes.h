// Formulas and guards in plain integer arithmetic, apart from the code that runs them.
#pragma once

#include "compiler/sizes/symbols.h"

typedef struct {
  int64_t (*of)(const td_symbol *symbol, const void *context);
  const void *context;
} td_symbol_values;

int64_t td_combine_numbers(td_size_kind kind, int64_t a, int64_t b);
// Of the formula as it stands.
int64_t td_size_under(td_size size, td_symbol_values values);
bool td_relation_holds(td_guard_kind kind, int64_t left, int64_t right);
bool td_guard_holds_under(const td_size_guard *guard, td_symbol_values values);
