#include "compiler/quantizer/losses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/quantizer/convert.h"

typedef struct {
  double difference, size;
} tally;

typedef struct {
  td_probe reference, tried;
  size_t input_count, output_count, layer_count;
  tally *whole, *by_layer; // for each output, and the second for each layer
} judge;

static void compare(const td_tensor *got, const td_tensor *want, tally *total) {
  for (int64_t i = 0, count = td_shape_elements(&want->shape); i < count; i++) {
    td_scalar x = td_load_scalar(got->type, got->data, i),
              y = td_load_scalar(want->type, want->data, i);
    if (!td_is_float(want->type)) {
      total->difference += x.integer != y.integer;
      total->size++;
    } else if (isfinite(y.real)) { // an infinity may be a mask
      total->difference += isfinite(x.real) ? (x.real - y.real) * (x.real - y.real) : INFINITY;
      total->size += y.real * y.real;
    }
  }
}

static td_status try_out(const judge *self, const td_tensor *inputs, const td_tensor *want,
                         tally *totals) {
  td_arena scratch = {0};
  td_tensor *got;
  td_status status = td_probe_run(&self->tried, &scratch, inputs, &got);
  for (size_t i = 0; i < self->output_count && !status; i++) compare(&got[i], &want[i], &totals[i]);
  td_arena_release(&scratch);
  return status;
}

static td_status judge_whole(void *context, td_arena *scratch, const td_tensor *inputs) {
  const judge *self = context;
  td_tensor *want;
  TD_TRY(td_probe_run(&self->reference, scratch, inputs, &want));
  return try_out(self, inputs, want, self->whole);
}

static td_status judge_layers(void *context, td_arena *scratch, const td_tensor *inputs) {
  const judge *self = context;
  td_tensor *want, *all = TD_NEW_ARRAY(scratch, td_tensor, self->input_count + 1);
  td_tensor *chosen = &all[self->input_count];
  memcpy(all, inputs, self->input_count * sizeof *all);
  *chosen = (td_tensor){TD_CHOSEN_LAYER, TD_I32};
  TD_TRY(td_arena_alloc_data(scratch, sizeof(int32_t), &chosen->data));
  TD_TRY(td_probe_run(&self->reference, scratch, inputs, &want));
  for (size_t i = 0; i < self->layer_count; i++) {
    *(int32_t *)chosen->data = (int32_t)i;
    TD_TRY(try_out(self, all, want, self->by_layer + i * self->output_count));
  }
  return TD_OK;
}

static td_loss loss_of(const td_tensor *output, const tally *total) {
  double ratio = total->difference ? total->difference / total->size : 0;
  return td_is_float(output->type) ? (td_loss){output->name, sqrt(ratio)}
                                   : (td_loss){output->name, ratio, true};
}

static int by_falling_error(const void *first, const void *second) {
  const td_loss *a = first, *b = second;
  return a->error != b->error ? (a->error < b->error) - (a->error > b->error)
                              : strcmp(a->name, b->name);
}

static void sum_up(const judge *self, const td_int8_plan *plan, td_losses *out) {
  td_arena *arena = plan->graph->arena;
  const td_tensor *outputs = self->reference.program->outputs.items;
  for (size_t j = 0; j < self->output_count; j++) {
    td_loss loss = loss_of(&outputs[j], &self->whole[j]);
    loss.name = td_arena_strdup(arena, loss.name);
    TD_PUSH(arena, &out->outputs, loss);
  }
  for (size_t i = 0; i < self->layer_count; i++) {
    double worst = 0;
    for (size_t j = 0; j < self->output_count; j++)
      worst = fmax(worst, loss_of(&outputs[j], &self->by_layer[i * self->output_count + j]).error);
    TD_PUSH(arena, &out->layers, (td_loss){plan->layers.items[i]->name, worst});
  }
  qsort(out->layers.items, out->layers.count, sizeof(td_loss), by_falling_error);
}

static td_status measure(judge *self, const td_int8_plan *plan, td_graph *int8,
                         const td_samples *samples) {
  td_host *host = self->reference.host;
  td_arena *arena = plan->graph->arena;
  self->output_count = self->reference.program->outputs.count;
  self->whole = TD_NEW_ARRAY(arena, tally, self->output_count);
  self->by_layer = TD_NEW_ARRAY(arena, tally, self->output_count * self->layer_count);
  TD_TRY(td_probe_open(host, int8, &self->tried));
  TD_TRY(td_visit_samples(samples, "Judging the result", SIZE_MAX, judge_whole, self));
  td_probe_release(&self->tried);
  td_graph switched = td_graph_with_one_int8_layer(plan);
  TD_TRY(td_probe_open(host, &switched, &self->tried));
  return td_visit_samples(samples, "Judging each layer", TD_SAMPLES_FOR_LAYERS, judge_layers, self);
}

td_status td_measure_losses(const td_int8_plan *plan, const td_graph *reference, td_graph *int8,
                            td_host *host, const td_samples *samples, td_losses *out) {
  *out = (td_losses){0};
  judge self = {.input_count = reference->inputs.count, .layer_count = plan->layers.count};
  td_graph own = *reference;
  td_status status = td_probe_open(host, &own, &self.reference);
  if (!status) status = measure(&self, plan, int8, samples);
  if (!status) sum_up(&self, plan, out);
  td_probe_release(&self.tried);
  td_probe_release(&self.reference);
  return status;
}
