#include "compiler/ops/window.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static const char *spatial_letters(int rank) { return &"DHW"[TD_MAX_WINDOW_RANK - rank]; }

bool td_read_layout(const td_op_call *call, const char *attr, const char *letters, int rank,
                    td_layout *out) {
  const char *usual = td_arena_printf(&call->ir->arena, "%s%s", letters, spatial_letters(rank));
  const char *text = td_attr_text(call, attr, usual);
  for (int i = 0; i < rank + 2; i++) {
    const char *at = strchr(text, usual[i]);
    if (!at || strlen(text) != strlen(usual))
      return td_op_fail(call, "%s is \"%s\", which is not an ordering of %s", attr, text, usual);
    *(i == 0 ? &out->outer : i == 1 ? &out->channel : &out->spatial[i - 2]) = (int)(at - text);
  }
  return true;
}

const char *td_channels_last_layout(int rank) {
  return rank == 1 ? "NWC" : rank == 2 ? "NHWC" : "NDHWC";
}

bool td_is_channels_last(const td_layout *layout, int rank) {
  for (int i = 0; i < rank; i++)
    if (layout->spatial[i] != i + 1) return false;
  return layout->outer == 0;
}

int64_t td_weight_extent(const td_op_call *call, int axis) {
  return td_op_fixed(call, "the shape of the weight", td_extent(call->inputs[1], axis));
}

static td_size list_item(const td_op_call *call, const td_attr *list, int index, int count,
                         int64_t least) {
  if (!list || !list->count) return TD_SIZE(least);
  td_size value = td_attr_item(list, (size_t)index % list->count);
  if (list->count != 1 && list->count != (size_t)count &&
      (least || list->count * 2 != (size_t)count))
    td_op_fail(call, "%s must have %d items", list->name, count);
  if (td_require_at_most(least, value) && !td_size_below(INT32_MAX, value)) return value;
  td_op_fail(call, "%s holds %s, which is out of range", list->name, td_size_format(value).text);
  return TD_SIZE(least);
}

int64_t td_window_item(const td_op_call *call, const char *name, int index, int count,
                       int64_t least) {
  return td_size_value(list_item(call, td_attr_ints(call, name), index, count, least));
}

td_size td_window_width(const td_op_call *call, const char *name, int index, int count) {
  return list_item(call, td_attr_sizes(call, name), index, count, 0);
}

td_window_axis td_read_window_axis(const td_op_call *call, int index, int rank, int64_t size,
                                   td_size input) {
  return (td_window_axis){size,
                          td_window_item(call, "strides", index, rank, 1),
                          td_window_item(call, "dilation", index, rank, 1),
                          td_window_width(call, "padding", index, 2 * rank),
                          td_window_width(call, "padding", rank + index, 2 * rank),
                          input};
}

td_size td_window_extent(const td_window_axis *axis) {
  return axis->size ? TD_SIZE(axis->size) : axis->input;
}

td_size td_window_reach(const td_window_axis *axis) {
  return td_size_add(td_size_mul(td_size_sub(td_window_extent(axis), 1), axis->dilation), 1);
}

static bool count_windows(const td_op_call *call, td_window_axis *axis) {
  td_size padded = td_size_add(td_size_add(axis->before, axis->input), axis->after),
          slack = td_size_sub(padded, td_window_reach(axis));
  if (td_attr_int(call, "ceil_mode", 0)) slack = td_size_add(slack, axis->stride - 1);
  if (!td_require_at_most(0, slack))
    return td_op_fail(call, "a window of %s does not fit an input of %s",
                      td_size_format(td_window_reach(axis)).text, td_size_format(axis->input).text);
  axis->output = td_size_add(td_size_div(slack, axis->stride), 1);
  return true;
}

bool td_read_window(const td_op_call *call, const char *layout_attr, int rank, const int64_t *sizes,
                    td_window *out) {
  const td_te *x = call->inputs[0];
  *out = (td_window){rank};
  if (td_rank(x) != rank + 2)
    return td_op_fail(call, "the input has %d dimensions, not %d", td_rank(x), rank + 2);
  if (!td_read_layout(call, layout_attr, "NC", rank, &out->layout)) return false;
  const char *layout = td_attr_text(
      call, layout_attr, td_arena_printf(&call->ir->arena, "NC%s", spatial_letters(rank)));
  if (!td_streq(td_attr_text(call, "out_layout", layout), layout))
    return td_op_fail(call, "an out_layout other than the input's is not supported");
  for (int i = 0; i < rank; i++) {
    td_window_axis *axis = &out->axes[i];
    if (sizes[i] < 1 || sizes[i] > INT32_MAX)
      return td_op_fail(call, "a window cannot be of size %" PRId64, sizes[i]);
    *axis = td_read_window_axis(call, i, rank, sizes[i], td_extent(x, out->layout.spatial[i]));
    if (!count_windows(call, axis)) return false;
  }
  return !call->ir->error;
}

td_dims td_window_output_shape(const td_window *window, const td_te *input, int64_t channels) {
  td_dims shape = td_extents(input);
  shape.dims[window->layout.channel] = TD_SIZE(channels);
  for (int i = 0; i < window->rank; i++)
    shape.dims[window->layout.spatial[i]] = window->axes[i].output;
  return shape;
}

int64_t td_window_taps(const td_window *window) {
  int64_t taps = 1;
  for (int i = 0; i < window->rank; i++) taps *= window->axes[i].size;
  return taps;
}

bool td_window_is_pointwise(const td_window *window) {
  for (const td_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++)
    if (axis->size > 1 || axis->stride > 1 || !td_size_is(axis->before, 0) ||
        !td_size_is(axis->after, 0))
      return false;
  return true;
}

td_te *td_pad_for_window(const td_window *window, td_te *input, td_expr fill) {
  td_ir *ir = input->ir;
  td_dims shape = td_extents(input);
  for (int i = 0; i < window->rank; i++) {
    const td_window_axis *axis = &window->axes[i];
    td_size last_start = td_size_mul(td_size_sub(axis->output, 1), axis->stride);
    shape.dims[window->layout.spatial[i]] = td_size_add(last_start, td_window_reach(axis));
  }
  td_te *padded = td_compute_over(ir, "padded", shape);
  td_expr indices[TD_MAX_RANK], inside = td_number(ir, TD_BOOL, 1);
  memcpy(indices, padded->axes, sizeof indices);
  for (int i = 0; i < window->rank; i++) {
    const td_window_axis *axis = &window->axes[i];
    int at = window->layout.spatial[i];
    if (td_size_is(axis->before, 0) && td_size_at_most(shape.dims[at], axis->input)) continue;
    td_size end = td_size_add(axis->before, axis->input);
    inside = td_and(ir, inside, td_between_sizes(ir, indices[at], axis->before, end));
    indices[at] = td_add_size(ir, indices[at], td_size_mul(axis->before, -1));
  }
  return td_is_const(inside) ? input
                             : td_define(padded, td_guard(ir, inside, td_at(input, indices), fill));
}

void td_add_window_axes(const td_window *window, td_te *te, td_expr *taps) {
  static const char *const names[] = {"kd", "kh", "kw"};
  for (int i = 0; i < window->rank; i++)
    taps[i] = td_reduce_along(te, names[TD_MAX_WINDOW_RANK - window->rank + i],
                              td_window_extent(&window->axes[i]));
}

td_expr td_window_at(const td_window *window, const td_te *padded, const td_expr *position,
                     td_expr channel, const td_expr *taps) {
  td_ir *ir = padded->ir;
  td_expr indices[TD_MAX_RANK];
  indices[window->layout.outer] = position[window->layout.outer];
  indices[window->layout.channel] = channel;
  for (int i = 0; i < window->rank; i++) {
    int at = window->layout.spatial[i];
    td_expr start = td_muli(ir, position[at], window->axes[i].stride);
    indices[at] = td_add(ir, start, td_muli(ir, taps[i], window->axes[i].dilation));
  }
  return td_at(padded, indices);
}
