// A loop is dealt out as one contiguous share per thread. A thread eats its own share from the
// front and then the others' from the back. The loop ends when its iterations are done, not when
// every thread has reported, so a worker that is asleep or descheduled delays nobody.
//
// To give way, the driving thread takes back what is left of the shares, and deals it out again
// when its turn has come. Between pieces the pool holds nothing of a run's.
#include "devices/cpu/thread_pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "devices/cpu/detect.h"

enum { SPIN_NS = 500000, SPINS_PER_YIELD = 256, CACHE_LINE = 64 };
// Pieces grow while they take less than this, so that a run soon sees when it has to give way.
enum { QUICK_PIECE_NS = 50000, PIECE_GROWTH = 4 };

typedef struct {
  alignas(CACHE_LINE) _Atomic uint64_t share; // begin in the low half, end in the high
  alignas(CACHE_LINE) td_thread_pool *pool;
  void *scratch;
  pthread_t thread;
} worker;

typedef struct {
  td_task task;
  void *closure;
  int64_t count, grain;
} parallel_loop;

// One call of a kernel.
typedef struct {
  td_kernel_context context; // first, so that it leads back here
  td_thread_pool *pool;
  td_turn *turn;
  jmp_buf *cancelled;
} kernel_call;

struct td_thread_pool {
  kernel_call lone_call; // for a caller that takes no turns
  // Read only while holding unfinished iterations, which keeps it from being replaced.
  parallel_loop loop;

  size_t scratch_bytes;
  int size, started;
  alignas(CACHE_LINE) atomic_uint generation;
  atomic_int sleepers;
  atomic_bool resting, stopping, came_back_soon;
  _Atomic int64_t rested_ns; // 0 once there has been more work
  alignas(CACHE_LINE) _Atomic int64_t unfinished;
  worker workers[];
};

// Yields now and then, in case the thread that we wait for shares our core.
static void spin(unsigned *spins) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  __asm__ volatile("yield");
#endif
  if (++*spins % SPINS_PER_YIELD == 0) sched_yield();
}

static int64_t units_in(uint64_t share) { return (int64_t)((share >> 32) - (uint32_t)share); }

// Takes a quarter of what is left, but at most `*longest` units. Returns how many it did.
static int64_t run_piece(worker *self, worker *owner, uint64_t *longest) {
  uint64_t share = owner->share, quarter, piece;
  do {
    if (!(quarter = (uint64_t)(units_in(share) + 3) / 4)) return 0;
    piece = quarter < *longest ? quarter : *longest;
  } while (!atomic_compare_exchange_weak(&owner->share, &share,
                                         self == owner ? share + piece : share - (piece << 32)));

  const parallel_loop *loop = &self->pool->loop;
  int64_t begin = (int64_t)(self == owner ? (uint32_t)share : (share >> 32) - piece),
          end = begin + (int64_t)piece, start_ns = piece < quarter ? td_now_ns() : 0;
  loop->task(loop->closure, begin * loop->grain, td_min64(end * loop->grain, loop->count),
             self->scratch);
  if (start_ns && td_now_ns() - start_ns < QUICK_PIECE_NS) *longest *= PIECE_GROWTH;
  return (int64_t)piece;
}

// Returns false if it stopped because the turn is over.
static bool work(worker *self, const td_turn *turn) {
  td_thread_pool *pool = self->pool;
  uint64_t longest = 1;
  bool may_go_on = true;
  for (int i = 0; i < pool->size && may_go_on; i++) {
    worker *owner = &pool->workers[(self - pool->workers + i) % pool->size];
    int64_t done = 0;
    for (int64_t piece; may_go_on && (piece = run_piece(self, owner, &longest)); done += piece)
      may_go_on = !turn || !td_turn_is_over(turn);
    if (done) pool->unfinished -= done;
  }
  return may_go_on;
}

static void await_generation(td_thread_pool *pool, unsigned seen) {
  int64_t deadline = td_now_ns() + SPIN_NS;
  for (unsigned spins = 0; pool->generation == seen; spin(&spins)) {
    if (!pool->resting && (spins % SPINS_PER_YIELD || td_now_ns() < deadline)) continue;
    pool->sleepers++;
    syscall(SYS_futex, &pool->generation, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    pool->sleepers--;
  }
}

static void start_generation(td_thread_pool *pool) {
  int64_t rested_ns = pool->rested_ns ? atomic_exchange(&pool->rested_ns, 0) : 0;
  if (rested_ns) pool->came_back_soon = td_now_ns() - rested_ns < SPIN_NS;
  pool->resting = false;
  pool->generation++;
  if (pool->sleepers)
    syscall(SYS_futex, &pool->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

// On a chip with big and little cores, one share on a little core would hold up every loop.
static void keep_to_fast_cores(const td_thread_pool *pool) {
  static _Thread_local bool is_placed;
  const cpu_set_t *fast = &td_cpu_detect()->fast_cpus;
  if (!is_placed && pool->size <= CPU_COUNT(fast)) sched_setaffinity(0, sizeof *fast, fast);
  is_placed = true;
}

static void *worker_main(void *argument) {
  worker *self = argument;
  keep_to_fast_cores(self->pool);
  td_thread_defer_to_wakers();
  for (;;) {
    unsigned seen = self->pool->generation;
    if (self->pool->stopping) return NULL;
    work(self, NULL);
    await_generation(self->pool, seen);
  }
}

// Returns whether the loop is done. If the turn ended first, `shares` has what is left.
static bool run_shares(const kernel_call *call, const parallel_loop *loop, uint64_t *shares) {
  td_thread_pool *pool = call->pool;
  int64_t dealt = 0, left = 0;
  for (int i = 0; i < pool->size; i++) dealt += units_in(shares[i]);
  pool->loop = *loop;
  pool->unfinished = dealt;
  for (int i = 0; i < pool->size; i++) pool->workers[i].share = shares[i];
  start_generation(pool);
  if (!work(&pool->workers[0], call->turn)) {
    for (int i = 0; i < pool->size; i++)
      left += units_in(shares[i] = atomic_exchange(&pool->workers[i].share, 0));
    pool->unfinished -= left;
  }
  for (unsigned spins = 0; pool->unfinished;) spin(&spins);
  return !left;
}

static void give_way(const kernel_call *call) {
  td_status cancellation = td_turn_go_on(call->turn);
  if (!cancellation) return;
  td_status_free(cancellation);
  _longjmp(*call->cancelled, 1);
}

static void parallel_for(const td_kernel_context *context, td_task task, void *closure,
                         int64_t count) {
  const kernel_call *call = (const kernel_call *)context;
  td_thread_pool *pool = call->pool;
  if (call->turn && td_turn_is_over(call->turn)) give_way(call);
  if (count <= 1 || (pool->size == 1 && !call->turn)) {
    if (count > 0) task(closure, 0, count, pool->workers[0].scratch);
    return;
  }
  parallel_loop loop = {task, closure, count, td_ceil_div(count, INT32_MAX)};
  uint64_t units = (uint64_t)td_ceil_div(count, loop.grain), size = (uint64_t)pool->size;
  uint64_t shares[size];
  for (uint64_t i = 0; i < size; i++) shares[i] = units * i / size | units * (i + 1) / size << 32;
  while (!run_shares(call, &loop, shares)) give_way(call);
}

td_status td_thread_pool_create(int threads, td_thread_pool **out) {
  TD_TRY_GIVEN(out);
  if (threads < 1) return td_fail(TD_INVALID, "a pool needs at least 1 thread, not %d", threads);
  size_t bytes = sizeof(td_thread_pool) + (size_t)threads * sizeof(worker);
  void *memory;
  TD_TRY(td_alloc_data(bytes, &memory));
  td_thread_pool *pool = memset(memory, 0, bytes);
  pool->lone_call = (kernel_call){{parallel_for}, pool};
  pool->size = threads;
  pool->resting = true;
  for (int i = 0; i < threads; i++) pool->workers[i].pool = pool;
  for (pool->started = 1; pool->started < threads; pool->started++) {
    worker *next = &pool->workers[pool->started];
    if (td_start_thread(&next->thread, worker_main, next)) continue;
    td_thread_pool_destroy(pool);
    return td_fail(TD_EXHAUSTED, "cannot start %d threads", threads);
  }
  *out = pool;
  return TD_OK;
}

void td_thread_pool_destroy(td_thread_pool *pool) {
  if (!pool) return;
  pool->stopping = true;
  start_generation(pool);
  for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
  for (int i = 0; i < pool->size; i++) free(pool->workers[i].scratch);
  free(pool);
}

int td_thread_pool_size(const td_thread_pool *pool) { return pool->size; }

td_status td_thread_pool_reserve(td_thread_pool *pool, size_t thread_scratch_bytes) {
  keep_to_fast_cores(pool);
  if (thread_scratch_bytes <= pool->scratch_bytes) return TD_OK;
  for (int i = 0; i < pool->size; i++) {
    void *larger;
    TD_TRY(td_alloc_data(thread_scratch_bytes, &larger));
    free(pool->workers[i].scratch);
    pool->workers[i].scratch = larger;
  }
  pool->scratch_bytes = thread_scratch_bytes;
  return TD_OK;
}

const td_kernel_context *td_thread_pool_context(td_thread_pool *pool, void *scratch) {
  pool->lone_call.context.scratch = scratch;
  return &pool->lone_call.context;
}

// A cancelled kernel is left by a jump, since its later stages could not trust what an unfinished
// loop has written. Generated code holds nothing that would have to be freed.
td_status td_thread_pool_run(td_thread_pool *pool, td_turn *turn, td_cpu_kernel kernel, void **args,
                             const int64_t *sizes, void *scratch) {
  if (turn) td_thread_defer_to_wakers();
  jmp_buf cancelled;
  if (_setjmp(cancelled)) return td_turn_go_on(turn); // which fails again
  kernel_call call = {{parallel_for, scratch}, pool, turn, &cancelled};
  int result = kernel(args, sizes, &call.context);
  return result ? td_fail(TD_SYSTEM, "the kernel failed with code %d", result) : TD_OK;
}

// Waking a core takes as long as a small model's run, so requests that follow each other closely
// keep the workers spinning.
void td_thread_pool_rest(td_thread_pool *pool) {
  pool->rested_ns = td_now_ns();
  if (!pool->came_back_soon) pool->resting = true;
}
