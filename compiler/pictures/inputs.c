#include "compiler/pictures/inputs.h"

#include <inttypes.h>
#include <math.h>

enum { FEWEST_LEVELS = 16 };

// The two inputs that detection transformers take beside the picture.
static bool is_mask(const td_port *port) {
  return td_streq(port->tensor.name, "pixel_mask") && port->tensor.shape.rank == 3;
}

static bool is_size(const td_port *port) {
  return td_streq(port->tensor.name, "orig_target_sizes");
}

static bool counts_colours(int64_t extent) { return extent == 1 || extent == 3; }

static td_status read_layout(const td_shape *shape, td_picture_input *out) {
  bool has_batch = shape->rank == 4;
  const int64_t *dims = shape->dims + has_batch;
  out->is_channels_last = !counts_colours(dims[0]) && counts_colours(dims[2]);
  int64_t channels = dims[out->is_channels_last ? 2 : 0];
  out->channels = channels == TD_FREE_DIM ? 3 : channels;
  out->size = (td_picture_size){dims[2 - out->is_channels_last], dims[1 - out->is_channels_last]};
  if ((shape->rank != 3 && !has_batch) || !counts_colours(out->channels) || !out->size.width ||
      !out->size.height || td_max64(out->size.width, out->size.height) > TD_LONGEST_INPUT_SIDE)
    return td_fail(
        TD_INVALID,
        "its shape %s is not that of a picture, with 1 or 3 channels and sides of up to %d",
        td_shape_format(shape).text, TD_LONGEST_INPUT_SIDE);
  if (!has_batch || shape->dims[0] == 1 || shape->dims[0] == TD_FREE_DIM) return TD_OK;
  return td_fail(TD_INVALID, "it takes %" PRId64 " pictures at once, not one", shape->dims[0]);
}

td_status td_find_picture_input(const td_import *model, td_picture_input *out) {
  const td_ports *ports = &model->description.inputs;
  *out = (td_picture_input){model};
  for (size_t i = 0; i < ports->count; i++) {
    if (is_mask(&ports->items[i]) || is_size(&ports->items[i])) continue;
    if (out->port)
      return td_fail(TD_INVALID, "a picture cannot give both input \"%s\" and input \"%s\"",
                     out->port->tensor.name, ports->items[i].tensor.name);
    out->port = &ports->items[out->index = i];
  }
  if (!out->port) return td_fail(TD_INVALID, "the model has no input for a picture");
  td_tensor tensor = td_port_tensor(out->port);
  out->quantization = td_import_quantization(model, tensor.name);
  if (td_is_bool(tensor.type))
    return td_fail(TD_INVALID, "input \"%s\" is bool, and so takes no picture", tensor.name);
  return td_context(read_layout(&tensor.shape, out), "input \"%s\"", tensor.name);
}

static td_picture_config normalisation_of(td_normalisation kind, bool is_grey) {
  static const struct {
    double scale, mean[3], std[3];
  } rows[] = {[TD_RAW_PIXELS] = {1, {0, 0, 0}, {1, 1, 1}},
              [TD_ZERO_TO_ONE] = {255, {0, 0, 0}, {1, 1, 1}},
              [TD_AROUND_ZERO] = {255, {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}},
              [TD_IMAGENET] = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
              [TD_CENTRED_PIXELS] = {1, {123, 117, 104}, {1, 1, 1}}};
  if (is_grey && kind == TD_IMAGENET) kind = TD_ZERO_TO_ONE;
  if (is_grey && kind == TD_CENTRED_PIXELS) kind = TD_RAW_PIXELS;
  td_picture_config self = td_unset_picture_config();
  self.scale = rows[kind].scale;
  for (int i = 0; i < 3; i++) self.mean[i] = rows[kind].mean[i], self.std[i] = rows[kind].std[i];
  return self;
}

static double normalised(const td_picture_config *settings, int channel, double pixel) {
  return (pixel / settings->scale - settings->mean[channel]) / settings->std[channel];
}

static double real_of(const td_picture_input *input, int64_t integer) {
  const td_quantization *coding = &input->quantization;
  return coding->scale ? coding->scale * (double)(integer - coding->zero_point) : (double)integer;
}

// An 8-bit input was calibrated on pictures, so its range shows how they were normalised. Unless
// that is the family's way, black and white are taken for its two ends.
static td_picture_config normalisation_for(const td_picture_input *input, td_normalisation usual) {
  td_dtype type = input->port->tensor.type;
  td_picture_config self = normalisation_of(usual, input->channels == 1);
  if (td_is_float(type) || (type.bits > 8 && input->quantization.scale)) return self;
  if (type.bits > 8) return normalisation_of(TD_RAW_PIXELS, false);
  double low = real_of(input, td_lowest_integer(type)),
         high = real_of(input, td_highest_integer(type)), slack = (high - low) / 20;
  bool has_usual_ends = fabs(normalised(&self, 0, 0) - low) < slack &&
                        fabs(normalised(&self, 2, 255) - high) < slack,
       is_symmetric = input->quantization.scale && td_is_signed(type) &&
                      !input->quantization.zero_point &&
                      fabs(normalised(&self, 2, 255) - high) < slack;
  if (has_usual_ends || is_symmetric) return self;
  self.scale = 255 / (high - low);
  for (int i = 0; i < 3; i++) self.mean[i] = 0 - low, self.std[i] = 1;
  return self;
}

// Other libraries multiply by their scale, or give the mean in pixels. Either would still run.
static td_status check_units(const td_picture_input *input, const td_picture_config *settings) {
  if (settings->scale < 0.1 && td_is_float(input->port->tensor.type))
    return td_fail(TD_INVALID, "pixels are divided by scale, so to multiply by %g it must be %.3g",
                   settings->scale, 1 / settings->scale);
  for (int i = 0; i < input->channels; i++)
    if (normalised(settings, i, 255) < 0)
      return td_fail(TD_INVALID,
                     "a mean of %g is above white, which a scale of %g makes %g: for a mean in "
                     "pixels, set \"scale: 1\"",
                     settings->mean[i], settings->scale, 255 / settings->scale);
  return TD_OK;
}

td_status td_settle_colours(const td_picture_input *input, const td_variant_of_family *variant,
                            td_picture_config *settings) {
  bool is_grey = input->channels == 1,
       normalises = !isnan(settings->scale) || !isnan(*settings->mean) || !isnan(*settings->std);
  if (is_grey && settings->channels && !td_streq(settings->channels, "gray"))
    return td_fail(TD_INVALID, "channels is %s, but input \"%s\" has one channel",
                   settings->channels, input->port->tensor.name);
  td_picture_config usual = normalises ? normalisation_of(variant->normalisation, is_grey)
                                       : normalisation_for(input, variant->normalisation);
  // Whoever writes "scale: 255" means values from 0 to 1, whatever the family's mean is.
  if (!isnan(settings->scale)) usual = normalisation_of(TD_RAW_PIXELS, is_grey);
  usual.channels = is_grey ? "gray" : variant->is_bgr ? "bgr" : "rgb";
  td_picture_config_fill(settings, &usual);
  return normalises ? check_units(input, settings) : TD_OK;
}

// Whether pixels from black to white keep a fair number of levels, and few are clipped.
static bool keeps_the_picture(const td_picture_config *settings, td_dtype type,
                              td_quantization coding) {
  double step = coding.scale ? coding.scale : 1,
         black = normalised(settings, 0, 0) / step + (double)coding.zero_point,
         white = normalised(settings, 0, 255) / step + (double)coding.zero_point,
         levels = fmin(white, (double)td_highest_integer(type)) -
                  fmax(black, (double)td_lowest_integer(type));
  return levels >= FEWEST_LEVELS && levels >= 0.6 * (white - black);
}

td_status td_settle_quantization(td_picture_input *input, const td_picture_config *settings) {
  td_dtype type = input->port->tensor.type;
  if (td_is_float(type) || type.bits > 16 || keeps_the_picture(settings, type, input->quantization))
    return TD_OK;
  // Such as "scale: 1", which is meant for the integers themselves.
  input->quantization = (td_quantization){0};
  if (keeps_the_picture(settings, type, input->quantization)) return TD_OK;
  return td_fail(TD_INVALID,
                 "scale, mean and std give values from %g to %g, which %s input \"%s\" cannot "
                 "tell apart: leave them out",
                 normalised(settings, 0, 0), normalised(settings, 0, 255), td_dtype_name(type),
                 input->port->tensor.name);
}

static td_value real_vector(td_graph *graph, int64_t count, const double *items) {
  float *data = TD_NEW_ARRAY(graph->arena, float, count);
  for (int64_t i = 0; i < count; i++) data[i] = (float)items[i];
  return td_literal(graph, &(td_tensor){NULL, TD_F32, TD_SHAPE(count), data});
}

static td_value order_channels(td_graph *graph, td_value rgb, const char *order) {
  if (td_streq(order, "rgb")) return rgb;
  if (td_streq(order, "bgr"))
    return td_take_from(graph, rgb, td_int_vector(graph, 3, (int64_t[]){2, 1, 0}), 2);
  td_value luma = real_vector(graph, 3, (double[]){0.299, 0.587, 0.114}); // of ITU-R BT.601
  return td_reduce_range(graph, "sum", td_times(graph, rgb, luma), 2, 3);
}

// Normalising and quantising are one product and one sum.
static td_value code_pixels(td_graph *graph, const td_picture_input *input,
                            const td_picture_config *settings, td_value pixels) {
  td_dtype type = input->port->tensor.type;
  double step = input->quantization.scale ? input->quantization.scale : 1, factors[3], terms[3];
  for (int i = 0; i < input->channels; i++) {
    factors[i] = 1 / (settings->scale * settings->std[i] * step);
    terms[i] = normalised(settings, i, 0) / step + (double)input->quantization.zero_point;
  }
  td_value x = td_plus(graph, td_times(graph, pixels, real_vector(graph, input->channels, factors)),
                       real_vector(graph, input->channels, terms));
  if (!td_is_float(type)) {
    td_dtype narrow = TD_DTYPE(type.code, type.bits > 16 ? 16 : type.bits); // exact in a float
    x = td_clip(graph, td_unary_op(graph, "nearbyint", x), (double)td_lowest_integer(narrow),
                (double)td_highest_integer(narrow));
  }
  return td_cast_to(graph, x, type);
}

static td_value make_companion(td_graph *graph, const td_port *port, td_size width,
                               td_size height) {
  td_dtype type = port->tensor.type;
  if (is_size(port)) {
    td_value sides = td_size_vector(graph, 2, (td_size[]){width, height});
    return td_cast_to(graph, td_reshape(graph, sides, TD_DIMS(1, 2)), type);
  }
  td_dims shape = TD_DIMS(1, height, width);
  for (int i = 1; i < 3; i++)
    if (port->tensor.shape.dims[i] != TD_FREE_DIM)
      shape.dims[i] = TD_SIZE(port->tensor.shape.dims[i]);
  return td_full(graph, type, shape, 1);
}

td_value *td_make_inputs(td_graph *graph, const td_picture_input *input,
                         const td_picture_config *settings, td_value resized) {
  const td_ports *ports = &input->model->description.inputs;
  td_value *values = TD_NEW_ARRAY(graph->arena, td_value, ports->count);
  for (size_t i = 0; i < ports->count; i++)
    if (i != input->index)
      values[i] =
          make_companion(graph, &ports->items[i], resized->shape.dims[1], resized->shape.dims[0]);
  td_value x =
      code_pixels(graph, input, settings, order_channels(graph, resized, settings->channels));
  if (input->port->tensor.shape.rank == 4) x = td_merge_axes(graph, x, 0, 0);
  int last = x->shape.rank - 1;
  values[input->index] = input->is_channels_last ? x : td_move_axis(graph, x, last, last - 2);
  return values;
}
