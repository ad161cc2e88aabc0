// The contraction's stages for instructions and cores that need more than a tile of sums.
#pragma once

#include "compiler/schedules/cpu/contraction.h"

// ---- Short sums, for an instruction that sums in its inputs' type

// Defines the sums of `term`. If they would be too long, `partial` has those of each block of
// terms, and `sums` becomes their total in the wider type.
void td_define_short_sums(td_contraction *self, td_expr term);
// Returns the stage of the partial sums, which is left to schedule.
td_stage *td_schedule_totals(const td_contraction *self, td_schedule *schedule, td_stage *totals);

// ---- Operands, which are a tile's inputs for the steps in one round of the loop

// Returns `input` as read through `operands`. Unless that is scheduled, nothing changes.
td_expr td_gather_operands(td_contraction *self, td_expr input);
void td_schedule_operands(const td_contraction *self, td_schedule *schedule, td_stage *sums,
                          td_expr step);

// ---- Pairs of rows, for an instruction that multiplies small matrices. It needs the operands.

// Schedules the tile's loops.
void td_schedule_pairs(const td_contraction *self, td_stage *sums);
