#include "daemon/memory/machine.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

// Versions 2 and 1: what marks the line in /proc/self/cgroup, and where the limit is.
static const struct {
  const char *mark, *mount, *file;
} hierarchies[] = {{"0::", "sys/fs/cgroup", "memory.max"},
                   {":memory:", "sys/fs/cgroup/memory", "memory.limit_in_bytes"}};

// The kernel gives its files no size. One that is missing is empty.
static char *read_text(td_arena *arena, const char *path) {
  enum { MOST_BYTES = 4096 };
  char *text = td_arena_alloc(arena, MOST_BYTES);
  FILE *file = fopen(path, "re");
  if (!file) return text;
  text[fread(text, 1, MOST_BYTES - 1, file)] = '\0';
  fclose(file);
  return text;
}

static int64_t lowest_limit(td_arena *arena, const char *mount, char *group, const char *file) {
  int64_t lowest = INT64_MAX, limit;
  for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
    *end = '\0';
    char *text = read_text(arena, td_arena_printf(arena, "%s%s/%s", mount, group, file));
    *strchrnul(text, '\n') = '\0';
    if (td_parse_int(text, &limit) && limit > 0) lowest = td_min64(lowest, limit);
  }
  return lowest;
}

size_t td_machine_memory(const char *root) {
  td_arena arena = {0};
  int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (size_t i = 0; i < TD_COUNT(hierarchies); i++) {
    char *line = strstr(read_text(&arena, td_path_join(&arena, root, "proc/self/cgroup")),
                        hierarchies[i].mark);
    if (line)
      bytes =
          td_min64(bytes, lowest_limit(&arena, td_path_join(&arena, root, hierarchies[i].mount),
                                       line + strlen(hierarchies[i].mark), hierarchies[i].file));
  }
  td_arena_release(&arena);
  return (uint64_t)bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}
