// Convolutions and matrix products as tiled products. A convolution's rows are the output's pixels,
// its depth is the taps and their channels, and its groups are batches. A quantised dense layer is
// a convolution whose window has no axes.
#include "compiler/ops/product.h"
#include "compiler/ops/reduction.h"
#include "compiler/schedules/gpu/product.h"

typedef struct {
  td_layer layer;
  td_te *padded;
  td_dtype input_type; // as it enters the product
} convolution;

// The taps, and after them the channel.
static void locate_depth(const td_conv *conv, td_expr depth, td_expr *out) {
  int rank = conv->window.rank;
  td_size dims[TD_MAX_RANK];
  for (int i = 0; i < rank; i++) dims[i] = TD_SIZE(conv->window.axes[i].size);
  dims[rank] = TD_SIZE(conv->group_inputs);
  td_unflatten_index(conv->input->ir, depth, rank + 1, dims, out);
}

static td_expr read_pixels(const void *context, const td_expr *at) {
  const convolution *self = context;
  const td_conv *conv = &self->layer.conv;
  td_ir *ir = conv->input->ir;
  int last = conv->shape.rank - 1;
  td_expr taps[TD_MAX_RANK], position[TD_MAX_RANK];
  locate_depth(conv, at[2], taps);
  td_unflatten_index(ir, at[1], last, conv->shape.dims, position);
  position[last] = td_add(ir, td_muli(ir, at[0], conv->group_inputs), taps[conv->window.rank]);
  td_expr x = conv->window.rank
                  ? td_window_at(&conv->window, self->padded, position, position[last], taps)
                  : td_at(conv->input, position);
  return td_layer_input(&self->layer, x, self->input_type);
}

static td_expr read_weights(const void *context, const td_expr *at) {
  const td_layer *layer = &((const convolution *)context)->layer;
  const td_conv *conv = &layer->conv;
  td_ir *ir = conv->input->ir;
  td_expr taps[TD_MAX_RANK];
  locate_depth(conv, at[1], taps);
  return td_layer_weight(layer, td_add(ir, td_muli(ir, at[0], conv->group_outputs), at[2]),
                         taps[conv->window.rank], taps);
}

// Dots take bytes as they are, so the weights' totals must be known, for the zero point's share.
static void choose_integers(const td_kernel_site *site, convolution *self, td_gpu_product *shape) {
  const td_layer *layer = &self->layer;
  if (td_gpu_limits_of(site->target).has_int8_dots && layer->is_symmetric &&
      layer->conv.weights->is_constant) {
    shape->arithmetic = TD_BYTE_DOTS;
    self->input_type = TD_I8;
  }
  shape->types[0] = self->input_type;
  shape->types[1] = td_gpu_weight_type(layer);
}

static td_te *define_convolution(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  convolution *self = TD_NEW(&ir->arena, convolution);
  const td_layer *layer = &self->layer;
  const td_conv *conv = &layer->conv;
  if (td_is_matmul(site->call->op) || !td_read_layer(site->call, &self->layer) ||
      td_is_depthwise(layer))
    return NULL;
  int last = conv->shape.rank - 1;
  td_gpu_product shape = {TD_SIZE(conv->groups), td_dims_product(&conv->shape, 0, last),
                          TD_SIZE(conv->group_outputs),
                          TD_SIZE(conv->group_inputs * td_window_taps(&conv->window))};
  self->padded = td_pad_for_window(&conv->window, conv->input, layer->input_zero);
  self->input_type = conv->sum_type;
  if (layer->is_quantized) choose_integers(site, self, &shape);
  td_tiled_product *product = TD_NEW(&ir->arena, td_tiled_product);
  *product = (td_tiled_product){shape,
                                td_type(conv->input),
                                conv->sum_type,
                                {read_pixels, read_weights},
                                self,
                                .runs = {TD_SIZE(conv->group_inputs), TD_SIZE(1)},
                                .has_odd_order = conv->groups > 1};
  if (!td_define_gpu_product(site, product)) return NULL;

  td_te *out = td_compute_over(ir, "conv", conv->shape);
  td_expr group = td_index(ir, 0), column = out->axes[last];
  if (conv->groups > 1) {
    group = td_divi(ir, column, conv->group_outputs);
    column = td_modi(ir, column, conv->group_outputs);
  }
  td_expr pixel = td_flatten_index(ir, last, conv->shape.dims, out->axes),
          sum = td_without_zero_point(layer, self->input_type,
                                      td_gpu_product_at(product, group, pixel, column),
                                      out->axes[last]);
  return td_define(out, td_cast(ir, conv->result_type, sum));
}

// What is too thin for tiles, as a convolution of one pixel is, gains from weights with the outputs
// last: neighbouring threads then read neighbouring weights.
static td_te *define_thin_convolution(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  td_conv conv;
  if (!td_conv_rank(site->call->op) || !td_read_conv(site->call, &conv) ||
      !td_is_channels_last(&conv.window.layout, conv.window.rank) || !conv.weights->is_constant)
    return NULL;
  int rank = conv.window.rank;
  td_dims shape = {rank + 2};
  for (int i = 0; i < rank; i++) shape.dims[i] = TD_SIZE(conv.window.axes[i].size);
  shape.dims[rank] = TD_SIZE(conv.group_inputs);
  shape.dims[rank + 1] = conv.shape.dims[rank + 1];
  td_te *packed = td_compute_over(ir, "packed", shape),
        *sums = td_compute_over(ir, "sums", conv.shape);
  td_define(packed,
            td_conv_weight(&conv, packed->axes[rank + 1], packed->axes[rank], packed->axes));

  td_expr at[TD_MAX_RANK];
  td_add_window_axes(&conv.window, sums, at);
  at[rank] = td_reduce_along(sums, "c", conv.group_inputs);
  at[rank + 1] = sums->axes[rank + 1];
  td_te *padded =
      td_pad_for_window(&conv.window, conv.input, td_number(ir, td_type(conv.input), 0));
  td_expr x = td_conv_input(&conv, padded, sums->axes, at[rank + 1], at[rank], at);
  return td_converted(td_define_reduction(sums, TD_ADD, td_mul(ir, x, td_at(packed, at))),
                      conv.result_type);
}

static td_expr read_left(const void *matmul, const td_expr *at) {
  return td_matmul_left(matmul, at[0], at[1], at[2]);
}

static td_expr read_right(const void *matmul, const td_expr *at) {
  return td_matmul_right(matmul, at[0], at[1], at[2]);
}

static td_te *define_matmul(td_kernel_site *site) {
  td_ir *ir = site->call->ir;
  td_matmul *matmul = TD_NEW(&ir->arena, td_matmul);
  if (!td_is_matmul(site->call->op) || !td_read_matmul(site->call, matmul)) return NULL;
  td_tiled_product *product = TD_NEW(&ir->arena, td_tiled_product);
  *product = (td_tiled_product){{matmul->batches, matmul->rows, matmul->columns, matmul->depth},
                                td_type(matmul->left),
                                matmul->sum_type,
                                {read_left, read_right},
                                matmul,
                                .runs = {matmul->left_transposed ? TD_SIZE(1) : matmul->depth,
                                         matmul->right_transposed ? TD_SIZE(1) : matmul->columns},
                                .row_axis = !matmul->is_dense};
  if (!td_define_gpu_product(site, product)) return NULL;
  td_te *totals =
      td_compute_over(ir, "totals", TD_DIMS(matmul->batches, matmul->rows, matmul->columns));
  const td_expr *at = totals->axes;
  return td_matmul_result(matmul,
                          td_define(totals, td_gpu_product_at(product, at[0], at[1], at[2])));
}

const td_algorithm td_gpu_convolution = {"tiled", define_convolution, td_schedule_gpu_product},
                   td_gpu_thin_convolution = {"direct", define_thin_convolution,
                                              td_schedule_plain_on_gpu},
                   td_gpu_matmul = {"tiled", define_matmul, td_schedule_gpu_product};
