// Joins requests along their first dimension. A batch is one more request to the model, whose
// transport gathers the members' inputs and deals out the outputs. If it fails, each member runs
// alone, so one that is bad fails only itself. All of this belongs to the event loop.
#pragma once

#include "daemon/interface/binding.h"
#include "daemon/models/model.h"

typedef struct td_batch_member {
  td_arena *arena; // for its outputs
  const td_binding *binding;
  const td_tensor *foreseen; // all of the model's outputs, with the shapes that it would get alone
  int64_t rank;
  int64_t deadline_ns; // by which its run must have begun; 0 if it has no timeout of its own
  // Takes over `failure`. With neither that nor outputs, the member has to run alone.
  void (*done)(void *context, td_status failure);
  void *context;

  td_tensor *outputs; // all of the model's
  struct td_batch *batch;
  bool is_abandoned;
  struct td_batch_member *next;
} td_batch_member;

bool td_batch_admits(const td_model *model, const td_version *version,
                     const td_batch_member *member);
// For one that is admitted. `done` follows, perhaps at once.
void td_batch_join(td_model *model, td_version *version, td_batch_member *member);
// Returns whether it was in a batch that had not set out, in which case `done` does not follow.
bool td_batch_leave(td_batch_member *member);
// For one that is too late to leave. A batch is called off when all of its members are abandoned.
void td_batch_abandon(td_batch_member *member);
