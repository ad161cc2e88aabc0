// A config's `precision`, as a part of the target's text and so of the cache's keys.
#pragma once

#include "devices/target.h"

// Leaves a target alone if the precision, which may be NULL, would change nothing there.
td_status td_set_precision(td_arena *arena, const char *precision, td_target *target);
// "fp32", "fp16" or "half".
const char *td_precision_in_effect(const td_target *target);
// The type that convolutions and matrix products round their operands to.
td_dtype td_precision_type(const td_target *target);
