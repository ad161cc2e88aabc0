#include "daemon/worker.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"

enum { SIGNAL_STACK_BYTES = 64 << 10, MOST_THREADS_OF_A_PARTY = 4, FAR_CHEAPER = 8 };

typedef struct {
  td_work *first, *last;
} queue;

typedef struct {
  td_worker *worker;
  td_work *work; // NULL while it is idle
  pthread_cond_t has_work;
  pthread_t handle;
} thread;

struct td_worker {
  const char *name;
  int wake_fd;
  struct event *wake;
  size_t pending;

  pthread_mutex_t lock; // for the rest
  queue waiting, finished;
  bool stopping;
  int thread_count, most_threads;
  thread threads[];
};

static void insert_after(queue *list, td_work *previous, td_work *work) {
  td_work **link = previous ? &previous->next : &list->first;
  work->next = *link;
  *link = work;
  if (!work->next) list->last = work;
}

static void remove_after(queue *list, td_work *previous, td_work *work) {
  *(previous ? &previous->next : &list->first) = work->next;
  if (!work->next) list->last = previous;
}

static bool is_held_up(const td_worker *self, const td_work *work) {
  int under_way = 0;
  for (int i = 0; i < self->thread_count && work->party; i++) {
    const td_work *other = self->threads[i].work;
    if (!other || other->party != work->party) continue;
    if (other->rank == work->rank && other->cost / FAR_CHEAPER <= work->cost) return true;
    under_way++;
  }
  return under_way >= MOST_THREADS_OF_A_PARTY;
}

static void *thread_main(void *context);

static thread *start_thread(td_worker *self) {
  if (self->thread_count == self->most_threads) return NULL;
  thread *fresh = &self->threads[self->thread_count];
  *fresh = (thread){self, .has_work = PTHREAD_COND_INITIALIZER};
  if (!td_start_thread(&fresh->handle, thread_main, fresh)) return NULL;
  pthread_setname_np(fresh->handle, self->name);
  self->thread_count++;
  return fresh;
}

static thread *find_idle_thread(td_worker *self, thread *preferred) {
  if (preferred && !preferred->work) return preferred;
  for (int i = 0; i < self->thread_count; i++)
    if (!self->threads[i].work) return &self->threads[i];
  return start_thread(self);
}

static void interrupt_optional_work(const td_worker *self) {
  int wanted = 0;
  for (const td_work *at = self->waiting.first; at; at = at->next) wanted += !at->is_optional;
  for (int i = 0; i < self->thread_count; i++) wanted -= self->threads[i].work->is_interrupted;
  for (int i = 0; i < self->thread_count && wanted > 0; i++) {
    td_work *work = self->threads[i].work;
    if (work->is_optional) wanted -= !atomic_exchange(&work->is_interrupted, true);
  }
}

// Gives threads to all the work that may begin. Returns the last, which is best woken once the lock
// is free.
static thread *hand_out(td_worker *self, thread *preferred) {
  thread *last = NULL;
  for (td_work *previous = NULL, *work = self->waiting.first, *next; work; work = next) {
    next = work->next;
    if (is_held_up(self, work)) {
      previous = work;
      continue;
    }
    thread *idle = find_idle_thread(self, preferred);
    if (!idle) {
      interrupt_optional_work(self);
      break;
    }
    remove_after(&self->waiting, previous, work);
    if (work->lane) td_turn_queue(&work->turn, work->lane);
    if (last) pthread_cond_signal(&last->has_work);
    (last = idle)->work = work;
  }
  return last;
}

static void unlock_and_wake(td_worker *self, thread *sleeper) {
  pthread_mutex_unlock(&self->lock);
  if (sleeper) pthread_cond_signal(&sleeper->has_work);
}

static td_work *await_work(thread *self) {
  td_worker *worker = self->worker;
  pthread_mutex_lock(&worker->lock);
  while (!self->work && !worker->stopping) pthread_cond_wait(&self->has_work, &worker->lock);
  td_work *work = self->work;
  pthread_mutex_unlock(&worker->lock);
  return work;
}

static void finish_work(thread *self, td_work *work) {
  td_worker *worker = self->worker;
  pthread_mutex_lock(&worker->lock);
  self->work = NULL;
  // Its successor gets in line first, so that nobody less urgent slips in between them.
  thread *sleeper = hand_out(worker, self);
  td_turn_leave(&work->turn);
  bool loop_knows = worker->finished.first;
  insert_after(&worker->finished, worker->finished.last, work);
  unlock_and_wake(worker, sleeper);
  if (!loop_knows) eventfd_write(worker->wake_fd, 1);
}

// With a stack of its own, the handler of a crash can run even if the crash was an overflow.
static void *thread_main(void *self) {
  stack_t own = {td_alloc(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES}, previous;
  sigaltstack(&own, &previous);
  for (td_work *work; (work = await_work(self));) {
    work->run(work->context);
    finish_work(self, work);
  }
  sigaltstack(&previous, NULL);
  free(own.ss_sp);
  return NULL;
}

static void on_finished(evutil_socket_t fd, short events, void *context) {
  (void)events;
  td_worker *self = context;
  eventfd_t count;
  eventfd_read(fd, &count);
  pthread_mutex_lock(&self->lock);
  td_work *work = self->finished.first;
  self->finished = (queue){0};
  pthread_mutex_unlock(&self->lock);
  for (td_work *next; work; work = next) {
    next = work->next;
    self->pending--;
    td_turn_release(&work->turn);
    work->done(work->context);
  }
}

td_status td_worker_create(struct event_base *base, const char *name, int most_threads,
                           td_worker **out) {
  int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (wake_fd < 0) return td_fail_errno("cannot start the thread %s", name);
  td_worker *self = td_alloc(sizeof *self + (size_t)most_threads * sizeof(thread));
  *self =
      (td_worker){name, wake_fd, event_new(base, wake_fd, EV_READ | EV_PERSIST, on_finished, self),
                  .lock = PTHREAD_MUTEX_INITIALIZER, .most_threads = most_threads};
  event_add(self->wake, NULL);
  // With one thread for certain, work only waits longer if there can be no more.
  if (!start_thread(self)) {
    td_worker_destroy(self);
    return td_fail(TD_EXHAUSTED, "cannot start the thread %s", name);
  }
  *out = self;
  return TD_OK;
}

void td_worker_destroy(td_worker *self) {
  if (!self) return;
  pthread_mutex_lock(&self->lock);
  self->stopping = true;
  pthread_mutex_unlock(&self->lock);
  for (int i = 0; i < self->thread_count; i++) {
    pthread_cond_signal(&self->threads[i].has_work);
    pthread_join(self->threads[i].handle, NULL);
  }
  event_free(self->wake);
  close(self->wake_fd);
  free(self);
}

void td_worker_submit(td_worker *self, td_work *work) {
  self->pending++;
  if (work->lane) td_turn_init(&work->turn, work->rank, work->party);
  pthread_mutex_lock(&self->lock);
  td_work *previous = self->waiting.last;
  if (previous && previous->rank > work->rank) {
    previous = NULL;
    for (td_work *at = self->waiting.first; at->rank <= work->rank; at = at->next) previous = at;
  }
  insert_after(&self->waiting, previous, work);
  unlock_and_wake(self, hand_out(self, NULL));
}

bool td_worker_cancel(td_worker *self, td_work *work) {
  pthread_mutex_lock(&self->lock);
  td_work *previous = NULL, *at = self->waiting.first;
  for (; at && at != work; at = at->next) previous = at;
  if (at) remove_after(&self->waiting, previous, at);
  pthread_mutex_unlock(&self->lock);
  if (!at) return false;
  self->pending--;
  td_turn_release(&work->turn);
  return true;
}

void td_work_cancel_turn(td_work *work, td_status reason) {
  if (work->turn.usage) td_turn_cancel(&work->turn, reason);
  else td_status_free(reason);
}

void td_worker_set_optional(td_worker *self, td_work *work, bool is_optional) {
  pthread_mutex_lock(&self->lock);
  work->is_optional = is_optional;
  unlock_and_wake(self, hand_out(self, NULL));
}

size_t td_worker_pending(const td_worker *self) { return self->pending; }

void td_worker_visit(td_worker *self, void (*visit)(td_work *, void *), void *context) {
  pthread_mutex_lock(&self->lock);
  for (int i = 0; i < self->thread_count; i++)
    if (self->threads[i].work) visit(self->threads[i].work, context);
  pthread_mutex_unlock(&self->lock);
}
