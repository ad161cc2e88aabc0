#include "compiler/driver/kernel_cache.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "compiler/codegen/c_source.h"
#include "compiler/graph/partition.h"
#include "compiler/loops/fingerprint.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/size_vars.h"
#include "compiler/schedules/gpu/gpu.h"
#include "jit/tuning.h"

td_status td_key_of_loops(td_kernel_cache *kernels, td_digest fingerprint, td_digest *out) {
  if (!kernels->salt) {
    td_digest build;
    TD_TRY(td_digest_file("/proc/self/exe", &build));
    kernels->salt = td_arena_printf(kernels->arena, "%s %s %s", build.hex,
                                    td_llvm_version(kernels->arena), kernels->target->text);
  }
  *out =
      td_digest_of_string(td_arena_printf(kernels->arena, "%s %s", kernels->salt, fingerprint.hex));
  return TD_OK;
}

td_status td_name_kernel(td_kernel_cache *kernels, td_function *function) {
  td_digest key;
  TD_TRY(td_key_of_loops(kernels, td_fingerprint(function), &key));
  function->name = td_arena_printf(kernels->arena, "kernel_%s", key.hex);
  return TD_OK;
}

// Like the rest of the cache, damaged records cost speed and nothing else.
static const td_records *records_of(td_kernel_cache *kernels) {
  if (kernels->records) return kernels->records;
  td_records *records = TD_NEW(kernels->arena, td_records);
  if (kernels->cache.folder) {
    const char *path = td_path_join(kernels->arena, kernels->cache.folder, TD_RECORDS_FILE);
    td_log_status(TD_LOG_WARNING, td_context(td_records_read(kernels->arena, path, records),
                                             "tuning records are ignored"));
  }
  return kernels->records = records;
}

static td_status finish_kernel(td_kernel_cache *kernels, td_ir *ir, td_function *function,
                               td_kernel_summary *out) {
  TD_TRY(td_optimize_loops(ir, function));
  function->sizes = td_size_vars_of(ir, function->body); // the passes may have removed some
  TD_TRY(td_name_kernel(kernels, function));
  *out = (td_kernel_summary){function->name, td_scratch_bytes(function, TD_IN_SCRATCH),
                             td_scratch_bytes(function, TD_IN_THREAD_SCRATCH)};
  for (size_t i = 0; i < function->sizes.count; i++)
    TD_PUSH(kernels->arena, &out->sizes, td_size_in(function->sizes.items[i]));
  return TD_OK;
}

td_status td_prepare_kernel(td_kernel_cache *kernels, td_kernel_summaries *known, td_ir *ir,
                            const td_group *group, bool use_algorithms, td_prepared_kernel *out) {
  td_arena *arena = kernels->arena;
  const char *workload = td_workload_of(arena, kernels->target, group);
  td_knobs knobs = {arena, td_records_get(arena, records_of(kernels), workload)};
  *out = (td_prepared_kernel){0};
  TD_TRY(td_lower_group(ir, group, kernels->target, use_algorithms, &knobs, &out->lowered));
  // Networks repeat their layers, and the loop passes take most of the time until LLVM.
  td_digest draft = td_draft_fingerprint(&out->lowered.function);
  if (!(out->summary = td_map_get_name(&known->by_draft, draft.hex))) {
    td_kernel_summary *summary = TD_NEW(arena, td_kernel_summary);
    TD_TRY(finish_kernel(kernels, ir, &out->lowered.function, summary));
    out->summary = summary;
    out->is_new = !td_map_get_name(&known->by_name, summary->name);
    td_map_put_name(arena, &known->by_draft, td_arena_strdup(arena, draft.hex), summary);
    td_map_put_name(arena, &known->by_name, summary->name, summary);
  }
  if (knobs.used.count)
    TD_PUSH(arena, &kernels->tunables,
            (td_tunable){out->summary->name, workload, group, knobs.used});
  return TD_OK;
}

td_status td_prepare_device_kernel(td_kernel_cache *kernels, td_graph *graph, const td_group *group,
                                   td_device_code *out, const char **name) {
  td_assignment where = td_assignment_of(group);
  td_target device = td_gpu_alone(kernels->target);
  const char *workload = td_workload_of(kernels->arena, &device, where.group);
  td_knobs knobs = {kernels->arena, td_records_get(kernels->arena, records_of(kernels), workload)};
  TD_TRY(td_compile_offloaded(graph, kernels->target, group, &knobs, out));
  *name = td_arena_printf(kernels->arena, "%s_%s", where.device,
                          td_digest_of(out->code.data, out->code.size).hex);
  if (knobs.used.count)
    TD_PUSH(kernels->arena, &kernels->tunables, (td_tunable){*name, workload, group, knobs.used});
  return TD_OK;
}

static td_status compile(td_kernel_cache *kernels, const td_function *function, td_code_form form,
                         td_bytes *out) {
  if (td_streq(kernels->target->kind, "c")) return td_c_compile(kernels->arena, function, out);
  if (!kernels->llvm) TD_TRY(td_llvm_create(kernels->target, &kernels->llvm));
  kernels->compiled++;
  return td_llvm_compile(kernels->llvm, kernels->arena, function, form, out);
}

td_status td_kernel_code(td_kernel_cache *kernels, const td_function *function, td_code_form form,
                         td_bytes *out) {
  if (form != TD_OBJECT) return compile(kernels, function, form, out);
  const td_bytes *known = td_map_get_name(&kernels->objects, function->name);
  if (known) {
    *out = *known;
    return TD_OK;
  }
  td_digest key = td_digest_of_string(function->name);
  if (!td_cache_get(&kernels->cache, kernels->arena, TD_CACHE_KERNELS, key, out)) {
    TD_TRY(compile(kernels, function, form, out));
    td_status_free(td_cache_put(&kernels->cache, TD_CACHE_KERNELS, key, *out));
  }
  td_map_put_name(kernels->arena, &kernels->objects, function->name,
                  td_arena_copy(kernels->arena, out, sizeof *out));
  return TD_OK;
}

void td_kernel_cache_release(td_kernel_cache *kernels) {
  td_llvm_destroy(kernels->llvm);
  kernels->llvm = NULL;
}
