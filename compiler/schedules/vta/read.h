// From operators of the graph to layers. A failure says why they must stay on the CPU.
#pragma once

#include "compiler/graph/rewrite.h"
#include "compiler/schedules/vta/chain.h"
#include "compiler/schedules/vta/layer.h"

typedef struct {
  td_rewriter *rewriter; // its node at hand is the first operator
  const td_map *users;   // in the graph before the pass
  td_arena *scratch;
  int64_t tolerance; // by how many steps a requantisation may be off

  // What a reader fills in. The layer comes with its config and its formula's arena.
  td_vta_layer *layer;
  td_value inputs[TD_VTA_MAX_INPUTS]; // in VTA's layout
  td_vta_view view;                   // of the result
  int64_t multiply_adds;              // of the model, not counting padding
  td_value last;                      // the last operator that the layer computes
  size_t upper_bytes;                 // that its values need, beyond the first
} td_vta_reading;

// `node` is the node at hand, with its inputs rewritten.
td_status td_vta_read_product(td_vta_reading *reading, td_value node);
td_status td_vta_read_addition(td_vta_reading *reading, td_value node);
td_status td_vta_read_max_pool(td_vta_reading *reading, td_value node);

// The rest is for those three.

// The layer's axes, from a window of one or two dimensions.
td_status td_vta_set_window(td_vta_layer *layer, const td_window *window);
// Makes the layer keep each channel apart, at the size of an input that is in VTA's layout.
void td_vta_set_channelwise(td_vta_reading *reading, td_value x, const td_vta_view *view);
// Adds a product whose sums are an input times `factor`, and returns them.
td_vta_term td_vta_widen(td_vta_layer *layer, size_t input, int8_t factor);
