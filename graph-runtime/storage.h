// Where a plan's tensors lie: in a workspace, among the weights, or in the caller's inputs and
// outputs. It is all numbers, and no addresses: those belong to a run.
#pragma once

#include "graph-runtime/plan.h"

typedef enum { TD_IN_WORKSPACE, TD_IN_WEIGHT, TD_IN_INPUT, TD_IN_OUTPUT } td_storage_role;

// Memories are numbered, and this is the host's.
enum { TD_HOST = 0 };

typedef struct td_storage {
  td_storage_role role;
  size_t port;  // which weight, input or output
  size_t start; // within the workspace
  size_t bytes;
  size_t memory;
  struct td_storage *namesake; // the next with the same id, in another memory
} td_storage;

typedef struct {
  const td_plan *plan;
  td_storage **of_entry;
  TD_LIST(td_storage *) all;
} td_storages;

// Starts them all in the workspace. `memories` has one for each node; NULL is the host's for all.
// In a plan with formulas, each entry is a storage.
void td_storages_size(td_arena *arena, const td_plan *plan, const size_t *memories,
                      td_storages *out);
// Makes the entry a weight or an input.
td_status td_storages_bind(td_storages *storages, size_t entry, td_storage_role role, size_t port);
// Lets kernels write the output in place, if its storage holds nothing larger.
void td_storages_offer_output(td_storages *storages, size_t entry, size_t port);
// Places what is left in one memory's workspace after its first `*bytes`, and adds it to those.
td_status td_storages_lay_out(td_storages *storages, size_t memory, size_t alignment,
                              size_t *bytes);

// From the start of its workspace, weight, input or output.
static inline size_t td_entry_offset(const td_storages *storages, size_t entry) {
  return storages->of_entry[entry]->start + storages->plan->entries.items[entry].offset;
}
