// Which handler answers which path, and who may ask (docs/protocol.md).
#pragma once

#include "daemon/daemon.h"

typedef struct {
  td_daemon *daemon;
  td_request *request;
  const char *name;    // of the model or the region in the path
  const char *version; // NULL unless the path insists on one
  td_model *model;     // the one that the path names; retain it to use it later
} td_call;

// The HTTP server's two handlers. `daemon` is a td_daemon.
td_refusal td_admit(td_request *request, void *daemon);
void td_route(td_request *request, void *daemon);

// Of a part of a URL, in place. An escaped NUL is left as it is, so that it cannot cut a name
// short.
void td_decode_escapes(char *text);
// A small JSON object, which the caller deletes. An empty body is an empty object.
td_status td_read_control_body(const td_request *request, cJSON **out);
// Returns whether `status` is a failure, with which the call has then been answered.
bool td_is_refused(const td_call *call, td_status status);
// What /status says about one model.
cJSON *td_describe_model(td_arena *arena, const td_model *model);
// A version's number as the protocol has it: a string, or NULL without a version.
const char *td_version_text(td_arena *arena, const td_version *version);

// Each of these replies, now or later.
void td_serve_liveness(const td_call *call);
void td_serve_readiness(const td_call *call);
void td_serve_server_metadata(const td_call *call);
void td_serve_model_readiness(const td_call *call);
void td_serve_model_metadata(const td_call *call);
void td_serve_model_config(const td_call *call);
void td_serve_statistics(const td_call *call);
void td_serve_inference(const td_call *call);
void td_serve_profile(const td_call *call);
void td_serve_prediction(const td_call *call);
void td_serve_picture_profile(const td_call *call);
void td_serve_deepstack(const td_call *call);
void td_serve_index(const td_call *call);
void td_serve_load(const td_call *call);
void td_serve_unload(const td_call *call);
void td_serve_reload(const td_call *call);
void td_serve_push(const td_call *call);
void td_serve_unpush(const td_call *call);
void td_serve_rollback(const td_call *call);
void td_serve_region_status(const td_call *call);
void td_serve_region_register(const td_call *call);
void td_serve_region_unregister(const td_call *call);
void td_serve_no_cuda_regions(const td_call *call);
void td_serve_page(const td_call *call);
void td_serve_status(const td_call *call);
void td_serve_status_after_loads(const td_call *call);
void td_serve_devices(const td_call *call);
void td_serve_metrics(const td_call *call);
