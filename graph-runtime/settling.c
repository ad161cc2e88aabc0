#include "graph-runtime/settling.h"

#include "base/memory.h"
#include "graph-runtime/heap.h"
#include "graph-runtime/program.h"

// A larger one takes far longer to compute than to place, and its room may serve others.
enum { MOST_SETTLED_BYTES = 64 << 10 };

typedef struct {
  td_program *program;
  td_heap heap;
  uint64_t *addresses; // for each entry: 0, unless it is settled or a view of one that is
  bool *is_settled;
} settler;

static bool can_settle(const td_program *program, size_t entry) {
  const td_storage *storage = program->storages.of_entry[entry];
  size_t bytes = td_entry_bytes(&program->plan, entry);
  return storage->role == TD_IN_WORKSPACE && storage->memory == TD_HOST && bytes &&
         bytes <= MOST_SETTLED_BYTES;
}

static void place_results(settler *self, const td_step *step) {
  const td_plan *plan = &self->program->plan;
  for (size_t i = 0; i < step->node->output_count; i++) {
    size_t entry = step->node->first_output + i, source = step->entries.items[0],
           bytes = td_entry_bytes(plan, entry);
    if (step->kind == TD_STEP_CPU_KERNEL && can_settle(self->program, entry)) {
      self->addresses[entry] = td_heap_take(&self->heap, bytes, bytes);
      self->is_settled[entry] = true;
    } else if (step->kind == TD_STEP_VIEW && self->addresses[source]) {
      td_heap_hold(&self->heap, self->addresses[entry] = self->addresses[source]);
      self->is_settled[entry] = self->is_settled[source] && bytes == td_entry_bytes(plan, source);
    }
  }
  for (size_t i = 0; i < step->dying.count; i++)
    if (self->addresses[step->dying.items[i]])
      td_heap_drop(&self->heap, self->addresses[step->dying.items[i]]);
}

static void *weight_of(const td_program *program, size_t entry) {
  const td_storage *storage = program->storages.of_entry[entry];
  return storage->role == TD_IN_WEIGHT && storage->bytes ? program->weights.items[storage->port]
                                                         : NULL;
}

static bool has_nothing_open(const settler *self, const td_step *step) {
  const td_plan_node *node = step->node;
  for (size_t i = 0; i < step->entries.count; i++) {
    size_t entry = step->entries.items[i];
    if (!self->is_settled[entry] && !weight_of(self->program, entry)) return false;
  }
  return (step->kind == TD_STEP_CPU_KERNEL || step->kind == TD_STEP_VIEW) && node->output_count &&
         !node->sizes.count && !node->scratch_formula && !node->thread_scratch_formula &&
         !node->terms_formula;
}

static void settle_step(const settler *self, td_step *step) {
  td_settled_argument *arguments =
      TD_NEW_ARRAY(&self->program->arena, td_settled_argument, step->entries.count);
  for (size_t i = 0; i < step->entries.count; i++) {
    size_t entry = step->entries.items[i];
    arguments[i] =
        (td_settled_argument){weight_of(self->program, entry), (size_t)self->addresses[entry]};
  }
  step->settled = arguments;
}

// Slot 0 is never used, so that 0 can mean none.
static void add_slot(const settler *self, size_t entry) {
  td_program *program = self->program;
  td_settlement *out = &program->settlement;
  if (out->slot_of_entry[entry]) return;
  const td_storage *storage = program->storages.of_entry[entry];
  out->slot_of_entry[entry] = (uint32_t)out->slots.count;
  TD_PUSH(&program->arena, &out->slots,
          (td_slot){td_entry_bytes(&program->plan, entry), weight_of(program, entry),
                    self->is_settled[entry] ? self->addresses[entry] : 0,
                    .is_alive = self->is_settled[entry] || storage->role == TD_IN_WEIGHT,
                    .is_settled = self->is_settled[entry], .memory = (uint8_t)storage->memory,
                    .shape = program->plan.entries.items[entry].shape});
}

static void add_port_slots(const settler *self) {
  td_program *program = self->program;
  td_settlement *out = &program->settlement;
  for (size_t i = 0; i < program->plan.entries.count; i++) {
    const td_storage *storage = program->storages.of_entry[i];
    if (!storage || storage->role != TD_IN_INPUT) continue;
    add_slot(self, i);
    out->slot_of_input[storage->port] = out->slot_of_entry[i];
  }
  for (size_t i = 0; i < program->plan.outputs.count; i++)
    add_slot(self, program->plan.outputs.items[i].entry);
}

static bool is_straight(const td_program *program) {
  for (size_t i = 0; i < program->steps.count; i++)
    if (program->steps.items[i].kind > TD_STEP_BIND) return false;
  return true;
}

void td_settle(td_program *program) {
  td_arena scratch = {0}, *arena = &program->arena;
  size_t entry_count = program->plan.entries.count;
  settler self = {program,
                  {&scratch},
                  TD_NEW_ARRAY(&scratch, uint64_t, entry_count),
                  TD_NEW_ARRAY(&scratch, bool, entry_count)};
  td_settlement *out = &program->settlement;
  out->slot_of_entry = TD_NEW_ARRAY(arena, uint32_t, entry_count);
  out->slot_of_input = TD_NEW_ARRAY(arena, size_t, program->inputs.count);
  TD_PUSH(arena, &out->slots, (td_slot){0});
  td_heap_take(&self.heap, program->parts[TD_HOST].scratch_bytes + TD_ALIGNMENT, 0);
  bool may_settle = is_straight(program);
  for (size_t i = 0; i < program->steps.count; i++) {
    td_step *step = &program->steps.items[i];
    if (may_settle) place_results(&self, step);
    if (has_nothing_open(&self, step)) {
      settle_step(&self, step);
      continue;
    }
    for (size_t j = 0; j < step->entries.count; j++) add_slot(&self, step->entries.items[j]);
  }
  add_port_slots(&self);
  out->bytes = (size_t)self.heap.top;
  td_arena_release(&scratch);
}
