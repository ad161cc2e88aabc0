#include "devices/vulkan/queue.h"

#include <string.h>

#include "base/checked.h"

enum { ALARM_BYTES = TD_BINDING_ALIGNMENT };

td_status td_vulkan_queue_open(td_vulkan_queue *self, td_vulkan_device *device) {
  *self = (td_vulkan_queue){device, .staged_bytes = ALARM_BYTES};
  return TD_VK(CreateFence, device->handle,
               &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &self->fence);
}

void td_vulkan_queue_close(td_vulkan_queue *self) {
  td_vk.DestroyFence(self->device->handle, self->fence, NULL);
  td_vulkan_free(self->device, &self->staging);
  td_vulkan_free(self->device, &self->gathered);
  td_text_free(&self->pending);
}

td_vulkan_range td_vulkan_range_in(const td_vulkan_memory *memory, size_t offset, size_t bytes) {
  if (!bytes) return (td_vulkan_range){0};
  return (td_vulkan_range){memory->block->buffer, memory->block->serial, memory->offset + offset,
                           bytes};
}

void td_vulkan_note(td_vulkan_queue *self, td_vulkan_command command, const td_vulkan_range *ranges,
                    const uint32_t *parameters) {
  td_text_append(&self->pending, &command, sizeof command);
  td_text_append(&self->pending, ranges, command.range_count * sizeof *ranges);
  if (parameters)
    td_text_append(&self->pending, parameters, command.parameter_count * sizeof *parameters);
  if (command.parameter_count % 2) td_text_append(&self->pending, &(uint32_t){0}, sizeof(uint32_t));
}

void td_vulkan_note_copy(td_vulkan_queue *self, td_vulkan_range from, td_vulkan_range to,
                         bool waits) {
  td_vulkan_note(self, (td_vulkan_command){.steps = from.bytes, .waits = waits, .range_count = 2},
                 (td_vulkan_range[]){from, to}, NULL);
}

void td_vulkan_discard(td_vulkan_queue *self) {
  self->pending.size = 0;
  self->staged_bytes = ALARM_BYTES;
}

static td_status play(void *queue, td_bytes list, void **recording) {
  td_vulkan_queue *self = queue;
  if (!*recording) TD_TRY(td_vulkan_record(self->device, list, recording));
  uint32_t *alarm = self->staging.block ? (uint32_t *)td_vulkan_mapped(&self->staging) : NULL;
  if (alarm) *alarm = 0;
  TD_TRY(td_vulkan_play(self->device, *recording, self->fence));
  if (!alarm || !*alarm) return TD_OK;
  return td_fail(TD_EXHAUSTED, "the driver cut a kernel's loops short, as lavapipe does after "
                               "65,535 turns, so the result would be wrong");
}

td_status td_vulkan_finish(td_vulkan_queue *self) {
  td_bytes list = {(const uint8_t *)self->pending.data, self->pending.size};
  if (!list.size) return TD_OK;
  void *unkept = NULL;
  uint64_t staging = self->staging.block ? self->staging.block->serial : 0;
  td_status status = self->recordings ? td_replay(self->recordings, staging, list, play, self)
                                      : play(self, list, &unkept);
  if (unkept) td_vulkan_destroy_recording(self->device, unkept);
  td_vulkan_discard(self);
  return status;
}

// Only the first runs have to grow it.
static td_status reserve(td_vulkan_queue *self, td_vulkan_memory *memory, td_vulkan_place place,
                         size_t bytes) {
  if (bytes <= memory->bytes) return TD_OK;
  TD_TRY(td_vulkan_finish(self));
  td_vulkan_free(self->device, memory);
  return td_vulkan_allocate(self->device, place, bytes + bytes / 4, false, memory);
}

td_status td_vulkan_reserve_alarm(td_vulkan_queue *self, td_vulkan_range *out) {
  TD_TRY(reserve(self, &self->staging, TD_HOST_VISIBLE, ALARM_BYTES));
  *out = td_vulkan_range_in(&self->staging, 0, ALARM_BYTES);
  return TD_OK;
}

td_status td_vulkan_reserve_gathered(td_vulkan_queue *self, size_t bytes, td_vulkan_range *out) {
  TD_TRY(reserve(self, &self->gathered, TD_ON_DEVICE, bytes));
  *out = td_vulkan_range_in(&self->gathered, 0, bytes);
  return TD_OK;
}

static td_status stage(td_vulkan_queue *self, size_t bytes, td_vulkan_range *out) {
  size_t room = (size_t)td_round_up((int64_t)bytes, TD_BINDING_ALIGNMENT);
  TD_TRY(reserve(self, &self->staging, TD_HOST_VISIBLE, self->staged_bytes + room));
  *out = td_vulkan_range_in(&self->staging, self->staged_bytes, bytes);
  self->staged_bytes += room;
  return TD_OK;
}

td_status td_vulkan_upload(td_vulkan_queue *self, td_vulkan_range to, const void *from) {
  td_vulkan_range staged;
  if (!to.bytes) return TD_OK;
  TD_TRY(stage(self, (size_t)to.bytes, &staged));
  memcpy(self->staging.block->mapped + staged.offset, from, (size_t)to.bytes);
  td_vulkan_note_copy(self, staged, to, true);
  return TD_OK;
}

td_status td_vulkan_download(td_vulkan_queue *self, void *to, td_vulkan_range from) {
  td_vulkan_range staged;
  if (!from.bytes) return TD_OK;
  TD_TRY(stage(self, (size_t)from.bytes, &staged));
  td_vulkan_note_copy(self, from, staged, true);
  TD_TRY(td_vulkan_finish(self));
  memcpy(to, self->staging.block->mapped + staged.offset, (size_t)from.bytes);
  return TD_OK;
}
