#include "graph-runtime/program.h"

#include <stdlib.h>

#include "base/memory.h"
#include "graph-runtime/heads.h"

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

size_t td_memory_of_part(const td_program *self, size_t part) {
  return td_device_has_memory(self->parts[part].device) ? part : TD_HOST;
}

static td_status find_part(td_program *self, const char *name, const td_target *target,
                           const td_device_settings *settings, size_t *out) {
  for (*out = TD_HOST + 1; *out < self->part_count; ++*out)
    if (td_streq(self->parts[*out].device->driver->name, name)) return TD_OK;
  if (*out == TD_MAX_PARTS)
    return td_fail(TD_UNSUPPORTED, "a plan can use at most %d devices", TD_MAX_PARTS);
  td_program_part *part = &self->parts[*out];
  TD_TRY(td_device_acquire(self->devices, name, target, settings, &part->device));
  self->part_count++;
  const td_driver *driver = part->device->driver;
  if (driver->open_module) return driver->open_module(part->device->handle, target, &part->module);
  part->module = part->device->handle;
  return TD_OK;
}

static td_status add_weight(td_program *self, size_t entry, td_bytes weight) {
  TD_TRY(td_storages_bind(&self->storages, entry, TD_IN_WEIGHT, self->weights.count));
  const td_storage *storage = self->storages.of_entry[entry];
  if (!td_shape_is_static(&self->plan.entries.items[entry].shape))
    return td_fail(TD_MALFORMED, "a weight must have a fixed shape");
  if (weight.size != storage->bytes)
    return td_fail(TD_MALFORMED, "the weight has %zu bytes, but its shape needs %zu", weight.size,
                   storage->bytes);
  void *memory = (void *)weight.data;
  if (storage->memory != TD_HOST) {
    td_program_part *part = &self->parts[storage->memory];
    td_device_weight *held;
    TD_TRY(td_device_hold_weight(part->device, weight, &held));
    TD_PUSH(&self->arena, &part->weights, held);
    memory = held->memory;
  }
  TD_PUSH(&self->arena, &self->weights, memory);
  return TD_OK;
}

static td_status add_argument(td_program *self, const td_plan_node *node) {
  td_bytes weight;
  if (self->resolver.find_weight(self->resolver.context, node->name, &weight))
    return add_weight(self, node->first_output, weight);
  TD_PUSH(&self->arena, &self->inputs,
          td_entry_tensor(&self->plan, node->first_output, node->name));
  return td_storages_bind(&self->storages, node->first_output, TD_IN_INPUT, self->inputs.count - 1);
}

static td_status place_copy(const td_program *self, td_step *copy) {
  const size_t *ends = copy->entries.items;
  if (copy->node->inputs.count != 1 || copy->entries.count != 2 ||
      (!td_plan_has_formulas(&self->plan) &&
       td_entry_bytes(&self->plan, ends[0]) != td_entry_bytes(&self->plan, ends[1])))
    return td_fail(TD_MALFORMED, "a copy must have one input, and one output of the same size");
  size_t from = self->storages.of_entry[ends[0]]->memory,
         to = self->storages.of_entry[ends[1]]->memory;
  if (from != TD_HOST && to != TD_HOST)
    return td_fail(TD_UNSUPPORTED, "a copy must start or end in the host's memory");
  copy->kind = TD_STEP_COPY;
  copy->part = from == TD_HOST ? to : from;
  return TD_OK;
}

static td_status check_memories(const td_program *self, const td_step *step) {
  for (size_t i = 0; i < step->entries.count; i++)
    if (self->storages.of_entry[step->entries.items[i]]->memory !=
        td_memory_of_part(self, step->part))
      return td_fail(TD_MALFORMED, "argument %zu is in the memory of another device", i);
  return TD_OK;
}

static td_status load_kernel(const td_program *self, td_step *step) {
  const td_resolver *resolver = &self->resolver;
  step->kind = step->part == TD_HOST ? TD_STEP_CPU_KERNEL : TD_STEP_DEVICE_KERNEL;
  if (step->part == TD_HOST)
    return resolver->find_kernel(resolver->context, step->node, &step->kernel);
  td_bytes code;
  const td_program_part *part = &self->parts[step->part];
  TD_TRY(resolver->find_device_code(resolver->context, step->node->function, &code));
  return part->device->driver->load(part->module, code, &step->kernel.code);
}

static td_status prepare_step(const td_program *self, td_step *step) {
  if (td_node_is(step->node, TD_COPY)) return place_copy(self, step);
  TD_TRY(check_memories(self, step));
  TD_TRY(td_read_built_in_step(&self->plan, step));
  if (step->kind == TD_STEP_CPU_KERNEL) return load_kernel(self, step);
  return step->kind == TD_STEP_VIEW || step->part == TD_HOST
             ? TD_OK
             : td_fail(TD_MALFORMED, "%s must be on the CPU", step->node->function);
}

static td_status add_step(td_program *self, const td_plan_node *node, size_t part) {
  if (td_node_is(node, td_plan_has_formulas(&self->plan) ? TD_VARIABLE : TD_NOP)) return TD_OK;
  td_step step = {.node = node, .part = part};
  for (size_t i = 0; i < node->inputs.count; i++)
    TD_PUSH(&self->arena, &step.entries, node->inputs.items[i]);
  for (size_t i = 0; i < node->output_count; i++) {
    if (self->storages.of_entry[node->first_output + i]->role != TD_IN_WORKSPACE)
      return td_fail(TD_MALFORMED, "it would write to an input or a weight");
    TD_PUSH(&self->arena, &step.entries, node->first_output + i);
  }
  td_tensor *tensors = TD_NEW_ARRAY(&self->arena, td_tensor, step.entries.count);
  for (size_t i = 0; i < step.entries.count; i++) {
    tensors[i] = td_entry_tensor(&self->plan, step.entries.items[i], NULL);
    if (node->flattens && !td_plan_has_formulas(&self->plan))
      tensors[i].shape = TD_SHAPE(td_shape_elements(&tensors[i].shape));
  }
  step.tensors = tensors;
  TD_TRY(prepare_step(self, &step));
  TD_PUSH(&self->arena, &self->steps, step);

  size_t *scratch_bytes = &self->parts[TD_HOST].scratch_bytes;
  *scratch_bytes = larger(*scratch_bytes, larger(node->scratch_bytes, step.kernel.scratch_bytes));
  self->thread_scratch_bytes = larger(self->thread_scratch_bytes, node->thread_scratch_bytes);
  self->most_arguments = larger(self->most_arguments, step.entries.count);
  self->most_sizes = larger(self->most_sizes, node->sizes.count);
  return TD_OK;
}

// With formulas, a view is an entry of its own, and a variable has no memory to write.
static void offer_output(td_program *self, size_t port) {
  const td_plan *plan = &self->plan;
  size_t entry = plan->outputs.items[port].entry;
  while (td_plan_has_formulas(plan) && td_node_is(td_producer_of(plan, entry), TD_NOP))
    entry = td_producer_of(plan, entry)->inputs.items[0];
  const td_plan_node *producer = td_producer_of(plan, entry);
  if (!td_node_is(producer, TD_VARIABLE)) td_storages_offer_output(&self->storages, entry, port);
  const td_storage *own = self->storages.of_entry[entry],
                   *list = td_node_is(producer, TD_APPEND)
                               ? self->storages.of_entry[producer->inputs.items[0]]
                               : NULL;
  self->appended_inputs[port] =
      list && list->role == TD_IN_INPUT && own->port == port ? list->port : SIZE_MAX;
}

static td_status add_heads(td_program *self) {
  const td_plan *plan = &self->plan;
  for (size_t i = 0; i < plan->outputs.count; i++)
    if (self->storages.of_entry[plan->outputs.items[i].entry]->memory != TD_HOST)
      return td_fail(TD_MALFORMED, "head %zu: it must be in the host's memory", i);
  TD_TRY(td_list_results(&self->arena, plan, &self->outputs, &self->declared_outputs));
  self->appended_inputs = TD_NEW_ARRAY(&self->arena, size_t, self->outputs.count);
  for (size_t i = 0; i < self->outputs.count; i++) offer_output(self, i);
  return TD_OK;
}

static td_status link_part(const td_program *self, td_program_part *part) {
  const td_driver *driver = part->device->driver;
  if (!driver || !driver->link) return TD_OK;
  td_bytes binary = {0};
  td_status_free(
      self->resolver.find_device_code(self->resolver.context, TD_MODULE_SECTION, &binary));
  return td_context(driver->link(part->module, binary, &part->scratch_bytes), "%s", driver->name);
}

static td_status reserve_workspace(td_program *self, size_t index) {
  td_program_part *part = &self->parts[index];
  size_t bytes = part->scratch_bytes;
  if (td_plan_has_formulas(&self->plan)) bytes += TD_ALIGNMENT;
  else TD_TRY(td_storages_lay_out(&self->storages, index, TD_ALIGNMENT, &bytes));
  if (index == TD_HOST) {
    self->workspace_bytes = bytes;
    bytes += self->most_arguments * (sizeof(void *) + sizeof(size_t));
  }
  part->workspace.bytes = bytes;
  return td_reserve_workspace(&part->device->workspaces, &part->workspace);
}

static td_status set_up(td_program *self, const td_target *target,
                        const td_device_settings *settings) {
  const td_plan_node *nodes = self->plan.nodes.items;
  size_t count = self->plan.nodes.count, *parts = TD_NEW_ARRAY(&self->arena, size_t, count),
         *memories = TD_NEW_ARRAY(&self->arena, size_t, count);
  for (size_t i = 0; i < count; i++) {
    if (nodes[i].device) TD_TRY(find_part(self, nodes[i].device, target, settings, &parts[i]));
    memories[i] = td_memory_of_part(self, parts[i]);
  }
  td_storages_size(&self->arena, &self->plan, memories, &self->storages);
  for (size_t i = 0; i < count; i++)
    if (!nodes[i].function)
      TD_TRY(td_context(add_argument(self, &nodes[i]), "\"%s\"", nodes[i].name));
  for (size_t i = 0; i < count; i++)
    if (nodes[i].function)
      TD_TRY(td_context(add_step(self, &nodes[i], parts[i]), "node \"%s\"", nodes[i].name));
  TD_TRY(add_heads(self));
  TD_TRY(td_sort_into_epochs(&self->arena, &self->plan, &self->inputs, &self->epochs));
  if (td_plan_has_formulas(&self->plan)) td_connect_steps(&self->arena, &self->plan, &self->steps);
  for (size_t i = 0; i < self->part_count; i++) TD_TRY(link_part(self, &self->parts[i]));
  if (td_plan_has_formulas(&self->plan)) td_settle(self);
  for (size_t i = 0; i < self->part_count; i++) TD_TRY(reserve_workspace(self, i));
  return TD_OK;
}

td_status td_program_create(td_arena *arena, const td_plan *plan, const td_resolver *resolver,
                            const td_target *target, const td_program_options *options,
                            td_program **out) {
  td_program *self = td_alloc(sizeof *self);
  *self = (td_program){*arena, *plan, .resolver = *resolver, .devices = options->devices};
  *arena = (td_arena){0};
  if (!self->devices) td_device_set_init(self->devices = TD_NEW(&self->arena, td_device_set));
  self->parts[self->part_count++].device = &self->devices->cpu;
  td_status status = set_up(self, target, &options->settings);
  if (status) td_program_free(self);
  else *out = self;
  return status;
}

static void release_part(td_program *self, size_t index) {
  td_program_part *part = &self->parts[index];
  const td_driver *driver = part->device->driver;
  for (size_t i = 0; driver && driver->unload && i < self->steps.count; i++) {
    const td_step *step = &self->steps.items[i];
    if (step->kind == TD_STEP_DEVICE_KERNEL && step->part == index)
      driver->unload(part->module, step->kernel.code);
  }
  if (driver && driver->close_module && part->module) driver->close_module(part->module);
  for (size_t i = 0; i < part->weights.count; i++)
    td_device_release_weight(part->device, part->weights.items[i]);
  td_cancel_reservation(&part->device->workspaces, &part->workspace);
  if (driver) td_device_release(self->devices, part->device);
}

void td_program_free(td_program *self) {
  if (!self) return;
  for (size_t i = 0; i < self->part_count; i++) release_part(self, i);
  if (self->resolver.release) self->resolver.release(self->resolver.context);
  td_arena_release(&self->arena);
  free(self);
}

void td_program_add_placement(const td_program *self, cJSON *object) {
  cJSON *counts = cJSON_AddObjectToObject(object, "kernels"),
        *fallbacks = cJSON_AddArrayToObject(object, "fallbacks");
  for (size_t i = 0; i < self->steps.count; i++) {
    if (self->steps.items[i].kind > TD_STEP_DEVICE_KERNEL) continue;
    const td_plan_node *node = self->steps.items[i].node;
    const char *device = node->device ? node->device : TD_CPU;
    cJSON *count = cJSON_GetObjectItemCaseSensitive(counts, device);
    if (!count) count = cJSON_AddNumberToObject(counts, device, 0);
    cJSON_SetNumberHelper(count, cJSON_GetNumberValue(count) + 1);
    if (!node->reason) continue;
    cJSON *fallback = td_json_append_object(fallbacks);
    td_json_add_string(fallback, "node", node->name);
    td_json_add_string(fallback, "reason", node->reason);
  }
}
