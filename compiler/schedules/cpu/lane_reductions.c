#include "compiler/schedules/cpu/lane_reductions.h"

#include "base/checked.h"
#include "compiler/schedules/cpu/contraction.h"

enum { MAX_UNROLLED_TERMS = 8 };

static void reduce_in_vectors(td_stage *stage, int first, int64_t lanes) {
  td_expr all = td_fuse_all(stage, (size_t)(td_rank(stage->te) - first), stage->te->axes + first),
          terms = stage->reduce_axes.items[0];
  td_split_axes vectors = td_split(stage, all, lanes);
  td_move_innermost(stage, 2, (td_expr[]){terms, vectors.inner});
  if (td_most_values(terms) <= MAX_UNROLLED_TERMS) td_unroll(stage, terms);
  td_vectorize(stage, vectors.inner);
}

void td_reduce_side_by_side(const td_target *target, td_schedule *schedule, td_stage *totals,
                            int first, const td_stage *parent, td_expr axis) {
  int rank = td_rank(totals->te);
  int64_t lanes = td_lanes(target, td_type(totals->te)),
          shares = td_gcd(td_most_values(totals->reduce_axes.items[0]), lanes);
  for (bool is_first = true; shares > 1; shares /= 2, is_first = false) {
    td_split_axes terms = td_split(totals, totals->reduce_axes.items[0], is_first ? shares : 2);
    td_stage *partial = td_rfactor(schedule, totals, is_first ? terms.inner : terms.outer, rank);
    td_compute_at(partial, parent, axis);
    reduce_in_vectors(partial, first, is_first ? shares : lanes);
  }
  reduce_in_vectors(totals, first, lanes);
}
