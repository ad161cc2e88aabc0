// An open device, and its memory. Any thread may call these.
#pragma once

#include "devices/vulkan/adapter.h"

typedef enum { TD_ON_DEVICE, TD_HOST_VISIBLE, TD_VULKAN_PLACES } td_vulkan_place;

// One allocation, with a buffer over all of it.
typedef struct {
  VkDeviceMemory memory;
  VkBuffer buffer;
  uint64_t serial; // unlike its handles, it never comes again
  char *mapped;
  size_t bytes, used_bytes, users;
} td_vulkan_block;

typedef struct {
  td_vulkan_block *block;
  size_t offset, bytes;
} td_vulkan_memory;

typedef struct {
  const td_gpu *gpu;
  const td_vulkan_adapter *adapter;
  VkDevice handle;
  VkQueue queue;
  pthread_mutex_t queue_lock, memory_lock;
  td_vulkan_block *open_blocks[TD_VULKAN_PLACES];
} td_vulkan_device;

td_status td_vulkan_device_open(td_vulkan_device *self, const td_gpu *gpu);
void td_vulkan_device_close(td_vulkan_device *self);

// With `may_share`, a small one becomes part of a larger block, since a device may allow only 4,096
// of those. A block is freed with its last part.
td_status td_vulkan_allocate(td_vulkan_device *self, td_vulkan_place place, size_t bytes,
                             bool may_share, td_vulkan_memory *out);
// Zeroes it. A zeroed one is allowed.
void td_vulkan_free(td_vulkan_device *self, td_vulkan_memory *memory);

// A multiple of every device's alignment for bindings.
enum { TD_BINDING_ALIGNMENT = 256 };

static inline char *td_vulkan_mapped(const td_vulkan_memory *memory) {
  return memory->block->mapped + memory->offset;
}
