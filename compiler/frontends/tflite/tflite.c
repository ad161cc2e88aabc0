// A model's ports are those of its first subgraph. A resource variable that this subgraph assigns
// is state, and so is a tensor that a recurrent layer changes in place: an input under its name,
// fed by an output under that name and ".next".
#include "compiler/frontends/tflite/tflite.h"

#include <string.h>

#include "compiler/frontends/tflite/attachments.h"
#include "compiler/frontends/tflite/check.h"
#include "compiler/frontends/tflite/statements.h"
#include "compiler/graph/constants.h"

typedef struct {
  td_tensor first; // its name, and its value at the start; without data, zeros
  bool changes;
  const td_tflite_tensor *in_place; // NULL for a resource variable
} variable;

typedef struct {
  td_tflite_model file;
  TD_LIST(variable *) variables;
} model;

static bool recognises(td_bytes file) {
  return file.size >= 8 && memcmp(file.data + 4, "TFL3", 4) == 0;
}

// Traces the subgraphs that CALL_ONCE names. They have no inputs, so all that they make is
// constant.
static td_status run_initializers(td_tflite_tracer *tracer, const td_tflite_model *file) {
  const td_tflite_graph *main = &file->graphs.items[0];
  bool *done = TD_NEW_ARRAY(tracer->import->arena, bool, file->graphs.count);
  for (size_t i = 0; i < main->nodes.count; i++) {
    if (!td_streq(main->nodes.items[i].op, "CALL_ONCE")) continue;
    const td_attr *option = td_find_attr(&main->nodes.items[i].options, "init_subgraph_index");
    size_t index = option ? (size_t)option->ints[0] : 0;
    if (index == 0 || index >= file->graphs.count)
      return td_fail(TD_MALFORMED, "CALL_ONCE cannot call subgraph %zu", index);
    if (!done[index]) td_tflite_trace_nodes(tracer, &file->graphs.items[index]);
    done[index] = true;
  }
  return TD_OK;
}

// `like` is a tensor that is read from the variable or assigned to it.
static variable *new_variable(td_tflite_tracer *initializers, const char *name,
                              const td_tflite_tensor *like) {
  variable *self = TD_NEW(initializers->import->arena, variable);
  td_value value = td_map_get_name(&initializers->variables, name);
  self->first = (td_tensor){name, like->tensor.type, like->tensor.shape};
  if (value) {
    value = td_fold(initializers->graph, value);
    self->first = (td_tensor){name, value->type, td_shape_of(&value->shape), (void *)value->data};
  }
  return self;
}

static td_status find_variables(td_import *import, model *self) {
  td_arena *arena = import->arena;
  td_graph scratch = {arena};
  td_tflite_tracer initializers = {import, &self->file, &scratch};
  TD_TRY(run_initializers(&initializers, &self->file));
  const td_tflite_graph *main = &self->file.graphs.items[0];
  td_map names = {0}, known = {0};
  for (size_t i = 0; i < main->nodes.count; i++) {
    const td_tflite_node *node = &main->nodes.items[i];
    bool reads = td_streq(node->op, "READ_VARIABLE") && node->outputs.count == 1,
         assigns = td_streq(node->op, "ASSIGN_VARIABLE") && node->inputs.count == 2;
    if (td_streq(node->op, "VAR_HANDLE") && node->outputs.count == 1)
      td_map_put(arena, &names, node->outputs.items[0], td_tflite_variable_name(arena, node));
    if ((!reads && !assigns) || !node->inputs.count || !node->inputs.items[0]) continue;
    const char *name = td_map_get(&names, node->inputs.items[0]);
    const td_tflite_tensor *like = reads ? node->outputs.items[0] : node->inputs.items[1];
    if (!name || !like) continue;
    variable *found = td_map_get_name(&known, name);
    if (!found) {
      found = new_variable(&initializers, name, like);
      td_map_put_name(arena, &known, name, found);
      TD_PUSH(arena, &self->variables, found);
    }
    found->changes |= assigns;
  }
  return td_graph_take_error(&scratch);
}

static void find_tensors_changed_in_place(td_import *import, model *self) {
  const td_tflite_graph *main = &self->file.graphs.items[0];
  td_map taken = {0}, given = {0};
  for (size_t i = 0; i < main->inputs.count; i++) {
    td_map_put(import->arena, &given, main->inputs.items[i], main);
    td_map_put_name(import->arena, &taken, main->inputs.items[i]->tensor.name, main);
  }
  for (size_t i = 0; i < main->tensors.count; i++) {
    const td_tflite_tensor *tensor = main->tensors.items[i];
    if (!tensor->is_variable || tensor->obstacle || td_map_get(&given, tensor)) continue;
    variable *found = TD_NEW(import->arena, variable);
    *found = (variable){tensor->tensor, true, tensor};
    if (td_map_get_name(&taken, found->first.name))
      found->first.name = td_arena_printf(import->arena, "%s.%zu", found->first.name, i);
    td_map_put_name(import->arena, &taken, found->first.name, main);
    TD_PUSH(import->arena, &self->variables, found);
  }
}

static void describe_state(td_import *import, const variable *state) {
  const td_tensor *first = &state->first;
  td_port input = {{first->name, first->type, first->shape},
                   .fed_by = td_arena_printf(import->arena, "%s.next", first->name),
                   .is_optional_state = state->in_place};
  if (first->data) input.initial = (td_bytes){first->data, td_tensor_bytes(first)};
  else if (td_tflite_is_quantized(state->in_place)) {
    void *zero = TD_NEW(import->arena, td_scalar);
    td_store_scalar(first->type, zero, 0, (td_scalar){state->in_place->zero_points.items[0]});
    input.initial = (td_bytes){zero, td_dtype_bytes(first->type)};
  }
  TD_PUSH(import->arena, &import->description.inputs, input);
  TD_PUSH(import->arena, &import->description.outputs,
          (td_port){{input.fed_by, first->type, first->shape}});
}

// One is a fair batch, but no length, height or width.
static bool has_likely_shape(const td_tflite_tensor *tensor) {
  for (int i = tensor->signature.rank > 1; i < tensor->signature.rank; i++)
    if (td_tflite_has_placeholder(tensor, i)) return false;
  return true;
}

static void describe_ports(td_arena *arena, const td_tflite_tensors *tensors, td_ports *out) {
  for (size_t i = 0; i < tensors->count; i++) {
    const td_tensor *tensor = &tensors->items[i]->tensor;
    td_port port = {{tensor->name, tensor->type, tensors->items[i]->signature}};
    if (!td_shape_is_static(&port.tensor.shape) && has_likely_shape(tensors->items[i]))
      port.usual = tensor->shape;
    TD_PUSH(arena, out, port);
  }
}

// Older files cannot say which dimensions are free, and LiteRT's users resize their inputs anyway.
// State would keep its own batch.
static void allow_other_batches(td_description *description) {
  td_ports *inputs = &description->inputs;
  if (!td_description_is_static(description)) return;
  for (size_t i = 0; i < inputs->count; i++)
    if (inputs->items[i].fed_by) return;
  for (size_t i = 0; i < inputs->count; i++)
    inputs->items[i].takes_any_batch = inputs->items[i].tensor.shape.rank > 0;
}

static td_status describe(td_import *import) {
  model *self = import->model = TD_NEW(import->arena, model);
  TD_TRY(td_tflite_parse(import->arena, import->file, &self->file));
  const td_tflite_graph *main = &self->file.graphs.items[0];
  td_tflite_check_model(import, &self->file);
  describe_ports(import->arena, &main->inputs, &import->description.inputs);
  describe_ports(import->arena, &main->outputs, &import->description.outputs);
  td_status status = find_variables(import, self);
  find_tensors_changed_in_place(import, self);
  for (size_t i = 0; i < self->variables.count; i++)
    if (self->variables.items[i]->changes) describe_state(import, self->variables.items[i]);
  allow_other_batches(&import->description);
  return status;
}

static td_value first_value(td_graph *graph, const td_tensor *first) {
  if (first->data) return td_literal(graph, first);
  td_tensor zero = {NULL, first->type, .data = TD_NEW(graph->arena, td_scalar)};
  return td_broadcast_to(graph, td_literal(graph, &zero), td_dims_of(first->shape));
}

static td_status add_state_output(td_tflite_tracer *tracer, const variable *state) {
  const td_tensor *first = &state->first;
  td_value value = state->in_place ? td_tflite_value_of(tracer, state->in_place)
                                   : td_map_get_name(&tracer->variables, first->name);
  td_dims shape = td_dims_of(first->shape);
  if (!td_require_equal_dims(&value->shape, &shape) || !td_dtype_equal(value->type, first->type))
    return td_fail(TD_UNSUPPORTED, "the variable \"%s\" changes from %s%s to %s%s", first->name,
                   td_dtype_name(first->type), td_dims_format(&shape).text,
                   td_dtype_name(value->type), td_dims_format(&value->shape).text);
  td_add_output(tracer->graph, td_arena_printf(tracer->graph->arena, "%s.next", first->name),
                value);
  return TD_OK;
}

static td_status trace(td_import *import, const td_value *inputs, td_graph *graph) {
  const model *self = import->model;
  const td_tflite_graph *main = &self->file.graphs.items[0];
  td_tflite_tracer tracer = {import, &self->file, graph};
  for (size_t i = 0; i < main->inputs.count; i++)
    td_map_put(graph->arena, &tracer.values, main->inputs.items[i], *inputs++);
  for (size_t i = 0; i < self->variables.count; i++) {
    const variable *each = self->variables.items[i];
    td_value value = each->changes ? *inputs++ : first_value(graph, &each->first);
    if (each->in_place) td_map_put(graph->arena, &tracer.values, each->in_place, value);
    else td_map_put_name(graph->arena, &tracer.variables, each->first.name, value);
  }
  td_tflite_trace_nodes(&tracer, main);
  if (import->problems.count) return td_graph_take_error(graph);

  for (size_t i = 0; i < main->outputs.count; i++) {
    const char *name = main->outputs.items[i]->tensor.name;
    td_value value = td_tflite_value_of(&tracer, main->outputs.items[i]);
    if (!value) return td_fail(TD_INVALID, "nothing defines the output \"%s\"", name);
    td_add_output(graph, name, value);
  }
  for (size_t i = 0; i < self->variables.count; i++)
    if (self->variables.items[i]->changes)
      TD_TRY(add_state_output(&tracer, self->variables.items[i]));
  return td_graph_take_error(graph);
}

static void note_problems(td_import *import, const td_tensor *inputs) {
  td_graph graph = {import->arena};
  td_import_note(import, td_import_trace(import, inputs, &graph));
}

// What stands in the way of the general program is a problem only if the stored shapes have it too.
static void rehearse(td_import *import) {
  const td_description *description = &import->description;
  td_tensor *inputs = td_general_signature(import->arena, description);
  size_t known = import->problems.count;
  note_problems(import, inputs);
  bool is_doubtful = import->problems.count > known;
  import->problems.count = known;
  if (!is_doubtful || !td_description_has_usual_shapes(description)) return;
  for (size_t i = 0; i < description->inputs.count; i++)
    inputs[i] = td_port_usual_tensor(&description->inputs.items[i]);
  note_problems(import, inputs);
}

static td_quantization quantization(const td_import *import, const char *port) {
  const td_tflite_graph *main = &((const model *)import->model)->file.graphs.items[0];
  for (size_t i = 0; i < main->inputs.count + main->outputs.count; i++) {
    const td_tflite_tensor *tensor = i < main->inputs.count
                                         ? main->inputs.items[i]
                                         : main->outputs.items[i - main->inputs.count];
    if (td_streq(tensor->tensor.name, port) && tensor->scales.count == 1 &&
        !td_is_float(tensor->tensor.type))
      return (td_quantization){tensor->scales.items[0], tensor->zero_points.items[0]};
  }
  return (td_quantization){0};
}

static const char *metadata(const td_import *import, const char *key) {
  return td_tflite_metadata(import->arena, import->file, key);
}

const td_frontend td_tflite_frontend = {"tflite", recognises,   describe, trace,
                                        rehearse, quantization, metadata};
