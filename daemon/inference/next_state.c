#include "daemon/inference/next_state.h"

#include <string.h>

#include "base/budget.h"

static bool is_kept_input(const td_next_state *self, size_t index) {
  const td_tensor *input = &self->binding->inputs[self->model->state.items[index].input];
  return self->kept && input->data == self->kept[index].tensor.data;
}

// Whether the next request gets this one's input again, and not an output.
static bool repeats_input(const td_next_state *self, const td_state_link *link) {
  return link->output == TD_NO_OUTPUT || (link->role == TD_CROSS_CACHE && self->binding->has_past);
}

static size_t foreseen_bytes(const td_next_state *self, const td_run *run) {
  size_t bytes = 0;
  for (size_t i = 0; i < self->model->state.count; i++) {
    size_t output = self->model->state.items[i].output;
    if (output != TD_NO_OUTPUT && td_shape_is_static(&run->outputs[output].shape))
      bytes += td_tensor_bytes(&run->outputs[output]);
  }
  return bytes;
}

static td_status place_link(const td_next_state *self, td_run *run, size_t index,
                            size_t whole_bytes) {
  const td_state_link *link = &self->model->state.items[index];
  if (repeats_input(self, link) || !td_shape_is_static(&run->outputs[link->output].shape))
    return TD_OK;
  td_tensor *output = &run->outputs[link->output];
  size_t bytes = run->rooms[link->output] = td_tensor_bytes(output);
  bool grows = run->program->appended_inputs[link->output] == link->input,
       stays = grows && is_kept_input(self, index);
  self->next[index].tensor = (td_tensor){NULL, output->type, output->shape};
  td_kept_tensor *home = stays ? &self->kept[index] : &self->next[index];
  TD_TRY(grows ? td_kept_grow(home, bytes, whole_bytes) : td_kept_allocate(home));
  output->data = home->tensor.data;
  if (stays) self->binding->inputs[link->input].data = output->data;
  return TD_OK;
}

td_status td_place_state(const td_next_state *self, td_run *run) {
  if (!self->next) return TD_OK;
  size_t whole_bytes = foreseen_bytes(self, run);
  for (size_t i = 0; i < self->model->state.count; i++)
    TD_TRY(place_link(self, run, i, whole_bytes));
  if (self->kept || self->model->decoder) return TD_OK;
  // A new sequence leaves room for a step, so that those which are open can go on.
  TD_TRY(td_budget_charge(whole_bytes, whole_bytes));
  td_budget_refund(whole_bytes);
  return TD_OK;
}

static td_status check_feeds(const td_interface *model, const td_state_link *link,
                             td_tensor output) {
  const td_port *port = &model->inputs.items[link->input];
  output.shape = td_model_shape(output.shape, port->moved_axis);
  td_status status = td_check_against_port(port, &output);
  return status ? td_context(status, "output \"%s\" cannot feed input \"%s\"", output.name,
                             port->tensor.name)
                : TD_OK;
}

static td_status gather_link(const td_next_state *self, const td_run *run, size_t index) {
  const td_state_link *link = &self->model->state.items[index];
  td_kept_tensor *next = &self->next[index];
  bool repeats = repeats_input(self, link);
  const td_tensor *value = repeats ? &run->inputs[link->input] : &run->outputs[link->output];
  if (!repeats) TD_TRY(check_feeds(self->model, link, *value));
  bool is_placed = value->data == next->tensor.data ||
                   (self->kept && value->data == self->kept[index].tensor.data);
  next->tensor = (td_tensor){link->initial.name, value->type, value->shape, next->tensor.data};
  if (is_placed) return TD_OK;
  TD_TRY(td_kept_allocate(next));
  memcpy(next->tensor.data, value->data, td_tensor_bytes(value));
  return TD_OK;
}

// A copy, since the reply may still be on its way when the sequence's next request runs.
static td_status hand_out(const td_next_state *self, td_run *run, size_t output) {
  const td_state_link *link = td_state_of_output(self->model, output);
  if (!link) return TD_OK;
  td_tensor *tensor = &run->outputs[output];
  int moved_axis = self->model->outputs.items[output].moved_axis;
  if (repeats_input(self, link)) {
    tensor->shape = run->inputs[link->input].shape;
    tensor->data = run->inputs[link->input].data;
  } else if (!self->next && !moved_axis) {
    return TD_OK;
  }
  return td_to_model_layout(run->arena, moved_axis, tensor);
}

td_status td_gather_state(const td_next_state *self, td_run *run) {
  for (size_t i = 0; self->next && i < self->model->state.count; i++)
    TD_TRY(gather_link(self, run, i));
  for (size_t i = 0; i < self->binding->outputs.count; i++)
    TD_TRY(hand_out(self, run, self->binding->outputs.items[i].index));
  return TD_OK;
}

void td_drop_state(td_next_state *self) {
  for (size_t i = 0; self->next && i < self->model->state.count; i++) {
    td_kept_release(&self->next[i]);
    if (self->kept) td_kept_trim(&self->kept[i]);
  }
  self->next = NULL;
}
