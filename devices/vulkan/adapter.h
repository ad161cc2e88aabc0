// What a physical device offers, and how to open it with all of that which kernels may use.
#pragma once

#include "devices/vulkan/api.h"

typedef struct {
  bool float16, float64, bytes_in_buffers, shorts_in_buffers, dot_products, float_controls;
} td_vulkan_features;

// The handle of a td_gpu.
typedef struct {
  VkPhysicalDevice physical;
  VkPhysicalDeviceLimits limits;
  VkPhysicalDeviceMemoryProperties memory;
  VkDeviceSize largest_allocation;
  uint32_t queue_family;
  td_vulkan_features features;
  bool is_discrete, ends_long_loops;
} td_vulkan_adapter;

td_gpu td_describe_vulkan_gpu(td_arena *arena, VkPhysicalDevice physical);
td_status td_open_vulkan_adapter(const td_vulkan_adapter *adapter, VkDevice *out);
