// Where stages are computed, and how much of them.
#include "tests/unit/support/loops.h"

static td_ir storage, *const ir = &storage;

static void release(void) { td_ir_release(ir); }

static td_expr coefficient(td_expr row, td_expr column) {
  static const double table[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
  td_expr value = td_number(ir, TD_F32, 0);
  for (int i = 0; i < 16; i++)
    value = td_select(
        ir, td_and(ir, td_eq(ir, row, td_index(ir, i / 4)), td_eq(ir, column, td_index(ir, i % 4))),
        td_number(ir, TD_F32, table[i / 4][i % 4]), value);
  return value;
}

// Multiplies axis 0 or 1 of [4, 4, tiles, channels] by the table.
static td_te *transform(const char *name, td_te *source, int axis) {
  td_te *te = td_compute(ir, name, td_te_shape(source));
  td_expr at[] = {te->axes[0], te->axes[1], te->axes[2], te->axes[3]};
  at[axis] = td_reduce_axis(te, "k", 4);
  return td_define_reduction(te, TD_ADD,
                             td_mul(ir, coefficient(te->axes[axis], at[axis]), td_at(source, at)));
}

static void unroll_patch(td_stage *stage, td_expr lanes) {
  const td_te *te = stage->te;
  if (td_is_reduction(te)) {
    TD_REORDER(stage, te->reduce_axes.items[0], lanes);
    td_unroll(stage, te->reduce_axes.items[0]);
  }
  td_unroll(stage, te->axes[0]);
  td_unroll(stage, te->axes[1]);
  td_vectorize(stage, lanes);
}

// With _i set, each stage is attached to the next. Otherwise all are attached to the output.
START_TEST(tables_fold_away_in_a_chain_of_unrolled_stages) {
  td_te *x = td_test_input(ir, "x", TD_F32, TD_SHAPE(8, 8, 20));
  td_te *patch = td_compute(ir, "patch", TD_SHAPE(4, 4, 9, 20));
  const td_expr *at = patch->axes;
  td_define(patch, TD_AT(x, td_add(ir, td_muli(ir, td_divi(ir, at[2], 3), 2), at[0]),
                         td_add(ir, td_muli(ir, td_modi(ir, at[2], 3), 2), at[1]), at[3]));
  td_te *rows = transform("rows", patch, 0), *columns = transform("columns", rows, 1);
  td_te *out = td_compute(ir, "out", td_te_shape(patch));
  td_schedule *schedule = td_test_schedule(td_define(out, td_at(columns, out->axes)));

  td_stage *output = td_stage_of(schedule, out), *parent = output;
  td_split_axes channels = td_split(output, out->axes[3], 8);
  TD_REORDER(output, out->axes[2], channels.outer, out->axes[0], out->axes[1]);
  unroll_patch(output, channels.inner);
  td_expr axis = channels.outer;
  td_te *chain[] = {columns, rows, patch};
  for (size_t i = 0; i < TD_COUNT(chain); i++) {
    td_stage *stage = td_stage_of(schedule, chain[i]);
    TD_REORDER(stage, chain[i]->axes[2], chain[i]->axes[0], chain[i]->axes[1]);
    unroll_patch(stage, chain[i]->axes[3]);
    td_compute_at(stage, parent, axis);
    if (_i) parent = stage, axis = chain[i]->axes[2];
  }
  const char *text = td_optimized_text(schedule);
  ck_assert_int_eq(td_occurrences(text, "select"), 0);
  ck_assert_int_eq(td_occurrences(text, "for "), 2);
  td_assert_schedule_is_right(schedule);
}
END_TEST

static td_schedule *prefetching_two_lines(void) {
  td_te *w = td_test_input(ir, "w", TD_F32, TD_SHAPE(3, 10, 32));
  td_te *out = td_compute(ir, "out", TD_SHAPE(96));
  td_expr j = out->axes[0], k = td_reduce_axis(out, "k", 10);
  td_define_reduction(out, TD_ADD, TD_AT(w, td_divi(ir, j, 32), k, td_modi(ir, j, 32)));
  td_schedule *schedule = td_test_schedule(out);
  td_stage *stage = td_stage_of(schedule, out);
  TD_REORDER(stage, k, td_split(stage, j, 32).inner);
  td_prefetch_ahead(stage, w, k, 1000);
  return schedule;
}

START_TEST(iterations_can_share_their_prefetches) {
  td_schedule *schedule = prefetching_two_lines();
  td_stage *stage = td_stage_of(schedule, schedule->outputs.items[0]);
  td_pragma(stage, stage->leaves.items[0].axis, "share_prefetches", 1);
  const char *text = td_optimized_text(schedule);
  ck_assert_int_eq(td_occurrences(text, "prefetch"), 1);
  ck_assert_has(text, "i0.o % 2 * 16");
  td_assert_schedule_is_right(schedule);
}
END_TEST

START_TEST(each_line_that_an_iteration_reads_is_prefetched) {
  td_schedule *schedule = prefetching_two_lines();
  const char *text = td_optimized_text(schedule);
  ck_assert_int_eq(td_occurrences(text, "prefetch"), 2);
  ck_assert_has(text, "prefetch w[i0.o * 320 + k * 32 + 1000]");
  ck_assert_has(text, "prefetch w[i0.o * 320 + k * 32 + 1016]");
  td_assert_schedule_is_right(schedule);
}
END_TEST

TD_SUITE("placement") {
  tcase_add_checked_fixture(tests, NULL, release);
  TD_TEST_EACH(tables_fold_away_in_a_chain_of_unrolled_stages, 2);
  TD_TEST(iterations_can_share_their_prefetches);
  TD_TEST(each_line_that_an_iteration_reads_is_prefetched);
}
