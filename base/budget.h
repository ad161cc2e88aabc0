// Counts the memory that arenas and workspaces hold, and lets one keeper refuse more. There is one
// count for the process, since it is the process that runs out. Any thread may call these.
#pragma once

#include <stdbool.h>

#include "base/status.h"

// Less than this is counted but never refused, so that a full budget locks no small request out.
enum { TD_ALWAYS_GRANTED_BYTES = 64 << 10 };

// `charge` counts the bytes, after making room if it must, or else fails. It may wait for other
// threads to free programs, so nobody should ask with a lock held.
typedef struct {
  td_status (*charge)(void *context, size_t bytes);
  void *context;
} td_budget_keeper;

// While no other thread allocates. Zeroed, there is no keeper.
void td_budget_set_keeper(td_budget_keeper keeper);

// For `bytes` more of something that will then have `whole_bytes`.
td_status td_budget_charge(size_t bytes, size_t whole_bytes);
// Without asking the keeper, and only if the total stays within `limit`.
bool td_budget_count(size_t bytes, size_t limit);
void td_budget_refund(size_t bytes);
size_t td_budget_used(void);
