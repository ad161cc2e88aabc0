// A picture as a request to a version's program for pictures, and its outputs as predictions.
#pragma once

#include "daemon/inference/inference.h"
#include "pictures/picture.h"

typedef struct {
  const char *label;
  double confidence;
  double x_min, y_min, x_max, y_max; // within the upright picture, if the model detects
} td_prediction;
typedef TD_LIST(td_prediction) td_predictions;

// `settings` are complete, and give the thresholds.
td_status td_request_for_picture(td_arena *arena, td_turn *turn, td_bytes file,
                                 const td_picture_config *settings, td_picture *picture,
                                 td_inference_request *out);
// The best first. Their labels last as long as the result.
td_predictions td_predictions_in(td_arena *arena, const td_inference_result *result,
                                 const td_picture *picture);
