#include "config/model_config.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { DEFAULT_PRIORITY = 100, DEFAULT_BATCH_SIZE = 8, MAX_NAME_BYTES = 200 };
static const double default_tolerance = 0.001;

static td_status read_shape(const td_yaml *list, td_shape *out) {
  if (list->kind != TD_YAML_LIST)
    return td_yaml_fail(list, "a shape is a list such as [1, 3, 224, 224]");
  for (size_t i = 0; i < list->items.count; i++) {
    const td_yaml *item = list->items.items[i];
    int64_t dim;
    if (item->kind != TD_YAML_SCALAR || !td_parse_int(item->text, &dim) || dim < 0)
      return td_yaml_fail(item, "a dimension must be a whole number");
    TD_TRY(td_shape_append(out, dim));
  }
  return TD_OK;
}

static td_status read_shape_sets(const td_schema_context *context, const td_yaml *list,
                                 void *field) {
  static const char expected[] = "expected a list such as [{input: [1, 3, 224, 224]}]";
  td_shape_sets *sets = field;
  if (list->kind != TD_YAML_LIST) return td_fail(TD_INVALID, expected);
  for (size_t i = 0; i < list->items.count; i++) {
    const td_yaml *map = list->items.items[i];
    if (map->kind != TD_YAML_MAP) return td_fail(TD_INVALID, expected);
    td_shape_set set = {0};
    for (size_t j = 0; j < map->keys.count; j++) {
      TD_PUSH(context->arena, &set, (td_tensor){map->keys.items[j]->text});
      TD_TRY(read_shape(map->items.items[j], &set.items[j].shape));
    }
    TD_PUSH(context->arena, sets, set);
  }
  return TD_OK;
}

static td_status read_named(const td_schema_context *context, const td_yaml *map,
                            td_setting_reader read, const char *example, td_named_texts *out) {
  if (map->kind != TD_YAML_MAP) return td_fail(TD_INVALID, "expected pairs such as %s", example);
  for (size_t i = 0; i < map->keys.count; i++) {
    const td_yaml *key = map->keys.items[i];
    td_named_text pair = {key->text};
    TD_TRY(td_context(read(context, map->items.items[i], &pair.value), "line %zu: %s", key->line,
                      key->text));
    TD_PUSH(context->arena, out, pair);
  }
  return TD_OK;
}

static td_status read_arrays(const td_schema_context *context, const td_yaml *map, void *field) {
  return read_named(context, map, td_read_path, "{NAME: FILE.npy}", field);
}

static td_status read_state(const td_schema_context *context, const td_yaml *map, void *field) {
  td_model_config *model = field;
  if ((model->is_decoder = map->kind == TD_YAML_SCALAR && td_streq(map->text, "auto")))
    return TD_OK;
  return read_named(context, map, td_read_text, "{INPUT: OUTPUT}, or auto", &model->state);
}

static td_status read_check(const td_schema_context *context, const td_yaml *map, void *field) {
  static const td_setting settings[] = {
      {"inputs", read_arrays, offsetof(td_check_config, inputs)},
      {"outputs", read_arrays, offsetof(td_check_config, outputs)},
      {"tolerance", td_read_real, offsetof(td_check_config, tolerance)},
      {0},
  };
  const td_check_config *check = field;
  TD_TRY(td_read_settings(context, map, settings, field));
  return check->outputs.count ? TD_OK : td_fail(TD_INVALID, "it needs outputs to compare with");
}

td_status td_read_precision(const char *word, const char **out) {
  static const char *const words[] = {"fp32", "fp16", "half"};
  for (size_t i = 0; i < TD_COUNT(words); i++) {
    if (strcasecmp(word, words[i]) != 0) continue;
    *out = words[i];
    return TD_OK;
  }
  return td_fail(TD_INVALID, "\"%s\" is not fp32, fp16 or half", word);
}

static td_status read_precision(const td_schema_context *context, const td_yaml *value,
                                void *field) {
  const char **precision = field;
  TD_TRY(td_read_text(context, value, precision));
  return td_read_precision(*precision, precision);
}

static td_status read_idle_unload(const td_schema_context *context, const td_yaml *value,
                                  void *seconds) {
  return td_yaml_is_off(value) ? TD_OK : td_read_duration(context, value, seconds);
}

// Unlike a timeout, it may be zero.
static td_status read_wait(const td_schema_context *context, const td_yaml *value, void *seconds) {
  static const char *const zeros[] = {"0", "0ms", "0s"};
  for (size_t i = 0; i < TD_COUNT(zeros) && value->text; i++)
    if (td_streq(value->text, zeros[i])) return TD_OK;
  return td_read_duration(context, value, seconds);
}

static td_status read_batch(const td_schema_context *context, const td_yaml *value, void *field) {
  static const td_setting settings[] = {
      {"max_size", td_read_count, offsetof(td_batch_config, size)},
      {"max_wait", read_wait, offsetof(td_batch_config, wait_seconds)},
      {0},
  };
  if (td_yaml_is_off(value)) return TD_OK;
  ((td_batch_config *)field)->size = DEFAULT_BATCH_SIZE;
  return td_read_settings(context, value, settings, field);
}

static const td_setting model_settings[] = {
    {"path", td_read_path, offsetof(td_model_config, path)},
    {"params", td_read_path, offsetof(td_model_config, params)},
    {"library", td_read_path, offsetof(td_model_config, library)},
    {"target", td_read_text, offsetof(td_model_config, target)},
    {"fallback", td_read_flag, offsetof(td_model_config, fallback)},
    {"precision", read_precision, offsetof(td_model_config, precision)},
    {"shapes", read_shape_sets, offsetof(td_model_config, shapes)},
    {"labels", td_read_path, offsetof(td_model_config, labels)},
    {"image", td_read_image_config, offsetof(td_model_config, pictures)},
    {"task", td_read_task_config, offsetof(td_model_config, pictures)},
    {"specialise", td_read_flag, offsetof(td_model_config, specialises)},
    {"keep_interface", td_read_flag, offsetof(td_model_config, keeps_interface)},
    {"check", read_check, offsetof(td_model_config, check)},
    {"state", read_state},
    {"max_positions", td_read_count, offsetof(td_model_config, max_positions)},
    {"priority", td_read_count, offsetof(td_model_config, priority)},
    {"batch", read_batch, offsetof(td_model_config, batch)},
    {"idle_unload", read_idle_unload, offsetof(td_model_config, idle_unload_seconds)},
    {0},
};

td_status td_check_model_name(const char *name) {
  if (strlen(name) > MAX_NAME_BYTES)
    return td_fail(TD_INVALID, "a model's name can have at most %d bytes", MAX_NAME_BYTES);
  for (size_t left = strlen(name), length; left; left -= length)
    if (!(length = td_utf8_length(name + strlen(name) - left, left)))
      return td_fail(TD_INVALID, "the name of model \"%s\" is not UTF-8", name);
  // Each would be taken for another route.
  if (strchr(name, '/') || td_streq(name, "stats") || !name[strspn(name, ".")])
    return td_fail(TD_INVALID, "a model cannot be named \"%s\"", name);
  return TD_OK;
}

td_model_config *td_find_model_config(const td_model_configs *models, const char *name) {
  for (size_t i = 0; i < models->count; i++)
    if (td_streq(models->items[i].name, name)) return &models->items[i];
  return NULL;
}

td_status td_add_model_config(td_arena *arena, td_model_configs *models, const char *name,
                              const char *path) {
  TD_TRY(td_check_model_name(name));
  if (td_find_model_config(models, name))
    return td_fail(TD_INVALID, "two models are named \"%s\"", name);
  TD_PUSH(arena, models,
          (td_model_config){name, path, .target = "auto", .precision = "fp32", .fallback = true,
                            .specialises = true, .check.tolerance = default_tolerance,
                            .priority = DEFAULT_PRIORITY});
  return TD_OK;
}

td_status td_read_model_configs(const td_schema_context *context, const td_yaml *map, void *field) {
  td_model_configs *models = field;
  if (map->kind != TD_YAML_MAP && map->kind != TD_YAML_NULL)
    return td_fail(TD_INVALID, "expected a name for each model, as in \"NAME: {path: FILE}\"");
  for (size_t i = 0; i < map->keys.count; i++) {
    const td_yaml *name = map->keys.items[i];
    TD_TRY(td_context(td_add_model_config(context->arena, models, name->text, NULL), "line %zu",
                      name->line));
    td_model_config *model = &models->items[models->count - 1];
    TD_TRY(td_read_settings(context, map->items.items[i], model_settings, model));
    model->entry = map->items.items[i];
    model->folder = context->folder;
    if (!model->path) return td_yaml_fail(name, "model \"%s\" needs a path", model->name);
    if (model->is_decoder && (model->shapes.count || model->pictures))
      return td_yaml_fail(name, "model \"%s\" has state: auto, and so can have no shapes or task",
                          model->name);
    if (model->max_positions && !model->is_decoder)
      return td_yaml_fail(name, "model \"%s\" has max_positions, and so needs state: auto",
                          model->name);
    if (model->pictures && !model->pictures->task)
      return td_yaml_fail(name, "model \"%s\" has an image, and so needs a task", model->name);
  }
  return TD_OK;
}

td_picture_config td_pictures_to_compile(const td_model_config *model, size_t label_count) {
  td_picture_config self = *model->pictures;
  self.labels = (int64_t)label_count;
  for (size_t i = 0; model->shapes.count && i < model->shapes.items[0].count; i++) {
    const td_shape *shape = &model->shapes.items[0].items[i].shape;
    if (self.size.width || shape->rank != 4) continue;
    const int64_t *sides = shape->dims + (shape->dims[1] <= 3 ? 2 : 1);
    self.size = (td_picture_size){sides[1], sides[0]};
  }
  return self;
}

static void add_word(td_text *text, const char *word) {
  td_text_append(text, word ? word : "", word ? strlen(word) + 1 : 1);
}

td_digest td_model_config_digest(const td_model_config *model) {
  const char *words[] = {model->path,   model->params, model->library,
                         model->labels, model->target, model->precision};
  const td_named_texts *lists[] = {&model->check.inputs, &model->check.outputs, &model->state};
  td_text text = {0};
  td_text_printf(&text, "%d %a\n", model->fallback, model->check.tolerance);
  for (size_t i = 0; i < TD_COUNT(words); i++) add_word(&text, words[i]);
  for (size_t i = 0; i < TD_COUNT(lists); i++) {
    for (size_t j = 0; j < lists[i]->count; j++) {
      add_word(&text, lists[i]->items[j].name);
      add_word(&text, lists[i]->items[j].value);
    }
    add_word(&text, NULL);
  }
  for (size_t i = 0; i < model->shapes.count; i++) {
    const td_shape_set *set = &model->shapes.items[i];
    for (size_t j = 0; j < set->count; j++) {
      add_word(&text, set->items[j].name);
      add_word(&text, td_shape_format(&set->items[j].shape).text);
    }
    add_word(&text, NULL);
  }
  if (model->is_decoder) add_word(&text, "decoder");
  if (model->batch.size) add_word(&text, "batch");
  if (model->pictures) td_json_finish(&text, td_picture_config_to_json(model->pictures), false);
  td_digest digest = td_digest_of(text.data, text.size);
  td_text_free(&text);
  return digest;
}
