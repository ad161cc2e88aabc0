// Neighbouring pixels are alike, so what rounding takes from one weight of a convolution's window
// can be made up for by the others.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/ops/window.h"

typedef struct {
  td_window window; // of rank 0, and so one tap, for a dense layer or a very large window
  int64_t count, weight_strides[TD_MAX_WINDOW_RANK];
  double *products; // [count][count], lower half: of the inputs under two taps, summed
} td_taps;

td_taps td_taps_of(td_arena *arena, td_ir *ir, td_value product);
void td_observe_taps(td_taps *taps, const td_tensor *input);
// After the last sample, and before the first rounding.
void td_settle_taps(td_taps *taps);

// Whether a window starts at this position of the weights.
bool td_is_first_tap(const td_taps *taps, int64_t position);
// Rounds the window of float32 that starts at `weights`, to leave little error in its sum.
void td_round_window(const td_taps *taps, const void *weights, double scale, int8_t *out);

static inline int8_t td_nearest_byte(float x) {
  x = x < -INT8_MAX ? -INT8_MAX : x > INT8_MAX ? INT8_MAX : x;
  return (int8_t)(x + (x < 0 ? -0.5f : 0.5f));
}
