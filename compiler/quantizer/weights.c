#include "compiler/quantizer/weights.h"

#include <math.h>

#include "compiler/graph/constants.h"
#include "compiler/quantizer/vta.h"

// The scales that are tried, relative to the one that just holds the largest weight. A larger one
// can suit a few weights better, and a smaller one many.
enum { CANDIDATES = 24 };
static const double first_candidate = 0.84, candidate_step = 0.01;

// The weights of one output channel lie in runs.
typedef struct {
  int64_t runs, run_length, channels;
} layout;

static int64_t position(const layout *self, int64_t channel, int64_t i) {
  return (i / self->run_length * self->channels + channel) * self->run_length +
         i % self->run_length;
}

static double squared_error(const float *weights, int64_t count, double scale) {
  float inverse = (float)(1 / scale);
  double total = 0;
  for (int64_t i = 0; i < count; i++) {
    float steps = weights[i] * inverse, error = steps - (float)td_nearest_byte(steps);
    total += error * error;
  }
  return total * scale * scale;
}

// With a finer one, a sum or the bias could overflow int32.
static double finest_scale(const td_int8_layer *layer, int64_t channel, double magnitudes) {
  double bias = fabs(layer->bias[channel]) / layer->input->coding.scale;
  return fmax(fmax(magnitudes * UINT8_MAX * 0x1p-30, bias * 0x1p-28), 0x1p-60);
}

static td_status choose_scale(const td_int8_plan *plan, td_int8_layer *layer, int64_t channel,
                              const float *weights, int64_t count) {
  double largest = 0, magnitudes = 0, least = INFINITY, previous = 0;
  for (int64_t i = 0; i < count; i++) {
    largest = fmax(largest, fabsf(weights[i]));
    magnitudes += fabsf(weights[i]);
  }
  if (!isfinite(magnitudes + layer->bias[channel]))
    return td_fail(TD_INVALID, "layer \"%s\" has a weight that is not finite", layer->name);
  double finest = finest_scale(layer, channel, magnitudes);
  for (int i = 0; i < CANDIDATES; i++) {
    double scale = fmax(largest / INT8_MAX * (first_candidate + i * candidate_step), finest);
    bool is_requantized_by_vta = plan->is_for_vta && layer->output;
    scale = is_requantized_by_vta ? td_cheap_weight_scale(layer, count, scale) : (float)scale;
    if (scale == previous) continue;
    double error = squared_error(weights, count, previous = scale);
    if (error < least) least = error, layer->scales[channel] = scale;
  }
  return TD_OK;
}

static td_status round_weights(const td_int8_plan *plan, td_int8_layer *layer, td_arena *scratch) {
  td_graph *graph = plan->graph, folding = {scratch, graph->folder};
  td_value reals = td_fold(&folding, layer->product->inputs.items[1]);
  TD_TRY(td_graph_take_error(&folding));
  int axis = layer->channels.weight_outputs;
  layout order = {td_size_value(td_dims_product(&reals->shape, 0, axis)),
                  td_size_value(td_dims_product(&reals->shape, axis + 1, reals->shape.rank)),
                  td_layer_channels(layer)};
  int64_t count = order.runs * order.run_length;
  td_tensor bytes = {NULL, TD_I8, td_shape_of(&reals->shape)};
  float *own;
  TD_TRY(td_arena_alloc_data(graph->arena, td_tensor_bytes(&bytes), &bytes.data));
  TD_TRY(td_arena_alloc_data(scratch, (size_t)count * sizeof *own, (void **)&own));
  layer->scales = TD_NEW_ARRAY(graph->arena, double, order.channels);
  td_settle_taps(&layer->taps);
  for (int64_t c = 0; c < order.channels; c++) {
    for (int64_t i = 0; i < count; i++)
      own[i] = (float)td_load_scalar(TD_F32, reals->data, position(&order, c, i)).real;
    TD_TRY(choose_scale(plan, layer, c, own, count));
    for (int64_t i = 0; i < count; i++) {
      int64_t at = position(&order, c, i);
      if (td_is_first_tap(&layer->taps, at))
        td_round_window(&layer->taps, (const char *)reals->data + (size_t)at * sizeof(float),
                        layer->scales[c], (int8_t *)bytes.data + at);
    }
  }
  layer->weights = td_literal(graph, &bytes);
  return TD_OK;
}

td_status td_round_weights(const td_int8_plan *plan, td_int8_layer *layer) {
  td_arena scratch = {0};
  td_status status = round_weights(plan, layer, &scratch);
  td_arena_release(&scratch);
  return status;
}
