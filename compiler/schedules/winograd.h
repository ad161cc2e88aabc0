// Winograd's F(m x m, 3 x 3) for channels-last convolutions of stride 1. Each patch of the input is
// transformed into (m + 2)^2 points, each point is one matrix product over the channels, and the
// products are transformed back into m x m outputs. That takes 2.25 (m = 2) or 4 (m = 4) times
// fewer multiplications, on weights 1.8 or 4 times as large. In float32 the relative error stays
// below 1e-5, and in integers there is none.
#pragma once

#include "compiler/schedules/layer.h"

enum { TD_WINOGRAD_TAPS = 3, TD_MAX_WINOGRAD_POINTS = 6 };

typedef float td_winograd_matrix[TD_MAX_WINOGRAD_POINTS][TD_MAX_WINOGRAD_POINTS];

typedef struct {
  int outputs, points;
  const td_winograd_matrix *input, *output;
  float weight[TD_MAX_WINOGRAD_POINTS][TD_WINOGRAD_TAPS];
  int cost; // of taking a vector through a transform as a point, in a CPU's multiply-adds
  // For bytes: how many times too large the results are, and a transformed weight at most.
  uint32_t scale, weight_gain;
} td_winograd;

// From the smallest. Both lists end with an empty row.
extern const td_winograd td_real_winograds[], td_byte_winograds[];

// By its window, groups and weights.
bool td_suits_winograd(const td_conv *conv);
// Whether a transform for bytes has room for all that a quantised layer can give.
bool td_is_exact_winograd(const td_layer *layer, const td_winograd *transform);
// Along the batch, the height and the width.
td_dims td_count_patches(const td_conv *conv, const td_winograd *transform);
// [point, tap]
td_te *td_winograd_weight_factors(td_ir *ir, const td_winograd *transform);
// [row, column, patch, channel], like the stages after it.
td_te *td_cut_patches(const td_layer *layer, const td_winograd *transform, td_dtype type);
// The same tensor with one axis multiplied by a matrix.
td_te *td_transform_patches(const char *name, const td_winograd_matrix *factors, int rows,
                            const td_te *from, int axis, td_dtype type);
// The convolution's result, from products whose first axis has been transformed back.
td_te *td_assemble_patches(const td_layer *layer, const td_winograd *transform, const td_te *half);
