// A new specialisation and the general program take the same shape's requests in turn, so that
// they are timed on real data and under the same load, and no run is wasted.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TD_CONTEST_RUNS = 15 };

typedef struct {
  int64_t ns[TD_CONTEST_RUNS];
  size_t count;
} td_contestant;

// Zeroed, it has just begun.
typedef struct {
  td_contestant special, general;
} td_contest;

bool td_is_specials_turn(const td_contest *contest);
void td_contestant_add(td_contestant *contestant, int64_t ns);
bool td_contest_is_over(const td_contest *contest);
// These two are for a contest that is over. A gain that could be noise does not win.
int64_t td_contestant_median(const td_contestant *contestant);
bool td_special_has_won(const td_contest *contest);
