// Counts the requests that are answered with an error, and logs them. A flood gets a few lines and
// a count for each HTTP status, so it can neither fill the log nor hide a rarer refusal.
#pragma once

#include <event2/event.h>

#include "daemon/http/request.h"
#include "daemon/metrics.h"

typedef struct {
  int64_t by_status[TD_HTTP_STATUSES];
  int64_t in_period[TD_HTTP_STATUSES];
  struct event *period;
} td_refusals;

void td_refusals_init(td_refusals *refusals, struct event_base *base);
// Logs the counts that are still owed. Safe on a zeroed td_refusals.
void td_refusals_release(td_refusals *refusals);
// For every reply: at the level "debug", the others are logged too. `fd` is the client's socket.
void td_note_reply(td_refusals *refusals, int fd, const td_request *request, const td_reply *reply);
