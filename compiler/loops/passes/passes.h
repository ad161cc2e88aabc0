// The passes from a scheduled loop nest to what a code generator takes.
#pragma once

#include "compiler/loops/size_vars.h"

td_stmt td_flatten_buffers(td_ir *ir, td_stmt s);
td_stmt td_software_pipeline(td_ir *ir, td_stmt s);
td_stmt td_unroll_and_jam(td_ir *ir, td_stmt s);
td_stmt td_interleave_virtual_threads(td_ir *ir, td_stmt s);
td_stmt td_serialize_grid(td_ir *ir, td_stmt s);
td_stmt td_partition_padding(td_ir *ir, td_stmt s);
td_stmt td_partition_tails(td_ir *ir, td_stmt s);
td_stmt td_unroll_loops(td_ir *ir, td_stmt s);
// Replaces the nests under the pragma "tensorize", and those under "auto_tensorize" that fit.
td_stmt td_tensorize_marked(td_ir *ir, td_stmt s);
td_stmt td_tensorize_matches(td_ir *ir, td_stmt s);
td_stmt td_vectorize_loops(td_ir *ir, td_stmt s);
// For a code generator that has no TD_DOT.
td_stmt td_expand_dots(td_ir *ir, td_stmt s);
// Also sets the function's scratch sizes, which count only the buffers whose size is fixed.
void td_place_buffers(td_ir *ir, td_function *function);
// All that it needs of TD_IN_SCRATCH or TD_IN_THREAD_SCRATCH.
td_size td_scratch_bytes(const td_function *function, td_placement memory);

// Runs them all.
td_status td_optimize_loops(td_ir *ir, td_function *function);
