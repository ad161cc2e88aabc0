// The devices that programs run on. Each is opened once, for as long as a program uses it, and
// holds the weights and the workspaces of them all. Any thread may call these.
#pragma once

#include "base/digest.h"
#include "graph-runtime/workspace.h"

typedef struct td_device {
  const td_driver *driver; // NULL for the CPU
  void *handle;
  td_workspace_pool workspaces;
  td_lane lane;

  pthread_mutex_t lock; // for the weights
  void *weights;        // a search tree

  char *identity; // these three are under the set's lock
  size_t users;
  struct td_device *next;
} td_device;

typedef struct {
  td_device cpu;
  pthread_mutex_t lock;
  td_device *others;
} td_device_set;

// The set must not move, and needs no release: it holds nothing once its programs are freed.
void td_device_set_init(td_device_set *set);

// The device of the driver called `name` that the target and the settings mean.
td_status td_device_acquire(td_device_set *set, const char *name, const td_target *target,
                            const td_device_settings *settings, td_device **out);
void td_device_release(td_device_set *set, td_device *device);
// td_trim_workspaces on each.
bool td_device_set_trim(td_device_set *set, double seconds);
// Whether its kernels work on memory of its own, and not on the host's.
bool td_device_has_memory(const td_device *device);

// A weight in the memory of such a device.
typedef struct {
  td_digest digest;
  void *memory;
  size_t holds;
} td_device_weight;

// Uploads the bytes, unless the device has the same ones already.
td_status td_device_hold_weight(td_device *device, td_bytes contents, td_device_weight **out);
void td_device_release_weight(td_device *device, td_device_weight *weight);
