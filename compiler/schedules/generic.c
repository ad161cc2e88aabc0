#include "compiler/schedules/algorithm.h"

#include "base/checked.h"
#include "devices/targets/machine.h"

// Iterations may be tiny and uneven, so it takes this many for one task of the machine model.
enum { ITERATIONS_PER_TASK = 4, MAX_UNROLLED_AXIS = 3 };
enum { LEAST_PLANNED = 16, VECTORS_PER_DIVISION = 32, MAX_RUNNING_VECTORS = 8 };

int64_t td_planned(td_size extent) {
  return td_max64(td_size_hint(extent), td_size_is_fixed(extent) ? 0 : LEAST_PLANNED);
}

double td_work_of(const td_te *te) {
  double work = (double)td_planned(td_element_count(te));
  for (size_t i = 0; i < te->reduce_axes.count; i++) {
    td_size terms = TD_SIZE(td_most_values(te->reduce_axes.items[i]));
    td_size_of_expr(te->reduce_extents.items[i], &terms);
    work *= (double)td_planned(terms);
  }
  return work;
}

td_expr td_fuse_outer_loops(td_stage *stage, td_expr last) {
  for (int i = td_leaf_position(stage, last) - 1; i >= 0; i--)
    last = td_fuse(stage, stage->leaves.items[i].axis, last);
  return last;
}

// Takes no more axes than needed, since each costs a division per task. `last_loop` stands for
// axis `last`, beyond which it does not go.
static void spread_over_threads(const td_target *target, td_stage *stage, int last,
                                td_expr last_loop) {
  const td_te *te = stage->te;
  int64_t wanted = td_task_count(target, td_work_of(te));
  if (wanted == 1 || stage->location != TD_AT_ROOT) return;
  td_expr tasks = stage->leaves.items[0].axis;
  int64_t count = td_size_hint(td_extent(te, 0));
  for (int i = 1; i <= last && count < wanted * ITERATIONS_PER_TASK; i++) {
    tasks = td_fuse(stage, tasks, i == last ? last_loop : te->axes[i]);
    count *= td_size_hint(td_extent(te, i));
  }
  td_parallel(stage, tasks);
}

// In a loop of free length each step waits for the one before, unless several totals take turns.
static int64_t count_running_vectors(const td_te *te, td_size length, int64_t lanes) {
  if (!te->reduce_extents.count ||
      td_is_const(te->reduce_extents.items[te->reduce_extents.count - 1]) ||
      !td_size_is_fixed(length))
    return 1;
  int64_t vectors = td_ceil_div(td_size_value(length), lanes), count = MAX_RUNNING_VECTORS;
  while (vectors % count) count--;
  return count;
}

void td_schedule_generic(const td_target *target, td_stage *stage) {
  td_schedule_in_lanes(target, stage, td_lanes(target, td_type(stage->te)));
}

void td_schedule_in_lanes(const td_target *target, td_stage *stage, int64_t lanes) {
  const td_te *te = stage->te;
  int last = td_rank(te) - 1;
  while (last > 0 && td_size_is(td_extent(te, last), 1)) last--;
  if (last < 0 || te->procedure) return;

  // Lanes cannot run loops of different lengths, as the rows of a sparse matrix have.
  for (size_t i = 0; i < te->reduce_extents.count; i++) {
    if (td_size_of_expr(te->reduce_extents.items[i], &(td_size){0})) continue;
    spread_over_threads(target, stage, last, te->axes[last]);
    return;
  }
  // Such as the colours of an image, which vectors would have to gather.
  td_size length = td_extent(te, last);
  if (last > 0 && td_size_at_most(length, MAX_UNROLLED_AXIS) && !td_is_reduction(te)) {
    td_unroll(stage, te->axes[last]);
    spread_over_threads(target, stage, last - 1, te->axes[last - 1]);
    return;
  }
  int64_t together = count_running_vectors(te, length, lanes);
  td_split_axes vectors = td_split(stage, te->axes[last], together * lanes);
  td_exprs inner = {0};
  for (size_t i = (size_t)last + 2; i < stage->leaves.count; i++)
    TD_PUSH(&te->ir->arena, &inner, stage->leaves.items[i].axis);
  TD_PUSH(&te->ir->arena, &inner, vectors.inner);
  td_reorder(stage, inner.count, inner.items);
  if (together > 1) {
    td_split_axes parts = td_split(stage, vectors.inner, lanes);
    td_unroll(stage, parts.outer);
    vectors.inner = parts.inner;
  }
  td_vectorize(stage, vectors.inner);
  if (!td_size_is_fixed(length))
    vectors.outer = td_split(stage, vectors.outer, VECTORS_PER_DIVISION).outer;
  spread_over_threads(target, stage, last, vectors.outer);
}

void td_schedule_whole(const td_target *target, td_schedule *schedule, const td_te *te) {
  td_stage *stage = td_stage_of(schedule, te);
  if (!stage) return;
  td_compute_root(stage);
  td_schedule_generic(target, stage);
}
