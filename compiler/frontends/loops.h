// A model's loops, whatever its format. What they carry may be sequences.
#pragma once

#include "compiler/frontends/branches.h"

enum { TD_MAX_UNROLLED_ROUNDS = 4096 };

typedef struct {
  td_value condition;  // for the first round
  td_size most_rounds; // beyond TD_MAX_SIZE, there is no limit
  td_values initial;
  // NULL, or for each of those, whether the body is known to hand it on as it is. A weight that is
  // passed round so stays a constant.
  const bool *is_kept;
  size_t row_count;
  // From the round's number, an int64, and the carried values. Gives the condition for the next
  // round, the next values, and the rows.
  td_tracer body;
  // Up to this many rounds of fixed shapes are unrolled only to spare the steps between them.
  int64_t spare_rounds;
} td_model_loop;

// The last values, and then each row's stack, which is NULL if there is known to be no round.
//
// The run repeats the body. Rounds whose number is known are unrolled instead where the body cannot
// be traced once for all of them, or where they are few and it pays: it keeps changing shapes
// fixed, and the results of constants constant. A loop that the data may end early is
// unrolled to its most rounds where it must be, as in a graph with no steps.
td_values td_import_loop(td_graph *graph, const td_model_loop *loop);
