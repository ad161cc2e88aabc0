#include "compiler/frontends/mxnet/shapes.h"

#include "compiler/frontends/mxnet/trace.h"

enum {
  MAX_INPUTS_TO_TRY = 16, // each costs several traces
  MAX_IMAGE_RANK = 5,
};

static td_shape free_shape(int rank) {
  td_shape shape = {rank};
  for (int i = 0; i < rank; i++) shape.dims[i] = TD_FREE_DIM;
  return shape;
}

// Tries only what follows from this input alone. An operator that needs fixed sizes is no
// objection, since the model can be compiled for each shape.
static bool takes_rank(td_import *import, size_t index, int rank) {
  const td_ports *ports = &import->description.inputs;
  td_arena scratch = {0};
  td_graph graph = {&scratch};
  td_value *inputs = TD_NEW_ARRAY(&scratch, td_value, ports->count);
  td_tensor input = ports->items[index].tensor;
  input.shape = free_shape(rank);
  inputs[index] = td_import_input(&graph, &ports->items[index], &input);
  td_mxnet_trace(import, inputs, &graph, true);
  bool is_taken = !graph.error || td_status_code(graph.error) == TD_UNSUPPORTED;
  td_status_free(graph.error);
  td_arena_release(&scratch);
  return is_taken;
}

// Broadcasting, as against a mean for each colour, lets all the ranks below the intended one pass.
static void find_rank(td_import *import, size_t index) {
  int highest = 0, count = 0;
  for (int rank = 1; rank <= TD_MAX_RANK; rank++) {
    if (!takes_rank(import, index, rank)) continue;
    highest = rank;
    if (++count > 1 && (count < rank || rank > MAX_IMAGE_RANK)) return;
  }
  td_port *port = &import->description.inputs.items[index];
  port->tensor.shape = free_shape(highest);
  port->any_rank = !highest;
}

static void describe_as(td_port *port, td_value value) {
  port->any_rank = false;
  port->tensor.shape = free_shape(value->shape.rank);
  for (int i = 0; i < value->shape.rank; i++) {
    td_size extent = td_settle_size(value->shape.dims[i]);
    if (td_size_is_fixed(extent)) port->tensor.shape.dims[i] = td_size_value(extent);
  }
}

static bool assumes_anything(const td_graph *graph) {
  for (size_t i = 0; graph->symbols && i < graph->symbols->guards.count; i++)
    if (graph->symbols->guards.items[i].is_assumption) return true;
  return false;
}

// Returns whether nothing had to be assumed.
static bool find_extents(td_import *import) {
  const td_ports *ins = &import->description.inputs, *outs = &import->description.outputs;
  td_arena scratch = {0};
  td_graph graph = {&scratch};
  td_value *inputs = TD_NEW_ARRAY(&scratch, td_value, ins->count);
  for (size_t i = 0; i < ins->count; i++)
    if (!ins->items[i].any_rank)
      inputs[i] = td_import_input(&graph, &ins->items[i], &ins->items[i].tensor);
  const td_value *outputs = td_mxnet_trace(import, inputs, &graph, true);
  for (size_t i = 0; i < ins->count; i++)
    if (inputs[i]) describe_as(&ins->items[i], inputs[i]);
  // A request that breaks an assumption may get outputs of other shapes.
  bool are_certain = !assumes_anything(&graph);
  for (size_t i = 0; i < outs->count && are_certain; i++)
    if (outputs[i]) describe_as(&outs->items[i], outputs[i]);
  td_status_free(graph.error);
  td_arena_release(&scratch);
  return are_certain;
}

void td_mxnet_find_shapes(td_import *import) {
  const td_ports *ports = &import->description.inputs;
  for (size_t i = 0; i < ports->count && i < MAX_INPUTS_TO_TRY; i++)
    if (ports->items[i].any_rank) find_rank(import, i);
  // Once the channels are known, there may be nothing left to assume.
  if (!find_extents(import)) find_extents(import);
}
