// Random graphs against the evaluator. TENSORD_SEED=N starts at another graph.
#include <math.h>

#include "tests/unit/support/bundles.h"
#include "tests/unit/support/graph_text.h"
#include "tests/unit/support/mock_device.h"
#include "tests/unit/support/random_graph.h"

static const double tolerance = 1e-4;

static void assert_outputs(uint64_t seed, const char *how, const td_graph *graph,
                           const td_tensor *got, const td_tensor *want) {
  for (size_t i = 0; i < graph->outputs.count; i++) {
    const float *a = got[i].data, *b = want[i].data;
    ck_assert(td_shape_equal(&got[i].shape, &want[i].shape));
    for (int64_t j = 0; j < td_shape_elements(&want[i].shape); j++)
      if (!(fabsf(a[j] - b[j]) <= tolerance * (1 + fabsf(b[j]))))
        ck_abort_msg("seed %llu, %s: element %lld of output %zu is %g, not %g\n%.3000s",
                     (unsigned long long)seed, how, (long long)j, i, a[j], b[j],
                     td_test_graph_text(graph));
  }
}

// Nodes are immutable, so the passes change nothing but the list of outputs.
static td_graph *copy_of(const td_graph *graph) {
  td_graph *copy = td_arena_copy(graph->arena, graph, sizeof *graph);
  copy->outputs.items = td_arena_copy(graph->arena, graph->outputs.items,
                                      graph->outputs.count * sizeof *graph->outputs.items);
  return copy;
}

static const char *random_pass(uint64_t seed) {
  int64_t count = 0;
  while (td_pass_at((size_t)count)) count++;
  const char *name = td_pass_at((size_t)td_test_random(&seed, count))->name;
  return td_streq(name, "insert-copies") ? "fuse" : name; // a device cannot do without its copies
}

// The passes of every level are evaluated, and those of one level are compiled too: some for a
// second device, and some with a pass left out.
static void check_graph(uint64_t seed) {
  td_graph_case sample = td_random_graph(seed);
  const td_tensor *want = td_evaluate_outputs(sample.graph, sample.inputs);
  const char *left_out = random_pass(seed);
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), seed % 7 ? "cpu" : "llvm", &target));
  for (int level = 0; level <= TD_MAX_OPT_LEVEL; level++) {
    td_graph *graph = copy_of(sample.graph);
    td_pass_options options = {level, &target, seed % 5 ? NULL : &td_mock_back_end,
                               .disabled = {&left_out, seed % 3 == 0}};
    ck_assert_ok(td_context(td_run_passes(graph, &options), "seed %llu", (unsigned long long)seed));
    const char *how = td_arena_printf(td_test_arena(), "level %d", level);
    assert_outputs(seed, how, graph, td_evaluate_outputs(graph, sample.inputs), want);
    if (seed % (TD_MAX_OPT_LEVEL + 1) == (uint64_t)level)
      assert_outputs(seed, td_arena_printf(td_test_arena(), "compiled at %s", how), graph,
                     td_run_bundle(graph, &options, &td_mock_driver, sample.inputs), want);
  }
}

START_TEST(every_level_gives_the_evaluators_results) { check_graph(td_test_first_seed() + _i); }
END_TEST

START_TEST(c_gives_the_evaluators_results) {
  uint64_t seed = td_test_first_seed() + _i;
  td_graph_case sample = td_random_graph(seed);
  const td_tensor *want = td_evaluate_outputs(sample.graph, sample.inputs);
  assert_outputs(seed, "as C", sample.graph, td_run_as_c(sample.graph, 3 - _i % 4, sample.inputs),
                 want);
}
END_TEST

TD_SUITE("random-graphs") {
  TD_TEST_EACH(every_level_gives_the_evaluators_results, td_test_repeats(240, 20000));
  TD_TEST_EACH(c_gives_the_evaluators_results, td_test_repeats(8, 300));
}
