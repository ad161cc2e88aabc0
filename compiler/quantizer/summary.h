// The report that quantising ends with.
#pragma once

#include "compiler/quantizer/losses.h"

typedef struct {
  const char *path, *params_path;
  const td_int8_plan *plan;
  const td_samples *samples;
  td_losses losses;
} td_summary;

void td_print_summary(const td_summary *summary, td_text *out);
// This has every layer.
cJSON *td_summary_to_json(const td_summary *summary);
