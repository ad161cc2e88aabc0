// The sliding window that convolutions and pools share, in one to three dimensions and any layout.
#pragma once

#include "compiler/ops/op.h"

enum { TD_MAX_WINDOW_RANK = 3 };

// Where each axis stands in a layout such as "NHWC" or "OIHW".
typedef struct {
  int outer;   // N, or a kernel's O
  int channel; // C, or a kernel's I
  int spatial[TD_MAX_WINDOW_RANK];
} td_layout;

typedef struct {
  int64_t size, stride, dilation; // a pool has size 0 if it takes all of an axis that is not fixed
  td_size before, after, input, output;
} td_window_axis;

typedef struct {
  int rank;
  td_layout layout;
  td_window_axis axes[TD_MAX_WINDOW_RANK];
} td_window;

// `letters` are the two that are not spatial: "NC" or "OI". Layouts default to channels first.
bool td_read_layout(const td_op_call *call, const char *attr, const char *letters, int rank,
                    td_layout *out);
const char *td_channels_last_layout(int rank);
bool td_is_channels_last(const td_layout *layout, int rank);

// Of a convolution's weight, input 1, whose shape must be fixed.
int64_t td_weight_extent(const td_op_call *call, int axis);
// From a list of `count` items, or a shorter one that is repeated to that length. No item may be
// below `least`, which is also the default.
int64_t td_window_item(const td_op_call *call, const char *name, int index, int count,
                       int64_t least);
// The same for a list of widths, such as "padding", whose items are sizes and at least 0.
td_size td_window_width(const td_op_call *call, const char *name, int index, int count);
// The strides, dilation and padding of spatial axis `index`. Its output is left at 0.
td_window_axis td_read_window_axis(const td_op_call *call, int index, int rank, int64_t size,
                                   td_size input);
// Reads the layout and the strides, dilation and padding, for a window of these sizes over input 0.
bool td_read_window(const td_op_call *call, const char *layout_attr, int rank, const int64_t *sizes,
                    td_window *out);
td_dims td_window_output_shape(const td_window *window, const td_te *input, int64_t channels);
// The number of taps along one axis, also where its `size` is 0.
td_size td_window_extent(const td_window_axis *axis);
// From its first tap to its last.
td_size td_window_reach(const td_window_axis *axis);
// Of a window whose size is fixed, as that of a convolution is.
int64_t td_window_taps(const td_window *window);
// Whether each output lies over the one input at its own position.
bool td_window_is_pointwise(const td_window *window);
// `input` with every position that a window covers; itself, if that needs no padding.
td_te *td_pad_for_window(const td_window *window, td_te *input, td_expr fill);
// Gives `te` one reduction axis per window axis.
void td_add_window_axes(const td_window *window, td_te *te, td_expr *taps);
// The padded input under one tap, for the output element at `position`, in another channel.
td_expr td_window_at(const td_window *window, const td_te *padded, const td_expr *position,
                     td_expr channel, const td_expr *taps);
