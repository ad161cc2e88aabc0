#include "graph-runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/memory.h"

// Anything smaller is not worth the page faults of getting it back.
enum { LEAST_TRIMMED_BYTES = 4 << 20 };

void td_workspace_pool_init(td_workspace_pool *self, const td_driver *driver, void *device) {
  *self = (td_workspace_pool){driver, device, PTHREAD_MUTEX_INITIALIZER};
}

// Frees it, and those that follow it.
static void destroy(const td_workspace_pool *self, td_workspace *workspace) {
  const td_driver *driver = self->driver;
  for (td_workspace *next; workspace; workspace = next) {
    next = workspace->next;
    if (driver && driver->close_queue && workspace->queue) driver->close_queue(workspace->queue);
    if (!driver) free(workspace->memory);
    else if (workspace->memory) driver->free(self->device, workspace->memory);
    if (!driver) td_budget_refund(workspace->bytes);
    free(workspace);
  }
}

static td_status equip(const td_workspace_pool *self, td_workspace *workspace) {
  const td_driver *driver = self->driver;
  if (!driver) return td_alloc_data(workspace->bytes, &workspace->memory);
  if (driver->alloc)
    TD_TRY(td_allocate_on(driver, self->device, workspace->bytes, NULL, &workspace->memory));
  if (driver->open_queue) return driver->open_queue(self->device, &workspace->queue);
  workspace->queue = self->device;
  return TD_OK;
}

static td_status create(const td_workspace_pool *self, size_t bytes, td_workspace **out) {
  if (!self->driver) TD_TRY(td_budget_charge(bytes, bytes));
  td_workspace *workspace = td_alloc(sizeof *workspace);
  workspace->bytes = bytes;
  td_status status = equip(self, workspace);
  if (status) destroy(self, workspace);
  else *out = workspace;
  return status;
}

static size_t largest_reservation(const td_workspace_pool *self) {
  size_t bytes = 0;
  for (const td_reservation *at = self->reservations; at; at = at->next)
    if (at->bytes > bytes) bytes = at->bytes;
  return bytes;
}

// Under the lock. Returns the idle workspaces; those that are lent go when they come back.
static td_workspace *retire_all(td_workspace_pool *self, size_t reserved_bytes) {
  td_workspace *idle = self->idle;
  self->idle = NULL;
  self->generation++;
  self->reserved_bytes = reserved_bytes;
  return idle;
}

td_status td_reserve_workspace(td_workspace_pool *self, td_reservation *reservation) {
  pthread_mutex_lock(&self->lock);
  bool is_covered = self->reservations && reservation->bytes <= self->reserved_bytes;
  reservation->next = self->reservations;
  self->reservations = reservation;
  pthread_mutex_unlock(&self->lock);
  if (is_covered) return TD_OK;

  td_workspace *fresh = NULL, *old = NULL;
  td_status status = create(self, reservation->bytes, &fresh);
  if (status) {
    td_cancel_reservation(self, reservation);
    return status;
  }
  pthread_mutex_lock(&self->lock);
  // Otherwise a larger one has come meanwhile, and this one is of no generation.
  if (fresh->bytes >= self->reserved_bytes) {
    old = retire_all(self, fresh->bytes);
    fresh->generation = self->generation;
  }
  pthread_mutex_unlock(&self->lock);
  destroy(self, old);
  td_return_workspace(self, fresh);
  return TD_OK;
}

// If this fails, the next run tries again.
static void provide_smaller(td_workspace_pool *self, size_t bytes, uint64_t generation) {
  td_workspace *fresh = NULL;
  td_status_free(create(self, bytes, &fresh));
  if (!fresh) return;
  // The programs that stay were warmed up in the old one. Their next run must not pay for paging.
  if (!self->driver) memset(fresh->memory, 0, bytes);
  fresh->generation = generation;
  td_return_workspace(self, fresh);
}

void td_cancel_reservation(td_workspace_pool *self, td_reservation *reservation) {
  pthread_mutex_lock(&self->lock);
  td_reservation **link = &self->reservations;
  while (*link && *link != reservation) link = &(*link)->next;
  if (*link) *link = reservation->next;
  size_t bytes = largest_reservation(self);
  bool is_needed = self->reservations;
  // A new workspace costs every program what its driver has bound to the old one's addresses.
  td_workspace *old =
      !is_needed || bytes < self->reserved_bytes / 2 ? retire_all(self, bytes) : NULL;
  uint64_t generation = self->generation;
  pthread_mutex_unlock(&self->lock);
  if (!old) return;
  destroy(self, old);
  if (is_needed) provide_smaller(self, bytes, generation);
}

bool td_drop_idle_workspaces(td_workspace_pool *self) {
  pthread_mutex_lock(&self->lock);
  td_workspace *idle = self->idle;
  self->idle = NULL;
  pthread_mutex_unlock(&self->lock);
  bool were_any = idle;
  destroy(self, idle);
  return were_any;
}

td_status td_borrow_workspace(td_workspace_pool *self, size_t bytes, td_workspace **out) {
  pthread_mutex_lock(&self->lock);
  td_workspace **best = &self->idle;
  for (td_workspace **link = best; *link; link = &(*link)->next)
    if ((*link)->bytes >= bytes && ((*best)->bytes < bytes || (*link)->bytes < (*best)->bytes))
      best = link;
  td_workspace *taken = *best;
  if (taken) *best = taken->next;
  uint64_t generation = self->generation;
  pthread_mutex_unlock(&self->lock);

  if (taken) taken->next = NULL;
  if (!taken || taken->bytes < bytes) {
    // One that is too small makes way, so there are never more than there were runs at once.
    destroy(self, taken);
    TD_TRY(create(self, bytes, &taken));
    taken->generation = generation;
  }
  taken->used_bytes = bytes;
  *out = taken;
  return TD_OK;
}

static bool may_be_trimmed(const td_workspace_pool *self, const td_workspace *workspace) {
  return workspace->bytes >= LEAST_TRIMMED_BYTES && workspace->bytes > self->reserved_bytes;
}

bool td_trim_workspaces(td_workspace_pool *self, double seconds) {
  td_workspace *stale = NULL;
  bool are_left = false;
  pthread_mutex_lock(&self->lock);
  for (td_workspace **link = &self->idle, *at; (at = *link);) {
    bool goes = may_be_trimmed(self, at) && td_seconds_since(at->needed_ns) >= seconds;
    if (!goes) {
      are_left |= may_be_trimmed(self, at);
      link = &at->next;
      continue;
    }
    *link = at->next;
    at->next = stale;
    stale = at;
  }
  pthread_mutex_unlock(&self->lock);
  destroy(self, stale);
  return are_left;
}

void td_return_workspace(td_workspace_pool *self, td_workspace *workspace) {
  pthread_mutex_lock(&self->lock);
  bool is_current = workspace->generation == self->generation;
  if (may_be_trimmed(self, workspace) && workspace->used_bytes > workspace->bytes / 2)
    workspace->needed_ns = td_now_ns();
  if (is_current) {
    workspace->next = self->idle;
    self->idle = workspace;
  }
  pthread_mutex_unlock(&self->lock);
  if (!is_current) destroy(self, workspace);
}
