// Computes indices in 32 bits where their ranges allow, since a GPU takes several instructions for
// each step in 64, and dozens for a division. A constant term stays outside, where it can become
// part of an address. A kernel with sizes can count on what its driver checks at each launch.
//   before: a[i / 7 * 64 + j + 3]
//   after:  a[int64(int32(uint32(i) / 7 * 64 + uint32(j))) + 3]
#include "compiler/loops/gpu/launches.h"
#include "compiler/loops/linear.h"
#include "compiler/loops/ranges.h"
#include "compiler/loops/rewrite.h"

typedef struct {
  td_knowledge known;
  bool is_general;
  td_map rewritten, low_halves;
} narrower;

static bool lies_within(narrower *self, td_expr e, int64_t low) {
  td_interval range = td_range_of(&self->known, e);
  return range.low >= low && range.high <= INT32_MAX;
}

static bool operands_fit(narrower *self, td_expr e) {
  bool divides = e->kind == TD_DIV || e->kind == TD_MOD;
  return lies_within(self, e->args[0], divides ? 0 : INT32_MIN) &&
         lies_within(self, e->args[1], divides ? 0 : INT32_MIN);
}

static td_expr rewrite(td_ir *ir, td_expr e, void *context);
static td_expr low_half(narrower *self, td_expr e);

static td_expr as_int32(narrower *self, td_expr e) {
  return td_cast(self->known.ir, TD_I32, low_half(self, e));
}

static td_expr compute_low_half(narrower *self, td_expr e) {
  td_ir *ir = self->known.ir;
  bool is_modular = e->kind == TD_ADD || e->kind == TD_SUB || e->kind == TD_MUL;
  if (is_modular || ((e->kind == TD_DIV || e->kind == TD_MOD) && operands_fit(self, e))) {
    td_expr a = low_half(self, e->args[0]);
    return td_binary(ir, e->kind, a, low_half(self, e->args[1]));
  }
  if (e->kind < TD_MIN || e->kind > TD_TAIL || !operands_fit(self, e))
    return td_cast(ir, TD_U32, td_map_args(ir, e, rewrite, self));
  td_expr a = as_int32(self, e->args[0]), b = as_int32(self, e->args[1]);
  return td_cast(ir, TD_U32, td_binary(ir, e->kind == TD_MAX ? TD_MAX : TD_MIN, a, b));
}

// A uint32 that equals the index modulo 2^32.
static td_expr low_half(narrower *self, td_expr e) {
  td_expr result = td_map_get(&self->low_halves, e);
  if (!result)
    td_map_put(&self->known.ir->arena, &self->low_halves, e, result = compute_low_half(self, e));
  return result;
}

// NULL if its terms may not fit. `is_small` says that the whole is within about TD_GPU_MAX_SIZE.
static td_expr narrow_sum(narrower *self, td_expr e, bool is_small) {
  td_ir *ir = self->known.ir;
  if (!td_is_index(e) || e->kind < TD_ADD || e->kind > TD_TAIL) return NULL;
  td_linear sum = td_linear_of(ir, e);
  int64_t constant = sum.constant;
  sum.constant = 0;
  td_expr rest = td_linear_expr(ir, &sum);
  is_small &= constant > -TD_GPU_MAX_SIZE / 2 && constant < TD_GPU_MAX_SIZE / 2;
  if (!is_small && !lies_within(self, rest, INT32_MIN)) return NULL;
  return td_addi(ir, td_cast(ir, TD_INDEX, as_int32(self, rest)), constant);
}

// Ranges cannot show that row * width is within a tensor, but an access that is made is.
static td_expr narrow_access(narrower *self, td_expr access) {
  td_ir *ir = self->known.ir;
  td_expr index = access->args[0];
  bool is_run = index->kind == TD_RAMP && td_is_int(index->args[1], 1);
  td_expr start = narrow_sum(self, is_run ? index->args[0] : index, true);
  if (!start) return td_map_args(ir, access, rewrite, self);
  index = is_run ? td_ramp(ir, start, index->args[1], index->type.lanes) : start;
  return td_load(ir, access->buffer, 1, &index);
}

static td_expr narrow(narrower *self, td_expr e) {
  td_ir *ir = self->known.ir;
  if (self->is_general && e->kind == TD_LOAD && e->count == 1 &&
      td_buffer_elements(e->buffer) <= TD_GPU_MAX_SIZE)
    return narrow_access(self, e);
  if (td_is_comparison(e->kind) && td_is_index(e->args[0]) && operands_fit(self, e)) {
    td_expr a = as_int32(self, e->args[0]);
    return td_binary(ir, e->kind, a, as_int32(self, e->args[1]));
  }
  td_expr sum = narrow_sum(self, e, false);
  return sum ? sum : td_map_args(ir, e, rewrite, self);
}

static td_expr rewrite(td_ir *ir, td_expr e, void *context) {
  narrower *self = context;
  td_expr result = td_map_get(&self->rewritten, e);
  if (!result) td_map_put(&ir->arena, &self->rewritten, e, result = narrow(self, e));
  return result;
}

static narrower assuming(const narrower *self, td_expr var, int64_t low, int64_t high) {
  return (narrower){td_assume_range(&self->known, var, (td_interval){low, high}), self->is_general};
}

static td_stmt rewrite_stmt(td_ir *ir, td_stmt s, void *context) {
  narrower *self = context;
  if (!self->is_general || s->kind != TD_FOR || td_is_const(s->loop.extent))
    return td_map_children(ir, s, rewrite_stmt, rewrite, self);
  narrower inside = assuming(self, s->loop.var, 0, td_range_of(&self->known, s->loop.extent).high);
  return td_map_children(ir, s, rewrite_stmt, rewrite, &inside);
}

td_stmt td_narrow_indices(td_ir *ir, const td_launch_loops *launch, bool is_general, td_stmt s) {
  narrower self = {{ir}, is_general};
  td_exprs sizes = td_size_vars_of(ir, s);
  for (size_t i = 0; i < sizes.count; i++)
    self = assuming(&self, sizes.items[i], -TD_GPU_MAX_SIZE, TD_GPU_MAX_SIZE);
  for (int axis = 0; axis < TD_GPU_AXES; axis++)
    if (launch->grid.blocks[axis] == TD_FREE_BLOCKS)
      self = assuming(&self, launch->block_index[axis], 0, td_most_free_blocks(&launch->grid) - 1);
  return rewrite_stmt(ir, s, &self);
}
