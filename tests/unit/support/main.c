#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "tests/unit/support/suite.h"

enum { TIMEOUT_SECONDS = 600 };

static SRunner *runner;
static td_arena arena;
static char *folder, **first_environment;

td_arena *td_test_arena(void) { return &arena; }

const char *td_test_folder(void) {
  if (!folder) folder = mkdtemp(td_arena_strdup(&arena, P_tmpdir "/tensord-test-XXXXXX"));
  return folder;
}

void td_add_gpu_rounds(TCase *tests, const TTest *test, const char *variable) {
  char *rest = getenv(variable);
  if (!rest || !getenv("TENSORD_TEST_GPU")) return;
  long first = strtol(rest, &rest, 10), end = strtol(rest + 1, NULL, 10);
  tcase_add_loop_test(tests, test, (int)first, (int)end);
}

int td_test_repeats(int short_count, int long_count) {
  const char *is_long = getenv("TENSORD_LONG");
  return is_long && *is_long ? long_count : short_count;
}

uint64_t td_test_first_seed(void) {
  const char *given = getenv("TENSORD_SEED");
  return given ? strtoull(given, NULL, 10) : 0;
}

int64_t td_test_random(uint64_t *state, int64_t end) {
  *state += 0x9e3779b97f4a7c15u;
  return (int64_t)(td_hash_mix(td_hash_mix(1, *state), 2) % (uint64_t)end);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

// Tests share a process, so one that changes the environment must not change it for the next.
static void restore_environment(void) {
  clearenv();
  for (size_t i = 0; first_environment[i]; i++) putenv(first_environment[i]);
}

static void clean_up(void) {
  restore_environment();
  if (folder) nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  folder = NULL;
  td_arena_release(&arena);
}

void td_register_suite(const char *name, void (*add_tests)(TCase *)) {
  Suite *suite = suite_create(name);
  TCase *tests = tcase_create(name);
  tcase_set_timeout(tests, TIMEOUT_SECONDS);
  tcase_add_checked_fixture(tests, NULL, clean_up);
  add_tests(tests);
  suite_add_tcase(suite, tests);
  if (runner) srunner_add_suite(runner, suite);
  else runner = srunner_create(suite);
}

int main(void) {
  size_t count = 0;
  while (environ[count]) count++;
  first_environment =
      memcpy(td_alloc((count + 1) * sizeof *environ), environ, (count + 1) * sizeof *environ);
  // One process, so that the leak check runs once rather than after every test. CK_FORK=yes
  // isolates.
  if (!getenv("CK_FORK")) srunner_set_fork_status(runner, CK_NOFORK);
  srunner_run_all(runner, CK_ENV);
  int failed = srunner_ntests_failed(runner);
  srunner_free(runner);
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
