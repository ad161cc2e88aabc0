// A graph compiled under some tuning records and loaded here, to be run on made-up inputs.
#pragma once

#include "compiler/driver/kernel_cache.h"
#include "compiler/graph/passes/pipeline.h"
#include "graph-runtime/bundle.h"
#include "graph-runtime/run.h"

enum { TD_TRIAL_SEED = 1 }; // for runs whose random operators must agree

typedef struct {
  td_kernel_cache *kernels;
  const td_pass_options *passes;
  td_thread_pool *pool;
} td_bench;

typedef struct {
  td_arena arena;
  td_program *program;
  td_run run;
  td_tunables tunables;
} td_trial;

// The inputs are the same every time. The trial must not move, and must be released even if this
// fails.
td_status td_trial_open(const td_bench *bench, const td_graph *graph, const td_records *records,
                        td_trial *out);
// Into a zeroed trial. A general program gets no inputs.
td_status td_trial_load(const td_bench *bench, const td_bundle *bundle, td_trial *out);
// Of these types and shapes.
td_status td_trial_make_inputs(td_trial *trial, const td_tensors *described);
void td_trial_release(td_trial *trial);

// The group as a graph of its own.
td_graph td_isolate_group(td_arena *arena, const td_graph *graph, const td_group *group);
// The right result of such a graph. Evaluating all of it would take minutes, so the evaluator gives
// a sample of the elements, and the untuned kernel, which must agree there, the others.
td_status td_reference_result(const td_bench *bench, td_graph *isolated, td_tensor *out);
// Fails unless they differ only as sums in another order may.
td_status td_check_result(const td_tensor *got, const td_tensor *want);
