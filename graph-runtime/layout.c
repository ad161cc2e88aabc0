#include "graph-runtime/layout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/memory.h"

static td_heap *heap_of(const td_run *run, size_t entry) {
  return &run->layout->heaps[td_slot_of(run, entry)->memory];
}

static td_place place_in(const td_heap *heap, uint64_t address) {
  const td_heap_block *block = td_heap_block_at(heap, address);
  return (td_place){block->workspace->memory, (size_t)(address - block->start)};
}

td_place td_layout_place(const td_run *run, size_t entry) {
  const td_slot *slot = td_slot_of(run, entry);
  return slot->outside ? (td_place){slot->outside} : place_in(heap_of(run, entry), slot->address);
}

// The slot keeps its place, for the steps of this stretch that have yet to run.
static void release(const td_run *run, size_t entry) {
  td_slot *slot = td_slot_of(run, entry);
  if (slot->is_held) td_heap_drop(heap_of(run, entry), slot->address);
  slot->is_held = slot->is_alive = false;
}

static void release_dying(const td_run *run, const td_step *step) {
  for (size_t i = 0; i < step->dying.count; i++) release(run, step->dying.items[i]);
}

static td_slot shared(const td_run *run, size_t entry) {
  td_slot slot = *td_slot_of(run, entry);
  if (slot.is_held) td_heap_hold(heap_of(run, entry), slot.address);
  return slot;
}

static td_status check_limit(const td_run *run, const char *what, int64_t bytes, bool is_foreseen) {
  int64_t limit = run->limits.tensor_bytes ? run->limits.tensor_bytes : TD_MAX_TENSOR_BYTES;
  if (is_foreseen) limit = td_max64(limit, run->limits.foreseen_bytes);
  if (bytes <= limit && bytes <= TD_MAX_TENSOR_BYTES) return TD_OK;
  return td_fail(TD_EXHAUSTED, "%s takes %" PRId64 " bytes, more than limits.max_tensor, %" PRId64,
                 what, bytes, limit);
}

static td_status measure(const td_run *run, size_t id, td_slot *out) {
  const td_plan_entry *entry = &run->program->plan.entries.items[id];
  td_tensor tensor = {NULL, entry->type, entry->shape};
  bool is_foreseen = true;
  for (int i = 0; entry->extents && i < entry->shape.rank; i++) {
    if (entry->shape.dims[i] != TD_FREE_DIM) continue;
    TD_TRY(td_value_of_formula(run->layout->values, entry->extents[i], &tensor.shape.dims[i]));
    is_foreseen &= !run->program->epochs.of_formula[entry->extents[i]];
  }
  TD_TRY(td_check_size(tensor.type, &tensor.shape));
  *out = (td_slot){td_tensor_bytes(&tensor), .is_alive = true, .memory = out->memory,
                   .shape = tensor.shape};
  return entry->extents ? check_limit(run, "its result", (int64_t)out->bytes, is_foreseen) : TD_OK;
}

static td_status find_room(td_run *run, size_t entry, size_t capacity, td_slot *slot) {
  const td_storage *storage = run->program->storages.of_entry[entry];
  if (storage->role == TD_IN_OUTPUT) {
    TD_TRY(td_run_provide_output(run, storage->port, slot->bytes));
    slot->outside = run->outputs[storage->port].data;
  } else if (slot->bytes) {
    slot->address = td_heap_take(heap_of(run, entry), capacity, slot->bytes);
    slot->is_held = true;
  }
  return TD_OK;
}

static td_status check_bytes(size_t given, size_t result) {
  if (given == result) return TD_OK;
  return td_fail(TD_MALFORMED, "it would make %zu bytes out of %zu", result, given);
}

// A list that must move gets twice the room, so that it grows in linear time.
static td_status place_longer_list(td_run *run, const td_step *step, td_slot *slot) {
  const size_t *entries = step->entries.items;
  const td_slot *list = td_slot_of(run, entries[0]);
  TD_TRY(check_bytes(list->bytes + td_slot_of(run, entries[1])->bytes, slot->bytes));
  if (!list->is_held || run->program->storages.of_entry[entries[2]]->role == TD_IN_OUTPUT ||
      !td_heap_extend(heap_of(run, entries[0]), list->address, list->bytes, slot->bytes))
    return find_room(run, entries[2], 2 * slot->bytes, slot);
  slot->address = list->address;
  slot->is_held = true;
  return TD_OK;
}

static td_status place_result(td_run *run, const td_step *step, size_t entry) {
  td_slot *slot = td_slot_of(run, entry);
  if (slot->is_settled) return TD_OK;
  release(run, entry);
  TD_TRY(measure(run, entry, slot));
  if (step->kind == TD_STEP_APPEND) return place_longer_list(run, step, slot);
  if (step->kind == TD_STEP_VIEW || step->kind == TD_STEP_COPY)
    TD_TRY(check_bytes(td_slot_of(run, step->entries.items[0])->bytes, slot->bytes));
  if (step->kind != TD_STEP_VIEW) return find_room(run, entry, slot->bytes, slot);
  td_shape shape = slot->shape;
  *slot = shared(run, step->entries.items[0]);
  slot->shape = shape;
  return TD_OK;
}

static td_status measure_scratch(const td_run *run, size_t formula, size_t *out) {
  int64_t bytes;
  TD_TRY(td_value_of_formula(run->layout->values, formula, &bytes));
  *out = (size_t)td_max64(bytes, 0);
  return check_limit(run, "its scratch memory", bytes, !run->program->epochs.of_formula[formula]);
}

bool td_layout_skips(const td_run *run, const td_step *step) {
  return !step->settled && step->node->output_count == 1 &&
         !td_slot_of(run, step->node->first_output)->bytes;
}

// Scratch of a fixed size is at the start of the heap.
static td_status place_scratch(const td_run *run, const td_step *step) {
  size_t bytes = 0;
  uint64_t *address = &run->layout->scratch[step - run->program->steps.items];
  *address = 0;
  if (!td_layout_skips(run, step))
    TD_TRY(measure_scratch(run, step->node->scratch_formula, &bytes));
  if (!bytes) return TD_OK;
  td_heap *heap = &run->layout->heaps[td_memory_of_part(run->program, step->part)];
  td_heap_drop(heap, *address = td_heap_take(heap, bytes, bytes));
  return TD_OK;
}

static td_status check_alive(const td_run *run, const size_t *entries, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!td_slot_of(run, entries[i])->is_alive)
      return td_fail(TD_MALFORMED, "it reads a tensor that has no value");
  return TD_OK;
}

// Terms that are computed as they are needed take no memory, but they do take time.
static td_status check_terms(const td_run *run, const td_plan_node *node) {
  int64_t bytes;
  if (!node->terms_formula) return TD_OK;
  TD_TRY(td_value_of_formula(run->layout->values, node->terms_formula, &bytes));
  return check_limit(run, "what it reduces", bytes, false);
}

static td_status lay_out_step(td_run *run, const td_step *step) {
  const td_plan_node *node = step->node;
  TD_TRY(check_alive(run, step->entries.items, node->inputs.count));
  for (size_t i = 0; i < node->output_count; i++)
    TD_TRY(place_result(run, step, node->first_output + i));
  TD_TRY(check_terms(run, node));
  TD_TRY(place_scratch(run, step));
  release_dying(run, step);
  return TD_OK;
}

static td_status lay_out_stretch(td_run *run) {
  const td_program *program = run->program;
  size_t at = run->position;
  for (; at < program->steps.count && !td_ends_stretch(&program->steps.items[at]); at++) {
    if (program->steps.items[at].settled) continue;
    td_status status = lay_out_step(run, &program->steps.items[at]);
    if (status) return td_context(status, "node \"%s\"", program->steps.items[at].node->name);
  }
  for (size_t i = 0; at == program->steps.count && i < program->plan.outputs.count; i++)
    TD_TRY(td_context(check_alive(run, &program->plan.outputs.items[i].entry, 1), "head %zu", i));
  for (size_t i = 0; i < program->part_count; i++) TD_TRY(td_heap_cover(&run->layout->heaps[i]));
  return TD_OK;
}

static td_status note_if_uncovered(td_run *run, td_status status) {
  run->is_uncovered = status && td_status_code(status) == TD_UNSUPPORTED;
  return status;
}

static int64_t read_scalar(const td_run *run, size_t entry) {
  td_place place = td_layout_place(run, entry);
  return td_load_scalar(run->program->plan.entries.items[entry].type,
                        (char *)place.base + place.offset, 0)
      .integer;
}

static td_status bind(td_run *run, const td_step *step) {
  const td_plan_node *node = step->node;
  int64_t symbol = 0;
  if (node->inputs.count)
    symbol = node->binds_extent ? td_slot_of(run, node->inputs.items[0])->shape.dims[node->axis]
                                : read_scalar(run, node->inputs.items[0]);
  release_dying(run, step);
  return note_if_uncovered(run, td_begin_epoch(&run->program->epochs, step->epoch, run->inputs,
                                               symbol, run->layout->values));
}

// All at once, since a loop may swap its values.
static td_status assign(td_run *run, const td_step *step) {
  td_layout *self = run->layout;
  size_t count = step->entries.count / 2;
  for (size_t i = 0; i < count; i++) self->in_transit[i] = shared(run, step->entries.items[i]);
  for (size_t i = 0; i < count; i++) {
    size_t target = step->entries.items[count + i];
    if (!td_shape_matches(&step->tensors[count + i].shape, &self->in_transit[i].shape))
      return td_fail(TD_MALFORMED, "node \"%s\": a value does not fit its variable",
                     step->node->name);
    release(run, target);
    *td_slot_of(run, target) = self->in_transit[i];
  }
  release_dying(run, step);
  return TD_OK;
}

static td_status jump(td_run *run, const td_step *step) {
  bool stays = step->entries.count && read_scalar(run, step->entries.items[0]);
  size_t from = run->position - 1;
  if (!stays) run->position = step->target;
  for (size_t i = from; i < run->position; i++) release_dying(run, &run->program->steps.items[i]);
  int64_t limit = run->limits.iterations ? run->limits.iterations : TD_DEFAULT_MAX_ITERATIONS;
  if (run->position > from || ++run->layout->iterations <= limit) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "node \"%s\": the loop has not ended within limits.max_iterations, %" PRId64,
                 step->node->name, limit);
}

td_status td_layout_advance(td_run *run, const td_step *step) {
  size_t read = step->kind == TD_STEP_ASSIGN ? step->entries.count / 2 : step->entries.count;
  TD_TRY(td_context(check_alive(run, step->entries.items, read), "node \"%s\"", step->node->name));
  TD_TRY((step->kind == TD_STEP_BIND   ? bind
          : step->kind == TD_STEP_JUMP ? jump
                                       : assign)(run, step));
  return lay_out_stretch(run);
}

static td_layout *create(const td_program *program) {
  td_layout *self = td_alloc(sizeof *self);
  td_arena *arena = &self->arena;
  size_t most = program->most_arguments;
  self->values = TD_NEW_ARRAY(arena, int64_t, program->plan.formulas.count);
  const td_settlement *settled = &program->settlement;
  self->slots = td_arena_copy(arena, settled->slots.items, settled->slots.count * sizeof(td_slot));
  self->in_transit = TD_NEW_ARRAY(arena, td_slot, most);
  self->scratch = TD_NEW_ARRAY(arena, uint64_t, program->steps.count);
  self->launch =
      (td_launch){TD_NEW_ARRAY(arena, void *, most), TD_NEW_ARRAY(arena, td_tensor, most),
                  .offsets = TD_NEW_ARRAY(arena, size_t, most),
                  .sizes = TD_NEW_ARRAY(arena, int64_t, program->most_sizes)};
  for (size_t i = 0; i < program->part_count; i++) {
    self->heaps[i] = (td_heap){arena, &program->parts[i].device->workspaces};
    // Empty tensors are here too, and a kernel may read one at a clamped index.
    td_heap_take(&self->heaps[i],
                 i == TD_HOST ? settled->bytes : program->parts[i].scratch_bytes + TD_ALIGNMENT, 0);
  }
  return self;
}

static void place_inputs(const td_run *run) {
  for (size_t i = 0; i < run->program->inputs.count; i++) {
    td_slot *slot = &run->layout->slots[run->program->settlement.slot_of_input[i]];
    if (!td_shape_is_static(&slot->shape)) slot->shape = run->inputs[i].shape;
    slot->bytes =
        td_tensor_bytes(&(td_tensor){NULL, run->program->inputs.items[i].type, slot->shape});
    slot->outside = slot->bytes ? run->inputs[i].data : NULL;
    slot->is_alive = true;
  }
}

td_status td_layout_begin(td_run *run) {
  const td_program *program = run->program;
  td_layout *self = run->layout = create(program);
  if (td_program_is_general(program))
    TD_TRY(note_if_uncovered(run, td_program_check_extents(program, run->inputs)));
  TD_TRY(note_if_uncovered(run, td_begin_epoch(&program->epochs, 0, run->inputs, 0, self->values)));
  place_inputs(run);
  TD_TRY(lay_out_stretch(run));
  for (size_t i = 0; i < program->part_count; i++)
    run->workspaces[i] = self->heaps[i].blocks.items[0].workspace;
  return TD_OK;
}

void td_layout_end(td_run *run) {
  for (size_t i = 0; i < run->program->part_count; i++) td_heap_release(&run->layout->heaps[i]);
  td_arena_release(&run->layout->arena);
  free(run->layout);
  run->layout = NULL;
}

td_status td_layout_describe(const td_run *run, const td_step *step, td_launch *launch,
                             size_t *thread_bytes) {
  const td_layout *self = run->layout;
  td_tensor *tensors = (td_tensor *)self->launch.tensors;
  int64_t *sizes = (int64_t *)self->launch.sizes;
  for (size_t i = 0; i < step->entries.count; i++)
    tensors[i] =
        (td_tensor){NULL, step->tensors[i].type, td_slot_of(run, step->entries.items[i])->shape};
  for (size_t i = 0; i < step->node->sizes.count; i++)
    TD_TRY(td_value_of_formula(self->values, step->node->sizes.items[i], &sizes[i]));
  size_t memory = td_memory_of_part(run->program, step->part);
  td_place scratch =
      place_in(&self->heaps[memory], self->scratch[step - run->program->steps.items]);
  *launch = self->launch;
  launch->size_count = step->node->sizes.count;
  launch->scratch = memory == TD_HOST ? (char *)scratch.base + scratch.offset : scratch.base;
  launch->scratch_offset = memory == TD_HOST ? 0 : scratch.offset;
  TD_TRY(measure_scratch(run, step->node->scratch_formula, &launch->scratch_bytes));
  if (!launch->scratch_bytes) launch->scratch_bytes = run->program->parts[memory].scratch_bytes;
  return measure_scratch(run, step->node->thread_scratch_formula, thread_bytes);
}
