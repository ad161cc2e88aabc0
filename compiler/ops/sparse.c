// Positions that are known at compile time are checked. Others are clamped, so that they cannot
// lead outside a tensor.
#include "compiler/ops/sparse.h"

#include <inttypes.h>

#include "compiler/ops/reduction.h"

static int64_t known_position(const td_te *te, int64_t i) {
  return td_load_scalar(td_type(te), te->data, i).integer;
}

// Only the batch may be free, as td_read_sparse_product makes sure.
static int64_t fixed_extent(const td_te *te, int axis) {
  return td_size_value(td_extent(te, axis));
}

static bool check_fixed(const td_op_call *call) {
  for (size_t i = 0; i < call->count; i++)
    for (int axis = i == 0; axis < td_rank(call->inputs[i]); axis++)
      td_op_fixed(call, "the shape of a sparse matrix", td_extent(call->inputs[i], axis));
  return !call->ir->error;
}

static bool check_positions(const td_op_call *call, const td_sparse_product *product) {
  const td_te *columns = product->columns, *starts = product->row_starts;
  int64_t count = fixed_extent(columns, 0),
          block_columns = fixed_extent(product->input, 1) / fixed_extent(product->blocks, 2);
  for (int64_t i = 0; columns->data && i < count; i++)
    if (known_position(columns, i) < 0 || known_position(columns, i) >= block_columns)
      return td_op_fail(
          call, "indices[%" PRId64 "] is %" PRId64 ", but there are %" PRId64 " columns of blocks",
          i, known_position(columns, i), block_columns);
  for (int64_t i = 0, before = 0; starts->data && i < fixed_extent(starts, 0); i++) {
    if (known_position(starts, i) < before || known_position(starts, i) > count)
      return td_op_fail(call,
                        "indptr must rise from 0 to at most %" PRId64 ", but indptr[%" PRId64
                        "] is %" PRId64,
                        count, i, known_position(starts, i));
    before = known_position(starts, i);
  }
  return true;
}

static bool is_position_list(const td_te *te) {
  return td_rank(te) == 1 && !td_is_float(td_type(te)) && !td_is_bool(td_type(te));
}

static td_te *as_blocks(td_te *values) {
  if (td_rank(values) == 3) return values;
  td_te *blocks = td_compute_over(values->ir, "blocks", TD_DIMS(fixed_extent(values, 0), 1, 1));
  return td_define(blocks, td_at(values, blocks->axes));
}

bool td_read_sparse_product(const td_op_call *call, td_sparse_product *out) {
  td_te *input = call->inputs[0], *values = call->inputs[1], *columns = call->inputs[2],
        *starts = call->inputs[3];
  if (td_rank(input) != 2)
    return td_op_fail(call, "the dense operand has %d dimensions, not 2", td_rank(input));
  if (!check_fixed(call)) return false;
  if (td_rank(values) != 1 && td_rank(values) != 3)
    return td_op_fail(call, "the sparse values have %d dimensions, not 1 (CSR) or 3 (BSR)",
                      td_rank(values));
  if (!td_dtype_equal(td_type(input), td_type(values)))
    return td_op_fail(call, "operands are of different types, %s and %s",
                      td_dtype_name(td_type(input)), td_dtype_name(td_type(values)));
  if (!is_position_list(columns) || !is_position_list(starts) || fixed_extent(starts, 0) < 1)
    return td_op_fail(call, "indices and indptr must be vectors of integers, and indptr not empty");
  if (fixed_extent(columns, 0) != fixed_extent(values, 0))
    return td_op_fail(call, "there are %" PRId64 " indices for %" PRId64 " blocks",
                      fixed_extent(columns, 0), fixed_extent(values, 0));
  *out = (td_sparse_product){input, as_blocks(values), columns, starts,
                             td_attr_int(call, "sparse_lhs", 0)};
  int64_t depth = fixed_extent(input, 1), width = fixed_extent(out->blocks, 2);
  if (!depth || !width || !fixed_extent(out->blocks, 1) || depth % width)
    return td_op_fail(
        call, "blocks of %" PRId64 " by %" PRId64 " do not fit rows of %" PRId64 " elements",
        fixed_extent(out->blocks, 1), width, depth);
  return check_positions(call, out) && !call->ir->error;
}

static td_expr position_at(const td_te *list, td_expr index, int64_t extent) {
  return td_clamp_index(list->ir, td_cast(list->ir, TD_INDEX, TD_AT(list, index)), TD_SIZE(extent));
}

td_te *td_sparse_sums(const td_sparse_product *product) {
  const td_te *input = product->input, *blocks = product->blocks;
  td_ir *ir = input->ir;
  int64_t count = fixed_extent(blocks, 0), width = fixed_extent(blocks, 2);
  td_te *sums = td_compute_over(ir, "sums",
                                TD_DIMS(fixed_extent(product->row_starts, 0) - 1,
                                        fixed_extent(blocks, 1), td_extent(input, 0)));
  td_expr first = position_at(product->row_starts, sums->axes[0], count + 1),
          end = position_at(product->row_starts, td_addi(ir, sums->axes[0], 1), count + 1);
  td_expr block = td_add(ir, first, td_reduce_axis_over(sums, "block", td_sub(ir, end, first)));
  td_expr k = td_reduce_along(sums, "k", width);
  td_expr column =
      td_muli(ir, position_at(product->columns, block, fixed_extent(input, 1) / width), width);
  td_dtype type = td_accumulator_type(td_type(input));
  td_expr x = td_cast(ir, type, TD_AT(input, sums->axes[2], td_add(ir, column, k)));
  return td_define_reduction(
      sums, TD_ADD, td_mul(ir, x, td_cast(ir, type, TD_AT(blocks, block, sums->axes[1], k))));
}

td_te *td_sparse_result(const td_sparse_product *product, const td_te *sums) {
  td_ir *ir = sums->ir;
  int64_t height = fixed_extent(sums, 1), units = fixed_extent(sums, 0) * height;
  td_size batch = td_extent(sums, 2);
  td_te *out = td_compute_over(
      ir, "sparse_dense", product->sparse_first ? TD_DIMS(units, batch) : TD_DIMS(batch, units));
  td_expr unit = out->axes[!product->sparse_first], block_row = td_divi(ir, unit, height);
  td_expr sum = TD_AT(sums, block_row, td_modi(ir, unit, height), out->axes[product->sparse_first]);
  return td_define(out, td_cast(ir, td_type(product->input), sum));
}

static td_te *sparse_dense(const td_op_call *call) {
  td_sparse_product product;
  return td_read_sparse_product(call, &product)
             ? td_sparse_result(&product, td_sparse_sums(&product))
             : NULL;
}

bool td_is_sparse_dense(const td_op *op) { return op->define == sparse_dense; }

const td_op td_sparse_ops[] = {
    {"nn.sparse_dense", TD_ANCHOR, 4, 4, sparse_dense},
    {0},
};
