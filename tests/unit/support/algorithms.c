#include "tests/unit/support/algorithms.h"

#include "compiler/driver/listing.h"

// The host's own target, or one with narrower vectors if the host can run that.
static const char *target_for(int index) {
  static const char *const targets[] = {"llvm", "llvm -mattr=+avx2,+fma", "cpu"};
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), targets[index % 3], &target));
  td_status cannot_run = td_target_check_host(&target);
  const char *text = targets[cannot_run ? 0 : index % 3];
  td_status_free(cannot_run);
  return text;
}

const td_records *td_random_records(uint64_t *seed, const td_tunables *tunables) {
  td_records *records = TD_NEW(td_test_arena(), td_records);
  for (size_t i = 0; i < tunables->count; i++) {
    td_knob_list knobs = tunables->items[i].knobs;
    for (td_knob *knob = knobs.items; knob < knobs.items + knobs.count; knob++)
      knob->value = knob->least + td_test_random(seed, knob->most - knob->least + 1);
    td_records_set(td_test_arena(), records, tunables->items[i].workload, knobs);
  }
  return records;
}

td_bundle td_bundle_with_algorithms(td_graph *graph, td_algorithm_case how) {
  td_target target;
  td_text loops = {0};
  ck_assert_ok(td_target_parse(td_test_arena(), target_for(how.index), &target));
  td_kernel_cache kernels = {td_test_arena(), &target};
  td_pass_options options = {TD_MAX_OPT_LEVEL, &target};
  ck_assert_ok(td_run_passes(graph, &options));
  ck_assert_ok(td_list_kernels(graph, &options, &kernels, TD_LIST_LOOPS, &loops));
  const char *listing = td_arena_adopt(td_test_arena(), loops.data);
  if (how.algorithm) ck_assert_msg(strstr(listing, how.algorithm), "no %s", how.algorithm);

  uint64_t seed = (uint64_t)how.index;
  const td_records *records =
      td_test_random(&seed, 2) ? td_random_records(&seed, &kernels.tunables) : NULL;
  return td_test_bundle(graph, &options, records);
}

void td_assert_algorithms_are_right(td_graph *graph, const td_tensor *inputs,
                                    td_algorithm_case how) {
  td_tensor want = td_evaluate_graph(graph, inputs);
  td_bundle bundle = td_bundle_with_algorithms(graph, how);
  td_assert_close(td_run_assembled(&bundle, NULL, inputs), &want, how.tolerance);
}
