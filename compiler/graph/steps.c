#include "compiler/graph/steps.h"

#include "compiler/graph/rewrite.h"

// Each definition is a placeholder for the result, so that passes can read the node like any other.
static td_te *define_scalar(const td_op_call *call) {
  return td_placeholder_over(call->ir, call->op->name, TD_I64, (td_dims){0});
}

static td_te *define_control(const td_op_call *call) {
  return td_placeholder_over(call->ir, call->op->name, TD_BOOL, (td_dims){0});
}

static td_te *define_result(const td_op_call *call) {
  td_dims shape;
  if (!td_attr_shape(call, "shape", &shape)) return NULL;
  return td_placeholder_over(call->ir, "result", td_attr_dtype(call, "dtype", TD_F32), shape);
}

static td_te *define_append(const td_op_call *call) {
  td_dims list = td_extents(call->inputs[0]), shape = td_extents(call->inputs[1]);
  bool fits = list.rank && list.rank == shape.rank &&
              td_dtype_equal(td_type(call->inputs[0]), td_type(call->inputs[1]));
  td_size has_rows = td_size_min(list.dims[0], 1);
  for (int i = 1; fits && i < list.rank; i++)
    fits =
        td_require_equal(td_size_mul(list.dims[i], has_rows), td_size_mul(shape.dims[i], has_rows));
  if (!fits) return td_op_fail(call, "the rows differ in type or shape");
  shape.dims[0] = td_size_add(list.dims[0], shape.dims[0]);
  return td_placeholder_over(call->ir, "list", td_type(call->inputs[0]), shape);
}

const td_op td_seed_op = {"seed", TD_OPAQUE, 0, 0, define_scalar},
            td_append_op = {"append", TD_OPAQUE, 2, 2, define_append},
            td_extent_op = {"extent", TD_OPAQUE, 1, 1, define_scalar},
            td_result_op = {"result", TD_OPAQUE, 1, 1, define_result};

const td_control *td_control_of(td_value node) {
  return node->op && node->op->define == define_control ? (const td_control *)node->op : NULL;
}

bool td_is_step(td_value node) {
  const td_op *op = node->op;
  return op == &td_seed_op || op == &td_append_op || op == &td_extent_op || op == &td_result_op ||
         td_control_of(node);
}

td_value td_fresh_seed(td_graph *graph) {
  return td_apply_op(graph, &td_seed_op, (td_values){0}, TD_NO_ATTRS);
}

td_value td_append(td_graph *graph, td_value list, td_value rows) {
  return td_apply_op(graph, &td_append_op, TD_VALUES(list, rows), TD_NO_ATTRS);
}

void td_bind_extent(td_graph *graph, td_size symbol, td_value x, int axis) {
  td_value extent = td_apply_op(graph, &td_extent_op, TD_VALUES(x), TD_ATTRS(TD_INT("axis", axis)));
  TD_PUSH(graph->arena, &graph->outputs,
          (td_graph_output){td_take_size_apart(symbol).symbol->name, extent, TD_BINDING, symbol});
}

td_value td_apply_control(td_graph *graph, td_control control, td_values inputs) {
  control.op = (td_op){control.is_loop ? "loop" : "if", TD_OPAQUE, inputs.count, inputs.count,
                       define_control};
  return td_apply_op(graph, td_arena_copy(graph->arena, &control, sizeof control), inputs,
                     TD_NO_ATTRS);
}

td_value td_result_of(td_graph *graph, td_value control, size_t index) {
  if (graph->error) return control;
  td_value form = td_control_of(control)->forms.items[index];
  return td_apply_op(graph, &td_result_op, TD_VALUES(control),
                     TD_ATTRS(TD_INT("index", (int64_t)index),
                              TD_SIZES("shape", form->shape.rank, form->shape.dims),
                              TD_TEXT("dtype", td_dtype_name(form->type))));
}

typedef struct {
  td_status (*change)(td_graph *, const void *context);
  const void *context;
} changer;

static td_value with_changed_bodies(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  const changer *self = rewriter->context;
  const td_control *old = td_control_of(node);
  if (!old) return node;
  td_control control = {.is_loop = old->is_loop, .forms = old->forms};
  for (size_t i = 0; i < old->bodies.count; i++) {
    td_body body = old->bodies.items[i];
    body.graph.outputs.capacity = body.graph.outputs.count;
    body.graph.outputs.items = td_arena_copy(graph->arena, body.graph.outputs.items,
                                             body.graph.outputs.count * sizeof(td_graph_output));
    td_graph_check(graph, self->change(&body.graph, self->context));
    TD_PUSH(graph->arena, &control.bodies, body);
  }
  return td_apply_control(graph, control, node->inputs);
}

td_status td_change_bodies(td_graph *graph, td_status (*change)(td_graph *, const void *context),
                           const void *context) {
  if (graph->symbols)
    td_rewrite_graph_with(graph, with_changed_bodies, &(changer){change, context});
  return td_graph_take_error(graph);
}
