// Each operation of each type as SPIR-V, on awkward values, against constant folding. These need a
// device, so they run only if TENSORD_TEST_GPU names its target, as test_vulkan_kernels.py does.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "compiler/driver/gpu_back_ends.h"
#include "compiler/loops/arithmetic.h"
#include "tests/unit/support/kernels.h"

enum { THREADS = 16, VALUES = 48, PAIRS = VALUES * VALUES, MAX_TENSORS = 4 };

static const td_dtype types[] = {{kDLUInt, 1, 1},   {kDLInt, 8, 1},    {kDLUInt, 8, 1},
                                 {kDLInt, 16, 1},   {kDLUInt, 16, 1},  {kDLInt, 32, 1},
                                 {kDLUInt, 32, 1},  {kDLInt, 64, 1},   {kDLUInt, 64, 1},
                                 {kDLFloat, 16, 1}, {kDLFloat, 32, 1}, {kDLFloat, 64, 1}};

static td_target device_target(void) {
  td_target target;
  ck_assert_ok(td_resolve_target(td_test_arena(), getenv("TENSORD_TEST_GPU"),
                                 &(td_device_settings){0}, &target));
  return target;
}

// Each thread has `lanes` elements of the tensors, from `index` on.
typedef struct {
  td_ir ir;
  td_function function;
  td_tensor tensors[MAX_TENSORS];
  td_expr block, thread, index;
} kernel;

static void begin(kernel *self, int64_t count, int lanes) {
  td_ir *ir = &self->ir;
  *self = (kernel){.function = {"test", .body = td_nothing()}};
  self->block = td_counter(ir, "block", count / lanes / THREADS);
  self->thread = td_counter(ir, "thread", THREADS);
  self->index = td_muli(ir, td_add(ir, td_muli(ir, self->block, THREADS), self->thread), lanes);
}

static td_tensor *add_tensor(kernel *self, td_dtype type, int64_t count) {
  td_buffer *buffer = TD_NEW(&self->ir.arena, td_buffer);
  *buffer = (td_buffer){"tensor", type, 1, {td_index(&self->ir, count)}};
  td_tensor *tensor = &self->tensors[self->function.args.count];
  TD_PUSH(&self->ir.arena, &self->function.args, buffer);
  *tensor = td_test_tensor(type, TD_SHAPE(count), self->function.args.count);
  return tensor;
}

static td_expr access(kernel *self, size_t tensor, td_expr first, int lanes) {
  td_expr index = td_ramp(&self->ir, first, td_index(&self->ir, 1), lanes);
  return td_load(&self->ir, self->function.args.items[tensor], 1, &index);
}

static void add_store(kernel *self, td_expr target, td_expr value) {
  self->function.body = td_then(&self->ir, self->function.body, td_store(&self->ir, target, value));
}

static td_stmt over(td_ir *ir, td_loop_kind kind, td_expr var, td_stmt body) {
  return td_for(ir, kind, var, td_index(ir, td_most_values(var)), body);
}

// All tensors go to the device and come back.
static void run(kernel *self, const td_target *target) {
  td_ir *ir = &self->ir;
  td_function function = self->function;
  function.body =
      over(ir, TD_BLOCK_X, self->block, over(ir, TD_THREAD_X, self->thread, function.body));
  td_gpu_code code;
  const td_driver *driver;
  void *device, *module, *queue, *loaded, *memory[MAX_TENSORS];
  ck_assert_ok(td_compile_for_gpu(ir, function, target, &code, &(td_device_code){0}));
  ck_assert_ok(td_find_driver(&(td_device_settings){0}, target->kind, &driver));
  ck_assert_ok(driver->open(target, &(td_device_settings){0}, &device));
  ck_assert_ok(driver->open_module(device, target, &module));
  ck_assert_ok(driver->load(module, td_gpu_code_print(&ir->arena, &code), &loaded));
  ck_assert_ok(driver->link(module, (td_bytes){0}, &(size_t){0}));
  ck_assert_ok(driver->open_queue(device, &queue));
  const td_tensor *tensors = self->tensors;
  for (size_t i = 0; i < function.args.count; i++)
    ck_assert_ok(driver->alloc(device, td_tensor_bytes(&tensors[i]), tensors[i].data, &memory[i]));
  driver->begin_run(queue, module);
  ck_assert_ok(driver->launch(
      queue, loaded,
      &(td_launch){memory, tensors, function.args.count, .offsets = (size_t[MAX_TENSORS]){0}}));
  for (size_t i = 0; i < function.args.count; i++)
    ck_assert_ok(driver->read(queue, memory[i], 0, tensors[i].data, td_tensor_bytes(&tensors[i])));
  driver->end_run(queue);
  driver->close_queue(queue);
  driver->close_module(module);
  for (size_t i = 0; i < function.args.count; i++) driver->free(device, memory[i]);
  driver->close(device);
}

static td_scalar awkward_value(td_dtype type, int index) {
  // clang-format off
  static const double reals[VALUES] = {
      0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 2, -2, 3, -3, 7, 0.1, -0.3, 0.7, 0.99999,
      1.00001, 1e-4, -3e-5, 1e-7, 1e-20, M_PI, -M_PI_2, 10.3, -20.7, 31, 40, 88.5, -89, 127.9, -128.9,
      255.5, 2049, 2051, 65519, 65520, 123456.7, 0x1p31, -0x1p31, 0x1.8p40, -0x1p63, 3e38, INFINITY,
      -INFINITY, NAN};
  static const int64_t integers[VALUES] = {
      0, 1, -1, 2, -2, 3, -3, 7, -7, 8, 16, 31, 32, 33, 63, 64, 100, 127, 128, -128, -129, 255, 256,
      2049, 32767, -32768, 65535, 65520, 16777217, 16777219, INT32_MAX, INT32_MIN, UINT32_MAX,
      0x80000000, 0x100000000, -0x100000000, 0x100000001, 0x1000001000000, 0x1000001000001,
      0x20000000000001, 0x123456789abcdef, -0x123456789abcdef, 0x7fffffff80000000, 1000000007,
      -0x7fffffffffffff00, INT64_MIN + 1, INT64_MIN, INT64_MAX};
  // clang-format on
  return td_is_float(type) ? td_convert_scalar(TD_F64, type, (td_scalar){.real = reals[index]})
                           : td_convert_scalar(TD_I64, type, (td_scalar){integers[index]});
}

#define MATH_NAME(name) #name,

static td_exprs operations_on(td_ir *ir, td_expr a, td_expr b, bool has_doubles) {
  static const char *const functions[] = {TD_MATH_FUNCTIONS(MATH_NAME)};
  enum { FIRST_ROUNDING = 18 };
  td_exprs all = {0};
  td_dtype type = td_with_lanes(a->type, 1);
  bool is_real = td_is_float(type), is_double = is_real && type.bits == 64;
  for (td_expr_kind kind = TD_ADD; kind <= TD_LE; kind++) {
    bool is_bitwise = kind >= TD_AND && kind <= TD_SHR;
    if (kind == TD_TAIL || (is_real ? is_bitwise || kind == TD_MOD : kind == TD_POW) ||
        (td_is_bool(type) && kind < TD_POW) || (is_double && kind == TD_POW))
      continue;
    TD_PUSH(&ir->arena, &all, td_binary(ir, kind, a, b));
  }
  for (int divisor = 7; divisor <= 8 && !is_real && !td_is_bool(type); divisor++) {
    TD_PUSH(&ir->arena, &all, td_divi(ir, a, divisor));
    TD_PUSH(&ir->arena, &all, td_modi(ir, a, divisor));
  }
  for (size_t i = is_double ? FIRST_ROUNDING : 0; is_real && i < TD_COUNT(functions); i++)
    TD_PUSH(&ir->arena, &all, td_math(ir, functions[i], a));
  for (size_t i = 0; i < TD_COUNT(types) - !has_doubles; i++)
    if (!is_double || !td_dtype_equal(types[i], TD_F16))
      TD_PUSH(&ir->arena, &all, td_cast(ir, types[i], a));
  TD_PUSH(&ir->arena, &all, td_guard(ir, td_lt(ir, a, b), a, b));
  return all;
}

static td_expr bits_of(td_ir *ir, td_expr e) {
  return td_cast(ir, TD_U64,
                 td_is_float(e->type) ? td_bitcast(ir, TD_DTYPE(kDLUInt, e->type.bits), e) : e);
}

// A GPU may take what is below the least normal float32 for 0.
static bool is_near(td_expr operation, td_expr want, uint64_t bits) {
  if (!td_is_float(want->type)) return bits == (uint64_t)want->value.integer;
  double got = td_load_scalar(want->type, &bits, 0).real, wanted = want->value.real,
         unit = want->type.bits == 16 ? 0x1p-10 : FLT_EPSILON,
         units = operation->kind == TD_POW    ? 8 + 2 * fabs(log(fabs(wanted)))
                 : operation->kind == TD_MATH ? 4
                                              : 0;
  return got == wanted || (isnan(got) && isnan(wanted)) ||
         (isfinite(wanted) &&
          fabs(got - wanted) <= FLT_MIN + (wanted ? units * unit * fabs(wanted) : 0));
}

START_TEST(operations_match_constant_folding) {
  td_target target = device_target();
  td_dtype type = types[(size_t)_i % TD_COUNT(types)];
  int lanes = 1 << (size_t)_i / TD_COUNT(types);
  bool has_doubles = td_spec_number(&target.spec, "supports_float64", 0);
  if (td_dtype_equal(type, TD_F64) && !has_doubles) type = TD_F32;
  kernel self;
  td_ir *ir = &self.ir;
  begin(&self, PAIRS, lanes);
  td_tensor *a = add_tensor(&self, type, PAIRS), *b = add_tensor(&self, type, PAIRS),
            *copy = add_tensor(&self, type, PAIRS);
  for (int i = 0; i < PAIRS; i++) {
    td_store_scalar(type, a->data, i, awkward_value(type, i % VALUES));
    td_store_scalar(type, b->data, i, awkward_value(type, i / VALUES));
  }
  td_expr x = access(&self, 0, self.index, lanes);
  td_exprs all = operations_on(ir, x, access(&self, 1, self.index, lanes), has_doubles);
  const uint64_t *results = add_tensor(&self, TD_U64, (int64_t)all.count * PAIRS)->data;
  add_store(&self, access(&self, 2, self.index, lanes), x);
  for (size_t k = 0; k < all.count; k++)
    add_store(&self, access(&self, 3, td_addi(ir, self.index, (int64_t)k * PAIRS), lanes),
              bits_of(ir, all.items[k]));
  run(&self, &target);

  td_assert_close(copy, a, 0);
  for (int i = 0; i < PAIRS; i++) {
    td_expr first = td_const(ir, type, td_load_scalar(type, a->data, i)),
            second = td_const(ir, type, td_load_scalar(type, b->data, i));
    td_exprs want = operations_on(ir, first, second, has_doubles);
    for (size_t k = 0; k < all.count; k++) {
      td_expr operation = all.items[k], wanted = want.items[k];
      uint64_t got = results[k * PAIRS + (size_t)i];
      if (is_near(operation, wanted, got)) continue;
      ck_abort_msg("kind %d (%s) of the %s %.10g and %.10g gives the %s %.10g, not %.10g",
                   operation->kind, operation->kind == TD_MATH ? operation->function->name : "",
                   td_dtype_name(type), td_scalar_to_real(type, first->value),
                   td_scalar_to_real(type, second->value), td_dtype_name(wanted->type),
                   td_scalar_to_real(wanted->type, td_load_scalar(wanted->type, &got, 0)),
                   td_scalar_to_real(wanted->type, wanted->value));
    }
  }
  td_ir_release(ir);
}
END_TEST

// The inputs pass through shared memory, byte by byte or as vectors.
START_TEST(dot_products_of_bytes_are_exact) {
  enum { LANES = 4, GROUP = 4, SUMS = 256 };
  td_target target = device_target();
  td_dtype input = _i & 1 ? TD_U8 : TD_I8, weight = _i & 2 ? TD_U8 : TD_I8;
  int width = _i & 4 ? GROUP : 1;
  kernel self;
  td_ir *ir = &self.ir;
  begin(&self, SUMS, LANES);
  td_tensor *x = add_tensor(&self, input, SUMS),
            *w = add_tensor(&self, weight, (int64_t)SUMS * GROUP),
            *sums = add_tensor(&self, TD_I32, SUMS);
  td_buffer shared = {"shared", input, 1, {td_index(ir, (int64_t)THREADS * GROUP)}, "shared"};
  td_expr own = td_muli(ir, self.thread, GROUP), one = td_index(ir, 1);
  for (int k = 0; k < GROUP; k += width)
    add_store(&self,
              td_load(ir, &shared, 1, (td_expr[]){td_ramp(ir, td_addi(ir, own, k), one, width)}),
              access(&self, 0, td_addi(ir, self.index, k), width));
  add_store(&self, access(&self, 2, self.index, LANES),
            td_dot(ir, td_load(ir, &shared, 1, (td_expr[]){td_ramp(ir, own, one, GROUP)}),
                   access(&self, 1, td_muli(ir, self.index, GROUP), LANES * GROUP), LANES));
  self.function.body = td_allocate(ir, &shared, self.function.body);
  run(&self, &target);
  for (int i = 0; i < SUMS; i++) {
    int64_t want = 0;
    for (int k = 0; k < GROUP; k++)
      want += td_load_scalar(input, x->data, i / LANES * GROUP + k).integer *
              td_load_scalar(weight, w->data, i * GROUP + k).integer;
    ck_assert_int_eq(((const int32_t *)sums->data)[i], want);
  }
  td_ir_release(ir);
}
END_TEST

TD_SUITE("gpu") {
  td_add_gpu_rounds(tests, operations_match_constant_folding, "TENSORD_TEST_GPU_OPERATIONS");
  td_add_gpu_rounds(tests, dot_products_of_bytes_are_exact, "TENSORD_TEST_GPU_DOTS");
}
