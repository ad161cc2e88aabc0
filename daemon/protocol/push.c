// The routes by which a client says which version serves: push, unpush and rollback.
#include "base/log.h"
#include "daemon/models/keeping.h"
#include "daemon/protocol/routes.h"
#include "graph-runtime/bundle.h"

typedef struct {
  td_call call;
  td_file_digests held; // the bundle, until a record has it
  td_status status;
  td_work work;
  td_order order;
} change;

static change *begin_change(const td_call *call) {
  change *self = TD_NEW(&call->request->arena, change);
  self->call = *call;
  return self;
}

static td_ledger *ledger_of(const td_call *call) { return &call->daemon->engine.ledger; }

static td_status check_ledger(const td_call *call) {
  const td_ledger *ledger = ledger_of(call);
  if (ledger->folder) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the daemon keeps no versions: %s",
                 ledger->obstacle ? td_status_message(ledger->obstacle) : "--state-dir is off");
}

static td_status check_turn(const td_call *call) {
  const td_model *model = td_registry_find(&call->daemon->registry, call->name);
  if (!model || !model->order) return TD_OK;
  return td_fail(TD_UNAVAILABLE, "a push or a rollback of it is in progress");
}

static td_status check_no_push(const td_call *call) {
  if (call->daemon->registry.pushing) return td_fail(TD_UNAVAILABLE, "another push is in progress");
  TD_TRY(td_check_model_name(call->name));
  return check_turn(call);
}

static void reply_with_model(change *self, td_status outcome) {
  td_request *request = self->call.request;
  if (td_status_code(outcome) == TD_NOT_FOUND)
    td_reply_error(request, 400, outcome); // a file, not the model
  else if (outcome) td_reply_outcome(request, outcome);
  else td_reply_json(request, 200, td_describe_model(&request->arena, self->call.model));
}

static void finish_push(void *context, td_status outcome) {
  change *self = context;
  td_daemon *daemon = self->call.daemon;
  daemon->registry.pushing = NULL;
  td_ledger_let_go(ledger_of(&self->call), &self->held);
  if (outcome) td_daemon_refresh_models(daemon); // which removes one that was added for the push
  else td_log(TD_LOG_INFO, "model \"%s\" was pushed", self->call.name);
  reply_with_model(self, outcome);
}

static td_status find_pushed_model(change *self) {
  td_daemon *daemon = self->call.daemon;
  if (!daemon->settings->config.allow_push || daemon->is_stopping)
    return td_fail(TD_UNAVAILABLE, "the daemon takes no more pushes");
  TD_TRY(check_turn(&self->call));
  td_daemon_refresh_models(daemon);
  self->call.model = td_registry_find(&daemon->registry, self->call.name);
  return TD_OK;
}

static void after_storing(void *context) {
  change *self = context;
  if (!self->status) self->status = find_pushed_model(self);
  if (self->status) finish_push(self, self->status);
  else td_model_order(self->call.model, &self->order);
}

static void store(void *context) {
  change *self = context;
  td_ledger *ledger = ledger_of(&self->call);
  td_bytes bundle = self->call.request->body;
  td_digest digest = td_digest_of(bundle.data, bundle.size);
  self->order = (td_order){{TD_LOAD_PUSH, digest, .forgives_crashes = true}, finish_push, self};
  TD_PUSH(&self->call.request->arena, &self->held, (td_file_digest){TD_PUSHED_PATH, digest});
  td_store_retain(&ledger->store, &self->held);
  if (!td_store_has(&ledger->store, digest))
    td_ledger_make_room(ledger, self->call.name, bundle.size);
  self->status = td_store_add_bytes(&ledger->store, bundle, digest);
}

// Anything else, such as a model with external data, could name other files.
static td_status check_bundle(td_bytes body) {
  if (td_is_bundle(body)) return TD_OK;
  return td_fail(TD_INVALID, "only a bundle can be pushed: make one with tensorc MODEL -o BUNDLE");
}

void td_serve_push(const td_call *call) {
  if (td_is_refused(call, check_no_push(call)) || td_is_refused(call, check_ledger(call)) ||
      td_is_refused(call, check_bundle(call->request->body)))
    return;
  change *self = begin_change(call);
  self->work = (td_work){store, after_storing, self};
  call->daemon->registry.pushing = call->name;
  td_worker_submit(ledger_of(call)->writer, &self->work);
}

static void remove_cover(void *context) {
  change *self = context;
  self->status = td_remove_cover(ledger_of(&self->call), self->call.name);
}

static void after_removing(void *context) {
  change *self = context;
  td_daemon *daemon = self->call.daemon;
  if (td_is_refused(&self->call, self->status)) return;
  td_daemon_refresh_models(daemon);
  td_model *model = td_registry_find(&daemon->registry, self->call.name);
  if (model) td_model_load_anew(model);
  td_serve_status_after_loads(&self->call);
}

void td_serve_unpush(const td_call *call) {
  if (td_is_refused(call, check_no_push(call))) return;
  change *self = begin_change(call);
  self->work = (td_work){remove_cover, after_removing, self};
  td_worker_submit(ledger_of(call)->writer, &self->work);
}

static void finish_rollback(void *context, td_status outcome) {
  change *self = context;
  if (!outcome) td_log(TD_LOG_INFO, "model \"%s\" was rolled back", self->call.name);
  reply_with_model(self,
                   td_context(outcome, "model \"%s\" cannot be rolled back", self->call.name));
}

void td_serve_rollback(const td_call *call) {
  if (td_is_refused(call, check_turn(call)) || td_is_refused(call, check_ledger(call))) return;
  change *self = begin_change(call);
  self->order = (td_order){{TD_LOAD_ROLLBACK}, finish_rollback, self};
  td_model_order(call->model, &self->order);
}
