// A request held against one version of a model.
#pragma once

#include "daemon/interface/interface.h"
#include "daemon/interface/kept_tensor.h"
#include "daemon/interface/request.h"

typedef struct {
  td_tensor *inputs;                  // in the model's order
  const td_shared_span **input_spans; // likewise; NULL for one that is not in shared memory
  td_wanted_outputs outputs;
  // Of a decoder.
  bool *is_in_model_layout; // a cache that the client gave has the stored shape, but not yet the
                            // order
  bool has_past;
  int64_t positions; // the past and the new tokens
} td_binding;

// Looks up the request's regions, and keeps them until they are released, also after a failure.
td_status td_hold_regions(const td_regions *regions, td_inference_request *request);
void td_release_regions(td_inference_request *request);
static inline char *td_span_data(const td_shared_span *span) {
  return span->region->data + span->offset;
}

// `state` has a tensor for each of the model's links, or is NULL at the start of a sequence.
td_status td_bind_request(td_arena *arena, const td_interface *model,
                          const td_inference_request *request, const td_kept_tensor *state,
                          int64_t max_tensor_bytes, td_binding *out);
// Puts the elements of the caches that the client gave in order, which can take long.
td_status td_store_given_caches(td_arena *arena, const td_interface *model,
                                const td_binding *binding);
td_status td_check_tensor_limit(const td_tensor *tensor, int64_t max_bytes);
