// The algorithms for CPUs. They are written in terms of the machine model and the table of dot
// instructions, and know no instruction set.
#pragma once

#include "compiler/ops/attention.h"
#include "compiler/schedules/algorithm.h"

extern const td_algorithm td_cpu_depthwise_dots, td_cpu_depthwise, td_cpu_winograd, td_cpu_direct,
    td_cpu_thin_matmul, td_cpu_matmul, td_cpu_pool, td_cpu_rowwise, td_cpu_sparse, td_cpu_attention,
    td_cpu_attention_steps, td_cpu_attention_chunks, td_cpu_blockwise;

// False for other operators, and for constant scores, which leave no first product to schedule.
bool td_read_cpu_attention(const td_op_call *call, td_attention *out);
// The `computes_input` of all algorithms for attention.
bool td_attention_reads_in_place(const td_kernel_site *site, size_t input, const td_group *source);

// Schedules the stages from `input` to `output`, which reduce along the last axis and go over it
// again. Returns the loop of `output` whose iterations each take a few rows through all of them.
// Sums that are taken `in_blocks` stay accurate however long the rows are.
td_expr td_schedule_rows(const td_kernel_site *site, td_schedule *schedule, td_stage *output,
                         td_te *input, bool in_blocks);
