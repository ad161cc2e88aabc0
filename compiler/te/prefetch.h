#pragma once

#include "compiler/te/te.h"

// One prefetch for each cache line of `tensor` that `reader` reads, `distance` elements further on.
td_stmt td_prefetch_reads(const td_te *tensor, td_stmt reader, int64_t distance);
// For the body of a loop whose iterations all prefetch the same lines: each now takes one of them.
td_stmt td_share_prefetches(td_ir *ir, td_stmt body, td_expr iteration);
