#include "compiler/ops/pooling.h"

#include "compiler/ops/reduction.h"

// A variant is the number of spatial dimensions and these flags.
enum { RANK = 3, AVERAGE = 4, GLOBAL = 8 };

static bool read_pool_size(const td_op_call *call, td_dims *sizes) {
  int rank = call->op->variant & RANK;
  *sizes = (td_dims){rank};
  td_layout layout;
  if (!(call->op->variant & GLOBAL)) {
    if (!td_attr_shape(call, "pool_size", sizes)) return false;
    if (sizes->rank != rank) return td_op_fail(call, "pool_size must have %d items", rank);
  } else if (td_rank(call->inputs[0]) == rank + 2 &&
             td_read_layout(call, "layout", "NC", rank, &layout)) {
    for (int i = 0; i < rank; i++) sizes->dims[i] = td_extent(call->inputs[0], layout.spatial[i]);
  }
  return true;
}

bool td_read_pool_window(const td_op_call *call, td_window *window) {
  td_dims sizes;
  if (!read_pool_size(call, &sizes)) return false;
  int64_t fixed[TD_MAX_WINDOW_RANK];
  for (int i = 0; i < sizes.rank; i++)
    fixed[i] = td_size_is_fixed(sizes.dims[i]) ? td_size_value(sizes.dims[i]) : 1;
  if (!td_read_window(call, "layout", sizes.rank, fixed, window)) return false;
  for (int i = 0; i < sizes.rank; i++) {
    td_window_axis *axis = &window->axes[i];
    if (td_size_is_fixed(sizes.dims[i])) continue;
    if (!td_size_is(sizes.dims[i], axis->input) || axis->dilation > 1 ||
        !td_size_is(td_size_add(axis->before, axis->after), 0))
      td_op_fixed(call, "pool_size", sizes.dims[i]);
    axis->size = 0;
    axis->output = TD_SIZE(1);
  }
  return !call->ir->error;
}

// How many taps of the window at `position` fall before `limit`, which counts from the input's
// start.
static td_expr taps_before(td_ir *ir, const td_window_axis *axis, td_expr position, td_size limit) {
  td_expr distance =
      td_add_size(ir, td_muli(ir, position, -axis->stride), td_size_add(limit, axis->before));
  td_expr taps = td_max(ir, td_divi(ir, td_addi(ir, distance, axis->dilation - 1), axis->dilation),
                        td_index(ir, 0));
  return td_min(ir, taps, td_size_expr(ir, td_window_extent(axis)));
}

// What ceil_mode adds beyond the stated padding never counts.
static td_expr counted_taps(const td_op_call *call, const td_window *window,
                            const td_expr *position) {
  td_ir *ir = call->ir;
  bool with_padding = td_attr_int(call, "count_include_pad", 0);
  td_expr count = td_index(ir, 1);
  for (int i = 0; i < window->rank; i++) {
    const td_window_axis *axis = &window->axes[i];
    td_expr at = position[window->layout.spatial[i]];
    td_expr end = taps_before(ir, axis, at,
                              with_padding ? td_size_add(axis->input, axis->after) : axis->input);
    count = td_mul(ir, count,
                   with_padding ? end : td_sub(ir, end, taps_before(ir, axis, at, TD_SIZE(0))));
  }
  return td_max(ir, count, td_index(ir, 1));
}

static td_te *pool(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_te *x = call->inputs[0];
  bool average = call->op->variant & AVERAGE;
  td_window window;
  if (!td_read_pool_window(call, &window)) return NULL;
  td_dims shape = td_window_output_shape(&window, x, 0);
  shape.dims[window.layout.channel] = td_extent(x, window.layout.channel);
  td_te *padded = td_pad_for_window(
      &window, x, average ? td_number(ir, td_type(x), 0) : td_lowest(ir, td_type(x)));

  td_te *total = td_compute_over(ir, "pooled", shape);
  td_expr taps[TD_MAX_WINDOW_RANK];
  td_add_window_axes(&window, total, taps);
  td_expr term =
      td_window_at(&window, padded, total->axes, total->axes[window.layout.channel], taps);
  if (!average) return td_define_reduction(total, TD_MAX, term);
  if (!td_is_float(td_type(x))) return td_op_fail(call, "the input must be floating point");
  td_define_reduction(total, TD_ADD, td_cast(ir, td_accumulator_type(td_type(x)), term));

  td_te *out = td_compute_over(ir, "average", shape);
  td_expr count = td_cast(ir, td_type(total), counted_taps(call, &window, out->axes));
  return td_define(out, td_cast(ir, td_type(x), td_div(ir, td_at(total, out->axes), count)));
}

int td_pool_rank(const td_op *op) { return op->define == pool ? op->variant & RANK : 0; }
bool td_is_average_pool(const td_op *op) { return op->define == pool && op->variant & AVERAGE; }

const td_op td_pooling_ops[] = {
    {"nn.max_pool1d", TD_ANCHOR, 1, 1, pool, .variant = 1},
    {"nn.max_pool2d", TD_ANCHOR, 1, 1, pool, .variant = 2},
    {"nn.max_pool3d", TD_ANCHOR, 1, 1, pool, .variant = 3},
    {"nn.avg_pool1d", TD_ANCHOR, 1, 1, pool, .variant = 1 | AVERAGE},
    {"nn.avg_pool2d", TD_ANCHOR, 1, 1, pool, .variant = 2 | AVERAGE},
    {"nn.avg_pool3d", TD_ANCHOR, 1, 1, pool, .variant = 3 | AVERAGE},
    {"nn.global_max_pool2d", TD_ANCHOR, 1, 1, pool, .variant = 2 | GLOBAL},
    {"nn.global_avg_pool2d", TD_ANCHOR, 1, 1, pool, .variant = 2 | GLOBAL | AVERAGE},
    {0},
};
