// Each test file ends with a TD_SUITE block that adds its tests. CK_RUN_SUITE=NAME runs one suite.
#pragma once

#include <check.h>
#include <stdint.h>
#include <string.h>

#include "base/arena.h"
#include "base/memory.h"

#define TD_SUITE(name)                                                                             \
  static void add_tests(TCase *tests);                                                             \
  __attribute__((constructor)) static void register_suite(void) {                                  \
    td_register_suite(name, add_tests);                                                            \
  }                                                                                                \
  static void add_tests(TCase *tests)

#define TD_TEST(test) tcase_add_test(tests, test)
// Runs the test once for each _i below `count`.
#define TD_TEST_EACH(test, count) tcase_add_loop_test(tests, test, 0, (int)(count))

#define ck_assert_ok(expression)                                                                   \
  do {                                                                                             \
    td_status unwanted = (expression);                                                             \
    ck_assert_msg(!unwanted, "%s", td_status_message(unwanted));                                   \
  } while (0)

#define ck_assert_fails(expression, words)                                                         \
  do {                                                                                             \
    td_status failure = (expression);                                                              \
    ck_assert_msg(failure &&strstr(td_status_message(failure), words),                             \
                  "wanted \"%s\", got \"%s\"", words, td_status_message(failure));                 \
    td_status_free(failure);                                                                       \
  } while (0)

void td_register_suite(const char *name, void (*add_tests)(TCase *));
// For a test that needs the device in TENSORD_TEST_GPU. "3-7" in the variable is rounds 3 to 6.
void td_add_gpu_rounds(TCase *tests, const TTest *test, const char *variable);

// Released after each test, as is the folder, which starts empty.
td_arena *td_test_arena(void);
const char *td_test_folder(void);
// `short_count`, or `long_count` under scripts/test --long.
int td_test_repeats(int short_count, int long_count);
// Of random tests: 0, or TENSORD_SEED.
uint64_t td_test_first_seed(void);
// A number in [0, end), from a generator that any seed starts.
int64_t td_test_random(uint64_t *state, int64_t end);
