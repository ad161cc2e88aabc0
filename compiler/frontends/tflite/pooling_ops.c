// Pools, and MediaPipe's pair that undoes one.
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/quantized.h"
#include "compiler/frontends/tflite/window.h"

static td_shape window_sizes(const td_tflite_call *call) {
  return TD_SHAPE(td_tflite_int(call, "filter_height", 0), td_tflite_int(call, "filter_width", 0));
}

static td_value pooled(const td_tflite_call *call, td_value x) {
  if (!td_tflite_check_rank(call, 0, 4) || call->graph->error) return x;
  td_shape sizes = window_sizes(call);
  td_tflite_window window = td_tflite_read_window(call, &x->shape, sizes.dims);
  return td_apply(
      call->graph, call->op->core, TD_VALUES(x),
      td_tflite_window_attrs(
          call, &window, TD_ATTRS(TD_TEXT("layout", "NHWC"), TD_INTS("pool_size", 2, sizes.dims))));
}

static td_value pool(const td_tflite_call *call) {
  return td_tflite_activate(call, pooled(call, call->inputs.items[0]));
}

// Integers are averaged as they are, to the nearest. A real quotient finds it exactly.
static td_value average_pool(const td_tflite_call *call) {
  enum { MAX_TAPS_IN_FLOAT32 = 1 << 14 };
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (td_is_float(x->type)) return pool(call);
  td_shape sizes = window_sizes(call);
  bool is_small = x->type.bits == 8 && sizes.dims[0] * sizes.dims[1] <= MAX_TAPS_IN_FLOAT32;
  td_value average = pooled(call, td_cast_to(graph, x, is_small ? TD_F32 : TD_F64));
  return td_tflite_activate(call, td_cast_to(graph, td_unary_op(graph, "round", average), x->type));
}

static td_value l2_pool(const td_tflite_call *call) {
  td_value x = call->inputs.items[0], mean = pooled(call, td_times(call->graph, x, x));
  return td_tflite_activate(call, td_unary_op(call->graph, "sqrt", mean));
}

// MediaPipe's windows tile the image, with no overlap and no padding.
static bool read_tile(const td_tflite_call *call, td_shape *tile) {
  *tile = window_sizes(call);
  td_tflite_option(call, "padding");
  if (tile->dims[0] < 1 || tile->dims[0] != td_tflite_int(call, "stride_h", 0) ||
      tile->dims[1] < 1 || tile->dims[1] != td_tflite_int(call, "stride_w", 0))
    td_graph_fail(call->graph, TD_UNSUPPORTED,
                  "only a window that equals the strides is supported");
  return td_tflite_check_rank(call, 0, 4);
}

// The second output says where in its window each maximum is, counted by columns. XNNPACK keeps
// that as the bits of an int32, though the tensor is declared as float32.
static td_value pool_with_positions(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_shape tile;
  if (!read_tile(call, &tile)) return x;
  const td_size *dims = x->shape.dims;
  int64_t height = tile.dims[0], width = tile.dims[1];
  if (!td_require_equal(td_size_mod(dims[1], height), 0) ||
      !td_require_equal(td_size_mod(dims[2], width), 0))
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "only a window that divides the image is supported");
  x = td_reshape(graph, x,
                 TD_DIMS(dims[0], td_size_div(dims[1], height), height, td_size_div(dims[2], width),
                         width, dims[3]));
  x = td_merge_axes(graph, td_move_axis(graph, x, 2, 4), 3, 5);
  td_attrs along_window = TD_ATTRS(TD_INT("axis", 3));
  if (call->node->outputs.count > 1)
    call->outputs[1] = td_tflite_with_bits_of(
        graph, td_cast_to(graph, td_apply(graph, "argmax", TD_VALUES(x), along_window), TD_I32),
        call->node->outputs.items[1]->tensor.type);
  return td_apply(graph, "max", TD_VALUES(x), along_window);
}

static td_value unpool(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_shape tile;
  if (!read_tile(call, &tile) || !td_tflite_check_rank(call, 1, 4)) return x;
  const td_size *dims = x->shape.dims;
  int64_t height = tile.dims[0], width = tile.dims[1];
  td_value positions = td_tflite_with_bits_of(graph, call->inputs.items[1], TD_I32);
  td_tflite_require(call, td_between(graph, positions, TD_SIZE(0), TD_SIZE(height * width - 1)),
                    "a position is outside its window");
  td_value lit = td_one_hot(graph, positions, TD_SIZE(height * width), 3);
  td_value windows =
      td_where(graph, lit, td_merge_axes(graph, x, 3, 3), td_scalar_like(graph, x, 0));
  windows = td_reshape(graph, windows, TD_DIMS(dims[0], dims[1], dims[2], width, height, dims[3]));
  return td_merge_axes(graph, td_merge_axes(graph, td_move_axis(graph, windows, 4, 2), 3, 5), 1, 3);
}

const td_tflite_op td_tflite_pooling_ops[] = {
    {"AVERAGE_POOL_2D", 1, average_pool, NULL, "nn.avg_pool2d"},
    {"L2_POOL_2D", 1, l2_pool, td_tflite_in_float, "nn.avg_pool2d"},
    {"MAX_POOL_2D", 1, pool, NULL, "nn.max_pool2d"},
    {"custom MaxPoolingWithArgmax2D", 1, pool_with_positions, td_tflite_in_float},
    {"custom MaxUnpooling2D", 2, unpool, td_tflite_in_float},
    {0},
};
