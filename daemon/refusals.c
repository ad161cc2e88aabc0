#include "daemon/refusals.h"

#include <inttypes.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "daemon/timer.h"

enum { PERIOD_SECONDS = 10, LINES_PER_PERIOD = 5, MAX_PATH_BYTES = 300, MAX_CAUSE_BYTES = 600 };

static td_log_level level_of(int status) { return status == 500 ? TD_LOG_ERROR : TD_LOG_WARNING; }

static void end_period(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_refusals *self = context;
  for (int i = 0; i < TD_HTTP_STATUSES; i++) {
    int status = TD_FIRST_HTTP_STATUS + i;
    int64_t unlogged = self->in_period[i] - LINES_PER_PERIOD;
    if (unlogged > 0)
      td_log(level_of(status), "refused %" PRId64 " more with %d in the last %d s", unlogged,
             status, PERIOD_SECONDS);
    self->in_period[i] = 0;
  }
}

void td_refusals_init(td_refusals *self, struct event_base *base) {
  *self = (td_refusals){.period = evtimer_new(base, end_period, self)};
}

void td_refusals_release(td_refusals *self) {
  end_period(-1, 0, self);
  if (self->period) event_free(self->period);
}

static void print_client(td_text *out, int fd) {
  struct sockaddr_storage address = {AF_UNSPEC};
  struct ucred process;
  socklen_t size = sizeof address;
  char host[NI_MAXHOST];
  if (getpeername(fd, (struct sockaddr *)&address, &size)) address.ss_family = AF_UNSPEC;
  if (address.ss_family == AF_UNIX &&
      !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process}))
    td_text_printf(out, "process %d", (int)process.pid);
  else if (!getnameinfo((struct sockaddr *)&address, size, host, sizeof host, NULL, 0,
                        NI_NUMERICHOST))
    td_text_puts(out, host);
  else td_text_puts(out, "a client that has gone");
}

static void print_at_most(td_text *out, const char *text, size_t size, size_t most) {
  td_text_append(out, text, size < most ? size : most);
  if (size > most) td_text_puts(out, "...");
}

// The query is left out, also where the cause quotes it, since clients put tokens there.
static void log_reply(int fd, const td_request *request, const td_reply *reply) {
  const char *target = request->target ? request->target : "", *query = strchrnul(target, '?');
  td_text line = {0};
  print_client(&line, fd);
  td_text_printf(&line, ": %d for %s%s", reply->status,
                 request->method ? request->method : "a request", *target ? " " : "");
  print_at_most(&line, target, (size_t)(query - target), MAX_PATH_BYTES);
  if (reply->error) {
    const char *quoted = *query && strstr(reply->error, target) ? strchr(reply->error, '?') : NULL;
    td_text_puts(&line, ": ");
    print_at_most(&line, reply->error,
                  quoted ? (size_t)(quoted - reply->error) : strlen(reply->error), MAX_CAUSE_BYTES);
    td_log(level_of(reply->status), "refused %s", line.data);
  } else {
    td_log(TD_LOG_DEBUG, "answered %s", line.data);
  }
  td_text_free(&line);
}

void td_note_reply(td_refusals *self, int fd, const td_request *request, const td_reply *reply) {
  bool logs = td_log_shows(TD_LOG_DEBUG);
  int index = reply->status - TD_FIRST_HTTP_STATUS;
  if (reply->error) self->by_status[index]++;
  if (reply->error && !logs) {
    if (!evtimer_pending(self->period, NULL)) td_timer_start(self->period, PERIOD_SECONDS);
    logs = ++self->in_period[index] <= LINES_PER_PERIOD;
  }
  if (logs) log_reply(fd, request, reply);
}
