// Each operation at the edges of each type, where C leaves the most undefined.
#include <float.h>
#include <math.h>

#include "compiler/graph/build.h"
#include "compiler/loops/arithmetic.h"
#include "tests/unit/support/bundles.h"

static const char *const types[] = {"int8",  "uint8",  "int16",   "uint16",  "int32",   "uint32",
                                    "int64", "uint64", "float16", "float32", "float64", "bool"};
static const char *const binary_ops[] = {
    "add",     "subtract", "multiply", "divide",     "mod",         "floor_divide", "floor_mod",
    "minimum", "maximum",  "less",     "left_shift", "right_shift", "bitwise_xor",  "not_equal"};

static td_dtype type_at(size_t index) {
  td_dtype type;
  ck_assert(td_dtype_parse_in(TD_NAMING_TVM, types[index], &type));
  return type;
}

// As a column and as a row, so that broadcasting gives every pair.
static td_tensor edges(td_dtype type, bool as_column) {
  static const double values[] = {0,    1,     -1,     7,      -7.5,     2.5,       65,  3e-7,
                                  2049, 65519, 0x1p31, -1e300, INFINITY, -INFINITY, NAN, FLT_MAX};
  int64_t count = TD_COUNT(values);
  td_tensor tensor = td_test_tensor(type, as_column ? TD_SHAPE(count, 1) : TD_SHAPE(count), 0);
  for (int64_t i = 0; i < count; i++)
    td_store_scalar(type, tensor.data, i,
                    td_convert_scalar(TD_F64, type, (td_scalar){.real = values[i]}));
  return tensor;
}

static void add_if_defined(td_graph *graph, td_value value) {
  td_status undefined = td_graph_take_error(graph);
  if (!undefined) td_add_output(graph, "y", value);
  td_status_free(undefined);
}

START_TEST(means_what_the_evaluator_means) {
  td_dtype type = type_at((size_t)_i);
  td_tensor inputs[] = {edges(type, true), edges(type, false)};
  td_graph graph = {td_test_arena()};
  td_value a = td_input(&graph, "a", type, td_dims_of(inputs[0].shape)),
           b = td_input(&graph, "a?\n\\", type, td_dims_of(inputs[1].shape));
  for (size_t i = 0; i < TD_COUNT(binary_ops); i++)
    add_if_defined(&graph, td_binary_op(&graph, binary_ops[i], a, b));
  for (size_t i = 0; i < TD_COUNT(types); i++)
    add_if_defined(&graph, td_cast_to(&graph, b, type_at(i)));
  add_if_defined(&graph, td_unary_op(&graph, "abs", b));
  add_if_defined(&graph, td_unary_op(&graph, "tanh", b));
  add_if_defined(&graph, td_binary_op(&graph, "maximum", a, td_literal(&graph, &inputs[1])));

  const td_tensor *want = td_evaluate_outputs(&graph, inputs),
                  *got = td_run_as_c(&graph, 0, inputs);
  for (size_t i = 0; i < graph.outputs.count; i++) td_assert_close(&got[i], &want[i], 0);
}
END_TEST

START_TEST(a_model_may_have_no_kernel) {
  td_tensor input = td_test_tensor(TD_F32, TD_SHAPE(3), 0);
  td_graph graph = {td_test_arena()};
  td_add_output(&graph, "same", td_input(&graph, "x", input.type, td_dims_of(input.shape)));
  td_assert_close(td_run_as_c(&graph, 3, &input), &input, 0);
}
END_TEST

TD_SUITE("c-source") {
  TD_TEST(a_model_may_have_no_kernel);
  TD_TEST_EACH(means_what_the_evaluator_means, TD_COUNT(types));
}
