#include "compiler/ops/blockwise.h"

#include <inttypes.h>

#include "compiler/ops/quantized_rounding.h"
#include "compiler/ops/reduction.h"

enum { INPUT, WEIGHTS, SCALES, ZERO_POINTS };
// The products of such a block add up within an int32.
enum { MAX_QUANTIZED_BLOCK = 1 << 15 };

static bool has_one_for_each_block(const td_op_call *call, const td_blockwise *self, size_t input) {
  td_dims given = td_extents(call->inputs[input]),
          wanted = TD_DIMS(self->product.columns, self->blocks);
  return td_dims_equal(&given, &wanted) ||
         td_op_fail(call, "the %s must be %s, not %s", input == SCALES ? "scales" : "zero points",
                    td_dims_format(&wanted).text, td_dims_format(&given).text);
}

bool td_read_blockwise(const td_op_call *call, td_blockwise *out) {
  td_te *x = call->inputs[INPUT], *weights = call->inputs[WEIGHTS];
  int64_t bits = td_attr_int(call, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) return td_op_fail(call, "bits must be 2, 4 or 8");
  if (!td_rank(x) || !td_is_float(td_type(x)) || !td_is_float(td_type(call->inputs[SCALES])))
    return td_op_fail(call, "the input and the scales must be floating point, and not scalars");
  if (td_rank(weights) != 3 || !td_dtype_equal(td_type(weights), TD_U8))
    return td_op_fail(call, "the weights must be uint8, as [outputs, blocks, bytes of a block]");
  int64_t columns = td_weight_extent(call, 0), blocks = td_weight_extent(call, 1),
          block_size = td_weight_extent(call, 2) * 8 / bits;
  td_dims rows = td_extents(x), shape = rows;
  shape.dims[--rows.rank] = TD_SIZE(columns);
  *out = (td_blockwise){{x, weights, .is_dense = true, .batches = TD_SIZE(1),
                         .rows = td_dims_elements(&rows), .columns = TD_SIZE(columns),
                         .depth = TD_SIZE(blocks * block_size), .result_type = td_type(x),
                         .sum_type = td_accumulator_type(td_type(x)), .shape = shape},
                        call->inputs[SCALES],
                        call->count > ZERO_POINTS ? call->inputs[ZERO_POINTS] : NULL,
                        (int)bits,
                        blocks,
                        block_size,
                        td_attr_int(call, "quantize_input", 0)};
  if (!td_require_equal(td_extent(x, rows.rank), out->product.depth))
    return td_op_fail(call, "weight expects %" PRId64 " features, input has %s",
                      blocks * block_size, td_size_format(td_extent(x, rows.rank)).text);
  if (out->quantizes_input && block_size > MAX_QUANTIZED_BLOCK)
    return td_op_fail(call, "quantize_input takes blocks of at most %d", MAX_QUANTIZED_BLOCK);
  return has_one_for_each_block(call, out, SCALES) &&
         (!out->zero_points || has_one_for_each_block(call, out, ZERO_POINTS)) && !call->ir->error;
}

td_expr td_blockwise_code(const td_blockwise *layer, td_expr column, td_expr block, td_expr place) {
  td_ir *ir = layer->scales->ir;
  int in_byte = 8 / layer->bits;
  td_expr byte = TD_AT(layer->product.right, column, block, td_divi(ir, place, in_byte)),
          shift = td_cast(ir, TD_U8, td_muli(ir, td_modi(ir, place, in_byte), layer->bits));
  return td_and(ir, td_binary(ir, TD_SHR, byte, shift),
                td_number(ir, TD_U8, (1 << layer->bits) - 1));
}

td_expr td_blockwise_scale(const td_blockwise *layer, td_expr column, td_expr block) {
  return td_cast(layer->scales->ir, layer->product.sum_type, TD_AT(layer->scales, column, block));
}

td_expr td_blockwise_zero_point(const td_blockwise *layer, td_expr column, td_expr block) {
  td_ir *ir = layer->scales->ir;
  td_dtype type = layer->product.sum_type;
  return layer->zero_points ? td_cast(ir, type, TD_AT(layer->zero_points, column, block))
                            : td_number(ir, type, 1 << (layer->bits - 1));
}

static td_expr input_in_block(const td_blockwise *layer, td_expr row, td_expr block,
                              td_expr place) {
  td_ir *ir = layer->scales->ir;
  return td_matmul_left(&layer->product, td_index(ir, 0), row,
                        td_add(ir, td_muli(ir, block, layer->block_size), place));
}

static td_expr peak_at(const td_te *peaks, const td_expr *indices) {
  return td_bitcast(peaks->ir, TD_F32, td_at_broadcast(peaks, 3, indices));
}

// Magnitudes are compared as integers, among which a NaN is the largest. So it reaches the result.
td_quantized_rows td_quantize_rows(const td_blockwise *layer, td_dtype integer_type) {
  td_ir *ir = layer->scales->ir;
  td_dims shape = TD_DIMS(layer->product.rows, layer->blocks, layer->block_size);
  td_te *x = td_compute_over(ir, "blocks", shape),
        *magnitudes = td_compute_over(ir, "magnitudes", shape),
        *integers = td_compute_over(ir, "integers", shape),
        *scales = td_compute_over(ir, "input_scales", TD_DIMS(shape.dims[0], shape.dims[1]));
  td_define(x, td_cast(ir, TD_F32, input_in_block(layer, x->axes[0], x->axes[1], x->axes[2])));
  td_define(magnitudes,
            td_and(ir, td_bitcast(ir, TD_I32, td_at(x, magnitudes->axes)), td_highest(ir, TD_I32)));
  td_te *peaks = td_reduce(magnitudes, "peaks", TD_MAX, (bool[]){false, false, true}, true);

  td_expr largest = td_number(ir, TD_F32, INT8_MAX);
  td_define(scales, td_div(ir, peak_at(peaks, scales->axes), largest));
  // Over a smaller peak, the factor would be infinite.
  td_expr peak = td_max(ir, peak_at(peaks, integers->axes), td_number(ir, TD_F32, 1e-36));
  // The minimum keeps the product from being fused with the rounding, which would move its ties.
  td_expr scaled =
      td_min(ir, td_mul(ir, td_at(x, integers->axes), td_div(ir, largest, peak)), largest);
  td_define(integers, td_cast(ir, integer_type, td_small_real_to_int32(ir, scaled)));
  return (td_quantized_rows){x, peaks, scales, integers};
}

static td_te *blockwise_dense(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_blockwise layer;
  if (!td_read_blockwise(call, &layer)) return NULL;
  td_dtype type = layer.product.sum_type;
  td_te *sums = td_compute_over(ir, "sums", TD_DIMS(1, layer.product.rows, layer.product.columns));
  td_expr row = sums->axes[1], column = sums->axes[2],
          block = td_reduce_along(sums, "block", layer.blocks),
          place = td_reduce_along(sums, "k", layer.block_size),
          x = input_in_block(&layer, row, block, place);
  if (layer.quantizes_input) {
    td_quantized_rows rows = td_quantize_rows(&layer, TD_I8);
    x = td_mul(ir, td_cast(ir, type, TD_AT(rows.integers, row, block, place)),
               td_cast(ir, type, TD_AT(rows.scales, row, block)));
  }
  td_expr steps = td_sub(ir, td_cast(ir, type, td_blockwise_code(&layer, column, block, place)),
                         td_blockwise_zero_point(&layer, column, block));
  td_define_reduction(sums, TD_ADD,
                      td_mul(ir, x, td_mul(ir, steps, td_blockwise_scale(&layer, column, block))));
  return td_matmul_result(&layer.product, sums);
}

const td_op td_blockwise_ops[] = {
    {"nn.blockwise_dense", TD_ANCHOR, ZERO_POINTS, ZERO_POINTS + 1, blockwise_dense},
    {0},
};
