// The choices that make a model cheap on VTA, whose ALU has no multiplier (docs/vta.md).
#pragma once

#include "compiler/quantizer/plan.h"

// Makes depthwise convolutions of average pools, which VTA has no other way to compute.
void td_averages_as_layers(td_graph *graph);
// Widens the ranges around each addition until its slopes are single bytes.
void td_cheapen_additions(td_int8_plan *plan);
// The least scale from `scale` up for which a channel of `depth` weights requantises by few shifts.
double td_cheap_weight_scale(const td_int8_layer *layer, int64_t depth, double scale);
