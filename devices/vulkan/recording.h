// A list of copies and dispatches, and the command buffers that it becomes.
#pragma once

#include "devices/vulkan/device.h"
#include "devices/vulkan/interface.h"

// The records below have no padding, since a list's bytes are also the key that it is kept under.
typedef struct {
  VkBuffer buffer;
  uint64_t serial; // of its block
  VkDeviceSize offset, bytes;
} td_vulkan_range;

typedef struct {
  uint64_t pipeline;    // the address of a td_vulkan_pipeline, or 0 for a copy
  uint64_t steps;       // about how many instructions all threads make
  uint32_t blocks[3];   // of a dispatch
  uint32_t waits;       // of a copy: for all commands before it, as a dispatch does
  uint32_t range_count; // what follows it: the storage buffers, or a copy's source and destination
  uint32_t parameter_count; // and then these, padded to an even number
} td_vulkan_command;

// Records a list, which is aligned for these records.
td_status td_vulkan_record(td_vulkan_device *device, td_bytes list, void **recording);
void td_vulkan_destroy_recording(void *device, void *recording);
// Returns when the device has done with it, whatever the outcome.
td_status td_vulkan_play(td_vulkan_device *device, const void *recording, VkFence fence);

// Drivers reset a GPU that takes long over one submission, some after half a second.
uint64_t td_vulkan_steps_per_submission(const td_vulkan_device *device);

static inline VkDescriptorType td_vulkan_descriptor_type(uint32_t binding) {
  return binding == TD_PARAMETER_BINDING ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                         : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}
