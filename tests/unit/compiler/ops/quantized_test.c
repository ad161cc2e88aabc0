// Each rounding rule on its ties, by the evaluator and in vector code.
#include "compiler/graph/build.h"
#include "tests/unit/support/kernels.h"

enum { VALUES = 8, COPIES = 5, LENGTH = VALUES * COPIES };

static td_value scalar(td_graph *graph, td_dtype type, double value) {
  return td_scalar_like(graph, &(struct td_graph_node){.type = type}, value);
}

static td_tensor repeated(td_dtype type, const double *values) {
  td_tensor tensor = td_test_tensor(type, TD_SHAPE(LENGTH), 0);
  for (int i = 0; i < LENGTH; i++) {
    double value = values[i % VALUES];
    td_store_scalar(type, tensor.data, i,
                    td_is_float(type) ? (td_scalar){.real = value}
                                      : (td_scalar){.integer = (int64_t)value});
  }
  return tensor;
}

static void check(td_graph *graph, td_value result, const td_tensor *input, const double *values) {
  ck_assert_ok(td_graph_take_error(graph));
  td_add_output(graph, "y", result);
  td_tensor want = repeated(result->type, values), evaluated = td_evaluate_graph(graph, input);
  td_assert_close(&evaluated, &want, 0);
  td_tensor compiled = td_run_graph(graph, "cpu", 3, input);
  td_assert_close(&compiled, &want, 0);
}

static const struct {
  const char *rounding, *compute_dtype;
  double factor, want[VALUES];
} requantized[] = {
    // x = -600, -6, -2, 1, 2, 5, 6, 600
    {"None", "None", 0.25, {-128, -1, 0, 0, 1, 1, 2, 127}},
    {"TONEAREST", "int64", 0.25, {-128, -2, -1, 0, 1, 1, 2, 127}},
    {"TONEAREST", "float64", 0.25, {-128, -2, -1, 0, 1, 1, 2, 127}},
    {"UPWARD", "float32", 0.25, {-128, -1, 0, 0, 1, 1, 2, 127}},
    {"TOEVEN", "None", 0.25, {-128, -2, 0, 0, 0, 1, 2, 127}},
    {"TWICE", "None", 0.25, {-128, -2, -1, 1, 1, 2, 2, 127}}, // 1/4 becomes 1/2, and then 1
    {"TWICE", "None", 3, {-128, -18, -6, 3, 6, 15, 18, 127}},
    {"UPWARD", "None", 1 - 1e-12, {-128, -6, -2, 1, 2, 5, 6, 127}}, // the multiplier carries
    {"UPWARD", "None", 1e-30, {0}},
    {"UPWARD", "None", 1e30, {-128, -128, -128, 127, 127, 127, 127, 127}},
};

START_TEST(requantize_rounds_by_its_rule) {
  td_graph graph = {td_test_arena()};
  td_tensor input = repeated(TD_I32, (double[]){-600, -6, -2, 1, 2, 5, 6, 600});
  td_value x = td_input(&graph, "x", input.type, td_dims_of(input.shape)),
           zero = scalar(&graph, TD_I32, 0);
  td_value y = td_apply(&graph, "qnn.requantize",
                        TD_VALUES(x, scalar(&graph, TD_F64, requantized[_i].factor), zero,
                                  scalar(&graph, TD_F32, 1), zero),
                        TD_ATTRS(TD_TEXT("rounding", requantized[_i].rounding),
                                 TD_TEXT("compute_dtype", requantized[_i].compute_dtype)));
  check(&graph, y, &input, requantized[_i].want);
}
END_TEST

static const struct {
  const char *rounding;
  double want[VALUES];
} quantized[] = {
    {"TOEVEN", {0, 8, 10, 10, 12, 12, 14, 255}},
    {"None", {0, 8, 9, 11, 12, 13, 14, 255}},
};

START_TEST(quantize_rounds_before_the_zero_point) {
  td_graph graph = {td_test_arena()};
  td_tensor input = repeated(TD_F32, (double[]){-1e30, -.75, -.25, .25, .75, 1.25, 1.75, 1e30});
  td_value x = td_input(&graph, "x", input.type, td_dims_of(input.shape));
  td_value y = td_apply(
      &graph, "qnn.quantize", TD_VALUES(x, scalar(&graph, TD_F32, 0.5), scalar(&graph, TD_I32, 10)),
      TD_ATTRS(TD_TEXT("rounding", quantized[_i].rounding), TD_TEXT("out_dtype", "uint8")));
  check(&graph, y, &input, quantized[_i].want);
}
END_TEST

START_TEST(mul_rescales_the_product) {
  td_graph graph = {td_test_arena()};
  td_tensor input = repeated(TD_I8, (double[]){-128, -3, 0, 1, 2, 3, 11, 127});
  td_value x = td_input(&graph, "x", input.type, td_dims_of(input.shape));
  td_value half = scalar(&graph, TD_F32, 0.5), one = scalar(&graph, TD_I32, 1);
  td_value y =
      td_apply(&graph, "qnn.mul", TD_VALUES(x, x, half, one, half, one, half, one), TD_NO_ATTRS);
  check(&graph, y, &input, (double[]){127, 9, 2, 1, 2, 3, 51, 127});
}
END_TEST

START_TEST(scales_must_fit_their_axis) {
  td_graph graph = {td_test_arena()};
  td_value x = td_input(&graph, "x", TD_I8, TD_DIMS(2, 3));
  td_value scales = td_input(&graph, "scales", TD_F32, TD_DIMS(2));
  td_apply(&graph, "qnn.dequantize", TD_VALUES(x, scales, scalar(&graph, TD_I32, 0)), TD_NO_ATTRS);
  ck_assert_fails(td_graph_take_error(&graph), "do not fit axis 1");
}
END_TEST

TD_SUITE("quantized") {
  TD_TEST_EACH(requantize_rounds_by_its_rule, TD_COUNT(requantized));
  TD_TEST_EACH(quantize_rounds_before_the_zero_point, TD_COUNT(quantized));
  TD_TEST(mul_rescales_the_product);
  TD_TEST(scales_must_fit_their_axis);
}
