// Plans with formulas, written by hand for the toy device.
#include "graph-runtime/heap.h"
#include "tests/unit/support/suite.h"
#include "tests/unit/support/toy_device.h"

enum { ZERO, X_LENGTH, Z_LENGTH, NINE, X_AND_Z, COUNT, COUNT_SQUARED };
enum { X, Z, HOW_MANY, SUM, LONG, UP, WEIGHT, THERE, DOWN };
enum { BIND_NODE = 4, GUARD_OF_LENGTHS = 0 };

static td_plan_entry vector_of(size_t formula) {
  return (td_plan_entry){TD_I32, TD_SHAPE(TD_FREE_DIM), .extents = TD_READS(formula).items};
}

static void add_step(td_plan *plan, td_plan_node node) {
  node.first_output = plan->entries.count;
  TD_PUSH(td_test_arena(), &plan->nodes, node);
}

// y is the start of x + z + z + weight, as long as an input says. The toy adds the weight.
static td_plan general_plan(void) {
  static const td_formula formulas[] = {{TD_FORMULA_NUMBER},
                                        {TD_FORMULA_EXTENT, 0, 0},
                                        {TD_FORMULA_EXTENT, 1, 0},
                                        {TD_FORMULA_NUMBER, 9},
                                        {TD_FORMULA_ADD, X_LENGTH, Z_LENGTH},
                                        {TD_FORMULA_SYMBOL, 1},
                                        {TD_FORMULA_MUL, COUNT, COUNT}};
  static const td_plan_guard guards[] = {{TD_MUST_EQUAL, Z_LENGTH, X_LENGTH, .origin = "add"},
                                         {TD_MUST_NOT_EXCEED, NINE, X_AND_Z, .is_assumption = true},
                                         {TD_MUST_NOT_EXCEED, COUNT, X_LENGTH, 1}};
  td_plan plan = {
      .formulas = {td_arena_copy(td_test_arena(), formulas, sizeof formulas), TD_COUNT(formulas)},
      .guards = {td_arena_copy(td_test_arena(), guards, sizeof guards), TD_COUNT(guards)}};
  td_toy_add(&plan, (td_plan_node){"x"}, (td_plan_entry){TD_I32, TD_SHAPE(TD_FREE_DIM)});
  td_toy_add(&plan, (td_plan_node){"z"}, (td_plan_entry){TD_I32, TD_SHAPE(TD_FREE_DIM)});
  td_toy_add(&plan, (td_plan_node){"how many"}, (td_plan_entry){TD_I64});
  td_toy_add(&plan, (td_plan_node){"sum", "add", TD_READS(X, Z)}, vector_of(X_LENGTH));
  add_step(&plan, (td_plan_node){"count", TD_BIND, TD_READS(HOW_MANY)});
  td_toy_add(&plan, (td_plan_node){"long", "add", TD_READS(SUM, Z)}, vector_of(COUNT));
  td_toy_add(&plan, (td_plan_node){"up", TD_COPY, TD_READS(LONG), .device = "toy"},
             vector_of(COUNT));
  td_toy_add(&plan, (td_plan_node){"weight", .device = "toy"},
             (td_plan_entry){TD_I32, TD_SHAPE(TD_TOY_WEIGHT_LENGTH)});
  td_toy_add(&plan, (td_plan_node){"there", "add", TD_READS(UP, WEIGHT), .device = "toy"},
             vector_of(COUNT));
  td_toy_add(&plan, (td_plan_node){"down", TD_COPY, TD_READS(THERE)}, vector_of(COUNT));
  TD_PUSH(td_test_arena(), &plan.outputs, (td_plan_output){"y", DOWN});
  TD_PUSH(td_test_arena(), &plan.outputs, (td_plan_output){"again", X});
  plan.entries.items[X].extents = TD_READS(X_LENGTH).items;
  return plan;
}

static td_program *load(td_device_set *devices) {
  td_plan plan = general_plan();
  td_program *program = NULL;
  td_toy = (td_toy_ledger){0};
  ck_assert_ok(td_toy_program(&plan, devices, &program));
  return program;
}

static td_tensor counting(int64_t length) {
  int32_t *data = TD_NEW_ARRAY(td_test_arena(), int32_t, length);
  for (int32_t i = 0; i < length; i++) data[i] = i;
  return (td_tensor){NULL, TD_I32, TD_SHAPE(length), data};
}

static td_run request(const td_program *program, int64_t x, int64_t z, int64_t count) {
  td_arena *arena = td_test_arena();
  td_tensor inputs[] = {
      counting(x), counting(z), {NULL, TD_I64, .data = td_arena_copy(arena, &count, sizeof count)}};
  return (td_run){program, .arena = arena, .inputs = td_arena_copy(arena, inputs, sizeof inputs)};
}

static td_status run_alone(td_run *run) {
  TD_TRY(td_thread_pool_create(1, &run->pool));
  td_status status = td_run_whole(run);
  td_thread_pool_destroy(run->pool);
  return status;
}

static void assert_runs(td_run *run) {
  ck_assert_ok(run_alone(run));
  int64_t count = *(const int64_t *)run->inputs[HOW_MANY].data, wrong = 0;
  ck_assert_int_eq(run->outputs->shape.dims[0], count);
  for (int64_t i = 0; i < count; i++)
    wrong += ((const int32_t *)run->outputs->data)[i] != 3 * i + TD_TOY_WEIGHT;
  ck_assert_int_eq(wrong, 0);
}

static void assert_serves(const td_program *program, int64_t length, int64_t count) {
  td_run run = request(program, length, length, count);
  assert_runs(&run);
}

START_TEST(one_program_serves_every_size) {
  td_program *program = load(NULL);
  ck_assert(td_program_is_general(program));
  assert_serves(program, 5, 0);
  ck_assert_int_eq(td_toy.writes, 0);
  for (int64_t length = 5; length < 3000; length = length * 3 + 1) {
    assert_serves(program, length, length);
    assert_serves(program, length, 1);
  }
  int made = td_toy.allocations_made;
  for (int64_t length = 5; length < 1300; length += 97) assert_serves(program, length, length);
  ck_assert_int_eq(td_toy.allocations_made, made);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

static const struct {
  int64_t x, z, count;
  td_code code;
  const char *message;
} refusals[] = {
    {5, 7, 0, TD_INVALID, "node \"add\": z[0] is 7, but must equal x[0], which is 5"},
    {2, 2, 0, TD_UNSUPPORTED,
     "x[0] + z[0] is 4, but is assumed to be at least 9 (x[0] is 2, z[0] is 2)"},
    {5, 5, INT64_MAX, TD_INVALID,
     "the size from \"count\" is 1099511627776, but must be at most x[0], which is 5"},
    {5, 5, -1, TD_INVALID, "node \"long\": the shape [-1] has a negative dimension"},
    {300, 300, 0, TD_EXHAUSTED,
     "node \"sum\": its result takes 1200 bytes, more than limits.max_tensor, 1000"},
};

START_TEST(a_refusal_names_its_cause) {
  td_program *program = load(NULL);
  td_run run = request(program, refusals[_i].x, refusals[_i].z, refusals[_i].count);
  run.limits.tensor_bytes = 1000;
  td_status status = run_alone(&run);
  ck_assert_str_eq(td_status_message(status), refusals[_i].message);
  ck_assert_int_eq(td_status_code(status), refusals[_i].code);
  ck_assert(run.is_uncovered == (refusals[_i].code == TD_UNSUPPORTED));
  td_status_free(status);
  assert_serves(program, 6, 3);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(shapes_are_checked_without_running) {
  td_program *program = load(NULL);
  td_tensor outputs[2];
  ck_assert_ok(td_program_check_shapes(program, request(program, 6, 6, 0).inputs, outputs));
  ck_assert(outputs[0].shape.dims[0] == TD_FREE_DIM && outputs[1].shape.dims[0] == 6);
  ck_assert_fails(td_program_check_shapes(program, request(program, 6, 7, 0).inputs, NULL),
                  "must equal");
  td_tensor *inputs = (td_tensor *)request(program, 6, 6, 0).inputs;
  inputs[X].shape = TD_SHAPE(2, 3);
  ck_assert_fails(td_program_check_shapes(program, inputs, NULL), "the program is for [-1]");
  td_program_free(program);
}
END_TEST

START_TEST(offered_room_is_used_if_it_suffices) {
  td_program *program = load(NULL);
  for (int64_t count = 4; count <= 5; count++) {
    int32_t room[5] = {0};
    td_run run = request(program, 6, 6, count);
    run.outputs = (td_tensor[2]){{.data = room}};
    run.rooms = (size_t[2]){4 * sizeof *room};
    assert_runs(&run);
    ck_assert((run.outputs->data == room) == (count == 4) && !room[4]);
  }
  td_program_free(program);
}
END_TEST

static size_t idle_bytes(const td_device *device) {
  size_t bytes = 0;
  for (const td_workspace *at = device->workspaces.idle; at; at = at->next) bytes += at->bytes;
  return bytes;
}

START_TEST(a_large_request_does_not_keep_its_workspace) {
  enum { LARGE = 2 << 20 };
  td_device_set devices;
  td_device_set_init(&devices);
  td_program *program = load(&devices);
  assert_serves(program, LARGE, LARGE);
  ck_assert(td_device_set_trim(&devices, 1000));
  ck_assert_uint_gt(idle_bytes(&devices.cpu), LARGE);
  ck_assert(!td_device_set_trim(&devices, 0));
  ck_assert_uint_lt(idle_bytes(&devices.cpu) + idle_bytes(devices.others), LARGE);
  assert_serves(program, 9, 9);
  td_program_free(program);
  td_assert_toy_is_closed();
}
END_TEST

static void assert_refused(const td_plan *plan, const char *words) {
  td_program *program = NULL;
  td_status status = td_toy_program(plan, NULL, &program);
  td_run run = request(program, 6, 6, 6);
  ck_assert_fails(status ? status : run_alone(&run), words);
  td_program_free(program);
}

#define ASSERT_REFUSED(change, words)                                                              \
  do {                                                                                             \
    td_plan plan = general_plan();                                                                 \
    change;                                                                                        \
    assert_refused(&plan, words);                                                                  \
  } while (0)

START_TEST(malformed_plans_are_refused) {
  td_toy = (td_toy_ledger){0};
  ASSERT_REFUSED(plan.formulas.items[X_AND_Z].b = X_AND_Z, "formula 4: an operand");
  ASSERT_REFUSED(plan.formulas.items[X_LENGTH].a = 3, "an extent that no input has");
  ASSERT_REFUSED(plan.formulas.items[COUNT].a = 2, "no step binds its symbol");
  ASSERT_REFUSED(plan.guards.items[GUARD_OF_LENGTHS].left = COUNT, "not known in its epoch");
  ASSERT_REFUSED(plan.entries.items[SUM] = vector_of(99), "a formula that there is not");
  ASSERT_REFUSED(plan.entries.items[DOWN] = vector_of(COUNT_SQUARED), "144 bytes out of 24");
  ASSERT_REFUSED(plan.nodes.items[BIND_NODE].inputs = TD_READS(X), "do not suit __bind");
  ASSERT_REFUSED(add_step(&plan, (td_plan_node){"far", TD_JUMP, .target = 99}), "out of the plan");
  ASSERT_REFUSED(add_step(&plan, (td_plan_node){"over", TD_ASSIGN, TD_READS(SUM, X)}),
                 "not a variable");
  ASSERT_REFUSED(plan.nodes.items[SUM].function = TD_VARIABLE, "has no value");
  ASSERT_REFUSED(add_step(&plan, (td_plan_node){"spin", TD_JUMP, .target = plan.nodes.count}),
                 "has not ended within limits.max_iterations");
  td_assert_toy_is_closed();
}
END_TEST

START_TEST(a_list_is_extended_in_place_only_once) {
  td_heap heap = {td_test_arena()};
  uint64_t list = td_heap_take(&heap, 1000, 400);
  ck_assert(td_heap_extend(&heap, list, 400, 800));
  ck_assert(!td_heap_extend(&heap, list, 400, 500) && !td_heap_extend(&heap, list, 800, 2000));
  td_heap_drop(&heap, list);
  ck_assert_uint_ne(td_heap_take(&heap, 1, 1), list);
  td_heap_drop(&heap, list);
  ck_assert_uint_eq(td_heap_take(&heap, 1, 1), list);
}
END_TEST

START_TEST(tensors_that_keep_growing_take_few_workspaces) {
  td_workspace_pool pool;
  td_workspace_pool_init(&pool, NULL, NULL);
  td_heap heap = {td_test_arena(), &pool};
  uint64_t old = td_heap_take(&heap, 1, 1);
  size_t bytes = 0;
  while ((bytes += 1000) < 4000000) {
    uint64_t longer = td_heap_take(&heap, bytes, bytes);
    ck_assert_ok(td_heap_cover(&heap));
    const td_heap_block *block = td_heap_block_at(&heap, longer);
    ck_assert_uint_le(longer + bytes, block->start + block->workspace->bytes);
    td_heap_drop(&heap, old);
    old = longer;
  }
  ck_assert_uint_lt(heap.blocks.count, 30);
  ck_assert_uint_lt(heap.covered, 8 * bytes);
  td_heap_release(&heap);
  td_drop_idle_workspaces(&pool);
}
END_TEST

TD_SUITE("layout") {
  TD_TEST(one_program_serves_every_size);
  TD_TEST_EACH(a_refusal_names_its_cause, TD_COUNT(refusals));
  TD_TEST(shapes_are_checked_without_running);
  TD_TEST(offered_room_is_used_if_it_suffices);
  TD_TEST(a_large_request_does_not_keep_its_workspace);
  TD_TEST(malformed_plans_are_refused);
  TD_TEST(a_list_is_extended_in_place_only_once);
  TD_TEST(tensors_that_keep_growing_take_few_workspaces);
}
