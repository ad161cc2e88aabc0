// Requantising in fewer vector instructions than LLVM finds by itself.
#pragma once

#include "compiler/codegen/llvm_emitter.h"

// NULL unless `e` adds a bias to a corrected sum or, on x86, is int32(products >> constant) or an
// int32 clamped into a byte.
LLVMValueRef td_emit_fixed_point(td_emitter *self, td_expr e);
