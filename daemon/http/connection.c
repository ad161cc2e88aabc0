// A connection reads one request, waits for its reply, writes that, and only then reads on. So a
// client that sends without reading fills its own socket, not our memory. A request that arrives in
// one piece and whose reply leaves in one costs a recv and a sendmsg, and sets no timer.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/http/server.h"
#include "daemon/timer.h"

enum { INPUT_BYTES = 8192, DRAIN_SECONDS = 5, STALE_SECONDS = 1 };
static const double hangup_poll_seconds = 0.02;
static const char reply_start[] = "HTTP/1.1 ";

typedef struct td_connection {
  struct td_connection *next, **link;
  td_http_server *server;
  int fd;
  struct event *readable, *writable, *deadline, *resume;
  enum { READING, HANDLING, WRITING, DRAINING } state;
  bool is_turned_away, was_used;
  bool is_answered;    // a refusal went out before the body had come
  int64_t progress_ns; // the start or the end of the last reply, or the last bytes of a body
  size_t probes;       // bytes of `reply_start` that went ahead of the reply
  int64_t probed_ns;
  td_http_parser parser;
  struct iovec *unsent;
  size_t unsent_count;
  size_t input_start, input_end;
  char input[INPUT_BYTES];
} connection;

static double timeout_of(const connection *self) {
  return self->server->intake.limits->request_seconds;
}

static void close_connection(connection *self) {
  --*(self->is_turned_away ? &self->server->turned_away_count : &self->server->connection_count);
  if ((*self->link = self->next)) self->next->link = self->link;
  td_http_parser_reset(&self->parser);
  event_free(self->readable);
  event_free(self->writable);
  event_free(self->deadline);
  event_free(self->resume);
  close(self->fd);
  free(self);
}

static bool would_block(void) { return errno == EAGAIN || errno == EINTR; }

// Closing with unread input would reset the connection, and the client would never see why.
static void start_draining(connection *self) {
  self->state = DRAINING;
  td_http_parser_reset(&self->parser);
  shutdown(self->fd, SHUT_WR);
  event_add(self->readable, NULL);
  td_timer_start(self->deadline, DRAIN_SECONDS);
}

static void read_on(connection *self) {
  self->state = READING;
  if ((self->is_answered = !self->parser.is_complete)) {
    td_http_parser_free_request(&self->parser);
    td_timer_start(self->deadline, timeout_of(self));
  } else {
    td_http_parser_reset(&self->parser);
    event_del(self->deadline);
  }
  if (!event_pending(self->readable, EV_READ, NULL)) event_add(self->readable, NULL);
  // In the loop's next turn, so that many pipelined requests neither recurse nor starve others.
  if (self->input_start < self->input_end) td_timer_start(self->resume, 0);
}

static void finish_reply(connection *self) {
  self->was_used = true;
  self->progress_ns = td_now_ns();
  if (self->parser.keeps_alive) read_on(self);
  else start_draining(self);
}

static void write_some(connection *self) {
  while (self->unsent_count) {
    struct msghdr message = {.msg_iov = self->unsent,
                             .msg_iovlen =
                                 self->unsent_count < IOV_MAX ? self->unsent_count : IOV_MAX};
    ssize_t sent = sendmsg(self->fd, &message, MSG_NOSIGNAL);
    if (sent < 0) {
      if (would_block()) td_timer_start(self->writable, timeout_of(self));
      else close_connection(self);
      return;
    }
    size_t left = (size_t)sent;
    for (; self->unsent_count && left >= self->unsent->iov_len; self->unsent_count--)
      left -= self->unsent++->iov_len;
    if (left)
      *self->unsent =
          (struct iovec){(char *)self->unsent->iov_base + left, self->unsent->iov_len - left};
  }
  finish_reply(self);
}

static void on_writable(evutil_socket_t fd, short events, void *context) {
  (void)fd;
  if (events & EV_TIMEOUT) close_connection(context);
  else write_some(context);
}

void td_send_reply(td_request *request, const td_reply *reply) {
  connection *self = request->connection;
  td_http_parser *parser = &self->parser;
  if (self->server->replies)
    self->server->replies(self->fd, request, reply, self->server->intake.context);
  self->unsent = TD_NEW_ARRAY(&request->arena, struct iovec, reply->body.count + 1);
  size_t length = 0;
  for (size_t i = 0; i < reply->body.count; i++) {
    self->unsent[i + 1] =
        (struct iovec){(void *)reply->body.items[i].data, reply->body.items[i].size};
    length += reply->body.items[i].size;
  }
  parser->keeps_alive &= !parser->is_lost && !self->server->is_closing;
  char *head = td_arena_printf(
      &request->arena, "%s%d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s%s\r\n",
      reply_start + self->probes, reply->status, http_status_str((enum http_status)reply->status),
      reply->content_type, length, reply->headers ? reply->headers : "",
      !parser->keeps_alive      ? "Connection: close\r\n"
      : parser->http.http_minor ? ""
                                : "Connection: keep-alive\r\n");
  self->unsent[0] = (struct iovec){head, strlen(head)};
  self->unsent_count =
      request->method && td_streq(request->method, "HEAD") ? 1 : reply->body.count + 1;
  if (self->state == HANDLING) event_del(self->deadline);
  self->state = WRITING;
  self->probes = 0;
  self->progress_ns = td_now_ns();
  write_some(self);
}

td_status td_request_hold(td_request *request, size_t bytes) {
  return td_http_parser_hold(&request->connection->parser, bytes);
}

static void refuse_and_close(connection *self, int status, td_status error) {
  self->parser.is_lost = true;
  td_reply_error(&self->parser.request, status, error);
}

static void await_rest(connection *self) {
  static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
  td_http_parser *parser = &self->parser;
  if (parser->expects_continue) send(self->fd, go_on, sizeof go_on - 1, MSG_NOSIGNAL);
  parser->expects_continue = false;
  if (parser->has_headers) self->progress_ns = td_now_ns();
  if (parser->has_begun && !evtimer_pending(self->deadline, NULL))
    td_timer_start(self->deadline, timeout_of(self));
}

// The connection may be gone afterwards.
static void act_on_input(connection *self) {
  td_http_parser *parser = &self->parser;
  if (self->is_answered) {
    if (parser->is_lost) start_draining(self);
    else if (parser->is_complete) read_on(self);
    return;
  }
  if (!parser->is_complete && !parser->refusal.error) {
    await_rest(self);
    return;
  }
  event_del(self->deadline);
  self->state = HANDLING;
  if (parser->refusal.error)
    td_reply_error(&parser->request, parser->refusal.status, td_status_copy(parser->refusal.error));
  else self->server->handle(&parser->request, self->server->intake.context);
}

static void read_some(connection *self) {
  if (self->input_start == self->input_end) {
    char *body = NULL;
    size_t room = td_http_parser_body_room(&self->parser, &body);
    ssize_t count =
        room ? recv(self->fd, body, room, 0) : recv(self->fd, self->input, sizeof self->input, 0);
    if (count <= 0) {
      if (count == 0 || !would_block()) close_connection(self);
      return;
    }
    self->input_start = 0;
    self->input_end = room ? 0 : (size_t)count;
    if (room) td_http_parser_feed(&self->parser, body, (size_t)count);
  }
  if (self->input_start < self->input_end)
    self->input_start += td_http_parser_feed(&self->parser, self->input + self->input_start,
                                             self->input_end - self->input_start);
  act_on_input(self);
}

static void drain_some(connection *self) {
  ssize_t count = recv(self->fd, self->input, sizeof self->input, 0);
  if (count == 0 || (count < 0 && !would_block())) close_connection(self);
}

static short poll_now(const connection *self) {
  struct pollfd watched = {self->fd, POLLRDHUP};
  return poll(&watched, 1, 0) > 0 ? watched.revents : 0;
}

// TCP does not say whether a client has closed its socket or only its sending side, until it is
// sent something. Every reply starts alike, so those bytes can go early, at ever longer intervals.
static void probe(connection *self) {
  if (self->probes == strlen(reply_start) ||
      (self->probes &&
       td_seconds_since(self->probed_ns) < hangup_poll_seconds * (1 << self->probes)))
    return;
  self->probes += send(self->fd, &reply_start[self->probes], 1, MSG_NOSIGNAL) == 1;
  self->probed_ns = td_now_ns();
}

// Its input has ended or is waiting to be read, so no further event would tell of a hangup.
static void notice_hangup(connection *self) {
  td_request *request = &self->parser.request;
  if (request->abandoned && poll_now(self) == POLLRDHUP) probe(self);
  if (request->abandoned && poll_now(self) & (POLLHUP | POLLERR))
    request->abandoned(request->context);
  else td_timer_start(self->deadline, hangup_poll_seconds);
}

static void on_readable(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  connection *self = context;
  if (self->state == READING) {
    read_some(self);
  } else if (self->state == DRAINING) {
    drain_some(self);
  } else {
    event_del(self->readable); // only now, which spares most requests two system calls
    if (self->state == HANDLING) notice_hangup(self);
  }
}

static void on_resume(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  connection *self = context;
  if (self->state == READING) read_some(self);
}

static void on_deadline(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  connection *self = context;
  if (self->state == HANDLING) notice_hangup(self);
  else if (self->state == DRAINING || self->is_answered) close_connection(self);
  else
    refuse_and_close(self, 408,
                     td_fail(TD_UNAVAILABLE,
                             "the request did not arrive within limits.request_timeout, %g s",
                             timeout_of(self)));
}

// So that idle and stalled clients cannot keep others out.
static bool close_stalest(td_http_server *server) {
  connection *stalest = NULL;
  for (connection *self = server->connections; self; self = self->next)
    if ((self->state == READING || self->state == DRAINING) && !self->is_turned_away &&
        (!stalest || self->progress_ns < stalest->progress_ns))
      stalest = self;
  if (!stalest || td_seconds_since(stalest->progress_ns) < STALE_SECONDS) return false;
  bool has_just_spoken = recv(stalest->fd, &(char){0}, 1, MSG_PEEK) > 0;
  if (has_just_spoken && stalest->state == READING && !stalest->parser.has_begun) return false;
  close_connection(stalest);
  return true;
}

// A slow reader harms nobody until its memory is wanted.
bool td_http_drop_slow_reader(td_http_server *server) {
  connection *slowest = NULL;
  for (connection *self = server->connections; self; self = self->next)
    if (self->state == WRITING && (!slowest || self->progress_ns < slowest->progress_ns))
      slowest = self;
  if (!slowest || td_seconds_since(slowest->progress_ns) < timeout_of(slowest)) return false;
  close_connection(slowest);
  return true;
}

void td_http_adopt(td_http_server *server, int fd, bool is_from_network) {
  int64_t limit = td_http_connection_limit(server);
  bool is_turned_away = server->connection_count >= limit && !close_stalest(server);
  ++*(is_turned_away ? &server->turned_away_count : &server->connection_count);
  // Larger than a typical tensor, so that a reply leaves in one piece.
  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1 << 20}, sizeof(int));
  connection *self = td_alloc(sizeof *self);
  *self = (connection){
      server->connections,
      &server->connections,
      server,
      fd,
      event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, self),
      event_new(server->base, fd, EV_WRITE, on_writable, self),
      evtimer_new(server->base, on_deadline, self),
      evtimer_new(server->base, on_resume, self),
      .is_turned_away = is_turned_away,
      .progress_ns = td_now_ns(),
      .parser = {&server->intake, {.is_from_network = is_from_network, .connection = self}}};
  if (self->next) self->next->link = &self->next;
  server->connections = self;
  td_http_parser_reset(&self->parser);
  if (is_turned_away)
    refuse_and_close(
        self, 503,
        td_fail(TD_UNAVAILABLE, "all %" PRId64 " of limits.max_connections are in use", limit));
  else event_add(self->readable, NULL);
}

bool td_http_is_busy(const td_http_server *server) {
  for (const connection *self = server->connections; self; self = self->next) {
    bool is_about_to_ask = !self->was_used && td_seconds_since(self->progress_ns) < STALE_SECONDS;
    if (self->state != DRAINING && (self->parser.has_begun || is_about_to_ask)) return true;
  }
  return false;
}

void td_http_close_connections(td_http_server *server) {
  for (connection *self = server->connections, *next; self; self = next) {
    next = self->next;
    close_connection(self);
  }
}
