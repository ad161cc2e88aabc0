// VTA's layout for activations: int8 [batch blocks, channel blocks, rows, columns, batch, block].
// The CPU converts to and from it, and between two of VTA's layers the conversions cancel.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/ops/window.h"
#include "vta-driver/config.h"

enum { TD_VTA_NO_AXIS = -1 };
enum { TD_VTA_BATCHES, TD_VTA_BLOCKS, TD_VTA_ROWS, TD_VTA_COLUMNS, TD_VTA_RANK = 6 };

// Which axes of an ordinary tensor make VTA's first four. It may lack any but the channels.
typedef struct {
  int axes[TD_VTA_COLUMNS + 1];
} td_vta_view;

// A td_window_axis of numbers.
typedef struct {
  int64_t size, stride, dilation, before, after, input, output;
} td_vta_axis;

// A layer has only fixed shapes.
static inline int64_t td_vta_dim(const td_te *te, int axis) {
  return td_size_value(td_extent(te, axis));
}
static inline int64_t td_vta_elements(td_value x) {
  return td_size_value(td_dims_elements(&x->shape));
}

td_vta_view td_vta_view_of(const td_window *window);
// The extent along one of VTA's axes, before blocking.
int64_t td_vta_extent(const td_dims *shape, const td_vta_view *view, int axis);
bool td_vta_is_8_bit(td_dtype type);
// What is added to a value of this type to make it int8.
int64_t td_vta_recentering(td_dtype type);

// With at least `blocks` blocks of channels. Lanes beyond the tensor's own hold anything.
td_value td_vta_pack(td_graph *graph, const td_vta_config *config, td_value x,
                     const td_vta_view *view, int64_t blocks);
// The same for the patches under a window, each as the channels of one pixel in the order
// [row, column, channel]. `fill` is the int8 that pads.
td_value td_vta_pack_patches(td_graph *graph, const td_vta_config *config, td_value x,
                             const td_vta_view *view, const td_vta_axis *axes, int64_t fill);
// The result has the type and shape of `like`. `bytes` hold its elements' bytes, lowest first.
td_value td_vta_unpack(td_graph *graph, td_values bytes, const td_vta_view *view, td_value like);
// NULL unless td_vta_unpack made it.
const td_vta_view *td_vta_unpacked_view(td_value value);
