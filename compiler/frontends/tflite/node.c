#include "compiler/frontends/tflite/node.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/graph/constants.h"

static const td_tflite_op *find_in(const td_tflite_op *table, const char *name) {
  for (; table->name; table++)
    if (td_streq(table->name, name)) return table;
  return NULL;
}

const td_tflite_op *td_find_tflite_op(const char *name, bool is_complex) {
  static const td_tflite_op *const tables[] = {
      td_tflite_activation_ops, td_tflite_audio_ops,     td_tflite_creation_ops,
      td_tflite_detection_ops,  td_tflite_indexing_ops,  td_tflite_layer_ops,
      td_tflite_math_ops,       td_tflite_pooling_ops,   td_tflite_product_ops,
      td_tflite_recurrent_ops,  td_tflite_reduction_ops, td_tflite_slice_ops,
      td_tflite_stablehlo_ops,  td_tflite_tensor_ops,    td_tflite_control_ops};
  const td_tflite_op *op = is_complex ? find_in(td_tflite_complex_ops, name) : NULL;
  for (size_t i = 0; i < TD_COUNT(tables) && !is_complex && !op; i++) op = find_in(tables[i], name);
  return op;
}

td_value td_tflite_direct(const td_tflite_call *call) {
  return td_apply(call->graph, call->op->core,
                  (td_values){call->inputs.items, call->op->min_inputs}, TD_NO_ATTRS);
}

void td_tflite_refuse_unread(const td_tflite_call *call) {
  const td_tflite_node *node = call->node;
  for (size_t i = 0; i < node->options.count; i++)
    if (!call->options_read[i])
      td_graph_fail(call->graph, TD_UNSUPPORTED, "the option %s is not supported",
                    node->options.items[i].name);
  for (size_t i = call->op->min_inputs; i < node->inputs.count && !call->graph->error; i++)
    if (node->inputs.items[i] && !call->inputs_read[i])
      td_graph_fail(call->graph, TD_UNSUPPORTED, "input %zu, \"%s\", is not supported", i,
                    node->inputs.items[i]->tensor.name);
}

td_value td_tflite_input(const td_tflite_call *call, size_t index) {
  if (index >= call->inputs.count) return NULL;
  call->inputs_read[index] = true;
  return call->inputs.items[index];
}

const td_tflite_tensor *td_tflite_operand(const td_tflite_call *call, size_t index) {
  return index < call->node->inputs.count ? call->node->inputs.items[index] : NULL;
}

const td_attr *td_tflite_option(const td_tflite_call *call, const char *name) {
  const td_attr *option = td_find_attr(&call->node->options, name);
  if (option) call->options_read[option - call->node->options.items] = true;
  return option;
}

td_ints td_tflite_ints(const td_tflite_call *call, const char *name) {
  const td_attr *option = td_tflite_option(call, name);
  td_ints ints = {0};
  for (size_t i = 0; option && option->ints && i < option->count; i++) {
    bool fits = option->ints[i] >= INT32_MIN && option->ints[i] <= INT32_MAX;
    if (!fits) td_graph_fail(call->graph, TD_INVALID, "the option %s is out of range", name);
    TD_PUSH(call->graph->arena, &ints, fits ? option->ints[i] : 0);
  }
  return ints;
}

int64_t td_tflite_int(const td_tflite_call *call, const char *name, int64_t otherwise) {
  td_ints ints = td_tflite_ints(call, name);
  return ints.count ? ints.items[0] : otherwise;
}

double td_tflite_real(const td_tflite_call *call, const char *name, double otherwise) {
  const td_attr *option = td_tflite_option(call, name);
  if (option && option->reals && option->count == 1) return option->reals[0];
  if (option) td_graph_fail(call->graph, TD_INVALID, "the option %s must be a number", name);
  if (isnan(otherwise)) td_graph_fail(call->graph, TD_INVALID, "the option %s is missing", name);
  return otherwise;
}

int64_t td_tflite_count(const td_tflite_call *call, const char *name, double otherwise) {
  enum { MAX_COUNT = 1 << 20 };
  double value = td_tflite_real(call, name, otherwise);
  if (value >= 1 && value <= MAX_COUNT) return (int64_t)value;
  td_graph_fail(call->graph, TD_INVALID, "the option %s cannot be %g", name, value);
  return 1;
}

const td_tflite_graph *td_tflite_subgraph(const td_tflite_call *call, const char *name) {
  int64_t index = td_tflite_int(call, name, 0);
  if (index > 0 && index < (int64_t)call->tracer->model->graphs.count)
    return &call->tracer->model->graphs.items[index];
  td_graph_fail(call->graph, TD_INVALID, "it cannot call subgraph %" PRId64, index);
  return NULL;
}

const td_size *td_tflite_sizes(const td_tflite_call *call, size_t index, size_t count) {
  td_value input = call->inputs.items[index];
  if (!td_require_equal(td_dims_elements(&input->shape), (int64_t)count))
    td_graph_fail(call->graph, TD_INVALID, "input %zu must hold %zu numbers, and has shape %s",
                  index, count, td_dims_format(&input->shape).text);
  td_sizes sizes = td_sizes_in(call->graph, input);
  for (size_t i = 0; i < sizes.count; i++)
    if (td_size_below(sizes.items[i], INT32_MIN) || td_size_below(INT32_MAX, sizes.items[i]))
      td_graph_fail(call->graph, TD_INVALID, "input %zu holds %s, which is out of range", index,
                    td_size_format(sizes.items[i]).text);
  return call->graph->error ? TD_NEW_ARRAY(call->graph->arena, td_size, count) : sizes.items;
}

const int64_t *td_tflite_constants(const td_tflite_call *call, size_t index, size_t count) {
  td_fold(call->graph, call->inputs.items[index]);
  const td_size *sizes = td_tflite_sizes(call, index, count);
  int64_t *numbers = TD_NEW_ARRAY(call->graph->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) numbers[i] = td_size_value(sizes[i]);
  return numbers;
}

td_dims td_tflite_shape_in(const td_tflite_call *call, size_t index) {
  td_value list = td_tflite_input(call, index);
  // A rank cannot wait for the run, and an older file's inputs all seem to have a batch.
  td_assume_equal(td_dims_elements(&list->shape),
                  td_shape_elements(&td_tflite_operand(call, index)->tensor.shape));
  td_sizes sizes = td_sizes_in(call->graph, list);
  td_dims shape = {0};
  for (size_t i = 0; i < sizes.count && !call->graph->error; i++)
    td_graph_check(call->graph, td_dims_append(&shape, sizes.items[i]));
  return shape;
}

td_shape td_tflite_short_list(const td_tflite_call *call, td_ints items) {
  td_shape list = {0};
  for (size_t i = 0; i < items.count && !call->graph->error; i++)
    td_graph_check(call->graph, td_shape_append(&list, items.items[i]));
  return list;
}

int td_tflite_axis(const td_tflite_call *call, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  td_graph_fail(call->graph, TD_INVALID, "axis %" PRId64 " is outside a tensor of %d dimensions",
                axis, rank);
  return 0;
}

bool td_tflite_check_rank(const td_tflite_call *call, size_t index, int rank) {
  int own = call->inputs.items[index]->shape.rank;
  if (own != rank)
    td_graph_fail(call->graph, TD_INVALID, "input %zu has %d dimensions, not %d", index, own, rank);
  return !call->graph->error;
}

td_value td_tflite_held_within(td_graph *graph, td_value x, td_size most) {
  if (td_size_is_fixed(most)) return td_clip(graph, x, 0, (double)td_size_value(most));
  return td_size_op(graph, "minimum", td_number_op(graph, "maximum", x, 0), most);
}

td_value td_tflite_with_bits_of(td_graph *graph, td_value x, td_dtype type) {
  return td_apply(graph, "reinterpret", TD_VALUES(x),
                  TD_ATTRS(TD_TEXT("dtype", td_dtype_name(type))));
}

void td_tflite_require(const td_tflite_call *call, td_value holds, const char *message) {
  td_graph *graph = call->graph;
  if (td_dims_are_empty(&holds->shape)) return;
  holds = td_unary_op(graph, "all", holds);
  if (graph->error) return;
  if (!holds->is_constant) td_tflite_add_requirement(call->tracer, call->node, holds, message);
  else if (td_constant_real(graph, holds) == 0) td_graph_fail(graph, TD_INVALID, "%s", message);
}

td_value td_tflite_clamp(const td_tflite_call *call, td_value result, float low, float high) {
  const td_tflite_tensor *tensor = td_tflite_result(call);
  if (td_is_float(result->type) || !td_tflite_is_quantized(tensor))
    return low == 0 && isinf(high) ? td_unary_op(call->graph, "nn.relu", result)
                                   : td_clip(call->graph, result, low, high);
  double zero = tensor->zero_points.items[0], lowest = (double)td_lowest_integer(result->type),
         highest = (double)td_highest_integer(result->type);
  double first = fmax(zero + roundf(low / tensor->scales.items[0]), lowest),
         last = fmin(zero + roundf(high / tensor->scales.items[0]), highest);
  return first == lowest && last == highest ? result : td_clip(call->graph, result, first, last);
}

td_value td_tflite_activate(const td_tflite_call *call, td_value result) {
  int64_t activation = td_tflite_int(call, "fused_activation_function", 0);
  switch (activation) {
  case TD_TFLITE_LINEAR: return result;
  case TD_TFLITE_RELU: return td_tflite_clamp(call, result, 0, INFINITY);
  case TD_TFLITE_RELU_N1_TO_1: return td_tflite_clamp(call, result, -1, 1);
  case TD_TFLITE_RELU6: return td_tflite_clamp(call, result, 0, 6);
  default:
    return td_graph_fail(call->graph, TD_UNSUPPORTED,
                         "fused activation number %" PRId64 " is not supported", activation);
  }
}
