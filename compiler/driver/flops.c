#include "compiler/driver/flops.h"

#include "compiler/loops/size_vars.h"

static td_size multiply_adds(const td_te *te) {
  if (!td_is_reduction(te) || te->combiner != TD_ADD || te->body->kind != TD_MUL) return TD_SIZE(0);
  td_size count = td_element_count(te), extent;
  for (size_t i = 0; i < te->reduce_extents.count; i++) {
    if (!td_size_of_expr(te->reduce_extents.items[i], &extent)) return TD_SIZE(0);
    count = td_size_mul(count, extent);
  }
  return count;
}

td_size td_count_flops(const td_group *group) {
  td_ir ir = {0};
  td_size total = {0};
  for (size_t i = 0; i < group->nodes.count; i++) {
    // A back end that pads an operator says how much of the work is the model's.
    const td_attr *stated = td_find_attr(&group->nodes.items[i]->attrs, "multiply_adds");
    if (stated && stated->ints && stated->count) total = td_size_add(total, stated->ints[0]);
    if (stated || group->nodes.items[i]->op->fusion < TD_ANCHOR) continue;
    td_op_call call = td_call_of(&ir, group->nodes.items[i]);
    td_te *result;
    td_status status = td_define_op(&call, &result);
    td_tes stages = status ? (td_tes){0} : td_te_order(&ir, &(td_tes){0}, &(td_tes){&result, 1});
    td_status_free(status);
    for (size_t j = 0; j < stages.count; j++)
      total = td_size_add(total, multiply_adds(stages.items[j]));
  }
  td_ir_release(&ir);
  return td_size_mul(total, 2);
}
