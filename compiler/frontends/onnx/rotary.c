#include "compiler/frontends/onnx/rotary.h"

#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

td_onnx_rotation td_onnx_rotation_at(const td_onnx_call *call, size_t cosines, td_value positions,
                                     bool is_interleaved) {
  td_value rows[2];
  for (size_t i = 0; i < 2; i++) {
    td_value table = td_onnx_required(call, cosines + i);
    td_onnx_has_rank(call, cosines + i, 2, 2);
    rows[i] = td_take_from(call->graph, table, positions, 0);
  }
  if (!call->graph->error && !td_require_equal_dims(&call->inputs.items[cosines]->shape,
                                                    &call->inputs.items[cosines + 1]->shape))
    td_graph_fail(call->graph, TD_INVALID, "the tables of cosines and sines differ in shape");
  return (td_onnx_rotation){rows[0], rows[1], is_interleaved};
}

void td_onnx_check_positions(const td_onnx_call *call, size_t cosines, td_value positions,
                             bool may_count_back) {
  td_size count = td_onnx_required(call, cosines)->shape.dims[0],
          first = may_count_back ? td_size_sub(0, count) : TD_SIZE(0);
  td_value fit = td_between(call->graph, positions, first, td_size_sub(count, 1));
  // A branch may choose the table, whose length is then a symbol that would mean nothing to a user.
  if (!td_size_is_fixed(count))
    td_onnx_require(call, fit, "a position is outside the model's rotary table");
  else
    td_onnx_require(call, fit,
                    "a position is outside the model's %s positions, which its rotary table holds",
                    td_size_format(count).text);
}

td_value td_onnx_rotate(td_graph *graph, td_value x, td_size count, td_onnx_rotation rotation) {
  const td_size *dims = x->shape.dims;
  td_size half = td_size_div(count, 2);
  if (graph->error) return x;
  if (!td_require_at_most(count, dims[3]) || !td_require_equal(td_size_mul(half, 2), count) ||
      !td_require_equal(half, rotation.cosines->shape.dims[2]))
    return td_graph_fail(graph, TD_INVALID, "%s angles cannot rotate %s of a head's %s features",
                         td_size_format(rotation.cosines->shape.dims[2]).text,
                         td_size_format(count).text, td_size_format(dims[3]).text);
  td_value cosines = td_merge_axes(graph, rotation.cosines, 1, 1),
           sines = td_merge_axes(graph, rotation.sines, 1, 1);
  int pair_axis = rotation.is_interleaved ? 4 : 3;
  td_dims paired = TD_DIMS(dims[0], dims[1], dims[2], half, half);
  paired.dims[pair_axis] = TD_SIZE(2);
  td_value pairs = td_reshape(graph, td_slice(graph, x, 3, TD_SIZE(0), count), paired);
  td_value a = td_item_along(graph, pairs, pair_axis, TD_SIZE(0)),
           b = td_item_along(graph, pairs, pair_axis, TD_SIZE(1));
  td_value first = td_minus(graph, td_times(graph, a, cosines), td_times(graph, b, sines)),
           second = td_plus(graph, td_times(graph, a, sines), td_times(graph, b, cosines));
  td_value y = td_merge_axes(graph, td_stack(graph, TD_VALUES(first, second), pair_axis), 3, 5);
  return td_size_at_most(dims[3], count)
             ? y
             : td_concatenate(graph, TD_VALUES(y, td_slice(graph, x, 3, count, dims[3])), 3);
}
