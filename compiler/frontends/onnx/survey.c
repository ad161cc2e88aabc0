// One walk links each name to those whose values it is made from. The need to know a value at
// compile time then spreads back along the links, to the model's inputs.
#include "compiler/frontends/onnx/survey.h"

#include <inttypes.h>

#include "compiler/frontends/onnx/scope.h"

// Each distinct value is a compilation, so a larger input is data and cannot decide anything.
enum { MAX_DECIDING_ELEMENTS = 64 };
enum { MAX_PROBLEMS = 4096, MAX_LINKS = 1 << 22 };

// Bits. A size is left to the run if it can be, and so is a condition, which only a flag or a count
// is WANTED for.
typedef enum { SIZING = 1, WANTED = 2, REQUIRED = 4 } need;

typedef struct symbol symbol;
typedef TD_LIST(symbol *) symbols;
struct symbol {
  symbols sources;
  unsigned needs;
  const td_onnx_node *needed_by;
  const td_onnx_tensor *weight;
};

typedef struct {
  td_import *import;
  td_arena *arena;
  const td_onnx_model *model;
  symbols needed;
  size_t nodes, links;
} surveyor;

static void note(surveyor *self, td_status status) {
  if (self->import->problems.count < MAX_PROBLEMS) td_import_note(self->import, status);
  else td_status_free(status);
}

static symbol *item(const symbols *list, size_t index) {
  return index < list->count ? list->items[index] : NULL;
}

static symbol *new_symbol(surveyor *self) {
  self->links++;
  return TD_NEW(self->arena, symbol);
}

// A weight that is unsupported matters only if something reads it.
static symbol *use(surveyor *self, const td_onnx_scope *scope, const char *name) {
  symbol *value = td_onnx_look_up(scope, name);
  if (value && value->weight && value->weight->problem)
    note(self, td_fail(TD_UNSUPPORTED, "tensor \"%s\": %s", name, value->weight->problem));
  return value;
}

static void link_to(surveyor *self, symbol *result, symbol *source) {
  if (result && source) TD_PUSH(self->arena, &result->sources, source);
  self->links++;
}

static void require(surveyor *self, symbol *value, unsigned needs, const td_onnx_node *node) {
  if (!value || !(needs & ~value->needs)) return;
  if (!(value->needs & REQUIRED)) value->needed_by = node;
  value->needs |= needs;
  TD_PUSH(self->arena, &self->needed, value);
}

static void spread_needs(surveyor *self) {
  for (size_t i = 0; i < self->needed.count; i++) {
    const symbol *value = self->needed.items[i];
    for (size_t j = 0; j < value->sources.count; j++)
      require(self, value->sources.items[j], value->needs, value->needed_by);
  }
}

typedef struct {
  symbols inputs, outputs;
} interface;

static td_status survey_graph(surveyor *self, td_onnx_scope *scope, const td_onnx_graph *graph,
                              interface *out);

// Branches whose results differ in rank cannot be left to the run.
static bool branches_differ(const td_onnx_node *node) {
  const td_onnx_attr *then = td_onnx_attr_in(&node->attrs, "then_branch"),
                     *otherwise = td_onnx_attr_in(&node->attrs, "else_branch");
  if (!then || !then->graph || !otherwise || !otherwise->graph) return false;
  for (size_t i = 0; i < then->graph->outputs.count && i < otherwise->graph->outputs.count; i++) {
    const td_port *a = &then->graph->outputs.items[i].port,
                  *b = &otherwise->graph->outputs.items[i].port;
    if (!a->any_rank && !b->any_rank && a->tensor.shape.rank != b->tensor.shape.rank) return true;
  }
  return false;
}

static void link_subgraph(surveyor *self, const td_onnx_node *node, const interface *around,
                          const interface *body) {
  bool is_loop = td_streq(node->op, "Loop"), is_if = td_streq(node->op, "If");
  // A loop's body takes the iteration's number first, and gives its condition first.
  size_t shift = is_loop;
  for (size_t i = shift; i < body->inputs.count; i++) {
    link_to(self, body->inputs.items[i], item(&around->inputs, i));
    link_to(self, body->inputs.items[i], item(&body->outputs, i - shift));
  }
  for (size_t i = 0; i < around->outputs.count; i++) {
    link_to(self, around->outputs.items[i], item(&body->outputs, i + shift));
    link_to(self, around->outputs.items[i], item(&around->inputs, is_if ? 0 : i + 2 * shift));
  }
  if (is_if) require(self, item(&around->inputs, 0), branches_differ(node) ? SIZING : WANTED, node);
  if (is_loop) require(self, item(&body->inputs, 1), WANTED, node);
  if (is_loop) require(self, item(&around->inputs, 0), SIZING, node);
}

static td_status survey_call(surveyor *self, const td_onnx_scope *scope, const td_onnx_node *node,
                             const td_onnx_function *function, const interface *around) {
  td_onnx_scope inner;
  interface body;
  TD_TRY(td_onnx_blame(td_onnx_enter_function(scope, node, function, &inner), node));
  TD_TRY(survey_graph(self, &inner, &function->body, &body));
  for (size_t i = 0; i < around->inputs.count; i++)
    link_to(self, item(&body.inputs, i), around->inputs.items[i]);
  for (size_t i = 0; i < around->outputs.count; i++)
    link_to(self, around->outputs.items[i], item(&body.outputs, i));
  return TD_OK;
}

static bool has_bit(unsigned bits, size_t index) { return index < 32 && bits >> index & 1; }

static void link_operator(surveyor *self, const td_onnx_node *node, const td_onnx_op *op,
                          const interface *around) {
  symbol *all = new_symbol(self);
  for (size_t i = 0; i < around->inputs.count; i++) {
    if (!has_bit(op->shape_only, i)) link_to(self, all, around->inputs.items[i]);
    if (has_bit(op->sizing, i)) require(self, around->inputs.items[i], SIZING, node);
    if (has_bit(op->deciding, i)) require(self, around->inputs.items[i], REQUIRED, node);
  }
  for (size_t i = 0; i < around->outputs.count; i++) link_to(self, around->outputs.items[i], all);
}

static td_status refuse_operator(const td_onnx_scope *scope, const td_onnx_node *node) {
  if (!*node->domain && td_find_onnx_op(node->op, TD_ONNX_LAST_OPSET))
    return td_fail(TD_UNSUPPORTED,
                   "node \"%s\": the operator %s is not supported in opset %" PRId64, node->name,
                   node->op, scope->opset);
  if (td_streq(node->domain, "com.microsoft.nchwc") ||
      td_streq(node->domain, "com.ms.internal.nhwc"))
    return td_fail(
        TD_UNSUPPORTED,
        "node \"%s\": the operator %s.%s is not supported: ONNX Runtime laid this model out for "
        "one machine. Use the original, or optimise it with ORT_ENABLE_EXTENDED",
        node->name, node->domain, node->op);
  return td_fail(TD_UNSUPPORTED, "node \"%s\": the operator %s%s%s is not supported", node->name,
                 node->domain, *node->domain ? "." : "", node->op);
}

static td_status check_attr(const td_onnx_attr *attr) {
  if (attr->tensor && attr->tensor->problem)
    return td_fail(TD_UNSUPPORTED, "%s", attr->tensor->problem);
  if (td_starts_with(attr->name, "value_string"))
    return td_fail(TD_UNSUPPORTED, "strings are not supported");
  return td_streq(attr->name, "to") && attr->kind != TD_ONNX_TEXT
             ? td_onnx_dtype(attr->integer, &(td_dtype){0})
             : TD_OK;
}

static td_status survey_attrs(surveyor *self, const td_onnx_scope *scope, const td_onnx_node *node,
                              const interface *around, bool *has_subgraph) {
  for (size_t i = 0; i < node->attrs.count; i++) {
    const td_onnx_attr *attr = &node->attrs.items[i];
    if (td_onnx_op_of(scope, node)) note(self, td_onnx_blame(check_attr(attr), node));
    if (!attr->graph) continue;
    td_onnx_scope inner;
    interface body;
    TD_TRY(td_onnx_blame(td_onnx_enter_subgraph(scope, &inner), node));
    TD_TRY(survey_graph(self, &inner, attr->graph, &body));
    link_subgraph(self, node, around, &body);
    *has_subgraph = true;
  }
  return TD_OK;
}

static td_status check_limits(const surveyor *self) {
  if (self->nodes <= TD_ONNX_MAX_NODES && self->links <= MAX_LINKS) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "with its functions inlined, it has over %d nodes or %d links between them",
                 TD_ONNX_MAX_NODES, MAX_LINKS);
}

static td_status survey_node(surveyor *self, td_onnx_scope *scope, const td_onnx_node *node) {
  self->nodes++;
  self->links += node->inputs.count + node->attrs.count;
  TD_TRY(check_limits(self));
  interface around = {0};
  for (size_t i = 0; i < node->inputs.count; i++)
    TD_PUSH(self->arena, &around.inputs, use(self, scope, node->inputs.items[i]));
  for (size_t i = 0; i < node->outputs.count; i++)
    TD_PUSH(self->arena, &around.outputs, new_symbol(self));

  const td_onnx_op *op = td_onnx_op_of(scope, node);
  const td_onnx_function *function = op ? NULL : td_onnx_function_of(self->model, node);
  bool has_subgraph = false;
  if (!op && !function) note(self, refuse_operator(scope, node));
  TD_TRY(function ? survey_call(self, scope, node, function, &around)
                  : survey_attrs(self, scope, node, &around, &has_subgraph));
  if (op && !has_subgraph) link_operator(self, node, op, &around);
  for (size_t i = 0; i < node->outputs.count; i++)
    td_onnx_bind(scope, node->outputs.items[i], around.outputs.items[i]);
  return TD_OK;
}

static td_status survey_graph(surveyor *self, td_onnx_scope *scope, const td_onnx_graph *graph,
                              interface *out) {
  *out = (interface){0};
  for (size_t i = 0; i < graph->inputs.count; i++) {
    TD_PUSH(self->arena, &out->inputs, new_symbol(self));
    td_onnx_bind(scope, graph->inputs.items[i].port.tensor.name, out->inputs.items[i]);
  }
  for (size_t i = 0; i < graph->initializers.count; i++) {
    symbol *value = new_symbol(self);
    value->weight = graph->initializers.items[i];
    td_onnx_bind(scope, value->weight->value.name, value);
  }
  for (size_t i = 0; i < graph->nodes.count; i++)
    TD_TRY(survey_node(self, scope, td_onnx_resolve(scope, &graph->nodes.items[i])));
  for (size_t i = 0; i < graph->outputs.count; i++)
    TD_PUSH(self->arena, &out->outputs, use(self, scope, graph->outputs.items[i].port.tensor.name));
  self->links += graph->outputs.count;
  return check_limits(self);
}

// A vector of free length may well be a shape.
static bool may_be_small(const td_port *port) {
  const td_shape *shape = &port->tensor.shape;
  if (port->any_rank || !td_shape_is_static(shape)) return shape->rank <= 1;
  double elements = 1;
  for (int i = 0; i < shape->rank; i++) elements *= (double)shape->dims[i];
  return elements <= MAX_DECIDING_ELEMENTS;
}

static bool decides(surveyor *self, const td_port *port, const symbol *value) {
  bool is_required = value->needs & REQUIRED;
  if (is_required && !may_be_small(port))
    note(self,
         td_onnx_blame(
             td_fail(
                 TD_UNSUPPORTED,
                 "a value that must be known at compile time depends on the data in input \"%s\"",
                 port->tensor.name),
             value->needed_by));
  return is_required && may_be_small(port);
}

static bool may_decide(const td_port *port, const symbol *value) {
  bool is_flag = !td_is_float(port->tensor.type) && td_shape_is_static(&port->tensor.shape);
  return (value->needs & SIZING || (value->needs & WANTED && is_flag)) && may_be_small(port);
}

static void add_port(surveyor *self, const char *role, td_onnx_port value, td_ports *ports) {
  if (value.problem)
    note(self,
         td_fail(TD_UNSUPPORTED, "%s \"%s\": %s", role, value.port.tensor.name, value.problem));
  TD_PUSH(self->import->arena, ports, value.port);
}

static td_status survey(surveyor *self) {
  const td_onnx_graph *graph = &self->model->graph;
  interface ports;
  TD_TRY(survey_graph(self, &(td_onnx_scope){self->arena, .opset = self->model->opset}, graph,
                      &ports));
  spread_needs(self);
  // Older files list their weights among the inputs.
  td_map weights = {0};
  for (size_t i = 0; i < graph->initializers.count; i++)
    td_map_put_name(self->arena, &weights, graph->initializers.items[i]->value.name, graph);
  td_description *description = &self->import->description;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    td_onnx_port input = graph->inputs.items[i];
    if (td_map_get_name(&weights, input.port.tensor.name)) continue;
    input.port.decides_shapes = !input.problem && decides(self, &input.port, ports.inputs.items[i]);
    input.port.may_decide = may_decide(&input.port, ports.inputs.items[i]);
    if (input.is_untyped) input.problem = "its type is not stated";
    add_port(self, "input", input, &description->inputs);
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    add_port(self, "output", graph->outputs.items[i], &description->outputs);
  return TD_OK;
}

td_status td_onnx_survey(td_import *import, const td_onnx_model *model) {
  td_arena scratch = {0};
  td_status status = survey(&(surveyor){import, &scratch, model});
  td_arena_release(&scratch);
  return status;
}
