#include "compiler/driver/gpu_race.h"

#include "base/memory.h"
#include "tests/unit/support/suite.h"

static const struct {
  td_run_clocks run;
  int64_t cores, ns;
} runs[] = {
    {{1000, 990, 3900}, 4, 1000},  // an idle board
    {{1000, 990, 990}, 4, 1000},   // work for one thread only
    {{5000, 1000, 4000}, 4, 1000}, // a busy board
    {{1000, 250, 2100}, 2, 1000},  // eight threads, which waited only for each other
    {{1000, 0, 0}, 4, 1000},       // clocks too coarse to tell
};

START_TEST(waiting_for_a_core_does_not_count) {
  ck_assert_int_eq(td_unhindered_ns(runs[_i].run, runs[_i].cores), runs[_i].ns);
}
END_TEST

TD_SUITE("gpu_race") { TD_TEST_EACH(waiting_for_a_core_does_not_count, TD_COUNT(runs)); }
