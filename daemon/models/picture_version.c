#include "daemon/models/picture_version.h"

#include <math.h>

#include "config/labels.h"
#include "daemon/models/choice.h"
#include "daemon/models/making.h"
#include "jit/precompiled.h"
#include "pictures/picture.h"

static td_status open_bundled(td_arena *arena, const td_jit_model *model,
                              const td_picture_config *wanted, td_jit_model *out) {
  const td_description *bundled = model->description.for_pictures;
  if (!bundled)
    return td_fail(TD_INVALID, "task: it is already compiled, without one: make a bundle with "
                               "tensorc --config FILE --model NAME");
  *out = *model;
  out->description = *bundled;
  out->description.files = model->description.files;
  if (!wanted) return TD_OK;
  const td_picture_facts *facts = bundled->pictures;
  const char *conflict = td_picture_config_conflict(wanted, &facts->settings);
  if (!td_streq(wanted->task, facts->settings.task)) conflict = "task";
  if (!conflict) return TD_OK;
  return td_fail(TD_INVALID, "the config's %s is not the bundle's, which was compiled with %s",
                 conflict, td_picture_config_print(arena, &facts->settings));
}

td_status td_open_picture_version(td_version *version, const td_model_config *config) {
  td_arena *arena = &version->arena;
  const td_description *described = &version->model.description;
  td_jit_model model;
  if (!config->pictures && !described->for_pictures) return TD_OK;
  td_status lacking = td_check_picture_codecs();
  if (lacking && !config->pictures) { // the bundle's other programs still serve
    td_status_free(lacking);
    return TD_OK;
  }
  TD_TRY(td_context(lacking, "task"));
  if (td_is_precompiled(described)) {
    TD_TRY(open_bundled(arena, &version->model, config->pictures, &model));
  } else {
    td_picture_config wanted = td_pictures_to_compile(config, version->interface.labels.count);
    // They are inputs, so a change to them needs no compiler.
    wanted.score = wanted.iou = NAN;
    TD_TRY(td_jit_open_pictures(&version->engine->jit, arena, &version->model, &wanted, &model));
  }

  td_picture_facts *facts = td_arena_copy(arena, model.description.pictures, sizeof *facts);
  if (config->pictures && !isnan(config->pictures->score))
    facts->settings.score = config->pictures->score;
  if (config->pictures && !isnan(config->pictures->iou))
    facts->settings.iou = config->pictures->iou;
  if (config->labels) facts->labels = td_place_numbered_labels(arena, version->interface.labels);
  TD_TRY(td_check_picture_labels(facts));

  td_version *self = version->pictures = td_version_create(version->engine, version->name);
  self->owner = version;
  self->crash_record = version->crash_record;
  self->model = model;
  self->interface =
      (td_interface){model.description.inputs, model.description.outputs, .pictures = facts};
  return TD_OK;
}

// Only its general program, since no size of picture may have to wait for one.
td_status td_compile_picture_version(td_version *version) {
  td_version *self = version->pictures;
  if (!self) return TD_OK;
  self->general =
      td_version_variant_for(self, td_general_signature(&self->arena, &self->model.description));
  self->general->is_configured = true;
  return td_context(td_variant_compile_now(self->general), "the program for pictures");
}

cJSON *td_describe_picture_version(td_arena *arena, const td_version *version) {
  const td_version *self = version ? version->pictures : NULL;
  if (!self) return cJSON_CreateNull();
  const td_picture_facts *facts = self->interface.pictures;
  bool detects = td_task_detects(&facts->settings);
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "task", detects ? "detect" : TD_CLASSIFY);
  td_json_add_string(json, "family", detects ? facts->settings.task : NULL);
  td_json_add_string(json, "variant", facts->variant);
  td_json_add_int(json, "labels", (int64_t)facts->labels.count);
  cJSON_AddItemToObject(json, "settings", td_picture_config_to_json(&facts->settings));
  cJSON_AddItemToObject(json, "shapes", td_version_describe_shapes(arena, self));
  td_version_add_placement(self, json);
  return json;
}
