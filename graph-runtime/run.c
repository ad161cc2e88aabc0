#include "graph-runtime/run.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "graph-runtime/heads.h"
#include "graph-runtime/layout.h"

static const td_driver *driver_of(const td_run *self, size_t part) {
  return self->program->parts[part].device->driver;
}

static size_t room_of(const td_run *self, size_t index) {
  if (!self->outputs[index].data) return 0;
  const td_plan *plan = &self->program->plan;
  return self->rooms ? self->rooms[index] : td_entry_bytes(plan, plan->outputs.items[index].entry);
}

td_status td_run_provide_output(td_run *self, size_t index, size_t bytes) {
  td_tensor *output = &self->outputs[index];
  if (output->data && room_of(self, index) >= bytes) return TD_OK;
  if (!self->rooms && self->layout) {
    size_t count = self->program->outputs.count, *rooms = TD_NEW_ARRAY(self->arena, size_t, count);
    for (size_t i = 0; i < count; i++) rooms[i] = room_of(self, i);
    self->rooms = rooms;
  }
  *output = self->program->outputs.items[index];
  TD_TRY(td_arena_alloc_data(self->arena, bytes, &output->data));
  if (self->rooms) self->rooms[index] = bytes;
  return TD_OK;
}

td_status td_run_allocate_outputs(td_run *self) {
  const td_tensors *outputs = &self->program->outputs;
  if (!self->outputs) self->outputs = TD_NEW_ARRAY(self->arena, td_tensor, outputs->count);
  for (size_t i = 0; i < outputs->count; i++)
    if (td_shape_is_static(&outputs->items[i].shape))
      TD_TRY(td_run_provide_output(self, i, td_tensor_bytes(&outputs->items[i])));
  return TD_OK;
}

td_status td_run_begin(td_run *self) {
  const td_program *program = self->program;
  self->position = 0;
  TD_TRY(td_run_allocate_outputs(self));
  if (td_plan_has_formulas(&program->plan)) TD_TRY(td_layout_begin(self));
  for (size_t i = 0; i < program->part_count; i++) {
    const td_program_part *part = &program->parts[i];
    const td_driver *driver = part->device->driver;
    if (!self->layout)
      TD_TRY(td_borrow_workspace(&part->device->workspaces, part->workspace.bytes,
                                 &self->workspaces[i]));
    if (driver && driver->begin_run) driver->begin_run(self->workspaces[i]->queue, part->module);
  }
  return TD_OK;
}

void td_run_end(td_run *self) {
  for (size_t i = 0; i < self->program->part_count && self->workspaces[i]; i++) {
    const td_driver *driver = driver_of(self, i);
    if (driver && driver->end_run) driver->end_run(self->workspaces[i]->queue);
    if (!self->layout)
      td_return_workspace(&self->program->parts[i].device->workspaces, self->workspaces[i]);
    self->workspaces[i] = NULL;
  }
  if (self->layout) td_layout_end(self);
}

// What the entry's offset counts from: an address on the host, or a driver's allocation.
static void *base_of(const td_run *self, size_t entry) {
  const td_storage *storage = self->program->storages.of_entry[entry];
  switch (storage->role) {
  case TD_IN_WEIGHT: return self->program->weights.items[storage->port];
  case TD_IN_INPUT: return self->inputs[storage->port].data;
  case TD_IN_OUTPUT: return self->outputs[storage->port].data;
  default: return self->workspaces[storage->memory]->memory;
  }
}

static td_place place_of(const td_run *self, size_t entry) {
  if (self->layout) return td_layout_place(self, entry);
  return (td_place){base_of(self, entry), td_entry_offset(&self->program->storages, entry)};
}

static char *host_address_of(const td_run *self, size_t entry) {
  td_place place = place_of(self, entry);
  return (char *)place.base + place.offset;
}

static size_t bytes_of(const td_run *self, size_t entry) {
  return self->layout ? td_slot_of(self, entry)->bytes
                      : td_entry_bytes(&self->program->plan, entry);
}

static td_status copy(td_run *self, const td_step *step) {
  size_t from = step->entries.items[0], to = step->entries.items[1], bytes = bytes_of(self, to);
  if (step->part == TD_HOST) {
    memmove(host_address_of(self, to), host_address_of(self, from), bytes);
    return TD_OK;
  }
  const td_driver *driver = driver_of(self, step->part);
  void *queue = self->workspaces[step->part]->queue;
  bool uploads = self->program->storages.of_entry[from]->memory == TD_HOST;
  td_place there = place_of(self, uploads ? to : from);
  return uploads
             ? driver->write(queue, there.base, there.offset, host_address_of(self, from), bytes)
             : driver->read(queue, there.base, there.offset, host_address_of(self, to), bytes);
}

static td_status append(td_run *self, const td_step *step) {
  const size_t *entries = step->entries.items;
  char *list = host_address_of(self, entries[0]), *longer = host_address_of(self, entries[2]);
  size_t kept = bytes_of(self, entries[0]);
  if (longer != list) memcpy(longer, list, kept);
  memcpy(longer + kept, host_address_of(self, entries[1]), bytes_of(self, entries[1]));
  return TD_OK;
}

static td_status draw_seed(td_run *self, const td_step *step) {
  static atomic_uint seeded_runs;
  if (!self->seed) self->seed = td_hash_mix((uint64_t)td_now_ns(), ++seeded_runs);
  uint64_t seed = td_hash_mix(td_hash_mix(self->seed++, 1), 2);
  memcpy(host_address_of(self, step->entries.items[0]), &seed, sizeof seed);
  return TD_OK;
}

static td_launch fixed_launch(const td_run *self, const td_step *step, size_t memory) {
  const td_program *program = self->program;
  void **args = (void **)((char *)self->workspaces[TD_HOST]->memory + program->workspace_bytes);
  return (td_launch){args, step->tensors, .scratch = self->workspaces[memory]->memory,
                     .offsets = (size_t *)(args + program->most_arguments),
                     .scratch_bytes = program->parts[memory].scratch_bytes};
}

static td_status prepare_launch(const td_run *self, const td_step *step, size_t memory,
                                td_launch *out) {
  size_t thread_bytes = 0, fixed_bytes = self->program->thread_scratch_bytes;
  if (self->layout) TD_TRY(td_layout_describe(self, step, out, &thread_bytes));
  else *out = fixed_launch(self, step, memory);
  out->count = step->entries.count;
  out->pool = self->pool;
  out->turn = self->turn;
  size_t *offsets = (size_t *)out->offsets;
  for (size_t i = 0; i < out->count; i++) {
    td_place place = place_of(self, step->entries.items[i]);
    out->args[i] = memory == TD_HOST ? (char *)place.base + place.offset : place.base;
    offsets[i] = memory == TD_HOST ? 0 : place.offset;
  }
  if (step->kind != TD_STEP_CPU_KERNEL) return TD_OK;
  return td_thread_pool_reserve(self->pool,
                                thread_bytes > fixed_bytes ? thread_bytes : fixed_bytes);
}

static td_status wait_for(const td_run *self, size_t part) {
  const td_driver *driver = driver_of(self, part);
  return driver && driver->wait ? driver->wait(self->workspaces[part]->queue) : TD_OK;
}

static td_status launch_on_cpu(td_run *self, const td_step *step) {
  td_launch launch;
  TD_TRY(prepare_launch(self, step, TD_HOST, &launch));
  return step->kernel.launch(&step->kernel, &launch);
}

static td_status launch_settled(td_run *self, const td_step *step) {
  const td_program *program = self->program;
  char *heap = self->workspaces[TD_HOST]->memory;
  td_launch launch = self->layout->launch;
  launch.tensors = step->tensors;
  launch.count = step->entries.count;
  launch.pool = self->pool;
  launch.turn = self->turn;
  launch.scratch = heap;
  launch.scratch_bytes = program->parts[TD_HOST].scratch_bytes;
  for (size_t i = 0; i < launch.count; i++)
    launch.args[i] =
        step->settled[i].weight ? step->settled[i].weight : heap + step->settled[i].address;
  TD_TRY(td_thread_pool_reserve(self->pool, program->thread_scratch_bytes));
  return step->kernel.launch(&step->kernel, &launch);
}

// While a kernel runs, what the next step reads is on its way from memory.
static void prefetch_next(const td_run *self) {
  if (!td_run_has_steps(self)) return;
  const td_step *next = &self->program->steps.items[self->position];
  __builtin_prefetch(next->settled ? (const void *)next->settled : next->node);
  __builtin_prefetch(next->settled ? next->kernel.code : (const void *)next->entries.items);
}

static td_status launch_on_device(td_run *self, const td_step *step) {
  size_t memory = td_memory_of_part(self->program, step->part);
  td_launch launch;
  TD_TRY(prepare_launch(self, step, memory, &launch));
  TD_TRY(driver_of(self, step->part)
             ->launch(self->workspaces[step->part]->queue, step->kernel.code, &launch));
  // Without a copy in between, nothing else would keep the CPU from reading too early.
  return memory == TD_HOST ? wait_for(self, step->part) : TD_OK;
}

td_status td_run_step(td_run *self) {
  static td_status (*const actions[])(td_run *, const td_step *) = {
      [TD_STEP_CPU_KERNEL] = launch_on_cpu,
      [TD_STEP_DEVICE_KERNEL] = launch_on_device,
      [TD_STEP_COPY] = copy,
      [TD_STEP_APPEND] = append,
      [TD_STEP_SEED] = draw_seed};
  const td_step *step = self->last = &self->program->steps.items[self->position++];
  if (step->kind == TD_STEP_VIEW || (self->layout && td_layout_skips(self, step))) return TD_OK;
  TD_TRY(td_turn_take(self->turn, &self->program->parts[step->part].device->lane));
  if (td_ends_stretch(step)) return td_layout_advance(self, step);
  if (step->kind == TD_STEP_REQUIRE)
    return *host_address_of(self, step->entries.items[0])
               ? TD_OK
               : td_fail(TD_INVALID, "%s", step->node->name);
  prefetch_next(self);
  td_status status = (step->settled ? launch_settled : actions[step->kind])(self, step);
  return status ? td_context(status, "node \"%s\"", step->node->name) : TD_OK;
}

td_status td_run_wait(td_run *self) {
  return td_context(wait_for(self, self->last->part), "node \"%s\"", self->last->node->name);
}

td_status td_run_deliver(td_run *self) {
  const td_plan *plan = &self->program->plan;
  for (size_t i = 0; i < plan->outputs.count; i++) {
    size_t entry = plan->outputs.items[i].entry;
    td_tensor head = td_entry_tensor(plan, entry, NULL);
    head.data = host_address_of(self, entry);
    if (self->layout) head.shape = td_slot_of(self, entry)->shape;
    if (i < self->program->outputs.count)
      TD_TRY(td_run_provide_output(self, i, td_tensor_bytes(&head)));
    TD_TRY(td_deliver_head(plan, i, &head, &self->program->outputs, self->outputs));
  }
  return TD_OK;
}

td_status td_run_whole(td_run *self) {
  td_status status = td_run_begin(self);
  while (!status && td_run_has_steps(self)) status = td_run_step(self);
  if (!status) status = td_run_deliver(self);
  td_run_end(self);
  return status;
}
