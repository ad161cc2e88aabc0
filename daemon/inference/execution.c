#include "daemon/inference/execution.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/crashes.h"
#include "graph-runtime/profile.h"

static size_t input_count(const td_execution *self) { return self->run.program->inputs.count; }

static bool is_aligned(const void *data) { return (uintptr_t)data % TD_ALIGNMENT == 0; }

// A kernel checks an index and then uses it, so a client must not be able to change it in between.
static bool could_be_indices(td_dtype type) { return !td_is_float(type) && type.bits > 8; }

static bool overlap(const td_shared_span *a, const td_shared_span *b) {
  if (!b || a == b || !b->region || a->region->object != b->region->object) return false;
  int64_t gap = a->region->offset + a->offset - b->region->offset - b->offset;
  return gap < b->size && -gap < a->size;
}

static bool can_write_in_place(const td_execution *self, const td_shared_span *span,
                               const td_tensor *output) {
  if (!span->region || !is_aligned(td_span_data(span)) || could_be_indices(output->type) ||
      (td_shape_is_static(&output->shape) && (uint64_t)span->size < td_tensor_bytes(output)))
    return false;
  // Kernels take their arguments not to overlap.
  for (size_t i = 0; i < input_count(self); i++)
    if (overlap(span, self->binding->input_spans[i])) return false;
  for (size_t i = 0; i < self->binding->outputs.count; i++)
    if (overlap(span, &self->binding->outputs.items[i].shared)) return false;
  return true;
}

static td_status prepare_input(td_arena *arena, td_tensor *input, bool is_shared) {
  const uint8_t *given = input->data;
  size_t bytes = td_tensor_bytes(input);
  bool is_bool = td_is_bool(input->type);
  if (is_aligned(given) && !is_bool && !(is_shared && could_be_indices(input->type))) return TD_OK;
  TD_TRY(td_arena_alloc_data(arena, bytes, &input->data));
  if (!is_bool) memcpy(input->data, given, bytes);
  for (size_t i = 0; is_bool && i < bytes; i++) ((uint8_t *)input->data)[i] = given[i] != 0;
  return TD_OK;
}

static td_status prepare(td_execution *self) {
  td_run *run = &self->run;
  const td_binding *binding = self->binding;
  TD_TRY(td_store_given_caches(run->arena, self->state.model, binding));
  for (size_t i = 0; i < input_count(self); i++)
    TD_TRY(prepare_input(run->arena, &binding->inputs[i], binding->input_spans[i]));

  size_t count = run->program->outputs.count;
  for (size_t i = 0; i < count; i++)
    if (td_shape_is_static(&run->outputs[i].shape))
      TD_TRY(td_context(td_check_tensor_limit(&run->outputs[i], run->limits.tensor_bytes),
                        "output \"%s\"", run->outputs[i].name));
  run->rooms = TD_NEW_ARRAY(run->arena, size_t, count);
  for (size_t i = 0; i < binding->outputs.count; i++) {
    const td_wanted_output *wanted = &binding->outputs.items[i];
    if (!can_write_in_place(self, &wanted->shared, &run->outputs[wanted->index]) ||
        td_state_of_output(self->state.model, wanted->index))
      continue;
    run->outputs[wanted->index].data = td_span_data(&wanted->shared);
    run->rooms[wanted->index] = (size_t)wanted->shared.size;
  }
  TD_TRY(td_place_state(&self->state, run));
  return td_run_allocate_outputs(run);
}

static td_status infer(td_execution *self) {
  td_blame_running(self->version->crash_record, self->run.turn);
  td_status status =
      self->is_profile ? td_profile(&self->run, &self->profile) : td_run_whole(&self->run);
  td_blame_running(NULL, NULL);
  td_thread_pool_rest(self->run.pool);
  return status;
}

static td_status deliver_output(const td_shared_span *span, const td_tensor *output) {
  size_t bytes = td_tensor_bytes(output);
  if (bytes > (uint64_t)span->size)
    return td_fail(TD_INVALID, "it takes %zu bytes, but its shared memory has %" PRId64, bytes,
                   span->size);
  if (output->data != td_span_data(span)) memcpy(td_span_data(span), output->data, bytes);
  return td_region_check_size(span->region);
}

static td_status deliver(td_execution *self) {
  const td_binding *binding = self->binding;
  if (!self->is_profile) TD_TRY(td_gather_state(&self->state, &self->run));
  for (size_t i = 0; i < input_count(self); i++)
    if (binding->input_spans[i]) TD_TRY(td_region_check_size(binding->input_spans[i]->region));
  for (size_t i = 0; i < binding->outputs.count; i++) {
    const td_wanted_output *wanted = &binding->outputs.items[i];
    if (wanted->shared.region)
      TD_TRY(td_context(deliver_output(&wanted->shared, &self->run.outputs[wanted->index]),
                        "output \"%s\"", wanted->name));
  }
  return TD_OK;
}

static td_status explain_shortage(const td_execution *self, td_status status) {
  if (!status || !self->state.model->decoder || !td_status_memory_wanted(status)) return status;
  return td_context(status, "there is no room for a sequence of %" PRId64 " positions",
                    self->binding->positions);
}

td_status td_execute(td_execution *self) {
  static td_status (*const phases[TD_PHASES])(td_execution *) = {
      [TD_PHASE_INPUT] = prepare, [TD_PHASE_INFER] = infer, [TD_PHASE_OUTPUT] = deliver};
  td_turn *turn = self->run.turn;
  TD_TRY(td_turn_go_on(turn));
  int64_t start = td_now_ns();
  self->phase_ns[TD_PHASE_QUEUE] = start - self->queued_ns;
  for (td_phase phase = TD_PHASE_INPUT; phase < TD_PHASES; phase++) {
    TD_TRY(explain_shortage(self, phases[phase](self)));
    self->phase_ns[phase] = td_now_ns() - start;
    start += self->phase_ns[phase];
  }
  if (!turn) return TD_OK;
  self->phase_ns[TD_PHASE_QUEUE] += turn->waited_ns;
  self->phase_ns[TD_PHASE_INFER] -= turn->waited_ns;
  return td_status_copy(turn->cancellation); // its last kernel may have passed the time limit
}
