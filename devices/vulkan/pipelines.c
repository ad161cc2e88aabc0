#include "devices/vulkan/pipelines.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/memory.h"
#include "devices/gpu/machine.h"
#include "devices/gpu/signals.h"
#include "devices/vulkan/interface.h"
#include "devices/vulkan/recording.h"

// A program with sizes seldom repeats a list, and records most of them anew.
enum { GENERAL_LISTS = 16 };

static td_status check_option(const char *name, int64_t wanted, int64_t offered) {
  if (wanted <= offered) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the kernels are for -%s=%" PRId64 ", but the device has %" PRId64,
                 name, wanted, offered);
}

// A driver need not notice any of this itself.
static td_status check_target(const td_gpu *gpu, const td_target *target) {
  for (size_t i = 0; i < gpu->limits.options.count; i++) {
    const td_target_option *limit = &gpu->limits.options.items[i];
    if (td_starts_with(limit->name, "supports_"))
      TD_TRY(check_option(limit->name, td_spec_number(&target->spec, limit->name, 0) != 0,
                          limit->number));
  }
  return check_option("max_shared_memory_per_block", td_gpu_limits_of(target).shared_bytes,
                      gpu->shared_bytes);
}

td_status td_vulkan_module_open(td_vulkan_device *device, const td_target *target, void **out) {
  TD_TRY(check_target(device->gpu, target));
  td_vulkan_module *self = *out = td_alloc(sizeof *self);
  self->device = device;
  self->takes_binaries = td_target_names_gpu(target, device->gpu);
  return TD_OK;
}

void td_vulkan_close_module(void *module) {
  td_vulkan_module *self = module;
  VkDevice device = self->device->handle;
  td_replay_cache_release(&self->recordings);
  for (size_t i = 0; i < self->pipelines.count; i++) {
    const td_vulkan_pipeline *pipeline = self->pipelines.items[i];
    td_vk.DestroyPipeline(device, pipeline->handle, NULL);
    td_vk.DestroyPipelineLayout(device, pipeline->layout, NULL);
    td_vk.DestroyDescriptorSetLayout(device, pipeline->set_layout, NULL);
  }
  td_vk.DestroyPipelineCache(device, self->cache, NULL);
  td_gpu_module_release(&self->code);
  free(self);
}

static td_status create_layouts(td_vulkan_module *self, td_vulkan_pipeline *out) {
  uint32_t count = out->storage_buffers + 1;
  VkDescriptorSetLayoutBinding *bindings =
      TD_NEW_ARRAY(&self->code.arena, VkDescriptorSetLayoutBinding, count);
  for (uint32_t i = 0; i < count; i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){i, td_vulkan_descriptor_type(i), 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = count, .pBindings = bindings};
  VkDescriptorSetLayout set_layout;
  TD_TRY(TD_VK(CreateDescriptorSetLayout, self->device->handle, &set, NULL, &set_layout));
  out->set_layout = set_layout;
  VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                     .setLayoutCount = 1, .pSetLayouts = &set_layout};
  VkPipelineLayout layout;
  TD_TRY(TD_VK(CreatePipelineLayout, self->device->handle, &info, NULL, &layout));
  out->layout = layout;
  return TD_OK;
}

static td_status create_pipeline(td_vulkan_module *self, td_bytes words, td_vulkan_pipeline *out) {
  VkDevice device = self->device->handle;
  TD_TRY(create_layouts(self, out));
  VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = words.size, .pCode = (const uint32_t *)words.data};
  VkComputePipelineCreateInfo info = {
      VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = out->layout,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = TD_VULKAN_ENTRY}};
  TD_TRY(TD_VK(CreateShaderModule, device, &code, NULL, &info.stage.module));
  td_status status =
      TD_VK(CreateComputePipelines, device, self->cache, 1, &info, NULL, &out->handle);
  td_vk.DestroyShaderModule(device, info.stage.module, NULL);
  return status;
}

static td_status check_launch(const td_vulkan_device *device, const td_gpu_launch *launch,
                              td_bytes words) {
  enum { MAGIC = 0x07230203, HEADER_BYTES = 20 };
  if (words.size < HEADER_BYTES || words.size % sizeof(uint32_t) ||
      *(const uint32_t *)words.data != MAGIC)
    return td_fail(TD_MALFORMED, "it is not SPIR-V");
  TD_TRY(check_option("max_num_threads", td_block_threads(launch), device->gpu->max_threads));
  return check_option("max_block_size_z", launch->threads[2],
                      device->adapter->limits.maxComputeWorkGroupSize[2]);
}

static td_status count_bindings(const td_vulkan_device *device, const td_gpu_code *kernel,
                                uint32_t *out) {
  static const char limit[] = "max_per_stage_descriptor_storage_buffer";
  if ((int64_t)kernel->bindings.count != kernel->tensor_count + 1)
    return td_fail(TD_MALFORMED, "a kernel does not have a binding for each argument");
  int64_t last = kernel->alarm_binding;
  for (size_t i = 0; i < kernel->bindings.count; i++)
    last = td_max64(last, kernel->bindings.items[i]);
  *out = (uint32_t)last;
  return check_option(limit, last, td_spec_number(&device->gpu->limits, limit, 0));
}

static td_status link_kernel(td_vulkan_module *self, td_gpu_code *kernel) {
  uint32_t storage_buffers;
  td_bytes rest = kernel->payload, words;
  TD_TRY(count_bindings(self->device, kernel, &storage_buffers));
  const td_gpu_code *same = td_gpu_module_first_like(&self->code, kernel);
  for (size_t i = 0; i < kernel->launches.count; i++) {
    td_gpu_launch *launch = &kernel->launches.items[i];
    TD_TRY(td_take(&rest, (uint64_t)launch->module_bytes, &words));
    TD_TRY(td_context(check_launch(self->device, launch, words), "%s", launch->name));
    const td_vulkan_pipeline *built =
        i < same->launches.count ? same->launches.items[i].function : NULL;
    if (built && built->storage_buffers == storage_buffers) {
      launch->function = (void *)built;
      continue;
    }
    td_vulkan_pipeline *pipeline = launch->function = TD_NEW(&self->code.arena, td_vulkan_pipeline);
    pipeline->storage_buffers = storage_buffers;
    TD_PUSH(&self->code.arena, &self->pipelines, pipeline);
    TD_TRY(td_context(create_pipeline(self, words, pipeline), "the driver cannot build %s",
                      launch->name));
  }
  return TD_OK;
}

// Some drivers fail on data that they should ignore, even on a pointer with a size of 0.
static td_status create_cache(td_vulkan_module *self, td_bytes binary) {
  VkPipelineCacheCreateInfo empty = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO},
                            filled = {empty.sType, .initialDataSize = binary.size,
                                      .pInitialData = binary.data};
  VkDevice device = self->device->handle;
  VkPipelineCache cache;
  if (!self->takes_binaries || !binary.size ||
      td_vk.CreatePipelineCache(device, &filled, NULL, &cache) != VK_SUCCESS)
    TD_TRY(TD_VK(CreatePipelineCache, device, &empty, NULL, &cache));
  self->cache = cache;
  return TD_OK;
}

static td_status link_kernels(td_vulkan_module *self, td_bytes binary) {
  TD_TRY(create_cache(self, binary));
  for (size_t i = 0; i < self->code.kernels.count; i++)
    TD_TRY(link_kernel(self, self->code.kernels.items[i]));
  return TD_OK;
}

td_status td_vulkan_link(void *module, td_bytes binary, size_t *scratch_bytes) {
  td_vulkan_module *self = module;
  td_signal_handlers saved;
  td_save_signal_handlers(&saved);
  td_status status = link_kernels(self, binary);
  td_restore_signal_handlers(&saved);
  td_replay_cache_init(&self->recordings,
                       self->code.has_sizes ? GENERAL_LISTS : td_most_lists(&self->code),
                       td_vulkan_destroy_recording, self->device);
  *scratch_bytes = self->code.scratch_bytes;
  return status;
}

td_status td_vulkan_save(void *module, td_arena *arena, td_bytes *out) {
  const td_vulkan_module *self = module;
  void *data;
  TD_TRY(TD_VK(GetPipelineCacheData, self->device->handle, self->cache, &out->size, NULL));
  TD_TRY(td_arena_alloc_data(arena, out->size, &data));
  out->data = data;
  return TD_VK(GetPipelineCacheData, self->device->handle, self->cache, &out->size, data);
}
