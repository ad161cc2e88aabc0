// Runs kernels inside the compiler, on this machine's CPU, whatever the model's target is.
#pragma once

#include "compiler/driver/kernel_cache.h"
#include "compiler/graph/graph.h"
#include "devices/cpu/thread_pool.h"
#include "jit/linker.h"

typedef struct {
  td_target target;
  td_kernel_cache kernels;
  td_linker *linker;
  td_thread_pool *pool;
  td_map linked;
} td_host;

td_status td_host_init(td_host *host, td_arena *arena, td_cache cache);
void td_host_release(td_host *host);
// Its threads start when they are first asked for.
td_status td_host_pool(td_host *host, td_thread_pool **out);
// Compiles and calls a function on which the loop passes have run.
td_status td_host_run(td_host *host, td_function *function, void **args, const int64_t *sizes);
// Computes large constants with kernels of their own.
td_folder td_host_folder(td_host *host);
