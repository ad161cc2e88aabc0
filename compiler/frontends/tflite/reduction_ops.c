// Reductions, running totals, and the search for extreme, true and distinct elements.
#include "base/checked.h"
#include "base/text.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/selection.h"
#include "compiler/frontends/tflite/quantized.h"

static td_shape reduced_axes(const td_tflite_call *call) {
  int rank = call->inputs.items[0]->shape.rank;
  td_ints listed = td_constant_ints(call->graph, call->inputs.items[1]);
  bool chosen[TD_MAX_RANK] = {0};
  for (size_t i = 0; i < listed.count && rank; i++)
    chosen[td_tflite_axis(call, listed.items[i], rank)] = true;
  td_shape axes = {0};
  for (int i = 0; i < rank; i++)
    if (chosen[i]) axes.dims[axes.rank++] = i;
  return axes;
}

static td_value reduce_with(const td_tflite_call *call, const char *op, td_value x) {
  td_shape axes = reduced_axes(call);
  bool keeps = td_tflite_int(call, "keep_dims", 0);
  if (!axes.rank) return x;
  return td_apply(call->graph, op, TD_VALUES(x),
                  TD_ATTRS(TD_INTS("axis", axes.rank, axes.dims), TD_INT("keepdims", keeps)));
}

static td_value reduce(const td_tflite_call *call) {
  return reduce_with(call, call->op->core, call->inputs.items[0]);
}

// LiteRT divides the multiplier by the count, having doubled it as often as the count can be
// halved.
static void divide_by_count(const td_tflite_call *call, td_size *multiplier, td_size *shift) {
  td_shape axes = reduced_axes(call);
  td_size count = TD_SIZE(1), power = TD_SIZE(1);
  for (int i = 0; i < axes.rank; i++)
    count = td_size_mul(count, call->inputs.items[0]->shape.dims[axes.dims[i]]);
  int64_t most = td_min64(32, 62 - td_size_value(*shift));
  for (int64_t i = 0; i < most; i++) {
    td_size halves = td_size_min(td_size_div(count, INT64_C(2) << i), 1);
    power = td_size_add(power, td_size_mul(halves, INT64_C(1) << i));
    *shift = td_size_add(*shift, halves);
  }
  *multiplier = td_size_div(td_size_mul(*multiplier, power), td_size_max(count, 1));
}

static td_value quantized_total(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  if (!td_tflite_is_8_bit(call, 1)) return td_tflite_in_float(call);
  const td_tflite_tensor *input = td_tflite_operand(call, 0), *result = td_tflite_result(call);
  td_value x = call->inputs.items[0];
  td_value total = reduce_with(call, "sum", td_tflite_centered(graph, x, input, TD_I32));
  int64_t whole, bits;
  td_tflite_fixed_point(td_tflite_only_scale(input) / td_tflite_only_scale(result), &whole, &bits);
  td_size multiplier = TD_SIZE(whole), shift = TD_SIZE(bits);
  if (td_streq(call->op->core, "mean")) divide_by_count(call, &multiplier, &shift);
  return td_tflite_from_steps(call, td_tflite_times_fixed_point(graph, total, multiplier, shift));
}

static td_value position_of_extreme(const td_tflite_call *call) {
  return td_apply(call->graph, call->op->core, TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_INTS("axis", 1, td_tflite_constants(call, 1, 1)),
                           TD_TEXT("dtype", td_dtype_name(td_tflite_result(call)->tensor.type))));
}

static td_value running_total(const td_tflite_call *call) {
  return td_apply(call->graph, "cumsum", TD_VALUES(call->inputs.items[0]),
                  TD_ATTRS(TD_INTS("axis", 1, td_tflite_constants(call, 1, 1)),
                           TD_INT("exclusive", td_tflite_int(call, "exclusive", 0)),
                           TD_INT("reverse", td_tflite_int(call, "reverse", 0))));
}

// NaN comes last here, and first in the core's sort.
static td_value top_k(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], keys = x;
  int axis = td_tflite_axis(call, -1, x->shape.rank);
  bool is_real = td_is_float(x->type);
  if (is_real) keys = td_unary_op(graph, "negative", x);
  td_value positions =
      td_sorted_positions(graph, keys, axis, *td_tflite_sizes(call, 1, 1), is_real);
  if (call->node->outputs.count > 1)
    call->outputs[1] = td_cast_to(graph, positions, call->node->outputs.items[1]->tensor.type);
  return td_gather_along(graph, x, positions, axis);
}

static td_value where(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0],
           mask = td_merge_axes(graph, td_cast_to(graph, x, TD_BOOL), 0, x->shape.rank);
  return td_move_axis(graph, td_coordinates_of(graph, td_true_positions(graph, mask), &x->shape), 0,
                      1);
}

// In the order in which they first appear. The second output numbers each element.
static td_value unique(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_tflite_check_rank(call, 0, 1)) return x;
  td_distinct distinct = td_find_distinct(graph, x, 0, false);
  if (call->node->outputs.count > 1)
    call->outputs[1] =
        td_cast_to(graph, distinct.groups, call->node->outputs.items[1]->tensor.type);
  return td_take_from(graph, x, distinct.firsts, 0);
}

const td_tflite_op td_tflite_reduction_ops[] = {
    {"ARG_MAX", 2, position_of_extreme, NULL, "argmax"},
    {"ARG_MIN", 2, position_of_extreme, NULL, "argmin"},
    {"CUMSUM", 2, running_total, td_tflite_in_float},
    {"MEAN", 2, reduce, quantized_total, "mean"},
    {"REDUCE_ALL", 2, reduce, NULL, "all"},
    {"REDUCE_ANY", 2, reduce, NULL, "any"},
    {"REDUCE_MAX", 2, reduce, NULL, "max"},
    {"REDUCE_MIN", 2, reduce, NULL, "min"},
    {"REDUCE_PROD", 2, reduce, td_tflite_in_float, "prod"},
    {"SUM", 2, reduce, quantized_total, "sum"},
    {"TOPK_V2", 2, top_k},
    {"UNIQUE", 1, unique},
    {"WHERE", 1, where},
    {0},
};
