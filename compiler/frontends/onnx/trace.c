#include "compiler/frontends/onnx/trace.h"

#include "compiler/frontends/onnx/scope.h"
#include "compiler/frontends/positions.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/size_values.h"

// No operator has more, so an importer can set its outputs without counting them.
enum { MAX_FIXED_OUTPUTS = 4 };
enum { MAX_PROBLEMS = 4096, RECENT_REQUIREMENTS = 8 };

// The result of a node that failed, whose readers need no complaint of their own.
static const struct td_graph_node lost;
// A function's input that its caller left out.
static const struct td_graph_node omitted;

typedef struct {
  td_import *import;
  td_graph *graph;
  bool rehearses;
  size_t nodes, operands, failures;
  uint64_t random_streams;
  td_map notes;      // from a value to its td_onnx_notes
  td_status *caught; // within a subgraph: where its first failure goes
} tracer;

typedef struct td_onnx_frame {
  tracer *tracer;
  td_onnx_scope scope;
} frame;

static bool is_exhausted(const tracer *self) {
  return self->nodes > TD_ONNX_MAX_NODES || self->operands > TD_ONNX_MAX_RECORDS ||
         self->import->problems.count > MAX_PROBLEMS;
}

// Returns whether it is a failure.
static bool note(tracer *self, td_status status) {
  if (!status) return false;
  self->failures += !self->caught;
  if (self->caught && !*self->caught) *self->caught = status;
  else if (self->caught || self->rehearses) td_status_free(status);
  else td_import_note(self->import, status);
  return true;
}

static td_value keep_notes(tracer *self, td_value x, td_onnx_notes notes) {
  td_arena *arena = self->graph->arena;
  if (!self->graph->error && (notes.bits || notes.blocks))
    td_map_put(arena, &self->notes, x, td_arena_copy(arena, &notes, sizeof notes));
  return x;
}

td_value td_onnx_note(const td_onnx_call *call, td_value x, td_onnx_notes notes) {
  return keep_notes(call->frame->tracer, x, notes);
}

td_onnx_notes td_onnx_notes_on(const td_onnx_call *call, td_value x) {
  const td_onnx_notes *notes = x ? td_map_get(&call->frame->tracer->notes, x) : NULL;
  return notes ? *notes : (td_onnx_notes){0};
}

static td_values trace_graph(frame *here, const td_onnx_graph *body, td_values inputs);

// False if an input is lost.
static bool gather_inputs(const frame *here, td_onnx_call *call) {
  const td_words *names = &call->node->inputs;
  for (size_t i = 0; i < names->count; i++) {
    td_value input = td_onnx_look_up(&here->scope, names->items[i]);
    if (input == &lost) return false;
    if (!input && *names->items[i])
      td_graph_fail(call->graph, TD_INVALID, "\"%s\" is not defined, or depends on this node",
                    names->items[i]);
    TD_PUSH(call->graph->arena, &call->inputs, input == &omitted ? NULL : input);
    here->tracer->operands += 1 + (input && td_is_sequence(input) ? input->inputs.count : 0);
  }
  return !call->graph->error;
}

static size_t required_inputs(const td_onnx_call *call, const td_onnx_op *op) {
  if (op->min_inputs != TD_ONNX_ALL_INPUTS) return op->min_inputs;
  return call->inputs.count ? call->inputs.count : 1;
}

static bool check_inputs(const td_onnx_call *call, const td_onnx_op *op) {
  size_t needed = required_inputs(call, op);
  for (size_t i = 0; i < needed || i < call->inputs.count; i++) {
    td_value input = i < call->inputs.count ? call->inputs.items[i] : NULL;
    if (!input && i < needed) td_graph_fail(call->graph, TD_INVALID, "input %zu is missing", i);
    if (input && td_is_sequence(input) && !(op->sequences >> (i < 31 ? i : 31) & 1))
      td_graph_fail(call->graph, TD_INVALID, "input %zu is a sequence, not a tensor", i);
    int bits = td_onnx_notes_on(call, input).bits;
    if (bits && op->narrow == TD_ONNX_REFUSES)
      td_graph_fail(call->graph, TD_UNSUPPORTED, "input %zu is of %d bits, which is not supported",
                    i, bits);
  }
  return !call->graph->error;
}

static bool has_unusable_tensor(const td_onnx_node *node) {
  for (size_t i = 0; i < node->attrs.count; i++)
    if (node->attrs.items[i].tensor && node->attrs.items[i].tensor->problem) return true;
  return false;
}

static bool call_function(const frame *here, const td_onnx_call *call) {
  const td_onnx_function *function = td_onnx_function_of(here->tracer->import->model, call->node);
  frame inner = *here;
  if (!function || !td_graph_check(call->graph, td_onnx_enter_function(&here->scope, call->node,
                                                                       function, &inner.scope)))
    return false;
  td_values results = trace_graph(&inner, &function->body, call->inputs);
  for (size_t i = 0; i < call->node->outputs.count; i++) call->outputs[i] = results.items[i];
  return true;
}

// To pass over any part of a node would be to answer another question than the model asks.
static td_status refuse_unread(const td_onnx_call *call, const td_onnx_op *op) {
  const td_onnx_node *node = call->node;
  td_text unread = {0};
  for (size_t i = 0; i < node->attrs.count; i++)
    if (!node->attrs.items[i].is_read)
      td_text_printf(&unread, ", the attribute \"%.200s\"", node->attrs.items[i].name);
  for (size_t i = required_inputs(call, op); i < call->inputs.count; i++)
    if (call->inputs.items[i] && !(*call->read_inputs & td_onnx_input_bit(i))) {
      td_text_printf(&unread, ", input %zu (\"%.200s\")", i, node->inputs.items[i]);
      break;
    }
  for (size_t i = 0; i < node->outputs.count; i++)
    if (td_onnx_wants(call, i) && !call->outputs[i]) {
      td_text_printf(&unread, ", output %zu (\"%.200s\")", i, node->outputs.items[i]);
      break;
    }
  td_status status =
      unread.size ? td_fail(TD_UNSUPPORTED, "not supported:%s", unread.data + 1) : TD_OK;
  td_text_free(&unread);
  return td_onnx_blame(status, node);
}

// An importer that works on float16 in float32 ends with a cast that the model did not ask for.
static td_value with_rounding_optional(const td_onnx_call *call, td_value result) {
  td_value x = call->inputs.count ? call->inputs.items[0] : NULL;
  if (!x || !result || !td_dtype_equal(x->type, TD_F16) || !td_dtype_equal(result->type, TD_F16) ||
      !td_is_op(result, "cast") || result->is_constant || result == x ||
      result->name != call->node->name)
    return result;
  return td_reapply(call->graph, result, result->inputs, TD_ATTRS(TD_INT(TD_OPTIONAL_ROUNDING, 1)));
}

// False if there are no outputs, for a reason that the survey or an earlier node has told.
static bool import_node(const frame *here, td_onnx_call *call) {
  const td_onnx_op *op = td_onnx_op_of(&here->scope, call->node);
  if (!gather_inputs(here, call) || has_unusable_tensor(call->node)) return false;
  if (!op) return call_function(here, call);
  call->core = op->core;
  if (!check_inputs(call, op)) return false;
  call->outputs[0] = with_rounding_optional(call, op->import(call));
  if (op->narrow == TD_ONNX_MOVES && td_onnx_notes_on(call, call->inputs.items[0]).bits)
    td_onnx_note(call, call->outputs[0], td_onnx_notes_on(call, call->inputs.items[0]));
  if (!call->graph->error) td_import_note(here->tracer->import, refuse_unread(call, op));
  return true;
}

static void trace_node(frame *here, const td_onnx_node *node) {
  td_graph *graph = here->tracer->graph;
  td_onnx_call call = {
      graph,
      node,
      here->scope.opset,
      .frame = here,
      .read_inputs = &(uint64_t){0},
      .outputs = TD_NEW_ARRAY(graph->arena, td_value, node->outputs.count + MAX_FIXED_OUTPUTS)};
  here->tracer->nodes++;
  here->tracer->operands += node->outputs.count;
  graph->origin = node->name;
  bool traced = import_node(here, &call);
  traced &= !note(here->tracer, td_onnx_blame(td_graph_take_error(graph), node));
  for (size_t i = 0; i < node->outputs.count; i++)
    td_onnx_bind(&here->scope, node->outputs.items[i],
                 traced && call.outputs[i] ? call.outputs[i] : &lost);
}

static void bind_initializers(frame *here, const td_onnx_graph *body) {
  td_graph *graph = here->tracer->graph;
  for (size_t i = 0; i < body->initializers.count; i++) {
    const td_onnx_tensor *weight = body->initializers.items[i];
    td_value value = weight->problem ? &lost : td_onnx_literal(graph, weight);
    if (note(here->tracer,
             td_context(td_graph_take_error(graph), "tensor \"%s\"", weight->value.name)))
      value = &lost;
    if (value != &lost) keep_notes(here->tracer, value, (td_onnx_notes){weight->bits});
    td_onnx_bind(&here->scope, weight->value.name, value);
  }
}

// An output that could not be made is `lost`.
static td_values trace_graph(frame *here, const td_onnx_graph *body, td_values inputs) {
  tracer *self = here->tracer;
  self->operands += 1 + body->inputs.count + body->initializers.count + body->outputs.count;
  for (size_t i = 0; i < body->inputs.count; i++)
    td_onnx_bind(&here->scope, body->inputs.items[i].port.tensor.name,
                 i < inputs.count && inputs.items[i] ? inputs.items[i] : &omitted);
  bind_initializers(here, body);
  for (size_t i = 0; i < body->nodes.count && !is_exhausted(self); i++)
    trace_node(here, td_onnx_resolve(&here->scope, &body->nodes.items[i]));
  td_values outputs = {0};
  for (size_t i = 0; i < body->outputs.count; i++) {
    const char *name = body->outputs.items[i].port.tensor.name;
    td_value value = td_onnx_look_up(&here->scope, name);
    bool is_missing = !value || value == &omitted;
    if (is_missing && !is_exhausted(self))
      note(self, td_fail(TD_INVALID, "nothing defines the output \"%s\"", name));
    TD_PUSH(self->graph->arena, &outputs, is_missing ? &lost : value);
  }
  return outputs;
}

td_values td_onnx_trace_subgraph(const td_onnx_call *call, const char *attr, td_values inputs) {
  td_graph *graph = call->graph;
  const td_onnx_attr *body = td_onnx_find_attr(call, attr);
  frame inner = *call->frame;
  if (!body || !body->graph || body->graph->inputs.count < inputs.count)
    return td_graph_fail(graph, TD_INVALID, "%s must be a graph with %zu inputs", attr,
                         inputs.count),
           (td_values){0};
  td_graph_check(graph, td_onnx_enter_subgraph(&call->frame->scope, &inner.scope));
  if (graph->error) return (td_values){0};
  td_status failure = TD_OK, *outer = inner.tracer->caught;
  inner.tracer->caught = &failure;
  td_values outputs = trace_graph(&inner, body->graph, inputs);
  inner.tracer->caught = outer;
  td_graph_check(graph, failure);
  graph->origin = call->node->name;
  bool complete = !graph->error && outputs.count && !is_exhausted(inner.tracer);
  for (size_t i = 0; i < outputs.count; i++)
    complete &= outputs.items[i] != &lost && !td_onnx_notes_on(call, outputs.items[i]).bits;
  if (!complete) td_graph_fail(graph, TD_UNSUPPORTED, "its %s cannot be compiled", attr);
  return complete ? outputs : (td_values){0};
}

// Most of the limit is kept for what must be traced, and each round is tried before it is traced.
int64_t td_onnx_spare_rounds(const td_onnx_call *call, const td_onnx_graph *body) {
  int64_t spare = td_max64(TD_ONNX_MAX_NODES / 4 - (int64_t)call->frame->tracer->nodes, 0);
  return spare / (int64_t)(2 * (body->nodes.count + 1));
}

// Each layer of a decoder asks the same of the positions.
static bool was_just_required(const td_graph *graph, td_value holds) {
  for (size_t back = 1; back <= graph->outputs.count && back <= RECENT_REQUIREMENTS; back++) {
    const td_graph_output *earlier = &graph->outputs.items[graph->outputs.count - back];
    if (earlier->role == TD_REQUIREMENT && td_same_value(earlier->value, holds)) return true;
  }
  return false;
}

void td_onnx_require(const td_onnx_call *call, td_value holds, const char *format, ...) {
  td_graph *graph = call->graph;
  holds = td_unary_op(graph, "all", holds);
  if (graph->error || (holds->is_constant && td_constant_real(graph, holds) != 0)) return;
  if (was_just_required(graph, holds)) return;
  va_list args;
  va_start(args, format);
  td_status failure = td_vfail(TD_INVALID, format, args);
  va_end(args);
  if (holds->is_constant) {
    td_graph_check(graph, failure);
    return;
  }
  failure = td_onnx_blame(failure, call->node);
  td_add_requirement(graph, td_status_message(failure), holds);
  td_status_free(failure);
}

// Constant indices make a guard, which needs no kernel and tells how long the axis is at least.
static bool guard_indices(const td_onnx_call *call, td_value indices, td_size extent) {
  td_graph *graph = call->graph;
  if (!indices->is_constant || td_size_is_fixed(extent)) return false;
  if (td_dims_are_empty(&indices->shape)) return true;
  td_size lowest = td_size_in_value(graph, td_unary_op(graph, "min", indices)),
          highest = td_size_in_value(graph, td_unary_op(graph, "max", indices));
  return td_require_at_most(td_size_max(td_size_add(highest, 1), td_size_sub(0, lowest)), extent);
}

void td_onnx_check_indices(const td_onnx_call *call, td_value indices, td_size extent) {
  td_graph *graph = call->graph;
  td_size first = td_size_sub(0, extent);
  indices = td_cast_to(graph, indices, TD_I64);
  if (guard_indices(call, indices, extent)) return;
  td_onnx_require(call, td_between(graph, indices, first, td_size_sub(extent, 1)),
                  "an index is outside [%s, %s)", td_size_format(first).text,
                  td_size_format(extent).text);
}

uint64_t td_onnx_next_random_stream(const td_onnx_call *call) {
  return call->frame->tracer->random_streams++;
}

static td_status check_result(const td_onnx_port *declared, td_value value) {
  const td_tensor *tensor = &declared->port.tensor;
  if (declared->problem || declared->is_untyped || value == &lost) return TD_OK;
  if (td_is_sequence(value) || !td_dtype_equal(value->type, tensor->type))
    return td_fail(TD_INVALID, "output \"%s\" is declared as %s, but is %s", tensor->name,
                   td_dtype_name(tensor->type),
                   td_is_sequence(value) ? "a sequence" : td_dtype_name(value->type));
  return TD_OK;
}

static td_values trace_model(tracer *self, const td_value *inputs) {
  const td_onnx_model *model = self->import->model;
  td_graph *graph = self->graph;
  // The described inputs are the graph's, in order, less its weights.
  const td_ports *described = &self->import->description.inputs;
  td_values values = {0};
  for (size_t i = 0, next = 0; i < model->graph.inputs.count; i++) {
    const td_onnx_port *input = &model->graph.inputs.items[i];
    bool is_given = next < described->count &&
                    td_streq(described->items[next].tensor.name, input->port.tensor.name);
    TD_PUSH(graph->arena, &values, !is_given ? NULL : input->problem ? &lost : inputs[next]);
    next += is_given;
  }
  return trace_graph(&(frame){self, {graph->arena, .opset = model->opset}}, &model->graph, values);
}

bool td_onnx_trace_guess(td_import *import, const td_value *inputs, td_graph *graph) {
  td_onnx_model *model = import->model;
  tracer self = {import, graph, .rehearses = true};
  td_values results = trace_model(&self, inputs);
  for (size_t i = 0; i < results.count; i++) {
    td_onnx_port *output = &model->graph.outputs.items[i];
    td_value value = results.items[i];
    if (!output->is_untyped || value == &lost || td_is_sequence(value)) continue;
    output->is_untyped = false;
    output->port.tensor.type = import->description.outputs.items[i].tensor.type = value->type;
  }
  return !self.failures || is_exhausted(&self);
}

td_status td_onnx_trace(td_import *import, const td_value *inputs, td_graph *graph) {
  const td_onnx_model *model = import->model;
  tracer self = {import, graph};
  td_values results = trace_model(&self, inputs);
  if (is_exhausted(&self))
    return td_fail(TD_EXHAUSTED,
                   "with its loops unrolled, it has over %d nodes, %d operands or %d problems",
                   TD_ONNX_MAX_NODES, TD_ONNX_MAX_RECORDS, MAX_PROBLEMS);
  for (size_t i = 0; i < results.count; i++)
    td_import_note(import, check_result(&model->graph.outputs.items[i], results.items[i]));
  if (import->problems.count) return TD_OK;
  for (size_t i = 0; i < results.count; i++)
    td_add_output(graph, model->graph.outputs.items[i].port.tensor.name, results.items[i]);
  return td_graph_take_error(graph);
}
