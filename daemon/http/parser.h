// Turns bytes into requests, one at a time. It does no I/O.
#pragma once

#include <http_parser.h>

#include "config/config.h"
#include "daemon/http/request.h"

// What all the parsers of a server share.
typedef struct {
  const td_limits *limits;
  // Sees a request as soon as its headers have come. The body of one that it refuses is skipped.
  td_refusal (*admit)(td_request *, void *context);
  void *context;
  bool (*make_way)(void *context); // optional: frees another request, if one deserves to go
  int64_t buffered_bytes;
} td_http_intake;

typedef struct {
  td_http_intake *intake;
  td_request request;
  bool has_begun, has_headers, is_complete, keeps_alive;
  bool expects_continue; // set when the headers end; the connection clears it
  td_refusal refusal;
  bool is_lost; // the next request cannot be found, so the connection has to close

  http_parser http;
  td_text target, name, value;
  // `request.body` is what has arrived. Its memory grows only if the length is not known.
  void *body_block;
  size_t body_capacity;
  int64_t received_bytes, buffered_bytes;
  bool in_value;
} td_http_parser;

// Frees the last request and expects the next.
void td_http_parser_reset(td_http_parser *parser);
// Frees a refused request while the rest of its body is still being skipped.
void td_http_parser_free_request(td_http_parser *parser);
// Returns how much it took. It stops at the end of a request, and when it is lost.
size_t td_http_parser_feed(td_http_parser *parser, const char *data, size_t size);
// If a body is awaited, the place to receive it, so that feeding it from there copies nothing.
size_t td_http_parser_body_room(const td_http_parser *parser, char **out);
// Counts memory that the request holds against limits.max_buffered, until the next reset.
td_status td_http_parser_hold(td_http_parser *parser, size_t bytes);
