#include "compiler/graph/partition.h"

#include "compiler/graph/constants.h"
#include "compiler/graph/function.h"
#include "compiler/graph/pattern.h"
#include "devices/device.h"

static td_expr same_element(const td_op_call *call, const td_expr *x) {
  (void)call;
  return x[0];
}

const td_op td_device_copy_op = {"device_copy", TD_OPAQUE, 1, 1, .scalar = same_element};

td_value td_composite_part(const td_composite *composite, const char *name) {
  td_match match;
  td_matches(td_group_result(&composite->group), composite->pattern->pattern, &match);
  return td_matched(&match, name);
}

// Only on the nodes that the passes mark, since a model may bring attributes of any name.
const char *td_device_of(td_value value) {
  const td_attr *device = td_find_attr(&value->attrs, TD_DEVICE_ATTR);
  if (!device) return NULL;
  if (td_is_op(value, "reshape")) return td_device_of(value->inputs.items[0]);
  bool is_marked = td_function_of(value) || value->op == &td_device_copy_op;
  return is_marked && !td_streq(device->text, TD_CPU) ? device->text : NULL;
}

bool td_has_fixed_shapes(td_value node) {
  bool are_fixed = td_dims_are_fixed(&node->shape);
  for (size_t i = 0; i < node->inputs.count; i++)
    are_fixed &= td_dims_are_fixed(&node->inputs.items[i]->shape);
  return are_fixed;
}

td_status td_check_support(const td_back_end *back_end, const td_composite *composite) {
  const td_values *nodes = &composite->group.nodes;
  for (size_t i = 0; back_end->needs_fixed_shapes && i < nodes->count; i++)
    if (!td_has_fixed_shapes(nodes->items[i]))
      return td_fail(TD_UNSUPPORTED, "%s needs fixed shapes, but the data decides a size of %s",
                     back_end->name, nodes->items[i]->op->name);
  return back_end->supports(composite);
}

td_assignment td_assignment_of(const td_group *kernel) {
  td_value result = td_group_result(kernel);
  const td_graph_function *function = td_function_of(result);
  const char *device = td_device_of(result);
  td_assignment where = {device ? device : TD_CPU, NULL, result->op == &td_device_copy_op,
                         function && device, function ? &function->body : kernel};
  for (size_t i = 0; !device && i < kernel->nodes.count; i++) {
    const td_attr *reason = td_find_attr(&kernel->nodes.items[i]->attrs, TD_REASON_ATTR);
    if (reason && (!where.reason || kernel->nodes.items[i] == kernel->anchor))
      where.reason = reason->text;
  }
  return where;
}

td_status td_compile_offloaded(td_graph *graph, const td_target *target, const td_group *kernel,
                               struct td_knobs *knobs, td_device_code *out) {
  td_value call = td_group_result(kernel);
  const td_graph_function *function = td_function_of(call);
  *out = (td_device_code){.listing = ""};
  td_composite composite = {graph, target, function->pattern, function->body, knobs};
  composite.group.shares_weights = kernel->shares_weights;
  TD_TRY(function->back_end->compile(&composite, out));
  for (size_t i = 0; i < out->arguments.count; i++) {
    td_device_argument *argument = &out->arguments.items[i];
    for (size_t j = 0; j < call->inputs.count; j++)
      if (argument->value == function->parameters.items[j]) argument->value = call->inputs.items[j];
    if (!argument->value || !argument->value->is_constant) continue;
    td_value literal = td_fold(graph, argument->value);
    *argument = (td_device_argument){.constant = td_tensor_of(literal)};
    argument->constant.name = NULL;
  }
  return td_graph_take_error(graph);
}
