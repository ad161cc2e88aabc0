// The life of an inference request, a function for each step, in order: decode, choose a version,
// join a batch or else claim a program and run, encode, reply. A step that could keep the event
// loop waiting goes to a worker. A quick one does not, since the two wake-ups would cost more than
// it.
#include "daemon/inference/inference.h"

#include <math.h>

#include "base/checked.h"
#include "base/clock.h"
#include "daemon/inference/batch.h"
#include "daemon/inference/execution.h"
#include "daemon/timer.h"

enum { MAX_INLINE_RUN_NS = 50000, MAX_INLINE_COST = 256 };

typedef struct td_inference {
  td_inference_call call;
  td_engine *engine;
  td_status status;

  td_inference_request decoded;
  td_live_sequence *sequence;
  td_version *version;
  const td_tensor *state;
  td_binding binding;
  td_batch_member member;
  td_variant *variant;
  td_execution execution;
  td_inference_result result;

  // It is at all times among some waiters, in a batch or with a worker.
  td_waiter waiter;
  td_work work;
  td_worker *worker;
  struct event *deadline;
  int64_t queued_ns;
  bool is_abandoned, has_room_for_reply;

  // A run that finds no memory is tried again when another has ended.
  td_attempt attempt;
  td_arena arena_before;
  td_status shortage;
  int64_t short_since_ns;
} inference;

static void count_run(const inference *self) {
  const td_interface *interface = &self->version->interface;
  td_count_run(&self->call.model->metrics, self->execution.phase_ns,
               interface->is_batching || self->call.is_batch ? self->binding.inputs->shape.dims[0]
                                                             : 1);
}

static void finish(void *context) {
  inference *self = context;
  if (!self->status && !self->call.is_profile && self->variant) count_run(self);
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

// Returns whether `status` was a failure, in which case the request has been answered and is gone.
static bool fails_with(inference *self, td_status status) {
  if (!status) return false;
  self->status = status;
  finish(self);
  return true;
}

static td_status client_has_gone(void) { return td_fail(TD_UNAVAILABLE, "the client has gone"); }

static bool is_abandoned(inference *self) {
  return self->is_abandoned && fails_with(self, client_has_gone());
}

static int64_t rank_of(const inference *self) {
  return self->decoded.priority ? self->decoded.priority : self->call.model->config->priority;
}

// NULL for a step on the event loop.
static td_turn *turn_of(inference *self) { return self->worker ? &self->work.turn : NULL; }

static void proceed_here(inference *self, void (*step)(void *), void (*next)(void *)) {
  self->worker = NULL;
  step(self);
  next(self);
}

static void transcode(inference *self, int64_t cost, void (*step)(void *), void (*next)(void *)) {
  if (cost <= MAX_INLINE_COST) {
    proceed_here(self, step, next);
    return;
  }
  self->work = (td_work){
      step, next, self, rank_of(self), &self->engine->codec_lane, &self->call.model->codec_usage,
      cost};
  td_worker_submit(self->worker = self->engine->codec, &self->work);
}

// Returns false if it is under way.
static bool stop_waiting(inference *self) {
  return td_stop_waiting(&self->waiter) || td_batch_leave(&self->member) ||
         (self->worker && td_worker_cancel(self->worker, &self->work));
}

void td_inference_abandon(td_inference *self) {
  self->is_abandoned = true;
  if (stop_waiting(self)) fails_with(self, client_has_gone());
  else if (self->member.batch) td_batch_abandon(&self->member);
  else td_work_cancel_turn(&self->work, client_has_gone());
}

static td_status timed_out(const inference *self) {
  return td_fail(TD_UNAVAILABLE, "the request's timeout expired after %.3g s of waiting%s%s",
                 td_seconds_since(self->call.received_ns), self->shortage ? " for memory: " : "",
                 self->shortage ? td_status_message(self->shortage) : "");
}

// Only waiting has a deadline. What has begun to run is finished, and its answer is sent.
static void on_deadline(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  inference *self = context;
  if (stop_waiting(self)) fails_with(self, timed_out(self));
  else if (!self->work.turn.has_begun) td_work_cancel_turn(&self->work, timed_out(self));
}

static double own_seconds_left(const inference *self) {
  if (!self->decoded.timeout_microseconds) return INFINITY;
  return (double)self->decoded.timeout_microseconds * 1e-6 -
         td_seconds_since(self->call.received_ns);
}

// For the wait that begins now.
static void set_deadline(inference *self, double seconds) {
  seconds = fmin(own_seconds_left(self), seconds);
  if (!self->deadline) self->deadline = evtimer_new(self->engine->base, on_deadline, self);
  if (isfinite(seconds)) td_timer_start(self->deadline, seconds);
  else event_del(self->deadline);
}

static void await_queue(inference *self) {
  set_deadline(self, self->engine->limits.request_seconds);
}

// It has a time limit of its own.
static void await_compiler(inference *self) { set_deadline(self, INFINITY); }

static void encode(void *context) {
  inference *self = context;
  if (!(self->status = td_turn_go_on(turn_of(self))))
    self->status = self->call.transport->encode(self->call.context, turn_of(self), &self->result);
}

static void answer_with(inference *self, const td_tensor *outputs) {
  if (self->deadline) event_del(self->deadline);
  if (is_abandoned(self)) return;
  self->result = (td_inference_result){self->version->name,    self->decoded.id,
                                       self->version->number,  &self->version->interface,
                                       &self->binding.outputs, outputs};
  transcode(self, self->call.transport->encoding_cost(&self->result), encode, finish);
}

// Outputs stay in memory until the client has read them, which it may be slow to do.
static td_status make_room_for_reply(inference *self, const td_tensor *outputs) {
  size_t bytes = 0;
  for (size_t i = 0; i < self->binding.outputs.count && !self->has_room_for_reply; i++) {
    const td_wanted_output *wanted = &self->binding.outputs.items[i];
    if (!wanted->shared.region) bytes += td_tensor_bytes(&outputs[wanted->index]);
  }
  self->has_room_for_reply = true;
  return self->call.transport->make_room(self->call.context, bytes);
}

static td_status bind_tensors(inference *self);
static void claim_program(inference *self);

static void try_again(void *context) {
  inference *self = context;
  td_attempt_begin(&self->attempt, &self->engine->requests);
  // Now, since the model that has just become idle may not stay so.
  td_status_free(
      td_keeper_make_room(&self->engine->keeper, td_status_memory_wanted(self->shortage)));
  if (!fails_with(self, bind_tensors(self))) claim_program(self);
}

// Fails, unless it is for want of memory that other requests will give back.
static void fail_or_try_again(inference *self, td_status failure) {
  const td_limits *limits = &self->engine->limits;
  size_t wanted = td_status_memory_wanted(failure);
  if (!self->shortage) self->short_since_ns = td_now_ns();
  double seconds = limits->request_seconds - td_seconds_since(self->short_since_ns);
  if (!wanted || self->is_abandoned || seconds <= 0 || !td_attempt_had_company(&self->attempt) ||
      (uint64_t)wanted + td_model_bytes(self->call.model) > (uint64_t)limits->memory_bytes) {
    fails_with(self, failure);
    return;
  }
  td_status_free(self->shortage);
  self->shortage = failure;
  self->status = TD_OK;
  td_variant_unclaim(self->variant);
  self->variant = NULL;
  td_arena_rewind(self->call.arena, &self->arena_before);
  set_deadline(self, seconds);
  td_attempt_again(&self->attempt, &self->waiter, try_again, self);
}

static void after_running(void *context) {
  inference *self = context;
  const td_execution *execution = &self->execution;
  if (self->status) {
    fail_or_try_again(self, self->status);
    return;
  }
  if (self->call.is_profile) {
    finish(self);
    return;
  }
  self->variant->run_ns = execution->phase_ns[TD_PHASE_INPUT] +
                          execution->phase_ns[TD_PHASE_INFER] +
                          execution->phase_ns[TD_PHASE_OUTPUT];
  if (self->sequence &&
      fails_with(self, td_sequences_advance(&self->call.model->sequences, self->sequence,
                                            self->version, execution->run.outputs)))
    return;
  answer_with(self, execution->run.outputs);
}

static void run(void *context) {
  inference *self = context;
  self->execution.run.turn = turn_of(self);
  self->status = td_execute(&self->execution);
}

static void enqueue(inference *self) {
  const td_program *program = self->variant->program;
  if (fails_with(self, own_seconds_left(self) <= 0
                           ? timed_out(self)
                           : make_room_for_reply(self, program->outputs.items)))
    return;
  self->execution =
      (td_execution){{program, self->engine->pool, self->call.arena, self->binding.inputs},
                     self->version,
                     &self->binding,
                     self->engine->limits.tensor_bytes,
                     self->call.is_profile,
                     self->queued_ns};
  // While the executor has no work, nobody else is using the pool.
  if (self->variant->run_ns && self->variant->run_ns <= MAX_INLINE_RUN_NS &&
      !self->call.is_profile && !td_worker_pending(self->engine->executor)) {
    proceed_here(self, run, after_running);
    return;
  }
  await_queue(self);
  // It begins on its accelerator's lane if it has one, so that a busy CPU does not keep it waiting.
  td_lane *lane = &program->parts[program->part_count - 1].device->lane;
  self->work =
      (td_work){run, after_running, self, rank_of(self), lane, &self->call.model->run_usage};
  self->worker = self->engine->executor;
  td_engine_execute(self->engine, &self->work);
}

static void choose_version(void *context);

static void after_swap(void *context) {
  inference *self = context;
  td_model *model = self->call.model;
  if (model->serving == self->version && model->error) {
    fails_with(self, td_fail(TD_UNAVAILABLE, "model \"%s\" cannot take a new shape for now: %s",
                             model->config->name, td_status_message(model->error)));
    return;
  }
  td_version_release(self->version);
  self->version = NULL;
  choose_version(self);
}

// A version is compiled from its files, so once they are replaced only its successor can take a new
// shape. The request moves on to that, unless its sequence holds it back.
static void after_compiling(void *context) {
  inference *self = context;
  td_model *model = self->call.model;
  if (self->variant->program) {
    enqueue(self);
    return;
  }
  bool can_move = !(self->sequence && self->sequence->state && !self->decoded.starts_sequence),
       is_replaced = model->serving != self->version,
       is_changing = !is_replaced && td_model_is_changing(model);
  if (!can_move || !(is_replaced || is_changing || model->error)) {
    fail_or_try_again(self, td_status_copy(self->variant->failure));
    return;
  }
  td_variant_unclaim(self->variant);
  self->variant = NULL;
  if (!is_changing) {
    after_swap(self);
    return;
  }
  if (model->load) await_compiler(self);
  else await_queue(self);
  td_wait(&model->waiters, &self->waiter, after_swap, self);
}

// A profile with no request of its own is taken on the shapes that were used last.
static td_status bind_sample(inference *self) {
  td_arena *arena = self->call.arena;
  const td_variant *latest = self->version->variants;
  if (!latest)
    return td_fail(TD_INVALID,
                   "the model has not met any shapes yet, so send it inputs to profile");
  self->binding = (td_binding){.input_spans = TD_NEW_ARRAY(arena, const td_shared_span *,
                                                           self->version->interface.inputs.count)};
  return td_variant_sample_inputs(arena, latest, &self->binding.inputs);
}

static td_status bind_tensors(inference *self) {
  self->arena_before = *self->call.arena;
  if (self->decoded.uses_latest_shapes) return bind_sample(self);
  return td_bind_request(self->call.arena, &self->version->interface, &self->decoded, self->state,
                         self->engine->limits.tensor_bytes, &self->binding);
}

static void claim_program(inference *self) {
  td_attempt_begin(&self->attempt, &self->engine->requests);
  self->variant = td_version_claim(self->version, self->binding.inputs);
  if (self->variant->program) {
    enqueue(self);
    return;
  }
  await_compiler(self);
  td_wait(&self->variant->waiters, &self->waiter, after_compiling, self);
}

static void after_batch(void *context, td_status failure) {
  inference *self = context;
  const td_tensor *outputs = self->member.outputs;
  if (fails_with(self, failure) || is_abandoned(self)) return;
  if (!outputs) claim_program(self);
  else if (!fails_with(self, make_room_for_reply(self, outputs))) answer_with(self, outputs);
}

static bool joins_batch(inference *self) {
  // One that has an attempt has been here before, and others may be waiting for it to end.
  if (!self->call.model->config->batch.size || self->call.is_batch || self->call.is_profile ||
      self->attempt.rivals)
    return false;
  int64_t timeout_ns = td_min64(self->decoded.timeout_microseconds, INT64_MAX / 2000) * 1000;
  self->member =
      (td_batch_member){self->call.arena, &self->binding,
                        rank_of(self),    timeout_ns ? self->call.received_ns + timeout_ns : 0,
                        after_batch,      self};
  set_deadline(self, INFINITY); // the batch will wait in the queue for it
  return td_batch_join(self->call.model, self->version, &self->member);
}

static void use_version(inference *self, td_version *version, const td_tensor *state) {
  if (fails_with(self, td_check_version(version, self->call.version))) return;
  self->version = td_version_retain(version);
  self->state = state;
  if (!fails_with(self, bind_tensors(self)) && !joins_batch(self)) claim_program(self);
}

static td_status start_sequence(inference *self, td_live_sequence **out) {
  if (self->decoded.starts_sequence)
    return td_sequences_add(&self->call.model->sequences, self->decoded.sequence_id, out);
  return td_fail(TD_INVALID,
                 "the sequence %s has ended, has expired or never began: its first request needs "
                 "\"sequence_start\"",
                 self->decoded.sequence_id);
}

static void choose_version(void *context) {
  inference *self = context;
  td_model *model = self->call.model;
  if (fails_with(self, td_model_check_ready(model))) return;
  const char *id = self->call.is_profile || self->sequence ? NULL : self->decoded.sequence_id;
  td_live_sequence *sequence = id ? td_sequences_find(&model->sequences, id) : NULL;
  if (sequence && sequence->is_busy) {
    if (!self->deadline) await_queue(self);
    td_wait(&sequence->waiters, &self->waiter, choose_version, self);
    return;
  }
  if (id && !sequence && model->serving->interface.state.count &&
      fails_with(self, start_sequence(self, &sequence)))
    return;
  if (sequence) (self->sequence = sequence)->is_busy = true;
  if (sequence && !self->decoded.starts_sequence)
    use_version(self, sequence->version, sequence->state);
  else use_version(self, model->serving, NULL);
}

static void after_decoding(void *context) {
  inference *self = context;
  self->queued_ns = td_now_ns();
  if (!self->status) self->status = td_hold_regions(self->call.regions, &self->decoded);
  // A profile starts from the initial state, and leaves no sequence behind.
  if (self->call.is_profile) self->decoded.sequence_id = "profile";
  if (self->status) finish(self);
  else if (!is_abandoned(self)) choose_version(self);
}

static void decode(void *context) {
  inference *self = context;
  if (!(self->status = td_turn_go_on(turn_of(self))))
    self->status = self->call.transport->decode(self->call.context, turn_of(self), &self->decoded);
}

td_inference *td_inference_create(const td_inference_call *call) {
  inference *self = TD_NEW(call->arena, inference);
  *self = (inference){*call, call->model->engine};
  return self;
}

void td_inference_start(td_inference *self) {
  td_model *model = self->call.model;
  td_status status = td_model_check_ready(model);
  if (!self->call.is_batch) {
    if (!status) status = td_model_check_room(model);
    td_model_begin_request(model);
  }
  if (fails_with(self, status)) return;
  transcode(self, self->call.decoding_cost, decode, after_decoding);
}
