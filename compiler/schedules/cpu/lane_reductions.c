#include "compiler/schedules/cpu/lane_reductions.h"

#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"

enum { MAX_UNROLLED_TERMS = 8 };

static void reduce_in_vectors(td_stage *stage, td_expr totals, int64_t lanes) {
  td_expr terms = stage->reduce_axes.items[0], lane = td_split(stage, totals, lanes).inner;
  td_move_innermost(stage, 2, (td_expr[]){terms, lane});
  if (td_most_values(terms) <= MAX_UNROLLED_TERMS) td_unroll(stage, terms);
  td_vectorize(stage, lane);
}

// The stage's last axis is the lanes.
static void reduce_in_register(td_schedule *schedule, td_stage *stage, int64_t lanes) {
  int last = td_rank(stage->te) - 1;
  td_stage *held = td_cache_write(schedule, stage, "local");
  td_split_axes vector = td_split(stage, stage->te->axes[last], lanes);
  td_vectorize(stage, vector.inner);
  td_compute_at(held, stage, vector.outer);
  reduce_in_vectors(held, held->te->axes[last], lanes);
}

static td_expr all_from(td_stage *stage, int first) {
  return td_fuse_all(stage, (size_t)(td_rank(stage->te) - first), stage->te->axes + first);
}

td_stage *td_reduce_side_by_side(const td_target *target, td_schedule *schedule, td_stage *totals,
                                 int first, const td_stage *parent, td_expr axis) {
  int rank = td_rank(totals->te);
  int64_t lanes = td_lanes(target, td_type(totals->te)),
          shares = td_gcd(td_most_values(totals->reduce_axes.items[0]), lanes);
  td_stage *reader = NULL;
  for (int64_t left = shares; left > 1; left /= 2) {
    bool joins = left < shares;
    td_split_axes terms = td_split(totals, totals->reduce_axes.items[0], joins ? 2 : shares);
    td_stage *partial = td_rfactor(schedule, totals, joins ? terms.outer : terms.inner, rank);
    td_compute_at(partial, parent, axis);
    if (joins) reduce_in_vectors(partial, all_from(partial, first), lanes);
    else reduce_in_register(schedule, reader = partial, shares);
  }
  reduce_in_vectors(totals, all_from(totals, first), lanes);
  return reader;
}
