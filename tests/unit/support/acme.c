#include "tests/unit/support/acme.h"

#include <inttypes.h>

#include "compiler/graph/rewrite.h"

enum { MAX_DEPTH = 256 };

// The whole of a kernel's code. Its arguments are the input, weights, bias and result.
typedef struct {
  int64_t rows, columns, depth, has_relu;
} command;

static const td_composite_pattern patterns[] = {
    {"acme.dense", "nn.relu?(add?(nn.dense($x, #weights), #bias))"},
    {0},
};

static td_status supports(const td_composite *layer) {
  td_value x = td_composite_part(layer, "x"), weights = td_composite_part(layer, "weights"),
           bias = td_composite_part(layer, "bias"), result = td_group_result(&layer->group);
  if (!td_dtype_equal(x->type, TD_F32) || !td_dtype_equal(weights->type, TD_F32) ||
      !td_dtype_equal(result->type, TD_F32))
    return td_fail(TD_UNSUPPORTED, "only float32 is supported");
  if (!td_dims_are_fixed(&result->shape))
    return td_fail(TD_UNSUPPORTED, "the number of rows is not fixed");
  td_shape matrix = td_shape_of(&weights->shape);
  if (matrix.dims[1] > MAX_DEPTH)
    return td_fail(TD_UNSUPPORTED, "%" PRId64 " inputs are more than %d", matrix.dims[1],
                   MAX_DEPTH);
  if (bias && (!td_varies_only_along(bias, result->shape.rank - 1, result->shape.rank) ||
               !td_size_is(td_dims_elements(&bias->shape), matrix.dims[0])))
    return td_fail(TD_UNSUPPORTED, "the bias is not one number per output");
  return TD_OK;
}

static td_status compile(const td_composite *layer, td_device_code *out) {
  td_graph *graph = layer->graph;
  td_value x = td_composite_part(layer, "x"), weights = td_composite_part(layer, "weights"),
           bias = td_composite_part(layer, "bias"), result = td_group_result(&layer->group);
  td_shape matrix = td_shape_of(&weights->shape), shape = td_shape_of(&result->shape);
  int64_t columns = matrix.dims[0];
  command code = {td_shape_elements(&shape) / columns, columns, matrix.dims[1],
                  td_is_op(result, "nn.relu")};
  out->code = (td_bytes){td_arena_copy(graph->arena, &code, sizeof code), sizeof code};
  out->listing = td_arena_printf(graph->arena, "DENSE %" PRId64 "x%" PRId64 "x%" PRId64 "%s\n",
                                 code.rows, code.columns, code.depth, code.has_relu ? " RELU" : "");

  // Operators on constants are computed at compile time, and the results stored as weights.
  td_value arguments[] = {
      x, td_transpose(graph, weights, (int64_t[]){1, 0}),
      bias ? bias : td_broadcast_to(graph, td_scalar_like(graph, x, 0), TD_DIMS(columns))};
  for (int i = 0; i < 3; i++)
    TD_PUSH(graph->arena, &out->arguments, (td_device_argument){arguments[i]});
  return TD_OK;
}

const td_back_end acme_back_end = {"acme", .patterns = patterns, .supports = supports,
                                   .compile = compile};

static td_status open_device(const td_target *target, const td_device_settings *settings,
                             void **device) {
  (void)target, (void)settings;
  *device = NULL;
  return TD_OK;
}

static void close_device(void *device) { (void)device; }

static td_status load(void *device, td_bytes code, void **kernel) {
  (void)device;
  *kernel = (void *)code.data;
  return code.size == sizeof(command) ? TD_OK : td_fail(TD_MALFORMED, "this is no acme command");
}

// A real driver would hand the command to its hardware here.
static td_status launch(void *device, void *kernel, const td_launch *call) {
  (void)device;
  const command *code = kernel;
  const float *x = call->args[0], *weights = call->args[1], *bias = call->args[2];
  float *result = call->args[3];
  for (int64_t row = 0; row < code->rows; row++)
    for (int64_t column = 0; column < code->columns; column++) {
      float sum = bias[column];
      for (int64_t k = 0; k < code->depth; k++)
        sum += x[row * code->depth + k] * weights[k * code->columns + column];
      *result++ = code->has_relu && sum < 0 ? 0 : sum;
    }
  return TD_OK;
}

const td_driver acme_driver = {"acme", open_device, close_device, load, .launch = launch};
