// The product and the table of weights that ONNX Runtime's quantiser has packed into a few bits.
#include <inttypes.h>

#include "compiler/frontends/onnx/blocks.h"
#include "compiler/frontends/onnx/microsoft/standard.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"

static int bits_of(const td_onnx_call *call) {
  int64_t bits = td_onnx_int(call, "bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return (int)bits;
  td_graph_fail(call->graph, TD_UNSUPPORTED, "weights of %" PRId64 " bits are not supported", bits);
  return 8;
}

// Older files have these as vectors.
static td_value as_matrix(const td_onnx_call *call, size_t index, int64_t rows, int64_t columns) {
  td_value x = td_onnx_input(call, index);
  if (td_require_equal(td_dims_elements(&x->shape), td_size_mul(rows, columns)))
    return td_reshape(call->graph, x, TD_DIMS(rows, columns));
  return td_graph_fail(call->graph, TD_INVALID,
                       "input %zu is %s, but must have %" PRId64 " rows of %" PRId64, index,
                       td_dims_format(&x->shape).text, rows, columns);
}

static td_value matmul_n_bits(const td_onnx_call *call) {
  enum { X, WEIGHTS, SCALES, ZERO_POINTS, BIAS = 5 };
  enum { ACCURACY_OF_INT8 = 4 };
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[X], zero_points = td_onnx_input(call, ZERO_POINTS);
  td_onnx_refuse_if_set(call, "weight_prepacked");
  td_onnx_blocks blocks = {.is_packed = true,
                           .bits = bits_of(call),
                           .axis = 1,
                           .size = td_onnx_size(call, "block_size", 0)};
  int64_t depth = td_onnx_size(call, "K", 0), rows = td_onnx_size(call, "N", 0),
          count = td_ceil_div(depth, blocks.size);
  bool quantizes = td_onnx_int(call, "accuracy_level", 0) == ACCURACY_OF_INT8;
  if (!td_onnx_has_rank(call, X, 1, TD_MAX_RANK)) return x;
  if (!td_require_equal(x->shape.dims[x->shape.rank - 1], depth))
    return td_graph_fail(graph, TD_INVALID, "K is %" PRId64 ", but the input is %s", depth,
                         td_dims_format(&x->shape).text);
  if (blocks.size * blocks.bits % 8)
    return td_graph_fail(graph, TD_INVALID, "a block must be a whole number of bytes");
  // Empty weights stand for a projection that is left out.
  if (td_dims_are_empty(&call->inputs.items[WEIGHTS]->shape)) {
    td_dims shape = x->shape;
    shape.dims[shape.rank - 1] = TD_SIZE(rows);
    return td_onnx_plus_input(call, td_full(graph, x->type, shape, 0), BIAS);
  }
  blocks.codes = as_matrix(call, WEIGHTS, rows, count * blocks.size * blocks.bits / 8);
  blocks.scales = as_matrix(call, SCALES, rows, count);
  if (zero_points && td_is_float(zero_points->type))
    blocks.zero_points = as_matrix(call, ZERO_POINTS, rows, count);
  else if (zero_points)
    blocks.zero_points = td_onnx_unpack(
        graph, as_matrix(call, ZERO_POINTS, rows, td_ceil_div(count * blocks.bits, 8)), blocks.bits,
        TD_SIZE(count));
  return td_onnx_plus_input(call, td_onnx_dense_of_blocks(graph, x, blocks, quantizes), BIAS);
}

static td_value gather_block_quantized(const td_onnx_call *call) {
  enum { TABLE, INDICES, SCALES, ZERO_POINTS };
  td_graph *graph = call->graph;
  td_value table = call->inputs.items[TABLE],
           indices = td_cast_to(graph, call->inputs.items[INDICES], TD_I64);
  int rank = table->shape.rank, narrow_bits = td_onnx_notes_on(call, table).bits,
      axis = td_onnx_axis(call, td_onnx_int(call, "gather_axis", 0), rank);
  td_onnx_blocks blocks = {table,
                           .is_packed = !narrow_bits,
                           .bits = bits_of(call),
                           .axis = td_onnx_axis(call, td_onnx_int(call, "quantize_axis", 1), rank),
                           .size = td_onnx_size(call, "block_size", 128),
                           .scales = call->inputs.items[SCALES],
                           .zero_points = td_onnx_input(call, ZERO_POINTS)};
  if (narrow_bits ? blocks.bits != narrow_bits : !td_dtype_equal(table->type, TD_U8))
    return td_graph_fail(graph, TD_INVALID, "the table must be of bytes, or of %d bits",
                         blocks.bits);
  if (blocks.is_packed && (axis != 0 || blocks.axis != rank - 1 || rank < 2))
    return td_graph_fail(graph, TD_INVALID,
                         "a table of bytes is gathered along its first axis, and quantised along "
                         "its last");
  if (blocks.zero_points && blocks.is_packed && td_onnx_has_rank(call, ZERO_POINTS, rank, rank))
    blocks.zero_points =
        td_onnx_unpack(graph, blocks.zero_points, blocks.bits, blocks.scales->shape.dims[rank - 1]);
  if (!blocks.zero_points && narrow_bits && !td_is_signed(table->type))
    blocks.zero_points = td_full(graph, TD_U8, blocks.scales->shape, 0);
  if (!td_onnx_check_blocks(graph, &blocks)) return table;
  // Unlike Gather, it gives zeros for an index outside the table.
  td_size extent = table->shape.dims[axis];
  td_value is_inside = td_between(graph, indices, td_size_sub(0, extent), td_size_sub(extent, 1)),
           y = td_onnx_take_from_blocks(graph, blocks, indices, axis);
  for (int i = axis + 1; i < rank; i++)
    is_inside = td_merge_axes(graph, is_inside, is_inside->shape.rank, is_inside->shape.rank);
  return td_where(graph, is_inside, y, td_scalar_like(graph, y, 0));
}

const td_onnx_op td_onnx_block_ops[] = {
    {"com.microsoft.MatMulNBits", 1, 3, matmul_n_bits},
    {"com.microsoft.GatherBlockQuantized", 1, 3, gather_block_quantized, .narrow = TD_ONNX_READS},
    {0},
};
