// What inference.c knows of a request, and how one waits, gives up and ends. It is at all times
// among some waiters, in a batch or with a worker.
#pragma once

#include "daemon/inference/batch.h"
#include "daemon/inference/execution.h"
#include "daemon/inference/inference.h"

struct td_inference {
  td_inference_call call;
  td_engine *engine;
  td_status status;

  td_inference_request decoded;
  td_live_sequence *sequence;
  td_version *version;
  td_kept_tensor *state;
  td_binding binding;
  td_batch_member member;
  td_variant *variant;
  td_execution execution;
  td_inference_result result;

  td_waiter waiter;
  td_work work;
  td_worker *worker;
  struct event *deadline;
  int64_t queued_ns;
  size_t reply_bytes; // that there is room for
  bool is_abandoned, needs_own_program;

  td_attempt attempt; // at finding memory, from when it claims a program
  td_arena unbound;   // the call's arena before the binding
  td_status shortage; // why the last attempt failed
  int64_t short_since_ns;
};

// Replies with the status that it has, and is gone.
void td_inference_finish(void *inference);
// These three return whether it has failed, in which case it has been answered and is gone.
bool td_inference_fails(td_inference *inference, td_status status);
bool td_inference_fails_if_abandoned(td_inference *inference);
bool td_inference_fails_if_late(td_inference *inference);

// For the wait that begins now. The request's own timeout may end it sooner.
void td_inference_limit_wait(td_inference *inference, double seconds);
// If `failure` is for want of memory that other requests will give back, it lets go of its program
// and its binding, and waits to `retry`. Otherwise it fails.
void td_inference_await_memory(td_inference *inference, td_status failure, void (*retry)(void *));
// The first thing for that to call.
void td_inference_resume_attempt(td_inference *inference);
