// C has one workspace of a fixed size, so there each size that the run decides needs a bound.
#pragma once

#include "graph-runtime/plan.h"

// The same nodes in a plan without formulas, in which each tensor and each kernel's scratch is as
// large as the guards let it be. An assignment has scratch for all of its values.
td_status td_plan_at_its_largest(td_arena *arena, const td_plan *plan, td_plan *out);
