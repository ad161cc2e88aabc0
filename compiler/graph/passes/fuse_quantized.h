#pragma once

#include "compiler/graph/graph.h"

void td_fuse_quantized(td_graph *graph);
// Whether it gives elements of its one input, and so does the same to integers as to their reals.
bool td_only_moves_values(td_value node);
