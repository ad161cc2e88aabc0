#include "daemon/inference/waiting.h"

#include <math.h>

#include "base/clock.h"
#include "daemon/models/making.h"
#include "daemon/timer.h"

static void count_run(const td_inference *self) {
  const td_interface *interface = &self->version->interface;
  td_count_run(&self->call.model->metrics, self->execution.phase_ns,
               interface->is_batching || self->call.is_batch ? self->binding.inputs->shape.dims[0]
                                                             : 1);
}

void td_inference_finish(void *context) {
  td_inference *self = context;
  if (!self->status && !self->call.is_profile && self->variant) count_run(self);
  td_next_state *state = &self->execution.state;
  if (self->status) td_drop_state(state);
  else if (state->next) td_sequence_advance(self->sequence, self->version, state->next);
  if (self->deadline) event_free(self->deadline);
  td_status_free(self->shortage);
  td_release_regions(&self->decoded);
  td_variant_unclaim(self->variant);
  td_version_release(self->version);
  if (self->status) cJSON_Delete(self->execution.profile);

  // The reply frees `self`, and has to go before the sequence's next request may run.
  td_model *model = self->call.model;
  td_live_sequence *sequence = self->sequence;
  td_attempt attempt = self->attempt;
  bool has_ended = model->is_withdrawn || (self->decoded.ends_sequence && !self->status),
       is_batch = self->call.is_batch;
  self->call.transport->reply(self->call.context, self->status,
                              self->status ? NULL : self->execution.profile);
  td_attempt_end(&attempt);
  if (sequence) td_sequences_leave(&model->sequences, sequence, has_ended);
  if (!is_batch) td_model_end_request(model);
}

bool td_inference_fails(td_inference *self, td_status status) {
  if (!status) return false;
  self->status = status;
  td_inference_finish(self);
  return true;
}

static td_status client_has_gone(void) { return td_fail(TD_UNAVAILABLE, "the client has gone"); }

bool td_inference_fails_if_abandoned(td_inference *self) {
  return self->is_abandoned && td_inference_fails(self, client_has_gone());
}

// Returns false if it is under way.
static bool stop_waiting(td_inference *self) {
  return td_stop_waiting(&self->waiter) || td_batch_leave(&self->member) ||
         (self->worker && td_worker_cancel(self->worker, &self->work));
}

void td_inference_abandon(td_inference *self) {
  self->is_abandoned = true;
  if (stop_waiting(self)) td_inference_fails(self, client_has_gone());
  else if (self->member.batch) td_batch_abandon(&self->member);
  else td_work_cancel_turn(&self->work, client_has_gone());
}

static td_status timed_out(const td_inference *self) {
  return td_fail(TD_UNAVAILABLE, "the request's timeout expired after %.3g s of waiting%s%s",
                 td_seconds_since(self->call.received_ns), self->shortage ? " for memory: " : "",
                 self->shortage ? td_status_message(self->shortage) : "");
}

// Only waiting has a deadline. What has begun to run is finished, and its answer is sent.
static void on_deadline(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_inference *self = context;
  if (stop_waiting(self)) td_inference_fails(self, timed_out(self));
  else if (!self->work.turn.has_begun) td_work_cancel_turn(&self->work, timed_out(self));
}

static double own_seconds_left(const td_inference *self) {
  if (!self->decoded.timeout_microseconds) return INFINITY;
  return (double)self->decoded.timeout_microseconds * 1e-6 -
         td_seconds_since(self->call.received_ns);
}

bool td_inference_fails_if_late(td_inference *self) {
  return own_seconds_left(self) <= 0 && td_inference_fails(self, timed_out(self));
}

void td_inference_limit_wait(td_inference *self, double seconds) {
  seconds = fmin(own_seconds_left(self), seconds);
  if (!self->deadline) self->deadline = evtimer_new(self->engine->base, on_deadline, self);
  if (isfinite(seconds)) td_timer_start(self->deadline, seconds);
  else event_del(self->deadline);
}

void td_inference_await_memory(td_inference *self, td_status failure, void (*retry)(void *)) {
  const td_limits *limits = &self->engine->limits;
  size_t wanted = td_status_memory_wanted(failure);
  if (!self->shortage) self->short_since_ns = td_now_ns();
  double seconds = limits->request_seconds - td_seconds_since(self->short_since_ns);
  // Even alone it gets a second try, since it may have borrowed a far larger workspace than it
  // used.
  bool is_final = self->shortage && !td_attempt_had_company(&self->attempt);
  if (!wanted || self->is_abandoned || seconds <= 0 || is_final ||
      (uint64_t)wanted + td_model_bytes(self->call.model) > (uint64_t)limits->memory_bytes) {
    td_inference_fails(self, failure);
    return;
  }
  td_status_free(self->shortage);
  self->shortage = failure;
  self->status = TD_OK;
  td_variant_unclaim(self->variant);
  self->variant = NULL;
  td_arena_rewind(self->call.arena, &self->unbound);
  td_inference_limit_wait(self, seconds);
  td_attempt_again(&self->attempt, &self->waiter, retry, self);
}

void td_inference_resume_attempt(td_inference *self) {
  td_attempt_begin(&self->attempt, &self->engine->requests);
  // Now, since the model that has just become idle may not stay so.
  td_status_free(
      td_keeper_make_room(&self->engine->keeper, td_status_memory_wanted(self->shortage)));
}
