// What programs and their runs share. scripts/test-threads also runs these under ThreadSanitizer.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/support/suite.h"
#include "tests/unit/support/toy_device.h"

enum { SIZES = 16, STEP = 256, LONGEST = SIZES * STEP };

static td_program *load(td_device_set *devices, int64_t length) {
  td_plan plan = td_toy_plan(length);
  td_program *program = NULL;
  ck_assert_ok(td_toy_program(&plan, devices, &program));
  return program;
}

static void start(td_device_set *devices) {
  td_toy = (td_toy_ledger){0};
  td_device_set_init(devices);
}

// A run whose inputs are `first`, `first` + 1 and so on.
static td_run prepare(const td_program *program, int32_t first) {
  td_tensor *x = td_arena_copy(td_test_arena(), program->inputs.items, sizeof *x);
  int32_t *data = x->data = TD_NEW_ARRAY(td_test_arena(), int32_t, x->shape.dims[0]);
  for (int32_t i = 0; i < x->shape.dims[0]; i++) data[i] = first + i;
  td_run run = {program, .arena = td_test_arena(), .inputs = x};
  ck_assert_ok(td_thread_pool_create(2, &run.pool));
  ck_assert_ok(td_run_allocate_outputs(&run));
  return run;
}

static bool is_right(const td_run *run) {
  const int32_t *x = run->inputs->data, *y = run->outputs->data;
  for (int64_t i = 0; i < run->inputs->shape.dims[0]; i++)
    if (y[i] != 2 * x[i] + 2 * TD_TOY_WEIGHT) return false;
  return true;
}

static void assert_runs(const td_program *program) {
  td_run run = prepare(program, 1);
  ck_assert_ok(td_run_whole(&run));
  ck_assert(is_right(&run));
  td_thread_pool_destroy(run.pool);
}

static int idle_count(const td_device *device) {
  int count = 0;
  for (const td_workspace *at = device->workspaces.idle; at; at = at->next) count++;
  return count;
}

START_TEST(sixteen_sizes_share_a_device_a_weight_and_a_workspace) {
  td_device_set devices;
  td_program *programs[SIZES];
  start(&devices);
  for (int i = 0; i < SIZES; i++)
    assert_runs(programs[i] = load(&devices, (i * 5 % SIZES + 1) * STEP));
  const void *memory = devices.cpu.workspaces.idle->memory;
  int allocations = td_toy.allocations_made;
  for (int i = 0; i < SIZES; i++) assert_runs(programs[i]);
  ck_assert(td_toy.openings == 1 && td_toy.uploads == 1 && td_toy.queues == 1);
  ck_assert_int_eq(td_toy.allocations, 2);
  ck_assert_int_eq(td_toy.allocations_made, allocations);
  ck_assert_int_eq(idle_count(&devices.cpu), 1);
  ck_assert_ptr_eq(devices.cpu.workspaces.idle->memory, memory);
  for (int i = 0; i < SIZES; i++) td_program_free(programs[i]);
  ck_assert_int_eq(idle_count(&devices.cpu), 0);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_workspace_shrinks_when_its_largest_program_goes) {
  td_device_set devices;
  start(&devices);
  td_program *small = load(&devices, STEP), *large = load(&devices, LONGEST);
  const td_workspace_pool *pool = &devices.others->workspaces;
  ck_assert_uint_eq(pool->idle->bytes, 3 * sizeof(int32_t) * LONGEST);
  td_program_free(large);
  ck_assert_uint_eq(pool->idle->bytes, 3 * sizeof(int32_t) * STEP);
  assert_runs(small);
  td_program_free(small);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_swap_to_a_slightly_smaller_program_keeps_the_workspace) {
  td_device_set devices;
  start(&devices);
  td_program *old = load(&devices, LONGEST), *next = load(&devices, LONGEST - STEP);
  int allocations = td_toy.allocations_made;
  td_program_free(old);
  assert_runs(next);
  ck_assert_int_eq(td_toy.allocations_made, allocations);
  td_program_free(next);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_workspace_that_has_shrunk_is_paged_in) {
  enum { BYTES = 4 << 20, SMALLEST_PAGE = 4096 };
  td_workspace_pool pool;
  td_workspace_pool_init(&pool, NULL, NULL);
  td_reservation large = {3 * (size_t)BYTES}, small = {BYTES};
  ck_assert_ok(td_reserve_workspace(&pool, &large));
  ck_assert_ok(td_reserve_workspace(&pool, &small));
  td_cancel_reservation(&pool, &large);
  ck_assert_uint_eq(pool.idle->bytes, BYTES);
  unsigned char pages[BYTES / SMALLEST_PAGE];
  ck_assert_int_eq(mincore(pool.idle->memory, BYTES, pages), 0);
  for (int i = 0; i < BYTES / getpagesize(); i++) ck_assert(pages[i] & 1);
  td_cancel_reservation(&pool, &small);
  ck_assert_ptr_null(pool.idle);
}
END_TEST

enum { CALLS_TO_LOAD_AGAIN = 5 };

START_TEST(a_program_that_does_not_fit_leaves_the_others_running) {
  td_device_set devices;
  start(&devices);
  td_program *small = load(&devices, STEP), *large;
  td_plan plan = td_toy_plan(LONGEST);
  td_toy.calls_until_failure = _i + 1;
  ck_assert_fails(td_toy_program(&plan, &devices, &large), "the toy is full");
  int allocations = td_toy.allocations_made;
  assert_runs(small);
  ck_assert_int_eq(td_toy.allocations_made, allocations);
  td_program_free(small);
  td_assert_toy_is_closed();
}
END_TEST

// One stops after `_i` steps. Meanwhile another runs whole, a third is given up half way, and a
// larger program comes and goes.
START_TEST(a_run_can_pause_or_end_between_any_two_steps) {
  td_device_set devices;
  start(&devices);
  td_program *program = load(&devices, STEP);
  td_run paused = prepare(program, 1000), dropped = prepare(program, 2000);
  ck_assert_ok(td_run_begin(&paused));
  ck_assert_ok(td_run_begin(&dropped));
  for (int i = 0; i < _i; i++) {
    ck_assert_ok(td_run_step(&paused));
    ck_assert_ok(td_run_step(&dropped));
  }
  td_run_end(&dropped);
  assert_runs(program);
  ck_assert_int_eq(td_toy.queues, 2);
  td_program_free(load(&devices, LONGEST));
  while (td_run_has_steps(&paused)) ck_assert_ok(td_run_step(&paused));
  ck_assert_ok(td_run_deliver(&paused));
  td_run_end(&paused);
  ck_assert(is_right(&paused));
  ck_assert(idle_count(&devices.cpu) == 1 && td_toy.queues == 1);
  td_thread_pool_destroy(paused.pool);
  td_thread_pool_destroy(dropped.pool);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_run_holds_only_the_lane_of_its_step_and_can_be_cancelled_at_any) {
  td_device_set devices;
  start(&devices);
  td_program *program = load(&devices, STEP);
  td_usage usage = {0};
  td_turn turn;
  td_turn_init(&turn, 1, &usage);
  td_run run = prepare(program, 1);
  run.turn = &turn;
  ck_assert_ok(td_run_begin(&run));
  for (int i = 0; i < _i; i++) {
    ck_assert_ok(td_run_step(&run));
    bool is_on_cpu = program->steps.items[i].part == TD_HOST;
    ck_assert_ptr_eq(devices.cpu.lane.holder, is_on_cpu ? &turn : NULL);
    ck_assert_ptr_eq(devices.others->lane.holder, is_on_cpu ? NULL : &turn);
  }
  td_turn_cancel(&turn, td_fail(TD_UNAVAILABLE, "called off"));
  ck_assert_fails(td_run_step(&run), "called off");
  td_run_end(&run);
  td_turn_leave(&turn);
  td_turn_release(&turn);
  assert_runs(program);
  td_thread_pool_destroy(run.pool);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_run_that_finds_no_memory_fails_alone) {
  td_device_set devices;
  start(&devices);
  td_program *program = load(&devices, STEP);
  td_run first = prepare(program, 1), second = first;
  ck_assert_ok(td_run_begin(&first));
  td_toy.calls_until_failure = _i + 1;
  ck_assert_fails(td_run_whole(&second), "the toy is full");
  td_run_end(&first);
  assert_runs(program);
  td_thread_pool_destroy(first.pool);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

enum { RUNS_PER_THREAD = 300 };

typedef struct {
  td_run run;
  pthread_t thread;
  int failures;
  atomic_bool is_done;
} runner;

static void *keep_running(void *context) {
  runner *self = context;
  for (int i = 0; i < RUNS_PER_THREAD; i++) {
    memset(self->run.outputs->data, 0, td_tensor_bytes(self->run.outputs));
    td_status status = td_run_whole(&self->run);
    td_thread_pool_rest(self->run.pool);
    self->failures += status || !is_right(&self->run);
    td_status_free(status);
  }
  self->is_done = true;
  return NULL;
}

// With `_i`, other sizes are loaded and freed meanwhile, which replaces the workspaces.
START_TEST(two_threads_run_one_program) {
  td_device_set devices;
  start(&devices);
  td_program *program = load(&devices, STEP);
  runner runners[] = {{prepare(program, 1)}, {prepare(program, 5000)}};
  for (size_t i = 0; i < TD_COUNT(runners); i++)
    ck_assert_int_eq(pthread_create(&runners[i].thread, NULL, keep_running, &runners[i]), 0);
  for (int size = 0; _i && !(runners[0].is_done && runners[1].is_done); size++)
    td_program_free(load(&devices, (size % SIZES + 1) * STEP));
  for (size_t i = 0; i < TD_COUNT(runners); i++) {
    pthread_join(runners[i].thread, NULL);
    td_thread_pool_destroy(runners[i].run.pool);
  }
  ck_assert_int_eq(runners[0].failures + runners[1].failures, 0);
  ck_assert(idle_count(&devices.cpu) <= 2 && td_toy.queues <= 2);
  ck_assert_int_eq(td_toy.uploads, 1);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

TD_SUITE("run") {
  enum { STEPS = 5 };
  TD_TEST(sixteen_sizes_share_a_device_a_weight_and_a_workspace);
  TD_TEST(a_workspace_shrinks_when_its_largest_program_goes);
  TD_TEST(a_swap_to_a_slightly_smaller_program_keeps_the_workspace);
  TD_TEST(a_workspace_that_has_shrunk_is_paged_in);
  TD_TEST_EACH(a_program_that_does_not_fit_leaves_the_others_running, CALLS_TO_LOAD_AGAIN);
  TD_TEST_EACH(a_run_can_pause_or_end_between_any_two_steps, STEPS + 1);
  TD_TEST_EACH(a_run_holds_only_the_lane_of_its_step_and_can_be_cancelled_at_any, STEPS);
  TD_TEST_EACH(a_run_that_finds_no_memory_fails_alone, 2);
  TD_TEST_EACH(two_threads_run_one_program, 2);
}
