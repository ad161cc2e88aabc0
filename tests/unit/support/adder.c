#include "tests/unit/support/adder.h"

#include "tests/unit/support/kernels.h"

void td_write_adder_bundle(const char *path) {
  td_graph graph = {td_test_arena()};
  td_value x = td_input(&graph, "x", TD_F32, TD_DIMS(1)),
           sum = td_input(&graph, "sum", TD_F32, TD_DIMS(1));
  td_add_output(&graph, "total", td_apply(&graph, "add", TD_VALUES(x, sum), TD_NO_ATTRS));
  td_target target;
  ck_assert_ok(td_target_parse(graph.arena, "cpu", &target));
  td_bundle bundle = td_test_bundle(&graph, &(td_pass_options){0, &target}, NULL);
  ck_assert_ok(td_bundle_write(path, &bundle));
}
