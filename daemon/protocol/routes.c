#include "daemon/protocol/routes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "daemon/http/inflate.h"
#include "daemon/protocol/access.h"

enum { MAX_CONTROL_BYTES = 1 << 20, MAX_UNPROVEN_BYTES = 16 << 20 };

enum {
  NEEDS_NO_TOKEN = 1, // for the probes of a load balancer, and the page that asks for it
  TAKES_LARGE_BODY = 2,
  IS_QUEUED = 4,
  NEEDS_VERSION = 8,
  NEEDS_SHARED_MEMORY = 16,
  NEEDS_PUSH = 32,
  TAKES_KEY_IN_FORM = 128, // so its handler checks the token
  RUNS_MODEL = TAKES_LARGE_BODY | IS_QUEUED | NEEDS_VERSION,
};

// "{model}" stands for a known model's name, and optionally "/versions/" and a version after it.
// "{name}" stands for any name. The first row that fits is taken.
static const struct route {
  const char *method, *pattern;
  void (*serve)(const td_call *);
  unsigned traits;
} routes[] = {
    {"POST", "v2/models/{model}/infer", td_serve_inference, RUNS_MODEL},
    {"POST", "v2/models/{model}/profile", td_serve_profile, RUNS_MODEL},
    {"POST", "v2/models/{model}/predict", td_serve_prediction, RUNS_MODEL},
    {"POST", "v2/models/{model}/predict/profile", td_serve_picture_profile, RUNS_MODEL},
    {"POST", "v1/vision/detection", td_serve_deepstack, TAKES_KEY_IN_FORM | TAKES_LARGE_BODY},
    {"POST", "v1/vision/custom/{name}", td_serve_deepstack, TAKES_KEY_IN_FORM | TAKES_LARGE_BODY},
    {"GET", "v2/models/stats", td_serve_statistics},
    {"GET", "v2/models/{model}", td_serve_model_metadata, NEEDS_VERSION},
    {"GET", "v2/models/{model}/ready", td_serve_model_readiness},
    {"GET", "v2/models/{model}/config", td_serve_model_config, NEEDS_VERSION},
    {"GET", "v2/models/{model}/stats", td_serve_statistics, NEEDS_VERSION},
    {"GET", "v2/health/live", td_serve_liveness, NEEDS_NO_TOKEN},
    {"GET", "v2/health/ready", td_serve_readiness, NEEDS_NO_TOKEN},
    {"GET", "v2", td_serve_server_metadata},
    {"POST", "v2/repository/index", td_serve_index},
    {"POST", "v2/repository/models/{model}/load", td_serve_load},
    {"POST", "v2/repository/models/{model}/unload", td_serve_unload},
    {"POST", "v2/repository/models/{model}/rollback", td_serve_rollback},
    {"POST", "v2/repository/models/{name}/push", td_serve_push, NEEDS_PUSH | TAKES_LARGE_BODY},
    {"DELETE", "v2/repository/models/{name}/push", td_serve_unpush, NEEDS_PUSH},
    {"GET", "v2/systemsharedmemory/status", td_serve_region_status},
    {"GET", "v2/systemsharedmemory/region/{name}/status", td_serve_region_status},
    {"POST", "v2/systemsharedmemory/region/{name}/register", td_serve_region_register,
     NEEDS_SHARED_MEMORY},
    {"POST", "v2/systemsharedmemory/unregister", td_serve_region_unregister},
    {"POST", "v2/systemsharedmemory/region/{name}/unregister", td_serve_region_unregister},
    // Stock clients clear these out before they begin, whatever memory they mean to use.
    {"GET", "v2/cudasharedmemory/status", td_serve_no_cuda_regions},
    {"POST", "v2/cudasharedmemory/unregister", td_serve_no_cuda_regions},
    {"GET", "", td_serve_page, NEEDS_NO_TOKEN},
    {"GET", "status", td_serve_status},
    {"GET", "devices", td_serve_devices},
    {"GET", "metrics", td_serve_metrics},
    {"POST", "reload", td_serve_reload},
};

// A request from its headers until it reaches its handler.
typedef struct {
  td_call call;
  const struct route *route;
  bool names_model, is_compressed;
  td_waiter waiter;
  td_work work;
  int64_t max_bytes;
  td_refusal refusal;
} passage;

void td_decode_escapes(char *text) {
  char *to = text;
  for (; *text; to++) {
    bool escaped = text[0] == '%' && isxdigit((unsigned char)text[1]) &&
                   isxdigit((unsigned char)text[2]) && !td_starts_with(text, "%00");
    *to = escaped ? (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text;
    text += escaped ? 3 : 1;
  }
  *to = '\0';
}

static td_words split_path(td_request *request) {
  td_words segments = {0};
  // A proxy may send the whole URL.
  const char *target = request->target, *host = *target == '/' ? NULL : strstr(target, "://");
  if (host) target = strchrnul(host + strlen("://"), '/');
  char *path = td_arena_strndup(&request->arena, target, strcspn(target, "?#")), *rest = NULL;
  for (char *segment = strtok_r(path, "/", &rest); segment; segment = strtok_r(NULL, "/", &rest)) {
    td_decode_escapes(segment);
    TD_PUSH(&request->arena, &segments, segment);
  }
  return segments;
}

static bool matches(const char *pattern, const td_words *path, passage *self) {
  self->call.name = self->call.version = NULL;
  self->names_model = false;
  size_t at = 0;
  for (size_t length; *pattern; pattern += length + (pattern[length] == '/'), at++) {
    length = strcspn(pattern, "/");
    if (at == path->count) return false;
    if (*pattern == '{') {
      self->call.name = path->items[at];
      self->names_model = td_starts_with(pattern, "{model}");
      if (self->names_model && at + 2 < path->count && td_streq(path->items[at + 1], "versions"))
        self->call.version = path->items[at += 2];
    } else if (strlen(path->items[at]) != length ||
               strncmp(path->items[at], pattern, length) != 0) {
      return false;
    }
  }
  return at == path->count;
}

static td_refusal find_route(passage *self) {
  td_request *request = self->call.request;
  td_words path = split_path(request);
  const char *method = td_streq(request->method, "HEAD") ? "GET" : request->method, *allowed = NULL;
  for (const struct route *route = routes; route < routes + TD_COUNT(routes); route++) {
    if (!matches(route->pattern, &path, self)) continue;
    if (!allowed) allowed = route->method;
    if (!td_streq(method, route->method)) continue;
    self->route = route;
    return (td_refusal){0};
  }
  if (allowed)
    return (td_refusal){
        405, td_fail(TD_INVALID, "%s takes %s, not %s", request->target, allowed, request->method)};
  return (td_refusal){404, td_fail(TD_NOT_FOUND, "there is no route %s", request->target)};
}

static td_status find_model(passage *self) {
  const char *name = self->call.name;
  if (!self->names_model) return TD_OK;
  const td_model *model = self->call.model = td_registry_find(&self->call.daemon->registry, name);
  if (!model) return td_fail(TD_NOT_FOUND, "Request for unknown model: \"%s\" is not found", name);
  return model->serving ? td_check_version(model->serving, self->call.version) : TD_OK;
}

static td_refusal check_permission(const passage *self) {
  const td_settings *settings = self->call.daemon->settings;
  const td_request *request = self->call.request;
  unsigned traits = self->route ? self->route->traits : 0;
  td_refusal refusal = td_check_browser(self->call.daemon, request);
  if (!refusal.error && !(traits & (NEEDS_NO_TOKEN | TAKES_KEY_IN_FORM)))
    refusal =
        td_check_token(self->call.daemon, request, td_request_header(request, "Authorization"));
  if (refusal.error) return refusal;
  if (traits & NEEDS_SHARED_MEMORY && !settings->config.shared_memory)
    return (td_refusal){
        501, td_fail(TD_UNSUPPORTED, "shared memory is off: set listen.shared_memory to true")};
  if (traits & NEEDS_PUSH && !settings->config.allow_push)
    return (td_refusal){403,
                        td_fail(TD_UNSUPPORTED, "pushing is off: set listen.allow_push to true")};
  if (traits & NEEDS_PUSH && request->is_from_network && !settings->token)
    return (td_refusal){403, td_fail(TD_UNSUPPORTED, "a bundle is native code, so pushing over the "
                                                     "network needs listen.token_file")};
  return (td_refusal){0};
}

// Anybody can make the daemon hold a body whose token is inside it, so that must be modest.
static td_refusal check_unproven_body(const passage *self) {
  td_request *request = self->call.request;
  if (!(self->route->traits & TAKES_KEY_IN_FORM)) return (td_refusal){0};
  td_refusal refusal =
      td_check_token(self->call.daemon, request, td_request_header(request, "Authorization"));
  if (request->announced_bytes > MAX_UNPROVEN_BYTES ||
      td_request_header(request, "Content-Encoding"))
    return (td_refusal){
        refusal.status,
        td_context(refusal.error, "the body is compressed, or over %d bytes", MAX_UNPROVEN_BYTES)};
  request->is_unproven = refusal.error;
  td_status_free(refusal.error);
  return (td_refusal){0};
}

static td_refusal check_body_size(const passage *self, size_t size) {
  if (self->route->traits & TAKES_LARGE_BODY || size <= MAX_CONTROL_BYTES) return (td_refusal){0};
  return (td_refusal){
      413, td_fail(TD_EXHAUSTED, "this route takes a body of at most %d bytes", MAX_CONTROL_BYTES)};
}

td_refusal td_admit(td_request *request, void *daemon) {
  passage *self = request->context = TD_NEW(&request->arena, passage);
  self->call = (td_call){daemon, request};
  td_refusal unrouted = find_route(self), refusal = check_permission(self);
  if (refusal.error) td_status_free(unrouted.error);
  else refusal = unrouted;
  if (!refusal.error) refusal = check_body_size(self, request->announced_bytes);
  if (!refusal.error) refusal = check_unproven_body(self);
  if (!refusal.error) refusal = td_check_encoding(request, &self->is_compressed);
  if (refusal.error) return refusal;

  td_status status = find_model(self);
  // Now, so that a body which has no place in the queue is never stored.
  if (!status && self->route->traits & IS_QUEUED &&
      (status = td_model_check_room(self->call.model)))
    td_count_request(&self->call.model->metrics, td_http_status_of(status), 0);
  return (td_refusal){status ? td_http_status_of(status) : 0, status};
}

// A client whose connection started the daemon has had no chance to ask whether it is ready.
static bool should_wait(const passage *self) {
  const td_daemon *daemon = self->call.daemon;
  return self->route->traits & NEEDS_VERSION && daemon->systemd.sockets.count &&
         !daemon->registry.has_started && !self->call.model->serving && self->call.model->load;
}

static void dispatch(void *context) {
  passage *self = context;
  td_request *request = self->call.request;
  if (!self->refusal.error) self->refusal = check_body_size(self, request->body.size);
  if (self->refusal.error) {
    td_reply_error(request, self->refusal.status, self->refusal.error);
    return;
  }
  td_status status = find_model(self); // again: it may have gone while the body came
  if (status) td_reply_outcome(request, status);
  else if (should_wait(self)) td_wait(&self->call.model->waiters, &self->waiter, dispatch, self);
  else self->route->serve(&self->call);
}

static void inflate_body(void *context) {
  passage *self = context;
  self->refusal = td_inflate_body(self->call.request, &self->work.turn, self->max_bytes);
}

static void after_inflating(void *context) {
  passage *self = context;
  td_request *request = self->call.request;
  if (self->call.model) td_model_release(self->call.model);
  if (!self->refusal.error)
    self->refusal = (td_refusal){503, td_request_hold(request, request->body.size)};
  dispatch(self);
}

void td_route(td_request *request, void *context) {
  td_daemon *daemon = context;
  passage *self = request->context;
  if (!self->is_compressed) {
    dispatch(self);
    return;
  }
  td_engine *engine = &daemon->engine;
  td_status_free(find_model(self)); // the dispatch will report it
  td_model *model = self->call.model ? td_model_retain(self->call.model) : NULL;
  self->max_bytes = engine->limits.request_bytes;
  self->work = (td_work){inflate_body,
                         after_inflating,
                         self,
                         model ? model->config->priority : INT64_MAX,
                         &engine->codec_lane,
                         model ? &model->codec_usage : &engine->modelless_codec_usage,
                         (int64_t)request->body.size};
  td_worker_submit(engine->codec, &self->work);
}

bool td_is_refused(const td_call *call, td_status status) {
  if (status) td_reply_outcome(call->request, status);
  return status;
}

td_status td_read_control_body(const td_request *request, cJSON **out) {
  TD_TRY(td_json_parse(request->body.size ? request->body : td_bytes_of("{}"), out));
  if (cJSON_IsObject(*out)) return TD_OK;
  cJSON_Delete(*out);
  *out = NULL;
  return td_fail(TD_INVALID, "the body must be a JSON object");
}
