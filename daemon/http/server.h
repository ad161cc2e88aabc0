// A small HTTP/1.1 server on libevent's events. evhttp is not used: it reads 4 KiB at a time into
// fragments, which costs up to 11 times the CPU for a tensor.
#pragma once

#include <event2/event.h>

#include "daemon/http/parser.h"

typedef struct {
  struct event_base *base;
  td_http_intake intake;
  void (*handle)(td_request *, void *context); // for a request that was admitted and is complete
  void (*replies)(int fd, const td_request *, const td_reply *, void *context); // optional

  struct td_listener *listeners;
  struct td_connection *connections;
  int64_t connection_count, turned_away_count;
  bool is_closing; // each connection closes after its next reply
} td_http_server;

td_status td_http_listen_tcp(td_http_server *server, const char *host_and_port);
td_status td_http_listen_unix(td_http_server *server, const char *path);
// Accepts on a socket that is already listening, and closes it in the end.
td_status td_http_listen_on(td_http_server *server, int fd);
bool td_http_listens_on_tcp(const td_http_server *server);
// The name of a listener that other machines can reach, or NULL.
const char *td_http_exposed_listener(const td_http_server *server);
// Clients that were waiting to be accepted are still served.
void td_http_stop_listening(td_http_server *server);
// limits.max_connections, or less if the process may not open that many files.
int64_t td_http_connection_limit(const td_http_server *server);

// Serves a connected socket, and closes it in the end.
void td_http_adopt(td_http_server *server, int fd, bool is_from_network);
// Whether a request is on its way in or its reply on the way out.
bool td_http_is_busy(const td_http_server *server);
// Closes the connection whose reply has been on its way the longest, if that is longer than
// limits.request_timeout. Returns whether there was one.
bool td_http_drop_slow_reader(td_http_server *server);
// No handler may still owe a reply.
void td_http_close_connections(td_http_server *server);
