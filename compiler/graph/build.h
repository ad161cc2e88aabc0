// Shorthands over td_apply, for frontends and passes.
#pragma once

#include "compiler/graph/graph.h"

td_value td_unary_op(td_graph *graph, const char *op, td_value x);
td_value td_binary_op(td_graph *graph, const char *op, td_value a, td_value b);
td_value td_plus(td_graph *graph, td_value a, td_value b);
td_value td_minus(td_graph *graph, td_value a, td_value b);
td_value td_times(td_graph *graph, td_value a, td_value b);
td_value td_over(td_graph *graph, td_value a, td_value b);
// A binary operator whose second operand is a number, in the type of the first.
td_value td_number_op(td_graph *graph, const char *op, td_value x, double number);
// `x` itself if the factor is 1.
td_value td_scaled(td_graph *graph, td_value x, double factor);
td_value td_where(td_graph *graph, td_value condition, td_value then, td_value otherwise);
// Reduces the axes [first, end), which stay with extent 1.
td_value td_reduce_range(td_graph *graph, const char *op, td_value x, int first, int end);

td_value td_full(td_graph *graph, td_dtype type, td_dims shape, double value);
// 0, 1, 2 and so on, as int64.
td_value td_iota(td_graph *graph, td_size count);
// A scalar of the same type as `like`.
td_value td_scalar_like(td_graph *graph, td_value like, double value);
// A vector of int64. The items are copied.
td_value td_int_vector(td_graph *graph, size_t count, const int64_t *items);
td_value td_cast_to(td_graph *graph, td_value x, td_dtype type);
// On a cast to float16 that is not the model's own: widen-float16 may leave the value as it is.
#define TD_OPTIONAL_ROUNDING "optional_rounding"
td_value td_clip(td_graph *graph, td_value x, double low, double high);
// x times the normal distribution's integral up to x, or with the usual approximation of that.
td_value td_gelu(td_graph *graph, td_value x, bool by_tanh);
// The scale `from` in float64, moved so that `from / to` is a float32. That is as precise as ONNX's
// arithmetic, and lets the pass rescale-in-floats apply.
td_value td_scale_for_float32_factor(td_graph *graph, td_value from, td_value to);

// These two merge with a reshape or transpose before them, and vanish if they change nothing.
td_value td_reshape(td_graph *graph, td_value x, td_dims shape);
// Axis i of the result is axis order[i] of x.
td_value td_transpose(td_graph *graph, td_value x, const int64_t *order);
// The order of a transpose node, whichever way its attributes give it.
void td_transpose_order(td_value transpose, int64_t *order);

td_value td_move_axis(td_graph *graph, td_value x, int from, int to);
// Makes one axis of the axes [first, end), or if there are none, a new one of extent 1.
td_value td_merge_axes(td_graph *graph, td_value x, int first, int end);
td_value td_flatten(td_graph *graph, td_value x);
// Removes an axis of extent 1.
td_value td_drop_axis(td_graph *graph, td_value x, int axis);

td_value td_concatenate(td_graph *graph, td_values parts, int axis);
td_value td_stack(td_graph *graph, td_values parts, int axis);
// A negative width crops.
td_value td_pad_axis(td_graph *graph, td_value x, int axis, td_size before, td_size after,
                     double fill);
// NumPy's take. Each index is taken modulo the axis's extent.
td_value td_take_from(td_graph *graph, td_value x, td_value indices, int axis);
td_value td_broadcast_to(td_graph *graph, td_value x, td_dims shape);
// Elements [begin, end) along one axis, by Python's rules.
td_value td_slice(td_graph *graph, td_value x, int axis, td_size begin, td_size end);
// A vector, shaped to broadcast along `axis` of a tensor of `rank` dimensions.
td_value td_along_axis(td_graph *graph, td_value vector, int axis, int rank);
// NumPy's matmul, with its broadcasting.
td_value td_matrix_product(td_graph *graph, td_value a, td_value b);
// Between each row of one matrix and each row of another.
td_value td_squared_distances(td_graph *graph, td_value a, td_value b);

// A constant's elements as integers. Empty after a failure.
typedef TD_LIST(int64_t) td_ints;
td_ints td_constant_ints(td_graph *graph, td_value constant);
// The value of a constant that has one element.
double td_constant_real(td_graph *graph, td_value constant);
