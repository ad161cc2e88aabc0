// Operators that make a tensor from numbers.
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

static td_value constant(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  const td_onnx_attr *attr = td_onnx_find_attr(call, "value");
  if (!attr) attr = td_onnx_find_attr(call, "sparse_value");
  if (attr && attr->tensor)
    return td_onnx_note(call, td_onnx_literal(graph, attr->tensor),
                        (td_onnx_notes){attr->tensor->bits});
  if ((attr = td_onnx_find_attr(call, "value_ints")))
    return td_int_vector(graph, attr->ints.count, attr->ints.items);
  if ((attr = td_onnx_find_attr(call, "value_int")))
    return td_reshape(graph, td_int_vector(graph, 1, &attr->integer), (td_dims){0});
  td_value reals = td_onnx_reals(call, "value_floats");
  if (reals) return reals;
  if ((attr = td_onnx_find_attr(call, "value_float")))
    return td_full(graph, TD_F32, (td_dims){0}, attr->real);
  return td_graph_fail(graph, TD_UNSUPPORTED, "a value that is not of numbers is not supported");
}

static td_value constant_of_shape(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  const td_onnx_attr *value = td_onnx_find_attr(call, "value");
  if (value && value->tensor && value->tensor->bits)
    return td_graph_fail(graph, TD_UNSUPPORTED, "a value of %d bits is not supported",
                         value->tensor->bits);
  td_value fill = value && value->tensor ? td_onnx_literal(graph, value->tensor)
                                         : td_full(graph, TD_F32, (td_dims){0}, 0);
  return td_onnx_expand(graph, td_reshape(graph, fill, (td_dims){0}), call->inputs.items[0]);
}

static td_value range(const td_onnx_call *call) {
  TD_ONNX_IGNORE(call, "stash_type"); // float16 is always computed as float32
  const td_value *in = call->inputs.items;
  td_onnx_require(call, td_number_op(call->graph, "not_equal", in[2], 0),
                  "there is no range in steps of 0");
  return td_range(call->graph, in[0], in[1], in[2], TD_F64);
}

static td_value eye_like(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_onnx_has_rank(call, 0, 2, 2)) return x;
  td_value ones =
      td_number_op(graph, "equal", td_diagonals_of(graph, x), (double)td_onnx_int(call, "k", 0));
  return td_cast_to(graph, ones, td_onnx_type(call, "dtype", x->type));
}

static td_value triangle(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], k = td_onnx_input(call, 1);
  if (!td_onnx_has_rank(call, 0, 2, TD_MAX_RANK)) return x;
  td_value diagonals = td_diagonals_of(graph, x);
  k = k ? td_reshape(graph, k, (td_dims){0}) : td_scalar_like(graph, diagonals, 0);
  td_value kept = td_binary_op(
      graph, td_onnx_int(call, "upper", 1) ? "greater_equal" : "less_equal", diagonals, k);
  return td_where(graph, kept, x, td_scalar_like(graph, x, 0));
}

// An index that is out of range lights nothing, so none needs a check.
static td_value one_hot(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value indices = td_cast_to(graph, call->inputs.items[0], TD_I64),
           values = td_reshape(graph, call->inputs.items[2], TD_DIMS(2));
  td_size depth = td_onnx_size_input(call, 1, TD_SIZE(1));
  int rank = indices->shape.rank + 1,
      axis = td_onnx_axis(call, td_onnx_int(call, "axis", -1), rank);
  indices = td_where(graph, td_number_op(graph, "less", indices, 0),
                     td_size_op(graph, "add", indices, depth), indices);
  return td_where(graph, td_one_hot(graph, indices, depth, axis),
                  td_slice(graph, values, 0, TD_SIZE(1), TD_SIZE(2)),
                  td_slice(graph, values, 0, TD_SIZE(0), TD_SIZE(1)));
}

const td_onnx_op td_onnx_creation_ops[] = {
    {"Constant", 1, 0, constant},
    {"ConstantOfShape", 9, 1, constant_of_shape, .sizing = 1},
    {"Range", 11, 3, range, .sizing = 7},
    {"EyeLike", 9, 1, eye_like, .shape_only = 1},
    {"Trilu", 14, 1, triangle},
    {"OneHot", 9, 3, one_hot, .sizing = 1 << 1},
    {0},
};
