// Triton's model repository, and /reload. Whatever loads a model replies when the load has ended.
#include "base/log.h"
#include "daemon/protocol/routes.h"

typedef struct {
  td_call call;
  td_waiter waiter;
} waiting_call;

static void wait_among(td_waiters *waiters, const td_call *call, void (*wake)(void *)) {
  waiting_call *self = TD_NEW(&call->request->arena, waiting_call);
  self->call = *call;
  td_wait(waiters, &self->waiter, wake, &self->call);
}

void td_serve_index(const td_call *call) {
  cJSON *body;
  if (td_is_refused(call, td_read_control_body(call->request, &body))) return;
  bool only_ready = cJSON_IsTrue(td_json_find(body, "ready"));
  cJSON_Delete(body);
  const td_registry *registry = &call->daemon->registry;
  cJSON *list = cJSON_CreateArray();
  for (size_t i = 0; i < registry->count; i++) {
    const td_model *model = registry->models[i];
    if (only_ready && !model->serving) continue;
    cJSON *json = td_json_append_object(list);
    td_json_add_string(json, "name", model->config->name);
    if (model->serving)
      td_json_add_string(json, "version", td_version_text(&call->request->arena, model->serving));
    td_json_add_string(json, "state", td_model_state(model));
    td_json_add_string(json, "reason", td_model_reason(model));
  }
  td_reply_json(call->request, 200, list);
}

// Either would let a request name a file or supply code.
static td_status refuse_overrides(const td_request *request) {
  cJSON *body;
  const cJSON *parameter;
  TD_TRY(td_read_control_body(request, &body));
  td_status status = TD_OK;
  cJSON_ArrayForEach (parameter, td_json_find(body, "parameters")) {
    const char *name = parameter->string ? parameter->string : "";
    if (!status && (td_streq(name, "config") || td_starts_with(name, "file:")))
      status = td_fail(
          TD_UNSUPPORTED,
          "the parameter \"%s\" is refused: only the daemon's config says what a model is", name);
  }
  cJSON_Delete(body);
  return status;
}

static void after_loading(void *context) {
  const td_call *call = context;
  td_status error = call->model->error;
  td_reply_outcome(call->request, error ? td_fail(TD_INVALID, "failed to load \"%s\": %s",
                                                  call->name, td_status_message(error))
                                        : td_model_check_ready(call->model));
}

void td_serve_load(const td_call *call) {
  if (td_is_refused(call, refuse_overrides(call->request))) return;
  wait_among(&call->model->waiters, call, after_loading);
  td_model_restore(call->model);
}

void td_serve_unload(const td_call *call) {
  td_log(TD_LOG_INFO, "model \"%s\" is unloaded, at a client's request", call->name);
  td_model_withdraw(call->model);
  td_reply_outcome(call->request, TD_OK);
}

static void after_reloading(void *call) { td_serve_status(call); }

void td_serve_status_after_loads(const td_call *call) {
  td_registry *registry = &call->daemon->registry;
  if (td_registry_is_loading(registry)) wait_among(&registry->waiters, call, after_reloading);
  else td_serve_status(call);
}

void td_serve_reload(const td_call *call) {
  td_daemon *daemon = call->daemon;
  td_daemon_reload(daemon, true);
  if (daemon->config_error)
    td_reply_error(call->request, 400, td_status_copy(daemon->config_error));
  else td_serve_status_after_loads(call);
}
