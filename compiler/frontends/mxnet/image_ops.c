// Operators that resize or crop NCHW images.
#include <math.h>

#include "base/text.h"
#include "compiler/frontends/mxnet/operators.h"

static td_value resized(td_graph *graph, td_value x, const td_size *sizes, const char *method,
                        const char *mapping) {
  return td_apply(graph, "image.resize2d", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("size", 2, sizes), TD_TEXT("method", method),
                           TD_TEXT("coordinate_transformation_mode", mapping),
                           TD_TEXT("rounding_method", "floor")));
}

// "bilinear" only describes how the weight is usually filled.
static td_value upsample_by_weight(const td_relay_call *call, int64_t scale) {
  if (!td_mxnet_has_operands(call, 2)) return call->x;
  td_value weight = td_mxnet_weight(call, 1);
  int64_t groups = td_relay_int(call, "num_filter", 0), side = 2 * scale - scale % 2;
  if (!td_require_equal_dims(&weight->shape, &TD_DIMS(groups, 1, side, side)))
    return td_relay_fail(call, "the weight %s does not fit scale and num_filter",
                         td_dims_format(&weight->shape).text);
  return td_apply(
      call->graph, "nn.conv2d_transpose", TD_VALUES(call->x, weight),
      TD_ATTRS(TD_INT("strides", scale), TD_INT("padding", scale / 2), TD_INT("groups", groups)));
}

// Further operands are brought to the size of the first one's result.
static td_value upsampling(const td_relay_call *call) {
  td_graph *graph = call->graph;
  int64_t scale = td_mxnet_required_int(call, "scale");
  if (scale < 1) return td_relay_fail(call, "scale must be positive");
  if (!td_mxnet_has_rank(call, call->x, 4, 4)) return call->x;
  if (td_mxnet_is(call, "sample_type", "bilinear")) return upsample_by_weight(call, scale);
  const td_size *dims = call->x->shape.dims,
                sizes[] = {td_size_mul(dims[2], scale), td_size_mul(dims[3], scale)};
  td_value y = resized(graph, call->x, sizes, "nearest_neighbor", "asymmetric");
  for (size_t i = 1; i < call->operands.count; i++) {
    td_value next =
        resized(graph, call->operands.items[i], sizes, "nearest_neighbor", "asymmetric");
    y = td_mxnet_is(call, "multi_input_mode", "sum") ? td_plus(graph, y, next)
                                                     : td_concatenate(graph, TD_VALUES(y, next), 1);
  }
  return y;
}

// In float32, and rounded down.
static td_size scaled_extent(const td_relay_call *call, td_size extent, const char *name) {
  float scale = (float)td_relay_real(call, name, 0);
  if (!(scale > 0 && scale <= INT16_MAX)) {
    td_relay_fail(call, "%s must be from 0 to %d", name, INT16_MAX);
    return extent;
  }
  if (scale == floorf(scale)) return td_size_mul(extent, (int64_t)scale);
  return TD_SIZE((int64_t)(scale * (float)td_fixed(call->graph, "the size of the image", extent)));
}

static td_size resized_extent(const td_relay_call *call, int axis) {
  const char *mode = td_relay_text(call, "mode", "size"),
             *scale = axis == 2 ? "scale_height" : "scale_width";
  td_size extent = call->x->shape.dims[axis], odd = td_size_mod(extent, 2),
          even = td_size_sub(1, odd);
  if (td_streq(mode, "like")) return call->operands.items[1]->shape.dims[axis];
  if (td_streq(mode, "to_even_down")) return td_size_sub(extent, odd);
  if (td_streq(mode, "to_even_up")) return td_size_add(extent, odd);
  if (td_streq(mode, "to_odd_down")) return td_size_sub(extent, even);
  if (td_streq(mode, "to_odd_up")) return td_size_add(extent, even);
  if (td_streq(mode, "odd_scale"))
    return td_size_add(scaled_extent(call, td_size_sub(extent, odd), scale), odd);
  // MXNet looks only at the height to see whether scales are given.
  if (td_find_attr(&call->attrs, "scale_height")) return scaled_extent(call, extent, scale);
  return TD_SIZE(td_relay_int(call, axis == 2 ? "height" : "width", 1));
}

static td_value bilinear_resize(const td_relay_call *call) {
  td_mxnet_has_operands(call, 1 + td_mxnet_is(call, "mode", "like"));
  for (size_t i = 0; i < call->operands.count; i++)
    if (!td_mxnet_has_rank(call, call->operands.items[i], 4, 4)) return call->x;
  td_size sizes[] = {resized_extent(call, 2), resized_extent(call, 3)};
  return resized(call->graph, call->x, sizes, "linear",
                 td_relay_int(call, "align_corners", 1) ? "align_corners" : "pytorch_half_pixel");
}

static td_value adaptive_average(const td_relay_call *call) {
  td_shape sizes = td_relay_shape(call, "output_size");
  if (!sizes.rank || (sizes.dims[0] == 1 && sizes.dims[sizes.rank - 1] == 1))
    return td_unary_op(call->graph, "nn.global_avg_pool2d", call->x);
  return td_mxnet_by_relay(call->graph, "nn.adaptive_avg_pool2d", call->operands, call->attrs);
}

// A second operand only lends its height and width.
static td_value crop(const td_relay_call *call) {
  td_value x = call->x, last = call->operands.items[call->operands.count - 1];
  if (call->operands.count > 1) td_mxnet_has_operands(call, 2);
  if (!td_mxnet_has_rank(call, x, 4, 4) || !td_mxnet_has_rank(call, last, 4, 4)) return x;
  td_shape offset = td_relay_shape(call, "offset"), stated = td_relay_shape(call, "h_w");
  if (call->operands.count == 1 && (stated.dims[0] < 1 || stated.dims[1] < 1))
    return td_relay_fail(call, "h_w must give a height and a width");
  for (int i = 0; i < 2; i++) {
    td_size size = call->operands.count == 2 ? last->shape.dims[i + 2] : TD_SIZE(stated.dims[i]),
            centred = td_size_div(td_size_sub(x->shape.dims[i + 2], size), 2);
    x = td_mxnet_part(call, x, i + 2,
                      td_relay_int(call, "center_crop", 0) ? centred : TD_SIZE(offset.dims[i]),
                      size);
  }
  return x;
}

const td_mxnet_op td_mxnet_image_ops[] = {
    {{"UpSampling", 1, upsampling, .takes_more_operands = true},
     "scale num_filter num_args sample_type=nearest|bilinear multi_input_mode=concat|sum"},
    {{"_contrib_BilinearResize2D", 1, bilinear_resize, .takes_more_operands = true},
     "height width scale_height scale_width align_corners "
     "mode=size|like|odd_scale|to_even_down|to_even_up|to_odd_down|to_odd_up"},
    {{"_contrib_AdaptiveAvgPooling2D", 1, adaptive_average}, "output_size"},
    {{"Crop", 1, crop, .takes_more_operands = true}, "num_args offset h_w center_crop"},
    {{0}},
};
