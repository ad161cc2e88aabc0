#include "graph-runtime/profile.h"

#include "base/clock.h"
#include "base/median.h"
#include "devices/cpu/peak.h"

enum { MIN_RUNS = 3, MAX_RUNS = 101 };
static const double enough_seconds = 0.5;

static void describe_step(const td_run *run, const td_step *step, cJSON *record) {
  const td_driver *driver = run->program->parts[step->part].device->driver;
  td_json_add_string(record, "name", step->node->name);
  td_json_add_string(record, "function", step->node->function);
  td_json_add_string(record, "device", step->node->device ? step->node->device : TD_CPU);
  td_json_add_int(record, "flops", step->node->flops);
  if (step->kind == TD_STEP_DEVICE_KERNEL && driver->report)
    driver->report(run->workspaces[step->part]->queue, record);
}

// A clock that stands still while others have their turns.
static int64_t own_ns(const td_run *run) {
  return td_now_ns() - (run->turn ? run->turn->waited_ns : 0);
}

// Appends a record of each step to `kernels`, unless that is NULL.
static td_status time_steps(td_run *run, double *ns, cJSON *kernels) {
  TD_TRY(td_run_begin(run));
  while (td_run_has_steps(run)) {
    size_t index = run->position;
    int64_t start = own_ns(run);
    TD_TRY(td_run_step(run));
    TD_TRY(td_run_wait(run));
    ns[index] = (double)(own_ns(run) - start);
    if (kernels)
      describe_step(run, &run->program->steps.items[index], td_json_append_object(kernels));
  }
  return td_run_deliver(run);
}

static td_status run_timed(td_run *run, double *ns, cJSON *kernels) {
  td_status status = time_steps(run, ns, kernels);
  td_run_end(run);
  return status;
}

td_status td_run_timed(td_run *run, double *ns) { return run_timed(run, ns, NULL); }

// `ns` holds a row of `count` times for each run.
static void add_medians(cJSON *kernels, const double *ns, size_t count, size_t runs) {
  for (cJSON *kernel = kernels->child; kernel; kernel = kernel->next, ns++) {
    double own[MAX_RUNS];
    for (size_t run = 0; run < runs; run++) own[run] = ns[run * count];
    td_json_add_int(kernel, "ns", (int64_t)td_median(own, runs));
  }
}

td_status td_profile(td_run *run, cJSON **out) {
  td_arena arena = {0};
  size_t count = run->program->steps.count, runs = 0;
  double *ns = TD_NEW_ARRAY(&arena, double, MAX_RUNS *count);
  cJSON *kernels = cJSON_CreateArray();
  td_status status = TD_OK;
  for (int64_t start = td_now_ns();
       !status && runs < MAX_RUNS && (runs < MIN_RUNS || td_seconds_since(start) < enough_seconds);
       runs++)
    status = run_timed(run, ns + runs * count, runs == MIN_RUNS - 1 ? kernels : NULL);
  if (!status) status = td_turn_take(run->turn, &run->program->parts[TD_HOST].device->lane);
  if (status) {
    cJSON_Delete(kernels);
  } else {
    add_medians(kernels, ns, count, runs);
    *out = cJSON_CreateObject();
    td_json_add_int(*out, "runs", (int64_t)runs);
    cJSON_AddNumberToObject(*out, "peak_gflops", td_measure_peak_gflops(run->pool));
    cJSON_AddItemToObject(*out, "kernels", kernels);
  }
  td_arena_release(&arena);
  return status;
}
