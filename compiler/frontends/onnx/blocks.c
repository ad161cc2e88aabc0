#include "compiler/frontends/onnx/blocks.h"

#include <inttypes.h>

#include "base/memory.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

// Within a byte.
static td_value shifts_of_codes(td_graph *graph, int bits) {
  return td_cast_to(graph, td_number_op(graph, "multiply", td_iota(graph, TD_SIZE(8 / bits)), bits),
                    TD_U8);
}

td_value td_onnx_unpack(td_graph *graph, td_value bytes, int bits, td_size count) {
  int rank = bytes->shape.rank;
  if (graph->error) return bytes;
  if (bits < 8) {
    td_value shifted = td_binary_op(graph, "right_shift", td_merge_axes(graph, bytes, rank, rank),
                                    shifts_of_codes(graph, bits));
    bytes = td_merge_axes(graph, td_number_op(graph, "bitwise_and", shifted, (1 << bits) - 1),
                          rank - 1, rank + 1);
  }
  return td_slice(graph, bytes, rank - 1, TD_SIZE(0), count);
}

static td_value padded_to(td_graph *graph, td_value x, td_size count) {
  int last = x->shape.rank - 1;
  if (graph->error || td_size_is(x->shape.dims[last], count)) return x;
  return td_pad_axis(graph, x, last, TD_SIZE(0), td_size_sub(count, x->shape.dims[last]), 0);
}

static double middle_of(const td_onnx_blocks *blocks) { return 1 << (blocks->bits - 1); }

// Signed codes and their zero points move up by half of their range.
static td_value as_unsigned(td_graph *graph, const td_onnx_blocks *blocks, td_value x) {
  if (!x || !td_is_signed(x->type)) return x;
  return td_cast_to(
      graph, td_number_op(graph, "add", td_cast_to(graph, x, TD_I32), middle_of(blocks)), TD_U8);
}

static td_onnx_blocks packed(td_graph *graph, td_onnx_blocks blocks) {
  if (blocks.is_packed || graph->error) return blocks;
  td_dims shape = blocks.codes->shape;
  int last = shape.rank - 1, per_byte = 8 / blocks.bits;
  td_value codes = padded_to(graph, as_unsigned(graph, &blocks, blocks.codes),
                             td_size_round_up(shape.dims[last], per_byte));
  shape.dims[last] = td_size_ceil_div(shape.dims[last], per_byte);
  td_graph_check(graph, td_dims_append(&shape, TD_SIZE(per_byte)));
  codes = td_binary_op(graph, "left_shift", td_reshape(graph, codes, shape),
                       shifts_of_codes(graph, blocks.bits));
  blocks.codes = td_item_along(graph, codes, last + 1, TD_SIZE(0));
  for (int i = 1; i < per_byte; i++)
    blocks.codes = td_binary_op(graph, "bitwise_or", blocks.codes,
                                td_item_along(graph, codes, last + 1, TD_SIZE(i)));
  blocks.zero_points = as_unsigned(graph, &blocks, blocks.zero_points);
  blocks.is_packed = true;
  return blocks;
}

static td_dims decoded_shape(const td_onnx_blocks *blocks) {
  td_dims shape = blocks->codes->shape;
  if (blocks->is_packed && shape.rank)
    shape.dims[shape.rank - 1] = td_size_mul(shape.dims[shape.rank - 1], 8 / blocks->bits);
  return shape;
}

bool td_onnx_check_blocks(td_graph *graph, const td_onnx_blocks *blocks) {
  td_dims whole = decoded_shape(blocks), wanted = whole;
  wanted.dims[blocks->axis] = td_size_ceil_div(whole.dims[blocks->axis], blocks->size);
  td_value parameters[] = {blocks->scales, blocks->zero_points};
  for (int i = 0; i < 2 && !graph->error; i++)
    if (parameters[i] && !td_require_equal_dims(&wanted, &parameters[i]->shape))
      td_graph_fail(graph, TD_INVALID, "%s of %s do not give %s in blocks of %" PRId64,
                    i ? "zero points" : "scales", td_dims_format(&parameters[i]->shape).text,
                    td_dims_format(&whole).text, blocks->size);
  return !graph->error;
}

// The scale or zero point of each code that the indices pick.
static td_value picked_parameter(td_graph *graph, const td_onnx_blocks *blocks, td_size extent,
                                 td_value parameter, td_value indices, int axis) {
  td_size size = TD_SIZE(blocks->size);
  parameter = td_take_from(graph, parameter,
                           axis != blocks->axis
                               ? indices
                               : td_size_op(graph, "floor_divide",
                                            td_size_op(graph, "floor_mod", indices, extent), size),
                           axis);
  if (axis != blocks->axis)
    parameter = td_take_from(graph, parameter,
                             td_size_op(graph, "floor_divide", td_iota(graph, extent), size),
                             blocks->axis + (blocks->axis > axis ? indices->shape.rank - 1 : 0));
  return td_cast_to(graph, parameter, TD_F32);
}

td_value td_onnx_take_from_blocks(td_graph *graph, td_onnx_blocks blocks, td_value indices,
                                  int axis) {
  td_dims shape = decoded_shape(&blocks);
  int last = shape.rank - 1;
  if (axis != last) blocks = packed(graph, blocks);
  td_value codes = td_take_from(graph, blocks.codes, indices, axis);
  if (blocks.is_packed) codes = td_onnx_unpack(graph, codes, blocks.bits, shape.dims[last]);
  td_size extent = shape.dims[blocks.axis];
  td_value zero_points =
      blocks.zero_points
          ? picked_parameter(graph, &blocks, extent, blocks.zero_points, indices, axis)
          : td_full(graph, TD_F32, (td_dims){0},
                    td_is_signed(codes->type) ? 0 : middle_of(&blocks));
  td_value y = td_times(graph, td_minus(graph, td_cast_to(graph, codes, TD_F32), zero_points),
                        picked_parameter(graph, &blocks, extent, blocks.scales, indices, axis));
  return td_cast_to(graph, y, blocks.scales->type);
}

td_value td_onnx_dense_of_blocks(td_graph *graph, td_value x, td_onnx_blocks blocks,
                                 bool quantize_input) {
  blocks = packed(graph, blocks);
  const td_size *dims = blocks.scales->shape.dims;
  int64_t bytes = blocks.size * blocks.bits / 8;
  td_value weights = td_reshape(graph, padded_to(graph, blocks.codes, td_size_mul(dims[1], bytes)),
                                TD_DIMS(dims[0], dims[1], bytes));
  td_value inputs[] = {padded_to(graph, x, td_size_mul(dims[1], blocks.size)), weights,
                       blocks.scales, blocks.zero_points};
  return td_apply(graph, "nn.blockwise_dense", (td_values){inputs, blocks.zero_points ? 4 : 3},
                  TD_ATTRS(TD_INT("bits", blocks.bits), TD_INT("quantize_input", quantize_input)));
}

td_value td_onnx_dense_if_blocks(const td_onnx_call *call, td_value x, td_value weights) {
  static const int64_t swap[] = {1, 0};
  td_graph *graph = call->graph;
  bool is_swapped = td_is_op(weights, "transpose");
  const td_onnx_blocks *source =
      td_onnx_notes_on(call, is_swapped ? weights->inputs.items[0] : weights).blocks;
  if (!source || weights->shape.rank != 2 || source->axis != !is_swapped ||
      source->size * source->bits % 8 || !x->shape.rank ||
      !td_dtype_equal(x->type, weights->type) ||
      !td_require_equal(x->shape.dims[x->shape.rank - 1], weights->shape.dims[1]))
    return NULL;
  td_onnx_blocks blocks = *source;
  td_value *parts[] = {&blocks.codes, &blocks.scales, &blocks.zero_points};
  for (size_t i = 0; i < TD_COUNT(parts) && is_swapped; i++)
    if (*parts[i]) *parts[i] = td_transpose(graph, *parts[i], swap);
  blocks.axis = 1;
  return td_onnx_dense_of_blocks(graph, x, blocks, false);
}
