#include "graph-runtime/profile.h"

#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/median.h"
#include "devices/cpu/peak.h"
#include "graph-runtime/layout.h"

enum { MIN_RUNS = 3, MAX_RUNS = 101 };
static const double enough_seconds = 0.5;

// What a profile says of a step. One in a loop has the sums of all its rounds.
typedef struct {
  cJSON *json;
  int64_t flops;
} record;

static void describe_step(const td_run *run, const td_step *step, record *out) {
  int64_t flops = step->node->flops_formula ? run->layout->values[step->node->flops_formula]
                                            : step->node->flops;
  out->flops = td_wrapping_add(out->flops, td_max64(flops, 0));
  const td_driver *driver = run->program->parts[step->part].device->driver;
  cJSON_Delete(out->json);
  out->json = cJSON_CreateObject();
  td_json_add_string(out->json, "name", step->node->name);
  td_json_add_string(out->json, "function", step->node->function);
  td_json_add_string(out->json, "device", step->node->device ? step->node->device : TD_CPU);
  td_json_add_int(out->json, "flops", out->flops);
  if (step->kind == TD_STEP_DEVICE_KERNEL && driver->report)
    driver->report(run->workspaces[step->part]->queue, out->json);
}

// A clock that stands still while others have their turns.
static int64_t own_ns(const td_run *run) {
  return td_now_ns() - (run->turn ? run->turn->waited_ns : 0);
}

// Fills in a record for each kernel that runs, unless `records` is NULL.
static td_status time_steps(td_run *run, double *ns, record *records) {
  memset(ns, 0, run->program->steps.count * sizeof *ns);
  TD_TRY(td_run_begin(run));
  while (td_run_has_steps(run)) {
    size_t index = run->position;
    int64_t start = own_ns(run);
    TD_TRY(td_run_step(run));
    TD_TRY(td_run_wait(run));
    ns[index] += (double)(own_ns(run) - start);
    if (records && !td_is_control_step(run->last) &&
        !(run->layout && td_layout_skips(run, run->last)))
      describe_step(run, run->last, &records[index]);
  }
  return td_run_deliver(run);
}

static td_status run_timed(td_run *run, double *ns, record *records) {
  td_status status = time_steps(run, ns, records);
  td_run_end(run);
  return status;
}

td_status td_run_timed(td_run *run, double *ns) { return run_timed(run, ns, NULL); }

// `ns` holds a row of `count` times for each run.
static cJSON *list_kernels(const record *records, const double *ns, size_t count, size_t runs) {
  cJSON *kernels = cJSON_CreateArray();
  for (size_t i = 0; i < count; i++) {
    if (!records[i].json) continue;
    double own[MAX_RUNS];
    for (size_t run = 0; run < runs; run++) own[run] = ns[run * count + i];
    td_json_add_int(records[i].json, "ns", (int64_t)td_median(own, runs));
    cJSON_AddItemToArray(kernels, records[i].json);
  }
  return kernels;
}

td_status td_profile(td_run *run, cJSON **out) {
  td_arena arena = {0};
  size_t count = run->program->steps.count, runs = 0;
  double *ns = TD_NEW_ARRAY(&arena, double, MAX_RUNS *count);
  record *records = TD_NEW_ARRAY(&arena, record, count);
  td_status status = TD_OK;
  for (int64_t start = td_now_ns();
       !status && runs < MAX_RUNS && (runs < MIN_RUNS || td_seconds_since(start) < enough_seconds);
       runs++)
    status = run_timed(run, ns + runs * count, runs == MIN_RUNS - 1 ? records : NULL);
  if (!status) status = td_turn_take(run->turn, &run->program->parts[TD_HOST].device->lane);
  if (status) {
    for (size_t i = 0; i < count; i++) cJSON_Delete(records[i].json);
  } else {
    *out = cJSON_CreateObject();
    td_json_add_int(*out, "runs", (int64_t)runs);
    cJSON_AddNumberToObject(*out, "peak_gflops", td_measure_peak_gflops(run->pool));
    cJSON_AddItemToObject(*out, "kernels", list_kernels(records, ns, count, runs));
  }
  td_arena_release(&arena);
  return status;
}
