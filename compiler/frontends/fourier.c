#include "compiler/frontends/fourier.h"

#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "compiler/frontends/positions.h"
#include "compiler/graph/size_values.h"

// The matrix grows with the square of this.
enum { MAX_TRANSFORM_LENGTH = 4096 };

bool td_check_transform_length(td_graph *graph, int64_t length) {
  if (length < 1 || length > MAX_TRANSFORM_LENGTH)
    td_graph_fail(graph, TD_UNSUPPORTED, "a length of %" PRId64 " is not supported, only 1 to %d",
                  length, MAX_TRANSFORM_LENGTH);
  return !graph->error;
}

td_value td_fourier_transform(td_graph *graph, td_value x, int64_t length, bool inverse,
                              bool one_sided) {
  if (!td_check_transform_length(graph, length)) return x;
  int axis = x->shape.rank - 2;
  int64_t parts = td_fixed(graph, "the number of a sample's parts", x->shape.dims[axis + 1]),
          half = length / 2 + 1;
  if (parts != 1 && parts != 2)
    return td_graph_fail(graph, TD_INVALID, "the last axis must be of extent 1 or 2");
  td_size samples = td_size_min(x->shape.dims[axis], inverse && one_sided ? half : length);
  td_dims result = x->shape;
  result.dims[axis] = TD_SIZE(one_sided && !inverse ? half : length);
  result.dims[axis + 1] = TD_SIZE(one_sided && inverse ? 1 : 2);

  // [result, its part, sample, its part]. Each imaginary part is a quarter turn.
  td_value sample = td_real_positions(graph, samples, 2, 4);
  td_value turns = td_times(graph, td_real_positions(graph, result.dims[axis], 0, 4), sample);
  td_value quarters = td_minus(graph, td_real_positions(graph, TD_SIZE(parts), 3, 4),
                               td_real_positions(graph, result.dims[axis + 1], 1, 4));
  td_value angles =
      td_plus(graph, td_scaled(graph, turns, (inverse ? 2 : -2) * M_PI / (double)length),
              td_scaled(graph, quarters, M_PI_2));
  td_value matrix =
      td_scaled(graph, td_unary_op(graph, "cos", angles), inverse ? 1 / (double)length : 1);
  if (inverse && one_sided) {
    td_value has_mirror =
        td_number_op(graph, "not_equal", td_number_op(graph, "mod", sample, (double)length / 2), 0);
    matrix = td_where(graph, has_mirror, td_scaled(graph, matrix, 2), matrix);
  }
  matrix =
      td_cast_to(graph, td_merge_axes(graph, td_merge_axes(graph, matrix, 2, 4), 0, 2), x->type);
  td_value rows =
      td_merge_axes(graph, td_slice(graph, x, axis, TD_SIZE(0), samples), axis, axis + 2);
  return td_reshape(graph, td_binary_op(graph, "nn.dense", rows, matrix), result);
}

td_value td_cut_frames(td_graph *graph, td_value signal, int64_t length, int64_t step) {
  td_size samples = signal->shape.dims[1];
  if (step < 1 || !td_require_at_most(length, samples))
    return td_graph_fail(graph, TD_INVALID, "no frame fits the signal");
  td_size frames = td_size_add(td_size_div(td_size_sub(samples, length), step), 1);
  td_value starts = td_scaled(graph, td_iota(graph, frames), (double)step);
  return td_take_from(
      graph, signal,
      td_plus(graph, td_along_axis(graph, starts, 0, 2), td_iota(graph, TD_SIZE(length))), 1);
}
