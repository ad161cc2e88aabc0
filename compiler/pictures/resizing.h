// Fits a picture of any size to a model's input, and carries boxes back.
#pragma once

#include "compiler/graph/build.h"
#include "config/picture_config.h"

// Along one axis: the picture's `own` pixels become `resized`, which begin at `margin` in the
// input's `extent`. A margin below 0 is cropped.
typedef struct {
  td_size own, resized, margin, extent;
} td_axis_framing;

typedef struct {
  td_axis_framing across, down;
} td_framing;

td_framing td_frame_picture(td_value pixels, const td_picture_config *settings, bool is_top_left);
// float32 [height, width, 3], from 0 to 255.
td_value td_resize_picture(td_graph *graph, td_value pixels, const td_framing *framing,
                           const char *filter);
// From corners as shares of the input, to the picture's pixels.
td_value td_boxes_in_picture(td_graph *graph, td_value shares, const td_framing *framing);
