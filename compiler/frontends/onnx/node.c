#include "compiler/frontends/onnx/node.h"

#include <inttypes.h>
#include <strings.h>

#include "compiler/ops/reduction.h"

const td_onnx_op *const td_onnx_tables[] = {
    td_onnx_math_ops,
    td_onnx_shape_ops,
    td_onnx_creation_ops,
    td_onnx_movement_ops,
    td_onnx_activation_ops,
    td_onnx_convolution_ops,
    td_onnx_pooling_ops,
    td_onnx_product_ops,
    td_onnx_indexing_ops,
    td_onnx_reduction_ops,
    td_onnx_normalization_ops,
    td_onnx_quantized_ops,
    td_onnx_attention_ops,
    td_onnx_recurrent_ops,
    td_onnx_image_ops,
    td_onnx_selection_ops,
    td_onnx_signal_ops,
    td_onnx_control_ops,
    td_onnx_sequence_ops,
    td_onnx_dynamic_ops,
    td_onnx_early_ops,
    td_onnx_fused_ops,
    td_onnx_fused_attention_ops,
    td_onnx_fused_norm_ops,
    td_onnx_qlinear_ops,
    td_onnx_block_ops,
    td_onnx_decoder_ops,
    td_onnx_feature_ops,
    td_onnx_linear_ops,
    td_onnx_tree_ops,
    td_onnx_packing_ops,
    td_onnx_random_ops,
    td_onnx_state_ops,
    td_onnx_legacy_ops, // last: it has older rows of the others' operators
    NULL};

const td_onnx_op *td_find_onnx_op(const char *name, int64_t opset) {
  const td_onnx_op *best = NULL;
  for (const td_onnx_op *const *table = td_onnx_tables; *table && !best; table++)
    for (const td_onnx_op *op = *table; op->name; op++)
      if (td_streq(op->name, name) && op->first_opset <= opset &&
          (!best || op->first_opset > best->first_opset))
        best = op;
  return best;
}

td_value td_onnx_import_as(const td_onnx_call *call, const char *name, int64_t opset,
                           td_values inputs) {
  const td_onnx_op *op = td_find_onnx_op(name, opset);
  if (!op)
    return td_graph_fail(call->graph, TD_UNSUPPORTED, "%s is not supported in opset %" PRId64, name,
                         opset);
  if (call->graph->error) return td_graph_fail(call->graph, TD_INVALID, "an input is unusable");
  td_onnx_call inner = *call;
  inner.opset = opset;
  inner.core = op->core;
  inner.inputs = inputs;
  uint64_t read_inputs = 0;
  if (inputs.items != call->inputs.items) inner.read_inputs = &read_inputs;
  return op->import(&inner);
}

td_value td_onnx_input(const td_onnx_call *call, size_t index) {
  if (index < call->inputs.count) *call->read_inputs |= td_onnx_input_bit(index);
  return index < call->inputs.count ? call->inputs.items[index] : NULL;
}

td_value td_onnx_required(const td_onnx_call *call, size_t index) {
  td_value input = td_onnx_input(call, index);
  return input ? input : td_graph_fail(call->graph, TD_INVALID, "input %zu is missing", index);
}

bool td_onnx_wants(const td_onnx_call *call, size_t index) {
  return index < call->node->outputs.count && *call->node->outputs.items[index];
}

bool td_onnx_has_rank(const td_onnx_call *call, size_t index, int least, int most) {
  td_value input = td_onnx_input(call, index);
  int rank = input ? input->shape.rank : least;
  if (rank < least || rank > most)
    td_graph_fail(call->graph, TD_INVALID, "input %zu is %s, but must have %s%d dimensions", index,
                  td_dims_format(&input->shape).text,
                  least == most  ? ""
                  : rank < least ? "at least "
                                 : "at most ",
                  rank < least ? least : most);
  return !call->graph->error;
}

int64_t td_onnx_int_input(const td_onnx_call *call, size_t index, int64_t otherwise) {
  td_value input = td_onnx_input(call, index);
  if (!input) return otherwise;
  td_ints values = td_constant_ints(call->graph, input);
  if (values.count == 1) return values.items[0];
  td_graph_fail(call->graph, TD_INVALID, "input %zu must be one number, not %s", index,
                td_dims_format(&input->shape).text);
  return otherwise;
}

td_size td_onnx_size_input(const td_onnx_call *call, size_t index, td_size otherwise) {
  td_value input = td_onnx_input(call, index);
  if (!input || input->is_constant)
    return input ? TD_SIZE(td_onnx_int_input(call, index, 1)) : otherwise;
  return td_size_in_value(call->graph, td_reshape(call->graph, input, (td_dims){0}));
}

const td_onnx_attr *td_onnx_find_attr(const td_onnx_call *call, const char *name) {
  td_onnx_attr *attr = td_onnx_attr_in(&call->node->attrs, name);
  if (attr) attr->is_read = true;
  return attr;
}

void td_onnx_ignore(const td_onnx_call *call, const char *const *names) {
  for (; *names; names++) td_onnx_find_attr(call, *names);
}

// One of another kind would read as zero, or as empty.
static const td_onnx_attr *attr_of_kind(const td_onnx_call *call, const char *name,
                                        td_onnx_attr_kind kind) {
  static const char *const kinds[] = {[TD_ONNX_REAL] = "a float",
                                      [TD_ONNX_INT] = "an integer",
                                      [TD_ONNX_TEXT] = "a string",
                                      [TD_ONNX_REALS] = "a list of floats",
                                      [TD_ONNX_INTS] = "a list of integers"};
  const td_onnx_attr *attr = td_onnx_find_attr(call, name);
  if (!attr || attr->kind == kind || attr->kind == TD_ONNX_UNSTATED) return attr;
  td_graph_fail(call->graph, TD_INVALID, "%s must be %s", name, kinds[kind]);
  return NULL;
}

int64_t td_onnx_int(const td_onnx_call *call, const char *name, int64_t otherwise) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_INT);
  return attr ? attr->integer : otherwise;
}

void td_onnx_refuse_if_set(const td_onnx_call *call, const char *name) {
  if (td_onnx_int(call, name, 0))
    td_graph_fail(call->graph, TD_UNSUPPORTED, "%s is not supported", name);
}

int64_t td_onnx_size(const td_onnx_call *call, const char *name, int64_t otherwise) {
  int64_t size = td_onnx_int(call, name, otherwise);
  if (size >= 1 && size <= INT32_MAX) return size;
  if (td_onnx_find_attr(call, name))
    td_graph_fail(call->graph, TD_INVALID, "%s cannot be %" PRId64, name, size);
  else td_graph_fail(call->graph, TD_INVALID, "%s is missing", name);
  return 1;
}

double td_onnx_real(const td_onnx_call *call, const char *name, double otherwise) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_REAL);
  return attr ? attr->real : otherwise;
}

td_value td_onnx_reals(const td_onnx_call *call, const char *name) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_REALS);
  if (!attr) return NULL;
  return td_literal(call->graph, &(td_tensor){NULL, TD_F32, TD_SHAPE((int64_t)attr->reals.count),
                                              attr->reals.items});
}

const char *td_onnx_text(const td_onnx_call *call, const char *name, const char *otherwise) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_TEXT);
  return attr ? attr->text : otherwise;
}

int td_onnx_choice(const td_onnx_call *call, const char *name, const char *const *words) {
  const char *text = td_onnx_text(call, name, "");
  for (int i = 0; words[i]; i++)
    if (!*text || strcasecmp(words[i], text) == 0) return i;
  td_graph_fail(call->graph, TD_UNSUPPORTED, "%s cannot be \"%s\"", name, text);
  return 0;
}

td_dtype td_onnx_type(const td_onnx_call *call, const char *name, td_dtype otherwise) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_INT);
  td_dtype type = otherwise;
  return attr && td_graph_check(call->graph, td_onnx_dtype(attr->integer, &type)) ? type
                                                                                  : otherwise;
}

bool td_onnx_list(const td_onnx_call *call, const char *name, size_t index, td_ints *out) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_INTS);
  td_value input = attr ? NULL : td_onnx_input(call, index);
  *out = attr ? attr->ints : input ? td_constant_ints(call->graph, input) : (td_ints){0};
  return attr || input;
}

bool td_onnx_sizes(const td_onnx_call *call, const char *name, size_t index, td_sizes *out) {
  const td_onnx_attr *attr = attr_of_kind(call, name, TD_ONNX_INTS);
  td_value list = attr ? td_int_vector(call->graph, attr->ints.count, attr->ints.items)
                       : td_onnx_input(call, index);
  *out = list ? td_sizes_in(call->graph, list) : (td_sizes){0};
  return list;
}

td_ints td_onnx_axes(const td_onnx_call *call, const char *name, size_t index, int rank) {
  td_ints given, axes = {0};
  bool named[TD_MAX_RANK] = {0}, has_list = td_onnx_list(call, name, index, &given);
  for (size_t i = 0; i < (has_list ? given.count : (size_t)rank); i++) {
    int axis = has_list ? td_onnx_axis(call, given.items[i], rank) : (int)i;
    if (named[axis]) td_graph_fail(call->graph, TD_INVALID, "axis %d is named twice", axis);
    if (call->graph->error) return (td_ints){0};
    named[axis] = true;
    TD_PUSH(call->graph->arena, &axes, axis);
  }
  return axes;
}

int td_onnx_axis(const td_onnx_call *call, int64_t axis, int rank) {
  if (rank > TD_MAX_RANK)
    td_graph_fail(call->graph, TD_UNSUPPORTED, "a tensor can have at most %d dimensions",
                  TD_MAX_RANK);
  else if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  td_graph_fail(call->graph, TD_INVALID, "axis %" PRId64 " is outside a tensor of %d dimensions",
                axis, rank);
  return 0;
}

static td_dims as_shape(td_graph *graph, td_sizes dims) {
  td_dims shape = {0};
  for (size_t i = 0; i < dims.count && !graph->error; i++)
    td_graph_check(graph, td_dims_append(&shape, dims.items[i]));
  return td_graph_check(graph, td_check_dims(TD_U8, &shape)) ? shape : (td_dims){0};
}

td_dims td_onnx_shape_input(const td_onnx_call *call, size_t index) {
  return as_shape(call->graph, td_sizes_in(call->graph, call->inputs.items[index]));
}

td_dims td_onnx_shape_attr(const td_onnx_call *call, const char *name) {
  td_sizes dims;
  if (!td_onnx_sizes(call, name, SIZE_MAX, &dims))
    td_graph_fail(call->graph, TD_INVALID, "%s is missing", name);
  return as_shape(call->graph, dims);
}

td_value td_onnx_literal(td_graph *graph, const td_onnx_tensor *tensor) {
  if (!tensor->entries) return td_literal(graph, &tensor->value);
  td_value entries = td_literal(graph, &tensor->entries->value),
           positions = td_cast_to(graph, td_literal(graph, &tensor->positions->value), TD_I64);
  // A position is either a place in row-major order, or a row of coordinates.
  td_dims whole = td_dims_of(tensor->value.shape), shape = whole;
  if (positions->shape.rank == 1) {
    shape = TD_DIMS(td_dims_elements(&shape));
    positions = td_merge_axes(graph, positions, 1, 1);
  }
  td_value extents = td_size_vector(graph, (size_t)shape.rank, shape.dims);
  td_value moved = td_binary_op(graph, "not_equal", positions,
                                td_binary_op(graph, "floor_mod", positions, extents));
  if (positions->shape.rank != 2 || td_constant_real(graph, td_unary_op(graph, "any", moved)))
    return td_graph_fail(graph, TD_INVALID, "an index of a sparse tensor is outside its shape");
  td_value dense = td_apply(graph, "scatter_nd",
                            TD_VALUES(td_full(graph, entries->type, shape, 0),
                                      td_move_axis(graph, positions, 1, 0), entries),
                            TD_NO_ATTRS);
  return td_reshape(graph, dense, whole);
}

td_value td_onnx_expand(td_graph *graph, td_value x, td_value dims) {
  td_dims wanted = as_shape(graph, td_sizes_in(graph, dims)), both;
  if (!td_stretch_dims(&x->shape, &wanted, &both))
    return td_graph_fail(graph, TD_INVALID, "%s cannot be expanded to %s",
                         td_dims_format(&x->shape).text, td_dims_format(&wanted).text);
  return td_broadcast_to(graph, x, both);
}

td_value td_onnx_widened(td_graph *graph, td_value x) {
  return td_cast_to(graph, x, td_accumulator_type(x->type));
}

td_size td_onnx_quotient(td_size dividend, int64_t divisor) {
  return td_size_sub(td_size_div(td_size_max(dividend, 0), divisor),
                     td_size_div(td_size_max(td_size_sub(0, dividend), 0), divisor));
}
