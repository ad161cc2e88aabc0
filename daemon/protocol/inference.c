// The routes that run a model: HTTP as the transport of an inference.
#include "base/budget.h"
#include "daemon/protocol/inference_reply.h"
#include "daemon/protocol/inference_request.h"
#include "daemon/protocol/routes.h"

// Reading this much JSON takes about as long as printing one element.
enum { READ_PER_COST = 32 };

typedef struct {
  td_request *request;
  td_model *model;
  bool is_profile;
  td_reply reply;
  size_t printed_bytes;
} exchange;

static td_status decode(void *context, td_turn *turn, td_inference_request *out) {
  const exchange *self = context;
  if (self->request->body.size || !self->is_profile)
    return td_decode_inference(self->request, turn, out);
  out->uses_latest_shapes = true;
  return td_inference_json_bytes(self->request, &(size_t){0});
}

static td_status make_room(void *context, size_t bytes) {
  return td_request_hold(((exchange *)context)->request, bytes);
}

static td_status encode(void *context, td_turn *turn, const td_inference_result *result) {
  exchange *self = context;
  return td_encode_inference(&self->request->arena, turn, result, &self->reply,
                             &self->printed_bytes);
}

static void reply(void *context, td_status failure, cJSON *profile) {
  exchange *self = context;
  td_request *request = self->request;
  // A short header is not worth a refusal, now that the work is done.
  if (!failure && self->printed_bytes >= TD_ALWAYS_GRANTED_BYTES)
    failure = td_request_hold(request, self->printed_bytes);
  int status = failure ? td_http_status_of(failure) : 200;
  if (!self->is_profile) td_count_request(&self->model->metrics, status, request->received_ns);
  request->abandoned = NULL;
  if (failure) td_reply_error(request, status, failure);
  else if (profile) td_reply_json(request, status, profile);
  else td_send_reply(request, &self->reply);
}

static void abandon(void *inference) { td_inference_abandon(inference); }

static void serve(const td_call *call, bool is_profile) {
  static const td_transport http = {decode, make_room, td_encoding_cost, encode, reply};
  td_request *request = call->request;
  exchange *self = TD_NEW(&request->arena, exchange);
  *self = (exchange){request, call->model, is_profile};
  size_t json_bytes = 0;
  td_status_free(td_inference_json_bytes(request, &json_bytes)); // decoding will report it
  request->context = td_inference_create(&(td_inference_call){
      &http, self, &request->arena, call->model, call->version, &call->daemon->regions,
      request->received_ns, (int64_t)(json_bytes / READ_PER_COST), is_profile});
  request->abandoned = abandon;
  td_inference_start(request->context);
}

void td_serve_inference(const td_call *call) { serve(call, false); }

void td_serve_profile(const td_call *call) { serve(call, true); }
