// The memory that runs work in on one device. Programs own none: a run borrows a workspace and
// gives it back, so memory follows the runs in flight and not the programs that are loaded. A
// workspace stays where it is, and a driver may keep what it has bound to its addresses. Those of
// the host are charged to the budget (base/budget.h), which may refuse them.
#pragma once

#include <pthread.h>

#include "devices/device.h"

typedef struct td_workspace {
  void *memory; // an address on the host, and otherwise the driver's allocation
  size_t bytes;
  void *queue; // the driver's
  struct td_workspace *next;
  uint64_t generation;
  size_t used_bytes; // by the run that has it: what it asked for, unless it says otherwise
  int64_t needed_ns; // when a run last used over half of it
} td_workspace;

// What one program's runs will ask for.
typedef struct td_reservation {
  size_t bytes;
  struct td_reservation *next;
} td_reservation;

// Any thread may use a pool.
typedef struct {
  const td_driver *driver; // NULL for the host
  void *device;

  pthread_mutex_t lock; // never held while memory is allocated or freed
  td_reservation *reservations;
  size_t reserved_bytes; // of the workspace that is kept for them
  td_workspace *idle;
  uint64_t generation; // a workspace of an earlier one is freed when it comes back
} td_workspace_pool;

void td_workspace_pool_init(td_workspace_pool *pool, const td_driver *driver, void *device);

// While there are reservations, the pool keeps one workspace that suits them all. So a lack of
// memory shows when a program is loaded, and a run that has the device to itself allocates nothing.
td_status td_reserve_workspace(td_workspace_pool *pool, td_reservation *reservation);
// The workspace shrinks once less than half of it is needed. One that was never made is allowed.
void td_cancel_reservation(td_workspace_pool *pool, td_reservation *reservation);

// Frees the idle ones, the reserved one too, and returns whether there were any.
bool td_drop_idle_workspaces(td_workspace_pool *pool);

// The smallest idle one that is large enough, or else a new one. It holds what its last run left.
td_status td_borrow_workspace(td_workspace_pool *pool, size_t bytes, td_workspace **out);
void td_return_workspace(td_workspace_pool *pool, td_workspace *workspace);
// Frees the large idle workspaces, beyond what is reserved, that no run has needed for so long.
// Returns whether any are left for later.
bool td_trim_workspaces(td_workspace_pool *pool, double seconds);
