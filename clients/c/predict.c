// A picture for predictions.
#include "clients/c/client.h"

static td_status read_prediction(td_arena *arena, const cJSON *json, tensord_prediction *out) {
  TD_TRY(td_json_string(json, "label", &out->label));
  out->label = td_arena_strdup(arena, out->label);
  out->confidence = cJSON_GetNumberValue(td_json_find(json, "confidence"));
  if (!(out->has_box = td_json_find(json, "x_min"))) return TD_OK;
  out->x_min = cJSON_GetNumberValue(td_json_find(json, "x_min"));
  out->y_min = cJSON_GetNumberValue(td_json_find(json, "y_min"));
  out->x_max = cJSON_GetNumberValue(td_json_find(json, "x_max"));
  out->y_max = cJSON_GetNumberValue(td_json_find(json, "y_max"));
  return TD_OK;
}

static td_status read_predictions(td_arena *arena, const cJSON *json, tensord_predictions *out) {
  const cJSON *list, *item;
  TD_TRY(td_json_array(json, "predictions", &list));
  tensord_prediction *items = TD_NEW_ARRAY(arena, tensord_prediction, cJSON_GetArraySize(list));
  out->items = items;
  cJSON_ArrayForEach (item, list) TD_TRY(read_prediction(arena, item, &items[out->count++]));
  TD_TRY(td_json_int(json, "width", &out->width));
  return td_json_int(json, "height", &out->height);
}

static td_status predict(tensord_client *client, const char *model, td_bytes picture,
                         tensord_predictions *out) {
  td_http_request request = {"POST", .binary = &picture, .binary_count = 1};
  td_http_reply reply;
  cJSON *json;
  if (!picture.data) return td_fail(TD_INVALID, "the picture is missing");
  TD_TRY(td_model_path(&client->call, "/v2/models/", model, NULL, "/predict", &request.path));
  TD_TRY(td_client_exchange(client, &request, &reply));
  TD_TRY(td_json_parse(reply.json, &json));
  td_status status = read_predictions(&client->call, json, out);
  cJSON_Delete(json);
  return status;
}

tensord_code tensord_predict(tensord_client *client, const char *model, const void *picture,
                             size_t bytes, tensord_predictions *predictions) {
  tensord_predictions found = {0};
  td_status status = predict(td_client_begin(client), model, (td_bytes){picture, bytes}, &found);
  *predictions = status ? (tensord_predictions){0} : found;
  return td_client_end(client, status);
}
