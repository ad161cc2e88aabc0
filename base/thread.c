#include "base/thread.h"

#include <errno.h>
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

// What LLVM and generated kernels are used to from glibc. Android gives 1 MiB, and musl 128 KiB.
enum { STACK_BYTES = 8 << 20 };

bool td_start_thread(pthread_t *thread, void *(*run)(void *), void *context) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int error = pthread_create(thread, &attributes, run, context);
  pthread_attr_destroy(&attributes);
  errno = error;
  return !error;
}

// From Linux 6.12, a thread that wakes need not wait for one with a longer slice. The usual one is
// at most 3 ms. Older kernels ignore this, and the share of the processor stays the same on all.
void td_thread_defer_to_wakers(void) {
  enum { SLICE_NS = 4000000 };
  static _Thread_local bool is_done;
  if (is_done) return;
  is_done = true;
  struct { // the kernel's sched_attr, which older C libraries lack
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
  } attributes = {0};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.slice_ns = SLICE_NS;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}
