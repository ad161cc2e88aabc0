// Pools, and their inverse.
#include "base/checked.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/onnx/window.h"

// Makes padding of what a first window overhangs. Where the inputs' shapes decide that, a program
// of its own can see to it.
static void pad_to_one_window(td_onnx_window *self, const td_dims *image) {
  for (int i = 0; i < self->rank; i++) {
    td_size slack = td_onnx_window_slack(self, i, image->dims[i + 2]),
            *after = &self->pads[self->rank + i];
    if (!td_require_at_most(1 - self->strides[i], slack)) continue; // the core operator says so
    if (td_size_depends_on_data(slack) || !td_assume_at_most(0, slack))
      *after = td_size_sub(*after, td_size_min(slack, 0));
  }
}

static td_value apply_pool(const td_onnx_call *call, const char *op, const td_onnx_window *shape,
                           td_value x, bool counts_padding) {
  td_graph *graph = call->graph;
  bool ceil_mode = td_onnx_int(call, "ceil_mode", 0);
  td_onnx_window padded = *shape;
  if (!counts_padding && !ceil_mode) pad_to_one_window(&padded, &x->shape);
  td_attrs attrs =
      TD_ATTRS(TD_INTS("pool_size", shape->rank, shape->sizes), TD_INT("ceil_mode", ceil_mode),
               TD_INT("count_include_pad", counts_padding));
  if (td_streq(op, "nn.max_pool")) attrs.count--;
  td_value y = td_onnx_apply_windowed(
      graph, td_arena_printf(graph->arena, "%s%dd", op, shape->rank), &padded, TD_VALUES(x), attrs);
  // Relay keeps a last window that starts beyond the input.
  for (int i = 0; i < shape->rank && ceil_mode && !graph->error; i++)
    y = td_slice(graph, y, i + 2, TD_SIZE(0),
                 td_onnx_window_count(shape, i, x->shape.dims[i + 2], true));
  return y;
}

// Makes padding of what a last window overhangs.
static void pad_overhang(td_onnx_window *self, const td_dims *image) {
  for (int i = 0; i < self->rank; i++) {
    td_size input = image->dims[i + 2], *after = &self->pads[self->rank + i],
            end = td_onnx_window_span(self, i, td_onnx_window_count(self, i, input, true));
    *after = td_size_max(*after, td_size_sub(end, td_size_add(self->pads[i], input)));
  }
}

static td_value average_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_onnx_window shape;
  if (!td_onnx_read_window(call, NULL, &shape)) return x;
  bool counts_padding = td_onnx_int(call, "count_include_pad", 0), is_dilated = false;
  for (int i = 0; i < shape.rank; i++) is_dilated |= shape.dilations[i] > 1;
  // ONNX's tests count the overhang of a dilated window, and not that of a plain one.
  if (td_onnx_int(call, "ceil_mode", 0) && counts_padding && is_dilated)
    pad_overhang(&shape, &x->shape);
  return apply_pool(call, "nn.avg_pool", &shape, x, counts_padding);
}

// Gives each window axis an axis of taps after it. Taps in the padding read `fill`.
static td_value unfolded(td_graph *graph, const td_onnx_window *shape, td_value x,
                         const td_dims *pooled, double fill) {
  for (int i = shape->rank; i-- > 0 && !graph->error;) {
    td_size before = shape->pads[i], windows = pooled->dims[i + 2],
            after = td_size_sub(td_onnx_window_span(shape, i, windows),
                                td_size_add(before, x->shape.dims[i + 2]));
    x = td_take_from(
        graph, td_pad_axis(graph, x, i + 2, before, td_size_max(after, 0), fill),
        td_size_op(graph, "add", td_onnx_tap_positions(graph, shape, i, windows), before), i + 2);
  }
  return x;
}

// The first place in each window that holds its maximum, counted through the whole input.
static td_value positions_of_maxima(const td_onnx_call *call, const td_onnx_window *shape,
                                    td_value x, td_value maxima) {
  td_graph *graph = call->graph;
  td_size count = td_dims_elements(&x->shape);
  int64_t beyond = td_min64(td_size_range(count).high, TD_MAX_SIZE), taps[TD_MAX_WINDOW_RANK];
  td_value positions = td_reshape(graph, td_iota(graph, count), x->shape), spread = maxima;
  for (int i = 0; i < shape->rank; i++) {
    taps[i] = 3 + 2 * i;
    spread = td_merge_axes(graph, spread, (int)taps[i], (int)taps[i]);
  }
  td_value candidates = unfolded(graph, shape, positions, &maxima->shape, (double)beyond);
  td_value is_maximum =
      td_binary_op(graph, "equal", unfolded(graph, shape, x, &maxima->shape, 0), spread);
  candidates = td_where(graph, is_maximum, candidates, td_size_scalar(graph, count));
  td_value first =
      td_apply(graph, "min", TD_VALUES(candidates), TD_ATTRS(TD_INTS("axis", shape->rank, taps)));
  if (!td_onnx_int(call, "storage_order", 0) || graph->error) return first;
  // In column-major order the spatial axes count the other way round.
  td_dims reversed = x->shape;
  int64_t order[TD_MAX_RANK] = {0, 1};
  for (int i = 2; i < x->shape.rank; i++) {
    order[i] = x->shape.rank + 1 - i;
    reversed.dims[i] = x->shape.dims[order[i]];
  }
  td_value renumbered = td_transpose(graph, td_reshape(graph, positions, reversed), order);
  return td_take_from(graph, td_reshape(graph, renumbered, TD_DIMS(count)), first, 0);
}

static td_value max_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  td_onnx_window shape;
  if (!td_onnx_read_window(call, NULL, &shape)) return x;
  td_value y = apply_pool(call, "nn.max_pool", &shape, x, false);
  if (td_onnx_wants(call, 1)) call->outputs[1] = positions_of_maxima(call, &shape, x, y);
  else TD_ONNX_IGNORE(call, "storage_order");
  return y;
}

static td_value to_the_power(td_graph *graph, td_value x, double p) {
  if (p == 0.5) return td_unary_op(graph, "sqrt", x);
  return p == 1 ? x : p == 2 ? td_times(graph, x, x) : td_number_op(graph, "power", x, p);
}

static td_value lp_pool(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = td_onnx_widened(graph, call->inputs.items[0]);
  double p = call->opset < 2 ? td_onnx_real(call, "p", 2) : (double)td_onnx_size(call, "p", 2);
  td_value sums = to_the_power(graph, td_unary_op(graph, "abs", x), p);
  td_onnx_window shape;
  if (call->core) {
    sums = td_reduce_range(graph, "sum", sums, 2, x->shape.rank);
  } else if (td_onnx_read_window(call, NULL, &shape)) {
    td_dims pooled = x->shape;
    for (int i = 0; i < shape.rank; i++)
      pooled.dims[i + 2] =
          td_onnx_window_count(&shape, i, x->shape.dims[i + 2], td_onnx_int(call, "ceil_mode", 0));
    sums = td_apply(graph, "sum", TD_VALUES(unfolded(graph, &shape, sums, &pooled, 0)),
                    TD_ATTRS(TD_INTS("axis", shape.rank, ((int64_t[]){3, 5, 7}))));
  }
  return td_cast_to(graph, to_the_power(graph, sums, 1 / p), call->inputs.items[0]->type);
}

static td_value global_pool(const td_onnx_call *call) {
  td_value x = call->inputs.items[0];
  if (x->shape.rank != 4) return td_reduce_range(call->graph, call->core, x, 2, x->shape.rank);
  return td_unary_op(call->graph,
                     td_streq(call->core, "max") ? "nn.global_max_pool2d" : "nn.global_avg_pool2d",
                     x);
}

// The shape that pooling would make input 0 of.
static td_dims unpooled_shape(const td_onnx_call *call) {
  td_dims shape = call->inputs.items[0]->shape;
  int rank = shape.rank - 2;
  int64_t sizes[TD_MAX_RANK], strides[TD_MAX_RANK], pads[2 * TD_MAX_RANK];
  if (!td_onnx_has_rank(call, 0, 3, TD_MAX_RANK)) return shape;
  if (!td_onnx_window_items(call, "kernel_shape", rank, 1, sizes))
    td_graph_fail(call->graph, TD_INVALID, "kernel_shape is missing");
  td_onnx_window_items(call, "strides", rank, 1, strides);
  td_onnx_window_items(call, "pads", 2 * rank, 0, pads);
  for (int i = 0; i < rank && !call->graph->error; i++)
    shape.dims[i + 2] = td_size_add(td_size_mul(td_size_sub(shape.dims[i + 2], 1), strides[i]),
                                    sizes[i] - pads[i] - pads[rank + i]);
  return shape;
}

static td_value max_unpool(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], indices = call->inputs.items[1];
  td_dims result = unpooled_shape(call);
  if (td_onnx_input(call, 2)) result = td_onnx_shape_input(call, 2);
  td_value zeros = td_merge_axes(graph, td_full(graph, x->type, result, 0), 0, result.rank);
  td_onnx_check_indices(call, indices, zeros->shape.dims[0]);
  td_value y =
      td_apply(graph, "scatter_elements",
               TD_VALUES(zeros, td_flatten(graph, indices), td_flatten(graph, x)), TD_NO_ATTRS);
  return td_reshape(graph, y, result);
}

const td_onnx_op td_onnx_pooling_ops[] = {
    {"MaxPool", 1, 1, max_pool},
    {"AveragePool", 1, 1, average_pool},
    {"LpPool", 1, 1, lp_pool},
    {"GlobalMaxPool", 1, 1, global_pool, "max"},
    {"GlobalAveragePool", 1, 1, global_pool, "mean"},
    {"GlobalLpPool", 1, 1, lp_pool, "global"},
    {"MaxUnpool", 9, 2, max_unpool, .sizing = 1 << 2},
    {0},
};
