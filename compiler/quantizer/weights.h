// A layer's weights as int8, with a scale for each output channel and no zero point.
#pragma once

#include "compiler/quantizer/plan.h"

// Sets its weights and scales, once its sites have their codings.
td_status td_round_weights(const td_int8_plan *plan, td_int8_layer *layer);
