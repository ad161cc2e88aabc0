// Fourier transforms, and what goes with them.
#include <math.h>

#include "compiler/frontends/fourier.h"
#include "compiler/frontends/onnx/node.h"
#include "compiler/frontends/positions.h"

static int64_t transform_length(const td_onnx_call *call, size_t index, td_size otherwise) {
  return td_fixed(call->graph, "the length of a transform",
                  td_onnx_size_input(call, index, otherwise));
}

static td_value fourier_transform(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int rank = x->shape.rank;
  int axis = td_onnx_axis(
      call, call->opset < 20 ? td_onnx_int(call, "axis", 1) : td_onnx_int_input(call, 2, -2), rank);
  if (axis >= rank - 1)
    return td_graph_fail(graph, TD_INVALID, "the last axis holds the real and imaginary parts");
  bool inverse = td_onnx_int(call, "inverse", 0), one_sided = td_onnx_int(call, "onesided", 0);
  td_size samples = x->shape.dims[axis];
  int64_t length = transform_length(
      call, 1, inverse && one_sided ? td_size_mul(td_size_sub(samples, 1), 2) : samples);
  td_value y = td_fourier_transform(graph, td_move_axis(graph, x, axis, rank - 2), length, inverse,
                                    one_sided);
  return td_move_axis(graph, y, rank - 2, axis);
}

static td_value short_time_transform(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value signal = call->inputs.items[0], window = td_onnx_input(call, 2);
  if (!td_onnx_has_rank(call, 0, 2, 3)) return signal;
  if (signal->shape.rank == 2) signal = td_merge_axes(graph, signal, 2, 2);
  td_size samples = signal->shape.dims[1];
  int64_t step = td_onnx_int_input(call, 1, 1),
          length = transform_length(call, 3, window ? td_dims_elements(&window->shape) : samples);
  if (!td_check_transform_length(graph, length)) return signal;
  td_value frames = td_cut_frames(graph, signal, length, step);
  if (window) frames = td_times(graph, frames, td_reshape(graph, window, TD_DIMS(length, 1)));
  return td_fourier_transform(graph, frames, length, false, td_onnx_int(call, "onesided", 1));
}

// a0 - a1 cos(t) + a2 cos(2 t), over one turn.
static td_value cosine_window(const td_onnx_call *call, double a0, double a1, double a2) {
  td_graph *graph = call->graph;
  td_size size = td_onnx_size_input(call, 0, TD_SIZE(0)),
          period = td_size_sub(size, !td_onnx_int(call, "periodic", 1));
  td_value step =
               td_size_op(graph, "divide", td_full(graph, TD_F64, (td_dims){0}, 2 * M_PI), period),
           angles = td_times(graph, td_real_positions(graph, size, 0, 1), step);
  td_value first = td_scaled(graph, td_unary_op(graph, "cos", angles), a1),
           second = td_scaled(graph, td_unary_op(graph, "cos", td_scaled(graph, angles, 2)), a2);
  return td_cast_to(graph, td_number_op(graph, "add", td_minus(graph, second, first), a0),
                    td_onnx_type(call, "output_datatype", TD_F32));
}

static td_value hann(const td_onnx_call *call) { return cosine_window(call, 0.5, 0.5, 0); }
static td_value hamming(const td_onnx_call *call) {
  return cosine_window(call, td_onnx_real(call, "alpha", call->opset < 29 ? 25.0 / 46 : 0.54f),
                       td_onnx_real(call, "beta", call->opset < 29 ? 21.0 / 46 : 0.46f), 0);
}
static td_value blackman(const td_onnx_call *call) { return cosine_window(call, 0.42, 0.5, 0.08); }

// Triangles whose corners are evenly spaced in mels, and rounded down to bins of the spectrum.
static td_value mel_weights(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  int64_t bands = td_onnx_int_input(call, 0, 1), length = td_onnx_int_input(call, 1, 1),
          rate = td_onnx_int_input(call, 2, 1);
  if (!td_check_transform_length(graph, bands) || !td_check_transform_length(graph, length))
    return call->inputs.items[0];
  double low = log1p(td_constant_real(graph, call->inputs.items[3]) / 700),
         high = log1p(td_constant_real(graph, call->inputs.items[4]) / 700);
  td_value mels = td_number_op(graph, "add",
                               td_scaled(graph, td_real_positions(graph, TD_SIZE(bands + 2), 0, 1),
                                         (high - low) / (double)(bands + 2)),
                               low);
  td_value corners = td_unary_op(graph, "floor",
                                 td_scaled(graph, td_unary_op(graph, "expm1", mels),
                                           700 * (double)(length + 1) / (double)rate));
  td_value left = td_slice(graph, corners, 0, TD_SIZE(0), TD_SIZE(bands)),
           peak = td_slice(graph, corners, 0, TD_SIZE(1), TD_SIZE(bands + 1)),
           right = td_slice(graph, corners, 0, TD_SIZE(2), TD_SIZE(bands + 2)),
           bin = td_real_positions(graph, TD_SIZE(length / 2 + 1), 0, 2);
  td_value foot = td_where(graph, td_binary_op(graph, "less", bin, peak), left, right);
  td_value slope = td_unary_op(
      graph, "nn.relu", td_over(graph, td_minus(graph, bin, foot), td_minus(graph, peak, foot)));
  slope = td_where(graph, td_binary_op(graph, "equal", peak, foot), td_scalar_like(graph, bin, 0),
                   slope);
  td_value weights = td_where(graph, td_binary_op(graph, "equal", bin, peak),
                              td_scalar_like(graph, bin, 1), slope);
  return td_cast_to(graph, weights, td_onnx_type(call, "output_datatype", TD_F32));
}

const td_onnx_op td_onnx_signal_ops[] = {
    {"DFT", 17, 1, fourier_transform, .deciding = 3 << 1},
    {"STFT", 17, 2, short_time_transform, .deciding = 1 << 1 | 1 << 3},
    {"HannWindow", 17, 1, hann, .sizing = 1},
    {"HammingWindow", 17, 1, hamming, .sizing = 1},
    {"BlackmanWindow", 17, 1, blackman, .sizing = 1},
    {"MelWeightMatrix", 17, 5, mel_weights, .deciding = 0x1f},
    {0},
};
