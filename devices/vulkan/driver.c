#include "devices/vulkan/driver.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/memory.h"
#include "devices/vulkan/launch.h"
#include "devices/vulkan/pipelines.h"
#include "devices/vulkan/queue.h"

// So that the staging buffer stays small, whatever a weight's size.
enum { UPLOAD_BYTES = 4 << 20 };

typedef struct {
  td_vulkan_device device; // first, so that both are one handle
  td_vulkan_queue uploads; // of weights
  pthread_mutex_t upload_lock;
} open_gpu;

static td_status identify(td_arena *arena, const td_target *target,
                          const td_device_settings *settings, const char **out) {
  (void)settings;
  return td_gpu_identify(&td_vulkan_inventory, arena, target, out);
}

static td_status open_device(const td_target *target, const td_device_settings *settings,
                             void **out) {
  (void)settings;
  const td_gpu *gpu;
  TD_TRY(td_choose_gpu(&td_vulkan_inventory, target, &gpu));
  open_gpu *self = td_alloc(sizeof *self);
  pthread_mutex_init(&self->upload_lock, NULL);
  td_status status = td_vulkan_device_open(&self->device, gpu);
  if (!status && (status = td_vulkan_queue_open(&self->uploads, &self->device)))
    td_vulkan_device_close(&self->device);
  if (status) free(self);
  else *out = self;
  return status;
}

static void close_device(void *device) {
  open_gpu *self = device;
  td_vulkan_queue_close(&self->uploads);
  td_vulkan_device_close(&self->device);
  free(self);
}

static td_status upload(td_vulkan_queue *queue, const td_vulkan_memory *to, td_bytes contents) {
  for (size_t done = 0, bytes; done < contents.size; done += bytes) {
    bytes = (size_t)td_min64((int64_t)(contents.size - done), UPLOAD_BYTES);
    TD_TRY(td_vulkan_upload(queue, td_vulkan_range_in(to, done, bytes), contents.data + done));
    TD_TRY(td_vulkan_finish(queue));
  }
  return TD_OK;
}

static void release(void *device, void *memory) {
  td_vulkan_free(device, memory);
  free(memory);
}

static td_status allocate(void *device, size_t bytes, const void *contents, void **out) {
  open_gpu *self = device;
  td_vulkan_memory *memory = td_alloc(sizeof *memory);
  // A model's weights come and go together, but a workspace would keep others' block alive.
  td_status status = td_vulkan_allocate(device, TD_ON_DEVICE, bytes, contents, memory);
  if (!status && contents) {
    pthread_mutex_lock(&self->upload_lock);
    status = upload(&self->uploads, memory, (td_bytes){contents, bytes});
    pthread_mutex_unlock(&self->upload_lock);
  }
  if (status) release(device, memory);
  else *out = memory;
  return status;
}

static td_status open_module(void *device, const td_target *target, void **out) {
  return td_vulkan_module_open(device, target, out);
}

static td_status open_queue(void *device, void **out) {
  td_vulkan_queue queue;
  TD_TRY(td_vulkan_queue_open(&queue, device));
  *(td_vulkan_queue *)(*out = td_alloc(sizeof queue)) = queue;
  return TD_OK;
}

static void close_queue(void *queue) {
  td_vulkan_queue_close(queue);
  free(queue);
}

static td_status wait_for_queue(void *queue) { return td_vulkan_finish(queue); }

static void begin_run(void *queue, void *module) {
  ((td_vulkan_queue *)queue)->recordings = &((td_vulkan_module *)module)->recordings;
}

static void end_run(void *queue) { td_vulkan_discard(queue); }

static td_status write_memory(void *queue, void *memory, size_t offset, const void *from,
                              size_t bytes) {
  return td_vulkan_upload(queue, td_vulkan_range_in(memory, offset, bytes), from);
}

static td_status read_memory(void *queue, void *memory, size_t offset, void *to, size_t bytes) {
  return td_vulkan_download(queue, to, td_vulkan_range_in(memory, offset, bytes));
}

static td_status adapt_target(td_arena *arena, const char *text, const td_device_settings *settings,
                              td_target *target) {
  (void)settings;
  return td_gpu_adapt_target(&td_vulkan_inventory, arena, text, target);
}

static void describe(const td_device_settings *settings, cJSON *devices) {
  td_gpu_describe(&td_vulkan_inventory, settings, devices);
}

const td_driver td_vulkan_driver = {"vulkan",
                                    .open = open_device,
                                    .close = close_device,
                                    .load = td_gpu_module_add,
                                    .launch = td_vulkan_launch,
                                    .wait = wait_for_queue,
                                    .alloc = allocate,
                                    .free = release,
                                    .write = write_memory,
                                    .read = read_memory,
                                    .identify = identify,
                                    .open_module = open_module,
                                    .close_module = td_vulkan_close_module,
                                    .open_queue = open_queue,
                                    .close_queue = close_queue,
                                    .begin_run = begin_run,
                                    .end_run = end_run,
                                    .adapt_target = adapt_target,
                                    .describe = describe,
                                    .link = td_vulkan_link,
                                    .save = td_vulkan_save};
