// Operators that reshape, join, pad and rearrange tensors.
#include "compiler/frontends/open_extents.h"
#include "compiler/frontends/tflite/quantized.h"

static td_value reshape(const td_tflite_call *call) {
  td_value x = call->inputs.items[0], given = td_tflite_input(call, 1);
  td_ints listed = td_tflite_ints(call, "new_shape");
  td_dims shape = given && given->shape.rank == 1 ? td_tflite_shape_in(call, 1)
                                                  : td_dims_of(td_tflite_short_list(call, listed));
  if (!td_require_open_shape(&shape))
    return td_graph_fail(call->graph, TD_INVALID, "%s is no shape", td_dims_format(&shape).text);
  return td_reshape(call->graph, x, td_close_shape(shape, &x->shape));
}

static td_value squeeze(const td_tflite_call *call) {
  td_ints axes = td_tflite_ints(call, "squeeze_dims");
  return td_apply(call->graph, "squeeze", TD_VALUES(call->inputs.items[0]),
                  axes.count ? TD_ATTRS(TD_INTS("axis", axes.count, axes.items)) : TD_NO_ATTRS);
}

static td_value expand_dims(const td_tflite_call *call) {
  return td_apply(call->graph, "expand_dims", TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_INTS("axis", 1, td_tflite_constants(call, 1, 1))));
}

static td_value transpose(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  const int64_t *axes = td_tflite_constants(call, 1, (size_t)x->shape.rank);
  if (!x->shape.rank) return x;
  return td_apply(call->graph, "transpose", TD_VALUES(x),
                  TD_ATTRS(TD_INTS("axes", x->shape.rank, axes)));
}

static td_value tile(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  const td_size *repeats = td_tflite_sizes(call, 1, (size_t)x->shape.rank);
  if (!x->shape.rank) return x;
  return td_apply(call->graph, "tile", TD_VALUES(x),
                  TD_ATTRS(TD_SIZES("reps", x->shape.rank, repeats)));
}

static bool is_scaled_alike(const td_tflite_tensor *a, const td_tflite_tensor *b) {
  return a->scales.count == 1 && b->scales.count == 1 && a->scales.items[0] == b->scales.items[0] &&
         a->zero_points.items[0] == b->zero_points.items[0];
}

static td_value join(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  const td_tflite_tensor *result = td_tflite_result(call);
  td_values parts = {0};
  for (size_t i = 0; i < call->inputs.count; i++) {
    const td_tflite_tensor *operand = td_tflite_operand(call, i);
    td_value part = td_tflite_input(call, i);
    if (!part) return td_graph_fail(graph, TD_INVALID, "input %zu is missing", i);
    if (td_tflite_is_quantized(operand) && td_tflite_is_quantized(result) &&
        !is_scaled_alike(operand, result))
      part = td_tflite_quantize(graph, td_tflite_dequantize(graph, part, operand), result);
    TD_PUSH(graph->arena, &parts, part);
  }
  return td_apply(graph, call->op->core, parts,
                  TD_ATTRS(TD_INT("axis", td_tflite_int(call, "axis", 0))));
}

static td_value concatenate(const td_tflite_call *call) {
  return td_tflite_activate(call, join(call));
}

// The fill is `given`, or else the number that stands for zero.
static td_value padded(const td_tflite_call *call, const td_size *widths, td_value given,
                       const char *mode) {
  td_value x = call->inputs.items[0];
  const td_tflite_tensor *result = td_tflite_result(call);
  double zero = td_tflite_is_quantized(result) ? result->zero_points.items[0] : 0;
  if (!x->shape.rank) return x;
  return td_apply(
      call->graph, "nn.pad", TD_VALUES(x, given ? given : td_scalar_like(call->graph, x, zero)),
      TD_ATTRS(TD_SIZES("pad_width", 2 * x->shape.rank, widths), TD_TEXT("pad_mode", mode)));
}

static td_value pad(const td_tflite_call *call) {
  const char *mode = call->op->core;
  if (!mode) mode = td_tflite_int(call, "mode", 0) ? "symmetric" : "reflect";
  size_t count = 2 * (size_t)call->inputs.items[0]->shape.rank;
  return padded(call, td_tflite_sizes(call, 1, count),
                call->op->core ? td_tflite_input(call, 2) : NULL, mode);
}

// Views x in `parts`, reorders those, and merges them into `shape`.
static td_value rearrange(td_graph *graph, td_value x, td_dims parts, const int64_t *order,
                          td_dims shape) {
  for (int i = 0; i < parts.rank; i++)
    if (td_size_below(parts.dims[i], !td_dims_are_empty(&x->shape)))
      return td_graph_fail(graph, TD_INVALID, "the block does not fit");
  x = td_reshape(graph, x, parts);
  return graph->error ? x : td_reshape(graph, td_transpose(graph, x, order), shape);
}

static td_value space_to_depth(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int64_t block = td_tflite_int(call, "block_size", 0);
  const td_size *dims = x->shape.dims, rows = td_size_div(dims[1], block),
                columns = td_size_div(dims[2], block);
  if (!td_tflite_check_rank(call, 0, 4)) return x;
  return rearrange(call->graph, x, TD_DIMS(dims[0], rows, block, columns, block, dims[3]),
                   (int64_t[]){0, 1, 3, 2, 4, 5},
                   TD_DIMS(dims[0], rows, columns, td_size_mul(dims[3], block * block)));
}

static td_value depth_to_space(const td_tflite_call *call) {
  td_value x = call->inputs.items[0];
  int64_t block = td_tflite_int(call, "block_size", 0);
  const td_size *dims = x->shape.dims, depth = td_size_div(dims[3], block * block);
  if (!td_tflite_check_rank(call, 0, 4)) return x;
  return rearrange(
      call->graph, x, TD_DIMS(dims[0], dims[1], dims[2], block, block, depth),
      (int64_t[]){0, 1, 3, 2, 4, 5},
      TD_DIMS(dims[0], td_size_mul(dims[1], block), td_size_mul(dims[2], block), depth));
}

// SPACE_TO_BATCH_ND and its inverse work on one or two spatial axes. A missing one has extent 1.
typedef struct {
  int rank;
  int64_t block[2];
  td_size widths[8];
} blocking;

static blocking read_blocking(const td_tflite_call *call, int64_t sign) {
  blocking self = {call->inputs.items[0]->shape.rank == 3 ? 3 : 4, {1, 1}};
  size_t count = (size_t)self.rank - 2;
  td_tflite_check_rank(call, 0, self.rank);
  const int64_t *block = td_tflite_constants(call, 1, count);
  const td_size *widths = td_tflite_sizes(call, 2, 2 * count);
  for (size_t i = 0; i < count; i++) self.block[i] = block[i];
  for (size_t i = 0; i < 2 * count; i++) self.widths[2 + i] = td_size_mul(widths[i], sign);
  return self;
}

static td_dims image_shape(int rank, td_size batch, td_size rows, td_size columns, td_size depth) {
  return rank == 3 ? TD_DIMS(batch, rows, depth) : TD_DIMS(batch, rows, columns, depth);
}

static td_value space_to_batch(const td_tflite_call *call) {
  blocking self = read_blocking(call, 1);
  td_value x = padded(call, self.widths, NULL, "constant");
  const td_size *dims = x->shape.dims, depth = dims[self.rank - 1];
  td_size batch = td_size_mul(dims[0], self.block[0] * self.block[1]),
          rows = td_size_div(dims[1], self.block[0]),
          columns = self.rank == 3 ? TD_SIZE(1) : td_size_div(dims[2], self.block[1]);
  return rearrange(
      call->graph, x, TD_DIMS(dims[0], rows, self.block[0], columns, self.block[1], depth),
      (int64_t[]){2, 4, 0, 1, 3, 5}, image_shape(self.rank, batch, rows, columns, depth));
}

static td_value batch_to_space(const td_tflite_call *call) {
  blocking self = read_blocking(call, -1);
  td_value x = call->inputs.items[0];
  const td_size *dims = x->shape.dims, depth = dims[self.rank - 1];
  td_size batch = td_size_div(dims[0], self.block[0] * self.block[1]),
          columns = self.rank == 3 ? TD_SIZE(1) : dims[2];
  td_dims shape = image_shape(self.rank, batch, td_size_mul(dims[1], self.block[0]),
                              td_size_mul(columns, self.block[1]), depth);
  td_tflite_call cropping = *call;
  cropping.inputs = TD_VALUES(rearrange(
      call->graph, x, TD_DIMS(self.block[0], self.block[1], batch, dims[1], columns, depth),
      (int64_t[]){2, 3, 0, 4, 1, 5}, shape));
  return padded(&cropping, self.widths, NULL, "constant");
}

const td_tflite_op td_tflite_tensor_ops[] = {
    {"BATCH_TO_SPACE_ND", 3, batch_to_space},
    {"CONCATENATION", 1, concatenate, NULL, "concatenate"},
    {"DEPTH_TO_SPACE", 1, depth_to_space},
    {"EXPAND_DIMS", 2, expand_dims},
    {"MIRROR_PAD", 2, pad},
    {"PACK", 1, join, NULL, "stack"},
    {"PAD", 2, pad, NULL, "constant"},
    {"PADV2", 2, pad, NULL, "constant"},
    {"RESHAPE", 1, reshape},
    {"SPACE_TO_BATCH_ND", 3, space_to_batch},
    {"SPACE_TO_DEPTH", 1, space_to_depth},
    {"SQUEEZE", 1, squeeze},
    {"TILE", 2, tile},
    {"TRANSPOSE", 2, transpose},
    {0},
};
