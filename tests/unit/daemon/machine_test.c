#include "daemon/memory/machine.h"

#include "base/file.h"
#include "tests/unit/support/suite.h"

static void put(const char *name, const char *text) {
  const char *path = td_path_join(td_test_arena(), td_test_folder(), name);
  ck_assert_ok(td_make_folders(td_path_folder(td_test_arena(), path)));
  ck_assert_ok(td_write_file(path, td_bytes_of(text)));
}

START_TEST(the_lowest_limit_above_the_process_counts) {
  size_t whole = td_machine_memory(td_test_folder());
  ck_assert_uint_gt(whole, 64 << 20);
  put("proc/self/cgroup", "0::/system.slice/tensord.service\n");
  put("sys/fs/cgroup/system.slice/tensord.service/memory.max", "max\n");
  ck_assert_uint_eq(td_machine_memory(td_test_folder()), whole);
  put("sys/fs/cgroup/system.slice/memory.max", "5000000\n");
  ck_assert_uint_eq(td_machine_memory(td_test_folder()), 5000000);

  // In a container of the first version, its own group is mounted as the root.
  put("proc/self/cgroup", "5:cpu:/docker/1\n4:memory:/docker/1\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000\n");
  ck_assert_uint_eq(td_machine_memory(td_test_folder()), 7000000);
}
END_TEST

TD_SUITE("machine memory") { TD_TEST(the_lowest_limit_above_the_process_counts); }
