#include "daemon/models/contest.h"

#include <stdlib.h>

static const double most_share_of_winner = 0.97;

bool td_is_specials_turn(const td_contest *self) {
  return self->special.count <= self->general.count;
}

void td_contestant_add(td_contestant *self, int64_t ns) {
  if (self->count < TD_CONTEST_RUNS) self->ns[self->count++] = ns;
}

bool td_contest_is_over(const td_contest *self) {
  return self->special.count == TD_CONTEST_RUNS && self->general.count == TD_CONTEST_RUNS;
}

static int shortest_first(const void *left, const void *right) {
  const int64_t *a = left, *b = right;
  return (*a > *b) - (*a < *b);
}

int64_t td_contestant_median(const td_contestant *self) {
  td_contestant sorted = *self;
  qsort(sorted.ns, sorted.count, sizeof *sorted.ns, shortest_first);
  return sorted.ns[sorted.count / 2];
}

bool td_special_has_won(const td_contest *self) {
  size_t wins = 0;
  for (size_t i = 0; i < TD_CONTEST_RUNS; i++) wins += self->special.ns[i] < self->general.ns[i];
  return wins * 3 >= (size_t)TD_CONTEST_RUNS * 2 &&
         (double)td_contestant_median(&self->special) <=
             most_share_of_winner * (double)td_contestant_median(&self->general);
}
