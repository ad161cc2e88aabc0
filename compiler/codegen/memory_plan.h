#pragma once

#include "graph-runtime/plan.h"

// Sets each entry's storage and offset. Inputs, weights and outputs get a storage each; all other
// tensors share one, in which those that are alive together do not overlap.
void td_plan_memory(td_plan *plan);
