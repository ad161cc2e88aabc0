// /status and /devices.
#include "base/budget.h"
#include "base/clock.h"
#include "daemon/models/choice.h"
#include "daemon/models/picture_version.h"
#include "daemon/protocol/routes.h"
#include "devices/targets/precision.h"

static void add_error(cJSON *json, const char *key, td_status error) {
  td_json_add_string(json, key, error ? td_status_message(error) : NULL);
}

// A library that TVM built may have no target that we know.
static void add_precision(td_arena *arena, cJSON *json, const char *text) {
  td_target target;
  td_status unknown = td_target_parse(arena, text ? text : "llvm", &target);
  td_json_add_string(json, "precision", unknown ? "fp32" : td_precision_in_effect(&target));
  td_json_add_string(json, "arithmetic",
                     td_dtype_name(unknown ? TD_F32 : td_precision_type(&target)));
  td_status_free(unknown);
}

static void add_race(cJSON *json, const td_race *race) {
  td_race_times times = td_race_result(race);
  if (!times.gpu_ns) return;
  cJSON *devices = cJSON_AddObjectToObject(json, "timed_ms");
  cJSON_AddNumberToObject(devices, race->gpu, (double)times.gpu_ns / 1e6);
  cJSON_AddNumberToObject(devices, TD_CPU, (double)times.cpu_ns / 1e6);
}

static void add_version(td_arena *arena, cJSON *json, const td_version *version) {
  const td_variant *latest = td_version_latest(version);
  const char *target = latest ? latest->program->target : td_jit_target(&version->model);
  td_json_add_string(json, "target", target);
  add_precision(arena, json, target);
  add_race(json, version->model.race);
  td_json_add_int(json, "labels", (int64_t)version->interface.labels.count);
  td_json_add_int(json, "specialisations", (int64_t)td_version_program_count(version));
  cJSON_AddItemToObject(json, "shapes", td_version_describe_shapes(arena, version));
  if (!latest) return;
  td_version_add_placement(version, json);
  td_json_add_int(json, "workspace_bytes", (int64_t)latest->program->workspace_bytes);
}

static void add_origin(cJSON *json, const td_model *model) {
  const td_version *version = model->serving;
  td_digest digest = version ? td_source_digest(&version->model.description.files) : (td_digest){0};
  td_json_add_string(json, "digest", version ? digest.hex : NULL);
  td_json_add_string(json, "loaded_at", version ? td_format_utc(model->loaded_at).text : NULL);
  td_json_add_string(json, "source", version ? td_origin_name(model->source) : NULL);
  td_json_add_string(json, "hidden_change", version ? model->hidden_change : NULL);
  add_error(json, "warning", version ? version->warning : TD_OK);
  add_error(json, "store_error", version ? model->store_error : TD_OK);
}

static const char *path_of(td_arena *arena, const td_model *model) {
  const td_source *source = model->serving ? &model->serving->model.source : NULL;
  if (source && td_streq(source->model, TD_PUSHED_PATH))
    return td_locate(arena, &source->copies, source->model);
  return td_is_pushed(model->config) ? NULL : model->config->path;
}

cJSON *td_describe_model(td_arena *arena, const td_model *model) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "state", td_model_state(model));
  td_json_add_string(json, "version", td_version_text(arena, model->serving));
  add_origin(json, model);
  add_error(json, "error", model->error);
  cJSON_AddBoolToObject(json, "loading", model->load != NULL);
  cJSON_AddBoolToObject(json, "unloaded", model->is_withdrawn);
  td_json_add_string(json, "path", path_of(arena, model));
  td_json_add_int(json, "requests", model->metrics.successes.count + model->metrics.failures.count);
  td_json_add_int(json, "in_progress", model->requests);
  td_json_add_int(json, "sequences", (int64_t)model->sequences.count);
  td_json_add_int(json, "state_bytes", (int64_t)model->sequences.state_bytes);
  td_json_add_int(json, "memory_bytes", (int64_t)td_model_bytes(model));
  if (model->serving) {
    cJSON_AddNumberToObject(json, "load_seconds", model->load_seconds);
    add_version(arena, json, model->serving);
  }
  cJSON_AddItemToObject(json, "pictures", td_describe_picture_version(arena, model->serving));
  if (!td_json_find(json, "kernels")) cJSON_AddObjectToObject(json, "kernels");
  return json;
}

static cJSON *describe_daemon(td_arena *arena, const td_daemon *daemon) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "version", TD_VERSION);
  cJSON_AddBoolToObject(json, "ready", td_daemon_is_ready(daemon));
  add_error(json, "config_error", daemon->config_error);
  td_json_add_string(json, "config_source", daemon->has_last_config ? "last_good" : "file");
  td_words fixed = td_settings_needing_restart(arena, &daemon->first_settings->config,
                                               &daemon->settings->config);
  cJSON *list = cJSON_AddArrayToObject(json, "needs_restart");
  for (size_t i = 0; i < fixed.count; i++)
    cJSON_AddItemToArray(list, td_json_new_string(fixed.items[i]));
  td_json_add_int(json, "uptime_seconds", (int64_t)td_seconds_since(daemon->started_ns));
  td_json_add_int(json, "threads", td_thread_pool_size(daemon->engine.pool));
  td_json_add_int(json, "connections", daemon->http.connection_count);
  td_json_add_int(json, "memory_bytes", (int64_t)td_budget_used());
  int64_t most = daemon->engine.limits.memory_bytes;
  if (most) td_json_add_int(json, "max_memory_bytes", most);
  else cJSON_AddNullToObject(json, "max_memory_bytes");
  td_json_add_string(json, "cache", daemon->engine.jit.cache.folder);
  td_json_add_string(json, "state", daemon->engine.ledger.folder);
  cJSON_AddItemToObject(json, "devices", td_describe_devices_with(&daemon->settings->devices));
  cJSON *models = cJSON_AddObjectToObject(json, "models");
  for (size_t i = 0; i < daemon->registry.count; i++) {
    const td_model *model = daemon->registry.models[i];
    cJSON_AddItemToObject(models, model->config->name, td_describe_model(arena, model));
  }
  return json;
}

void td_serve_status(const td_call *call) {
  td_reply_json(call->request, 200, describe_daemon(&call->request->arena, call->daemon));
}

typedef struct {
  td_request *request;
  td_settings *settings;
  td_work work;
  cJSON *reply;
} device_survey;

static void survey_devices(void *context) {
  device_survey *self = context;
  td_device_settings settings = self->settings->devices;
  settings.opens_drivers = true;
  cJSON_AddItemToObject(self->reply, "devices", td_describe_devices_with(&settings));
}

static void reply_with_devices(void *context) {
  device_survey *self = context;
  td_settings_release(self->settings);
  td_reply_json(self->request, 200, self->reply);
}

// Opening a GPU's driver can take seconds.
void td_serve_devices(const td_call *call) {
  device_survey *self = TD_NEW(&call->request->arena, device_survey);
  *self = (device_survey){call->request,
                          td_settings_retain(call->daemon->settings),
                          {survey_devices, reply_with_devices, self, TD_RANK_LOAD},
                          cJSON_CreateObject()};
  td_worker_submit(call->daemon->engine.compiler, &self->work);
}
