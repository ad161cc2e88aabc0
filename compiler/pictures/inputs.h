// What a model's inputs are, and how a resized picture becomes them.
#pragma once

#include "compiler/pictures/family.h"

typedef struct {
  const td_import *model;
  size_t index; // of the picture, among the model's inputs
  const td_port *port;
  bool is_channels_last;
  int64_t channels;
  td_picture_size size; // TD_FREE_DIM where the model takes any
  td_quantization quantization;
} td_picture_input;

// Fails if the model has no such input, or others that a picture does not give.
td_status td_find_picture_input(const td_import *model, td_picture_input *out);
// Gives `settings` the variant's channels and normalisation, where it has none of its own.
td_status td_settle_colours(const td_picture_input *input, const td_variant_of_family *variant,
                            td_picture_config *settings);
// Fails if an integer input would get next to nothing of the picture with these settings.
td_status td_settle_quantization(td_picture_input *input, const td_picture_config *settings);
// The values of all the model's inputs, from float32 [height, width, 3].
td_value *td_make_inputs(td_graph *graph, const td_picture_input *input,
                         const td_picture_config *settings, td_value resized);
