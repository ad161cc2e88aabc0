// How far the int8 model is from the float one on the samples, and which layers that is due to.
#pragma once

#include "compiler/quantizer/plan.h"
#include "compiler/quantizer/samples.h"

// Each layer takes a run of the whole model, so these are judged on few samples.
enum { TD_SAMPLES_FOR_LAYERS = 4 };

// For reals, the L2 norm of the difference relative to that of the float model's values. For
// integers, the share of the elements that differ.
typedef struct {
  const char *name;
  double error;
  bool is_share;
} td_loss;
typedef TD_LIST(td_loss) td_loss_list;

typedef struct {
  td_loss_list outputs;
  td_loss_list layers; // the worst output's with only that layer in int8, largest first
} td_losses;

td_status td_measure_losses(const td_int8_plan *plan, const td_graph *reference, td_graph *int8,
                            td_host *host, const td_samples *samples, td_losses *out);
