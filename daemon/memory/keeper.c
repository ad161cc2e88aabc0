#include "daemon/memory/keeper.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/checked.h"
#include "daemon/memory/machine.h"

static void on_plea(evutil_socket_t fd, short events, void *context) {
  (void)events;
  td_keeper *self = context;
  eventfd_t count;
  eventfd_read(fd, &count);
  bool has_evicted = self->evict && self->evict(self->context);
  pthread_mutex_lock(&self->lock);
  self->has_evicted = has_evicted;
  self->answers++;
  pthread_cond_broadcast(&self->has_answer);
  pthread_mutex_unlock(&self->lock);
}

static bool evict_one(td_keeper *self) {
  if (pthread_equal(pthread_self(), self->loop_thread))
    return self->evict && self->evict(self->context);
  pthread_mutex_lock(&self->lock);
  uint64_t seen = self->answers;
  eventfd_write(event_get_fd(self->plea), 1);
  while (self->answers == seen) pthread_cond_wait(&self->has_answer, &self->lock);
  bool has_evicted = self->has_evicted;
  pthread_mutex_unlock(&self->lock);
  return has_evicted;
}

static bool free_something(td_keeper *self) {
  if (td_janitor_is_caller()) return false; // it would wait for itself
  if (td_janitor_await(self->janitor) || td_drop_idle_workspaces(self->workspaces)) return true;
  // What another thread's plea has just evicted may not be free yet.
  return evict_one(self) || td_janitor_await(self->janitor);
}

static td_status refusal(size_t bytes, size_t limit) {
  return td_fail_for_memory(bytes,
                            "it needs %zu more bytes of memory, but %zu are in use and "
                            "limits.max_memory is %zu",
                            bytes, td_budget_used(), limit);
}

static td_status charge(void *context, size_t bytes) {
  td_keeper *self = context;
  size_t limit = self->limit;
  for (bool has_hope = bytes <= limit; !td_budget_count(bytes, limit);) {
    if (!has_hope)
      return !self->refuses && td_budget_count(bytes, SIZE_MAX) ? TD_OK : refusal(bytes, limit);
    has_hope = free_something(self);
  }
  return TD_OK;
}

td_status td_keeper_make_room(td_keeper *self, size_t bytes) {
  TD_TRY(charge(self, bytes));
  td_budget_refund(bytes);
  return TD_OK;
}

// glibc raises its threshold to 32 MiB as large blocks come and go, and then each thread's heap
// keeps up to twice that after it was freed.
static void keep_little_freed_memory(int64_t limit) {
#ifdef __GLIBC__
  enum { SHARE = 512, LEAST = 128 << 10, MOST = 16 << 20 };
  int threshold = (int)td_min64(td_max64(limit / SHARE, LEAST), MOST);
  mallopt(M_MMAP_THRESHOLD, threshold);
  mallopt(M_TRIM_THRESHOLD, 2 * threshold);
#else
  (void)limit;
#endif
}

void td_keeper_set_limit(td_keeper *self, int64_t bytes) {
  // Without a limit, a quarter is left to the compiler and to all that is not counted.
  self->limit = !bytes                       ? self->machine_bytes / 4 * 3
                : (uint64_t)bytes < SIZE_MAX ? (size_t)bytes
                                             : SIZE_MAX;
  self->refuses = bytes;
  if (bytes) keep_little_freed_memory(bytes);
  td_status_free(td_keeper_make_room(self, 0));
}

td_status td_keeper_start(td_keeper *self, struct event_base *base, td_janitor *janitor,
                          td_workspace_pool *workspaces) {
  int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (fd < 0) return td_fail_errno("cannot keep count of memory");
  *self = (td_keeper){janitor,
                      workspaces,
                      .limit = SIZE_MAX,
                      .machine_bytes = td_machine_memory("/"),
                      .loop_thread = pthread_self(),
                      .plea = event_new(base, fd, EV_READ | EV_PERSIST, on_plea, self),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .has_answer = PTHREAD_COND_INITIALIZER};
  event_add(self->plea, NULL);
  td_budget_set_keeper((td_budget_keeper){charge, self});
  return TD_OK;
}

void td_keeper_stop(td_keeper *self) {
  if (!self->plea) return;
  td_budget_set_keeper((td_budget_keeper){0});
  int fd = event_get_fd(self->plea);
  event_free(self->plea);
  close(fd);
}
