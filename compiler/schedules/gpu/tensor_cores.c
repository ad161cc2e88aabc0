#include "compiler/schedules/gpu/tensor_cores.h"

#include "base/memory.h"
#include "compiler/loops/gpu/launches.h"
#include "compiler/te/extents.h"

#define TILE TD_DIMS(TD_WARP_TILE, TD_WARP_TILE)

static td_expr start_of(td_ir *ir, const td_operand *tile) { return td_load_operand(ir, tile, 1); }
static td_expr stride_of(td_ir *ir, const td_operand *tile) {
  return td_number(ir, TD_I32, (double)tile->strides[0]);
}

static bool has_aligned_rows(const td_operand *tile) {
  int64_t row_bytes = tile->strides[0] * (int64_t)td_dtype_bytes(tile->buffer->type);
  return tile->strides[1] == 1 && row_bytes % TD_SHARED_ALIGNMENT == 0;
}

static td_stmt clear(td_ir *ir, const td_intrinsic *intrinsic, const td_operand *tiles) {
  (void)intrinsic;
  return td_device_call(ir, TD_WARP_CLEAR, 1, (td_expr[]){start_of(ir, tiles)});
}

static td_stmt multiply(td_ir *ir, const td_intrinsic *intrinsic, const td_operand *tiles) {
  (void)intrinsic;
  if (!has_aligned_rows(&tiles[1]) || !has_aligned_rows(&tiles[2])) return NULL;
  td_expr args[5] = {start_of(ir, tiles)};
  for (int i = 1; i <= 2; i++) {
    args[2 * i - 1] = start_of(ir, &tiles[i]);
    args[2 * i] = stride_of(ir, &tiles[i]);
  }
  return td_device_call(ir, TD_WARP_MULTIPLY, TD_COUNT(args), args);
}

static td_stmt store(td_ir *ir, const td_intrinsic *intrinsic, const td_operand *tiles) {
  (void)intrinsic;
  td_expr args[] = {start_of(ir, tiles), stride_of(ir, tiles), start_of(ir, &tiles[1])};
  return has_aligned_rows(tiles) ? td_device_call(ir, TD_WARP_STORE, TD_COUNT(args), args) : NULL;
}

const td_intrinsic *td_warp_multiply(td_ir *ir) {
  td_te *left = td_placeholder_over(ir, "left", TD_F16, TILE),
        *right = td_placeholder_over(ir, "right", TD_F16, TILE),
        *sums = td_compute_over(ir, "warp_multiply", TILE);
  left->buffer.scope = right->buffer.scope = "shared";
  td_expr k = td_reduce_along(sums, "k", TD_WARP_TILE);
  td_expr a = td_cast(ir, TD_F32, TD_AT(left, sums->axes[0], k));
  td_define_reduction(sums, TD_ADD,
                      td_mul(ir, a, td_cast(ir, TD_F32, TD_AT(right, k, sums->axes[1]))));
  td_intrinsic *intrinsic = td_declare_intrinsic(sums, multiply);
  intrinsic->reset = clear;
  return intrinsic;
}

const td_intrinsic *td_warp_store(td_ir *ir) {
  td_te *sums = td_placeholder_over(ir, "sums", TD_F32, TILE),
        *copy = td_compute_over(ir, "warp_store", TILE);
  copy->buffer.scope = "shared";
  return td_declare_intrinsic(td_define(copy, td_at(sums, copy->axes)), store);
}
