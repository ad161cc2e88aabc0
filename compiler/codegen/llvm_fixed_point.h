// The vector form of a fixed-point multiplication on x86.
#pragma once

#include "compiler/codegen/llvm_emitter.h"

// NULL unless `e` is int32(sum >> constant), where the sum is of int32 products, in 64 bits.
LLVMValueRef td_emit_fixed_point(td_emitter *self, td_expr e);
// The same for two vectors of int32 that are clamped to the range of a byte, and made bytes.
LLVMValueRef td_emit_saturated_bytes(td_emitter *self, td_expr e);
