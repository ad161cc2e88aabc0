// How far the outputs of a quantised model move when its roundings fall the other way. A last bit
// can decide one, so two devices that are both right may differ by that much.
#pragma once

#include "compiler/driver/trial.h"

// `graph` is as it was imported, and `usual` a finished run of it. For each output, `distances`
// gets the furthest that an element moves: the scale, if the output is just dequantised, and 0 if
// no quantisation comes before it.
td_status td_measure_rounding_noise(const td_bench *bench, const td_graph *graph,
                                    const td_run *usual, double *distances);
