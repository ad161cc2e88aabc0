// The routes that take a picture: our own, and DeepStack's, which Frigate and Home Assistant speak.
#include <math.h>
#include <string.h>

#include "daemon/inference/prediction.h"
#include "daemon/protocol/access.h"
#include "daemon/protocol/multipart.h"
#include "daemon/protocol/routes.h"

enum {
  MOST_INLINE_FORM_BYTES = 1 << 20,
  LEAST_DECODING_COST = 1000, // a few bytes can be a large picture, so none is decoded inline
  FILE_BYTES_PER_COST = 4,
  MOST_FOR_FRIGATE = 20, // its detector fails on more
};

typedef struct {
  td_call call;
  bool is_deepstack, is_profile;
  td_work work;
  td_form form;
  td_status unreadable; // why there is no form

  td_bytes file;
  td_picture_config settings;
  size_t most;
  td_picture picture;
  td_text answer;
} exchange;

static void refuse(exchange *self, int status, td_status failure) {
  cJSON *json = cJSON_CreateObject();
  if (self->is_deepstack) cJSON_AddFalseToObject(json, "success");
  td_reply_error_in(self->call.request, status, failure, json);
}

static td_status decode(void *context, td_turn *turn, td_inference_request *out) {
  exchange *self = context;
  return td_request_for_picture(&self->call.request->arena, turn, self->file, &self->settings,
                                &self->picture, out);
}

static td_status make_room(void *context, size_t bytes) {
  return td_request_hold(((exchange *)context)->call.request, bytes);
}

static int64_t encoding_cost(const td_inference_result *result) {
  return result->interface->pictures->settings.most;
}

// DeepStack's are whole numbers.
static void print_box(exchange *self, const td_prediction *box) {
  int digits = self->is_deepstack ? 0 : 2;
  td_text_printf(&self->answer, ",\"x_min\":%.*f,\"y_min\":%.*f,\"x_max\":%.*f,\"y_max\":%.*f",
                 digits, box->x_min, digits, box->y_min, digits, box->x_max, digits, box->y_max);
}

static td_status encode(void *context, td_turn *turn, const td_inference_result *result) {
  (void)turn;
  exchange *self = context;
  td_text *out = &self->answer;
  td_predictions found = td_predictions_in(&self->call.request->arena, result, &self->picture);
  td_text_printf(out, "{%s\"predictions\":[", self->is_deepstack ? "\"success\":true," : "");
  for (size_t i = 0; i < found.count && i < self->most; i++) {
    td_text_printf(out, "%s{\"label\":", i ? "," : "");
    td_json_quote(out, found.items[i].label);
    td_text_printf(out, ",\"confidence\":%.6g", fmin(found.items[i].confidence, 1));
    if (td_task_detects(&result->interface->pictures->settings)) print_box(self, &found.items[i]);
    td_text_puts(out, "}");
  }
  td_text_printf(out, "],\"width\":%d,\"height\":%d}", (int)self->picture.full_size.width,
                 (int)self->picture.full_size.height);
  return TD_OK;
}

static void reply(void *context, td_status failure, cJSON *profile) {
  exchange *self = context;
  td_request *request = self->call.request;
  int status = failure ? td_http_status_of(failure) : 200;
  if (!self->is_profile) td_count_request(&self->call.model->metrics, status, request->received_ns);
  request->abandoned = NULL;
  if (failure) refuse(self, status, failure);
  else if (profile) td_reply_json(request, status, profile);
  else td_reply_text(request, status, "application/json", &self->answer);
}

static void abandon(void *inference) { td_inference_abandon(inference); }

// NULL if it is absent, or empty. One that no C string can hold becomes a text that is no token or
// number.
static const char *find_field(exchange *self, const char *name) {
  enum { LONGEST = 4096 };
  const td_bytes *field = td_form_find(&self->form, name);
  if (!field || !field->size) return NULL;
  if (field->size > LONGEST || memchr(field->data, '\0', field->size)) return "not text";
  return td_arena_strndup(&self->call.request->arena, (const char *)field->data, field->size);
}

static const char *find_in_query(td_request *request, const char *key_and_equals) {
  for (const char *at = strchr(request->target, '?'); at; at = strchr(at + 1, '&')) {
    if (!td_starts_with(at + 1, key_and_equals)) continue;
    at += 1 + strlen(key_and_equals);
    char *value = td_arena_strndup(&request->arena, at, strcspn(at, "&#"));
    td_decode_escapes(value);
    return value;
  }
  return NULL;
}

static td_status read_request(exchange *self) {
  const td_request *request = self->call.request;
  bool is_form = td_is_multipart(td_request_header(request, "Content-Type"));
  const td_bytes *file = is_form ? td_form_find(&self->form, "image") : &request->body;
  if (!file) return td_fail(TD_INVALID, "the form has no field \"image\"");
  self->file = *file;
  const char *least = find_field(self, "min_confidence");
  if (!least) least = find_in_query(self->call.request, "min_confidence=");
  double *score = &self->settings.score;
  // Frigate is the client that gives no threshold.
  self->most = self->is_deepstack && !least ? MOST_FOR_FRIGATE : SIZE_MAX;
  if (!least || (td_parse_real(least, score) && *score >= 0 && *score <= 1)) return TD_OK;
  return td_fail(TD_INVALID, "min_confidence must be a number from 0 to 1");
}

// One that has not loaded keeps its place, or its frames would go to another model meanwhile.
static bool detects(const td_model *model) {
  const td_version *version = model->serving ? model->serving->pictures : NULL;
  const td_picture_config *settings =
      version ? &version->interface.pictures->settings : model->config->pictures;
  return settings && td_task_detects(settings);
}

static td_status find_model(exchange *self) {
  const td_registry *registry = &self->call.daemon->registry;
  const char *name = self->call.name;
  td_model **model = &self->call.model;
  *model = name ? td_registry_find(registry, name) : NULL;
  for (size_t i = 0; !name && !*model && i < registry->count; i++)
    if (detects(registry->models[i])) *model = registry->models[i];
  if (!*model)
    return name ? td_fail(TD_NOT_FOUND, "Request for unknown model: \"%s\" is not found", name)
                : td_fail(TD_NOT_FOUND, "no model has a task that detects");
  TD_TRY(td_model_check_ready(*model));
  TD_TRY(td_check_picture_codecs());
  TD_TRY(td_check_takes_pictures((*model)->serving));
  if (self->is_deepstack && !detects(*model))
    return td_fail(TD_INVALID, "model \"%s\" classifies, and this route is for detectors", name);
  // Its texts are constants, so they outlast a swap.
  self->settings = (*model)->serving->pictures->interface.pictures->settings;
  return TD_OK;
}

static td_refusal check_key(exchange *self) {
  td_request *request = self->call.request;
  td_refusal refusal =
      td_check_token(self->call.daemon, request, td_request_header(request, "Authorization"));
  if (!refusal.error) return refusal;
  td_status_free(refusal.error);
  const char *key = find_field(self, "api_key");
  refusal = td_check_token(self->call.daemon, request,
                           td_arena_printf(&request->arena, "Bearer %s", key ? key : ""));
  request->is_unproven = refusal.error;
  refusal.error = td_context(refusal.error, "api_key is %s", key ? "wrong" : "missing");
  return refusal;
}

static td_refusal prepare(exchange *self) {
  td_refusal refusal = self->is_deepstack ? check_key(self) : (td_refusal){0};
  if (refusal.error) {
    td_status_free(self->unreadable);
    return refusal;
  }
  td_status status = self->unreadable ? self->unreadable : find_model(self);
  if (!status) status = read_request(self);
  return (td_refusal){status ? td_http_status_of(status) : 0, status};
}

static void start(void *context) {
  static const td_transport http = {decode, make_room, encoding_cost, encode, reply};
  exchange *self = context;
  const td_call *call = &self->call;
  td_request *request = call->request;
  td_refusal refusal = prepare(self);
  if (refusal.error) {
    refuse(self, refusal.status, refusal.error);
    return;
  }
  request->context = td_inference_create(&(td_inference_call){
      &http, self, &request->arena, call->model, call->version, &call->daemon->regions,
      request->received_ns, LEAST_DECODING_COST + (int64_t)(self->file.size / FILE_BYTES_PER_COST),
      self->is_profile, .is_picture = true});
  request->abandoned = abandon;
  td_inference_start(request->context);
}

static void read_form(void *context) {
  exchange *self = context;
  td_request *request = self->call.request;
  const char *type = td_request_header(request, "Content-Type");
  if (td_is_multipart(type))
    self->unreadable = td_multipart_parse(&request->arena, type, request->body, &self->form);
}

static void read_form_in_turn(void *context) {
  exchange *self = context;
  if (!(self->unreadable = td_turn_go_on(&self->work.turn))) read_form(self);
}

static void serve(const td_call *call, bool is_deepstack, bool is_profile) {
  td_request *request = call->request;
  td_engine *engine = &call->daemon->engine;
  exchange *self = TD_NEW(&request->arena, exchange);
  *self = (exchange){*call, is_deepstack, is_profile};
  if (request->body.size <= MOST_INLINE_FORM_BYTES ||
      !td_is_multipart(td_request_header(request, "Content-Type"))) {
    read_form(self);
    start(self);
    return;
  }
  self->work = (td_work){read_form_in_turn,
                         start,
                         self,
                         INT64_MAX,
                         &engine->codec_lane,
                         &engine->modelless_codec_usage,
                         (int64_t)request->body.size};
  td_worker_submit(engine->codec, &self->work);
}

void td_serve_prediction(const td_call *call) { serve(call, false, false); }

void td_serve_picture_profile(const td_call *call) { serve(call, false, true); }

void td_serve_deepstack(const td_call *call) { serve(call, true, false); }
