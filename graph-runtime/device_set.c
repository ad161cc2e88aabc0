#include "graph-runtime/device_set.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static void init_device(td_device *device, const td_driver *driver, void *handle) {
  *device = (td_device){driver, handle, .lane = {PTHREAD_MUTEX_INITIALIZER},
                        .lock = PTHREAD_MUTEX_INITIALIZER};
  td_workspace_pool_init(&device->workspaces, driver, handle);
}

void td_device_set_init(td_device_set *self) {
  *self = (td_device_set){.lock = PTHREAD_MUTEX_INITIALIZER};
  init_device(&self->cpu, NULL, NULL);
}

static td_status find_or_open(td_device_set *self, const td_driver *driver, const char *identity,
                              const td_target *target, const td_device_settings *settings,
                              td_device **out) {
  td_device *device = self->others;
  while (device && !(device->driver == driver && td_streq(device->identity, identity)))
    device = device->next;
  if (!device) {
    void *handle;
    TD_TRY(driver->open(target, settings, &handle));
    init_device(device = td_alloc(sizeof *device), driver, handle);
    device->identity = td_strdup(identity);
    device->next = self->others;
    self->others = device;
  }
  device->users++;
  *out = device;
  return TD_OK;
}

td_status td_device_acquire(td_device_set *self, const char *name, const td_target *target,
                            const td_device_settings *settings, td_device **out) {
  const td_driver *driver;
  TD_TRY(td_find_driver(settings, name, &driver));
  td_arena arena = {0};
  const char *identity = name;
  td_status status =
      driver->identify ? driver->identify(&arena, target, settings, &identity) : TD_OK;
  pthread_mutex_lock(&self->lock);
  if (!status) status = find_or_open(self, driver, identity, target, settings, out);
  pthread_mutex_unlock(&self->lock);
  td_arena_release(&arena);
  return td_context(status, "opening %s", name);
}

void td_device_release(td_device_set *self, td_device *device) {
  pthread_mutex_lock(&self->lock);
  if (!--device->users) {
    td_device **link = &self->others;
    while (*link != device) link = &(*link)->next;
    *link = device->next;
    device->driver->close(device->handle);
    free(device->identity);
    free(device);
  }
  pthread_mutex_unlock(&self->lock);
}

bool td_device_set_trim(td_device_set *self, double seconds) {
  bool are_left = td_trim_workspaces(&self->cpu.workspaces, seconds);
  pthread_mutex_lock(&self->lock);
  for (td_device *device = self->others; device; device = device->next)
    are_left |= td_trim_workspaces(&device->workspaces, seconds);
  pthread_mutex_unlock(&self->lock);
  return are_left;
}

bool td_device_has_memory(const td_device *device) {
  return device->driver && device->driver->alloc;
}

static int by_digest(const void *a, const void *b) {
  return strcmp(((const td_device_weight *)a)->digest.hex,
                ((const td_device_weight *)b)->digest.hex);
}

static td_status find_or_upload(td_device *device, td_device_weight wanted, td_bytes contents,
                                td_device_weight **out) {
  td_device_weight **known = tfind(&wanted, &device->weights, by_digest);
  if (!known) {
    TD_TRY(td_allocate_on(device->driver, device->handle, contents.size, contents.data,
                          &wanted.memory));
    td_device_weight *added = memcpy(td_alloc(sizeof wanted), &wanted, sizeof wanted);
    if (!(known = tsearch(added, &device->weights, by_digest))) {
      device->driver->free(device->handle, wanted.memory);
      free(added);
      return td_fail(TD_EXHAUSTED, "out of memory");
    }
  }
  (*out = *known)->holds++;
  return TD_OK;
}

// By content, since a name means something only within its bundle.
td_status td_device_hold_weight(td_device *device, td_bytes contents, td_device_weight **out) {
  td_device_weight wanted = {td_digest_of(contents.data, contents.size)};
  pthread_mutex_lock(&device->lock);
  td_status status = find_or_upload(device, wanted, contents, out);
  pthread_mutex_unlock(&device->lock);
  return status;
}

void td_device_release_weight(td_device *device, td_device_weight *weight) {
  pthread_mutex_lock(&device->lock);
  if (!--weight->holds) {
    tdelete(weight, &device->weights, by_digest);
    device->driver->free(device->handle, weight->memory);
    free(weight);
  }
  pthread_mutex_unlock(&device->lock);
}
