// A plan's steps, as the body of a C function.
#pragma once

#include "base/text.h"
#include "graph-runtime/plan.h"

typedef struct {
  td_arena *arena;
  const td_plan *plan, *largest; // they are one, unless the plan has formulas
  const char **addresses;        // of the entries
  const char *scratch;
  const char **outputs; // for each head, its parameter if it is a result
  // For each head and each axis, the parameter that gets the extent if it is free.
  const char *(*lengths)[TD_MAX_RANK];
} td_c_steps;

td_status td_c_write_steps(const td_c_steps *steps, td_text *out);
