#include "compiler/quantizer/probe.h"

#include "compiler/driver/assemble.h"
#include "graph-runtime/run.h"
#include "jit/bundle_program.h"

td_status td_probe_open(td_host *host, td_graph *graph, td_probe *out) {
  *out = (td_probe){host};
  TD_TRY(td_graph_take_error(graph));
  td_arena scratch = {0};
  td_graph own = td_graph_copy(graph);
  own.arena = &scratch;
  td_pass_options passes = {TD_MAX_OPT_LEVEL, &host->target};
  td_bundle bundle;
  td_status status = td_run_passes(&own, &passes);
  if (!status) status = td_assemble_with(&own, &passes, &host->kernels, &bundle);
  if (!status) status = td_program_load_copy(&bundle, &(td_program_options){0}, &out->program);
  td_arena_release(&scratch);
  return status;
}

td_status td_probe_run(const td_probe *self, td_arena *arena, const td_tensor *inputs,
                       td_tensor **results) {
  td_run run = {self->program, .arena = arena, .inputs = inputs};
  TD_TRY(td_host_pool(self->host, &run.pool));
  td_status status = td_run_whole(&run);
  td_thread_pool_rest(run.pool);
  *results = run.outputs;
  return status;
}

void td_probe_release(td_probe *self) {
  td_program_free(self->program);
  self->program = NULL;
}
