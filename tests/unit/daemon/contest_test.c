#include "daemon/models/contest.h"

#include "base/memory.h"
#include "tests/unit/support/suite.h"

// Each repeats its times over and over.
static const struct {
  int64_t special[3], general[3];
  bool wins;
} contests[] = {
    {{90, 90, 90}, {100, 100, 100}, true},      {{100, 100, 100}, {100, 100, 100}, false},
    {{99, 99, 99}, {100, 100, 100}, false},     {{110, 110, 110}, {100, 100, 100}, false},
    {{5000, 90, 90}, {100, 100, 100}, true},    // some runs were interrupted
    {{100, 100, 100}, {5000, 100, 100}, false}, // likewise
    {{50, 95, 300}, {100, 40, 200}, false},     // a lower median, but most rounds are lost
};

START_TEST(only_a_clear_gain_wins) {
  td_contest contest = {0};
  size_t runs = 0;
  for (; !td_contest_is_over(&contest); runs++) {
    ck_assert_int_eq(td_is_specials_turn(&contest), runs % 2 == 0);
    if (runs % 2) td_contestant_add(&contest.general, contests[_i].general[runs / 2 % 3]);
    else td_contestant_add(&contest.special, contests[_i].special[runs / 2 % 3]);
  }
  ck_assert_uint_eq(runs, (size_t)TD_CONTEST_RUNS * 2);
  ck_assert_int_eq(td_special_has_won(&contest), contests[_i].wins);
}
END_TEST

TD_SUITE("contest") { TD_TEST_EACH(only_a_clear_gain_wins, TD_COUNT(contests)); }
