// Shared memory that clients have registered. It is mapped, so kernels can work on it directly.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

typedef struct td_region {
  struct td_region *next;
  size_t references;
  char *name, *key;
  int64_t offset, size; // within the object
  uint64_t object;      // the same for all regions of one object
  int fd;
  char *data;
  struct td_mapping *mapping;
} td_region;

typedef struct {
  td_region *first;
} td_regions;

// `key` is a name for shm_open. A region of that name is replaced if it fails td_region_check.
td_status td_regions_register(td_regions *regions, const char *name, const char *key,
                              int64_t offset, int64_t size);
// NULL drops them all. Memory that is in use stays until it is released.
void td_regions_unregister(td_regions *regions, const char *name);
td_status td_regions_find(const td_regions *regions, const char *name, td_region **out);

td_region *td_region_retain(td_region *region);
void td_region_release(td_region *region);
// Fails if the client has shrunk the object, or has made another under its key.
td_status td_region_check(const td_region *region);
// Only the first, at a third of the cost. If it fails, what was read or written is worth nothing.
td_status td_region_check_size(const td_region *region);
bool td_region_is_stale(const td_region *region);
