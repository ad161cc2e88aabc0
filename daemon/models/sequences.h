// The streams that a stateful model is in the middle of. A sequence takes one request at a time,
// and stays on the version that it started on: its state means nothing to other weights.
#pragma once

#include <sys/queue.h>

#include "daemon/interface/kept_tensor.h"
#include "daemon/models/version.h"

typedef struct td_live_sequence {
  char *id; // first, so that a pointer to an id is a key
  td_version *version;
  td_kept_tensor *state; // for each of the interface's links; NULL until a request has succeeded
  size_t state_bytes;    // when its last request ended
  bool is_busy;
  td_waiters waiters; // woken when it is free, or gone
  int64_t used_ns;
  TAILQ_ENTRY(td_live_sequence) in_order;
} td_live_sequence;

typedef struct {
  td_engine *engine;
  void *by_id;                         // a search tree
  TAILQ_HEAD(, td_live_sequence) list; // the next to expire first
  size_t count, state_bytes;
  struct event *expiry;
} td_sequences;

// They must not move.
void td_sequences_init(td_sequences *sequences, td_engine *engine);
// Ends those that are not busy.
void td_sequences_clear(td_sequences *sequences);
// After a change to limits.sequence_timeout.
void td_sequences_review(td_sequences *sequences);
void td_sequences_release(td_sequences *sequences);

td_live_sequence *td_sequences_find(const td_sequences *sequences, const char *id);
td_status td_sequences_add(td_sequences *sequences, const char *id, td_live_sequence **out);
// Takes over the state that a request on `version` has left. A tensor without data keeps the old.
void td_sequence_advance(td_live_sequence *sequence, td_version *version, td_kept_tensor *next);
// Lets the next request in. A sequence that has no state goes, like one that has ended.
void td_sequences_leave(td_sequences *sequences, td_live_sequence *sequence, bool has_ended);
