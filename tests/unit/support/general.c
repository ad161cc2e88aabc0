#include "tests/unit/support/general.h"

#include "compiler/graph/passes/passes.h"
#include "jit/bundle_program.h"
#include "tests/unit/support/bundles.h"

// A general program's workspace grows in the run, unless one of this size is idle.
enum { SOILED_BYTES = 1 << 20 };

td_program *td_compile_general(td_graph *graph, int opt_level, td_algorithm_case how) {
  ck_assert_ok(td_graph_take_error(graph));
  td_symbols_in(graph)->is_sealed = true;
  td_bundle bundle;
  if (opt_level == TD_MAX_OPT_LEVEL) {
    bundle = td_bundle_with_algorithms(graph, how);
  } else {
    td_target target;
    ck_assert_ok(td_target_parse(graph->arena, "cpu", &target));
    td_pass_options options = {opt_level, &target};
    ck_assert_ok(td_run_passes(graph, &options));
    bundle = td_test_bundle(graph, &options, NULL);
  }
  td_program *program = NULL;
  ck_assert_ok(td_program_load_copy(&bundle, &(td_program_options){0}, &program));
  return program;
}

static const char *name_with_shapes(const char *name, td_graph_case fixed, size_t count) {
  for (size_t i = 0; i < count; i++)
    name = td_arena_printf(td_test_arena(), "%s %s", name,
                           td_shape_format(&fixed.inputs[i].shape).text);
  return name;
}

// Offers each output just the room that it needs.
static void offer_rooms(td_run *run, const td_tensor *want, size_t count) {
  run->outputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, count);
  run->rooms = TD_NEW_ARRAY(td_test_arena(), size_t, count);
  for (size_t i = 0; i < count; i++) {
    run->outputs[i] = td_fenced_tensor(want[i].type, want[i].shape);
    run->rooms[i] = td_tensor_bytes(&want[i]);
  }
}

static void check_outputs(const td_run *run, const td_tensor *want, td_graph_case fixed,
                          double tolerance, const char *name) {
  for (size_t i = 0; i < fixed.graph->outputs.count; i++) {
    const td_tensor *got = &run->outputs[i];
    const char *mismatch = td_mismatch(got, &want[i], tolerance);
    if (fixed.is_undefined && td_shape_equal(&got->shape, &want[i].shape)) mismatch = NULL;
    ck_assert_msg(!mismatch, "%s: output %zu: %s", name, i, mismatch);
    td_assert_fence_stands(got);
  }
}

td_verdict td_check_binding(const td_program *program, td_graph_case fixed, double tolerance,
                            const char *name) {
  name = name_with_shapes(name, fixed, program->inputs.count);
  td_status misfit = td_graph_take_error(fixed.graph);
  const td_tensor *want = misfit ? NULL : td_evaluate_outputs(fixed.graph, fixed.inputs);
  td_run run = {program, .arena = td_test_arena(), .inputs = fixed.inputs};
  if (want) offer_rooms(&run, want, fixed.graph->outputs.count);
  ck_assert_ok(td_thread_pool_create(3, &run.pool));
  td_soil_workspace(program, SOILED_BYTES);
  td_status refusal = td_run_whole(&run);
  td_thread_pool_destroy(run.pool);

  td_verdict verdict = !refusal ? TD_SERVED : run.is_uncovered ? TD_NOT_COVERED : TD_REFUSED;
  ck_assert_msg(refusal || !misfit, "%s: no guard says: %s", name, td_status_message(misfit));
  ck_assert_msg(misfit || verdict != TD_REFUSED, "%s: wrongly refused: %s", name,
                td_status_message(refusal));
  if (!refusal) check_outputs(&run, want, fixed, tolerance, name);
  td_status_free(misfit);
  td_status_free(refusal);
  return verdict;
}
