#include "compiler/driver/host.h"

#include <stdlib.h>

#include "base/memory.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/schedules/kernel.h"
#include "devices/cpu/detect.h"

td_status td_host_init(td_host *host, td_arena *arena, td_cache cache) {
  *host = (td_host){.kernels = {arena, &host->target, cache}};
  return td_target_parse(arena, "cpu", &host->target);
}

void td_host_release(td_host *host) {
  td_thread_pool_destroy(host->pool);
  td_linker_destroy(host->linker);
  td_kernel_cache_release(&host->kernels);
}

static td_status link_kernel(td_host *host, td_function *function, void **code) {
  TD_TRY(td_name_kernel(&host->kernels, function));
  if ((*code = td_map_get_name(&host->linked, function->name))) return TD_OK;
  td_bytes object;
  TD_TRY(td_kernel_code(&host->kernels, function, TD_OBJECT, &object));
  if (!host->linker) TD_TRY(td_linker_create(&host->linker));
  TD_TRY(td_linker_add(host->linker, function->name, object));
  TD_TRY(td_linker_find(host->linker, function->name, code));
  td_map_put_name(host->kernels.arena, &host->linked, function->name, *code);
  return TD_OK;
}

td_status td_host_pool(td_host *host, td_thread_pool **out) {
  if (!host->pool) TD_TRY(td_thread_pool_create(td_cpu_detect()->threads, &host->pool));
  *out = host->pool;
  return TD_OK;
}

td_status td_host_run(td_host *host, td_function *function, void **args, const int64_t *sizes) {
  void *code, *scratch;
  TD_TRY(link_kernel(host, function, &code));
  td_thread_pool *pool;
  TD_TRY(td_host_pool(host, &pool));
  TD_TRY(td_thread_pool_reserve(pool, (size_t)function->thread_scratch_bytes));
  TD_TRY(td_alloc_data((size_t)function->scratch_bytes, &scratch));
  ((td_cpu_kernel)code)(args, sizes, td_thread_pool_context(pool, scratch));
  td_thread_pool_rest(pool);
  free(scratch);
  return TD_OK;
}

static td_status compute_constant(void *context, td_te *te, void *out) {
  td_host *host = context;
  td_tes inputs;
  td_function function;
  TD_TRY(td_lower_tensor(te, &host->target, &inputs, &function));
  TD_TRY(td_optimize_loops(te->ir, &function));
  void **args = TD_NEW_ARRAY(&te->ir->arena, void *, inputs.count + 1);
  for (size_t i = 0; i < inputs.count; i++) args[i] = (void *)inputs.items[i]->data;
  args[inputs.count] = out;
  return td_host_run(host, &function, args, NULL);
}

td_folder td_host_folder(td_host *host) { return (td_folder){compute_constant, host}; }
