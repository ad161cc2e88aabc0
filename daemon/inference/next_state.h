// What a run leaves for its sequence. Its outputs are written where the sequence will keep them,
// and a cache that only gains rows stays where it is. Until the sequence takes this over, what it
// had is unchanged.
#pragma once

#include "daemon/interface/binding.h"
#include "graph-runtime/run.h"

typedef struct {
  const td_interface *model;
  const td_binding *binding;
  td_kept_tensor *kept; // the sequence's, for each of the model's links; NULL at its start
  // Likewise, but NULL without a sequence. One without data is the kept one, in a new shape.
  td_kept_tensor *next;
} td_next_state;

// Before the run, whose outputs have the shapes that were foreseen.
td_status td_place_state(const td_next_state *state, td_run *run);
// After it. The state outputs that are wanted become copies, in the model's layout.
td_status td_gather_state(const td_next_state *state, td_run *run);
// For a request that failed.
void td_drop_state(td_next_state *state);
