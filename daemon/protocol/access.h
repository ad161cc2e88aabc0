// Who may ask (docs/protocol.md#browsers).
#pragma once

#include "daemon/daemon.h"

// `authorization` is the value of that header, or NULL.
td_refusal td_check_token(const td_daemon *daemon, const td_request *request,
                          const char *authorization);
// Without a token, only this keeps the pages of other sites from a port on loopback.
td_refusal td_check_browser(const td_daemon *daemon, const td_request *request);
