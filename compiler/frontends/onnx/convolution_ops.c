// Convolutions, and Col2Im, which is a transposed one.
#include "base/checked.h"
#include "compiler/frontends/onnx/window.h"

td_value td_onnx_convolve(const td_onnx_call *call, const char *core, td_value weights,
                          td_values inputs, td_attrs more) {
  td_graph *graph = call->graph;
  td_onnx_window shape;
  if (!td_onnx_read_window(call, weights, &shape)) return weights;
  return td_onnx_apply_windowed(
      graph, td_arena_printf(graph->arena, "%s%dd", core, shape.rank), &shape, inputs,
      td_attrs_with(graph->arena, &more,
                    TD_ATTRS(TD_INT("groups", td_onnx_size(call, "group", 1)))));
}

static td_value with_bias(td_graph *graph, td_value y, td_value bias) {
  return bias ? td_apply(graph, "nn.bias_add", TD_VALUES(y, bias), TD_ATTRS(TD_INT("axis", 1))) : y;
}

static td_value conv(const td_onnx_call *call) {
  td_value x = call->inputs.items[0], weights = call->inputs.items[1];
  return with_bias(call->graph,
                   td_onnx_convolve(call, "nn.conv", weights, TD_VALUES(x, weights), TD_NO_ATTRS),
                   td_onnx_input(call, 2));
}

static td_value convolve_transposed(td_graph *graph, const td_onnx_window *shape, td_values inputs,
                                    int64_t groups, const int64_t *extra) {
  return td_onnx_apply_windowed(
      graph, td_arena_printf(graph->arena, "nn.conv%dd_transpose", shape->rank), shape, inputs,
      TD_ATTRS(TD_INT("groups", groups), TD_INTS("output_padding", shape->rank, extra)));
}

static td_value conv_transpose(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1];
  td_onnx_window shape;
  int64_t extra[TD_MAX_WINDOW_RANK], wanted[TD_MAX_WINDOW_RANK];
  if (!td_onnx_window_attributes(call, &x->shape, &weights->shape, 2, &shape)) return x;
  td_onnx_window_items(call, "output_padding", shape.rank, 0, extra);
  bool has_shape = td_onnx_window_items(call, "output_shape", shape.rank, 1, wanted);
  for (int i = 0;
       i < shape.rank && !graph->error && (has_shape || shape.rule >= TD_ONNX_SAME_UPPER); i++) {
    td_size input = x->shape.dims[i + 2],
            output = has_shape ? TD_SIZE(wanted[i]) : td_size_mul(input, shape.strides[i]);
    int64_t excess =
        extra[i] + td_fixed(graph, "the padding that output_shape asks for",
                            td_size_sub(td_onnx_window_span(&shape, i, input), output));
    td_onnx_share_padding(&shape, i, TD_SIZE(td_max64(excess, 0)));
    extra[i] -= td_min64(excess, 0);
  }
  return with_bias(graph,
                   convolve_transposed(graph, &shape, TD_VALUES(x, weights),
                                       td_onnx_size(call, "group", 1), extra),
                   td_onnx_input(call, 2));
}

// A transposed convolution whose kernels each have a single 1.
static td_value columns_to_image(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  td_dims sizes = td_onnx_shape_input(call, 1), block = td_onnx_shape_input(call, 2),
          image = TD_DIMS(1, 1);
  if (!td_onnx_has_rank(call, 0, 3, 3)) return x;
  if (sizes.rank != block.rank || sizes.rank > TD_MAX_WINDOW_RANK)
    return td_graph_fail(graph, TD_UNSUPPORTED,
                         "image_shape and block_shape must both have 1 to 3 items");
  for (int i = 0; i < sizes.rank; i++) image.dims[image.rank++] = sizes.dims[i];
  td_onnx_window shape;
  if (!td_onnx_window_attributes(call, &image, &block, 0, &shape)) return x;
  int64_t extra[TD_MAX_WINDOW_RANK];
  td_size taps = td_dims_elements(&block), channels = td_size_div(x->shape.dims[1], taps);
  td_dims columns = TD_DIMS(td_size_mul(x->shape.dims[0], channels), taps),
          kernel = TD_DIMS(taps, 1);
  for (int i = 0; i < shape.rank; i++) {
    columns.dims[columns.rank++] = td_onnx_window_count(&shape, i, sizes.dims[i], false);
    kernel.dims[kernel.rank++] = block.dims[i];
    td_size rest = td_size_mod(td_onnx_window_slack(&shape, i, sizes.dims[i]), shape.strides[i]);
    extra[i] = td_size_is_fixed(rest) ? td_size_value(rest) : shape.strides[i] - 1;
  }
  td_value tap = td_iota(graph, taps),
           ones = td_binary_op(graph, "equal", td_along_axis(graph, tap, 0, 2), tap);
  td_values inputs = TD_VALUES(td_reshape(graph, x, columns),
                               td_reshape(graph, td_cast_to(graph, ones, x->type), kernel));
  image.dims[0] = x->shape.dims[0];
  image.dims[1] = channels;
  td_value y = convolve_transposed(graph, &shape, inputs, 1, extra);
  for (int i = 0; i < shape.rank; i++) y = td_slice(graph, y, i + 2, TD_SIZE(0), sizes.dims[i]);
  return td_reshape(graph, y, image);
}

// [images, 2, kernel rows, kernel columns, rows, columns] of x and y, where each tap samples.
static td_value deformed_taps(td_graph *graph, const td_onnx_window *shape, td_value offsets,
                              td_size images) {
  td_size rows = offsets->shape.dims[2], columns = offsets->shape.dims[3];
  offsets = td_reshape(graph, offsets,
                       TD_DIMS(images, shape->sizes[0], shape->sizes[1], 2, rows, columns));
  offsets = td_move_axis(graph, offsets, 3, 1);
  td_value places[2];
  for (int i = 0; i < 2; i++) {
    td_value regular =
        td_move_axis(graph, td_onnx_tap_positions(graph, shape, i, i ? columns : rows), 0, 1);
    regular =
        td_reshape(graph, regular,
                   i ? TD_DIMS(shape->sizes[1], 1, columns) : TD_DIMS(shape->sizes[0], 1, rows, 1));
    places[1 - i] = td_plus(graph, td_slice(graph, offsets, 1, TD_SIZE(i), TD_SIZE(i + 1)),
                            td_cast_to(graph, regular, offsets->type));
  }
  return td_concatenate(graph, (td_values){places, 2}, 1);
}

static td_value deform_conv(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1],
           offsets = call->inputs.items[2], mask = td_onnx_input(call, 4);
  int64_t groups = td_onnx_size(call, "group", 1), sets = td_onnx_size(call, "offset_group", 1);
  td_onnx_window shape;
  for (size_t i = 0; i < 3; i++) td_onnx_has_rank(call, i, 4, 4);
  if (!td_onnx_read_window(call, weights, &shape)) return x;
  const td_size *dims = x->shape.dims, images = td_size_mul(dims[0], sets),
                filters = weights->shape.dims[0];
  td_value grid = deformed_taps(graph, &shape, offsets, images);
  td_value samples = td_apply(
      graph, "image.grid_sample",
      TD_VALUES(td_reshape(graph, x, TD_DIMS(images, td_size_div(dims[1], sets), dims[2], dims[3])),
                grid),
      TD_ATTRS(TD_INT("in_pixels", 1)));
  td_dims of_mask = samples->shape;
  of_mask.dims[1] = TD_SIZE(1);
  if (mask) samples = td_times(graph, samples, td_reshape(graph, mask, of_mask));
  td_size depth = td_merge_axes(graph, weights, 1, 4)->shape.dims[1], rows = offsets->shape.dims[2],
          columns = offsets->shape.dims[3];
  td_value y = td_matrix_product(
      graph, td_reshape(graph, weights, TD_DIMS(groups, td_size_div(filters, groups), depth)),
      td_reshape(graph, samples, TD_DIMS(dims[0], groups, depth, td_size_mul(rows, columns))));
  return with_bias(graph, td_reshape(graph, y, TD_DIMS(dims[0], filters, rows, columns)),
                   td_onnx_input(call, 3));
}

const td_onnx_op td_onnx_convolution_ops[] = {
    {"Conv", 1, 2, conv},
    {"ConvTranspose", 1, 2, conv_transpose},
    {"DeformConv", 19, 3, deform_conv},
    {"Col2Im", 18, 3, columns_to_image, .deciding = 1 << 2, .sizing = 1 << 1},
    {0},
};
