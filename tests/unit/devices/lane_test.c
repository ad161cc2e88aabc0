// Who gets a lane next, and kernels that give way. scripts/test-threads also runs these.
#include "devices/cpu/thread_pool.h"
#include "tests/unit/support/suite.h"

enum { URGENT = 1, USUAL = 100, MILLISECOND = 1000000 };

typedef struct {
  td_turn turn;
  td_usage usage;
} party;

static void join(party *self, td_lane *lane, int64_t rank, int64_t used_ms) {
  self->usage = (td_usage){used_ms * MILLISECOND, td_now_ns()};
  td_turn_init(&self->turn, rank, &self->usage);
  td_turn_queue(&self->turn, lane);
}

static void quit(party *self) {
  td_turn_leave(&self->turn);
  td_turn_release(&self->turn);
}

START_TEST(the_urgent_go_first_and_then_those_that_had_least) {
  td_lane lane = {PTHREAD_MUTEX_INITIALIZER};
  party holder, heavy, light, urgent;
  join(&holder, &lane, USUAL, 100);
  ck_assert(lane.holder == &holder.turn && !td_turn_is_over(&holder.turn));
  join(&heavy, &lane, USUAL, 100);
  join(&light, &lane, USUAL, 0);
  join(&urgent, &lane, URGENT, 100);
  ck_assert(td_turn_is_over(&holder.turn));
  quit(&holder);
  ck_assert_ptr_eq(lane.holder, &urgent.turn);
  quit(&urgent);
  ck_assert_ptr_eq(lane.holder, &light.turn);
  quit(&light);
  ck_assert(lane.holder == &heavy.turn && !td_turn_is_over(&heavy.turn));
  quit(&heavy);
  ck_assert(!lane.holder && !lane.waiting);
}
END_TEST

START_TEST(one_that_is_passed_over_gets_in_at_last) {
  td_lane lane = {PTHREAD_MUTEX_INITIALIZER};
  party urgent, humble;
  join(&urgent, &lane, URGENT, 0);
  join(&humble, &lane, USUAL, 0);
  while (!td_turn_is_over(&urgent.turn)) continue;
  td_turn_queue(&urgent.turn, &lane);
  ck_assert_ptr_eq(lane.holder, &humble.turn);
  while (!td_turn_is_over(&humble.turn)) continue;
  td_turn_queue(&humble.turn, &lane);
  ck_assert_ptr_eq(lane.holder, &urgent.turn);
  quit(&humble);
  quit(&urgent);
}
END_TEST

START_TEST(a_cancelled_turn_stops_waiting) {
  td_lane lane = {PTHREAD_MUTEX_INITIALIZER};
  party holder, waiter;
  join(&holder, &lane, USUAL, 0);
  join(&waiter, &lane, USUAL, 0);
  td_turn_cancel(&waiter.turn, td_fail(TD_UNAVAILABLE, "the first reason"));
  td_turn_cancel(&waiter.turn, td_fail(TD_UNAVAILABLE, "the second reason"));
  ck_assert_fails(td_turn_go_on(&waiter.turn), "the first reason");
  ck_assert(!waiter.turn.has_begun);
  quit(&waiter);
  ck_assert(!td_turn_is_over(&holder.turn));
  quit(&holder);
}
END_TEST

enum { ITERATIONS = 200, ITERATION_NS = 200000 };

// A run of a kernel that has one long loop.
typedef struct {
  party party;
  td_thread_pool *pool;
  bool cancels_itself;
  pthread_t thread;
  atomic_int visits[ITERATIONS], total;
  bool went_past_loop;
  td_status status;
} counter;

static void count_slowly(void *closure, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  counter *self = closure;
  for (int64_t i = begin; i < end; i++) {
    for (int64_t start = td_now_ns(); td_now_ns() - start < ITERATION_NS;) continue;
    self->visits[i]++;
    if (i == 0 && self->cancels_itself)
      td_turn_cancel(&self->party.turn, td_fail(TD_UNAVAILABLE, "called off"));
    self->total++;
  }
}

static int counting_kernel(void **args, const int64_t *sizes, const td_kernel_context *context) {
  (void)sizes;
  counter *self = args[0];
  context->parallel_for(context, count_slowly, self, ITERATIONS);
  self->went_past_loop = context->scratch == self;
  return 0;
}

static void *run_counter(void *context) {
  counter *self = context;
  self->status = td_turn_go_on(&self->party.turn);
  if (!self->status)
    self->status = td_thread_pool_run(self->pool, &self->party.turn, counting_kernel,
                                      (void *[]){self}, NULL, self);
  td_turn_leave(&self->party.turn);
  return NULL;
}

START_TEST(kernels_take_turns_within_their_loops) {
  td_lane lane = {PTHREAD_MUTEX_INITIALIZER};
  td_thread_pool *pool;
  ck_assert_ok(td_thread_pool_create(_i + 1, &pool));
  counter counters[] = {{.pool = pool}, {.pool = pool}, {.pool = pool}};
  for (size_t i = 0; i < TD_COUNT(counters); i++) join(&counters[i].party, &lane, USUAL, 0);
  for (size_t i = 0; i < TD_COUNT(counters); i++)
    ck_assert_int_eq(pthread_create(&counters[i].thread, NULL, run_counter, &counters[i]), 0);
  int64_t waited_ns = 0;
  for (size_t i = 0; i < TD_COUNT(counters); i++) {
    pthread_join(counters[i].thread, NULL);
    ck_assert_ok(counters[i].status);
    ck_assert(counters[i].went_past_loop);
    for (int j = 0; j < ITERATIONS; j++) ck_assert_int_eq(counters[i].visits[j], 1);
    waited_ns += counters[i].party.turn.waited_ns;
    td_turn_release(&counters[i].party.turn);
  }
  ck_assert_int_gt(waited_ns, 0);
  td_thread_pool_destroy(pool);
}
END_TEST

START_TEST(a_cancelled_kernel_ends_within_its_loop_and_the_pool_serves_on) {
  td_lane lane = {PTHREAD_MUTEX_INITIALIZER};
  td_thread_pool *pool;
  ck_assert_ok(td_thread_pool_create(1, &pool));
  counter cancelled = {.pool = pool, .cancels_itself = true}, next = {.pool = pool};
  join(&cancelled.party, &lane, USUAL, 0);
  run_counter(&cancelled);
  ck_assert_fails(cancelled.status, "called off");
  ck_assert(cancelled.total == 1 && !cancelled.went_past_loop);
  join(&next.party, &lane, USUAL, 0);
  run_counter(&next);
  ck_assert_ok(next.status);
  ck_assert_int_eq(next.total, ITERATIONS);
  quit(&cancelled.party);
  quit(&next.party);
  td_thread_pool_destroy(pool);
}
END_TEST

TD_SUITE("lane") {
  TD_TEST(the_urgent_go_first_and_then_those_that_had_least);
  TD_TEST(one_that_is_passed_over_gets_in_at_last);
  TD_TEST(a_cancelled_turn_stops_waiting);
  TD_TEST_EACH(kernels_take_turns_within_their_loops, 3);
  TD_TEST(a_cancelled_kernel_ends_within_its_loop_and_the_pool_serves_on);
}
