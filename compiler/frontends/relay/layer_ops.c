// Relay's layers that are not core operators.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "compiler/frontends/relay/call.h"

static td_value square(td_graph *graph, td_value x) {
  return td_binary_op(graph, "multiply", x, x);
}

static td_value variance(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value squares =
               square(graph, td_binary_op(graph, "subtract", call->x, call->operands.items[1])),
           sums = td_apply(graph, "sum", TD_VALUES(squares), call->attrs);
  td_size count = td_size_div(td_dims_elements(&squares->shape), td_dims_elements(&sums->shape));
  count = td_size_sub(count, td_relay_int(call, "unbiased", 0) != 0);
  return td_binary_op(graph, "divide", sums, td_size_like(graph, sums, count));
}

// To mean 0 and variance 1 along the axes from `first` on, but for `kept`.
static td_value standardised(const td_relay_call *call, td_value x, int first, int kept) {
  td_graph *graph = call->graph;
  td_shape axes = {0};
  for (int i = first; i < x->shape.rank; i++)
    if (i != kept) axes.dims[axes.rank++] = i;
  td_attrs attrs = TD_ATTRS(TD_INTS("axis", axes.rank, axes.dims), TD_INT("keepdims", 1));
  x = td_binary_op(graph, "subtract", x, td_apply(graph, "mean", TD_VALUES(x), attrs));
  td_value spread =
      td_binary_op(graph, "add", td_apply(graph, "mean", TD_VALUES(square(graph, x)), attrs),
                   td_scalar_like(graph, x, td_relay_real(call, "epsilon", 1e-5)));
  return td_binary_op(graph, "divide", x, td_unary_op(graph, "sqrt", spread));
}

static td_value scaled_and_shifted(const td_relay_call *call, td_value x, int axis) {
  td_graph *graph = call->graph;
  const td_value *operands = call->operands.items;
  if (td_relay_int(call, "scale", 1))
    x = td_binary_op(graph, "multiply", x, td_along_axis(graph, operands[1], axis, x->shape.rank));
  if (td_relay_int(call, "center", 1))
    x = td_binary_op(graph, "add", x, td_along_axis(graph, operands[2], axis, x->shape.rank));
  return x;
}

static td_value instance_norm(const td_relay_call *call) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 1));
  return scaled_and_shifted(call, standardised(call, call->x, 1, axis), axis);
}

static td_value group_norm(const td_relay_call *call) {
  int axis = td_relay_axis(call, td_relay_int(call, "axis", 1));
  int64_t groups = td_relay_int(call, "num_groups", 0);
  const td_dims *shape = &call->x->shape;
  if (axis != 1 || groups < 1 || !td_require_equal(td_size_mod(shape->dims[1], groups), 0))
    return td_relay_fail(call, "axis must be 1, and num_groups must divide its extent");
  td_size each = td_size_div(td_dims_product(shape, 1, shape->rank), groups);
  td_value grouped = td_reshape(call->graph, call->x, TD_DIMS(shape->dims[0], groups, each));
  return scaled_and_shifted(
      call, td_reshape(call->graph, standardised(call, grouped, 2, 0), call->x->shape), axis);
}

static td_value l2_normalize(const td_relay_call *call) {
  td_graph *graph = call->graph;
  td_value sums =
      td_apply(graph, "sum", TD_VALUES(square(graph, call->x)),
               td_attrs_with(graph->arena, &call->attrs, TD_ATTRS(TD_INT("keepdims", 1))));
  sums = td_clip(graph, sums, td_relay_real(call, "eps", 0), INFINITY);
  return td_binary_op(graph, "divide", call->x, td_unary_op(graph, "sqrt", sums));
}

static td_value matmul(const td_relay_call *call) {
  td_value a = call->x, b = call->operands.items[1];
  bool swaps_a = td_relay_int(call, "transpose_a", 0);
  if (b->shape.rank != 2 || (swaps_a && a->shape.rank != 2))
    return td_relay_fail(call, "the operands must be matrices");
  if (swaps_a) a = td_transpose(call->graph, a, (int64_t[]){1, 0});
  if (!td_relay_int(call, "transpose_b", 0)) b = td_transpose(call->graph, b, (int64_t[]){1, 0});
  return td_apply(call->graph, "nn.dense", TD_VALUES(a, b), call->attrs);
}

// Where the layout has the axes that `letters` name. False after a failure.
static bool find_axes(const td_relay_call *call, const char *letters, int *axes) {
  const char *layout =
      td_relay_text(call, "layout", td_arena_printf(call->graph->arena, "NC%s", letters));
  size_t count = strlen(letters);
  if (strlen(layout) != count + 2 || (size_t)call->x->shape.rank != count + 2 ||
      strspn(letters, layout) != count) {
    td_relay_fail(call, "the layout %s does not fit %s", layout,
                  td_dims_format(&call->x->shape).text);
    return false;
  }
  for (size_t i = 0; i < count; i++) axes[i] = (int)(strchr(layout, letters[i]) - layout);
  return true;
}

// Windows overlap and differ in size unless `count` divides the extent.
static td_value pooled_along(const td_relay_call *call, td_value x, int axis, int64_t count) {
  td_graph *graph = call->graph;
  td_size extent = x->shape.dims[axis];
  if (count < 1 || count > 4096) return td_relay_fail(call, "output_size must be 1 to 4096");
  if (td_size_is(extent, count)) return x;
  td_values windows = {0};
  for (int64_t i = 0; i < count; i++) {
    td_value window = td_slice(graph, x, axis, td_size_div(td_size_mul(extent, i), count),
                               td_size_ceil_div(td_size_mul(extent, i + 1), count));
    TD_PUSH(graph->arena, &windows,
            td_apply(graph, strstr(call->op->core, "avg") ? "mean" : "max", TD_VALUES(window),
                     TD_ATTRS(TD_INT("axis", axis), TD_INT("keepdims", 1))));
  }
  return td_apply(graph, "concatenate", windows, TD_ATTRS(TD_INT("axis", axis)));
}

static td_value adaptive_pool(const td_relay_call *call) {
  int rank = (int)call->op->number, axes[3];
  if (!find_axes(call, &"DHW"[3 - rank], axes)) return call->x;
  td_shape given = td_relay_shape(call, "output_size"), sizes = {rank}, windows = {rank};
  if (given.rank > 1 && given.rank != rank)
    return td_relay_fail(call, "output_size must have 1 or %d items", rank);
  if (!given.rank) return call->x;
  bool divides = true;
  for (int i = 0; i < rank; i++) {
    td_size extent = call->x->shape.dims[axes[i]];
    sizes.dims[i] = given.dims[given.rank == 1 ? 0 : i];
    windows.dims[i] = td_floor_div(td_size_hint(extent), sizes.dims[i]);
    divides &= sizes.dims[i] > 0 && td_size_is(extent, windows.dims[i] * sizes.dims[i]);
  }
  if (divides)
    return td_apply(call->graph, call->op->core, TD_VALUES(call->x),
                    td_attrs_with(call->graph->arena, &call->attrs,
                                  TD_ATTRS(TD_INTS("pool_size", rank, windows.dims),
                                           TD_INTS("strides", rank, windows.dims))));
  td_value x = call->x;
  for (int i = 0; i < rank && !call->graph->error; i++)
    x = pooled_along(call, x, axes[i], sizes.dims[i]);
  return x;
}

static td_value upsampling(const td_relay_call *call) {
  static const char *const scales[] = {"scale_h", "scale_w"};
  int axes[2];
  td_size sizes[2];
  if (!find_axes(call, "HW", axes)) return call->x;
  for (int i = 0; i < 2; i++) {
    double scale = td_relay_real(call, scales[i], 1);
    sizes[i] = call->x->shape.dims[axes[i]];
    if (scale == floor(scale) && fabs(scale) <= INT32_MAX) {
      sizes[i] = td_size_mul(sizes[i], (int64_t)scale);
    } else {
      double size = round((double)td_fixed(call->graph, "the size of the image", sizes[i]) * scale);
      sizes[i] = TD_SIZE(size >= 1 && size <= INT32_MAX ? (int64_t)size : 0);
    }
    if (td_size_below(sizes[i], 1) || td_size_below(INT32_MAX, sizes[i]))
      return td_relay_fail(call, "%s is out of range", scales[i]);
  }
  const char *method = td_relay_text(call, "method", "nearest_neighbor");
  bool aligns = td_relay_int(call, "align_corners", 0);
  return td_apply(
      call->graph, "image.resize2d", TD_VALUES(call->x),
      TD_ATTRS(TD_SIZES("size", 2, sizes), TD_TEXT("layout", td_relay_text(call, "layout", "NCHW")),
               TD_TEXT("method", td_starts_with(method, "bi") ? method + 2 : method),
               TD_TEXT("coordinate_transformation_mode", aligns ? "align_corners" : "asymmetric"),
               TD_TEXT("rounding_method", aligns ? "round" : "floor")));
}

// Splits an image's axes into six, reorders those, and joins them again, all with channels first.
static td_value shuffle_blocks(const td_relay_call *call) {
  td_graph *graph = call->graph;
  const char *layout = td_relay_text(call, "layout", "NCHW");
  bool channels_last = td_streq(layout, "NHWC"), to_space = call->op->number > 0;
  int64_t size = td_relay_int(call, "block_size", 1);
  if (call->x->shape.rank != 4 || size < 1 || size > 1024 ||
      (!channels_last && !td_streq(layout, "NCHW")))
    return td_relay_fail(call, "it needs an NCHW or NHWC image, and a block_size of 1 to 1024");
  td_value x = channels_last ? td_transpose(graph, call->x, (int64_t[]){0, 3, 1, 2}) : call->x;
  td_size n = x->shape.dims[0], c = x->shape.dims[1], h = x->shape.dims[2], w = x->shape.dims[3];
  bool depth_first = !td_relay_is_second(call, "mode", "DCR", "CRD");
  td_size depth = td_size_div(c, size * size), rows = td_size_div(h, size),
          columns = td_size_div(w, size);
  x = td_reshape(graph, x,
                 !to_space     ? TD_DIMS(n, c, rows, size, columns, size)
                 : depth_first ? TD_DIMS(n, size, size, depth, h, w)
                               : TD_DIMS(n, depth, size, size, h, w));
  if (graph->error) return x;
  x = td_transpose(graph, x,
                   !to_space     ? (int64_t[]){0, 3, 5, 1, 2, 4}
                   : depth_first ? (int64_t[]){0, 3, 4, 1, 5, 2}
                                 : (int64_t[]){0, 1, 4, 2, 5, 3});
  x = td_reshape(graph, x,
                 to_space ? TD_DIMS(n, depth, td_size_mul(h, size), td_size_mul(w, size))
                          : TD_DIMS(n, td_size_mul(c, size * size), rows, columns));
  return channels_last && !graph->error ? td_transpose(graph, x, (int64_t[]){0, 2, 3, 1}) : x;
}

static td_value mirror_pad(const td_relay_call *call) {
  bool repeats_edge = !td_relay_is_second(call, "mode", "SYMMETRIC", "REFLECT");
  return td_apply(
      call->graph, "nn.pad", TD_VALUES(call->x),
      td_attrs_with(call->graph->arena, &call->attrs,
                    TD_ATTRS(TD_TEXT("pad_mode", repeats_edge ? "symmetric" : "reflect"))));
}

// The operands are the parts, their scales, their zero points, and the result's two.
static td_value quantized_concatenate(const td_relay_call *call) {
  td_graph *graph = call->graph;
  size_t count = (call->operands.count - 2) / 3;
  if (call->operands.count != 3 * count + 2)
    return td_relay_fail(call, "each part needs a scale and a zero point");
  const td_value *in = call->operands.items, *result = in + 3 * count;
  td_values parts = {0};
  for (size_t i = 0; i < count; i++)
    TD_PUSH(graph->arena, &parts,
            td_apply(graph, "qnn.requantize",
                     TD_VALUES(in[i], in[count + i], in[2 * count + i], result[0], result[1]),
                     TD_ATTRS(TD_TEXT("out_dtype", td_dtype_name(in[i]->type)))));
  return td_apply(graph, "concatenate", parts, call->attrs);
}

const td_relay_op td_relay_layer_ops[] = {
    {"nn.adaptive_avg_pool1d", 1, adaptive_pool, "nn.avg_pool1d", 1},
    {"nn.adaptive_avg_pool2d", 1, adaptive_pool, "nn.avg_pool2d", 2},
    {"nn.adaptive_avg_pool3d", 1, adaptive_pool, "nn.avg_pool3d", 3},
    {"nn.adaptive_max_pool1d", 1, adaptive_pool, "nn.max_pool1d", 1},
    {"nn.adaptive_max_pool2d", 1, adaptive_pool, "nn.max_pool2d", 2},
    {"nn.adaptive_max_pool3d", 1, adaptive_pool, "nn.max_pool3d", 3},
    {"nn.depth_to_space", 1, shuffle_blocks, .number = 1},
    {"nn.fast_softmax", 1, .core = "nn.softmax"},
    {"nn.group_norm", 3, group_norm},
    {"nn.instance_norm", 3, instance_norm},
    {"nn.l2_normalize", 1, l2_normalize},
    {"nn.matmul", 2, matmul},
    {"nn.mirror_pad", 1, mirror_pad},
    {"nn.space_to_depth", 1, shuffle_blocks, .number = -1},
    {"nn.upsampling", 1, upsampling},
    {"qnn.concatenate", 5, quantized_concatenate, .takes_more_operands = true},
    {"variance", 2, variance},
    {0},
};
