#include "compiler/quantizer/ranges.h"

#include <math.h>

enum { STEPS = UINT8_MAX, CANDIDATES = 128, ROUNDS = 2 };
static const double room = 1.25, narrowest_range = 1e-12;

bool td_widen_histogram(td_histogram *self, const td_tensor *values) {
  const float *x = values->data;
  float low = self->low, high = self->high;
  for (int64_t i = 0, count = td_shape_elements(&values->shape); i < count; i++) {
    if (!isfinite(x[i])) return false;
    low = x[i] < low ? x[i] : low;
    high = x[i] > high ? x[i] : high;
  }
  self->low = low;
  self->high = high;
  return true;
}

static double bin_width(const td_histogram *self) {
  return fmax((double)self->high - self->low, narrowest_range) / TD_HISTOGRAM_BINS;
}

void td_fill_histogram(td_histogram *self, const td_tensor *values) {
  const float *x = values->data;
  double density = 1 / bin_width(self), last = TD_HISTOGRAM_BINS - 1;
  for (int64_t i = 0, count = td_shape_elements(&values->shape); i < count; i++) {
    double bin = ((double)x[i] - self->low) * density;
    self->counts[(int)(bin > 0 ? bin < last ? bin : last : 0)] += x[i] != 0;
  }
}

static td_quantization coding_between(double low, double high) {
  double scale = fmax(high - low, narrowest_range) / STEPS;
  return (td_quantization){scale, INT8_MIN + llround(-low / scale)};
}

// Rounding is taken at its average: the bins are too coarse to tell where in a step a value lies.
static double squared_error(const td_histogram *self, td_quantization coding) {
  double low = coding.scale * (double)(INT8_MIN - coding.zero_point), width = bin_width(self);
  double high = low + coding.scale * STEPS, rounding = coding.scale * coding.scale / 12, total = 0;
  for (int bin = 0; bin < TD_HISTOGRAM_BINS; bin++) {
    double x = self->low + (bin + 0.5) * width;
    double clipped = x < low ? low - x : x > high ? x - high : 0;
    total +=
        (double)self->counts[bin] * (clipped * clipped + (x * x < rounding ? x * x : rounding));
  }
  return total;
}

// Moves one end at a time.
td_quantization td_best_coding(const td_histogram *self) {
  const double widest[2] = {self->low, self->high};
  double best[2] = {self->low, self->high};
  double least = squared_error(self, coding_between(best[0], best[1]));
  for (int turn = 0; turn < 2 * ROUNDS; turn++)
    for (int i = CANDIDATES, end = turn % 2; i > 0 && widest[end]; i--) {
      double ends[2] = {best[0], best[1]};
      ends[end] = widest[end] * i / CANDIDATES;
      double error = squared_error(self, coding_between(ends[0], ends[1]));
      if (error < least) least = error, best[end] = ends[end];
    }
  return coding_between(best[0], best[1]);
}

td_quantization td_roomy_coding(const td_histogram *self) {
  return coding_between(room * self->low, room * self->high);
}
