// Conversions between float32 and bfloat16, which is its upper half, kept as an integer.
#pragma once

#include "compiler/codegen/llvm_emitter.h"

LLVMValueRef td_llvm_from_bfloat(td_emitter *self, LLVMValueRef x, int lanes);
// Rounds to the nearest, and a half to the even side.
LLVMValueRef td_llvm_to_bfloat(td_emitter *self, LLVMValueRef x, int lanes);
