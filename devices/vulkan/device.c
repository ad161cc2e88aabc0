#include "devices/vulkan/device.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/memory.h"
#include "devices/gpu/signals.h"

enum { PARTS_PER_BLOCK = 8 }; // at least
static const size_t shared_block_bytes[] = {
    [TD_ON_DEVICE] = 8 << 20, [TD_HOST_VISIBLE] = 512 << 10};

td_status td_vulkan_device_open(td_vulkan_device *self, const td_gpu *gpu) {
  *self = (td_vulkan_device){gpu, gpu->handle, .queue_lock = PTHREAD_MUTEX_INITIALIZER,
                             .memory_lock = PTHREAD_MUTEX_INITIALIZER};
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  td_status status = td_open_vulkan_adapter(self->adapter, &self->handle);
  td_restore_signal_handlers(&saved);
  if (!status) td_vk.GetDeviceQueue(self->handle, self->adapter->queue_family, 0, &self->queue);
  return status;
}

void td_vulkan_device_close(td_vulkan_device *self) { td_vk.DestroyDevice(self->handle, NULL); }

// Of the types that have the properties, drivers list the plainest first.
static bool find_memory_type(const td_vulkan_device *self, uint32_t allowed,
                             VkMemoryPropertyFlags properties, uint32_t *out) {
  const VkPhysicalDeviceMemoryProperties *memory = &self->adapter->memory;
  for (*out = 0; *out < memory->memoryTypeCount; ++*out)
    if (allowed >> *out & 1 && (memory->memoryTypes[*out].propertyFlags & properties) == properties)
      return true;
  return false;
}

// Vulkan promises a type for each place, but not that the host's is cached.
static td_status choose_memory_type(const td_vulkan_device *self, td_vulkan_place place,
                                    uint32_t allowed, uint32_t *out) {
  VkMemoryPropertyFlags needed = place == TD_ON_DEVICE ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
                                                       : VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                                             VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  if ((place == TD_HOST_VISIBLE &&
       find_memory_type(self, allowed, needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, out)) ||
      find_memory_type(self, allowed, needed, out))
    return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the device has no memory of a suitable type");
}

static td_status fill_block(const td_vulkan_device *self, td_vulkan_place place,
                            td_vulkan_block *block) {
  const td_vulkan_adapter *adapter = self->adapter;
  if (block->bytes > adapter->largest_allocation)
    return td_fail(TD_EXHAUSTED, "the device allocates at most %llu bytes at once",
                   (unsigned long long)adapter->largest_allocation);
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = block->bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (place == TD_HOST_VISIBLE) info.usage |= VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  VkBuffer buffer;
  TD_TRY(TD_VK(CreateBuffer, self->handle, &info, NULL, &buffer));
  VkMemoryRequirements needs;
  td_vk.GetBufferMemoryRequirements(self->handle, block->buffer = buffer, &needs);
  VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  .allocationSize = needs.size};
  TD_TRY(choose_memory_type(self, place, needs.memoryTypeBits, &request.memoryTypeIndex));
  uint32_t heap = adapter->memory.memoryTypes[request.memoryTypeIndex].heapIndex;
  if (needs.size > adapter->memory.memoryHeaps[heap].size)
    return td_fail(TD_EXHAUSTED, "that is more than all of the device's memory");
  VkDeviceMemory memory;
  TD_TRY(TD_VK(AllocateMemory, self->handle, &request, NULL, &memory));
  TD_TRY(TD_VK(BindBufferMemory, self->handle, buffer, block->memory = memory, 0));
  if (place == TD_ON_DEVICE) return TD_OK;
  return TD_VK(MapMemory, self->handle, memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped);
}

static void destroy_block(const td_vulkan_device *self, td_vulkan_block *block) {
  td_vk.DestroyBuffer(self->handle, block->buffer, NULL);
  td_vk.FreeMemory(self->handle, block->memory, NULL);
  free(block);
}

static td_status create_block(const td_vulkan_device *self, td_vulkan_place place, size_t bytes,
                              td_vulkan_block **out) {
  static _Atomic uint64_t blocks;
  td_vulkan_block *block = td_alloc(sizeof *block);
  *block = (td_vulkan_block){.serial = ++blocks, .bytes = bytes};
  td_status status = fill_block(self, place, block);
  if (status) destroy_block(self, block);
  else *out = block;
  return status;
}

td_status td_vulkan_allocate(td_vulkan_device *self, td_vulkan_place place, size_t bytes,
                             bool may_share, td_vulkan_memory *out) {
  bytes = (size_t)td_round_up(td_max64((int64_t)bytes, 1), TD_BINDING_ALIGNMENT);
  bool shares = may_share && bytes <= shared_block_bytes[place] / PARTS_PER_BLOCK;
  td_vulkan_block *own = NULL, **block = shares ? &self->open_blocks[place] : &own;
  td_status status = TD_OK;
  pthread_mutex_lock(&self->memory_lock);
  if (!*block || (*block)->bytes - (*block)->used_bytes < bytes)
    status = create_block(self, place, shares ? shared_block_bytes[place] : bytes, block);
  if (!status) {
    *out = (td_vulkan_memory){*block, (*block)->used_bytes, bytes};
    (*block)->used_bytes += bytes;
    (*block)->users++;
  }
  pthread_mutex_unlock(&self->memory_lock);
  return status;
}

void td_vulkan_free(td_vulkan_device *self, td_vulkan_memory *memory) {
  td_vulkan_block *block = memory->block;
  *memory = (td_vulkan_memory){0};
  if (!block) return;
  pthread_mutex_lock(&self->memory_lock);
  if (!--block->users) {
    for (int place = 0; place < TD_VULKAN_PLACES; place++)
      if (self->open_blocks[place] == block) self->open_blocks[place] = NULL;
    destroy_block(self, block);
  }
  pthread_mutex_unlock(&self->memory_lock);
}
