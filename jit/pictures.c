#include "jit/pictures.h"

#include <inttypes.h>
#include <math.h>

void td_describe_pictures(td_arena *arena, const td_picture_facts *facts, td_description *out) {
  int64_t most = facts->settings.most;
  out->inputs = out->outputs = (td_ports){0};
  out->pictures = facts;
  TD_PUSH(arena, &out->inputs,
          (td_port){{TD_PIXELS_NAME, TD_U8, TD_SHAPE(TD_FREE_DIM, TD_FREE_DIM, 3)},
                    .usual = TD_SHAPE(480, 640, 3)});
  TD_PUSH(arena, &out->inputs, (td_port){{TD_SCORE_NAME, TD_F32}});
  TD_PUSH(arena, &out->inputs, (td_port){{TD_IOU_NAME, TD_F32}});
  TD_PUSH(arena, &out->outputs, (td_port){{"scores", TD_F32, TD_SHAPE(most)}});
  TD_PUSH(arena, &out->outputs, (td_port){{"classes", TD_I32, TD_SHAPE(most)}});
  if (td_task_detects(&facts->settings))
    TD_PUSH(arena, &out->outputs, (td_port){{"boxes", TD_F32, TD_SHAPE(most, 4)}});
}

td_status td_check_picture_labels(const td_picture_facts *facts) {
  size_t count = facts->labels.count;
  if (!count || !facts->classes || (int64_t)count == facts->classes) return TD_OK;
  return td_fail(TD_INVALID,
                 "labels: there are %zu, for the %" PRId64 " classes of this %s: give a file with "
                 "a line for each, also for a background or a number that is not used",
                 count, facts->classes, facts->variant);
}

cJSON *td_picture_facts_to_json(const td_picture_facts *facts) {
  cJSON *json = cJSON_CreateObject();
  cJSON_AddItemToObject(json, "settings", td_picture_config_to_json(&facts->settings));
  td_json_add_string(json, "variant", facts->variant);
  td_json_add_int(json, "classes", facts->classes);
  cJSON *labels = cJSON_AddArrayToObject(json, "labels");
  for (size_t i = 0; i < facts->labels.count; i++)
    cJSON_AddItemToArray(labels, td_json_new_string(facts->labels.items[i]));
  return json;
}

static td_status read_settings(td_arena *arena, const cJSON *json, td_picture_config *out) {
  td_text text = {0};
  if (json) td_json_finish(&text, cJSON_Duplicate(json, true), false);
  td_status status = td_picture_config_parse(arena, td_text_string(&text), out);
  td_text_free(&text);
  TD_TRY(status);
  bool is_complete =
      out->fit && out->size.width && out->most && !isnan(out->crop + out->score + out->iou);
  return is_complete ? TD_OK : td_fail(TD_MALFORMED, "some are missing");
}

td_status td_picture_facts_read(td_arena *arena, const cJSON *json, const td_picture_facts **out) {
  td_picture_facts *facts = TD_NEW(arena, td_picture_facts);
  const cJSON *labels, *label;
  TD_TRY(td_context(read_settings(arena, td_json_find(json, "settings"), &facts->settings),
                    "the settings for pictures"));
  TD_TRY(td_json_string(json, "variant", &facts->variant));
  facts->variant = td_arena_strdup(arena, facts->variant);
  TD_TRY(td_json_int(json, "classes", &facts->classes));
  TD_TRY(td_json_array(json, "labels", &labels));
  cJSON_ArrayForEach (label, labels) {
    if (!cJSON_IsString(label)) return td_fail(TD_MALFORMED, "a label must be a string");
    TD_PUSH(arena, &facts->labels, td_arena_strdup(arena, label->valuestring));
  }
  *out = facts;
  return TD_OK;
}
