// Random graphs with free dimensions. TENSORD_SEED=N starts at another graph.
#include "tests/unit/support/general.h"
#include "tests/unit/support/graph_text.h"
#include "tests/unit/support/random_graph.h"

// It is compiled once, and run at each binding.
START_TEST(a_general_program_gives_the_evaluators_results) {
  enum { BINDINGS = 6 };
  uint64_t seed = td_test_first_seed() + _i;
  td_general_case general = td_random_general_graph(seed);
  const char *name = td_arena_printf(td_test_arena(), "seed %llu\n%.3000s",
                                     (unsigned long long)seed, td_test_graph_text(general.graph));
  td_program *program = td_compile_general(general.graph, TD_MAX_OPT_LEVEL,
                                           (td_algorithm_case){(int)(seed % INT32_MAX)});
  for (int binding = 0; binding < BINDINGS; binding++) {
    td_verdict verdict =
        td_check_binding(program, td_bind_random_graph(&general, binding), 1e-4, name);
    ck_assert_msg(binding || verdict == TD_SERVED || general.graph->symbols->last_epoch,
                  "%s does not take its usual shape", name);
  }
  td_program_free(program);
}
END_TEST

TD_SUITE("random-general-graphs") {
  TD_TEST_EACH(a_general_program_gives_the_evaluators_results, td_test_repeats(40, 4000));
}
