// The window of a convolution or a pool, over two or three spatial axes.
#pragma once

#include "compiler/frontends/tflite/node.h"
#include "compiler/ops/window.h"

typedef struct {
  int rank;
  int64_t strides[TD_MAX_WINDOW_RANK], dilation[TD_MAX_WINDOW_RANK];
  int64_t reaches[TD_MAX_WINDOW_RANK];     // from the first tap to the last
  td_size padding[2 * TD_MAX_WINDOW_RANK]; // before each axis, and then after each
} td_tflite_window;

// `image` has its channels last, and `sizes` an item for each of its spatial axes.
td_tflite_window td_tflite_read_window(const td_tflite_call *call, const td_dims *image,
                                       const int64_t *sizes);
td_attrs td_tflite_window_attrs(const td_tflite_call *call, const td_tflite_window *window,
                                td_attrs more);
