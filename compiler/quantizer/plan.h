// What in a float graph is to have 8 bits, and what calibration has found out about it.
#pragma once

#include "compiler/graph/passes/channels.h"
#include "compiler/quantizer/ranges.h"
#include "compiler/quantizer/taps.h"

// Activations that share one scale and zero point, such as a layer's sums, their ReLU and its pool.
typedef struct {
  td_value observed; // the values that count: usually those of the last of them
  bool is_final;     // no layer comes after it
  td_histogram values;
  td_quantization coding;
} td_site;

// A convolution or dense layer, with the constants that are added to it.
typedef struct {
  const char *name;
  td_value product, result;
  td_channels channels;
  td_taps taps;
  td_site *input, *output; // without the second, its sums become reals again
  double *bias, *scales;   // one for each channel
  td_value weights;        // int8
} td_int8_layer;

typedef struct {
  td_site *terms[2], *sum;
} td_int8_addition;

typedef struct {
  td_graph *graph;
  bool is_for_vta;
  TD_LIST(td_int8_layer *) layers;
  TD_LIST(td_site *) sites;
  TD_LIST(td_int8_addition) additions; // each before those that read it
  td_words kept;                       // the layers that stay in float
  td_map layer_of;                     // by its result
  td_map site_of;                      // a value
  td_map integers;                     // a set of the values that integer operators can compute
} td_int8_plan;

// `kept` has names of layers, or patterns as for files.
td_status td_plan_quantization(td_graph *graph, bool is_for_vta, const td_words *kept,
                               td_int8_plan *out);

static inline td_value td_layer_input(const td_int8_layer *layer) {
  return layer->product->inputs.items[0];
}
static inline int64_t td_layer_channels(const td_int8_layer *layer) {
  return td_size_value(layer->product->shape.dims[layer->channels.axis]);
}
