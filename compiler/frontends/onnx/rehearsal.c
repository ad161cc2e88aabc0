#include "compiler/frontends/onnx/rehearsal.h"

#include <string.h>

#include "base/memory.h"
#include "compiler/frontends/onnx/trace.h"

// What stands in for the inputs' free dimensions in a rehearsal, and for an unknown rank.
typedef struct {
  int64_t first, others;
  int rank;
  bool is_open;           // free dimensions stay so, where the rank is known
  bool is_for_all_values; // of the inputs that may decide
} guess;

static const guess open_guess = {1, 1, 2, .is_open = true};

static td_value guessed_input(td_graph *graph, const td_port *port, const guess *sizes) {
  if (sizes->is_open && !port->any_rank && !port->decides_shapes)
    return td_import_input(graph, port, &port->tensor);
  td_shape shape = port->tensor.shape;
  if (port->any_rank) shape.rank = port->decides_shapes ? 1 : sizes->rank;
  for (int i = 0; i < shape.rank; i++)
    if (port->any_rank || shape.dims[i] == TD_FREE_DIM)
      shape.dims[i] = i ? sizes->others : sizes->first;
  return port->decides_shapes
             ? td_full(graph, port->tensor.type, td_dims_of(shape), 1)
             : td_input(graph, port->tensor.name, port->tensor.type, td_dims_of(shape));
}

static td_value *guessed_inputs(td_graph *graph, const td_ports *ports, const guess *sizes) {
  td_value *inputs = TD_NEW_ARRAY(graph->arena, td_value, ports->count);
  for (size_t i = 0; i < ports->count; i++)
    inputs[i] = guessed_input(graph, &ports->items[i], sizes);
  return inputs;
}

// A large constant is a weight, whose values make no difference here.
static td_status skip_constant(void *context, td_te *te, void *out) {
  (void)context;
  memset(out, 0, (size_t)td_buffer_elements(&te->buffer) * td_dtype_bytes(td_type(te)));
  return TD_OK;
}

// Whether all sizes come from inputs that may decide, and something is assumed of them. A request
// that breaks it can only be served by a program for its values.
static bool assumes_of_small_inputs(const td_graph *graph, const td_ports *ports) {
  bool assumes = false;
  for (size_t i = 0; graph->symbols && i < graph->symbols->guards.count; i++)
    assumes |=
        graph->symbols->guards.items[i].is_assumption && graph->symbols->guards.items[i].epoch;
  td_graph sizes = {graph->arena};
  for (size_t i = 0; assumes && i < graph->outputs.count; i++)
    if (graph->outputs.items[i].role == TD_BINDING)
      TD_PUSH(graph->arena, &sizes.outputs, graph->outputs.items[i]);
  td_values sources = td_graph_order(&sizes);
  for (size_t i = 0; i < sources.count; i++)
    for (size_t j = 0; td_is_input(sources.items[i]) && j < ports->count; j++)
      assumes &= ports->items[j].may_decide ||
                 !td_streq(ports->items[j].tensor.name, sources.items[i]->name);
  return assumes && sources.count;
}

static bool fits(td_import *import, const guess *sizes) {
  td_arena scratch = {0};
  td_graph graph = {&scratch, {skip_constant}};
  const td_value *inputs = guessed_inputs(&graph, &import->description.inputs, sizes);
  bool is_traced = !graph.error && td_onnx_trace_guess(import, inputs, &graph);
  if (is_traced && sizes->is_for_all_values)
    is_traced = !assumes_of_small_inputs(&graph, &import->description.inputs);
  td_status_free(td_graph_take_error(&graph));
  td_arena_release(&scratch);
  return is_traced;
}

void td_onnx_rehearse(td_import *import) {
  static const guess guesses[] = {{1, 1, 2}, {1, 64, 4}, {1, 224, 3}, {1, 512, 1},
                                  {2, 2, 0}, {3, 3, 4},  {64, 64, 2}};
  if (fits(import, &open_guess) || td_description_is_static(&import->description)) return;
  for (size_t i = 0; i < TD_COUNT(guesses); i++)
    if (fits(import, &guesses[i])) return;
}

void td_onnx_settle_deciding_inputs(td_import *import) {
  const td_ports *ports = &import->description.inputs;
  bool is_undecided = false, can_be_open = !import->problems.count;
  for (size_t i = 0; i < ports->count; i++) {
    is_undecided |= ports->items[i].may_decide;
    can_be_open &= !ports->items[i].any_rank && !ports->items[i].decides_shapes;
  }
  guess all_values = open_guess;
  all_values.is_for_all_values = true;
  if (!is_undecided || (can_be_open && fits(import, &all_values))) return;
  for (size_t i = 0; i < ports->count; i++)
    ports->items[i].decides_shapes |= ports->items[i].may_decide;
}

static const td_onnx_port *first_untyped(const td_onnx_ports *ports) {
  for (size_t i = 0; i < ports->count; i++)
    if (ports->items[i].is_untyped) return &ports->items[i];
  return NULL;
}

// With fixed inputs nothing was guessed, so what stopped the rehearsal is the model's own fault.
static void note_faults(td_import *import) {
  td_arena scratch = {0};
  td_graph graph = {&scratch};
  const td_value *inputs = guessed_inputs(&graph, &import->description.inputs, &(guess){0});
  td_import_note(import,
                 graph.error ? td_graph_take_error(&graph) : td_onnx_trace(import, inputs, &graph));
  td_arena_release(&scratch);
}

void td_onnx_find_output_types(td_import *import) {
  const td_onnx_model *model = import->model;
  const td_onnx_ports *outputs = &model->graph.outputs;
  if (first_untyped(outputs)) td_onnx_rehearse(import);
  const td_onnx_port *output = first_untyped(outputs);
  if (output && td_description_is_static(&import->description)) note_faults(import);
  if (!output || import->problems.count) return;
  td_import_note(import,
                 td_fail(TD_UNSUPPORTED,
                         "output \"%s\": its type is not stated, and could not be worked out; "
                         "onnx.shape_inference adds it",
                         output->port.tensor.name));
}
