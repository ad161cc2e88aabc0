// A run is the same list of copies and dispatches every time. They are only noted until a result is
// needed. Then the list is submitted as the command buffers that were recorded when it was first
// seen. Copies pass through a staging buffer, at offsets that also repeat.
#pragma once

#include "devices/gpu/replays.h"
#include "devices/vulkan/recording.h"

typedef struct {
  td_vulkan_device *device;
  td_replay_cache *recordings; // of the program that is running; if NULL, none is kept
  VkFence fence;
  td_text pending;
  td_vulkan_memory staging; // it starts with the shaders' alarm
  size_t staged_bytes;
  td_vulkan_memory gathered; // for inputs that must share a binding, but lie far apart
} td_vulkan_queue;

td_status td_vulkan_queue_open(td_vulkan_queue *self, td_vulkan_device *device);
void td_vulkan_queue_close(td_vulkan_queue *self);

td_vulkan_range td_vulkan_range_in(const td_vulkan_memory *memory, size_t offset, size_t bytes);
// Both run what is pending if the memory has to grow.
td_status td_vulkan_reserve_alarm(td_vulkan_queue *self, td_vulkan_range *out);
td_status td_vulkan_reserve_gathered(td_vulkan_queue *self, size_t bytes, td_vulkan_range *out);

void td_vulkan_note(td_vulkan_queue *self, td_vulkan_command command, const td_vulkan_range *ranges,
                    const uint32_t *parameters);
void td_vulkan_note_copy(td_vulkan_queue *self, td_vulkan_range from, td_vulkan_range to,
                         bool waits);
td_status td_vulkan_upload(td_vulkan_queue *self, td_vulkan_range to, const void *from);
// These two run what is pending, and wait for it.
td_status td_vulkan_download(td_vulkan_queue *self, void *to, td_vulkan_range from);
td_status td_vulkan_finish(td_vulkan_queue *self);
void td_vulkan_discard(td_vulkan_queue *self);
