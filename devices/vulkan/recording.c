#include "devices/vulkan/recording.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/memory.h"
#include "devices/vulkan/pipelines.h"

typedef struct {
  td_arena arena;
  VkCommandPool commands;
  VkDescriptorPool descriptors;
  td_vulkan_memory parameters;
  TD_LIST(VkCommandBuffer) submissions;
} recording;

typedef struct {
  td_vulkan_device *device;
  recording *out;
  VkCommandBuffer open;
  uint64_t steps; // in the open one
  size_t parameter_bytes;
} recorder;

// A tenth of a second or so on the slowest GPU of each kind.
uint64_t td_vulkan_steps_per_submission(const td_vulkan_device *device) {
  return UINT64_C(1) << (device->adapter->is_discrete ? 35 : 30);
}

static const td_vulkan_range *ranges_of(const td_vulkan_command *command) {
  return (const td_vulkan_range *)(command + 1);
}

static const uint32_t *parameters_of(const td_vulkan_command *command) {
  return (const uint32_t *)(ranges_of(command) + command->range_count);
}

static const td_vulkan_command *after(const td_vulkan_command *command) {
  return (const td_vulkan_command *)(parameters_of(command) +
                                     td_round_up(command->parameter_count, 2));
}

static size_t room_for_parameters(const td_vulkan_command *command) {
  return (size_t)td_round_up(command->parameter_count * (int64_t)sizeof(uint32_t),
                             TD_BINDING_ALIGNMENT);
}

static td_status create_pools(const recorder *self, const td_vulkan_command *at,
                              const td_vulkan_command *end) {
  td_vulkan_device *device = self->device;
  VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = device->adapter->queue_family};
  VkCommandPool commands;
  TD_TRY(TD_VK(CreateCommandPool, device->handle, &info, NULL, &commands));
  self->out->commands = commands;
  VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER},
                                  {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER}};
  size_t bytes = 0;
  for (; at < end; at = after(at)) {
    if (!at->pipeline) continue;
    sizes[0].descriptorCount++;
    sizes[1].descriptorCount += at->range_count;
    bytes += room_for_parameters(at);
  }
  if (!bytes) return TD_OK;
  VkDescriptorPoolCreateInfo sets = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = sizes[0].descriptorCount,
                                     .poolSizeCount = TD_COUNT(sizes), .pPoolSizes = sizes};
  VkDescriptorPool descriptors;
  TD_TRY(TD_VK(CreateDescriptorPool, device->handle, &sets, NULL, &descriptors));
  self->out->descriptors = descriptors;
  return td_vulkan_allocate(device, TD_HOST_VISIBLE, bytes, true, &self->out->parameters);
}

static td_status begin_submission(recorder *self) {
  VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = self->out->commands, .commandBufferCount = 1};
  TD_TRY(TD_VK(AllocateCommandBuffers, self->device->handle, &info, &self->open));
  TD_PUSH(&self->out->arena, &self->out->submissions, self->open);
  self->steps = 0;
  return TD_VK(BeginCommandBuffer, self->open,
               &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO});
}

static const VkPipelineStageFlags work_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
static const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
                           reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

// It covers earlier submissions too.
static void add_barrier(const recorder *self, VkPipelineStageFlags stages, VkAccessFlags accesses) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, accesses};
  td_vk.CmdPipelineBarrier(self->open, work_stages, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void describe(const recorder *self, VkDescriptorSet set, uint32_t binding,
                     VkDescriptorBufferInfo range) {
  VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                .dstSet = set,
                                .dstBinding = binding,
                                .descriptorCount = 1,
                                .descriptorType = td_vulkan_descriptor_type(binding),
                                .pBufferInfo = &range};
  td_vk.UpdateDescriptorSets(self->device->handle, 1, &write, 0, NULL);
}

static td_status add_dispatch(recorder *self, const td_vulkan_command *command) {
  const td_vulkan_pipeline *pipeline = (const td_vulkan_pipeline *)(uintptr_t)command->pipeline;
  const td_vulkan_memory *parameters = &self->out->parameters;
  VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                      self->out->descriptors, 1, &pipeline->set_layout};
  VkDescriptorSet set;
  TD_TRY(TD_VK(AllocateDescriptorSets, self->device->handle, &info, &set));
  memcpy(td_vulkan_mapped(parameters) + self->parameter_bytes, parameters_of(command),
         command->parameter_count * sizeof(uint32_t));
  describe(self, set, TD_PARAMETER_BINDING,
           (VkDescriptorBufferInfo){parameters->block->buffer,
                                    parameters->offset + self->parameter_bytes,
                                    room_for_parameters(command)});
  self->parameter_bytes += room_for_parameters(command);
  for (uint32_t i = 0; i < command->range_count; i++) {
    const td_vulkan_range *range = &ranges_of(command)[i];
    describe(self, set, i + 1,
             (VkDescriptorBufferInfo){range->buffer, range->offset, range->bytes});
  }
  td_vk.CmdBindPipeline(self->open, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
  td_vk.CmdBindDescriptorSets(self->open, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1,
                              &set, 0, NULL);
  td_vk.CmdDispatch(self->open, command->blocks[0], command->blocks[1], command->blocks[2]);
  return TD_OK;
}

static td_status add_command(recorder *self, const td_vulkan_command *command) {
  if (self->steps && self->steps + command->steps > td_vulkan_steps_per_submission(self->device)) {
    TD_TRY(TD_VK(EndCommandBuffer, self->open));
    TD_TRY(begin_submission(self));
  }
  self->steps += command->steps;
  if (command->pipeline || command->waits) add_barrier(self, work_stages, reads | writes);
  if (command->pipeline) return add_dispatch(self, command);
  const td_vulkan_range *from = ranges_of(command), *to = from + 1;
  td_vk.CmdCopyBuffer(self->open, from->buffer, to->buffer, 1,
                      &(VkBufferCopy){from->offset, to->offset, from->bytes});
  return TD_OK;
}

static td_status add_all(recorder *self, td_bytes list) {
  const td_vulkan_command *at = (const void *)list.data,
                          *end = (const void *)(list.data + list.size);
  TD_TRY(create_pools(self, at, end));
  TD_TRY(begin_submission(self));
  for (; at < end; at = after(at)) TD_TRY(add_command(self, at));
  add_barrier(self, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  return TD_VK(EndCommandBuffer, self->open);
}

td_status td_vulkan_record(td_vulkan_device *device, td_bytes list, void **out) {
  recorder self = {device, td_alloc(sizeof(recording))};
  td_status status = add_all(&self, list);
  if (status) td_vulkan_destroy_recording(device, self.out);
  else *out = self.out;
  return status;
}

void td_vulkan_destroy_recording(void *context, void *recorded) {
  td_vulkan_device *device = context;
  recording *self = recorded;
  td_vk.DestroyCommandPool(device->handle, self->commands, NULL);
  td_vk.DestroyDescriptorPool(device->handle, self->descriptors, NULL);
  td_vulkan_free(device, &self->parameters);
  td_arena_release(&self->arena);
  free(self);
}

static td_status submit(const td_vulkan_device *device, const recording *self, VkFence fence) {
  for (size_t i = 0, count = self->submissions.count; i < count; i++) {
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                         .pCommandBuffers = &self->submissions.items[i]};
    TD_TRY(TD_VK(QueueSubmit, device->queue, 1, &info, i + 1 == count ? fence : VK_NULL_HANDLE));
  }
  return TD_OK;
}

td_status td_vulkan_play(td_vulkan_device *device, const void *recorded, VkFence fence) {
  const char *loss = td_vulkan_inventory.loss; // even a success would then not be believed
  if (loss) return td_gpu_lose(&td_vulkan_inventory, td_fail(TD_SYSTEM, "%s", loss));
  TD_TRY(TD_VK(ResetFences, device->handle, 1, &fence));
  pthread_mutex_lock(&device->queue_lock);
  td_status status = submit(device, recorded, fence);
  pthread_mutex_unlock(&device->queue_lock);
  if (!status) status = TD_VK(WaitForFences, device->handle, 1, &fence, true, UINT64_MAX);
  if (!status) return TD_OK;
  pthread_mutex_lock(&device->queue_lock);
  td_status_free(TD_VK(QueueWaitIdle, device->queue));
  pthread_mutex_unlock(&device->queue_lock);
  return status;
}
