// Object code for loop IR: from this compilation, from the cache, or from LLVM.
#pragma once

#include "compiler/codegen/llvm.h"
#include "compiler/graph/back_end.h"
#include "compiler/schedules/kernel.h"
#include "compiler/tune/records.h"
#include "jit/cache.h"

// A kernel whose algorithm has knobs.
typedef struct {
  const char *function, *workload;
  const td_group *group;
  td_knob_list knobs;
} td_tunable;
typedef TD_LIST(td_tunable) td_tunables;

typedef struct {
  td_arena *arena;
  const td_target *target;
  td_cache cache;
  size_t compiled; // by LLVM, as opposed to found
  td_llvm *llvm;
  const char *salt;
  td_map objects;
  const td_records *records; // if NULL, those in the cache folder are read
  td_tunables tunables;      // every one that has been prepared
} td_kernel_cache;

// What a plan has to know of a kernel.
typedef struct {
  const char *name;
  td_size scratch_bytes, thread_scratch_bytes;
  TD_LIST(td_size) sizes;
} td_kernel_summary;

// The summaries of one program's kernels so far.
typedef struct {
  td_map by_draft, by_name;
} td_kernel_summaries;

typedef struct {
  td_lowered_kernel lowered; // its function is finished and named only if the kernel is new
  const td_kernel_summary *summary;
  bool is_new;
} td_prepared_kernel;

// Lowers a group under the tuning records.
td_status td_prepare_kernel(td_kernel_cache *kernels, td_kernel_summaries *known, td_ir *ir,
                            const td_group *group, bool use_algorithms, td_prepared_kernel *out);
// The same for a group that is offloaded, which its back end compiles.
td_status td_prepare_device_kernel(td_kernel_cache *kernels, td_graph *graph, const td_group *group,
                                   td_device_code *out, const char **name);
// Joins their fingerprint with what else decides their code: the compiler's build and the target.
td_status td_key_of_loops(td_kernel_cache *kernels, td_digest fingerprint, td_digest *out);
// Names the function after its key, so that equal kernels share a symbol.
td_status td_name_kernel(td_kernel_cache *kernels, td_function *function);
// The function must have been named. Only objects are cached.
td_status td_kernel_code(td_kernel_cache *kernels, const td_function *function, td_code_form form,
                         td_bytes *out);
void td_kernel_cache_release(td_kernel_cache *kernels);
