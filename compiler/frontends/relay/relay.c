#include "compiler/frontends/relay/relay.h"

#include <string.h>

#include "compiler/frontends/relay/operators.h"
#include "compiler/frontends/relay/parser.h"
#include "compiler/frontends/weights.h"

// Tuples of tuples can double in size with every line.
enum { MAX_TUPLE_ITEMS = 1 << 20 };

typedef struct {
  td_relay_function function;
  td_map weights; // by parameter
} model;

// A tensor, or the tensors of a tuple, flattened.
typedef struct value {
  bool is_known; // false after a mistake, which has been noted
  bool is_tuple;
  td_values tensors;
  TD_LIST(const struct value *) fields; // of a tuple that the text spells out
} value;

typedef struct {
  td_import *import;
  td_graph *graph;
  const td_value *next_input;
  value *values;
  size_t tuple_items;
} tracer;

static value tensor_value(td_graph *graph, td_value tensor) {
  value result = {true};
  TD_PUSH(graph->arena, &result.tensors, tensor);
  return result;
}

static value gather_operands(tracer *self, const td_relay_expr *expr) {
  value tuple = {true, true};
  for (size_t i = 0; i < expr->operands.count; i++) {
    const value *operand = &self->values[expr->operands.items[i]];
    if ((self->tuple_items += operand->tensors.count) > MAX_TUPLE_ITEMS) {
      td_graph_fail(self->graph, TD_EXHAUSTED, "there are more than %d operands", MAX_TUPLE_ITEMS);
      return (value){0};
    }
    tuple.is_known &= operand->is_known;
    TD_PUSH(self->graph->arena, &tuple.fields, operand);
    for (size_t j = 0; j < operand->tensors.count; j++)
      TD_PUSH(self->graph->arena, &tuple.tensors, operand->tensors.items[j]);
  }
  return tuple;
}

static value take_field(tracer *self, const td_relay_expr *expr) {
  const value *tuple = &self->values[expr->operands.items[0]];
  uint64_t index = (uint64_t)expr->field;
  if (!tuple->is_known) return (value){0};
  if (index < tuple->fields.count) return *tuple->fields.items[index];
  if (tuple->is_tuple && !tuple->fields.count && index < tuple->tensors.count)
    return tensor_value(self->graph, tuple->tensors.items[index]);
  td_graph_fail(self->graph, TD_INVALID, "the value has no field %lld, at least in inference",
                (long long)index);
  return (value){0};
}

// Before 0.12, the layout that goes without saying was another.
static td_attrs implied_attrs(const tracer *self, const td_relay_expr *call) {
  int version = ((const model *)self->import->model)->function.minor_version;
  if (version < 0 || version >= 12 || !td_streq(call->name, "nn.conv2d_transpose") ||
      td_find_attr(&call->attrs, "kernel_layout"))
    return TD_NO_ATTRS;
  return td_attrs_with(self->graph->arena, &TD_NO_ATTRS,
                       TD_ATTRS(TD_TEXT("kernel_layout", "OIHW")));
}

static value trace_call(tracer *self, const td_relay_expr *call) {
  value operands = gather_operands(self, call);
  if (!operands.is_known || !td_is_relay_operator(call->name)) return (value){0};
  td_values tensors = td_relay_apply(self->graph, call->name, operands.tensors, call->attrs,
                                     implied_attrs(self, call));
  value result = {true, tensors.count > 1 || td_relay_gives_tuple(call->name), tensors};
  for (size_t i = 0; i < result.tensors.count && i < call->tensors.count; i++)
    td_check_stated_type(self->graph, call->name, result.tensors.items[i], &call->tensors.items[i]);
  return result;
}

static value trace_expr(tracer *self, const td_relay_expr *expr) {
  const td_tensor *weight = td_map_get(&((const model *)self->import->model)->weights, expr);
  switch (expr->kind) {
  case TD_RELAY_PARAMETER:
    return tensor_value(self->graph,
                        weight ? td_literal(self->graph, weight) : *self->next_input++);
  case TD_RELAY_LITERAL:
    return tensor_value(self->graph, td_literal(self->graph, expr->tensors.items));
  case TD_RELAY_TUPLE: return gather_operands(self, expr);
  case TD_RELAY_FIELD: return take_field(self, expr);
  default: return trace_call(self, expr);
  }
}

// The stated type lets the calls after a bad one be checked too.
static value stand_in_for(td_graph *graph, const td_relay_expr *expr, size_t index) {
  const td_tensor *stated = expr->tensors.items;
  if (expr->tensors.count != 1 || !td_shape_is_static(&stated->shape)) return (value){0};
  const char *name = td_arena_printf(graph->arena, "%%%zu", index);
  return tensor_value(graph, td_input(graph, name, stated->type, td_dims_of(stated->shape)));
}

static td_values trace_function(td_import *import, const td_value *inputs, td_graph *graph) {
  const td_relay_function *function = &((const model *)import->model)->function;
  tracer self = {import, graph, inputs, TD_NEW_ARRAY(import->arena, value, function->exprs.count)};
  for (size_t i = 0; i < function->exprs.count && self.tuple_items <= MAX_TUPLE_ITEMS; i++) {
    const td_relay_expr *expr = &function->exprs.items[i];
    graph->origin = td_arena_printf(import->arena, "line %zu", expr->line);
    self.values[i] = trace_expr(&self, expr);
    if (td_import_note(import, td_context(td_graph_take_error(graph), "%s", graph->origin)) ||
        !self.values[i].is_known)
      self.values[i] = stand_in_for(graph, expr, i);
  }
  return import->problems.count ? (td_values){0} : self.values[function->result].tensors;
}

static td_status trace(td_import *import, const td_value *inputs, td_graph *graph) {
  const td_ports *outputs = &import->description.outputs;
  td_values results = trace_function(import, inputs, graph);
  if (!import->problems.count && results.count != outputs->count)
    td_graph_fail(graph, TD_INVALID, "@main gives %zu tensors, but the file states %zu",
                  results.count, outputs->count);
  for (size_t i = 0; i < results.count && !graph->error; i++) {
    if (!outputs->items[i].any_rank)
      td_check_stated_type(graph, "@main", results.items[i], &outputs->items[i].tensor);
    td_add_output(graph, outputs->items[i].tensor.name, results.items[i]);
  }
  return td_graph_take_error(graph);
}

static void add_output(td_import *import, td_dtype type, td_shape shape, bool any_rank) {
  td_ports *outputs = &import->description.outputs;
  const char *name = td_arena_printf(import->arena, "output_%zu", outputs->count);
  TD_PUSH(import->arena, outputs, (td_port){{name, type, shape}, any_rank});
}

// Each free dimension is `extent`, which may be TD_FREE_DIM again.
static td_status trace_for_outputs(td_import *import, int64_t extent) {
  const td_ports *ports = &import->description.inputs;
  td_graph graph = {import->arena};
  for (size_t i = 0; i < ports->count; i++) {
    td_tensor input = ports->items[i].tensor;
    for (int axis = 0; axis < input.shape.rank; axis++)
      if (input.shape.dims[axis] == TD_FREE_DIM) input.shape.dims[axis] = extent;
    td_import_input(&graph, &ports->items[i], &input);
  }
  TD_TRY(td_graph_take_error(&graph));
  td_values results = trace_function(import, graph.inputs.items, &graph);
  bool is_static = td_description_is_static(&import->description);
  for (size_t i = 0; i < results.count; i++)
    add_output(import, results.items[i]->type,
               is_static ? td_shape_of(&results.items[i]->shape) : (td_shape){0}, !is_static);
  return td_graph_take_error(&graph);
}

// Text that was printed before type inference does not state its outputs. A model that has no
// general form gets a guess.
static td_status find_outputs_by_tracing(td_import *import) {
  size_t known_problems = import->problems.count;
  TD_TRY(trace_for_outputs(import, TD_FREE_DIM));
  if (import->description.outputs.count || td_description_is_static(&import->description))
    return TD_OK;
  import->problems.count = known_problems;
  return trace_for_outputs(import, 1);
}

static td_status add_parameter(td_import *import, const td_relay_expr *parameter,
                               const td_map *params) {
  td_tensor stated = parameter->tensors.items[0];
  stated.name = parameter->name;
  const td_tensor *weight = td_map_get_name(params, stated.name);
  // TVM puts a "v" before a name that does not start with a letter.
  if (!weight && stated.name[0] == 'v' && strchr("_0123456789/.:", stated.name[1]))
    weight = td_map_get_name(params, stated.name + 1);
  if (!weight) {
    TD_PUSH(import->arena, &import->description.inputs, (td_port){stated});
    return TD_OK;
  }
  td_map_put(import->arena, &((model *)import->model)->weights, parameter, weight);
  return td_check_weight(weight, &stated);
}

static td_status describe(td_import *import) {
  model *self = import->model = TD_NEW(import->arena, model);
  const td_relay_function *function = &self->function;
  td_map params = {0};
  TD_TRY(td_relay_parse(import->arena, import->file, &self->function));
  if (td_source_has_params(import->arena, &import->source))
    TD_TRY(td_read_weights(import, &params));
  for (size_t i = 0; i < function->exprs.count; i++) {
    const td_relay_expr *expr = &function->exprs.items[i];
    if (expr->kind == TD_RELAY_PARAMETER) TD_TRY(add_parameter(import, expr, &params));
    if (expr->kind == TD_RELAY_CALL && !td_is_relay_operator(expr->name))
      td_import_note(import, td_fail(TD_UNSUPPORTED, "line %zu: the operator %s is not supported",
                                     expr->line, expr->name));
  }
  for (size_t i = 0; i < function->result_type.count; i++)
    add_output(import, function->result_type.items[i].type, function->result_type.items[i].shape,
               false);
  if (!function->result_type.count) TD_TRY(find_outputs_by_tracing(import));
  return import->description.outputs.count || import->problems.count
             ? TD_OK
             : td_fail(TD_INVALID, "@main has no outputs");
}

const td_frontend td_relay_frontend = {"relay", td_is_relay_text, describe, trace};
