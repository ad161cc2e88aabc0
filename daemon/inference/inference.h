// Serves one request to a model, whatever brought it: its caller decodes it and sends the reply.
// All of this belongs to the event loop.
#pragma once

#include "daemon/interface/request.h"
#include "daemon/models/model.h"

// What a request comes to. Only the tensors outlast `encode`: they are in the call's arena.
typedef struct {
  const char *model, *request_id;
  int64_t version;
  const td_interface *interface;
  const td_wanted_outputs *wanted;
  const td_tensor *outputs; // all of the model's
} td_inference_result;

// These get the call's context. What costs much is decoded or encoded on another thread, and then
// gets a turn to go on with now and then. A cost is about that of printing so many elements.
typedef struct {
  td_status (*decode)(void *context, td_turn *turn, td_inference_request *out);
  // Outputs of this size will stay in memory until the client has taken them.
  td_status (*make_room)(void *context, size_t bytes);
  int64_t (*encoding_cost)(const td_inference_result *result);
  td_status (*encode)(void *context, td_turn *turn, const td_inference_result *result);
  // Called once, and last, so it may free the arena. It takes over `failure` and `profile`. A
  // profile that succeeds has the latter, and was not encoded.
  void (*reply)(void *context, td_status failure, cJSON *profile);
} td_transport;

typedef struct {
  const td_transport *transport;
  void *context;
  td_arena *arena; // for all that the request needs
  td_model *model;
  const char *version;       // NULL takes any
  const td_regions *regions; // that the request may name
  int64_t received_ns, decoding_cost;
  bool is_profile;
  bool is_batch;   // of requests that have their places in the queue already
  bool is_picture; // for the version's program for pictures (prediction.h)
} td_inference_call;

typedef struct td_inference td_inference;

// It lives in the call's arena, until the reply.
td_inference *td_inference_create(const td_inference_call *call);
// The reply may come before this returns.
void td_inference_start(td_inference *inference);
// Nobody wants the result any more. The reply still comes: at once, or when the work that is
// under way has stopped.
void td_inference_abandon(td_inference *inference);
