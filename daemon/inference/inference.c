// The life of an inference request, a function for each step, in order: decode, choose a version,
// claim a program, run alone or in a batch, encode, reply. A step that could keep the event loop
// waiting goes to a worker. A quick one does not: the two wake-ups would cost more.
#include "daemon/inference/inference.h"

#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "base/clock.h"
#include "daemon/inference/waiting.h"
#include "daemon/interface/decoding.h"
#include "daemon/models/choice.h"
#include "daemon/models/making.h"
#include "daemon/models/specialiser.h"

enum { MAX_INLINE_RUN_NS = 50000, MAX_INLINE_COST = 256 };

static int64_t rank_of(const td_inference *self) {
  return self->decoded.priority ? self->decoded.priority : self->call.model->config->priority;
}

// NULL for a step on the event loop.
static td_turn *turn_of(td_inference *self) { return self->worker ? &self->work.turn : NULL; }

static void proceed_here(td_inference *self, void (*step)(void *), void (*next)(void *)) {
  self->worker = NULL;
  step(self);
  next(self);
}

static void transcode(td_inference *self, int64_t cost, void (*step)(void *),
                      void (*next)(void *)) {
  if (cost <= MAX_INLINE_COST) {
    proceed_here(self, step, next);
    return;
  }
  self->work = (td_work){
      step, next, self, rank_of(self), &self->engine->codec_lane, &self->call.model->codec_usage,
      cost};
  td_worker_submit(self->worker = self->engine->codec, &self->work);
}

static void await_queue(td_inference *self) {
  td_inference_limit_wait(self, self->engine->limits.request_seconds);
}

// It has a time limit of its own.
static void await_compiler(td_inference *self) { td_inference_limit_wait(self, INFINITY); }

static void encode(void *context) {
  td_inference *self = context;
  if (!(self->status = td_turn_go_on(turn_of(self))))
    self->status = self->call.transport->encode(self->call.context, turn_of(self), &self->result);
}

static void answer_with(td_inference *self, const td_tensor *outputs) {
  if (self->deadline) event_del(self->deadline);
  if (td_inference_fails_if_abandoned(self)) return;
  self->result = (td_inference_result){self->version->name,    self->decoded.id,
                                       self->version->number,  &self->version->interface,
                                       &self->binding.outputs, outputs};
  transcode(self, self->call.transport->encoding_cost(&self->result), encode, td_inference_finish);
}

// Outputs stay in memory until the client has read them, which it may be slow to do. Those whose
// sizes the data decides count only once the run has ended.
static td_status make_room_for_reply(td_inference *self, const td_tensor *outputs) {
  size_t bytes = 0;
  for (size_t i = 0; i < self->binding.outputs.count; i++) {
    const td_wanted_output *wanted = &self->binding.outputs.items[i];
    const td_tensor *output = &outputs[wanted->index];
    if (!wanted->shared.region && td_shape_is_static(&output->shape))
      bytes += td_tensor_bytes(output);
  }
  if (bytes <= self->reply_bytes) return TD_OK;
  TD_TRY(self->call.transport->make_room(self->call.context, bytes - self->reply_bytes));
  self->reply_bytes = bytes;
  return TD_OK;
}

static td_status bind_tensors(td_inference *self);
static void claim_program(td_inference *self);

static void try_again(void *context) {
  td_inference *self = context;
  td_inference_resume_attempt(self);
  if (!td_inference_fails(self, bind_tensors(self))) claim_program(self);
}

static void run_on_own_program(td_inference *self) {
  td_version_note_broken_assumption(self->version, self->status);
  td_status_free(self->status);
  self->status = TD_OK;
  self->needs_own_program = true;
  claim_program(self);
}

static void after_running(void *context) {
  td_inference *self = context;
  td_execution *execution = &self->execution;
  if (self->status) td_drop_state(&execution->state);
  if (td_plan_has_formulas(&self->variant->program->plan)) td_trimmer_wake(&self->engine->trimmer);
  if (self->status && execution->run.is_uncovered && self->variant->freedom &&
      !self->needs_own_program && !self->is_abandoned) {
    run_on_own_program(self);
    return;
  }
  if (self->status) {
    td_inference_await_memory(self, self->status, try_again);
    return;
  }
  if (self->call.is_profile) {
    td_note_profile(self->variant, self->binding.inputs);
    td_inference_finish(self);
    return;
  }
  const int64_t *ns = execution->phase_ns;
  td_note_run(self->variant, self->binding.inputs,
              ns[TD_PHASE_INPUT] + ns[TD_PHASE_INFER] + ns[TD_PHASE_OUTPUT],
              self->call.model->config->specialises);
  if (td_inference_fails(self, make_room_for_reply(self, execution->run.outputs))) return;
  answer_with(self, execution->run.outputs);
}

static void run(void *context) {
  td_inference *self = context;
  self->execution.run.turn = turn_of(self);
  self->status = td_execute(&self->execution);
}

static void after_batch(void *context, td_status failure) {
  td_inference *self = context;
  if (td_inference_fails(self, failure) || td_inference_fails_if_abandoned(self)) return;
  if (self->member.outputs) answer_with(self, self->member.outputs);
  else claim_program(self);
}

// A request gets one chance to.
static bool joins_batch(td_inference *self, const td_tensor *foreseen) {
  if (self->call.is_batch || self->call.is_profile || self->member.done) return false;
  int64_t timeout_ns = td_min64(self->decoded.timeout_microseconds, INT64_MAX / 2000) * 1000;
  td_batch_member member = {self->call.arena,
                            &self->binding,
                            foreseen,
                            rank_of(self),
                            .deadline_ns = timeout_ns ? self->call.received_ns + timeout_ns : 0,
                            .done = after_batch,
                            .context = self};
  if (!td_batch_admits(self->call.model, self->version, &member)) return false;
  self->member = member;
  // The batch finds its own program and memory, and waits in the queue for its members.
  td_variant_unclaim(self->variant);
  self->variant = NULL;
  td_inference_limit_wait(self, INFINITY);
  td_attempt attempt = self->attempt;
  self->attempt = (td_attempt){0};
  td_batch_join(self->call.model, self->version, &self->member);
  td_attempt_end(&attempt);
  return true;
}

static void enqueue(td_inference *self) {
  const td_program *program = self->variant->program;
  const td_interface *model = &self->version->interface;
  td_tensor *outputs = TD_NEW_ARRAY(self->call.arena, td_tensor, program->outputs.count);
  if (td_inference_fails_if_late(self) ||
      td_inference_fails(self, td_program_check_shapes(program, self->binding.inputs, outputs)) ||
      td_inference_fails(self, make_room_for_reply(self, outputs)) || joins_batch(self, outputs))
    return;
  self->execution =
      (td_execution){{program, self->engine->pool, self->call.arena, self->binding.inputs, outputs,
                      .limits = td_run_limits_of(&self->engine->limits)},
                     self->version,
                     &self->binding,
                     self->call.is_profile,
                     self->queued_ns,
                     {model, &self->binding, self->state}};
  if (self->sequence)
    self->execution.state.next = TD_NEW_ARRAY(self->call.arena, td_kept_tensor, model->state.count);
  // The event loop takes no turns and cannot be cancelled, so the last run must bound this one's
  // time. While the executor has no work, nobody else is using the pool.
  int64_t expected_ns = td_expected_ns(self->variant, self->binding.inputs);
  if (expected_ns && expected_ns <= MAX_INLINE_RUN_NS && !self->call.is_profile &&
      !td_worker_pending(self->engine->executor)) {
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
  td_inference *self = context;
  td_model *model = self->call.model;
  if (model->serving == td_whole_version(self->version) && model->error) {
    td_inference_fails(self,
                       td_fail(TD_UNAVAILABLE, "model \"%s\" cannot take a new shape for now: %s",
                               model->config->name, td_status_message(model->error)));
    return;
  }
  td_version_release(self->version);
  self->version = NULL;
  self->needs_own_program = false;
  choose_version(self);
}

// A version is compiled from its files, so once they are replaced only its successor can take a new
// shape. The request moves on to that, unless its sequence holds it back.
static void after_compiling(void *context) {
  td_inference *self = context;
  td_model *model = self->call.model;
  if (self->variant->program || self->variant->is_rejected) {
    claim_program(self);
    return;
  }
  td_status failure = self->variant->failure;
  bool can_move = !(self->sequence && self->sequence->state && !self->decoded.starts_sequence),
       is_replaced = model->serving != td_whole_version(self->version),
       is_changing = !is_replaced && td_model_is_changing(model);
  if (td_status_memory_wanted(failure) || !can_move ||
      !(is_replaced || is_changing || model->error)) {
    failure = td_status_copy(failure);
    if (!can_move && is_replaced)
      failure = td_context(
          failure, "the sequence stays on version %" PRId64 ", which cannot take this new shape%s",
          self->version->number,
          self->engine->ledger.store.folder ? "" : " without a state folder to keep its files");
    td_inference_await_memory(self, failure, try_again);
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
static td_status bind_sample(td_inference *self) {
  td_arena *arena = self->call.arena;
  const td_tensor *latest = td_version_sample_signature(self->version);
  if (!latest)
    return td_fail(TD_INVALID,
                   "the model has not met any shapes yet, so send it inputs to profile%s",
                   self->version->pictures ? ", or a picture to its route predict/profile" : "");
  self->binding = (td_binding){.input_spans = TD_NEW_ARRAY(arena, const td_shared_span *,
                                                           self->version->interface.inputs.count)};
  TD_TRY(td_signature_sample(arena, latest, self->version->interface.inputs.count,
                             &self->binding.inputs));
  td_attend_to_all(&self->version->interface, self->binding.inputs);
  return TD_OK;
}

static td_status bind_tensors(td_inference *self) {
  self->unbound = *self->call.arena;
  if (self->decoded.uses_latest_shapes) return bind_sample(self);
  TD_TRY(td_bind_request(self->call.arena, &self->version->interface, &self->decoded, self->state,
                         self->engine->limits.tensor_bytes, &self->binding));
  return td_check_positions(&self->binding, self->call.model->config->max_positions);
}

static void claim_program(td_inference *self) {
  td_attempt_begin(&self->attempt, &self->engine->requests);
  // One that it waited for stays claimed meanwhile, or it might be evicted before it is chosen.
  td_variant *earlier = self->variant;
  self->variant = NULL;
  td_status status =
      td_version_choose(self->version, &self->binding, self->needs_own_program, &self->variant);
  td_variant_unclaim(earlier);
  if (td_inference_fails(self, status)) return;
  if (self->variant->program) {
    enqueue(self);
    return;
  }
  await_compiler(self);
  td_wait(&self->variant->waiters, &self->waiter, after_compiling, self);
}

static void use_version(td_inference *self, td_version *version, td_kept_tensor *state) {
  if (td_inference_fails(self, td_check_version(version, self->call.version))) return;
  if (self->call.is_picture && td_inference_fails(self, td_check_takes_pictures(version))) return;
  self->version = td_version_retain(self->call.is_picture ? version->pictures : version);
  self->state = state;
  if (!td_inference_fails(self, bind_tensors(self))) claim_program(self);
}

static td_status start_sequence(td_inference *self, td_live_sequence **out) {
  if (self->decoded.starts_sequence)
    return td_sequences_add(&self->call.model->sequences, self->decoded.sequence_id, out);
  return td_fail(TD_INVALID,
                 "the sequence %s has ended, has expired or never began: its first request needs "
                 "\"sequence_start\"",
                 self->decoded.sequence_id);
}

static void choose_version(void *context) {
  td_inference *self = context;
  td_model *model = self->call.model;
  if (td_inference_fails(self, td_model_check_ready(model))) return;
  const char *id = self->call.is_profile || self->sequence ? NULL : self->decoded.sequence_id;
  td_live_sequence *sequence = id ? td_sequences_find(&model->sequences, id) : NULL;
  if (sequence && sequence->is_busy) {
    if (!self->deadline) await_queue(self);
    td_wait(&sequence->waiters, &self->waiter, choose_version, self);
    return;
  }
  if (id && !sequence && model->serving->interface.state.count &&
      td_inference_fails(self, start_sequence(self, &sequence)))
    return;
  if (sequence) (self->sequence = sequence)->is_busy = true;
  if (sequence && !self->decoded.starts_sequence)
    use_version(self, sequence->version, sequence->state);
  else use_version(self, model->serving, NULL);
}

static void after_decoding(void *context) {
  td_inference *self = context;
  self->queued_ns = td_now_ns();
  if (!self->status) self->status = td_hold_regions(self->call.regions, &self->decoded);
  // A profile starts from the initial state, and leaves no sequence behind.
  if (self->call.is_profile) self->decoded.sequence_id = "profile";
  if (self->status) td_inference_finish(self);
  else if (!td_inference_fails_if_abandoned(self)) choose_version(self);
}

static void decode(void *context) {
  td_inference *self = context;
  if (!(self->status = td_turn_go_on(turn_of(self))))
    self->status = self->call.transport->decode(self->call.context, turn_of(self), &self->decoded);
}

td_inference *td_inference_create(const td_inference_call *call) {
  td_inference *self = TD_NEW(call->arena, td_inference);
  *self = (td_inference){*call, call->model->engine};
  return self;
}

void td_inference_start(td_inference *self) {
  td_model *model = self->call.model;
  td_status status = td_model_check_ready(model);
  if (!self->call.is_batch) {
    if (!status) status = td_model_check_room(model);
    td_model_begin_request(model);
  }
  if (td_inference_fails(self, status)) return;
  transcode(self, self->call.decoding_cost, decode, after_decoding);
}
