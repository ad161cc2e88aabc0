#include "daemon/inference/prediction.h"

#include <inttypes.h>
#include <math.h>

static void add_threshold(td_arena *arena, const char *name, double value,
                          td_inference_request *request) {
  float *data = td_arena_copy(arena, &(float){(float)value}, sizeof(float));
  TD_PUSH(arena, &request->inputs, (td_given_input){{name, TD_F32, .data = data}});
}

td_status td_request_for_picture(td_arena *arena, td_turn *turn, td_bytes file,
                                 const td_picture_config *settings, td_picture *picture,
                                 td_inference_request *out) {
  TD_TRY(td_picture_decode(arena, turn, file, settings, picture));
  td_shape shape = TD_SHAPE(picture->size.height, picture->size.width, 3);
  TD_PUSH(arena, &out->inputs, (td_given_input){{TD_PIXELS_NAME, TD_U8, shape, picture->pixels}});
  add_threshold(arena, TD_SCORE_NAME, settings->score, out);
  add_threshold(arena, TD_IOU_NAME, settings->iou, out);
  return TD_OK;
}

static const char *label_of(td_arena *arena, const td_words *labels, int32_t class) {
  bool is_named = class >= 0 && (size_t) class < labels->count && *labels->items[class];
  return is_named ? labels->items[class] : td_arena_printf(arena, "%" PRId32, class);
}

static double full_x(const td_picture *picture, double x) {
  x = x * (double)picture->covered.width / (double)picture->size.width;
  return fmin(fmax(x - (double)picture->overhang.width, 0), (double)picture->full_size.width);
}

static double full_y(const td_picture *picture, double y) {
  y = y * (double)picture->covered.height / (double)picture->size.height;
  return fmin(fmax(y - (double)picture->overhang.height, 0), (double)picture->full_size.height);
}

// False if nothing of it lies within the picture, as happens in a letterbox's margins.
static bool place_box(const float *corners, const td_picture *picture, td_prediction *out) {
  out->x_min = full_x(picture, corners[0]);
  out->y_min = full_y(picture, corners[1]);
  out->x_max = full_x(picture, corners[2]);
  out->y_max = full_y(picture, corners[3]);
  return out->x_min < out->x_max && out->y_min < out->y_max &&
         !isnan(corners[0] + corners[1] + corners[2] + corners[3]);
}

td_predictions td_predictions_in(td_arena *arena, const td_inference_result *result,
                                 const td_picture *picture) {
  const td_picture_facts *facts = result->interface->pictures;
  const float *scores = result->outputs[TD_SCORES_OUTPUT].data,
              *boxes =
                  td_task_detects(&facts->settings) ? result->outputs[TD_BOXES_OUTPUT].data : NULL;
  const int32_t *classes = result->outputs[TD_CLASSES_OUTPUT].data;
  td_predictions found = {0};
  for (int64_t i = 0; i < facts->settings.most; i++) {
    if (!(scores[i] >= 0)) break;
    td_prediction each = {label_of(arena, &facts->labels, classes[i]), scores[i]};
    if (!boxes || (scores[i] > 0 && place_box(boxes + i * 4, picture, &each)))
      TD_PUSH(arena, &found, each);
  }
  return found;
}
