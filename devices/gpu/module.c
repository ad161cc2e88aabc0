#include "devices/gpu/module.h"

#include "base/checked.h"
#include "base/digest.h"

const td_gpu_code *td_gpu_module_first_like(td_gpu_module *self, const td_gpu_code *kernel) {
  td_digest digest = td_digest_of(kernel->payload.data, kernel->payload.size);
  const td_gpu_code *first = td_map_get_name(&self->defined, digest.hex);
  if (!first)
    td_map_put_name(&self->arena, &self->defined, td_arena_strdup(&self->arena, digest.hex),
                    kernel);
  return first ? first : kernel;
}

td_status td_gpu_module_add(void *module, td_bytes code, void **kernel) {
  td_gpu_module *self = module;
  td_gpu_code *added = *kernel = TD_NEW(&self->arena, td_gpu_code);
  TD_TRY(td_context(td_gpu_code_parse(&self->arena, code, added), "its GPU code"));
  TD_PUSH(&self->arena, &self->kernels, added);
  self->has_sizes |= added->size_count > 0;
  if ((size_t)added->scratch_bytes > self->scratch_bytes)
    self->scratch_bytes = (size_t)added->scratch_bytes;
  return TD_OK;
}

const char *td_gpu_module_source(td_gpu_module *self) {
  td_text source = {0};
  td_text_puts(&source, self->kernels.count ? self->kernels.items[0]->prelude : "\n");
  for (size_t i = 0; i < self->kernels.count; i++) {
    const td_gpu_code *kernel = self->kernels.items[i];
    if (td_gpu_module_first_like(self, kernel) == kernel)
      td_text_append(&source, kernel->payload.data, kernel->payload.size);
  }
  return td_arena_adopt(&self->arena, source.data);
}

void td_gpu_module_release(td_gpu_module *module) { td_arena_release(&module->arena); }

static td_status check_size(const char *what, int64_t size, int64_t least, int64_t most) {
  if (size >= least && size <= most) return TD_OK;
  return td_fail(TD_EXHAUSTED, "a GPU's kernel for any shape takes at most %lld %s, not %lld",
                 (long long)most, what, (long long)size);
}

static td_status check_grid(const td_gpu_launch *launch, const td_launch *call, int64_t most_side) {
  for (int i = 0; i < TD_GPU_AXES; i++)
    if (launch->blocks[i] == TD_FREE_BLOCKS)
      TD_TRY(check_size("blocks along an axis", call->sizes[launch->block_sizes[i]], INT64_MIN,
                        td_min64(td_most_free_blocks(launch), i ? most_side : INT64_MAX)));
  return TD_OK;
}

td_status td_gpu_check_arguments(const td_gpu_code *kernel, const td_launch *call,
                                 int64_t most_side) {
  if ((int64_t)call->count != kernel->tensor_count)
    return td_fail(TD_MALFORMED, "the kernel takes %lld tensors, not %zu",
                   (long long)kernel->tensor_count, call->count);
  if ((int64_t)call->size_count != kernel->size_count)
    return td_fail(TD_MALFORMED, "the kernel takes %lld sizes, not %zu",
                   (long long)kernel->size_count, call->size_count);
  for (size_t i = 0; i < call->size_count; i++)
    TD_TRY(check_size("elements", call->sizes[i], -TD_GPU_MAX_SIZE, TD_GPU_MAX_SIZE));
  for (size_t i = 0; i < kernel->launches.count; i++)
    TD_TRY(check_grid(&kernel->launches.items[i], call, most_side));
  return TD_OK;
}

bool td_gpu_blocks(const td_gpu_launch *launch, const td_launch *call, int64_t *blocks) {
  for (int i = 0; i < TD_GPU_AXES; i++) {
    bool is_free = launch->blocks[i] == TD_FREE_BLOCKS;
    blocks[i] = is_free ? call->sizes[launch->block_sizes[i]] : launch->blocks[i];
    if (blocks[i] < 1) return false;
  }
  return true;
}
