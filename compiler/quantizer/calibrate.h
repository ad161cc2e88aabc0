// Gives a plan its numbers, from what the float model makes of the samples.
#pragma once

#include "compiler/quantizer/plan.h"
#include "compiler/quantizer/samples.h"

td_status td_calibrate(td_int8_plan *plan, td_host *host, const td_samples *samples);
