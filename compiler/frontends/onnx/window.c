#include "compiler/frontends/onnx/window.h"

#include <inttypes.h>

bool td_onnx_window_items(const td_onnx_call *call, const char *name, int count, int64_t least,
                          int64_t *out) {
  const td_onnx_attr *attr = td_onnx_find_attr(call, name);
  bool given = attr && attr->ints.count == (size_t)count;
  if (attr && attr->ints.count && !given)
    td_graph_fail(call->graph, TD_INVALID, "%s must have %d items", name, count);
  for (int i = 0; i < count; i++) {
    out[i] = given ? attr->ints.items[i] : least;
    if (out[i] < least || out[i] > INT32_MAX)
      td_graph_fail(call->graph, TD_INVALID, "%s holds %" PRId64 ", which is out of range", name,
                    out[i]);
  }
  return given;
}

static int64_t reach(const td_onnx_window *self, int axis) {
  return (self->sizes[axis] - 1) * self->dilations[axis] + 1;
}

bool td_onnx_window_attributes(const td_onnx_call *call, const td_dims *image,
                               const td_dims *kernel, int first, td_onnx_window *out) {
  int rank = out->rank = image->rank - 2;
  if (rank < 1 || rank > TD_MAX_WINDOW_RANK)
    return !td_graph_fail(call->graph, TD_UNSUPPORTED,
                          "the input must have 3 to 5 dimensions, not %d", image->rank);
  if (!td_onnx_window_items(call, "kernel_shape", rank, 1, out->sizes) && !kernel)
    td_graph_fail(call->graph, TD_INVALID, "kernel_shape is missing");
  td_onnx_window_items(call, "strides", rank, 1, out->strides);
  td_onnx_window_items(call, "dilations", rank, 1, out->dilations);
  int64_t pads[2 * TD_MAX_WINDOW_RANK];
  td_onnx_window_items(call, "pads", 2 * rank, 0, pads);
  out->rule = (td_onnx_padding)TD_ONNX_CHOICE(call, "auto_pad", "NOTSET", "VALID", "SAME_UPPER",
                                              "SAME_LOWER");
  for (int i = 0; i < rank; i++) {
    if (kernel)
      out->sizes[i] = td_fixed(call->graph, "the size of a window", kernel->dims[first + i]);
    if (out->sizes[i] < 1 || out->sizes[i] > INT32_MAX ||
        td_size_below(INT32_MAX, image->dims[i + 2]))
      td_graph_fail(call->graph, TD_INVALID, "spatial axis %d is empty or too long", i);
  }
  for (int i = 0; i < 2 * rank; i++)
    out->pads[i] = TD_SIZE(out->rule == TD_ONNX_VALID ? 0 : pads[i]);
  return !call->graph->error;
}

void td_onnx_share_padding(td_onnx_window *self, int axis, td_size total) {
  td_size half = td_size_div(total, 2);
  self->pads[axis] = self->rule == TD_ONNX_SAME_UPPER ? half : td_size_sub(total, half);
  self->pads[self->rank + axis] = td_size_sub(total, self->pads[axis]);
}

td_size td_onnx_window_span(const td_onnx_window *self, int axis, td_size windows) {
  return td_size_add(td_size_mul(td_size_sub(windows, 1), self->strides[axis]), reach(self, axis));
}

td_size td_onnx_window_slack(const td_onnx_window *self, int axis, td_size input) {
  td_size padding = td_size_add(self->pads[axis], self->pads[self->rank + axis]);
  return td_size_sub(td_size_add(input, padding), reach(self, axis));
}

bool td_onnx_read_window(const td_onnx_call *call, td_value kernel, td_onnx_window *out) {
  const td_dims *image = &call->inputs.items[0]->shape;
  if (!td_onnx_window_attributes(call, image, kernel ? &kernel->shape : NULL, 2, out)) return false;
  for (int i = 0; i < out->rank && out->rule >= TD_ONNX_SAME_UPPER; i++) {
    td_size input = image->dims[i + 2],
            covered = td_onnx_window_span(out, i, td_size_ceil_div(input, out->strides[i]));
    td_onnx_share_padding(out, i, td_size_max(td_size_sub(covered, input), 0));
  }
  return true;
}

td_value td_onnx_apply_windowed(td_graph *graph, const char *op, const td_onnx_window *shape,
                                td_values inputs, td_attrs more) {
  int rank = shape->rank;
  td_attrs attrs = TD_ATTRS(TD_INTS("strides", rank, shape->strides),
                            TD_INTS("dilation", rank, shape->dilations),
                            TD_SIZES("padding", 2 * rank, shape->pads));
  return td_apply(graph, op, inputs, td_attrs_with(graph->arena, &attrs, more));
}

td_size td_onnx_window_count(const td_onnx_window *self, int axis, td_size input, bool ceil_mode) {
  int64_t stride = self->strides[axis];
  td_size slack = td_onnx_window_slack(self, axis, input);
  if (!ceil_mode) return td_size_add(td_onnx_quotient(slack, stride), 1);
  td_size last = td_size_ceil_div(slack, stride),
          left = td_size_sub(td_size_add(self->pads[axis], input), td_size_mul(last, stride));
  if (td_size_at_most(self->pads[self->rank + axis], reach(self, axis) - stride)) left = TD_SIZE(1);
  return td_size_add(last, td_one_if_positive(left));
}

td_value td_onnx_tap_positions(td_graph *graph, const td_onnx_window *shape, int axis,
                               td_size windows) {
  td_value starts = td_scaled(graph, td_along_axis(graph, td_iota(graph, windows), 0, 2),
                              (double)shape->strides[axis]);
  td_value taps =
      td_scaled(graph, td_iota(graph, TD_SIZE(shape->sizes[axis])), (double)shape->dilations[axis]);
  return td_size_op(graph, "subtract", td_plus(graph, starts, taps), shape->pads[axis]);
}
