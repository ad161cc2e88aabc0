// Convolutions and dense layers. A dense layer is a 1x1 convolution over a column of pixels.
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/passes/channels.h"
#include "compiler/ops/product.h"
#include "compiler/schedules/vta/legalize.h"
#include "compiler/schedules/vta/read.h"
#include "vta-driver/isa.h"

typedef struct {
  td_value input;
  td_vta_view view;
  int64_t groups, group_inputs, group_outputs; // in channels
  int64_t zero_point;                          // of the input, as int8
  int16_t *weights;                            // [outputs, rows, columns, group_inputs], centered
} product;

// How to step through the model's weights.
typedef struct {
  int64_t output, input, taps[2];
  int64_t multiplier; // see td_conv
} weight_strides;

static int64_t stride_of(const td_shape *shape, int axis) {
  int64_t stride = 1;
  for (int i = axis + 1; i < shape->rank; i++) stride *= shape->dims[i];
  return stride;
}

static int64_t outputs_of(const product *self) { return self->groups * self->group_outputs; }
static int64_t taps_of(const td_vta_layer *layer) {
  return layer->axes[0].size * layer->axes[1].size;
}

static td_status read_shapes(td_vta_reading *reading, td_value node, product *self,
                             weight_strides *strides) {
  td_graph *graph = reading->rewriter->graph;
  td_shape of_weights = td_shape_of(&node->inputs.items[1]->shape);
  const td_shape *shape = &of_weights;
  *self = (product){node->inputs.items[0], .groups = 1};
  if (shape->rank == 2) {
    int64_t rows = td_vta_elements(self->input) / shape->dims[1];
    *self = (product){td_reshape(graph, self->input, TD_DIMS(rows, shape->dims[1])),
                      {{TD_VTA_NO_AXIS, 1, 0, TD_VTA_NO_AXIS}},
                      1,
                      shape->dims[1],
                      shape->dims[0]};
    *strides = (weight_strides){shape->dims[1], 1, .multiplier = 1};
    return td_vta_set_window(
        reading->layer,
        &(td_window){1, .axes = {{1, 1, 1, .input = TD_SIZE(rows), .output = TD_SIZE(rows)}}});
  }
  td_op_call call = td_call_of(&reading->rewriter->ir, node);
  td_conv conv;
  call.attrs =
      td_attrs_with(reading->scratch, &call.attrs, TD_ATTRS(TD_TEXT("out_dtype", "int32")));
  if (!td_read_conv(&call, &conv)) return td_ir_take_error(call.ir);
  *self = (product){self->input, td_vta_view_of(&conv.window), conv.groups, conv.group_inputs,
                    conv.group_outputs};
  *strides =
      (weight_strides){stride_of(shape, conv.kernel_layout.outer),
                       stride_of(shape, conv.kernel_layout.channel), .multiplier = conv.multiplier};
  for (int i = 0; i < conv.window.rank; i++)
    strides->taps[i] = stride_of(shape, conv.kernel_layout.spatial[i]);
  return td_vta_set_window(reading->layer, &conv.window);
}

static td_status read_operands(td_vta_reading *reading, td_value node, product *self,
                               const weight_strides *strides) {
  td_graph *graph = reading->rewriter->graph;
  bool is_quantized = node->inputs.count > 2;
  td_value zero = td_scalar_like(graph, node, 0);
  const double *input_zero =
      td_vta_read_numbers(reading->scratch, graph, is_quantized ? node->inputs.items[2] : zero, 1);
  const double *weight_zeros =
      td_vta_read_numbers(reading->scratch, graph, is_quantized ? node->inputs.items[3] : zero,
                          outputs_of(self) / strides->multiplier);
  if (!input_zero || !weight_zeros)
    return td_fail(TD_UNSUPPORTED, "its zero points are not constants, with one for the input");
  self->zero_point = (int64_t)*input_zero + td_vta_recentering(self->input->type);
  if (self->zero_point != (int8_t)self->zero_point)
    return td_fail(TD_UNSUPPORTED, "the input's zero point is outside its type");

  td_value weights = td_fold(graph, node->inputs.items[1]);
  TD_TRY(td_status_copy(graph->error));
  int64_t taps = taps_of(reading->layer), width = reading->layer->axes[1].size;
  int16_t *next = self->weights =
      TD_NEW_ARRAY(reading->scratch, int16_t, outputs_of(self) * taps * self->group_inputs);
  for (int64_t o = 0; o < outputs_of(self); o++) {
    int64_t center = (int64_t)weight_zeros[o / strides->multiplier];
    if (llabs(center) > UINT8_MAX)
      return td_fail(TD_UNSUPPORTED, "a zero point of the weights is outside their type");
    for (int64_t tap = 0; tap < taps; tap++) {
      const uint8_t *at = (const uint8_t *)weights->data +
                          o / strides->multiplier * strides->output +
                          o % strides->multiplier * strides->input +
                          tap / width * strides->taps[0] + tap % width * strides->taps[1];
      for (int64_t c = 0; c < self->group_inputs; c++, at += strides->input)
        *next++ = (int16_t)((td_is_signed(weights->type) ? (int8_t)*at : *at) - center);
    }
  }
  return TD_OK;
}

// Groups are merged, with zeros between them, until their channels fill whole blocks.
static int64_t merge_groups(td_vta_layer *layer, const product *self) {
  int64_t block = td_vta_block(&layer->config);
  int64_t merged = block / td_gcd(td_gcd(self->group_inputs, self->group_outputs), block);
  merged = td_min64(merged, self->groups);
  layer->groups = td_ceil_div(self->groups, merged);
  layer->inputs = td_ceil_div(merged * self->group_inputs, block);
  layer->outputs = td_ceil_div(merged * self->group_outputs, block);
  return merged;
}

static td_status pack_weights(td_vta_layer *layer, const product *self) {
  int64_t block = td_vta_block(&layer->config), taps = taps_of(layer), parts = 1;
  int64_t merged = merge_groups(layer, self);
  for (int64_t i = 0; i < outputs_of(self) * taps * self->group_inputs; i++)
    while (self->weights[i] > parts * INT8_MAX || self->weights[i] < parts * INT8_MIN) parts++;
  td_tensor *packed = &layer->products[layer->product_count++].weights;
  *packed = (td_tensor){NULL, TD_I8,
                        TD_SHAPE(layer->groups, layer->outputs, layer->inputs, parts,
                                 layer->axes[0].size, layer->axes[1].size, block, block)};
  TD_TRY(td_check_size(TD_I8, &packed->shape));
  int8_t *tiles = packed->data = td_arena_alloc(layer->formula.arena, td_tensor_bytes(packed));
  const int16_t *next = self->weights;
  int log = layer->config.log_block;
  for (int64_t o = 0; o < outputs_of(self); o++) {
    int64_t first = o / self->group_outputs % merged * self->group_inputs;
    for (int64_t tap = 0; tap < taps; tap++)
      for (int64_t i = first; i < first + self->group_inputs; i++) {
        int64_t tile = ((o >> log) * layer->inputs + (i >> log)) * parts * taps + tap;
        for (int64_t rest = *next++; rest; tile += taps) {
          int8_t part = (int8_t)td_min64(td_max64(rest, INT8_MIN), INT8_MAX);
          tiles[(tile * block + (o & (block - 1))) * block + (i & (block - 1))] = part;
          rest -= part;
        }
      }
  }
  return TD_OK;
}

// What each output channel's sum can be, before its bias.
static td_status find_ranges(const td_vta_layer *layer, const product *self, td_interval *out) {
  int64_t depth = taps_of(layer) * self->group_inputs;
  int64_t least = INT8_MIN - self->zero_point, most = INT8_MAX - self->zero_point;
  for (int64_t o = 0; o < outputs_of(self); o++) {
    int64_t positive = 0, negative = 0;
    for (const int16_t *w = self->weights + o * depth; w < self->weights + (o + 1) * depth; w++) {
      positive += td_max64(*w, 0);
      negative += td_min64(*w, 0);
    }
    out[o] = (td_interval){positive * least + negative * most, positive * most + negative * least};
    if (out[o].high - out[o].low >= INT32_MAX)
      return td_fail(TD_UNSUPPORTED, "its sums can overflow int32");
  }
  return TD_OK;
}

static td_vta_interior find_interior(const td_vta_axis *axis, bool pads_are_right) {
  int64_t last = axis->output - 1;
  if (pads_are_right) return (td_vta_interior){0, last};
  int64_t first = td_min64(td_ceil_div(axis->before, axis->stride), last);
  int64_t fitting = td_floor_div(axis->before + axis->input - td_vta_reach(axis, 1), axis->stride);
  return (td_vta_interior){first, td_max64(first, td_min64(fitting, last))};
}

static bool tap_is_inside(const td_vta_layer *layer, int which, int64_t border, int64_t tap) {
  const td_vta_axis *axis = &layer->axes[which];
  const td_vta_interior *interior = &layer->interiors[which];
  int64_t output = border <= interior->first ? border : border + interior->last - interior->first;
  int64_t at = output * axis->stride + tap * axis->dilation - axis->before;
  return at >= 0 && at < axis->input;
}

// The sums plus `offsets`, as if the input had been centered on its zero point.
static td_vta_term add_offsets(td_vta_reading *reading, const product *self,
                               const int64_t *offsets) {
  td_vta_layer *layer = reading->layer;
  int64_t across = td_vta_border_classes(layer, 1), width = layer->axes[1].size;
  int64_t classes = td_vta_border_classes(layer, 0) * across, outputs = outputs_of(self);
  int64_t *rows = TD_NEW_ARRAY(reading->scratch, int64_t, classes * outputs);
  const int16_t *next = self->weights;
  for (int64_t o = 0; o < outputs; o++) {
    for (int64_t border = 0; border < classes; border++) rows[border * outputs + o] = offsets[o];
    for (int64_t tap = 0; tap < taps_of(layer); tap++) {
      int64_t total = 0;
      for (int64_t c = 0; c < self->group_inputs; c++) total += *next++;
      for (int64_t border = 0; border < classes; border++)
        if (tap_is_inside(layer, 0, border / across, tap / width) &&
            tap_is_inside(layer, 1, border % across, tap % width))
          rows[border * outputs + o] -= self->zero_point * total;
    }
  }
  return td_vta_add_by_border(&layer->formula, td_vta_sum(&layer->formula, 0), classes, rows);
}

static td_status build_formula(td_vta_reading *reading, const product *self,
                               const td_vta_chain *chain, const td_interval *ranges) {
  td_vta_formula *formula = &reading->layer->formula;
  int64_t count = formula->channels = chain->channels;
  if (!chain->scales) {
    formula->result = add_offsets(reading, self, chain->bias);
    for (const td_vta_link *link = chain->links.items;
         link < chain->links.items + chain->links.count; link++)
      formula->result = td_vta_apply(formula, link->operation, formula->result, link->values);
    return TD_OK;
  }
  td_vta_staircase *stairs = TD_NEW_ARRAY(reading->scratch, td_vta_staircase, count);
  td_vta_line *lines = TD_NEW_ARRAY(reading->scratch, td_vta_line, count);
  int64_t *offsets = TD_NEW_ARRAY(reading->scratch, int64_t, count);
  for (int64_t c = 0; c < count; c++)
    stairs[c] = td_vta_chain_staircase(
        reading->scratch, chain, c,
        (td_interval){ranges[c].low + chain->bias[c], ranges[c].high + chain->bias[c]});
  TD_TRY(td_vta_fit_lines((size_t)count, stairs, reading->tolerance, lines));
  for (int64_t c = 0; c < count; c++) offsets[c] = chain->bias[c] - lines[c].origin;
  return td_vta_apply_lines(formula, add_offsets(reading, self, offsets), lines, &formula->result);
}

static size_t count_upper_bytes(const td_vta_chain *chain, const td_interval *ranges) {
  size_t count = 0;
  for (int64_t c = 0; c < chain->channels && !td_vta_is_8_bit(chain->last->type); c++)
    while ((ranges[c].low + chain->bias[c]) >> 8 * count < INT8_MIN ||
           (ranges[c].high + chain->bias[c]) >> 8 * count > INT8_MAX)
      count++;
  return count;
}

// A LOAD pads by at most 15, and only around something that it loads.
static bool hardware_can_pad(const td_vta_layer *layer) {
  for (const td_vta_axis *axis = layer->axes; axis < layer->axes + 2; axis++) {
    int64_t most = td_min64(td_vta_reach(axis, 1) - 1, TD_VTA_MAX_PAD);
    if (axis->before > most || td_vta_reach(axis, axis->output) - axis->before - axis->input > most)
      return false;
  }
  return true;
}

// With few channels, as in a first layer, a pixel would leave most of a block empty. Then the CPU
// lays out whole patches, and the convolution becomes one of 1x1.
static td_status pack_operands(td_vta_reading *reading, product *self) {
  td_graph *graph = reading->rewriter->graph;
  td_vta_layer *layer = reading->layer;
  bool is_narrow = 2 * self->group_inputs <= td_vta_block(&layer->config) && taps_of(layer) > 1 &&
                   !td_vta_unpacked_view(self->input);
  if (self->groups == 1 && (is_narrow || !hardware_can_pad(layer))) {
    reading->inputs[0] = td_vta_pack_patches(graph, &layer->config, self->input, &self->view,
                                             layer->axes, self->zero_point);
    self->group_inputs *= taps_of(layer);
    for (td_vta_axis *axis = layer->axes; axis < layer->axes + 2; axis++)
      *axis = (td_vta_axis){1, 1, 1, 0, 0, axis->output, axis->output};
  }
  if (!hardware_can_pad(layer))
    return td_fail(TD_UNSUPPORTED, "its padding is over 15, or no smaller than its window");
  TD_TRY(pack_weights(layer, self));
  if (!reading->inputs[0])
    reading->inputs[0] =
        td_vta_pack(graph, &layer->config, self->input, &self->view, layer->groups * layer->inputs);
  layer->batches = td_size_value(reading->inputs[0]->shape.dims[TD_VTA_BATCHES]);
  for (int i = 0; i < 2; i++)
    layer->interiors[i] = find_interior(&layer->axes[i], !self->zero_point);
  return TD_OK;
}

static bool comes_from_bytes(td_value x) {
  while (td_is_op(x, "transpose")) x = x->inputs.items[0];
  return td_is_op(x, "qnn.dequantize") && td_vta_is_8_bit(x->inputs.items[0]->type);
}

static td_status explain_unfused(td_vta_reading *reading, td_value node) {
  td_channels channels;
  int64_t depth = 0;
  if (td_find_channels(&reading->rewriter->ir, node, &channels))
    depth = td_vta_elements(node->inputs.items[1]) / td_size_value(node->shape.dims[channels.axis]);
  if (depth * UINT8_MAX * UINT8_MAX > INT32_MAX)
    return td_fail(TD_UNSUPPORTED,
                   TD_VTA_UNFUSED ": with these weights, its sums of %" PRId64
                                  " products can overflow int32",
                   depth);
  return td_fail(TD_UNSUPPORTED,
                 TD_VTA_UNFUSED ": integers need fuse-quantized, one constant scale "
                                "for the input, and one for each output channel");
}

td_status td_vta_read_product(td_vta_reading *reading, td_value node) {
  if (comes_from_bytes(node->inputs.items[0]) && comes_from_bytes(node->inputs.items[1]))
    return explain_unfused(reading, node);
  td_dtype input = node->inputs.items[0]->type, weight = node->inputs.items[1]->type;
  if (!td_vta_is_8_bit(input) || !td_vta_is_8_bit(weight) || !td_dtype_equal(node->type, TD_I32))
    return td_fail(TD_UNSUPPORTED, "it takes %s and %s to %s, and VTA takes 8 bits to int32",
                   td_dtype_name(input), td_dtype_name(weight), td_dtype_name(node->type));
  if (!node->inputs.items[1]->is_constant)
    return td_fail(TD_UNSUPPORTED, "its weights are not constant");
  product self;
  weight_strides strides = {0};
  TD_TRY(read_shapes(reading, node, &self, &strides));
  TD_TRY(read_operands(reading, node, &self, &strides));
  bool is_dense = node->inputs.items[1]->shape.rank == 2;
  td_interval *ranges = TD_NEW_ARRAY(reading->scratch, td_interval, outputs_of(&self));
  TD_TRY(find_ranges(reading->layer, &self, ranges));
  td_vta_chain chain;
  TD_TRY(td_vta_read_chain(
      reading->scratch,
      &(td_vta_chain_start){reading->rewriter->graph, reading->users, reading->rewriter->original,
                            is_dense ? node->shape.rank - 1 : self.view.axes[TD_VTA_BLOCKS],
                            outputs_of(&self), ranges},
      &chain));
  reading->multiply_adds = td_vta_elements(node) * taps_of(reading->layer) * self.group_inputs;
  TD_TRY(pack_operands(reading, &self));
  reading->layer->op = td_vta_layer_op(is_dense ? "vta.dense" : "vta.conv2d", 1);
  reading->view = self.view;
  reading->last = chain.last;
  reading->upper_bytes = count_upper_bytes(&chain, ranges);
  return build_formula(reading, &self, &chain, ranges);
}
