// The sliding window of a convolution or a pool.
#pragma once

#include "compiler/frontends/onnx/node.h"
#include "compiler/ops/window.h"

typedef enum {
  TD_ONNX_EXPLICIT,
  TD_ONNX_VALID,
  TD_ONNX_SAME_UPPER,
  TD_ONNX_SAME_LOWER
} td_onnx_padding;

typedef struct {
  int rank;
  int64_t sizes[TD_MAX_WINDOW_RANK], strides[TD_MAX_WINDOW_RANK], dilations[TD_MAX_WINDOW_RANK];
  td_size pads[2 * TD_MAX_WINDOW_RANK];
  td_onnx_padding rule;
} td_onnx_window;

// False if the attribute is absent.
bool td_onnx_window_items(const td_onnx_call *call, const char *name, int count, int64_t least,
                          int64_t *out);
// The spatial axes of `image` follow two others. `kernel` has the window's sizes from
// axis `first` on, or is NULL for kernel_shape.
bool td_onnx_window_attributes(const td_onnx_call *call, const td_dims *image,
                               const td_dims *kernel, int first, td_onnx_window *out);
void td_onnx_share_padding(td_onnx_window *self, int axis, td_size total);
// What so many windows cover.
td_size td_onnx_window_span(const td_onnx_window *self, int axis, td_size windows);
// How far the first window can move in the padded input.
td_size td_onnx_window_slack(const td_onnx_window *self, int axis, td_size input);
// Over input 0. `kernel` gives the sizes, unless it is NULL.
bool td_onnx_read_window(const td_onnx_call *call, td_value kernel, td_onnx_window *out);
td_value td_onnx_apply_windowed(td_graph *graph, const char *op, const td_onnx_window *shape,
                                td_values inputs, td_attrs more);
// How many windows fit. With ceil_mode a last one may overhang, if it starts before the padding.
// ONNX Runtime also lets a first one overhang, by less than a stride.
td_size td_onnx_window_count(const td_onnx_window *self, int axis, td_size input, bool ceil_mode);
// [windows, taps]: where each tap of each window falls along one axis of the input.
td_value td_onnx_tap_positions(td_graph *graph, const td_onnx_window *shape, int axis,
                               td_size windows);
