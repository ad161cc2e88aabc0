// What the readers share, and max pooling, which needs little more.
#include "compiler/schedules/vta/read.h"

#include "base/checked.h"
#include "compiler/ops/pooling.h"
#include "vta-driver/isa.h"

enum { MAX_POOL_TAPS = 256 };

static td_vta_axis in_numbers(const td_window_axis *axis) {
  return (td_vta_axis){axis->size,
                       axis->stride,
                       axis->dilation,
                       td_size_value(axis->before),
                       td_size_value(axis->after),
                       td_size_value(axis->input),
                       td_size_value(axis->output)};
}

td_status td_vta_set_window(td_vta_layer *layer, const td_window *window) {
  for (int i = 0; i < 2; i++) {
    layer->axes[i] =
        i < window->rank ? in_numbers(&window->axes[i]) : (td_vta_axis){1, 1, 1, 0, 0, 1, 1};
    layer->interiors[i] = (td_vta_interior){0, layer->axes[i].output - 1};
  }
  if (layer->axes[1].input * layer->axes[0].stride <= TD_VTA_MAX_SIZE) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "its rows are too long for a LOAD");
}

void td_vta_set_channelwise(td_vta_reading *reading, td_value x, const td_vta_view *view) {
  td_vta_layer *layer = reading->layer;
  layer->groups =
      td_ceil_div(td_vta_extent(&x->shape, view, TD_VTA_BLOCKS), td_vta_block(&layer->config));
  layer->inputs = layer->outputs = layer->formula.channels = 1;
  reading->view = *view;
  reading->inputs[0] =
      td_vta_pack(reading->rewriter->graph, &layer->config, x, view, layer->groups);
  td_shape packed = td_shape_of(&reading->inputs[0]->shape);
  const int64_t *dims = packed.dims;
  layer->batches = dims[TD_VTA_BATCHES];
  for (int i = 0; i < 2; i++)
    layer->axes[i] = (td_vta_axis){1, 1, 1, 0, 0, dims[TD_VTA_ROWS + i], dims[TD_VTA_ROWS + i]};
}

td_vta_term td_vta_widen(td_vta_layer *layer, size_t input, int8_t factor) {
  int64_t block = td_vta_block(&layer->config);
  int8_t *diagonal = TD_NEW_ARRAY(layer->formula.arena, int8_t, block * block);
  for (int64_t i = 0; i < block; i++) diagonal[i * block + i] = factor;
  layer->products[layer->product_count] =
      (td_vta_product){input, {NULL, TD_I8, TD_SHAPE(1, 1, 1, 1, 1, 1, block, block), diagonal}};
  return td_vta_sum(&layer->formula, (int64_t)layer->product_count++);
}

// Repeating the edge in place of padding is right if every window that pads also has the edge.
static bool edge_can_pad(const td_vta_axis *axis) {
  int64_t after = td_vta_reach(axis, axis->output) - axis->before - axis->input;
  return td_max64(axis->before, after) < (axis->dilation > 1 ? 1 : axis->size);
}

td_status td_vta_read_max_pool(td_vta_reading *reading, td_value node) {
  td_value x = node->inputs.items[0];
  if (!td_vta_unpacked_view(x)) return td_fail(TD_UNSUPPORTED, "its input is not on VTA");
  td_vta_layer *layer = reading->layer;
  td_op_call call = td_call_of(&reading->rewriter->ir, node);
  td_window window;
  if (!td_read_pool_window(&call, &window)) return td_ir_take_error(call.ir);
  td_vta_view view = td_vta_view_of(&window);
  td_vta_set_channelwise(reading, x, &view);
  TD_TRY(td_vta_set_window(layer, &window));
  int64_t taps = layer->axes[0].size * layer->axes[1].size;
  if (taps > MAX_POOL_TAPS) return td_fail(TD_UNSUPPORTED, "its window is too large");
  if (!edge_can_pad(&layer->axes[0]) || !edge_can_pad(&layer->axes[1]))
    return td_fail(TD_UNSUPPORTED, "it pads a dilated window, or by a whole window");

  layer->op = td_vta_layer_op("vta.max_pool2d", 1);
  layer->pools = true;
  td_vta_formula *formula = &layer->formula;
  formula->temporaries = 1;
  formula->result = td_vta_widen(layer, 0, 1);
  for (int64_t tap = 1; tap < taps; tap++)
    formula->result = td_vta_combine(formula, TD_MAX, formula->result, td_vta_sum(formula, tap));
  reading->last = reading->rewriter->original;
  return TD_OK;
}
