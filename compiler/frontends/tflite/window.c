#include "compiler/frontends/tflite/window.h"

#include <inttypes.h>

enum { SAME, VALID };

// The plain cases are told apart so that the result's extent comes out as extent / stride, rounded
// up.
static td_size same_padding(td_size extent, int64_t stride, int64_t reach) {
  if (reach == 1) return TD_SIZE(0);
  td_size total =
      td_size_add(td_size_sub(td_size_round_up(extent, stride), extent), reach - stride);
  return reach >= stride ? total : td_size_max(total, 0);
}

td_tflite_window td_tflite_read_window(const td_tflite_call *call, const td_dims *image,
                                       const int64_t *sizes) {
  static const char *const strides[] = {"stride_d", "stride_h", "stride_w"},
                           *const dilations[] = {"dilation_d_factor", "dilation_h_factor",
                                                 "dilation_w_factor"};
  td_tflite_window self = {image->rank - 2};
  int64_t padding = td_tflite_int(call, "padding", SAME);
  if (padding != SAME && padding != VALID)
    td_graph_fail(call->graph, TD_INVALID, "there is no padding number %" PRId64, padding);
  for (int i = 0; i < self.rank; i++) {
    int named = TD_MAX_WINDOW_RANK - self.rank + i;
    int64_t stride = self.strides[i] = td_tflite_int(call, strides[named], 0);
    self.dilation[i] = td_tflite_int(call, dilations[named], 1);
    if (stride < 1 || sizes[i] > INT32_MAX) continue; // the core operator says so
    self.reaches[i] = (sizes[i] - 1) * self.dilation[i] + 1;
    if (padding == VALID) continue;
    td_size total = same_padding(image->dims[i + 1], stride, self.reaches[i]);
    self.padding[i] = td_size_div(total, 2);
    self.padding[self.rank + i] = td_size_sub(total, self.padding[i]);
  }
  return self;
}

td_attrs td_tflite_window_attrs(const td_tflite_call *call, const td_tflite_window *window,
                                td_attrs more) {
  return td_attrs_with(call->graph->arena,
                       &TD_ATTRS(TD_INTS("strides", window->rank, window->strides),
                                 TD_INTS("dilation", window->rank, window->dilation),
                                 TD_SIZES("padding", 2 * window->rank, window->padding)),
                       more);
}
