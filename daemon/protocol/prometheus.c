// /metrics, in Prometheus's text format.
#include <inttypes.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/models/choice.h"
#include "daemon/protocol/routes.h"

static void print_header(td_text *out, const char *name, const char *type, const char *help) {
  td_text_printf(out, "# HELP tensord_%s %s\n# TYPE tensord_%s %s\n", name, help, name, type);
}

static void print_single(td_text *out, const char *name, const char *type, const char *help,
                         int64_t value) {
  print_header(out, name, type, help);
  td_text_printf(out, "tensord_%s %" PRId64 "\n", name, value);
}

// Leaves the braces open. A model's name is UTF-8.
static void begin_sample(td_text *out, const char *name, const td_model *model) {
  td_text_printf(out, "tensord_%s{model=\"", name);
  for (const char *at = model->config->name; *at; at++) {
    if (strchr("\\\"\n", *at)) td_text_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
    else td_text_append(out, at, 1);
  }
  td_text_puts(out, "\"");
}

static double is_ready(const td_model *model) { return model->serving && !td_gpu_is_lost(); }
static double has_error(const td_model *model) { return model->error != NULL; }
static double is_last_good(const td_model *model) {
  return model->serving && model->source == TD_FROM_LAST_GOOD;
}
static double has_store_error(const td_model *model) {
  return model->serving && model->store_error;
}
static double hides_change(const td_model *model) { return model->serving && model->hidden_change; }
static double has_warning(const td_model *model) {
  return model->serving && model->serving->warning;
}
static double loads(const td_model *model) { return (double)model->last_number; }
static double in_progress(const td_model *model) { return (double)model->requests; }
static double sequences(const td_model *model) { return (double)model->sequences.count; }
static double memory_bytes(const td_model *model) { return (double)td_model_bytes(model); }
static double evictions(const td_model *model) { return (double)model->metrics.evictions; }
static double specialisations(const td_model *model) {
  return model->serving ? (double)td_version_program_count(model->serving) : 0;
}
static double has_device_error(const td_model *model) {
  const td_variant *latest = model->serving ? td_version_latest(model->serving) : NULL;
  return latest && latest->program->device_error && !td_cpu_has_won(model->serving->model.race) &&
         (!latest->program->stands_in || model->serving->device_failure);
}
static double queue_seconds(const td_model *model) {
  return (double)model->metrics.phase_ns[TD_PHASE_QUEUE] * 1e-9;
}
static double compute_seconds(const td_model *model) {
  return (double)model->metrics.phase_ns[TD_PHASE_INFER] * 1e-9;
}

static const struct {
  const char *name, *type;
  double (*value)(const td_model *);
  const char *help;
} model_metrics[] = {
    {"model_ready", "gauge", is_ready, "Whether the model serves."},
    {"model_error", "gauge", has_error, "Whether the model's last load failed."},
    {"model_last_good", "gauge", is_last_good, "Whether its last good version stands in."},
    {"model_store_error", "gauge", has_store_error,
     "Whether its version could not be kept for a restart."},
    {"model_hidden_change", "gauge", hides_change, "Whether a push hides a changed file."},
    {"model_warning", "gauge", has_warning,
     "Whether its version cannot take the requests of the one before."},
    {"model_device_error", "gauge", has_device_error,
     "Whether it fell back from its device to the CPU."},
    {"model_loads_total", "counter", loads, "Versions that have gone into service."},
    {"model_memory_bytes", "gauge", memory_bytes,
     "Memory that its programs, weights and state hold."},
    {"model_evictions_total", "counter", evictions, "Times that it was unloaded to make room."},
    {"requests_in_progress", "gauge", in_progress, "Requests that wait or run."},
    {"sequences", "gauge", sequences, "Open sequences."},
    {"specialisations", "gauge", specialisations,
     "Programs in memory, the general one among them."},
    {"queue_seconds_total", "counter", queue_seconds, "Time that answered requests have waited."},
    {"compute_seconds_total", "counter", compute_seconds, "Time that answered requests have run."},
};

static void print_request_counts(td_text *out, const td_model *model) {
  for (int i = 0; i < TD_HTTP_STATUSES; i++) {
    if (i && !model->metrics.by_status[i]) continue;
    begin_sample(out, "requests_total", model);
    td_text_printf(out, ",code=\"%d\"} %" PRId64 "\n", TD_FIRST_HTTP_STATUS + i,
                   model->metrics.by_status[i]);
  }
}

static void print_latencies(td_text *out, const td_model *model) {
  const td_model_metrics *metrics = &model->metrics;
  int64_t count = metrics->successes.count + metrics->failures.count;
  for (int i = 0; i < TD_LATENCY_BUCKETS; i++) {
    begin_sample(out, "request_seconds_bucket", model);
    td_text_printf(out, ",le=\"%g\"} %" PRId64 "\n", td_latency_bucket_ends[i],
                   metrics->by_latency[i]);
  }
  begin_sample(out, "request_seconds_bucket", model);
  td_text_printf(out, ",le=\"+Inf\"} %" PRId64 "\n", count);
  begin_sample(out, "request_seconds_sum", model);
  td_text_printf(out, "} %.15g\n", (double)(metrics->successes.ns + metrics->failures.ns) * 1e-9);
  begin_sample(out, "request_seconds_count", model);
  td_text_printf(out, "} %" PRId64 "\n", count);
}

static void print_models(td_text *out, td_model *const *models, size_t count) {
  for (size_t row = 0; row < TD_COUNT(model_metrics); row++) {
    print_header(out, model_metrics[row].name, model_metrics[row].type, model_metrics[row].help);
    for (size_t i = 0; i < count; i++) {
      begin_sample(out, model_metrics[row].name, models[i]);
      td_text_printf(out, "} %.15g\n", model_metrics[row].value(models[i]));
    }
  }
  print_header(out, "requests_total", "counter", "Inference requests, by HTTP status.");
  for (size_t i = 0; i < count; i++) print_request_counts(out, models[i]);
  print_header(out, "request_seconds", "histogram",
               "Time from a complete inference request to its reply.");
  for (size_t i = 0; i < count; i++) print_latencies(out, models[i]);
}

// Those that alerts watch are there from the start, since a rate cannot see the first sample of a
// series.
static void print_refusals(td_text *out, const td_refusals *refusals) {
  print_header(out, "refusals_total", "counter",
               "Requests to any route that got an error, by HTTP status.");
  for (int i = 0; i < TD_HTTP_STATUSES; i++) {
    int status = TD_FIRST_HTTP_STATUS + i;
    if (refusals->by_status[i] || status == 401 || status == 500 || status == 503)
      td_text_printf(out, "tensord_refusals_total{code=\"%d\"} %" PRId64 "\n", status,
                     refusals->by_status[i]);
  }
}

void td_serve_metrics(const td_call *call) {
  const td_daemon *daemon = call->daemon;
  td_text text = {0};
  print_single(&text, "ready", "gauge", "What /v2/health/ready answers.",
               td_daemon_is_ready(daemon));
  print_single(&text, "uptime_seconds", "gauge", "Time since the daemon started.",
               (int64_t)td_seconds_since(daemon->started_ns));
  print_single(&text, "log_lines_dropped_total", "counter", "Lines that the log did not take.",
               td_log_dropped());
  print_single(&text, "gpu_faults", "gauge", "Faults of a GPU that led up to this start.",
               daemon->gpus.recent_faults);
  print_refusals(&text, &daemon->refusals);
  print_single(&text, "kernels_compiled_total", "counter",
               "Kernels compiled since the start, cache hits not counted.",
               (int64_t)daemon->engine.jit.kernels_compiled);
  print_single(&text, "config_error", "gauge", "Whether the last reload refused the config.",
               daemon->config_error != NULL);
  td_words fixed = td_settings_needing_restart(
      &call->request->arena, &daemon->first_settings->config, &daemon->settings->config);
  print_single(&text, "needs_restart", "gauge",
               "Whether a setting has changed that is read only at the start.", fixed.count > 0);
  print_single(&text, "compile_waits_total", "counter", "Requests that waited for the compiler.",
               (int64_t)daemon->engine.compile_waits);
  print_single(&text, "connections", "gauge", "Open connections.", daemon->http.connection_count);
  print_single(&text, "buffered_bytes", "gauge", "Memory that bodies and outputs hold.",
               daemon->http.intake.buffered_bytes);
  print_single(&text, "memory_bytes", "gauge", "Memory that counts against limits.max_memory.",
               (int64_t)td_budget_used());
  print_models(&text, daemon->registry.models, daemon->registry.count);
  td_reply_text(call->request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}
