#include "compiler/codegen/llvm_bfloat.h"

#include <math.h>

enum { DROPPED_BITS = 16 };

LLVMValueRef td_llvm_from_bfloat(td_emitter *self, LLVMValueRef x, int lanes) {
  td_dtype word = td_with_lanes(TD_U32, lanes);
  x = LLVMBuildZExt(self->builder, x, td_llvm_type(self, word), "");
  x = LLVMBuildShl(self->builder, x, td_llvm_int(self, word, DROPPED_BITS), "");
  return LLVMBuildBitCast(self->builder, x, td_llvm_type(self, td_with_lanes(TD_F32, lanes)), "");
}

// Without an instruction LLVM would call a library, for each lane.
static LLVMValueRef round_in_integers(td_emitter *self, LLVMValueRef x, int lanes) {
  LLVMBuilderRef at = self->builder;
  td_dtype word = td_with_lanes(TD_U32, lanes), half = td_with_lanes(TD_U16, lanes);
  LLVMValueRef bits = LLVMBuildBitCast(at, x, td_llvm_type(self, word), ""),
               dropped = td_llvm_int(self, word, DROPPED_BITS);
  LLVMValueRef is_odd =
      LLVMBuildAnd(at, LLVMBuildLShr(at, bits, dropped, ""), td_llvm_int(self, word, 1), "");
  bits = LLVMBuildAdd(at, bits, LLVMBuildAdd(at, is_odd, td_llvm_int(self, word, 0x7fff), ""), "");
  bits = LLVMBuildTrunc(at, LLVMBuildLShr(at, bits, dropped, ""), td_llvm_type(self, half), "");
  return LLVMBuildSelect(at, LLVMBuildFCmp(at, LLVMRealUNO, x, x, ""),
                         td_llvm_int(self, half, td_bfloat_from_float(NAN)), bits, "");
}

LLVMValueRef td_llvm_to_bfloat(td_emitter *self, LLVMValueRef x, int lanes) {
  bool is_whole = lanes >= 4 && __builtin_popcount((unsigned)lanes) == 1;
  if (!is_whole || !(td_llvm_has_feature(self, "avx512bf16") || td_llvm_has_feature(self, "bf16")))
    return round_in_integers(self, x, lanes);
  LLVMTypeRef type = LLVMVectorType(LLVMBFloatTypeInContext(self->context), (unsigned)lanes);
  return LLVMBuildBitCast(self->builder, LLVMBuildFPTrunc(self->builder, x, type, ""),
                          td_llvm_type(self, td_with_lanes(TD_U16, lanes)), "");
}
