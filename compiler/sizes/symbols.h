// The symbols of one model, and the guards that a run checks when it gives them values.
//
// A run passes through epochs. The inputs' extents are known in epoch 0, and another begins with
// each symbol that a kernel computes and with each body of a branch or a loop. A guard is checked
// at the start of its epoch, before any kernel that could rely on it. So the compiler learns from
// it: after x[1] == y[1] was required, the two are one symbol.
#pragma once

#include "base/map.h"
#include "compiler/sizes/size.h"

typedef struct td_symbol {
  const char *name;
  size_t epoch;
  size_t input; // in epoch 0: which of the graph's inputs, and which of its axes
  int axis;
} td_symbol;

typedef enum {
  TD_GUARD_EQUAL,
  TD_GUARD_AT_MOST,
  TD_GUARD_BROADCASTS, // they are equal, or one is 1
} td_guard_kind;

typedef struct {
  td_guard_kind kind;
  td_size left, right; // to be evaluated as they stand: settling them would apply the guard itself
  bool is_assumption;  // the model may be right without it, but this program is not
  size_t epoch;
  const char *origin; // the model's node that it is for; may be NULL
} td_size_guard;

typedef struct td_symbols {
  td_arena *arena;
  const char *const *origin;
  TD_LIST(td_size_guard) guards; // within an epoch, they must be checked in this order
  size_t last_epoch;
  size_t scope; // the epoch in which the innermost body that is being traced begins
  // Set once the model is traced. Passes keep its meaning, so whatever they require follows from
  // the guards that there are, even where that cannot be seen.
  bool is_sealed;

  td_map polynomials, atoms;
  uint32_t atom_count;
  size_t generation; // of what was learnt
} td_symbols;

td_size td_input_symbol(td_symbols *symbols, const char *name, size_t input, int axis,
                        int64_t hint);
// Begins an epoch. Whoever binds the symbol must keep it within `range`.
td_size td_computed_symbol(td_symbols *symbols, td_interval range, int64_t hint);

// Guards that are made between these two are checked only if the body runs, and say nothing about
// the symbols outside it. Entering begins an epoch, and returns what leaving needs.
size_t td_enter_scope(td_symbols *symbols);
void td_leave_scope(td_symbols *symbols, size_t outer);
bool td_size_is_known_before(td_size size, size_t epoch);

// Makes the relation hold from now on. False if it never can.
bool td_guard_sizes(td_guard_kind kind, td_size left, td_size right, bool is_assumption);
// For what the model itself needs. A request that breaks it is refused.
#define td_require_equal(a, b) td_guard_sizes(TD_GUARD_EQUAL, TD_SIZE(a), TD_SIZE(b), false)
#define td_require_at_most(a, b) td_guard_sizes(TD_GUARD_AT_MOST, TD_SIZE(a), TD_SIZE(b), false)
// For the usual one of several cases. A request that breaks it waits for a program of its own.
#define td_assume_equal(a, b) td_guard_sizes(TD_GUARD_EQUAL, TD_SIZE(a), TD_SIZE(b), true)
#define td_assume_at_most(a, b) td_guard_sizes(TD_GUARD_AT_MOST, TD_SIZE(a), TD_SIZE(b), true)
