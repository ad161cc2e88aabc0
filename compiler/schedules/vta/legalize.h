#pragma once

#include "compiler/graph/graph.h"
#include "devices/target.h"

// On an operator that VTA might have taken, the reason why it did not.
#define TD_VTA_REFUSAL_ATTR "vta_refusal"
// How that starts for a layer that the model gives in 8 bits, and fuse-quantized left in reals.
#define TD_VTA_UNFUSED "it is quantised, but must be computed in floating point"

void td_vta_legalize(td_graph *graph, const td_target *target);
