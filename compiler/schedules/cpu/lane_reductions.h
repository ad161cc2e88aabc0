// Many short reductions, each along memory, such as a query's products with the keys. Each lane
// reduces its share of the terms. Neighbouring lanes are then joined, for all the totals at once,
// so that every step works on whole vectors.
#pragma once

#include "compiler/schedules/algorithm.h"

// `totals` has one reduction axis, of fixed length. Those along its axes from `first` on, a fixed
// number of them, are computed together in each iteration of the parent's loop `axis`.
// Returns the stage of the lanes' shares, which reads the terms; NULL if their number is odd.
td_stage *td_reduce_side_by_side(const td_target *target, td_schedule *schedule, td_stage *totals,
                                 int first, const td_stage *parent, td_expr axis);
