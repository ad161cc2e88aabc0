// Health, metadata, configuration and statistics, as the protocol and Triton have them.
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/protocol/routes.h"

const char *td_version_text(td_arena *arena, const td_version *version) {
  return version ? td_arena_printf(arena, "%" PRId64, version->number) : NULL;
}

static void reply_with_flag(td_request *request, cJSON *json, const char *key, bool value) {
  cJSON_AddBoolToObject(json, key, value);
  td_reply_json(request, value ? 200 : 400, json);
}

void td_serve_liveness(const td_call *call) {
  reply_with_flag(call->request, cJSON_CreateObject(), "live", true);
}

void td_serve_readiness(const td_call *call) {
  reply_with_flag(call->request, cJSON_CreateObject(), "ready", td_daemon_is_ready(call->daemon));
}

void td_serve_model_readiness(const td_call *call) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", call->model->config->name);
  reply_with_flag(call->request, json, "ready", call->model->serving && !td_gpu_is_lost());
}

void td_serve_server_metadata(const td_call *call) {
  static const char *const extensions[] = {
      "binary_tensor_data", "classification", "model_configuration", "model_repository",
      "schedule_policy",    "sequence",       "sequence(string_id)", "statistics"};
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", "tensord");
  td_json_add_string(json, "version", TD_VERSION);
  cJSON *list = cJSON_CreateStringArray(extensions, TD_COUNT(extensions));
  if (call->daemon->settings->config.shared_memory)
    cJSON_AddItemToArray(list, td_json_new_string("system_shared_memory"));
  cJSON_AddItemToObject(json, "extensions", list);
  td_reply_json(call->request, 200, json);
}

typedef cJSON *(*port_writer)(const td_interface *, const td_tensor *);

// State is left out: a client that fills in every input that it is told of would overwrite it.
static void add_ports(cJSON *json, const char *inputs_key, const char *outputs_key,
                      const td_interface *interface, port_writer write) {
  cJSON *inputs = cJSON_AddArrayToObject(json, inputs_key),
        *outputs = cJSON_AddArrayToObject(json, outputs_key);
  for (size_t i = 0; i < interface->inputs.count; i++) {
    td_tensor tensor = td_port_tensor(&interface->inputs.items[i]);
    if (!td_input_is_internal(interface, i))
      cJSON_AddItemToArray(inputs, write(interface, &tensor));
  }
  for (size_t i = 0; i < interface->outputs.count; i++) {
    td_tensor tensor = td_port_tensor(&interface->outputs.items[i]);
    if (!td_output_is_internal(interface, i))
      cJSON_AddItemToArray(outputs, write(interface, &tensor));
  }
}

static cJSON *as_metadata(const td_interface *interface, const td_tensor *tensor) {
  (void)interface;
  return td_json_new_tensor_info(tensor);
}

void td_serve_model_metadata(const td_call *call) {
  if (td_is_refused(call, td_model_check_ready(call->model))) return;
  const td_version *version = call->model->serving;
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", version->name);
  cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "versions"),
                       td_json_new_string(td_version_text(&call->request->arena, version)));
  td_json_add_string(json, "platform", version->model.description.format);
  add_ports(json, "inputs", "outputs", &version->interface, as_metadata);
  td_reply_json(call->request, 200, json);
}

static void add_type_and_dims(cJSON *json, const td_tensor *tensor, bool skips_batch) {
  td_text type = {0};
  td_text_printf(&type, "TYPE_%s", td_dtype_name_in(TD_NAMING_PROTOCOL, tensor->type));
  td_json_add_string(json, "data_type", type.data);
  td_text_free(&type);
  cJSON *dims = cJSON_AddArrayToObject(json, "dims");
  for (int i = skips_batch; i < tensor->shape.rank; i++)
    cJSON_AddItemToArray(dims, td_json_new_int(tensor->shape.dims[i]));
}

static cJSON *as_config(const td_interface *interface, const td_tensor *tensor) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", tensor->name);
  add_type_and_dims(json, tensor, interface->is_batching);
  return json;
}

static void mark_optional(cJSON *inputs, const td_interface *interface) {
  cJSON *json = inputs->child;
  for (size_t i = 0; i < interface->inputs.count; i++) {
    if (td_input_is_internal(interface, i)) continue;
    const td_state_link *link = td_state_of_input(interface, i);
    if (link && (link->role == TD_MASK || link->role == TD_POSITIONS))
      cJSON_AddTrueToObject(json, "optional");
    json = json->next;
  }
}

static void add_sequence_batching(cJSON *json, const td_interface *interface, double seconds) {
  cJSON *batching = cJSON_AddObjectToObject(json, "sequence_batching");
  td_json_add_int(batching, "max_sequence_idle_microseconds", (int64_t)(seconds * 1e6));
  cJSON *list = cJSON_AddArrayToObject(batching, "state");
  for (size_t i = 0; i < interface->state.count; i++) {
    const td_state_link *link = &interface->state.items[i];
    if (link->output == TD_NO_OUTPUT) continue;
    td_tensor input = td_port_tensor(&interface->inputs.items[link->input]);
    cJSON *state = td_json_append_object(list);
    td_json_add_string(state, "input_name", input.name);
    td_json_add_string(state, "output_name", interface->outputs.items[link->output].tensor.name);
    add_type_and_dims(state, &input, false);
  }
}

void td_serve_model_config(const td_call *call) {
  if (td_is_refused(call, td_model_check_ready(call->model))) return;
  const td_version *version = call->model->serving;
  const td_interface *interface = &version->interface;
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", version->name);
  td_json_add_string(json, "platform", version->model.description.format);
  td_json_add_string(json, "backend", "tensord");
  td_json_add_int(json, "max_batch_size", interface->is_batching ? INT32_MAX : 0);
  add_ports(json, "input", "output", interface, as_config);
  mark_optional(cJSON_GetObjectItemCaseSensitive(json, "input"), interface);
  if (interface->state.count)
    add_sequence_batching(json, interface, call->daemon->engine.limits.sequence_seconds);
  td_reply_json(call->request, 200, json);
}

static void add_tally(cJSON *json, const char *key, td_tally tally) {
  cJSON *pair = cJSON_AddObjectToObject(json, key);
  td_json_add_int(pair, "count", tally.count);
  td_json_add_int(pair, "ns", tally.ns);
}

static int64_t epoch_milliseconds(int64_t monotonic_ns) {
  struct timespec now = td_wall_time();
  return now.tv_sec * INT64_C(1000) + (now.tv_nsec - (td_now_ns() - monotonic_ns)) / 1000000;
}

static void add_statistics(td_arena *arena, cJSON *json, const td_model *model) {
  static const char *const phase_keys[TD_PHASES] = {"queue", "compute_input", "compute_infer",
                                                    "compute_output"};
  const td_model_metrics *metrics = &model->metrics;
  td_json_add_string(json, "name", model->config->name);
  td_json_add_string(json, "version", td_version_text(arena, model->serving));
  td_json_add_int(json, "last_inference",
                  metrics->last_ns ? epoch_milliseconds(metrics->last_ns) : 0);
  td_json_add_int(json, "inference_count", metrics->batch_items);
  td_json_add_int(json, "execution_count", metrics->runs);
  cJSON *times = cJSON_AddObjectToObject(json, "inference_stats");
  add_tally(times, "success", metrics->successes);
  add_tally(times, "fail", metrics->failures);
  for (int i = 0; i < TD_PHASES; i++)
    add_tally(times, phase_keys[i], (td_tally){metrics->successes.count, metrics->phase_ns[i]});
  // Clients read these unchecked. Replies are not cached, and batches are not counted by size.
  add_tally(times, "cache_hit", (td_tally){0});
  add_tally(times, "cache_miss", (td_tally){0});
  cJSON_AddArrayToObject(json, "batch_stats");
  cJSON_AddObjectToObject(json, "response_stats");
  cJSON_AddArrayToObject(json, "memory_usage");
}

void td_serve_statistics(const td_call *call) {
  if (call->model && td_is_refused(call, td_model_check_ready(call->model))) return;
  const td_registry *registry = &call->daemon->registry;
  cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "model_stats");
  for (size_t i = 0; i < registry->count; i++) {
    const td_model *model = registry->models[i];
    if (model->serving && (!call->model || model == call->model))
      add_statistics(&call->request->arena, td_json_append_object(list), model);
  }
  td_reply_json(call->request, 200, json);
}
