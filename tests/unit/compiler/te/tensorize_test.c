// Intrinsics: asked for, found, refused, and the instructions that they become.
#include "compiler/codegen/llvm.h"
#include "compiler/library/module.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/print.h"
#include "compiler/te/lower.h"
#include "tests/unit/support/loops.h"

static td_ir storage, *const ir = &storage;

static void release(void) { td_ir_release(ir); }

enum { ROWS = 3, GROUPS = 5 };

// A third each of the type's two extremes, which is where an instruction would saturate.
static td_te *full_range_input(const char *name, td_dtype type, td_shape shape) {
  td_te *te = td_test_input(ir, name, type, shape);
  uint64_t seed = ir->node_count;
  for (int64_t i = 0; i < td_shape_elements(&shape); i++) {
    int64_t values[] = {td_lowest_integer(type), td_highest_integer(type),
                        td_test_random(&seed, 1 << 16)};
    td_store_scalar(type, (void *)te->data, i, (td_scalar){values[td_test_random(&seed, 6) % 3]});
  }
  return te;
}

typedef struct {
  td_schedule *schedule;
  td_stage *sums;
  td_expr lanes, group;
} product;

// Weights are packed as [depth / group][columns][group]. The loops end with the lanes and the
// group.
static product packed_product(td_dot_shape shape, int64_t columns) {
  td_te *x = full_range_input(
      "x", shape.input, TD_SHAPE(ROWS, GROUPS, shape.inputs_per_lane ? columns : 1, shape.group));
  td_te *w = full_range_input("w", shape.weight, TD_SHAPE(GROUPS, columns, shape.group));
  td_te *sums = td_compute(ir, "sums", TD_SHAPE(ROWS, columns));
  td_expr i = sums->axes[0], j = sums->axes[1], g = td_reduce_axis(sums, "g", GROUPS),
          k = td_reduce_axis(sums, "k", shape.group);
  td_expr input = TD_AT(x, i, g, shape.inputs_per_lane ? j : td_index(ir, 0), k);
  td_define_reduction(
      sums, TD_ADD, td_mul(ir, td_cast(ir, TD_I32, TD_AT(w, g, j, k)), td_cast(ir, TD_I32, input)));
  td_schedule *schedule = td_test_schedule(sums);
  td_stage *stage = td_stage_of(schedule, sums);
  td_expr lanes = td_split(stage, j, shape.lanes).inner;
  TD_REORDER(stage, g, lanes, k);
  return (product){schedule, stage, lanes, k};
}

static td_schedule *tensorized_product(td_dot_shape shape, int64_t columns) {
  product p = packed_product(shape, columns);
  td_tensorize(p.sums, p.lanes, td_dot_intrinsic(ir, shape));
  return p.schedule;
}

static td_status optimize(const td_schedule *schedule, td_function *function) {
  TD_TRY(td_lower(schedule, "test", function));
  return td_optimize_loops(ir, function);
}

static const int dot_sizes[][2] = {{8, 2}, {8, 4},  {4, 1}, {24, 2},
                                   {3, 3}, {1, 32}, {4, 8}, {1, 1}};

START_TEST(dot_products_are_exact_and_leave_partial_tiles_to_loops) {
  td_dtype types[] = {TD_I8, TD_U8, TD_I16};
  const int *size = dot_sizes[_i % TD_COUNT(dot_sizes)];
  td_dot_shape shape = {size[0], size[1], types[_i % 3], types[_i / 3 % 3], _i % 5 == 4};
  td_schedule *schedule = tensorized_product(shape, shape.lanes * 2 + 1);
  ck_assert_has(td_optimized_text(schedule), "dot(");
  td_assert_schedule_is_right(schedule);
}
END_TEST

START_TEST(the_nest_becomes_one_statement) {
  td_function function;
  ck_assert_ok(optimize(tensorized_product((td_dot_shape){8, 2, TD_I16, TD_I8}, 8), &function));
  ck_assert_str_eq(td_print_stmt(ir, function.body),
                   "for i0 in 3 {\n"
                   "  sums[ramp(i0 * 8, 1, 8)] = broadcast(0, 8)\n"
                   "  for g in 5 {\n"
                   "    sums[ramp(i0 * 8, 1, 8)] = sums[ramp(i0 * 8, 1, 8)] + "
                   "dot(x[ramp(i0 * 10 + g * 2, 1, 2)], w[ramp(g * 16, 1, 16)])\n"
                   "  }\n"
                   "}\n");
  ck_assert_has(td_print_stmt(ir, td_expand_dots(ir, function.body)),
                "int32(x[i0 * 10 + g * 2 + 1]), 8) * int32(w[ramp(g * 16 + 1, 2, 8)])");
}
END_TEST

START_TEST(packed_dot_products_are_found_unasked) {
  product p = packed_product((td_dot_shape){24, 4, TD_U8, TD_I8}, 48);
  ck_assert_ptr_null(strstr(td_optimized_text(p.schedule), "dot("));
  td_auto_tensorize(p.sums, NULL);
  ck_assert_has(td_optimized_text(p.schedule), "dot(x[ramp(i0 * 20 + g * 4, 1, 4)], w[");
  td_assert_schedule_is_right(p.schedule);
}
END_TEST

// A depth of 51 has no whole number of tiles, so it stays as it is.
START_TEST(a_plain_product_takes_its_rows_in_pieces) {
  int64_t depth = _i ? 51 : 96;
  td_te *x = full_range_input("x", TD_I8, TD_SHAPE(3, depth)),
        *w = full_range_input("w", TD_I8, TD_SHAPE(5, depth));
  td_te *sums = td_compute(ir, "sums", TD_SHAPE(3, 5));
  td_expr k = td_reduce_axis(sums, "k", depth),
          input = td_cast(ir, TD_I32, TD_AT(x, sums->axes[0], k));
  td_define_reduction(sums, TD_ADD,
                      td_mul(ir, input, td_cast(ir, TD_I32, TD_AT(w, sums->axes[1], k))));
  td_schedule *schedule = td_test_schedule(sums);
  td_auto_tensorize(td_stage_of(schedule, sums), NULL);
  ck_assert_has(td_optimized_text(schedule), _i ? "for k in 51" : "for k in 3");
  td_assert_schedule_is_right(schedule);
}
END_TEST

static td_stmt call_scale(td_ir *unused, const td_intrinsic *scale, const td_operand *operands) {
  (void)unused;
  td_expr args[] = {td_load_operand(ir, &operands[0], 1), td_load_operand(ir, &operands[1], 1),
                    td_index(ir, operands[1].strides[0]), operands[2].scalar};
  return td_device_call(ir, scale->name, TD_COUNT(args), args);
}

static td_stmt copy_some_lanes(td_ir *unused, const td_intrinsic *copy,
                               const td_operand *operands) {
  (void)unused, (void)copy;
  td_expr target = td_load_operand(ir, &operands[0], 4), x = td_load_operand(ir, &operands[1], 4),
          zero = td_broadcast(ir, td_number(ir, TD_F32, 0), 4);
  return td_if(ir, td_lt(ir, zero, x), td_store(ir, target, x), td_store(ir, target, zero));
}

START_TEST(an_intrinsic_cannot_branch_on_a_vector) {
  td_te *source = td_placeholder(ir, "source", TD_F32, TD_SHAPE(4)),
        *step = td_compute(ir, "copy", TD_SHAPE(4)),
        *x = td_placeholder(ir, "x", TD_F32, TD_SHAPE(4)), *y = td_compute(ir, "y", TD_SHAPE(4));
  td_define(step, td_at(source, step->axes));
  td_schedule *schedule = td_test_schedule(td_define(y, td_at(x, y->axes)));
  td_tensorize(td_stage_of(schedule, y), y->axes[0], td_declare_intrinsic(step, copy_some_lanes));
  ck_assert_fails(optimize(schedule, &(td_function){0}), "condition cannot be a vector");
}
END_TEST

START_TEST(a_declared_intrinsic_gets_addresses_strides_and_scalars) {
  td_te *source = td_placeholder(ir, "source", TD_F32, TD_SHAPE(4)),
        *step = td_compute(ir, "scale", TD_SHAPE(4));
  td_define(step, td_mul(ir, td_at(source, step->axes),
                         td_at(td_declare(ir, "factor", TD_F32, 0, NULL), NULL)));
  td_te *x = td_placeholder(ir, "x", TD_F32, TD_SHAPE(4, 6)),
        *y = td_compute(ir, "y", TD_SHAPE(6, 4));
  td_schedule *schedule =
      td_test_schedule(td_define(y, td_muli(ir, TD_AT(x, y->axes[1], y->axes[0]), 3)));
  td_tensorize(td_stage_of(schedule, y), y->axes[1], td_declare_intrinsic(step, call_scale));
  ck_assert_str_eq(td_on_one_line(td_optimized_text(schedule)),
                   "for i0 in 6 { scale(y[i0 * 4], x[i0], 6, 3.0) }");
  ck_assert_fails(td_build(schedule, "f", "cpu", &(td_module *){0}),
                  "a CPU has no operation scale");
  source->buffer.scope = "board";
  ck_assert_fails(optimize(schedule, &(td_function){0}), "memory scopes");
}
END_TEST

static const struct {
  const char *target, *instruction;
} native_dots[] = {
    {"llvm -mtriple=x86_64-linux-gnu", "pmaddwd"},
    {"llvm -mtriple=x86_64-linux-gnu -mattr=+avx2", "vpmaddwd"},
    {"llvm -mtriple=x86_64-linux-gnu -mattr=+avx2,+avxvnni", "vpdpbusd"},
    {"llvm -mtriple=x86_64-linux-gnu -mattr=+avx512f,+avx512bw", "vpmaddwd"},
    {"llvm -mtriple=x86_64-linux-gnu -mattr=+avx512f,+avx512vnni", "vpdpbusd"},
    {"llvm -mtriple=aarch64-linux-gnu -mattr=+neon", "smlal"},
    {"llvm -mtriple=aarch64-linux-gnu -mattr=+neon,+dotprod", "sdot"},
    {"llvm -mtriple=armv7-linux-gnueabihf -mattr=+neon", "vmla"},
};

START_TEST(the_native_shape_is_one_instruction) {
  td_target target;
  td_function function;
  td_llvm *llvm;
  td_bytes assembly;
  ck_assert_ok(td_target_parse(td_test_arena(), native_dots[_i].target, &target));
  td_dot_shape shape = td_native_dot(&target);
  ck_assert_ok(optimize(tensorized_product(shape, shape.lanes), &function));
  ck_assert_ok(td_llvm_create(&target, &llvm));
  ck_assert_ok(td_llvm_compile(llvm, td_test_arena(), &function, TD_ASSEMBLY, &assembly));
  td_llvm_destroy(llvm);
  const char *text = td_arena_strndup(td_test_arena(), (const char *)assembly.data, assembly.size);
  ck_assert_msg(td_occurrences(text, native_dots[_i].instruction) == 1, "%.3000s", text);
}
END_TEST

START_TEST(loops_that_do_not_match_are_refused) {
  td_dot_shape shape = {8, 2, TD_I16, TD_I16};
  const struct {
    td_dot_shape intrinsic;
    const char *message;
  } cases[] = {
      {{4, 2, TD_I16, TD_I16},
       "stage sums, axis i1.i: dot_4x2 needs spatial loops of [4], not [8]"},
      {{8, 4, TD_I16, TD_I16}, "dot_8x4 needs reduction loops of [4], not [2]"},
      {{8, 2, TD_I8, TD_I16}, "stage sums, axis i1.i: the loops do not match dot_8x2: they differ"},
      {{8, 2, TD_I16, TD_I16, true}, "it cannot take operands with these strides"},
      {{8, 2, TD_F32, TD_F32}, "elements of int8, uint8 or int16"},
  };
  for (size_t i = 0; i < TD_COUNT(cases); i++) {
    product p = packed_product(shape, 16);
    td_tensorize(p.sums, p.lanes, td_dot_intrinsic(ir, cases[i].intrinsic));
    ck_assert_fails(optimize(p.schedule, &(td_function){0}), cases[i].message);
  }
}
END_TEST

TD_SUITE("tensorize") {
  tcase_add_checked_fixture(tests, NULL, release);
  TD_TEST_EACH(dot_products_are_exact_and_leave_partial_tiles_to_loops, 3 * TD_COUNT(dot_sizes));
  TD_TEST(the_nest_becomes_one_statement);
  TD_TEST_EACH(the_native_shape_is_one_instruction, TD_COUNT(native_dots));
  TD_TEST(packed_dot_products_are_found_unasked);
  TD_TEST_EACH(a_plain_product_takes_its_rows_in_pieces, 2);
  TD_TEST(an_intrinsic_cannot_branch_on_a_vector);
  TD_TEST(a_declared_intrinsic_gets_addresses_strides_and_scalars);
  TD_TEST(loops_that_do_not_match_are_refused);
}
