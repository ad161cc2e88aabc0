// What a run hands back: its results, cut to their true lengths, unless a requirement failed.
#pragma once

#include "graph-runtime/params.h"
#include "graph-runtime/plan.h"

// Checks the heads, and lists the results with TD_FREE_DIM for what a run decides. Where a plan of
// version 1 has a length among its heads, only `declared` has that, and `largest` has the most.
td_status td_list_results(td_arena *arena, const td_plan *plan, td_tensors *largest,
                          td_tensors *declared);
// Applies one head to the outputs. The heads must come in their order.
td_status td_deliver_head(const td_plan *plan, size_t index, const td_tensor *tensor,
                          const td_tensors *largest, td_tensor *outputs);
