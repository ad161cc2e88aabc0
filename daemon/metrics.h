// What is counted for each model, across its versions.
#pragma once

#include <stdint.h>

enum { TD_LATENCY_BUCKETS = 14, TD_FIRST_HTTP_STATUS = 200, TD_HTTP_STATUSES = 400 };
extern const double td_latency_bucket_ends[TD_LATENCY_BUCKETS];

// What a request that runs spends its time on.
typedef enum {
  TD_PHASE_QUEUE,
  TD_PHASE_INPUT,
  TD_PHASE_INFER,
  TD_PHASE_OUTPUT,
  TD_PHASES
} td_phase;

typedef struct {
  int64_t count, ns;
} td_tally;

typedef struct {
  int64_t by_status[TD_HTTP_STATUSES];
  int64_t by_latency[TD_LATENCY_BUCKETS]; // each includes those before it
  td_tally successes, failures;
  // Of the successes.
  int64_t phase_ns[TD_PHASES];
  int64_t runs, batch_items;
  int64_t last_ns;
  int64_t evictions;
} td_model_metrics;

void td_count_request(td_model_metrics *metrics, int http_status, int64_t received_ns);
void td_count_run(td_model_metrics *metrics, const int64_t phase_ns[TD_PHASES], int64_t batch);
