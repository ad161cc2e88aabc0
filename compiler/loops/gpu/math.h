// The C library's functions for GPUs, whose own are missing or may be far less exact.
#pragma once

#include "compiler/loops/expr.h"

// The function that the operation calls, if no GPU has an instruction for it. Otherwise NULL.
const char *td_library_function_of(td_expr e);
bool td_can_write_out(const char *function);
// Such a call on float32 as arithmetic, in which other calls may remain. NULL for anything else.
td_expr td_write_out_math(td_ir *ir, td_expr e);
