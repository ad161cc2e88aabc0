// The instructions and types in which a CPU computes a layer.
#pragma once

#include "compiler/schedules/layer.h"
#include "devices/targets/dots.h"

// The fastest instruction that gives the layer's own result. A knob may choose other inputs.
td_dot_instruction td_choose_dot(const td_kernel_site *site, const td_layer *layer);
// The fastest whose inputs have room for sums and differences of the layer's.
td_dot_instruction td_wide_dot(const td_target *target, const td_layer *layer);
// The type in which the direct algorithm stores the weights.
td_dtype td_weight_type(const td_kernel_site *site, const td_layer *layer,
                        const td_dot_instruction *dot);
// How many results to finish at once. Two vectors of sums pack into one of a narrower type.
int64_t td_finished_lanes(const td_target *target, const td_layer *layer);
