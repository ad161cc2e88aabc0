#include "daemon/http/parser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/memory.h"

static void refuse(td_http_parser *self, int status, td_status error) {
  if (self->refusal.error) td_status_free(error);
  else self->refusal = (td_refusal){status, error};
}

static int give_up(td_http_parser *self, int status, td_status error) {
  refuse(self, status, error);
  self->is_lost = true;
  return -1;
}

static int refuse_size(td_http_parser *self) {
  return give_up(self, 413, td_body_too_large(self->intake->limits->request_bytes));
}

static const char *take_text(td_http_parser *self, td_text *text) {
  while (text->size && strchr(" \t", text->data[text->size - 1])) text->size--;
  const char *copy = td_arena_strndup(&self->request.arena, text->data, text->size);
  text->size = 0;
  return copy;
}

static void finish_header(td_http_parser *self) {
  if (self->in_value)
    TD_PUSH(&self->request.arena, &self->request.headers,
            (td_http_header){take_text(self, &self->name), take_text(self, &self->value)});
  self->in_value = false;
}

static int on_target(http_parser *http, const char *data, size_t size) {
  td_text_append(&((td_http_parser *)http->data)->target, data, size);
  return 0;
}

static int on_name(http_parser *http, const char *data, size_t size) {
  td_http_parser *self = http->data;
  if (self->has_headers) return 0; // trailers mean nothing here
  finish_header(self);
  td_text_append(&self->name, data, size);
  return 0;
}

static int on_value(http_parser *http, const char *data, size_t size) {
  td_http_parser *self = http->data;
  if (self->has_headers) return 0;
  self->in_value = true;
  td_text_append(&self->value, data, size);
  return 0;
}

static int on_begin(http_parser *http) {
  ((td_http_parser *)http->data)->has_begun = true;
  return 0;
}

static void reserve_body(td_http_parser *self, size_t size) {
  const char *header = td_request_header(&self->request, TD_JSON_LENGTH_HEADER);
  int64_t json_bytes = 0;
  size_t shift =
      header && td_parse_int(header, &json_bytes) ? -(size_t)json_bytes % TD_ALIGNMENT : 0;
  void *memory;
  td_status status = td_alloc_data_within(shift + size, &self->body_block, &memory);
  if (status) {
    refuse(self, 503, status);
    return;
  }
  self->request.body.data = (uint8_t *)memory + shift;
  self->body_capacity = size;
}

static int on_headers(http_parser *http) {
  td_http_parser *self = http->data;
  finish_header(self);
  self->request.method = http_method_str(http->method);
  self->request.target = take_text(self, &self->target);
  const char *expectation = td_request_header(&self->request, "Expect");
  self->expects_continue = expectation && strcasecmp(expectation, "100-continue") == 0;
  self->keeps_alive = http_should_keep_alive(http);
  self->has_headers = true;
  http->upgrade = 0; // an offer of another protocol is declined, and the body is still a body

  uint64_t size = http->flags & F_CONTENTLENGTH ? http->content_length : 0;
  if (size > (uint64_t)self->intake->limits->request_bytes || size > SIZE_MAX / 2)
    return refuse_size(self);
  self->request.announced_bytes = (size_t)size;
  self->refusal = self->intake->admit(&self->request, self->intake->context);
  if (size && !self->refusal.error) reserve_body(self, (size_t)size);
  // Whether the body of a refused request will follow is then up to the client.
  self->is_lost = self->refusal.error && self->expects_continue;
  return self->is_lost ? -1 : 0;
}

// A small body is always taken, so that large ones cannot lock out other clients. The last to get
// in may overshoot, so that one output larger than the limit can still be sent.
static bool can_hold(const td_http_parser *self, size_t bytes) {
  const td_http_intake *intake = self->intake;
  return self->buffered_bytes + (int64_t)bytes <= TD_ALWAYS_GRANTED_BYTES ||
         intake->buffered_bytes == self->buffered_bytes ||
         intake->buffered_bytes < intake->limits->buffered_bytes;
}

td_status td_http_parser_hold(td_http_parser *self, size_t bytes) {
  td_http_intake *intake = self->intake;
  if (self->request.is_unproven &&
      self->buffered_bytes + (int64_t)bytes > TD_ALWAYS_GRANTED_BYTES &&
      intake->buffered_bytes >= intake->limits->buffered_bytes / 2)
    return td_fail(TD_UNAVAILABLE, "half of limits.max_buffered is in use, and the rest is for "
                                   "requests with \"Authorization: Bearer\"");
  while (!can_hold(self, bytes))
    if (!intake->make_way || !intake->make_way(intake->context))
      return td_fail(TD_UNAVAILABLE,
                     "the requests in progress fill limits.max_buffered, %" PRId64 " bytes",
                     intake->limits->buffered_bytes);
  self->buffered_bytes += (int64_t)bytes;
  intake->buffered_bytes += (int64_t)bytes;
  return TD_OK;
}

// Memory counts when it is filled, so that merely announcing a body takes nothing from others.
static td_status store_body(td_http_parser *self, const char *data, size_t size) {
  td_bytes *body = &self->request.body;
  TD_TRY(td_http_parser_hold(self, size));
  TD_TRY(td_request_charge(&self->request, size));
  if (size > self->body_capacity - body->size) {
    size_t capacity = body->size + size + body->size / 4;
    TD_TRY(td_resize_data(&self->body_block, capacity));
    body->data = self->body_block;
    self->body_capacity = capacity;
  }
  char *end = (char *)body->data + body->size;
  if (end != data) memcpy(end, data, size);
  body->size += size;
  return TD_OK;
}

static int on_body(http_parser *http, const char *data, size_t size) {
  td_http_parser *self = http->data;
  if ((self->received_bytes += (int64_t)size) > self->intake->limits->request_bytes ||
      (uint64_t)self->received_bytes > SIZE_MAX / 2)
    return refuse_size(self);
  td_status full = self->refusal.error || !size ? TD_OK : store_body(self, data, size);
  if (full) refuse(self, 503, full);
  return 0;
}

static int on_complete(http_parser *http) {
  td_http_parser *self = http->data;
  if (!self->request.body.data) self->request.body = td_bytes_of("");
  self->request.received_ns = td_now_ns();
  self->is_complete = true;
  http_parser_pause(http, 1);
  return 0;
}

void td_http_parser_free_request(td_http_parser *self) {
  td_text *texts[] = {&self->target, &self->name, &self->value};
  for (size_t i = 0; i < TD_COUNT(texts); i++) td_text_free(texts[i]);
  td_arena_release(&self->request.arena);
  free(self->body_block);
  self->body_block = NULL;
  td_budget_refund(self->request.charged_bytes);
  self->request = (td_request){.connection = self->request.connection,
                               .is_from_network = self->request.is_from_network};
  self->intake->buffered_bytes -= self->buffered_bytes;
  self->buffered_bytes = 0;
}

void td_http_parser_reset(td_http_parser *self) {
  td_http_parser_free_request(self);
  td_status_free(self->refusal.error);
  *self = (td_http_parser){self->intake, self->request};
  http_parser_init(&self->http, HTTP_REQUEST);
  self->http.data = self;
}

size_t td_http_parser_feed(td_http_parser *self, const char *data, size_t size) {
  static const http_parser_settings callbacks = {.on_message_begin = on_begin,
                                                 .on_url = on_target,
                                                 .on_header_field = on_name,
                                                 .on_header_value = on_value,
                                                 .on_headers_complete = on_headers,
                                                 .on_body = on_body,
                                                 .on_message_complete = on_complete};
  size_t taken = http_parser_execute(&self->http, &callbacks, data, size);
  enum http_errno error = HTTP_PARSER_ERRNO(&self->http);
  if (error == HPE_HEADER_OVERFLOW)
    give_up(self, 431,
            td_fail(TD_EXHAUSTED, "the headers are larger than %d bytes", HTTP_MAX_HEADER_SIZE));
  else if (error != HPE_OK && error != HPE_PAUSED)
    give_up(self, 400, td_fail(TD_MALFORMED, "malformed HTTP: %s", http_errno_description(error)));
  return taken;
}

size_t td_http_parser_body_room(const td_http_parser *self, char **out) {
  static char discarded[64 << 10];
  if (self->refusal.error && self->http.flags & F_CONTENTLENGTH) {
    *out = discarded;
    return (size_t)td_min64(sizeof discarded, (int64_t)self->http.content_length);
  }
  if (!self->body_capacity || self->http.flags & F_CHUNKED) return 0;
  *out = (char *)self->request.body.data + self->request.body.size;
  return self->body_capacity - self->request.body.size;
}
