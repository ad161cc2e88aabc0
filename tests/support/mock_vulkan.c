// A Vulkan driver that hands everything to the one in MOCK_VULKAN_DRIVER. It lies below the
// validation layers, so they hold a program to what it claims.
//   MOCK_VULKAN_DEVICE   "name=number ...": limits and features to claim; see `claimed`
//   MOCK_VULKAN_NAME     the device's, which decides its schedules
//   MOCK_VULKAN_TRIGGER  a file with "program function result". That call fails while it says so,
//                        or only once if "once" follows.
//   MOCK_VULKAN_LOG      a file that gets a line "program event" for the calls that tests count
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version);
PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name);

// clang-format off
#define HOOKS(X) \
  X(GetDeviceProcAddr) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
  X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) X(CreateDevice) \
  X(AllocateMemory) X(CreateComputePipelines) X(CreatePipelineCache) X(CreateCommandPool) \
  X(DestroyCommandPool) X(CmdDispatch) X(CmdCopyBuffer) X(QueueSubmit) X(WaitForFences)
// clang-format on
#define MEMBER(name) PFN_vk##name name;
static struct { HOOKS(MEMBER) } real;

static void *exported(const char *name) {
  return dlsym(dlopen(getenv("MOCK_VULKAN_DRIVER"), RTLD_NOW), name);
}

static uint32_t claimed(const char *key, uint32_t otherwise) {
  const char *all = getenv("MOCK_VULKAN_DEVICE"), *at = all ? strstr(all, key) : NULL;
  return at ? (uint32_t)strtoul(at + strlen(key), NULL, 10) : otherwise;
}
#define CLAIM(key, field) ((field) = claimed(key "=", (uint32_t)(field)))

static VkResult note(const char *event) {
  const char *log = getenv("MOCK_VULKAN_LOG"), *trigger = getenv("MOCK_VULKAN_TRIGGER");
  FILE *file = log ? fopen(log, "ae") : NULL;
  if (file) fprintf(file, "%s %s\n", program_invocation_short_name, event);
  if (file) fclose(file);
  char wanted[128], line[128] = "";
  int length = snprintf(wanted, sizeof wanted, "%s %s ", program_invocation_short_name, event);
  if (!trigger || !(file = fopen(trigger, "re"))) return VK_SUCCESS;
  bool fails = fgets(line, sizeof line, file) && strncmp(line, wanted, (size_t)length) == 0;
  fclose(file);
  if (fails && strstr(line, "once")) remove(trigger);
  return fails ? (VkResult)strtol(line + length, NULL, 10) : VK_SUCCESS;
}

static void claim_properties(VkPhysicalDeviceProperties *out) {
  VkPhysicalDeviceLimits *limits = &out->limits;
  const char *name = getenv("MOCK_VULKAN_NAME");
  if (name && *name) snprintf(out->deviceName, sizeof out->deviceName, "%s", name);
  CLAIM("type", out->deviceType);
  CLAIM("api", out->apiVersion);
  CLAIM("version", out->driverVersion);
  CLAIM("uuid", out->pipelineCacheUUID[0]);
  CLAIM("threads", limits->maxComputeWorkGroupInvocations);
  CLAIM("shared", limits->maxComputeSharedMemorySize);
  CLAIM("buffers", limits->maxPerStageDescriptorStorageBuffers);
  CLAIM("range", limits->maxStorageBufferRange);
  CLAIM("alignment", limits->minStorageBufferOffsetAlignment);
  CLAIM("alignment", limits->minUniformBufferOffsetAlignment);
  CLAIM("allocations", limits->maxMemoryAllocationCount);
  for (int axis = 0; axis < 3; axis++) CLAIM("groups", limits->maxComputeWorkGroupCount[axis]);
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out) {
  real.GetPhysicalDeviceProperties(device, out);
  claim_properties(out);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *out) {
  real.GetPhysicalDeviceProperties2(device, out);
  claim_properties(&out->properties);
  for (VkBaseOutStructure *part = out->pNext; part; part = part->pNext)
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
      CLAIM(
          "controls",
          ((VkPhysicalDeviceFloatControlsProperties *)part)->shaderSignedZeroInfNanPreserveFloat32);
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
  real.GetPhysicalDeviceFeatures2(device, out);
  CLAIM("wide", out->features.shaderInt64);
  CLAIM("wide", out->features.shaderFloat64);
  for (void *part = out->pNext; part; part = ((VkBaseOutStructure *)part)->pNext) {
    VkStructureType type = ((VkBaseOutStructure *)part)->sType;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES)
      CLAIM("narrow", ((VkPhysicalDevice8BitStorageFeatures *)part)->storageBuffer8BitAccess);
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES)
      CLAIM("narrow", ((VkPhysicalDevice16BitStorageFeatures *)part)->storageBuffer16BitAccess);
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES)
      CLAIM("halves", ((VkPhysicalDeviceShaderFloat16Int8Features *)part)->shaderFloat16);
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES)
      CLAIM("dots",
            ((VkPhysicalDeviceShaderIntegerDotProductFeatures *)part)->shaderIntegerDotProduct);
  }
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *out) {
  real.GetPhysicalDeviceMemoryProperties(device, out);
  for (uint32_t i = 0; !claimed("cached=", true) && i < out->memoryTypeCount; i++)
    out->memoryTypes[i].propertyFlags &= ~(uint32_t)VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
}

#define UNLESS_IT_FAILS(name, ...)                                                                 \
  VkResult failure = note(#name);                                                                  \
  return failure ? failure : real.name(__VA_ARGS__)

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *out) {
  UNLESS_IT_FAILS(CreateDevice, physical, info, allocator, out);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *out) {
  UNLESS_IT_FAILS(AllocateMemory, device, info, allocator, out);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *allocator, VkPipeline *out) {
  UNLESS_IT_FAILS(CreateComputePipelines, device, cache, count, infos, allocator, out);
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkPipelineCache *out) {
  VkResult failure = note(info->pInitialData ? "FilledCache" : "EmptyCache");
  return failure ? failure : real.CreatePipelineCache(device, info, allocator, out);
}

static VkResult CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkCommandPool *out) {
  UNLESS_IT_FAILS(CreateCommandPool, device, info, allocator, out);
}

static void DestroyCommandPool(VkDevice device, VkCommandPool pool,
                               const VkAllocationCallbacks *allocator) {
  if (pool) note("DestroyCommandPool");
  real.DestroyCommandPool(device, pool, allocator);
}

// A failure here is a kernel that computes nothing, and says nothing.
static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (!note("CmdDispatch")) real.CmdDispatch(commands, x, y, z);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                          const VkBufferCopy *regions) {
  note("CmdCopyBuffer");
  real.CmdCopyBuffer(commands, from, to, count, regions);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                            VkFence fence) {
  UNLESS_IT_FAILS(QueueSubmit, queue, count, infos, fence);
}

static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
  VkResult result = real.WaitForFences(device, count, fences, all, timeout);
  return result ? result : note("WaitForFences");
}

static PFN_vkVoidFunction hooked(const char *wanted, PFN_vkVoidFunction function);

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  return hooked(name, real.GetDeviceProcAddr(device, name));
}

static PFN_vkVoidFunction hooked(const char *wanted, PFN_vkVoidFunction function) {
#define HOOK(name)                                                                                 \
  if (function && (strcmp(wanted, "vk" #name) == 0 || strcmp(wanted, "vk" #name "KHR") == 0)) {    \
    real.name = (PFN_vk##name)function;                                                            \
    return (PFN_vkVoidFunction)(name);                                                             \
  }
  HOOKS(HOOK)
  return function;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
  enum { LAST_WITH_ONE_ENTRY_POINT = 3 };
  __typeof__(vk_icdNegotiateLoaderICDInterfaceVersion) *negotiate = exported(__func__);
  if (*version > LAST_WITH_ONE_ENTRY_POINT) *version = LAST_WITH_ONE_ENTRY_POINT;
  return negotiate(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkGetInstanceProcAddr find = exported(__func__);
  return hooked(name, find(instance, name));
}
