#include <float.h>
#include <math.h>

#include "compiler/graph/build.h"
#include "tests/unit/support/graph_text.h"

enum { BATCH = 1 << 20 };

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static const struct {
  const char *op;
  double (*exact)(double);
  double most_ulps;
  double smallest; // below it, only the absolute error counts
} functions[] = {
    {"exp", exp, 3}, {"tanh", tanh, 3}, {"erf", erf, 8}, {"sigmoid", sigmoid, 3, FLT_MIN}};

// The baseline has no fused multiply-add, and so rounds differently.
static const char *const targets[] = {"cpu", "llvm"};

enum { VARIANTS = TD_COUNT(functions) * TD_COUNT(targets) };

static int batches(void) { return td_test_repeats(1, 64); }

static double ulps_off(float got, double want) {
  if (isnan(want) || isinf((float)want))
    return isnan(want) == isnan(got) && !isfinite(got) ? 0 : 1e9;
  if (!signbit(got) != !signbit(want) || isnan(got)) return 1e9;
  return fabs(got - want) / ldexp(1, ilogb(fmax(fabs(want), FLT_MIN)) - 23);
}

static void assert_within_bound(int function, const char *target, const td_tensor *x) {
  td_graph graph = {td_test_arena()};
  td_add_output(&graph, "y",
                td_unary_op(&graph, functions[function].op,
                            td_input(&graph, "x", TD_F32, td_dims_of(x->shape))));
  const float *in = x->data, *out = td_run_graph(&graph, target, 3, x).data;
  ck_assert(strstr(td_test_graph_text(&graph), "fast_math=1"));
  for (int64_t i = 0; i < x->shape.dims[0]; i++) {
    double want = functions[function].exact(in[i]);
    if (fmax(want, out[i]) < functions[function].smallest && out[i] >= 0) continue;
    if (ulps_off(out[i], want) > functions[function].most_ulps)
      ck_abort_msg("%s(%a) is %a, not %a", functions[function].op, in[i], out[i], want);
  }
}

// Evenly spread over the bit patterns, and so over every exponent and both signs.
START_TEST(stays_within_its_bound) {
  static const float edges[] = {0,        -0.0f,   INFINITY,  -INFINITY,   NAN,         FLT_MAX,
                                -FLT_MAX, FLT_MIN, 0x1p-149f, 88.7228317f, 88.7228394f, -103.97f};
  int64_t batch = _i / VARIANTS, count = td_test_repeats(BATCH / 8, BATCH);
  td_tensor x = {NULL, TD_F32, TD_SHAPE(count)};
  ck_assert_ok(td_arena_alloc_data(td_test_arena(), td_tensor_bytes(&x), &x.data));
  uint32_t stride = (uint32_t)(UINT32_MAX / (count * batches()));
  for (int64_t i = 0; i < count; i++) ((uint32_t *)x.data)[i] = (batch * count + i) * stride;
  memcpy(x.data, edges, sizeof edges);
  assert_within_bound(_i % VARIANTS / 2, targets[_i % 2], &x);
}
END_TEST

// Otherwise GELU would not vanish for a large negative argument.
START_TEST(erf_saturates_exactly) {
  td_graph *graph = td_test_graph("erf(multiply(sign(input(64)), 4))");
  const td_tensor *x = td_test_graph_inputs(graph);
  td_tensor want = td_evaluate_graph(graph, x), got = td_run_graph(graph, targets[_i], 3, x);
  td_assert_close(&got, &want, 0);
}
END_TEST

TD_SUITE("fast-math") {
  TD_TEST_EACH(stays_within_its_bound, VARIANTS * batches());
  TD_TEST_EACH(erf_saturates_exactly, TD_COUNT(targets));
}
