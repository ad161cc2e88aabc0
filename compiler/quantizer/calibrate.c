#include "compiler/quantizer/calibrate.h"

#include <string.h>

#include "base/log.h"
#include "compiler/quantizer/convert.h"
#include "compiler/quantizer/progress.h"
#include "compiler/quantizer/vta.h"
#include "compiler/quantizer/weights.h"

typedef struct {
  td_int8_plan *plan;
  td_probe probe;
  td_map positions; // of values among the probe's results, plus 1
  td_tensor *means; // of each layer's input
  size_t seen;
} observer;

static void expose(observer *self, td_graph *graph, td_value x) {
  if (td_map_get(&self->positions, x)) return;
  size_t position = self->positions.count;
  td_add_output(graph, td_arena_printf(graph->arena, "tensorc: activation %zu", position), x);
  td_map_put(graph->arena, &self->positions, x, (void *)(position + 1));
}

static const td_tensor *result_for(const observer *self, const td_tensor *results, td_value x) {
  return &results[(size_t)td_map_get(&self->positions, x) - 1];
}

static td_status open_observer(observer *self, td_arena *arena, td_host *host) {
  const td_int8_plan *plan = self->plan;
  td_graph graph = td_graph_copy(plan->graph);
  graph.outputs.count = 0;
  for (size_t i = 0; i < plan->sites.count; i++)
    expose(self, &graph, plan->sites.items[i]->observed);
  self->means = TD_NEW_ARRAY(arena, td_tensor, plan->layers.count);
  for (size_t i = 0; i < plan->layers.count; i++) {
    td_value input = td_layer_input(plan->layers.items[i]);
    td_tensor *mean = &self->means[i];
    expose(self, &graph, input);
    *mean = td_tensor_of(input);
    TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(mean), &mean->data));
    memset(mean->data, 0, td_tensor_bytes(mean));
  }
  return td_probe_open(host, &graph, &self->probe);
}

static const char *name_of(const td_site *site) {
  return site->observed->name ? site->observed->name : site->observed->op->name;
}

static td_status find_extremes(void *context, td_arena *scratch, const td_tensor *inputs) {
  observer *self = context;
  td_tensor *results;
  TD_TRY(td_probe_run(&self->probe, scratch, inputs, &results));
  for (size_t i = self->plan->sites.count; i-- > 0;) {
    td_site *site = self->plan->sites.items[i];
    if (!td_widen_histogram(&site->values, result_for(self, results, site->observed)))
      return td_fail(TD_INVALID, "the model makes values of it that are not finite, at \"%s\"",
                     name_of(site));
  }
  return TD_OK;
}

static td_status count_values(void *context, td_arena *scratch, const td_tensor *inputs) {
  observer *self = context;
  const td_int8_plan *plan = self->plan;
  td_tensor *results;
  TD_TRY(td_probe_run(&self->probe, scratch, inputs, &results));
  for (size_t i = 0; i < plan->sites.count; i++) {
    td_site *site = plan->sites.items[i];
    td_fill_histogram(&site->values, result_for(self, results, site->observed));
  }
  float share = 1 / (float)++self->seen;
  for (size_t i = 0; i < plan->layers.count; i++) {
    const td_tensor *input = result_for(self, results, td_layer_input(plan->layers.items[i]));
    td_observe_taps(&plan->layers.items[i]->taps, input);
    const float *x = input->data;
    float *mean = self->means[i].data;
    for (int64_t j = 0, count = td_shape_elements(&self->means[i].shape); j < count; j++)
      mean[j] += (x[j] - mean[j]) * share;
  }
  return TD_OK;
}

// The error on the samples cannot show this.
static void warn_of_zeros(const td_int8_plan *plan) {
  for (size_t i = plan->sites.count; i-- > 0;) {
    const td_site *site = plan->sites.items[i];
    if (site->values.low || site->values.high) continue;
    td_hide_progress();
    td_log(TD_LOG_WARNING,
           "the samples give only zeros at \"%s\", so int8 will keep nothing else there",
           name_of(site));
    return;
  }
}

static td_status choose_scales(td_int8_plan *plan) {
  warn_of_zeros(plan);
  for (size_t i = 0; i < plan->sites.count; i++) {
    td_site *site = plan->sites.items[i];
    // Of results, the rare large ones are the answer.
    site->coding = (site->is_final ? td_roomy_coding : td_best_coding)(&site->values);
  }
  if (plan->is_for_vta) td_cheapen_additions(plan);
  for (size_t i = 0; i < plan->layers.count; i++) {
    td_show_progress("Rounding weights", i, plan->layers.count);
    TD_TRY(td_round_weights(plan, plan->layers.items[i]));
  }
  return TD_OK;
}

// A layer is linear, so what its rounded weights lose on average is what they lose of the average.
static td_status correct_biases(observer *self, td_arena *scratch, td_host *host) {
  const td_int8_plan *plan = self->plan;
  td_graph graph = td_graph_of_lost_averages(plan);
  td_tensor *lost;
  td_probe_release(&self->probe);
  TD_TRY(td_probe_open(host, &graph, &self->probe));
  TD_TRY(td_probe_run(&self->probe, scratch, self->means, &lost));
  for (size_t i = 0; i < plan->layers.count; i++)
    for (int64_t c = 0; c < td_layer_channels(plan->layers.items[i]); c++)
      plan->layers.items[i]->bias[c] += ((const float *)lost[i].data)[c];
  return TD_OK;
}

td_status td_calibrate(td_int8_plan *plan, td_host *host, const td_samples *samples) {
  observer self = {plan};
  td_arena scratch = {0};
  td_status status = open_observer(&self, &scratch, host);
  if (!status) status = td_visit_samples(samples, "Finding ranges", SIZE_MAX, find_extremes, &self);
  if (!status) status = td_visit_samples(samples, "Calibrating", SIZE_MAX, count_values, &self);
  if (!status) status = choose_scales(plan);
  if (!status) status = correct_biases(&self, &scratch, host);
  td_probe_release(&self.probe);
  td_arena_release(&scratch);
  return status;
}
