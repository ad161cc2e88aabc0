#include "devices/vulkan/adapter.h"

#include <string.h>

#include "base/checked.h"
#include "base/digest.h"
#include "base/memory.h"
#include "devices/cpu/detect.h"
#include "devices/vulkan/interface.h"

enum { MAX_QUEUE_FAMILIES = 16 };
// Vulkan does not say how many there are.
enum { DISCRETE_COMPUTE_UNITS = 32, INTEGRATED_COMPUTE_UNITS = 4 };

typedef struct {
  uint32_t count;
  VkExtensionProperties *items;
} extensions;

static extensions extensions_of(td_arena *arena, VkPhysicalDevice physical) {
  extensions all = {0};
  td_vk.EnumerateDeviceExtensionProperties(physical, NULL, &all.count, NULL);
  all.items = TD_NEW_ARRAY(arena, VkExtensionProperties, all.count);
  td_vk.EnumerateDeviceExtensionProperties(physical, NULL, &all.count, all.items);
  return all;
}

static bool has(const extensions *all, const char *name) {
  for (uint32_t i = 0; i < all->count; i++)
    if (td_streq(all->items[i].extensionName, name)) return true;
  return false;
}

// Puts `part` into the chain of structures that starts at `first`.
static void chain_if(bool is_wanted, void *first, void *part) {
  if (!is_wanted) return;
  memcpy((char *)part + offsetof(VkBaseOutStructure, pNext),
         (char *)first + offsetof(VkBaseOutStructure, pNext), sizeof part);
  memcpy((char *)first + offsetof(VkBaseOutStructure, pNext), &part, sizeof part);
}

typedef struct {
  VkPhysicalDeviceFeatures2 all;
  VkPhysicalDevice16BitStorageFeatures shorts;
  VkPhysicalDevice8BitStorageFeatures bytes;
  VkPhysicalDeviceShaderFloat16Int8Features narrow;
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dots;
} feature_chain;

// For asking and for enabling.
static void chain_features(feature_chain *self, td_vulkan_features wanted) {
  *self = (feature_chain){
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .features.shaderFloat64 = wanted.float64},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, .storageBuffer16BitAccess = true},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, .storageBuffer8BitAccess = true},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, .shaderFloat16 = true},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
       .shaderIntegerDotProduct = true}};
  chain_if(wanted.shorts_in_buffers, &self->all, &self->shorts);
  chain_if(wanted.bytes_in_buffers, &self->all, &self->bytes);
  chain_if(wanted.float16, &self->all, &self->narrow);
  chain_if(wanted.dot_products, &self->all, &self->dots);
}

static td_vulkan_features features_of(VkPhysicalDevice physical, const extensions *all) {
  td_vulkan_features found = {.float16 = has(all, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME),
                              .bytes_in_buffers = has(all, VK_KHR_8BIT_STORAGE_EXTENSION_NAME),
                              .shorts_in_buffers = true,
                              .dot_products =
                                  has(all, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)};
  feature_chain chain;
  chain_features(&chain, found);
  td_vk.GetPhysicalDeviceFeatures2(physical, &chain.all);
  found.float64 = chain.all.features.shaderFloat64;
  found.shorts_in_buffers = chain.shorts.storageBuffer16BitAccess;
  found.bytes_in_buffers &= chain.bytes.storageBuffer8BitAccess != 0;
  // An Adreno without 16-bit storage is known to get 16-bit arithmetic wrong.
  found.float16 &= chain.narrow.shaderFloat16 && found.shorts_in_buffers;
  found.dot_products &= chain.dots.shaderIntegerDotProduct != 0;
  return found;
}

typedef struct {
  VkPhysicalDeviceProperties2 all;
  VkPhysicalDeviceSubgroupProperties subgroups;
  VkPhysicalDeviceMaintenance3Properties allocations;
  VkPhysicalDeviceFloatControlsProperties floats;
  VkPhysicalDeviceDriverProperties driver;
} property_chain;

static void read_properties(property_chain *self, VkPhysicalDevice physical,
                            const extensions *all) {
  *self = (property_chain){{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2},
                           {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES},
                           {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES},
                           {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES},
                           {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES}};
  chain_if(true, &self->all, &self->subgroups);
  chain_if(true, &self->all, &self->allocations);
  chain_if(has(all, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME), &self->all, &self->floats);
  chain_if(has(all, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME), &self->all, &self->driver);
  td_vk.GetPhysicalDeviceProperties2(physical, &self->all);
}

static bool find_queue_family(td_vulkan_adapter *self) {
  VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
  uint32_t count = MAX_QUEUE_FAMILIES;
  td_vk.GetPhysicalDeviceQueueFamilyProperties(self->physical, &count, families);
  while (self->queue_family < count &&
         !(families[self->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    self->queue_family++;
  return self->queue_family < count;
}

static int64_t memory_bytes_of(const VkPhysicalDeviceMemoryProperties *memory) {
  int64_t most = 0;
  for (uint32_t i = 0; i < memory->memoryHeapCount; i++)
    if (memory->memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      most = td_max64(most, (int64_t)memory->memoryHeaps[i].size);
  return most;
}

static void list_limits(td_arena *arena, const td_vulkan_adapter *self, td_target_spec *out) {
  const VkPhysicalDeviceLimits *limits = &self->limits;
  const struct {
    const char *name;
    int64_t most;
  } options[] = {
      {"max_per_stage_descriptor_storage_buffer",
       td_min64(
           limits->maxPerStageDescriptorStorageBuffers,
           td_min64(limits->maxDescriptorSetStorageBuffers, limits->maxPerStageResources - 1))},
      // Shaders count in 32 bits with a sign.
      {"max_storage_buffer_range", td_min64(limits->maxStorageBufferRange, INT32_MAX)},
      {"supports_float16", self->features.float16},
      {"supports_float64", self->features.float64},
      {"supports_8bit_buffer", self->features.bytes_in_buffers},
      {"supports_16bit_buffer", self->features.shorts_in_buffers},
      {"supports_integer_dot_product", self->features.dot_products},
      {"supports_float_controls", self->features.float_controls},
  };
  for (size_t i = 0; i < TD_COUNT(options); i++)
    td_spec_set_number(arena, out, options[i].name, options[i].most);
  if (self->ends_long_loops) td_spec_set_number(arena, out, "max_loop_turns", TD_VULKAN_SAFE_TURNS);
}

// It keys the cache. A driver's compiler may change under one version, and then only its UUID does.
static const char *driver_of(td_arena *arena, const property_chain *found) {
  const VkPhysicalDeviceProperties *basic = &found->all.properties;
  td_digest compiler = td_digest_of(basic->pipelineCacheUUID, VK_UUID_SIZE);
  return td_arena_printf(arena, "%s%s%#x %.8s", found->driver.driverInfo,
                         *found->driver.driverInfo ? " " : "", basic->driverVersion, compiler.hex);
}

static td_gpu describe(td_arena *arena, td_vulkan_adapter *self, const extensions *all) {
  property_chain found;
  read_properties(&found, self->physical, all);
  const VkPhysicalDeviceProperties *basic = &found.all.properties;
  const VkPhysicalDeviceLimits *limits = &basic->limits;
  bool is_cpu = basic->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  td_vk.GetPhysicalDeviceMemoryProperties(self->physical, &self->memory);
  self->limits = *limits;
  self->largest_allocation = found.allocations.maxMemoryAllocationSize;
  self->features = features_of(self->physical, all);
  self->features.float_controls = found.floats.shaderSignedZeroInfNanPreserveFloat32;
  self->is_discrete = basic->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  self->ends_long_loops = found.driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  td_gpu gpu = {td_arena_strdup(arena, basic->deviceName),
                driver_of(arena, &found),
                .fault = find_queue_family(self) ? NULL : "it has no queue for computing",
                .is_real = !is_cpu,
                .compute_units = is_cpu              ? td_cpu_detect()->threads
                                 : self->is_discrete ? DISCRETE_COMPUTE_UNITS
                                                     : INTEGRATED_COMPUTE_UNITS,
                .max_threads = td_min64(limits->maxComputeWorkGroupInvocations,
                                        td_min64(limits->maxComputeWorkGroupSize[0],
                                                 limits->maxComputeWorkGroupSize[1])),
                .shared_bytes = limits->maxComputeSharedMemorySize,
                .memory_bytes = memory_bytes_of(&self->memory),
                .subgroup_threads = found.subgroups.subgroupSize,
                .handle = self};
  list_limits(arena, self, &gpu.limits);
  return gpu;
}

td_gpu td_describe_vulkan_gpu(td_arena *arena, VkPhysicalDevice physical) {
  VkPhysicalDeviceProperties basic;
  td_vk.GetPhysicalDeviceProperties(physical, &basic);
  if (basic.apiVersion < VK_API_VERSION_1_1)
    return (td_gpu){td_arena_strdup(arena, basic.deviceName),
                    td_arena_printf(arena, "%#x", basic.driverVersion),
                    .fault = "it has Vulkan 1.0, and 1.1 is needed"};
  td_vulkan_adapter *self = TD_NEW(arena, td_vulkan_adapter);
  td_arena scratch = {0};
  extensions all = extensions_of(&scratch, self->physical = physical);
  td_gpu gpu = describe(arena, self, &all);
  td_arena_release(&scratch);
  return gpu;
}

td_status td_open_vulkan_adapter(const td_vulkan_adapter *self, VkDevice *out) {
  const td_vulkan_features *features = &self->features;
  const char *names[4];
  uint32_t count = 0;
  if (features->float16) names[count++] = VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME;
  if (features->bytes_in_buffers) names[count++] = VK_KHR_8BIT_STORAGE_EXTENSION_NAME;
  if (features->dot_products) names[count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
  if (features->float_controls) names[count++] = VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME;
  feature_chain chain;
  chain_features(&chain, *features);
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = self->queue_family, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             &chain.all,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = count,
                             .ppEnabledExtensionNames = names};
  return TD_VK(CreateDevice, self->physical, &info, NULL, out);
}
