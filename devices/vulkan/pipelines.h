// One program's kernels as compute pipelines. Its binary is the driver's pipeline cache.
#pragma once

#include "devices/gpu/module.h"
#include "devices/gpu/replays.h"
#include "devices/vulkan/device.h"

// The function of a td_gpu_launch.
typedef struct {
  VkPipeline handle;
  VkPipelineLayout layout;
  VkDescriptorSetLayout set_layout;
  uint32_t storage_buffers;
} td_vulkan_pipeline;

typedef struct {
  td_gpu_module code;
  td_vulkan_device *device;
  bool takes_binaries;
  VkPipelineCache cache;
  TD_LIST(td_vulkan_pipeline *) pipelines;
  td_replay_cache recordings;
} td_vulkan_module;

// Fails if the target counts on something that the device lacks.
td_status td_vulkan_module_open(td_vulkan_device *device, const td_target *target, void **module);
// A td_driver's entries of these names.
void td_vulkan_close_module(void *module);
td_status td_vulkan_link(void *module, td_bytes binary, size_t *scratch_bytes);
td_status td_vulkan_save(void *module, td_arena *arena, td_bytes *binary);
