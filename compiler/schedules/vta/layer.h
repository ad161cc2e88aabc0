// A layer is one kernel of VTA's. The GEMM core makes sums of its inputs, and the ALU makes the
// result of the sums. Additions and pools are layers too, whose weights merely widen the inputs.
#pragma once

#include "compiler/schedules/vta/formula.h"
#include "compiler/schedules/vta/layout.h"
#include "compiler/te/schedule.h"

enum { TD_VTA_MAX_INPUTS = 2, TD_VTA_MAX_PRODUCTS = 6 };

// The axes of packed weights. A weight that does not fit int8 is the sum of several parts. If there
// is one group of weights, all groups of the layer share it.
enum { TD_VTA_WEIGHT_GROUPS, TD_VTA_WEIGHT_PARTS = 3, TD_VTA_WEIGHT_RANK = 8 };

typedef struct {
  size_t input;
  td_tensor weights; // int8 [groups, outputs, inputs, parts, rows, columns, block, block]
} td_vta_product;

// The hardware pads with 0 where the zero point belongs, which the bias makes up for. Along one
// axis, the outputs from `first` to `last` share a bias, and each of the others has its own.
typedef struct {
  int64_t first, last;
} td_vta_interior;

typedef struct {
  int64_t groups, outputs, inputs; // in blocks; several groups only with all their outputs
  int64_t rows, columns;           // the columns divide the layer's
  // The axis along which neighbouring tiles go to two virtual threads.
  enum { TD_VTA_ONE_THREAD, TD_VTA_OVER_CHANNELS, TD_VTA_OVER_ROWS, TD_VTA_OVER_COLUMNS } threads;
  bool keeps_weights;     // they are loaded once for all the pixels
  bool finishes_by_block; // the ALU takes one block of channels at a time, not the whole tile
} td_vta_tiling;

typedef struct {
  td_op op; // first, so that a node leads back to its layer
  td_vta_config config;
  int64_t batches, groups, outputs, inputs; // in blocks, and the last two per group
  td_vta_axis axes[2];
  bool pools; // the window is not the product's: the formula gets the sum under each tap
  td_vta_product products[TD_VTA_MAX_PRODUCTS];
  size_t product_count;
  td_vta_interior interiors[2];
  td_vta_formula formula;
  td_vta_tiling tiling;
} td_vta_layer;

static inline int64_t td_vta_reach(const td_vta_axis *axis, int64_t outputs) {
  return (outputs - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
}
// The window's axes as they lie in INP. Rows that a stride skips altogether are not loaded.
td_vta_axis td_vta_loaded_axis(const td_vta_layer *layer, int axis);
// How many different biases there are along an axis.
int64_t td_vta_border_classes(const td_vta_layer *layer, int axis);

// A layer's tensor expression. Its tensors have an axis of groups before that of the blocks.
typedef struct {
  td_tes arguments; // the inputs, then constants that have their data
  td_te *windows[TD_VTA_MAX_INPUTS];
  td_te *weights[TD_VTA_MAX_PRODUCTS], *sums[TD_VTA_MAX_PRODUCTS];
  td_te *constants; // the formula's rows; NULL if it has none
  td_te *result;
} td_vta_stages;

td_vta_stages td_vta_define_layer(td_ir *ir, const td_vta_layer *layer, td_te *const *inputs);
// The layer as an operator, with its result in VTA's layout.
td_op td_vta_layer_op(const char *name, size_t input_count);
// NULL unless the node is a layer.
const td_vta_layer *td_vta_layer_of(td_value node);
