#include "config/picture_config.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

enum { MOST_PREDICTIONS = 1000 };

td_picture_config td_unset_picture_config(void) {
  return (td_picture_config){.score = NAN,
                             .iou = NAN,
                             .crop = NAN,
                             .scale = NAN,
                             .mean = {NAN, NAN, NAN},
                             .std = {NAN, NAN, NAN}};
}

// `choices` ends with NULL.
static td_status read_choice(const td_schema_context *context, const td_yaml *value,
                             const char *const *choices, const char **out) {
  const char *given;
  TD_TRY(td_read_text(context, value, &given));
  const char *listed = "";
  for (size_t i = 0; (*out = choices[i]); i++) {
    if (strcasecmp(given, *out) == 0) return TD_OK;
    listed = td_arena_printf(context->arena, "%s%s%s", listed,
                             !i               ? ""
                             : choices[i + 1] ? ", "
                                              : " or ",
                             *out);
  }
  return td_fail(TD_INVALID, "\"%s\" is not %s", given, listed);
}

static td_status read_fit(const td_schema_context *context, const td_yaml *value, void *fit) {
  return read_choice(context, value,
                     (const char *[]){"letterbox", "stretch", "crop", "scale", NULL}, fit);
}

static td_status read_channels(const td_schema_context *context, const td_yaml *value,
                               void *order) {
  return read_choice(context, value, (const char *[]){"rgb", "bgr", "gray", NULL}, order);
}

static td_status read_filter(const td_schema_context *context, const td_yaml *value, void *filter) {
  return read_choice(context, value, (const char *[]){"linear", "cubic", NULL}, filter);
}

static td_status read_family(const td_schema_context *context, const td_yaml *value, void *family) {
  static const char *const families[] = {"ssd",    "yolov5",   "yolov8",  "yolov10",
                                         "yolox",  "detr",     "rt-detr", "rf-detr",
                                         "yolov6", "yolo-nas", NULL};
  return read_choice(context, value, families, family);
}

static td_status read_share(const td_schema_context *context, const td_yaml *value, void *share) {
  TD_TRY(td_read_real(context, value, share));
  return *(double *)share <= 1 ? TD_OK
                               : td_fail(TD_INVALID, "\"%s\" is not between 0 and 1", value->text);
}

static td_status read_crop(const td_schema_context *context, const td_yaml *value, void *share) {
  TD_TRY(read_share(context, value, share));
  return *(double *)share >= 0.1 ? TD_OK : td_fail(TD_INVALID, "it must be at least 0.1");
}

static td_status read_most(const td_schema_context *context, const td_yaml *value, void *count) {
  TD_TRY(td_read_count(context, value, count));
  return *(int64_t *)count <= MOST_PREDICTIONS
             ? TD_OK
             : td_fail(TD_INVALID, "it can be at most %d", MOST_PREDICTIONS);
}

static td_status read_signed(const td_schema_context *context, const td_yaml *value, void *real) {
  const char *text;
  TD_TRY(td_read_text(context, value, &text));
  return td_parse_real(text, real) && isfinite(*(double *)real)
             ? TD_OK
             : td_fail(TD_INVALID, "\"%s\" is not a number", text);
}

static td_status read_divisor(const td_schema_context *context, const td_yaml *value, void *real) {
  TD_TRY(read_signed(context, value, real));
  return *(double *)real > 0 ? TD_OK : td_fail(TD_INVALID, "it must be above 0");
}

// The item of a list of `count`. One value, in a list or not, stands for them all.
static td_status item_of(const td_yaml *value, size_t index, size_t count, const td_yaml **out) {
  *out = value;
  if (value->kind != TD_YAML_LIST) return TD_OK;
  if (value->items.count != 1 && value->items.count != count)
    return td_fail(TD_INVALID, "expected one number, or a list of %zu", count);
  *out = value->items.items[index % value->items.count];
  return TD_OK;
}

static td_status read_colours(const td_schema_context *context, const td_yaml *value,
                              td_setting_reader read, double *out) {
  for (size_t i = 0; i < 3; i++) {
    const td_yaml *item;
    TD_TRY(item_of(value, i, 3, &item));
    TD_TRY(read(context, item, &out[i]));
  }
  return TD_OK;
}

static td_status read_mean(const td_schema_context *context, const td_yaml *value, void *mean) {
  return read_colours(context, value, read_signed, mean);
}

static td_status read_std(const td_schema_context *context, const td_yaml *value, void *std) {
  return read_colours(context, value, read_divisor, std);
}

static td_status read_size(const td_schema_context *context, const td_yaml *value, void *field) {
  td_picture_size *size = field;
  int64_t *sides[] = {&size->width, &size->height};
  for (size_t i = 0; i < 2; i++) {
    const td_yaml *item;
    TD_TRY(item_of(value, i, 2, &item));
    TD_TRY(td_read_count(context, item, sides[i]));
    if (*sides[i] > TD_LONGEST_INPUT_SIDE)
      return td_fail(TD_INVALID, "a side can be at most %d", TD_LONGEST_INPUT_SIDE);
  }
  return TD_OK;
}

static td_status read_classify(const td_schema_context *context, const td_yaml *value, void *task) {
  bool classifies = true;
  if (value->kind != TD_YAML_NULL) TD_TRY(td_read_flag(context, value, &classifies));
  if (classifies) *(const char **)task = TD_CLASSIFY;
  return TD_OK;
}

static const td_setting image_settings[] = {
    {"fit", read_fit, offsetof(td_picture_config, fit)},
    {"channels", read_channels, offsetof(td_picture_config, channels)},
    {"filter", read_filter, offsetof(td_picture_config, filter)},
    {"size", read_size, offsetof(td_picture_config, size)},
    {"crop", read_crop, offsetof(td_picture_config, crop)},
    {"scale", read_divisor, offsetof(td_picture_config, scale)},
    {"mean", read_mean, offsetof(td_picture_config, mean)},
    {"std", read_std, offsetof(td_picture_config, std)},
    {0},
};

static const td_setting task_settings[] = {
    {"detect", read_family, offsetof(td_picture_config, task)},
    {TD_CLASSIFY, read_classify, offsetof(td_picture_config, task)},
    {"score", read_share, offsetof(td_picture_config, score)},
    {"iou", read_share, offsetof(td_picture_config, iou)},
    {"max_predictions", read_most, offsetof(td_picture_config, most)},
    {0},
};

static td_picture_config *config_in(const td_schema_context *context, td_picture_config **field) {
  if (!*field) *(*field = TD_NEW(context->arena, td_picture_config)) = td_unset_picture_config();
  return *field;
}

td_status td_read_image_config(const td_schema_context *context, const td_yaml *map, void *field) {
  return td_read_settings(context, map, image_settings, config_in(context, field));
}

td_status td_read_task_config(const td_schema_context *context, const td_yaml *value, void *field) {
  td_picture_config *config = config_in(context, field);
  size_t tasks = 0;
  if (value->kind == TD_YAML_MAP) TD_TRY(td_read_settings(context, value, task_settings, config));
  else if (value->text && td_streq(value->text, TD_CLASSIFY)) config->task = TD_CLASSIFY;
  for (size_t i = 0; i < value->keys.count; i++)
    tasks += td_streq(value->keys.items[i]->text, "detect") ||
             td_streq(value->keys.items[i]->text, TD_CLASSIFY);
  if (config->task && tasks <= 1) return TD_OK;
  return td_fail(TD_INVALID, "expected either classify, or a family as in {detect: yolov8}");
}

// The settings by their type.
#define MEMBER(name, count)                                                                        \
  { #name, offsetof(td_picture_config, name), count }
typedef struct {
  const char *key;
  size_t offset, count;
} member;
static const member words[] = {MEMBER(fit, 1), MEMBER(channels, 1), MEMBER(filter, 1)};
static const member image_reals[] = {MEMBER(crop, 1), MEMBER(scale, 1), MEMBER(mean, 3),
                                     MEMBER(std, 3)};
static const member thresholds[] = {MEMBER(score, 1), MEMBER(iou, 1)};

static const char **word_at(const td_picture_config *config, const member *row) {
  return (const char **)((const char *)config + row->offset);
}

static double *reals_at(const td_picture_config *config, const member *row) {
  return (double *)((const char *)config + row->offset);
}

static void add_reals(cJSON *json, const td_picture_config *config, const member *row) {
  const double *reals = reals_at(config, row);
  if (isnan(*reals)) return;
  cJSON_AddItemToObject(json, row->key,
                        row->count == 1 ? cJSON_CreateNumber(*reals)
                                        : cJSON_CreateDoubleArray(reals, (int)row->count));
}

cJSON *td_picture_config_to_json(const td_picture_config *config) {
  cJSON *json = cJSON_CreateObject(), *task = cJSON_AddObjectToObject(json, "task"),
        *image = cJSON_AddObjectToObject(json, "image");
  if (td_task_detects(config)) td_json_add_string(task, "detect", config->task);
  else cJSON_AddTrueToObject(task, TD_CLASSIFY);
  for (size_t i = 0; i < TD_COUNT(thresholds); i++) add_reals(task, config, &thresholds[i]);
  if (config->most) td_json_add_int(task, "max_predictions", config->most);
  if (config->labels) td_json_add_int(json, "labels", config->labels);
  for (size_t i = 0; i < TD_COUNT(words); i++)
    if (*word_at(config, &words[i]))
      td_json_add_string(image, words[i].key, *word_at(config, &words[i]));
  if (config->size.width)
    cJSON_AddItemToObject(image, "size",
                          td_json_new_shape(&TD_SHAPE(config->size.width, config->size.height)));
  for (size_t i = 0; i < TD_COUNT(image_reals); i++) add_reals(image, config, &image_reals[i]);
  return json;
}

const char *td_picture_config_print(td_arena *arena, const td_picture_config *config) {
  td_text text = {0};
  td_json_finish(&text, td_picture_config_to_json(config), false);
  return td_arena_adopt(arena, text.data);
}

static td_status read_label_count(const td_schema_context *context, const td_yaml *value,
                                  void *field) {
  return td_read_count(context, value, &config_in(context, field)->labels);
}

td_status td_picture_config_parse(td_arena *arena, const char *text, td_picture_config *out) {
  static const td_setting settings[] = {{"task", td_read_task_config},
                                        {"image", td_read_image_config},
                                        {"labels", read_label_count},
                                        {0}};
  const td_yaml *document;
  *out = td_unset_picture_config();
  TD_TRY(td_yaml_parse(arena, td_bytes_of(text), &document));
  TD_TRY(td_read_settings(&(td_schema_context){arena, "."}, document, settings, &out));
  return out->task ? TD_OK : td_fail(TD_INVALID, "there is no task");
}

static void fill_reals(td_picture_config *config, const td_picture_config *defaults,
                       const member *row) {
  if (isnan(*reals_at(config, row)))
    memcpy(reals_at(config, row), reals_at(defaults, row), row->count * sizeof(double));
}

void td_picture_config_fill(td_picture_config *config, const td_picture_config *defaults) {
  for (size_t i = 0; i < TD_COUNT(words); i++)
    if (!*word_at(config, &words[i])) *word_at(config, &words[i]) = *word_at(defaults, &words[i]);
  for (size_t i = 0; i < TD_COUNT(image_reals); i++) fill_reals(config, defaults, &image_reals[i]);
  for (size_t i = 0; i < TD_COUNT(thresholds); i++) fill_reals(config, defaults, &thresholds[i]);
  if (!config->most) config->most = defaults->most;
  if (!config->size.width) config->size = defaults->size;
}

const char *td_picture_config_conflict(const td_picture_config *a, const td_picture_config *b) {
  for (size_t i = 0; i < TD_COUNT(words); i++) {
    const char *left = *word_at(a, &words[i]), *right = *word_at(b, &words[i]);
    if (left && right && !td_streq(left, right)) return words[i].key;
  }
  for (const member *row = image_reals; row < image_reals + TD_COUNT(image_reals); row++)
    for (size_t i = 0; i < row->count; i++) // a NAN differs from nothing
      if (fabs(reals_at(a, row)[i] - reals_at(b, row)[i]) > 1e-9) return row->key;
  if (a->most && b->most && a->most != b->most) return "max_predictions";
  bool sizes_differ = a->size.width != b->size.width || a->size.height != b->size.height;
  return a->size.width && b->size.width && sizes_differ ? "size" : NULL;
}

double td_pixels_per_input(const td_picture_config *self, td_picture_size picture) {
  double across = (double)picture.width / (double)self->size.width,
         down = (double)picture.height / (double)self->size.height;
  if (td_streq(self->fit, "letterbox")) return fmax(across, down);
  if (td_streq(self->fit, "scale"))
    return fmax(fmin(across, down), fmax(across, down) * 3 / TD_LONGER_SIDE_THIRDS);
  return fmin(across, down) * (td_streq(self->fit, "crop") ? self->crop : 1);
}
