#include "daemon/http/request.h"

#include <inttypes.h>
#include <strings.h>

#include "base/budget.h"

const char *td_request_header(const td_request *request, const char *name) {
  for (size_t i = 0; i < request->headers.count; i++)
    if (strcasecmp(request->headers.items[i].name, name) == 0)
      return request->headers.items[i].value;
  return NULL;
}

td_status td_request_charge(td_request *request, size_t bytes) {
  TD_TRY(td_context(td_budget_charge(bytes, request->charged_bytes + bytes), "the body"));
  request->charged_bytes += bytes;
  return TD_OK;
}

void td_reply_text(td_request *request, int status, const char *content_type, td_text *text) {
  td_bytes body = {td_arena_adopt(&request->arena, text->data), text->size};
  *text = (td_text){0};
  td_send_reply(request, &(td_reply){status, content_type, .body = {&body, 1}});
}

void td_reply_json(td_request *request, int status, cJSON *json) {
  td_text text = {0};
  td_json_finish(&text, json, false);
  td_reply_text(request, status, "application/json", &text);
}

void td_reply_error(td_request *request, int status, td_status error) {
  td_reply_error_in(request, status, error, cJSON_CreateObject());
}

void td_reply_error_in(td_request *request, int status, td_status error, cJSON *json) {
  td_json_add_string(json, "error", td_status_message(error));
  td_text text = {0};
  td_json_finish(&text, json, false);
  td_bytes body = {td_arena_adopt(&request->arena, text.data), text.size};
  const char *advice = status == 401   ? "WWW-Authenticate: Bearer\r\n"
                       : status == 503 ? "Retry-After: 1\r\n"
                                       : NULL;
  td_send_reply(
      request,
      &(td_reply){
          status, "application/json", advice, {&body, 1}, .error = td_status_message(error)});
  td_status_free(error);
}

void td_reply_outcome(td_request *request, td_status outcome) {
  if (outcome) td_reply_error(request, td_http_status_of(outcome), outcome);
  else td_send_reply(request, &(td_reply){200, "application/json"});
}

td_status td_body_too_large(int64_t limit) {
  return td_fail(TD_EXHAUSTED, "the body is larger than limits.max_request, %" PRId64 " bytes",
                 limit);
}

int td_http_status_of(td_status error) {
  if (td_status_memory_wanted(error)) return 503;
  switch (td_status_code(error)) {
  case TD_NOT_FOUND: return 404;
  case TD_UNAVAILABLE: return 503;
  case TD_SYSTEM: return 500;
  default: return 400;
  }
}
