// If, Loop, Scan and SequenceMap.
#include "compiler/frontends/loops.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

// Returns the first, as an importer does.
static td_value deliver(const td_onnx_call *call, td_values results) {
  if (call->graph->error || !results.count || results.count < call->node->outputs.count)
    return td_graph_fail(call->graph, TD_INVALID, "it has more outputs than its subgraph gives");
  for (size_t i = 0; i < call->node->outputs.count; i++) call->outputs[i] = results.items[i];
  return results.items[0];
}

static td_values trace_then(void *call, td_values none) {
  return td_onnx_trace_subgraph(call, "then_branch", none);
}

static td_values trace_else(void *call, td_values none) {
  return td_onnx_trace_subgraph(call, "else_branch", none);
}

// That is how PyTorch exports squeeze() of a free dimension, which its author takes to be 1.
static bool squeezes_if_true(const td_onnx_call *call) {
  const td_onnx_attr *then = td_onnx_find_attr(call, "then_branch");
  size_t count = then && then->graph ? then->graph->nodes.count : 0;
  return count && td_streq(then->graph->nodes.items[count - 1].op, "Squeeze");
}

static td_value branch(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "else_branch"); // it may be known not to be taken
  return deliver(call,
                 td_import_branch(call->graph, call->inputs.items[0],
                                  (td_tracer){trace_then, (void *)call},
                                  (td_tracer){trace_else, (void *)call}, squeezes_if_true(call)));
}

// What Loop and Scan share: values that each round replaces, and those that it adds a row to.
typedef struct {
  const td_onnx_call *call;
  const td_onnx_graph *body;
  size_t first_result; // among the body's outputs
  td_model_loop loop;
  td_values scanned;
} iteration;

static bool hands_on(const td_onnx_graph *body, size_t input, size_t output) {
  const char *name = body->outputs.items[output].port.tensor.name;
  for (size_t i = body->nodes.count; i-- > 0;) {
    const td_onnx_node *node = &body->nodes.items[i];
    if (!*node->domain && td_streq(node->op, "Identity") && node->inputs.count &&
        node->outputs.count && td_streq(node->outputs.items[0], name))
      name = node->inputs.items[0];
  }
  return input < body->inputs.count && td_streq(body->inputs.items[input].port.tensor.name, name);
}

static bool start_iterating(const td_onnx_call *call, size_t first_input, size_t carried,
                            size_t first_result, iteration *out) {
  td_graph *graph = call->graph;
  const td_onnx_attr *body = td_onnx_find_attr(call, "body");
  if (!body || !body->graph || body->graph->outputs.count < first_result + carried)
    return !td_graph_fail(graph, TD_INVALID, "body must be a graph with at least %zu outputs",
                          first_result + carried);
  bool *is_kept = TD_NEW_ARRAY(graph->arena, bool, carried);
  *out = (iteration){call,
                     body->graph,
                     first_result,
                     {td_full(graph, TD_BOOL, (td_dims){0}, 1), .is_kept = is_kept,
                      .row_count = body->graph->outputs.count - first_result - carried}};
  for (size_t i = 0; i < carried; i++) {
    if (!td_onnx_input(call, first_input + i))
      return !td_graph_fail(graph, TD_INVALID, "input %zu is missing", first_input + i);
    TD_PUSH(graph->arena, &out->loop.initial, call->inputs.items[first_input + i]);
    is_kept[i] = hands_on(body->graph, first_input + i, first_result + i);
  }
  return true;
}

// With no round, only the body's declaration tells what a row would be.
static td_value no_rows(const iteration *self, size_t result) {
  td_graph *graph = self->call->graph;
  const td_onnx_port *declared = &self->body->outputs.items[self->first_result + result];
  td_tensor row = declared->port.tensor;
  if (declared->is_untyped)
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "it has no iteration, and its body does not state the type of \"%s\"",
                         row.name);
  td_shape shape = TD_SHAPE(0);
  for (int i = 0; i < row.shape.rank; i++)
    td_graph_check(
        graph, td_shape_append(&shape, row.shape.dims[i] == TD_FREE_DIM ? 0 : row.shape.dims[i]));
  return td_literal(graph, &(td_tensor){NULL, row.type, shape});
}

static td_values iterate(iteration *self, td_values (*trace_round)(void *, td_values)) {
  self->loop.body = (td_tracer){trace_round, self};
  self->loop.spare_rounds = td_onnx_spare_rounds(self->call, self->body);
  td_values results = td_import_loop(self->call->graph, &self->loop);
  for (size_t i = 0; i < results.count; i++)
    if (!results.items[i]) results.items[i] = no_rows(self, i);
  return results;
}

// Older exporters make the counter and the condition vectors of one element.
static td_value as_declared(const iteration *self, size_t index, td_value x) {
  const td_onnx_ports *inputs = &self->body->inputs;
  if (index >= inputs->count || inputs->items[index].port.any_rank) return x;
  td_dims shape = {inputs->items[index].port.tensor.shape.rank};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = TD_SIZE(1);
  return td_reshape(self->call->graph, x, shape);
}

static td_values trace_loop_round(void *context, td_values given) {
  const iteration *self = context;
  td_graph *graph = self->call->graph;
  td_value stated = td_onnx_input(self->call, 1);
  td_dims shape = {stated ? stated->shape.rank : 0};
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = TD_SIZE(1);
  td_values inputs = {0};
  TD_PUSH(graph->arena, &inputs, as_declared(self, 0, given.items[0]));
  TD_PUSH(graph->arena, &inputs, as_declared(self, 1, td_full(graph, TD_BOOL, shape, 1)));
  for (size_t i = 1; i < given.count; i++) TD_PUSH(graph->arena, &inputs, given.items[i]);
  return td_onnx_trace_subgraph(self->call, "body", inputs);
}

static td_value loop(const td_onnx_call *call) {
  iteration self;
  if (!start_iterating(call, 2, call->inputs.count > 2 ? call->inputs.count - 2 : 0, 1, &self))
    return deliver(call, (td_values){0});
  self.loop.most_rounds = td_onnx_size_input(call, 0, TD_SIZE(INT64_MAX));
  if (td_onnx_input(call, 1)) self.loop.condition = call->inputs.items[1];
  return deliver(call, iterate(&self, trace_loop_round));
}

static int64_t list_item(const td_onnx_call *call, const char *name, size_t index) {
  const td_onnx_attr *list = td_onnx_find_attr(call, name);
  return list && index < list->ints.count ? list->ints.items[index] : 0;
}

// With the scanned axis first, and in the order of the iterations.
static td_value in_direction(const td_onnx_call *call, td_value x, const char *directions,
                             size_t index) {
  if (!list_item(call, directions, index)) return x;
  return td_apply(call->graph, "strided_slice", TD_VALUES(x),
                  TD_ATTRS(TD_INT("begin", -1), TD_INT("end", INT64_MIN), TD_INT("strides", -1)));
}

// A sequence gives each round an item, and so does a tensor unless it is to be given whole.
static td_values trace_on_items(const iteration *self, td_values given, bool slices_tensors) {
  td_graph *graph = self->call->graph;
  td_size round = td_size_in_value(graph, given.items[0]);
  td_values inputs = {0}, results = {0};
  for (size_t i = 1; slices_tensors && i < given.count; i++)
    TD_PUSH(graph->arena, &inputs, given.items[i]);
  for (size_t i = 0; i < self->scanned.count; i++) {
    td_value x = self->scanned.items[i];
    TD_PUSH(graph->arena, &inputs,
            td_is_sequence(x) ? td_sequence_item(graph, x, round)
            : slices_tensors  ? td_take_from(graph, x, given.items[0], 0)
                              : x);
  }
  td_values outputs = td_onnx_trace_subgraph(self->call, "body", inputs);
  TD_PUSH(graph->arena, &results, self->loop.condition);
  for (size_t i = 0; i < outputs.count; i++) TD_PUSH(graph->arena, &results, outputs.items[i]);
  return results;
}

static td_values trace_scan_round(void *context, td_values given) {
  return trace_on_items(context, given, true);
}

static td_value scan(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  size_t scanned_count = (size_t)td_onnx_size(call, "num_scan_inputs", 0),
         carried = call->inputs.count - scanned_count;
  iteration self;
  if (scanned_count > call->inputs.count)
    return td_graph_fail(graph, TD_INVALID, "num_scan_inputs is more than it has inputs");
  if (!start_iterating(call, 0, carried, 0, &self)) return call->inputs.items[0];
  if (!self.loop.row_count) TD_ONNX_IGNORE(call, "scan_output_axes", "scan_output_directions");
  for (size_t i = 0; i < scanned_count; i++) {
    td_value x = call->inputs.items[carried + i];
    int axis = td_onnx_axis(call, list_item(call, "scan_input_axes", i), x->shape.rank);
    x = in_direction(call, td_move_axis(graph, x, axis, 0),
                     call->opset < 9 ? "directions" : "scan_input_directions", i);
    TD_PUSH(graph->arena, &self.scanned, x);
    if (!td_require_equal(x->shape.dims[0], self.scanned.items[0]->shape.dims[0]))
      return td_graph_fail(graph, TD_INVALID, "the scanned inputs differ in length");
    self.loop.most_rounds = x->shape.dims[0];
  }
  td_values results = iterate(&self, trace_scan_round);
  for (size_t i = 0; carried + i < results.count && !graph->error; i++) {
    td_value rows = in_direction(call, results.items[carried + i], "scan_output_directions", i);
    int axis = td_onnx_axis(call, list_item(call, "scan_output_axes", i), rows->shape.rank);
    results.items[carried + i] = td_move_axis(graph, rows, 0, axis);
  }
  return deliver(call, results);
}

// In opset 8, every input and output has a batch axis first, and each sample is a scan of its own.
static td_values trace_sample(void *context, td_values given) {
  const td_onnx_call *call = context;
  td_graph *graph = call->graph;
  td_onnx_call sample = *call;
  td_values results = {0};
  sample.inputs = (td_values){0};
  sample.read_inputs = &(uint64_t){0};
  for (size_t i = 1; i < call->inputs.count; i++)
    TD_PUSH(graph->arena, &sample.inputs,
            td_take_from(graph, call->inputs.items[i], given.items[0], 0));
  scan(&sample);
  TD_PUSH(graph->arena, &results, td_full(graph, TD_BOOL, (td_dims){0}, 1));
  for (size_t i = 0; i < call->node->outputs.count; i++)
    TD_PUSH(graph->arena, &results, call->outputs[i]);
  return results;
}

static td_value batched_scan(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value first = td_onnx_input(call, 1);
  if (!first || !td_require_at_most(1, first->shape.dims[0]))
    return td_graph_fail(graph, TD_INVALID, "its batch must not be empty");
  for (size_t i = 1; i < call->inputs.count; i++) {
    td_value x = td_onnx_input(call, i);
    if (!x || !x->shape.rank || !td_require_equal(x->shape.dims[0], first->shape.dims[0]))
      return td_graph_fail(graph, TD_INVALID, "input %zu is missing, or of another batch", i);
  }
  td_model_loop samples = {td_full(graph, TD_BOOL, (td_dims){0}, 1), first->shape.dims[0],
                           .row_count = call->node->outputs.count,
                           .body = {trace_sample, (void *)call}};
  return deliver(call, td_import_loop(graph, &samples));
}

// It carries a sequence for each output.
static td_values trace_map_round(void *context, td_values given) {
  const iteration *self = context;
  td_graph *graph = self->call->graph;
  td_values results = trace_on_items(self, given, false);
  for (size_t i = 1; i < results.count && !graph->error; i++)
    results.items[i] = td_sequence_with_last(graph, given.items[i], results.items[i]);
  return results;
}

static td_value sequence_map(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value first = call->inputs.items[0];
  iteration self;
  if (!start_iterating(call, 0, 0, 0, &self)) return first;
  if (!td_is_sequence(first))
    return td_graph_fail(graph, TD_INVALID, "input 0 is a tensor, not a sequence");
  self.scanned = call->inputs;
  self.loop.most_rounds = td_sequence_length(first);
  for (size_t i = 0; i < call->inputs.count; i++)
    if (td_is_sequence(call->inputs.items[i]) &&
        !td_require_equal(td_sequence_length(call->inputs.items[i]), self.loop.most_rounds))
      return td_graph_fail(graph, TD_INVALID, "the sequences differ in length");
  for (; self.loop.row_count; self.loop.row_count--)
    TD_PUSH(graph->arena, &self.loop.initial, td_plain_sequence(graph, (td_values){0}));
  return deliver(call, iterate(&self, trace_map_round));
}

const td_onnx_op td_onnx_control_ops[] = {
    {"If", 1, 1, branch},
    {"Loop", 1, 0, loop, .sequences = ~3u, .sizing = 1},
    {"Scan", 8, 0, batched_scan},
    {"Scan", 9, TD_ONNX_ALL_INPUTS, scan},
    {"SequenceMap", 17, TD_ONNX_ALL_INPUTS, sequence_map, .sequences = ~0u},
    {0},
};
