#include "devices/vulkan/launch.h"

#include "base/checked.h"
#include "devices/vulkan/pipelines.h"
#include "devices/vulkan/queue.h"

// The fewest that leave nothing of 2 when it is halved in each.
enum { PROBE_TURNS = 2 };

typedef struct {
  td_vulkan_queue *queue;
  const td_gpu_code *kernel;
  const td_launch *call;
  td_arena arena;
  td_vulkan_range *ranges; // of the storage buffers
  uint32_t *parameters;
  uint32_t range_count, parameter_count;
} binder;

// The scratch memory follows the tensors.
static td_vulkan_range range_of(const binder *self, size_t argument) {
  const td_launch *call = self->call;
  if (argument < call->count)
    return td_vulkan_range_in(call->args[argument], call->offsets[argument],
                              td_tensor_bytes(&call->tensors[argument]));
  const td_vulkan_memory *memory = call->scratch;
  int64_t bytes = self->kernel->scratch_bytes;
  // A kernel whose sizes leave it none is told the program's, wherever its own empty part lies.
  if (!bytes && memory)
    bytes = td_min64((int64_t)call->scratch_bytes, (int64_t)(memory->bytes - call->scratch_offset));
  return td_vulkan_range_in(memory, call->scratch_offset, (size_t)bytes);
}

static uint64_t padded(uint64_t bytes) {
  return (uint64_t)td_round_up((int64_t)bytes, TD_VULKAN_ALIGNMENT);
}

static uint64_t longest_range(const binder *self) {
  return (uint64_t)td_min64(self->queue->device->adapter->limits.maxStorageBufferRange, INT32_MAX);
}

static td_status check_range(const binder *self, uint64_t bytes) {
  if (bytes <= longest_range(self)) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "a kernel needs %llu bytes in one buffer, but the device binds only %llu",
                 (unsigned long long)bytes, (unsigned long long)longest_range(self));
}

// Copies the binding's arguments next to each other.
static td_status gather(binder *self, int64_t binding, uint64_t bytes, td_vulkan_range *out) {
  TD_TRY(check_range(self, bytes));
  TD_TRY(td_vulkan_reserve_gathered(self->queue, (size_t)bytes, out));
  td_vulkan_range to = *out;
  for (size_t i = 0; i < self->kernel->bindings.count; i++) {
    if (self->kernel->bindings.items[i] != binding) continue;
    td_vulkan_range from = range_of(self, i);
    self->parameters[TD_OFFSET_PARAMETERS + i] = (uint32_t)(to.offset - out->offset);
    if (from.bytes) td_vulkan_note_copy(self->queue, from, to, to.offset == out->offset);
    to.offset += padded(from.bytes);
  }
  return TD_OK;
}

static td_status bind(binder *self, int64_t binding, td_vulkan_range *out) {
  const td_gpu_code *kernel = self->kernel;
  if (binding == kernel->alarm_binding) return td_vulkan_reserve_alarm(self->queue, out);
  uint64_t start = UINT64_MAX, end = 0, total = 0, count = 0;
  bool are_together = true;
  for (size_t i = 0; i < kernel->bindings.count; i++) {
    if (kernel->bindings.items[i] != binding) continue;
    td_vulkan_range range = range_of(self, i);
    if (!range.bytes) continue;
    if (range.offset % TD_VULKAN_ALIGNMENT)
      return td_fail(TD_MALFORMED, "a tensor on the device is not aligned");
    are_together &= !count++ || range.serial == out->serial;
    *out = range;
    if (range.offset < start) start = range.offset;
    if (range.offset + padded(range.bytes) > end) end = range.offset + padded(range.bytes);
    total += padded(range.bytes);
  }
  if (!count) return td_vulkan_reserve_alarm(self->queue, out); // nothing reads it
  start -= start % self->queue->device->adapter->limits.minStorageBufferOffsetAlignment;
  if (count > 1 && (!are_together || end - start > longest_range(self)))
    return gather(self, binding, total, out);
  out->offset = start;
  out->bytes = end - start;
  for (size_t i = 0; i < kernel->bindings.count; i++)
    if (kernel->bindings.items[i] == binding && range_of(self, i).bytes)
      self->parameters[TD_OFFSET_PARAMETERS + i] = (uint32_t)(range_of(self, i).offset - start);
  return check_range(self, out->bytes);
}

// The blocks of one dispatch, which keeps to the device's grid and to the length of a submission.
static void choose_piece(const td_vulkan_device *device, const int64_t *blocks, int64_t block_steps,
                         int64_t *piece) {
  enum { LEAST_BLOCKS_PER_UNIT = 4 }; // so that a piece still fills the GPU
  int64_t room = td_max64((int64_t)td_vulkan_steps_per_submission(device) / block_steps,
                          LEAST_BLOCKS_PER_UNIT * device->gpu->compute_units);
  for (int axis = 0; axis < TD_GPU_AXES; axis++) {
    int64_t most = td_min64(room, device->adapter->limits.maxComputeWorkGroupCount[axis]);
    piece[axis] = td_ceil_div(blocks[axis], td_ceil_div(blocks[axis], most));
    room /= piece[axis];
  }
}

static void dispatch(const binder *self, const td_gpu_launch *launch) {
  int64_t blocks[TD_GPU_AXES], piece[TD_GPU_AXES],
      first[TD_GPU_AXES] = {0}, block_steps = td_max64(launch->steps, 1) * td_block_threads(launch);
  if (!td_gpu_blocks(launch, self->call, blocks)) return;
  choose_piece(self->queue->device, blocks, block_steps, piece);
  for (int carry = 0; carry < TD_GPU_AXES;) {
    td_vulkan_command command = {(uintptr_t)launch->function, (uint64_t)block_steps,

                                 .range_count = self->range_count,
                                 .parameter_count = self->parameter_count};
    for (int axis = 0; axis < TD_GPU_AXES; axis++) {
      self->parameters[TD_FIRST_BLOCK_PARAMETER + axis] = (uint32_t)first[axis];
      command.blocks[axis] = (uint32_t)td_min64(piece[axis], blocks[axis] - first[axis]);
      command.steps *= command.blocks[axis];
    }
    td_vulkan_note(self->queue, command, self->ranges, self->parameters);
    for (carry = 0; carry < TD_GPU_AXES && (first[carry] += piece[carry]) >= blocks[carry]; carry++)
      first[carry] = 0;
  }
}

static td_status bind_and_dispatch(binder *self) {
  const td_gpu_code *kernel = self->kernel;
  size_t first_size = TD_OFFSET_PARAMETERS + kernel->bindings.count;
  const td_vulkan_pipeline *pipeline = kernel->launches.items[0].function;
  self->range_count = pipeline->storage_buffers;
  self->parameter_count = (uint32_t)(first_size + (size_t)kernel->size_arguments);
  self->ranges = TD_NEW_ARRAY(&self->arena, td_vulkan_range, self->range_count);
  self->parameters = TD_NEW_ARRAY(&self->arena, uint32_t, self->parameter_count);
  self->parameters[TD_PROBE_TURNS_PARAMETER] = PROBE_TURNS;
  for (size_t i = first_size; i < self->parameter_count; i++)
    self->parameters[i] = (uint32_t)self->call->sizes[i - first_size];
  for (uint32_t i = 0; i < self->range_count; i++) TD_TRY(bind(self, i + 1, &self->ranges[i]));
  for (size_t i = 0; i < kernel->launches.count; i++) dispatch(self, &kernel->launches.items[i]);
  return TD_OK;
}

td_status td_vulkan_launch(void *queue, void *kernel, const td_launch *call) {
  binder self = {queue, kernel, call};
  TD_TRY(td_gpu_check_arguments(self.kernel, call, TD_GPU_MAX_SIZE));
  if (!self.kernel->launches.count) return TD_OK;
  td_status status = bind_and_dispatch(&self);
  td_arena_release(&self.arena);
  return status;
}
