#include "daemon/inference/batch.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/memory.h"
#include "daemon/inference/inference.h"
#include "daemon/timer.h"

// A copy of this many bytes takes about as long as printing one element.
enum { COPIED_PER_COST = 1024 };

typedef struct td_batch {
  struct td_batch *next; // among the model's, the oldest first
  td_model *model;
  td_version *version;
  td_batch_member *members; // never none
  int64_t rows;
  struct event *timer;
  bool is_due;
  td_arena arena;
  td_inference *inference; // once it has set out
} batch;

static int64_t rows_of(const td_batch_member *member) {
  return member->binding->inputs->shape.dims[0];
}

// Where the data decides a size, nothing says which part of a batch's output would be whose.
static bool has_row_for_row(const td_batch_member *member, const td_shape *output) {
  return td_shape_is_static(output) && output->rank && output->dims[0] == rows_of(member);
}

bool td_batch_admits(const td_model *model, const td_version *version,
                     const td_batch_member *member) {
  const td_interface *interface = &version->interface;
  const td_binding *binding = member->binding;
  if (!interface->can_join) return false;
  for (size_t i = 0; i < interface->inputs.count; i++)
    if (!binding->inputs[i].shape.rank || binding->inputs[i].shape.dims[0] != rows_of(member) ||
        binding->input_spans[i])
      return false;
  for (size_t i = 0; i < binding->outputs.count; i++)
    if (binding->outputs.items[i].shared.region) return false;
  for (size_t i = 0; i < interface->outputs.count; i++)
    if (!has_row_for_row(member, &member->foreseen[i].shape)) return false;
  return rows_of(member) > 0 && rows_of(member) < model->config->batch.size;
}

static bool suits(const batch *self, const td_version *version, const td_batch_member *member) {
  if (self->version != version || self->members->rank != member->rank) return false;
  for (size_t i = 0; i < version->interface.inputs.count; i++) {
    td_shape shape = member->binding->inputs[i].shape;
    shape.dims[0] = rows_of(self->members);
    if (!td_shape_equal(&shape, &self->members->binding->inputs[i].shape)) return false;
  }
  return true;
}

static td_status gather_input(batch *self, size_t index, td_tensor *out) {
  *out = self->members->binding->inputs[index];
  out->shape.dims[0] = self->rows;
  TD_TRY(td_check_size(out->type, &out->shape));
  TD_TRY(td_arena_alloc_data(&self->arena, td_tensor_bytes(out), &out->data));
  char *end = out->data;
  for (const td_batch_member *at = self->members; at; at = at->next) {
    const td_tensor *part = &at->binding->inputs[index];
    end = mempcpy(end, part->data, td_tensor_bytes(part));
  }
  return TD_OK;
}

static int64_t earliest_timeout_microseconds(const batch *self) {
  int64_t earliest_ns = INT64_MAX;
  for (const td_batch_member *at = self->members; at; at = at->next)
    if (at->deadline_ns) earliest_ns = td_min64(earliest_ns, at->deadline_ns);
  return earliest_ns == INT64_MAX ? 0 : td_max64((earliest_ns - td_now_ns()) / 1000, 1);
}

static td_status gather(void *context, td_turn *turn, td_inference_request *out) {
  batch *self = context;
  *out = (td_inference_request){.priority = self->members->rank,
                                .timeout_microseconds = earliest_timeout_microseconds(self)};
  for (size_t i = 0; i < self->version->interface.inputs.count; i++) {
    TD_TRY(td_turn_go_on(turn));
    TD_PUSH(&self->arena, &out->inputs, (td_given_input){0});
    TD_TRY(gather_input(self, i, &out->inputs.items[i].tensor));
  }
  return TD_OK;
}

static td_status deal_output(const batch *self, size_t index, const td_tensor *whole) {
  const char *next = whole->data;
  for (const td_batch_member *at = self->members; at; at = at->next) {
    td_tensor *part = &at->outputs[index];
    *part = (td_tensor){self->version->interface.outputs.items[index].tensor.name, whole->type,
                        at->foreseen[index].shape};
    td_shape joined = part->shape;
    joined.dims[0] = self->rows;
    if (!td_shape_equal(&whole->shape, &joined))
      return td_fail(TD_INVALID, "output \"%s\" is not its members' rows, joined", whole->name);
    TD_TRY(td_arena_alloc_data(at->arena, td_tensor_bytes(part), &part->data));
    memcpy(part->data, next, td_tensor_bytes(part));
    next += td_tensor_bytes(part);
  }
  return TD_OK;
}

static td_status deal(void *context, td_turn *turn, const td_inference_result *result) {
  const batch *self = context;
  size_t count = result->interface->outputs.count;
  for (td_batch_member *at = self->members; at; at = at->next)
    at->outputs = TD_NEW_ARRAY(at->arena, td_tensor, count);
  for (size_t i = 0; i < count; i++) {
    TD_TRY(td_turn_go_on(turn));
    TD_TRY(deal_output(self, i, &result->outputs[i]));
  }
  return TD_OK;
}

static int64_t cost_of_copying(const td_tensor *tensors, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += td_tensor_bytes(&tensors[i]);
  return (int64_t)(bytes / COPIED_PER_COST);
}

static int64_t cost_of_dealing(const td_inference_result *result) {
  return cost_of_copying(result->outputs, result->interface->outputs.count);
}

// Each member makes room for its own reply.
static td_status needs_no_room(void *context, size_t bytes) {
  (void)context, (void)bytes;
  return TD_OK;
}

static void dissolve(batch *self) {
  batch **link = &self->model->batches;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  event_free(self->timer);
  td_arena_release(&self->arena);
  free(self);
}

static void set_out_next(td_model *model);

static void finish(void *context, td_status failure, cJSON *profile) {
  (void)profile;
  batch *self = context;
  td_model *model = self->model;
  td_batch_member *members = self->members;
  // Alone it would fail the same way, unless its version was swapped out or dealing failed.
  bool is_final = !members->next && model->serving == self->version && !members->outputs;
  dissolve(self);
  set_out_next(model);
  for (td_batch_member *at = members, *next; at; at = next) {
    next = at->next;
    at->batch = NULL;
    if (failure) at->outputs = NULL;
    at->done(at->context, is_final ? td_status_copy(failure) : TD_OK);
  }
  td_status_free(failure);
}

static void set_out(batch *self) {
  static const td_transport transport = {gather, needs_no_room, cost_of_dealing, deal, finish};
  const td_batch_member *first = self->members;
  int64_t cost = cost_of_copying(first->binding->inputs, self->version->interface.inputs.count) *
                 self->rows / rows_of(first);
  event_del(self->timer);
  self->inference = td_inference_create(
      &(td_inference_call){&transport, self, &self->arena, self->model,
                           td_arena_printf(&self->arena, "%" PRId64, self->version->number),
                           .received_ns = td_now_ns(), .decoding_cost = cost, .is_batch = true});
  td_inference_start(self->inference);
}

// While an older one like it is under way, a batch would only wait in the queue, so it stays open
// instead.
static bool is_ready(const batch *self) {
  if (self->inference || !self->is_due) return false;
  for (const batch *at = self->model->batches; at != self; at = at->next)
    if (at->inference && suits(at, self->version, self->members)) return false;
  return true;
}

static void set_out_next(td_model *model) {
  batch *found = model->batches;
  while (found && !is_ready(found)) found = found->next;
  if (found) set_out(found);
}

static void on_due(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  batch *self = context;
  self->is_due = true;
  if (is_ready(self)) set_out(self);
}

static batch *find_or_open(td_model *model, td_version *version, const td_batch_member *member) {
  const td_batch_config *config = &model->config->batch;
  batch **link = &model->batches;
  for (batch *at; (at = *link); link = &at->next)
    if (!at->inference && suits(at, version, member) && at->rows + rows_of(member) <= config->size)
      return at;
  batch *self = *link = td_alloc(sizeof *self);
  *self = (batch){NULL, model, version, .timer = evtimer_new(model->engine->base, on_due, self)};
  td_timer_start(self->timer, fmin(config->wait_seconds, model->engine->limits.request_seconds));
  return self;
}

void td_batch_join(td_model *model, td_version *version, td_batch_member *member) {
  batch *self = member->batch = find_or_open(model, version, member);
  td_batch_member **link = &self->members;
  while (*link) link = &(*link)->next;
  *link = member;
  if ((self->rows += rows_of(member)) == model->config->batch.size) set_out(self);
}

bool td_batch_leave(td_batch_member *member) {
  batch *self = member->batch;
  if (!self || self->inference) return false;
  td_batch_member **link = &self->members;
  while (*link != member) link = &(*link)->next;
  *link = member->next;
  member->batch = NULL;
  self->rows -= rows_of(member);
  if (!self->members) dissolve(self);
  return true;
}

void td_batch_abandon(td_batch_member *member) {
  member->is_abandoned = true;
  for (const td_batch_member *at = member->batch->members; at; at = at->next)
    if (!at->is_abandoned) return;
  td_inference_abandon(member->batch->inference);
}
