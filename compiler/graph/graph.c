#include "compiler/graph/graph.h"

#include "base/checked.h"
#include "base/text.h"
#include "compiler/graph/build.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/elements.h"
#include "compiler/graph/function.h"
#include "compiler/graph/steps.h"
#include "compiler/te/evaluate.h"

enum { MAX_COST_TO_FOLD_AT_ONCE = 4096 };
// A chain of constants is walked by recursion and becomes one formula.
enum { MAX_CHAIN_LENGTH = 48 };
// The time to compile a kernel grows faster than its number of inputs.
enum { MAX_JOINED = 64 };

static td_value stand_in(void) {
  static const struct td_graph_node node = {.name = "invalid", .type = {kDLFloat, 32, 1}};
  return &node;
}

bool td_graph_check(td_graph *graph, td_status status) {
  if (!status) return true;
  if (graph->error) td_status_free(status);
  else graph->error = status;
  return false;
}

td_value td_graph_fail(td_graph *graph, td_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_graph_check(graph, td_vfail(code, format, args));
  va_end(args);
  return stand_in();
}

td_status td_graph_take_error(td_graph *graph) {
  td_status error = graph->error;
  graph->error = TD_OK;
  return error;
}

td_graph td_graph_copy(const td_graph *graph) {
  td_graph copy = *graph;
  copy.inputs.capacity = graph->inputs.count;
  copy.outputs.capacity = graph->outputs.count;
  copy.inputs.items =
      td_arena_copy(graph->arena, graph->inputs.items, graph->inputs.count * sizeof(td_value));
  copy.outputs.items = td_arena_copy(graph->arena, graph->outputs.items,
                                     graph->outputs.count * sizeof(td_graph_output));
  return copy;
}

static td_value keep(td_graph *graph, struct td_graph_node node) {
  if (graph->error || !td_graph_check(graph, td_check_dims(node.type, &node.shape)))
    return stand_in();
  node.scope = graph->symbols ? graph->symbols->scope : 0;
  return td_arena_copy(graph->arena, &node, sizeof node);
}

int64_t td_fixed(td_graph *graph, const char *what, td_size size) {
  if (td_size_is_fixed(size)) return td_size_value(size);
  td_graph_fail(graph, TD_UNSUPPORTED, "%s must be known at compile time, but is %s", what,
                td_size_format(size).text);
  return 1;
}

td_symbols *td_symbols_in(td_graph *graph) {
  if (!graph->symbols)
    graph->symbols = td_arena_copy(graph->arena, &(td_symbols){graph->arena, &graph->origin},
                                   sizeof(td_symbols));
  return graph->symbols;
}

td_tensor td_tensor_of(td_value value) {
  return (td_tensor){value->name, value->type, td_shape_of(&value->shape), (void *)value->data};
}

td_value td_input(td_graph *graph, const char *name, td_dtype type, td_dims shape) {
  for (size_t i = 0; i < graph->inputs.count; i++)
    if (td_streq(graph->inputs.items[i]->name, name))
      return td_graph_fail(graph, TD_INVALID, "two inputs are named \"%s\"", name);
  td_value input =
      keep(graph, (struct td_graph_node){
                      .name = td_arena_strdup(graph->arena, name), .type = type, .shape = shape});
  TD_PUSH(graph->arena, &graph->inputs, input);
  return input;
}

td_value td_literal(td_graph *graph, const td_tensor *tensor) {
  const void *data = tensor->data ? tensor->data : ""; // an empty tensor may have none
  return keep(graph, (struct td_graph_node){.name = tensor->name,
                                            .type = tensor->type,
                                            .shape = td_dims_of(tensor->shape),
                                            .data = data,
                                            .is_constant = true});
}

td_op_call td_call_of(td_ir *ir, td_value node) {
  td_op_call call = {ir, node->op, TD_NEW_ARRAY(&ir->arena, td_te *, node->inputs.count),
                     node->inputs.count, node->attrs};
  for (size_t i = 0; i < call.count; i++)
    call.inputs[i] =
        td_placeholder_over(ir, "x", node->inputs.items[i]->type, node->inputs.items[i]->shape);
  return call;
}

static td_status infer_type(td_graph *graph, struct td_graph_node *node, int64_t *cost) {
  td_ir ir = {0};
  td_op_call call = td_call_of(&ir, node);
  td_te *result;
  td_status status = td_define_op(&call, &result);
  if (!status) {
    node->type = td_type(result);
    node->shape = td_extents(result);
    if (node->is_constant) *cost = td_evaluation_cost(result);
    else if (!td_is_step(node)) node->elements = td_follow_elements(graph, node, &call, result);
  }
  td_ir_release(&ir);
  return status;
}

static td_value add_node(td_graph *graph, const td_op *op, td_values inputs, td_attrs attrs) {
  if (graph->error) return stand_in();
  struct td_graph_node node = {op, graph->origin,
                               .attrs = td_attrs_with(graph->arena, &attrs, TD_NO_ATTRS),
                               .chain_length = 1};
  // A function of no tensors is one of sizes.
  node.is_constant = !td_is_step(&node) && (inputs.count || !td_function_of(&node));
  for (size_t i = 0; i < node.attrs.count; i++) node.is_constant &= !node.attrs.items[i].sizes;
  bool all_literal = node.is_constant;
  for (size_t i = 0; i < inputs.count; i++) {
    TD_PUSH(graph->arena, &node.inputs, inputs.items[i]);
    node.is_constant &= inputs.items[i]->is_constant;
    all_literal &= inputs.items[i]->data != NULL;
    if (node.is_constant) node.chain_length += inputs.items[i]->chain_length;
  }
  int64_t cost = 0;
  if (!td_graph_check(graph, infer_type(graph, &node, &cost))) return stand_in();
  if (td_dims_are_fixed(&node.shape) && td_dims_are_empty(&node.shape))
    return td_literal(graph, &(td_tensor){NULL, node.type, td_shape_of(&node.shape)});
  td_value value = keep(graph, node);
  // A device's kernel or a copy must stay what it is, even if its elements are known.
  if (value->elements && op->fusion != TD_OPAQUE) return td_fold_to_sizes(graph, value);
  // Quantised weights must stay visible to the pass that fuses them into integer operators.
  bool folds =
      (all_literal && !td_is_op(value, "qnn.dequantize") && cost <= MAX_COST_TO_FOLD_AT_ONCE) ||
      (node.is_constant && node.chain_length > MAX_CHAIN_LENGTH);
  return folds ? td_fold(graph, value) : value;
}

// An extent that the data decides may turn out to be 1, and so be broadcast.
static td_values stretch_together(td_graph *graph, td_values inputs) {
  td_dims all = {0};
  for (size_t i = 0; i < inputs.count; i++)
    if (!td_stretch_dims(&all, &inputs.items[i]->shape, &all)) return inputs;
  td_values stretched = {0};
  for (size_t i = 0; i < inputs.count; i++) {
    td_value x = inputs.items[i];
    td_dims shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
      if (!td_size_is(shape.dims[axis], 1) &&
          (td_size_depends_on_data(shape.dims[axis]) ||
           td_size_depends_on_data(all.dims[all.rank - shape.rank + axis])))
        shape.dims[axis] = all.dims[all.rank - shape.rank + axis];
    TD_PUSH(graph->arena, &stretched, td_broadcast_to(graph, x, shape));
  }
  return stretched;
}

td_value td_apply_op(td_graph *graph, const td_op *op, td_values inputs, td_attrs attrs) {
  bool may_stretch =
      !op->define && graph->symbols && graph->symbols->last_epoch && !graph->symbols->is_sealed;
  return add_node(graph, op, may_stretch ? stretch_together(graph, inputs) : inputs, attrs);
}

static td_value join_in_pieces(td_graph *graph, const char *op, td_values parts, td_attrs attrs) {
  td_values pieces = {0};
  for (size_t first = 0; first < parts.count; first += MAX_JOINED) {
    td_values some = {parts.items + first,
                      (size_t)td_min64(MAX_JOINED, (int64_t)(parts.count - first))};
    TD_PUSH(graph->arena, &pieces, td_apply(graph, op, some, attrs));
  }
  return td_apply(graph, "concatenate", pieces, attrs);
}

// Otherwise the slice might be cut short, and all that follows it would have a free length.
static void assume_within_table(td_value table, const td_attrs *slice) {
  const td_attr *ends = td_find_attr(slice, "end"), *axes = td_find_attr(slice, "axes");
  for (size_t i = 0; ends && i < ends->count && table->shape.rank; i++) {
    int64_t axis = axes && i < axes->count ? axes->ints[i] : (int64_t)i;
    if (!td_size_is_fixed(td_attr_item(ends, i)))
      td_assume_at_most(td_attr_item(ends, i),
                        table->shape.dims[td_floor_mod(axis, table->shape.rank)]);
  }
}

td_value td_apply(td_graph *graph, const char *op, td_values inputs, td_attrs attrs) {
  // In a decoder, a slice of a constant that the run places is of a table of positions.
  if (graph->is_decoder && td_streq(op, "strided_slice") && inputs.items[0]->is_constant)
    assume_within_table(inputs.items[0], &attrs);
  if (inputs.count > MAX_JOINED && (td_streq(op, "concatenate") || td_streq(op, "stack")))
    return join_in_pieces(graph, op, inputs, attrs);
  const td_op *row = td_find_op(op);
  return row ? td_apply_op(graph, row, inputs, attrs)
             : td_graph_fail(graph, TD_UNSUPPORTED, "the operator %s is not supported", op);
}

// It goes before the requirements that no binding follows, so that those are computed last.
void td_add_output(td_graph *graph, const char *name, td_value value) {
  TD_PUSH(graph->arena, &graph->outputs,
          (td_graph_output){td_arena_strdup(graph->arena, name), value});
  td_graph_output *at = &graph->outputs.items[graph->outputs.count - 1], added = *at;
  for (; at > graph->outputs.items && at[-1].role == TD_REQUIREMENT; at--) at[0] = at[-1];
  *at = added;
}

void td_add_requirement(td_graph *graph, const char *message, td_value holds) {
  TD_PUSH(graph->arena, &graph->outputs,
          (td_graph_output){td_arena_strdup(graph->arena, message), holds, TD_REQUIREMENT});
}

bool td_is_op(td_value value, const char *op) { return value->op && td_streq(value->op->name, op); }

bool td_has_fixed_sizes(td_value node) {
  bool is_fixed = td_dims_are_fixed(&node->shape);
  for (size_t i = 0; i < node->inputs.count; i++)
    is_fixed &= td_dims_are_fixed(&node->inputs.items[i]->shape);
  for (size_t i = 0; i < node->attrs.count; i++) is_fixed &= !node->attrs.items[i].sizes;
  return is_fixed;
}

td_values td_graph_order(const td_graph *graph) { return td_graph_order_within(graph, 0); }

td_values td_graph_order_within(const td_graph *graph, size_t scope) {
  typedef struct {
    td_value node;
    size_t next_input;
  } frame;
  // An explicit stack, because a graph can be deeper than the C stack.
  td_arena scratch = {0};
  TD_LIST(frame) stack = {0};
  td_map seen = {0};
  td_values order = {0};
  for (size_t i = graph->outputs.count; i-- > 0;)
    TD_PUSH(&scratch, &stack, (frame){graph->outputs.items[i].value});
  while (stack.count) {
    frame *top = &stack.items[stack.count - 1];
    td_value node = top->node;
    if (td_map_get(&seen, node)) {
      stack.count--;
    } else if (top->next_input < node->inputs.count && node->scope >= scope) {
      td_value input = node->inputs.items[top->next_input++];
      TD_PUSH(&scratch, &stack, (frame){input});
    } else {
      td_map_put(&scratch, &seen, node, node);
      TD_PUSH(graph->arena, &order, node);
    }
  }
  td_arena_release(&scratch);
  return order;
}

td_map td_graph_users(const td_graph *graph, const td_values *order) {
  td_map users = {0};
  for (size_t i = 0; i < order->count; i++) {
    td_value node = order->items[i];
    td_map_put(graph->arena, &users, node, TD_NEW(graph->arena, td_values));
    for (size_t j = 0; j < node->inputs.count; j++) {
      td_values *list = td_map_get(&users, node->inputs.items[j]);
      TD_PUSH(graph->arena, list, node);
    }
  }
  for (size_t i = 0; i < graph->outputs.count; i++) {
    td_values *list = td_map_get(&users, graph->outputs.items[i].value);
    TD_PUSH(graph->arena, list, NULL);
  }
  return users;
}
