// A model's `image` and `task` (docs/cameras.md). What a config leaves out is NULL, NAN or, for an
// integer, 0, until the compiler has filled it in from the model and its family.
#pragma once

#include "base/json.h"
#include "config/schema.h"

#define TD_CLASSIFY "classify"

typedef struct {
  int64_t width, height;
} td_picture_size;

typedef struct {
  const char *task; // TD_CLASSIFY, or the detector's family
  double score, iou;
  int64_t most;   // predictions
  int64_t labels; // how many the model's file of them has, which helps to tell families apart

  const char *fit, *channels, *filter;
  td_picture_size size;
  double crop; // the share of the centre that `fit: crop` keeps
  double scale, mean[3], std[3];
} td_picture_config;

// With `fit: scale`, the longer side is held to this many thirds of the shorter one's size.
enum { TD_LONGER_SIDE_THIRDS = 5, TD_LONGEST_INPUT_SIDE = 8192 };

td_picture_config td_unset_picture_config(void);
// The field is a td_picture_config *, which the first of these two allocates.
td_status td_read_image_config(const td_schema_context *, const td_yaml *, void *field);
td_status td_read_task_config(const td_schema_context *, const td_yaml *, void *field);

// The two keys as a config has them. As text, that is how the compiler and bundles are given them.
cJSON *td_picture_config_to_json(const td_picture_config *config);
const char *td_picture_config_print(td_arena *arena, const td_picture_config *config);
td_status td_picture_config_parse(td_arena *arena, const char *text, td_picture_config *out);

// Gives `config` the settings of `defaults` that it lacks.
void td_picture_config_fill(td_picture_config *config, const td_picture_config *defaults);
// The name of a setting that both have, with different values, or NULL. The task itself and the
// thresholds do not count.
const char *td_picture_config_conflict(const td_picture_config *a, const td_picture_config *b);

static inline bool td_task_detects(const td_picture_config *config) {
  return !td_streq(config->task, TD_CLASSIFY);
}
// How many of an upright picture's pixels, along a side, go into one of the model's.
double td_pixels_per_input(const td_picture_config *complete, td_picture_size picture);
