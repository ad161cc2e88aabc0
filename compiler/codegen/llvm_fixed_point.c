#include "compiler/codegen/llvm_fixed_point.h"

#include "base/text.h"

enum { HALF_BITS = 32 };

static td_expr without_broadcast(td_expr e) { return e->kind == TD_BROADCAST ? e->args[0] : e; }

static bool is_widened(td_expr e) {
  e = without_broadcast(e);
  return e->kind == TD_CAST && !td_is_float(e->args[0]->type) && e->args[0]->type.bits == HALF_BITS;
}

static bool is_sum_of_products(td_expr e) {
  if (is_widened(e) || td_is_const(without_broadcast(e))) return true;
  return (e->kind == TD_ADD || e->kind == TD_SUB || e->kind == TD_MUL) &&
         is_sum_of_products(e->args[0]) && is_sum_of_products(e->args[1]);
}

static LLVMValueRef shuffle_pairs(td_emitter *self, LLVMValueRef a, LLVMValueRef b, int lanes,
                                  int first, int second) {
  int *picks = TD_NEW_ARRAY(&self->arena, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = i % 2 ? i - 1 + second : i + first;
  return td_llvm_shuffle(self, a, b, picks, lanes);
}

// Lanes that are added hold anything.
static LLVMValueRef resize(td_emitter *self, LLVMValueRef x, int from, int to) {
  if (from == to) return x;
  int *picks = TD_NEW_ARRAY(&self->arena, int, to);
  for (int i = 0; i < to; i++) picks[i] = i < from ? i : -1;
  return td_llvm_shuffle(self, x, x, picks, to);
}

// LLVM takes a vector apart lane by lane to reinterpret it, unless its length is a power of two.
static int whole_lanes(td_expr e) {
  int lanes = 2;
  while (lanes < e->type.lanes) lanes *= 2;
  return lanes;
}

static LLVMValueRef emit_half(td_emitter *self, td_expr e, int lanes, bool odd) {
  LLVMBuilderRef at = self->builder;
  td_dtype wide = td_with_lanes(TD_I64, lanes / 2);
  td_expr plain = without_broadcast(e);
  if (td_is_const(plain)) return td_llvm_int(self, wide, plain->value.integer);
  if (!is_widened(e)) {
    LLVMValueRef a = emit_half(self, e->args[0], lanes, odd),
                 b = emit_half(self, e->args[1], lanes, odd);
    return LLVMBuildBinOp(at,
                          e->kind == TD_ADD   ? LLVMAdd
                          : e->kind == TD_SUB ? LLVMSub
                                              : LLVMMul,
                          a, b, "");
  }
  LLVMValueRef x = td_emit_expr(self, plain->args[0]), half = td_llvm_int(self, wide, HALF_BITS);
  x = plain != e ? td_llvm_splat(self, x, lanes) : resize(self, x, e->type.lanes, lanes);
  if (odd && plain == e) x = shuffle_pairs(self, x, x, lanes, 1, 1);
  x = LLVMBuildShl(at, LLVMBuildBitCast(at, x, td_llvm_type(self, wide), ""), half, "");
  return LLVMBuildBinOp(at, td_is_signed(plain->args[0]->type) ? LLVMAShr : LLVMLShr, x, half, "");
}

// x86 multiplies 32 by 32 into 64 bits in the even lanes only. Widening a vector in order moves
// elements across the register, and LLVM forgets that a value hoisted from a loop was widened, so
// the even and the odd lanes are computed apart, each where it stands.
static LLVMValueRef emit_high_half(td_emitter *self, td_expr e) {
  if (e->type.lanes % 4 || !td_dtype_equal(td_with_lanes(e->type, 1), TD_I32) ||
      e->args[0]->kind != TD_SHR || e->args[0]->type.bits != 64)
    return NULL;
  td_expr sum = e->args[0]->args[0], shift = without_broadcast(e->args[0]->args[1]);
  if (!td_is_const(shift) || (uint64_t)shift->value.integer > HALF_BITS || !is_sum_of_products(sum))
    return NULL;
  // The wanted bits go to the high half of each pair.
  int lanes = whole_lanes(e);
  LLVMValueRef halves[2], excess = td_llvm_int(self, td_with_lanes(TD_I64, lanes / 2),
                                               HALF_BITS - shift->value.integer);
  for (int odd = 0; odd < 2; odd++) {
    LLVMValueRef moved = LLVMBuildShl(self->builder, emit_half(self, sum, lanes, odd), excess, "");
    halves[odd] = LLVMBuildBitCast(self->builder, moved,
                                   td_llvm_type(self, td_with_lanes(TD_I32, lanes)), "");
  }
  return resize(self, shuffle_pairs(self, halves[0], halves[1], lanes, 1, lanes + 1), lanes,
                e->type.lanes);
}

static bool is_bound(td_expr e, td_expr_kind kind, int64_t limit) {
  return e->kind == kind && td_is_int(without_broadcast(e->args[1]), limit);
}

// The packing instructions saturate for free, but LLVM prefers slower ones that keep the order.
static LLVMValueRef emit_saturated_bytes(td_emitter *self, td_expr e) {
  enum { WORDS_PER_BLOCK = 4 }; // they work within blocks of 128 bits
  int lanes = whole_lanes(e), half = lanes / 2;
  td_dtype byte = td_with_lanes(e->type, 1);
  if (byte.bits != 8 || 2 * lanes != self->target->vector_bytes ||
      !td_dtype_equal(e->args[0]->type, td_with_lanes(TD_I32, e->type.lanes)) ||
      !td_llvm_has_feature(self, lanes == 32 ? "avx512bw" : "avx2") || lanes < 16 ||
      !is_bound(e->args[0], TD_MIN, td_highest_integer(byte)) ||
      !is_bound(e->args[0]->args[0], TD_MAX, td_lowest_integer(byte)))
    return NULL;
  LLVMValueRef x = td_emit_expr(self, e->args[0]->args[0]->args[0]), parts[2];
  x = resize(self, x, e->type.lanes, lanes);
  int *picks = TD_NEW_ARRAY(&self->arena, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = i;
  for (int i = 0; i < 2; i++) parts[i] = td_llvm_shuffle(self, x, x, picks + i * half, half);
  const char *format = lanes == 32 ? "llvm.x86.avx512.%s.512" : "llvm.x86.avx2.%s";
  parts[0] = parts[1] =
      td_llvm_intrinsic(self, td_arena_printf(&self->arena, format, "packssdw"), 0, NULL, 2, parts);
  x = td_llvm_intrinsic(
      self, td_arena_printf(&self->arena, format, td_is_signed(byte) ? "packsswb" : "packuswb"), 0,
      NULL, 2, parts);
  x = LLVMBuildBitCast(self->builder, x, td_llvm_type(self, td_with_lanes(TD_I32, half)), "");
  int blocks = half / WORDS_PER_BLOCK;
  for (int i = 0; i < 2 * blocks; i++) picks[i] = i % blocks * WORDS_PER_BLOCK + i / blocks;
  x = LLVMBuildBitCast(self->builder, td_llvm_shuffle(self, x, x, picks, 2 * blocks),
                       td_llvm_type(self, td_with_lanes(byte, lanes)), "");
  return resize(self, x, lanes, e->type.lanes);
}

// A sum less a zero point's share, plus a bias. Their difference is the same in every row.
static LLVMValueRef emit_offset_sum(td_emitter *self, td_expr e) {
  td_expr less = e->args[0];
  if (td_is_float(e->type) || less->kind != TD_SUB || less->args[1]->kind != TD_LOAD ||
      e->args[1]->kind != TD_LOAD)
    return NULL;
  LLVMValueRef sum = td_emit_expr(self, less->args[0]), bias = td_emit_expr(self, e->args[1]);
  return LLVMBuildAdd(self->builder, sum,
                      LLVMBuildSub(self->builder, bias, td_emit_expr(self, less->args[1]), ""), "");
}

LLVMValueRef td_emit_fixed_point(td_emitter *self, td_expr e) {
  if (e->kind == TD_ADD) return emit_offset_sum(self, e);
  if (e->kind != TD_CAST || !td_starts_with(self->target->architecture, "x86")) return NULL;
  return e->type.bits == 8 ? emit_saturated_bytes(self, e) : emit_high_half(self, e);
}
