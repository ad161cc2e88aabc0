#include "compiler/codegen/llvm_emitter.h"

#include <string.h>

bool td_llvm_has_feature(td_emitter *self, const char *feature) {
  static const bool answers[] = {false, true};
  const bool *answer = td_map_get_name(&self->features, feature);
  if (answer) return *answer;
  answer = &answers[td_target_has_feature(self->target, feature)];
  td_map_put_name(&self->arena, &self->features, feature, answer);
  return *answer;
}

LLVMTypeRef td_llvm_type(const td_emitter *self, td_dtype type) {
  // bfloat16 is only moved and converted, which LLVM does on every target if it is an integer.
  LLVMTypeRef scalar = type.code != kDLFloat ? LLVMIntTypeInContext(self->context, type.bits)
                       : type.bits == 16     ? LLVMHalfTypeInContext(self->context)
                       : type.bits == 32     ? LLVMFloatTypeInContext(self->context)
                                             : LLVMDoubleTypeInContext(self->context);
  return type.lanes > 1 ? LLVMVectorType(scalar, type.lanes) : scalar;
}

LLVMTypeRef td_llvm_stored_type(const td_emitter *self, td_dtype type) {
  return td_llvm_type(self, td_is_bool(type) ? td_with_lanes(TD_U8, type.lanes) : type);
}

LLVMValueRef td_llvm_int(td_emitter *self, td_dtype type, int64_t value) {
  LLVMValueRef scalar =
      LLVMConstInt(td_llvm_type(self, td_with_lanes(type, 1)), (uint64_t)value, true);
  return td_llvm_splat(self, scalar, type.lanes);
}

LLVMValueRef td_llvm_splat(td_emitter *self, LLVMValueRef scalar, int lanes) {
  if (lanes == 1) return scalar;
  LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes));
  LLVMValueRef first =
      LLVMBuildInsertElement(self->builder, empty, scalar, td_llvm_int(self, TD_I32, 0), "");
  return LLVMBuildShuffleVector(self->builder, first, empty,
                                LLVMConstNull(td_llvm_type(self, td_with_lanes(TD_I32, lanes))),
                                "");
}

LLVMValueRef td_llvm_shuffle(td_emitter *self, LLVMValueRef a, LLVMValueRef b, const int *picks,
                             int count) {
  LLVMValueRef *items = TD_NEW_ARRAY(&self->arena, LLVMValueRef, count);
  for (int i = 0; i < count; i++)
    items[i] = picks[i] < 0 ? LLVMGetPoison(td_llvm_type(self, TD_I32))
                            : td_llvm_int(self, TD_I32, picks[i]);
  return LLVMBuildShuffleVector(self->builder, a, b, LLVMConstVector(items, (unsigned)count), "");
}

LLVMBasicBlockRef td_llvm_new_block(td_emitter *self, const char *name) {
  return LLVMAppendBasicBlockInContext(
      self->context, LLVMGetBasicBlockParent(LLVMGetInsertBlock(self->builder)), name);
}

LLVMValueRef td_llvm_stack_slot(td_emitter *self, LLVMTypeRef type, const char *name) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(self->builder),
                    entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
  LLVMPositionBuilder(self->builder, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(self->builder, type, name);
  LLVMSetAlignment(slot, 64);
  LLVMPositionBuilderAtEnd(self->builder, here);
  return slot;
}

LLVMValueRef td_llvm_intrinsic(td_emitter *self, const char *name, size_t type_count,
                               LLVMTypeRef *types, unsigned count, LLVMValueRef *args) {
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(
      self->module, LLVMLookupIntrinsicID(name, strlen(name)), types, type_count);
  return LLVMBuildCall2(self->builder, LLVMGlobalGetValueType(function), function, args, count, "");
}

void td_llvm_bind(td_emitter *self, const void *thing, LLVMValueRef value) {
  td_map_put(&self->arena, &self->scope->values, thing, value);
}

LLVMValueRef td_llvm_lookup(const td_emitter *self, const void *thing) {
  LLVMValueRef value = NULL;
  for (const td_llvm_scope *scope = self->scope; scope && !value; scope = scope->outer)
    value = td_map_get(&scope->values, thing);
  return value;
}

void td_llvm_enter(td_emitter *self, td_llvm_scope *scope) {
  *scope = (td_llvm_scope){.outer = self->scope};
  self->scope = scope;
}

void td_llvm_leave(td_emitter *self) { self->scope = (td_llvm_scope *)self->scope->outer; }
