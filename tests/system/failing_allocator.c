// Preloaded into the daemon, it fails one large allocation. The file named by COUNTDOWN holds how
// many more there are until that one, and the test writes to it.
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LARGE = 64 << 10 };

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
// NOLINTEND(bugprone-reserved-identifier)

static atomic_int *countdown;

__attribute__((constructor)) static void start(void) {
  const char *path = getenv("COUNTDOWN");
  if (!path) return;
  countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED,
                   open(path, O_RDWR | O_CLOEXEC), 0);
  unsetenv("LD_PRELOAD");
}

static bool fails(size_t bytes) {
  if (bytes < LARGE || !countdown || --*countdown) return false;
  errno = ENOMEM;
  return true;
}

void *malloc(size_t bytes) { return fails(bytes) ? NULL : __libc_malloc(bytes); }

void *calloc(size_t count, size_t bytes) {
  return fails(count * bytes) ? NULL : __libc_calloc(count, bytes);
}

void *realloc(void *memory, size_t bytes) {
  return fails(bytes) ? NULL : __libc_realloc(memory, bytes);
}

int posix_memalign(void **out, size_t alignment, size_t bytes) {
  *out = fails(bytes) ? NULL : __libc_memalign(alignment, bytes);
  return *out ? 0 : ENOMEM;
}
