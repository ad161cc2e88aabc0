#include "graph-runtime/run.h"

#include <string.h>

#include "graph-runtime/heads.h"

static const td_driver *driver_of(const td_run *self, size_t part) {
  return self->program->parts[part].device->driver;
}

td_status td_run_allocate_outputs(td_run *self) {
  const td_tensors *largest = &self->program->outputs;
  if (!self->outputs) self->outputs = TD_NEW_ARRAY(self->arena, td_tensor, largest->count);
  for (size_t i = 0; i < largest->count; i++) {
    td_tensor *output = &self->outputs[i];
    if (output->data) continue;
    *output = largest->items[i];
    TD_TRY(td_arena_alloc_data(self->arena, td_tensor_bytes(output), &output->data));
  }
  return TD_OK;
}

td_status td_run_begin(td_run *self) {
  const td_program *program = self->program;
  self->position = 0;
  TD_TRY(td_run_allocate_outputs(self));
  for (size_t i = 0; i < program->part_count; i++) {
    const td_program_part *part = &program->parts[i];
    const td_driver *driver = part->device->driver;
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
    td_return_workspace(&self->program->parts[i].device->workspaces, self->workspaces[i]);
    self->workspaces[i] = NULL;
  }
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

static void *host_address_of(const td_run *self, size_t entry) {
  return (char *)base_of(self, entry) + td_entry_offset(&self->program->storages, entry);
}

static td_status copy(const td_run *self, const td_step *step) {
  const td_storages *storages = &self->program->storages;
  size_t from = step->entries.items[0], to = step->entries.items[1],
         bytes = td_tensor_bytes(step->tensors);
  if (step->part == TD_HOST) {
    memmove(host_address_of(self, to), host_address_of(self, from), bytes);
    return TD_OK;
  }
  const td_driver *driver = driver_of(self, step->part);
  void *queue = self->workspaces[step->part]->queue;
  if (storages->of_entry[from]->memory == TD_HOST)
    return driver->write(queue, base_of(self, to), td_entry_offset(storages, to),
                         host_address_of(self, from), bytes);
  return driver->read(queue, base_of(self, from), td_entry_offset(storages, from),
                      host_address_of(self, to), bytes);
}

static td_launch prepare_launch(const td_run *self, const td_step *step, size_t memory) {
  const td_program *program = self->program;
  void **args = (void **)((char *)self->workspaces[TD_HOST]->memory + program->workspace_bytes);
  size_t *offsets = (size_t *)(args + program->most_arguments);
  for (size_t i = 0; i < step->entries.count; i++) {
    size_t entry = step->entries.items[i];
    args[i] = memory == TD_HOST ? host_address_of(self, entry) : base_of(self, entry);
    offsets[i] = memory == TD_HOST ? 0 : td_entry_offset(&program->storages, entry);
  }
  return (td_launch){
      args,    step->tensors, step->entries.count, self->pool, self->workspaces[memory]->memory,
      offsets, self->turn};
}

static td_status wait_for(const td_run *self, size_t part) {
  const td_driver *driver = driver_of(self, part);
  return driver && driver->wait ? driver->wait(self->workspaces[part]->queue) : TD_OK;
}

static td_status launch_on_cpu(const td_run *self, const td_step *step) {
  TD_TRY(td_thread_pool_reserve(self->pool, self->program->thread_scratch_bytes));
  td_launch launch = prepare_launch(self, step, TD_HOST);
  return step->kernel.launch(&step->kernel, &launch);
}

static td_status launch_on_device(const td_run *self, const td_step *step) {
  size_t memory = td_memory_of_part(self->program, step->part);
  td_launch launch = prepare_launch(self, step, memory);
  TD_TRY(driver_of(self, step->part)
             ->launch(self->workspaces[step->part]->queue, step->kernel.code, &launch));
  // Without a copy in between, nothing else would keep the CPU from reading too early.
  return memory == TD_HOST ? wait_for(self, step->part) : TD_OK;
}

td_status td_run_step(td_run *self) {
  static td_status (*const actions[])(const td_run *, const td_step *) = {
      [TD_STEP_CPU_KERNEL] = launch_on_cpu,
      [TD_STEP_DEVICE_KERNEL] = launch_on_device,
      [TD_STEP_COPY] = copy};
  const td_step *step = &self->program->steps.items[self->position++];
  TD_TRY(td_turn_take(self->turn, &self->program->parts[step->part].device->lane));
  return td_context(actions[step->kind](self, step), "node \"%s\"", step->node->name);
}

td_status td_run_wait(td_run *self) {
  const td_step *last = &self->program->steps.items[self->position - 1];
  return td_context(wait_for(self, last->part), "node \"%s\"", last->node->name);
}

td_status td_run_deliver(td_run *self) {
  const td_plan *plan = &self->program->plan;
  for (size_t i = 0; i < plan->outputs.count; i++)
    TD_TRY(td_deliver_head(plan, i, host_address_of(self, plan->outputs.items[i].entry),
                           &self->program->outputs, self->outputs));
  return TD_OK;
}

td_status td_run_whole(td_run *self) {
  td_status status = td_run_begin(self);
  while (!status && td_run_has_steps(self)) status = td_run_step(self);
  if (!status) status = td_run_deliver(self);
  td_run_end(self);
  return status;
}
