// The graphs that a plan gives, once it has its numbers. Each leaves the float graph as it is.
#pragma once

#include "compiler/quantizer/plan.h"

#define TD_CHOSEN_LAYER "tensorc: the chosen layer"

// The int8 model.
td_graph td_int8_graph(const td_int8_plan *plan);
// The float model with one more input, TD_CHOSEN_LAYER: the int32 position of one layer, which
// alone is computed in int8.
td_graph td_graph_with_one_int8_layer(const td_int8_plan *plan);
// From an input for each layer, to what rounding the weights takes from each channel's average.
td_graph td_graph_of_lost_averages(const td_int8_plan *plan);
