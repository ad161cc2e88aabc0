// Expressions, with the meanings that loops/arithmetic.c gives them.
#include <assert.h>

#include "base/text.h"
#include "compiler/codegen/llvm_bfloat.h"
#include "compiler/codegen/llvm_fixed_point.h"

static LLVMValueRef emit_constant(td_emitter *self, td_expr e) {
  if (td_is_bfloat(e->type))
    return td_llvm_int(self, e->type, td_bfloat_from_float((float)e->value.real));
  return td_is_float(e->type) ? LLVMConstReal(td_llvm_type(self, e->type), e->value.real)
                              : td_llvm_int(self, e->type, e->value.integer);
}

static LLVMValueRef emit_comparison(td_emitter *self, td_expr_kind kind, td_dtype type,
                                    LLVMValueRef a, LLVMValueRef b) {
  static const struct {
    LLVMRealPredicate real;
    LLVMIntPredicate with_sign, without_sign;
  } predicates[] = {
      [TD_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
      [TD_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
      [TD_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
      [TD_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
  };
  if (td_is_float(type)) return LLVMBuildFCmp(self->builder, predicates[kind].real, a, b, "");
  return LLVMBuildICmp(
      self->builder,
      td_is_signed(type) ? predicates[kind].with_sign : predicates[kind].without_sign, a, b, "");
}

static bool is_positive_constant(td_expr e) {
  if (e->kind == TD_BROADCAST) e = e->args[0];
  return td_is_const(e) && e->value.integer > 0;
}

// For a negative a, floor(a / b) is ~(~a / b), and that division needs no sign.
static LLVMValueRef divide_by_positive(td_emitter *self, td_dtype type, LLVMValueRef a,
                                       LLVMValueRef b) {
  LLVMBuilderRef at = self->builder;
  if (!td_is_signed(type)) return LLVMBuildUDiv(at, a, b, "");
  if (LLVMIsAConstantInt(b) && __builtin_popcountll(LLVMConstIntGetZExtValue(b)) == 1)
    return LLVMBuildAShr(at, a,
                         td_llvm_int(self, type, __builtin_ctzll(LLVMConstIntGetZExtValue(b))), "");
  LLVMValueRef sign = LLVMBuildAShr(at, a, td_llvm_int(self, type, type.bits - 1), "");
  return LLVMBuildXor(at, LLVMBuildUDiv(at, LLVMBuildXor(at, a, sign, ""), b, ""), sign, "");
}

// The hardware would trap on a divisor of 0, and on -1 with the lowest dividend.
static LLVMValueRef divide_by_any(td_emitter *self, td_dtype type, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef at = self->builder;
  LLVMValueRef zero = td_llvm_int(self, type, 0),
               special = LLVMBuildICmp(at, LLVMIntEQ, b, zero, "");
  if (td_is_signed(type))
    special = LLVMBuildOr(at, special,
                          LLVMBuildICmp(at, LLVMIntEQ, b, td_llvm_int(self, type, -1), ""), "");
  LLVMValueRef safe = LLVMBuildSelect(at, special, td_llvm_int(self, type, 1), b, "");
  LLVMValueRef quotient = LLVMBuildBinOp(at, td_is_signed(type) ? LLVMSDiv : LLVMUDiv, a, safe, "");
  if (td_is_signed(type)) {
    LLVMValueRef inexact =
        LLVMBuildICmp(at, LLVMIntNE, LLVMBuildMul(at, quotient, safe, ""), a, "");
    LLVMValueRef negative = LLVMBuildICmp(at, LLVMIntSLT, LLVMBuildXor(at, a, safe, ""), zero, "");
    quotient = LLVMBuildSub(
        at, quotient, LLVMBuildZExt(at, LLVMBuildAnd(at, inexact, negative, ""), LLVMTypeOf(a), ""),
        "");
  }
  return LLVMBuildSelect(at, special, LLVMBuildMul(at, a, b, ""), quotient, "");
}

static LLVMValueRef emit_integer_division(td_emitter *self, td_expr e, LLVMValueRef a,
                                          LLVMValueRef b) {
  LLVMBuilderRef at = self->builder;
  bool positive = is_positive_constant(e->args[1]);
  LLVMValueRef quotient = (positive ? divide_by_positive : divide_by_any)(self, e->type, a, b);
  if (e->kind == TD_DIV) return quotient;
  LLVMValueRef remainder = LLVMBuildSub(at, a, LLVMBuildMul(at, quotient, b, ""), "");
  return positive ? remainder : LLVMBuildSelect(at, LLVMBuildIsNull(at, b, ""), b, remainder, "");
}

static LLVMValueRef call_library(td_emitter *self, const char *name, td_dtype type, unsigned count,
                                 LLVMValueRef *args) {
  td_dtype wide = type.bits == 64 ? TD_F64 : TD_F32;
  LLVMTypeRef real = td_llvm_type(self, wide),
              signature = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, count, false);
  name = td_arena_printf(&self->arena, "%s%s", name, type.bits == 64 ? "" : "f");
  LLVMValueRef function = LLVMGetNamedFunction(self->module, name),
               result = LLVMGetPoison(td_llvm_type(self, type));
  if (!function) function = LLVMAddFunction(self->module, name, signature);
  for (int lane = 0; lane < type.lanes; lane++) {
    LLVMValueRef index = td_llvm_int(self, TD_I32, lane), scalars[2];
    for (unsigned i = 0; i < count; i++)
      scalars[i] = LLVMBuildFPCast(
          self->builder,
          type.lanes > 1 ? LLVMBuildExtractElement(self->builder, args[i], index, "") : args[i],
          real, "");
    LLVMValueRef value = LLVMBuildCall2(self->builder, signature, function, scalars, count, "");
    value = LLVMBuildFPCast(self->builder, value, td_llvm_type(self, td_with_lanes(type, 1)), "");
    result =
        type.lanes > 1 ? LLVMBuildInsertElement(self->builder, result, value, index, "") : value;
  }
  return result;
}

static LLVMValueRef emit_math(td_emitter *self, td_expr e, LLVMValueRef x) {
  static const char *const instructions[] = {"sqrt",  "fabs",  "floor",    "ceil",
                                             "trunc", "round", "nearbyint"};
  for (size_t i = 0; i < sizeof instructions / sizeof *instructions; i++)
    if (td_streq(instructions[i], e->function->name))
      return td_llvm_intrinsic(self, td_arena_printf(&self->arena, "llvm.%s", instructions[i]), 1,
                               (LLVMTypeRef[]){LLVMTypeOf(x)}, 1, &x);
  return call_library(self, e->function->name, e->type, 1, &x);
}

static LLVMValueRef emit_binary(td_emitter *self, td_expr e, LLVMValueRef a, LLVMValueRef b) {
  static const struct {
    LLVMOpcode integer, real;
  } opcodes[] = {[TD_ADD] = {LLVMAdd, LLVMFAdd},
                 [TD_SUB] = {LLVMSub, LLVMFSub},
                 [TD_MUL] = {LLVMMul, LLVMFMul},
                 [TD_DIV] = {.real = LLVMFDiv},
                 [TD_AND] = {LLVMAnd},
                 [TD_OR] = {LLVMOr},
                 [TD_XOR] = {LLVMXor}};
  td_dtype type = e->args[0]->type;
  bool real = td_is_float(type);
  if (td_is_comparison(e->kind)) return emit_comparison(self, e->kind, type, a, b);
  if (e->kind == TD_MIN || e->kind == TD_TAIL)
    return LLVMBuildSelect(self->builder, emit_comparison(self, TD_LT, type, b, a), b, a, "");
  if (e->kind == TD_MAX)
    return LLVMBuildSelect(self->builder, emit_comparison(self, TD_LT, type, a, b), b, a, "");
  if (!real && (e->kind == TD_DIV || e->kind == TD_MOD))
    return emit_integer_division(self, e, a, b);
  if (e->kind == TD_MOD || e->kind == TD_POW)
    return call_library(self, e->kind == TD_MOD ? "fmod" : "pow", type, 2, (LLVMValueRef[]){a, b});
  if (e->kind == TD_SHL || e->kind == TD_SHR) {
    b = LLVMBuildAnd(self->builder, b, td_llvm_int(self, type, type.bits - 1), "");
    return LLVMBuildBinOp(self->builder,
                          e->kind == TD_SHL    ? LLVMShl
                          : td_is_signed(type) ? LLVMAShr
                                               : LLVMLShr,
                          a, b, "");
  }
  return LLVMBuildBinOp(self->builder, real ? opcodes[e->kind].real : opcodes[e->kind].integer, a,
                        b, "");
}

static LLVMValueRef emit_cast(td_emitter *self, td_dtype from, td_dtype to, LLVMValueRef x) {
  LLVMTypeRef type = td_llvm_type(self, to);
  td_dtype single = td_with_lanes(TD_F32, to.lanes);
  if (td_is_bfloat(from))
    return emit_cast(self, single, to, td_llvm_from_bfloat(self, x, to.lanes));
  if (td_is_bfloat(to)) return td_llvm_to_bfloat(self, emit_cast(self, from, single, x), to.lanes);
  if (td_is_bool(to)) return emit_comparison(self, TD_NE, from, x, LLVMConstNull(LLVMTypeOf(x)));
  if (td_is_float(from) && td_is_float(to)) return LLVMBuildFPCast(self->builder, x, type, "");
  if (td_is_float(from))
    return td_llvm_intrinsic(self, td_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat", 2,
                             (LLVMTypeRef[]){type, LLVMTypeOf(x)}, 1, &x);
  if (td_is_float(to))
    return LLVMBuildCast(self->builder, td_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type, "");
  return LLVMBuildIntCast2(self->builder, x, type, td_is_signed(from), "");
}

static LLVMValueRef emit_ramp(td_emitter *self, td_expr e, LLVMValueRef base, LLVMValueRef stride) {
  int lanes = e->type.lanes;
  LLVMValueRef *steps = TD_NEW_ARRAY(&self->arena, LLVMValueRef, lanes);
  for (int i = 0; i < lanes; i++) steps[i] = td_llvm_int(self, TD_INDEX, i);
  LLVMValueRef offsets = LLVMBuildMul(self->builder, td_llvm_splat(self, stride, lanes),
                                      LLVMConstVector(steps, (unsigned)lanes), "");
  return LLVMBuildAdd(self->builder, td_llvm_splat(self, base, lanes), offsets, "");
}

LLVMValueRef td_emit_unshared(td_emitter *self, td_expr e) {
  td_llvm_scope scope;
  td_llvm_enter(self, &scope);
  LLVMValueRef value = td_emit_expr(self, e);
  td_llvm_leave(self);
  return value;
}

// Lanes that disagree take both ways, each with the others' memory accesses switched off.
static LLVMValueRef emit_masked_guard(td_emitter *self, td_expr e, LLVMValueRef condition) {
  LLVMValueRef outer = self->mask, values[2];
  for (int i = 0; i < 2; i++) {
    self->mask = i ? LLVMBuildNot(self->builder, condition, "") : condition;
    if (outer) self->mask = LLVMBuildAnd(self->builder, self->mask, outer, "");
    values[i] = td_emit_unshared(self, e->args[i + 1]);
  }
  self->mask = outer;
  return LLVMBuildSelect(self->builder, condition, values[0], values[1], "");
}

static LLVMValueRef emit_guard(td_emitter *self, td_expr e) {
  LLVMValueRef condition = td_emit_expr(self, e->args[0]), values[2];
  if (e->args[0]->type.lanes > 1) return emit_masked_guard(self, e, condition);
  LLVMBasicBlockRef ways[2] = {td_llvm_new_block(self, "chosen"), NULL};
  ways[1] = td_llvm_new_block(self, "other");
  LLVMBasicBlockRef join = td_llvm_new_block(self, "join");
  LLVMBuildCondBr(self->builder, condition, ways[0], ways[1]);
  for (int i = 0; i < 2; i++) {
    LLVMPositionBuilderAtEnd(self->builder, ways[i]);
    values[i] = td_emit_unshared(self, e->args[i + 1]);
    ways[i] = LLVMGetInsertBlock(self->builder);
    LLVMBuildBr(self->builder, join);
  }
  LLVMPositionBuilderAtEnd(self->builder, join);
  LLVMValueRef phi = LLVMBuildPhi(self->builder, LLVMTypeOf(values[0]), "");
  LLVMAddIncoming(phi, values, ways, 2);
  return phi;
}

static LLVMValueRef emit_multiply_add(td_emitter *self, td_expr product, td_expr addend) {
  LLVMValueRef args[3];
  for (int i = 0; i < 3; i++) args[i] = td_emit_expr(self, i < 2 ? product->args[i] : addend);
  return td_llvm_intrinsic(self, "llvm.fmuladd", 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 3, args);
}

static LLVMValueRef emit_node(td_emitter *self, td_expr e) {
  assert(e->kind != TD_VAR);
  if (e->kind == TD_LOAD) return td_emit_load(self, e);
  if (e->kind == TD_GUARD) return emit_guard(self, e);
  for (int i = 1; i >= 0 && e->kind == TD_ADD && td_is_float(e->type); i--)
    if (e->args[i]->kind == TD_MUL) return emit_multiply_add(self, e->args[i], e->args[!i]);
  LLVMValueRef fixed_point = td_emit_fixed_point(self, e);
  if (fixed_point) return fixed_point;
  if (e->kind == TD_ADD && e->args[1]->kind == TD_PAIR_DOT)
    return td_emit_pair_dot(self, e->args[1], e->args[0]);
  if (e->kind == TD_DOT) return td_emit_dot(self, e, NULL);
  if (e->kind == TD_ADD && e->args[1]->kind == TD_DOT)
    return td_emit_dot(self, e->args[1], e->args[0]);

  LLVMValueRef args[3] = {0};
  for (int i = 0; i < e->count; i++) args[i] = td_emit_expr(self, e->args[i]);
  switch (e->kind) {
  case TD_CONST: return emit_constant(self, e);
  case TD_SELECT: return LLVMBuildSelect(self->builder, args[0], args[1], args[2], "");
  case TD_CAST: return emit_cast(self, e->args[0]->type, e->type, args[0]);
  case TD_BITCAST: return LLVMBuildBitCast(self->builder, args[0], td_llvm_type(self, e->type), "");
  case TD_MATH: return emit_math(self, e, args[0]);
  case TD_FMA:
    return td_llvm_intrinsic(self, "llvm.fma", 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 3, args);
  case TD_RAMP: return emit_ramp(self, e, args[0], args[1]);
  case TD_BROADCAST: return td_llvm_splat(self, args[0], e->type.lanes);
  default: return emit_binary(self, e, args[0], args[1]);
  }
}

LLVMValueRef td_emit_expr(td_emitter *self, td_expr e) {
  LLVMValueRef value = td_llvm_lookup(self, e);
  if (!value) td_llvm_bind(self, e, value = emit_node(self, e));
  return value;
}
