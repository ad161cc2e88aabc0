#pragma once

#include "compiler/graph/graph.h"

// `x` rounded to float16 or bfloat16. The operator is in no table, since a model must not make
// bfloat16, which few kernels could compute with.
td_value td_narrow(td_graph *graph, td_value x, td_dtype type);
