#include "daemon/memory/janitor.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/memory.h"
#include "daemon/timer.h"

enum { SWEEP_SECONDS = 1, PATIENCE_SECONDS = 2 };

static _Thread_local bool is_janitor;

typedef struct {
  td_work work;
  td_janitor *janitor;
  void (*free_it)(void *);
  void *object;
} disposal;

static void dispose(void *context) {
  const disposal *self = context;
  td_janitor *janitor = self->janitor;
  is_janitor = true;
  self->free_it(self->object);
#ifdef __GLIBC__
  malloc_trim(0); // it keeps freed memory unless that is at the end of a heap
#endif
  pthread_mutex_lock(&janitor->lock);
  janitor->unfreed--;
  pthread_cond_broadcast(&janitor->has_freed);
  pthread_mutex_unlock(&janitor->lock);
}

void td_janitor_dispose(td_janitor *self, void (*free_it)(void *), void *object) {
  disposal *job = td_alloc(sizeof *job);
  *job = (disposal){{dispose, free, job}, self, free_it, object};
  pthread_mutex_lock(&self->lock);
  self->unfreed++;
  pthread_mutex_unlock(&self->lock);
  td_worker_submit(self->worker, &job->work);
}

void td_janitor_sweep(td_janitor *self) { td_janitor_dispose(self, free, NULL); }

static void on_sweep(evutil_socket_t fd, short events, void *self) {
  (void)fd, (void)events;
  td_janitor_sweep(self);
}

void td_janitor_sweep_soon(td_janitor *self) {
  if (!evtimer_pending(self->sweep, NULL)) td_timer_start(self->sweep, SWEEP_SECONDS);
}

// Not for ever: freeing a program may need the lock of a device that the caller is opening.
bool td_janitor_await(td_janitor *self) {
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += PATIENCE_SECONDS;
  pthread_mutex_lock(&self->lock);
  bool has_freed =
      self->unfreed && !pthread_cond_timedwait(&self->has_freed, &self->lock, &deadline);
  pthread_mutex_unlock(&self->lock);
  return has_freed;
}

bool td_janitor_is_caller(void) { return is_janitor; }

td_status td_janitor_start(td_janitor *self, struct event_base *base) {
#ifdef __GLIBC__
  // Only free() shortens a thread's heap. With fast bins, malloc_trim would be the one to join
  // freed memory to its end, and up to 64 MiB would stay there.
  mallopt(M_MXFAST, 0);
#endif
  *self =
      (td_janitor){.sweep = evtimer_new(base, on_sweep, self), .lock = PTHREAD_MUTEX_INITIALIZER};
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&self->has_freed, &attributes);
  pthread_condattr_destroy(&attributes);
  return td_worker_create(base, "janitor", 1, &self->worker);
}

void td_janitor_stop(td_janitor *self) {
  td_worker_destroy(self->worker);
  if (self->sweep) event_free(self->sweep);
}
