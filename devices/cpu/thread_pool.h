// The threads that all CPU models share. One thread at a time drives a pool, and is its thread 0.
#pragma once

#include "base/status.h"
#include "devices/cpu/kernel.h"
#include "devices/lane.h"

typedef struct td_thread_pool td_thread_pool;

td_status td_thread_pool_create(int threads, td_thread_pool **out);
void td_thread_pool_destroy(td_thread_pool *pool);
int td_thread_pool_size(const td_thread_pool *pool);

// Makes each thread's scratch memory at least this large.
td_status td_thread_pool_reserve(td_thread_pool *pool, size_t thread_scratch_bytes);
// Calls a kernel. With a turn, which holds the CPU's lane, its parallel loops give way to others,
// and it fails if it is cancelled.
td_status td_thread_pool_run(td_thread_pool *pool, td_turn *turn, td_cpu_kernel kernel, void **args,
                             const int64_t *sizes, void *scratch);
// A context for kernels that neither give way nor can be cancelled, valid until the next call.
const td_kernel_context *td_thread_pool_context(td_thread_pool *pool, void *scratch);
// Says that a run has ended. The workers sleep at once, unless the last pause between runs was
// short.
void td_thread_pool_rest(td_thread_pool *pool);
