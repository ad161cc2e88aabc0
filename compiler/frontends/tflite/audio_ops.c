// TensorFlow's custom operators for speech features.
#include <math.h>

#include "compiler/frontends/fourier.h"
#include "compiler/frontends/positions.h"
#include "compiler/frontends/tflite/quantized.h"

// From [samples, channels] to [channels, frames, bins], through a periodic Hann window.
static td_value spectrogram(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  int64_t size = td_tflite_count(call, "window_size", NAN), length = 1;
  while (length < size) length *= 2;
  if (!td_tflite_check_rank(call, 0, 2)) return x;
  // A sound that is shorter than the window has no frame.
  td_size samples = x->shape.dims[0], lacking = td_size_max(td_size_sub(size, samples), 0);
  x = td_pad_axis(graph, td_move_axis(graph, x, 1, 0), 1, TD_SIZE(0), lacking, 0);
  td_value frames = td_cut_frames(graph, x, size, td_tflite_count(call, "stride", NAN));
  frames = td_slice(graph, frames, 1, td_size_min(lacking, 1), frames->shape.dims[1]);
  td_value sines = td_unary_op(
      graph, "sin",
      td_scaled(graph, td_real_positions(graph, TD_SIZE(size), 0, 1), M_PI / (double)size));
  frames = td_times(graph, frames, td_cast_to(graph, td_times(graph, sines, sines), x->type));
  td_value spectrum =
      td_fourier_transform(graph, td_merge_axes(graph, frames, 3, 3), length, false, true);
  td_value power = td_apply(graph, "sum", TD_VALUES(td_times(graph, spectrum, spectrum)),
                            TD_ATTRS(TD_INT("axis", -1)));
  return td_tflite_real(call, "magnitude_squared", 0) != 0 ? power
                                                           : td_unary_op(graph, "sqrt", power);
}

// [bands, bins]: triangles that are evenly spaced in mels. LiteRT cuts the limits to whole hertz,
// and starts a bin and a half above the lower.
static td_value mel_weights(const td_tflite_call *call, int64_t bands, int64_t bins) {
  td_graph *graph = call->graph;
  double low = trunc(td_tflite_real(call, "lower_frequency_limit", NAN)),
         high = trunc(td_tflite_real(call, "upper_frequency_limit", NAN));
  if (!(low >= 0 && low < high))
    return td_graph_fail(graph, TD_INVALID, "there are no bands from %g to %g Hz", low, high);
  td_value rate = td_cast_to(graph, td_reshape(graph, call->inputs.items[1], (td_dims){0}), TD_F64);
  td_tflite_require(call, td_number_op(graph, "greater_equal", rate, 2 * high),
                    "the sample rate is below twice the upper limit");
  td_value width = td_number_op(graph, "divide", rate, 2 * (double)(bins - 1)),
           hertz = td_times(graph, td_real_positions(graph, TD_SIZE(bins), 0, 1), width);
  td_value mels = td_unary_op(graph, "log1p", td_number_op(graph, "divide", hertz, 700));
  double first = log1p(low / 700), spacing = (log1p(high / 700) - first) / (double)(bands + 1);
  td_value band =
      td_scaled(graph, td_number_op(graph, "subtract", mels, first + spacing), 1 / spacing);
  td_value distance = td_unary_op(
      graph, "abs", td_minus(graph, band, td_real_positions(graph, TD_SIZE(bands), 0, 2)));
  td_value triangles =
      td_unary_op(graph, "nn.relu", td_minus(graph, td_scalar_like(graph, distance, 1), distance));
  td_value counts =
      td_number_op(graph, "greater", td_minus(graph, hertz, td_scaled(graph, width, 0.5)), low);
  return td_where(graph, counts, triangles, td_scalar_like(graph, triangles, 0));
}

// The cosine transform of the logarithms of a power spectrogram's bands.
static td_value cepstrum(const td_tflite_call *call) {
  td_graph *graph = call->graph;
  td_value power = call->inputs.items[0];
  int64_t bands = td_tflite_count(call, "filterbank_channel_count", NAN),
          count = td_tflite_count(call, "dct_coefficient_count", NAN);
  if (!td_tflite_check_rank(call, 0, 3) || !td_check_transform_length(graph, bands)) return power;
  int64_t bins = td_fixed(graph, "the number of bins", power->shape.dims[2]);
  td_value weights = td_cast_to(graph, mel_weights(call, bands, bins), power->type);
  td_value levels = td_binary_op(graph, "nn.dense", td_unary_op(graph, "sqrt", power), weights);
  td_value middles =
      td_number_op(graph, "add", td_real_positions(graph, TD_SIZE(bands), 1, 2), 0.5);
  td_value angles =
      td_scaled(graph, td_times(graph, td_real_positions(graph, TD_SIZE(count), 0, 2), middles),
                M_PI / (double)bands);
  td_value cosines = td_scaled(graph, td_unary_op(graph, "cos", angles), sqrt(2 / (double)bands));
  return td_binary_op(graph, "nn.dense",
                      td_unary_op(graph, "log", td_clip(graph, levels, 1e-12, INFINITY)),
                      td_cast_to(graph, cosines, power->type));
}

const td_tflite_op td_tflite_audio_ops[] = {
    {"custom AudioSpectrogram", 1, spectrogram, td_tflite_in_float},
    {"custom Mfcc", 2, cepstrum, td_tflite_in_float},
    {0},
};
