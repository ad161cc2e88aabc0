// Vulkan 1.1, through whichever loader the machine has at run time.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "devices/gpu/inventory.h"

// clang-format off
#define TD_VULKAN_FUNCTIONS(X) \
  X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) \
  X(DestroyDevice) X(GetDeviceQueue) X(CreateBuffer) X(DestroyBuffer) \
  X(GetBufferMemoryRequirements) X(AllocateMemory) X(FreeMemory) X(BindBufferMemory) X(MapMemory) \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateDescriptorSetLayout) \
  X(DestroyDescriptorSetLayout) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
  X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) X(CreateComputePipelines) \
  X(DestroyPipeline) X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) \
  X(UpdateDescriptorSets) X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
  X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier) X(CmdCopyBuffer) \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdDispatch) X(CreateFence) X(DestroyFence) \
  X(ResetFences) X(WaitForFences) X(QueueSubmit) X(QueueWaitIdle)
// clang-format on

#define TD_VULKAN_MEMBER(name) PFN_vk##name name;
typedef struct {
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
  TD_VULKAN_FUNCTIONS(TD_VULKAN_MEMBER)
} td_vulkan_api;

// Filled in by the inventory's probe.
extern td_vulkan_api td_vk;
extern td_gpu_inventory td_vulkan_inventory;

// Notes it in the inventory if the result says that the device is lost.
td_status td_vulkan_status(VkResult result, const char *function);
#define TD_VK(name, ...) td_vulkan_status(td_vk.name(__VA_ARGS__), "vk" #name)
