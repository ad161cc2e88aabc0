// A model with a task has a second program, which takes a picture of any size and gives
// predictions (docs/cameras.md). These are its ports, and what else its callers must know.
#pragma once

#include "base/command_line.h"
#include "config/picture_config.h"
#include "jit/description.h"

// The pixels are uint8 [height, width, 3], in RGB. The thresholds are float32 scalars.
enum { TD_PIXELS_INPUT, TD_SCORE_INPUT, TD_IOU_INPUT };
#define TD_PIXELS_NAME "picture"
#define TD_SCORE_NAME "score"
#define TD_IOU_NAME "iou"
// float32 [n], best first, with -1 where there is no prediction; int32 [n]; and from a detector,
// float32 [n, 4]: left, top, right and bottom in the input's pixels, which they may reach beyond.
enum { TD_SCORES_OUTPUT, TD_CLASSES_OUTPUT, TD_BOXES_OUTPUT };

typedef struct td_picture_facts {
  td_picture_config settings; // complete
  const char *variant;        // which of its family's kinds of output the model has
  td_words labels;            // there may be none
  int64_t classes;            // 0 if the outputs do not show how many there are
} td_picture_facts;

// Lists of the same classes differ by a background or by gaps, so with another count the labels
// would be those of their neighbours.
td_status td_check_picture_labels(const td_picture_facts *facts);

// Gives the description these facts, and that program's ports.
void td_describe_pictures(td_arena *arena, const td_picture_facts *facts, td_description *out);

cJSON *td_picture_facts_to_json(const td_picture_facts *facts);
td_status td_picture_facts_read(td_arena *arena, const cJSON *json, const td_picture_facts **out);
