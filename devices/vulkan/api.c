#include "devices/vulkan/api.h"

#include <string.h>

#include "base/memory.h"
#include "devices/gpu/signals.h"
#include "devices/vulkan/adapter.h"

enum { MAX_DEVICES = 32 };

td_vulkan_api td_vk;

td_status td_vulkan_status(VkResult result, const char *function) {
  static const struct {
    VkResult result;
    td_code code;
    const char *meaning;
  } failures[] = {
      {VK_ERROR_OUT_OF_HOST_MEMORY, TD_EXHAUSTED, "the driver is out of memory"},
      {VK_ERROR_OUT_OF_DEVICE_MEMORY, TD_EXHAUSTED, "the device is out of memory"},
      {VK_ERROR_TOO_MANY_OBJECTS, TD_EXHAUSTED, "the device allows no more allocations"},
      {VK_ERROR_MEMORY_MAP_FAILED, TD_EXHAUSTED, "the device's memory cannot be mapped"},
      {VK_ERROR_INITIALIZATION_FAILED, TD_SYSTEM, "the driver failed to start"},
      {VK_ERROR_DEVICE_LOST, TD_SYSTEM, "the device hung, faulted or was reset"},
      {VK_ERROR_INCOMPATIBLE_DRIVER, TD_UNSUPPORTED,
       "the Vulkan loader finds no driver; see /usr/share/vulkan/icd.d"},
  };
  if (result == VK_SUCCESS) return TD_OK;
  size_t row = 0;
  while (row < TD_COUNT(failures) && failures[row].result != result) row++;
  if (row == TD_COUNT(failures)) return td_fail(TD_SYSTEM, "%s: Vulkan error %d", function, result);
  td_status failure = td_fail(failures[row].code, "%s: %s (Vulkan error %d)", function,
                              failures[row].meaning, result);
  return result == VK_ERROR_DEVICE_LOST ? td_gpu_lose(&td_vulkan_inventory, failure) : failure;
}

#define IMPORT(name) {"vk" #name, offsetof(td_vulkan_api, name)},

static td_status create_instance(VkInstance *out) {
  static const td_imported_function functions[] = {TD_VULKAN_FUNCTIONS(IMPORT)};
  if (!td_vk.GetInstanceProcAddr(NULL, "vkEnumerateInstanceVersion"))
    return td_fail(TD_UNSUPPORTED, "the loader has Vulkan 1.0, and 1.1 is needed");
  PFN_vkCreateInstance create =
      (PFN_vkCreateInstance)td_vk.GetInstanceProcAddr(NULL, "vkCreateInstance");
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pApplicationName = "tensord", .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  TD_TRY(td_vulkan_status(create(&info, NULL, out), "vkCreateInstance"));
  for (size_t i = 0; i < TD_COUNT(functions); i++) {
    PFN_vkVoidFunction address = td_vk.GetInstanceProcAddr(*out, functions[i].name);
    if (!address) return td_fail(TD_UNSUPPORTED, "the Vulkan loader lacks %s", functions[i].name);
    memcpy((char *)&td_vk + functions[i].offset, &address, sizeof address);
  }
  return TD_OK;
}

// An instance that has found a device lasts as the process does.
static td_status list_devices(td_gpu_inventory *self) {
  static const char *const libraries[] = {"libvulkan.so.1", "libvulkan.so", NULL};
  static const td_imported_function first[] = {IMPORT(GetInstanceProcAddr){0}};
  VkInstance instance;
  VkPhysicalDevice devices[MAX_DEVICES];
  uint32_t count = MAX_DEVICES;
  TD_TRY(td_import_driver(self, libraries, first, &td_vk));
  TD_TRY(create_instance(&instance));
  if (td_vk.EnumeratePhysicalDevices(instance, &count, devices) < 0) count = 0;
  for (uint32_t i = 0; i < count; i++)
    TD_PUSH(&self->arena, &self->devices, td_describe_vulkan_gpu(&self->arena, devices[i]));
  if (!count) td_vk.DestroyInstance(instance, NULL);
  return TD_OK;
}

static td_status probe(td_gpu_inventory *self) {
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  td_status status = list_devices(self);
  td_restore_signal_handlers(&saved);
  return status;
}

td_gpu_inventory td_vulkan_inventory = {"vulkan", probe, td_has_gpu_node,
                                        PTHREAD_MUTEX_INITIALIZER};
