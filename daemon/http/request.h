// One HTTP request, as a handler sees it. It must be answered exactly once, on the event loop, and
// stays valid until then even if the client has gone.
#pragma once

#include "base/json.h"

#define TD_JSON_LENGTH_HEADER "Inference-Header-Content-Length"

typedef struct {
  const char *name, *value;
} td_http_header;

typedef TD_LIST(td_bytes) td_body_parts;

typedef struct {
  td_arena arena; // lasts until the reply has been sent
  const char *method, *target;
  TD_LIST(td_http_header) headers;
  // Placed so that what follows TD_JSON_LENGTH_HEADER bytes is aligned for a tensor.
  td_bytes body;
  size_t announced_bytes; // known before the body, unless it comes in chunks
  size_t charged_bytes;   // to the budget, for memory that the arena has only adopted
  int64_t received_ns;
  bool is_from_network; // TCP, or a Unix socket that no file's permissions guard
  bool is_unproven;     // its token may be in its body, so it gets only half of limits.max_buffered
  struct td_connection *connection;

  // These two are the handler's. `abandoned` hears if the client goes before the reply.
  void *context;
  void (*abandoned)(void *context);
} td_request;

// Without an error, it refuses nothing.
typedef struct {
  int status;
  td_status error;
} td_refusal;

typedef struct {
  int status;
  const char *content_type;
  const char *headers; // further lines, each ended by CRLF
  td_body_parts body;  // not copied
  const char *error;   // why the request is refused, if it is
} td_reply;

// NULL if it is absent.
const char *td_request_header(const td_request *request, const char *name);

// Counts more memory that the request holds against limits.max_buffered.
td_status td_request_hold(td_request *request, size_t bytes);
// Counts more of a body against limits.max_memory, until the request is freed.
td_status td_request_charge(td_request *request, size_t bytes);

void td_send_reply(td_request *request, const td_reply *reply);
// These take over their last argument.
void td_reply_text(td_request *request, int status, const char *content_type, td_text *text);
void td_reply_json(td_request *request, int status, cJSON *json);
void td_reply_error(td_request *request, int status, td_status error);
// The same, as one more member of an object, which it takes over too.
void td_reply_error_in(td_request *request, int status, td_status error, cJSON *json);
// An empty 200 after success, and otherwise the error.
void td_reply_outcome(td_request *request, td_status outcome);
td_status td_body_too_large(int64_t limit);
// The HTTP status that fits a failure.
int td_http_status_of(td_status error);
