// Writes a body of any length, as pieces in an arena. So no part of it has to grow, a lack of
// memory is a failure, and a long one gives way to others.
#pragma once

#include "daemon/http/request.h"
#include "devices/lane.h"

typedef struct {
  td_arena *arena;
  td_turn *turn; // may be NULL
  td_text text;  // write here
  td_body_parts parts;
  size_t bytes; // in the parts
} td_spool;

// Call it often, and at least after each few kilobytes.
td_status td_spool_pause(td_spool *spool);
// Makes the last part. Call it also after a failure, which it passes on.
td_status td_spool_finish(td_spool *spool, td_status status);
