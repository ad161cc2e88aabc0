// The contraction's stages for two kinds of instruction that do not simply add to a row of sums.
#pragma once

#include "compiler/schedules/cpu/contraction.h"

// ---- Short sums, for one that sums in its inputs' type

// Defines the sums of `term`. If they would be too long, `partial` has those of each block of
// terms, and `sums` becomes their total in the wider type.
void td_define_short_sums(td_contraction *self, td_expr term);
// Returns the stage of the partial sums, which is left to schedule.
td_stage *td_schedule_totals(const td_contraction *self, td_schedule *schedule, td_stage *totals);

// ---- Pairs of rows, for one that multiplies small matrices

// Returns `input` as read through `operands`, where the rows of a tile lie side by side.
td_expr td_gather_operands(td_contraction *self, td_expr input);
// Schedules what is inside the loop `step` of the sums.
void td_schedule_pairs(const td_contraction *self, td_schedule *schedule, td_stage *sums,
                       td_expr step);
