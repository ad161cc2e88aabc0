#include "daemon/metrics.h"

#include "base/clock.h"

const double td_latency_bucket_ends[TD_LATENCY_BUCKETS] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5};

void td_count_request(td_model_metrics *metrics, int http_status, int64_t received_ns) {
  metrics->last_ns = td_now_ns();
  int64_t ns = received_ns ? metrics->last_ns - received_ns : 0;
  td_tally *tally = http_status == 200 ? &metrics->successes : &metrics->failures;
  tally->count++;
  tally->ns += ns;
  metrics->by_status[http_status - TD_FIRST_HTTP_STATUS]++;
  for (int i = 0; i < TD_LATENCY_BUCKETS; i++)
    metrics->by_latency[i] += (double)ns * 1e-9 <= td_latency_bucket_ends[i];
}

void td_count_run(td_model_metrics *metrics, const int64_t phase_ns[TD_PHASES], int64_t batch) {
  for (int i = 0; i < TD_PHASES; i++) metrics->phase_ns[i] += phase_ns[i];
  metrics->runs++;
  metrics->batch_items += batch;
}
