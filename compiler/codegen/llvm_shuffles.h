// Loads whose lanes lie at fixed distances, as a few consecutive loads and shuffles. A gather takes
// several times as long, and most CPUs have none.
#pragma once

#include "compiler/codegen/llvm_emitter.h"

// NULL unless the lanes that are on lie close together, or in a few runs that follow each other or
// take turns.
LLVMValueRef td_emit_shuffled_load(td_emitter *self, td_expr load);
