// The scale and zero point of an activation, from a summary of its values that has a fixed size.
#pragma once

#include "compiler/frontends/frontend.h"

enum { TD_HISTOGRAM_BINS = 2048 };

// Zeros are not counted, since every coding has them exactly.
typedef struct {
  float low, high; // 0 lies between them
  int64_t counts[TD_HISTOGRAM_BINS];
} td_histogram;

// All values pass through the first of these, and then through the second. False if one is not
// finite.
bool td_widen_histogram(td_histogram *histogram, const td_tensor *values);
void td_fill_histogram(td_histogram *histogram, const td_tensor *values);

// For int8, with the least squared error of rounding and clipping together.
td_quantization td_best_coding(const td_histogram *histogram);
// One that clips nothing, and has room for values somewhat beyond those that were seen.
td_quantization td_roomy_coding(const td_histogram *histogram);
