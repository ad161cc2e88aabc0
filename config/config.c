#include "config/config.h"

#include <string.h>

#include "base/checked.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"

enum { MAX_COMPILE_JOBS = 64, BUFFERED_REQUESTS = 2 };
#define MIB (INT64_C(1) << 20)

td_config td_config_defaults(void) {
  return (td_config){.http = TD_DEFAULT_HTTP,
                     .log_level = TD_LOG_INFO,
                     .cache_bytes = 2048 * MIB,
                     .limits = {.request_bytes = 256 * MIB,
                                .tensor_bytes = 1024 * MIB,
                                .connections = 512,
                                .compile_jobs = 2,
                                .queue = 128,
                                .sequences = 1024,
                                .specialisations = 16,
                                .iterations = 1000000,
                                .request_seconds = 30,
                                .run_seconds = 3600,
                                .compile_seconds = 600,
                                .sequence_seconds = 60}};
}

static td_status read_socket(const td_schema_context *context, const td_yaml *value, void *path) {
  bool is_file = value->text && !td_is_off(value->text) && !td_socket_is_abstract(value->text);
  return (is_file ? td_read_path : td_read_text)(context, value, path);
}

static td_status read_http(const td_schema_context *context, const td_yaml *value, void *text) {
  TD_TRY(td_read_text(context, value, text));
  return td_is_off(value->text) ? TD_OK : td_check_tcp_address(value->text);
}

static td_status read_log_level(const td_schema_context *context, const td_yaml *value, void *out) {
  static const char *const names[] = {[TD_LOG_ERROR] = "error",
                                      [TD_LOG_WARNING] = "warning",
                                      [TD_LOG_INFO] = "info",
                                      [TD_LOG_DEBUG] = "debug"};
  const char *name;
  TD_TRY(td_read_text(context, value, &name));
  for (td_log_level level = TD_LOG_ERROR; level <= TD_LOG_DEBUG; level++) {
    if (!td_streq(name, names[level])) continue;
    *(td_log_level *)out = level;
    return TD_OK;
  }
  return td_fail(TD_INVALID, "\"%s\" is not error, warning, info or debug", name);
}

static const td_setting listen_settings[] = {
    {"http", read_http, offsetof(td_config, http)},
    {"socket", read_socket, offsetof(td_config, socket)},
    {"token_file", td_read_path, offsetof(td_config, token_file)},
    {"allow_anonymous", td_read_flag, offsetof(td_config, allow_anonymous)},
    {"shared_memory", td_read_flag, offsetof(td_config, shared_memory)},
    {"allow_push", td_read_flag, offsetof(td_config, allow_push)},
    {"strict_readiness", td_read_flag, offsetof(td_config, strict_readiness)},
    {0},
};

static const td_setting cache_settings[] = {
    {"dir", td_read_path, offsetof(td_config, cache_folder)},
    {"max_size", td_read_size, offsetof(td_config, cache_bytes)},
    {0},
};

static const td_setting limit_settings[] = {
    {"max_memory", td_read_size, offsetof(td_config, limits.memory_bytes)},
    {"max_request", td_read_size, offsetof(td_config, limits.request_bytes)},
    {"max_buffered", td_read_size, offsetof(td_config, limits.buffered_bytes)},
    {"max_tensor", td_read_size, offsetof(td_config, limits.tensor_bytes)},
    {"max_queue", td_read_count, offsetof(td_config, limits.queue)},
    {"max_iterations", td_read_count, offsetof(td_config, limits.iterations)},
    {"max_connections", td_read_count, offsetof(td_config, limits.connections)},
    {"max_compile_jobs", td_read_count, offsetof(td_config, limits.compile_jobs)},
    {"max_sequences", td_read_count, offsetof(td_config, limits.sequences)},
    {"max_specialisations", td_read_count, offsetof(td_config, limits.specialisations)},
    {"request_timeout", td_read_duration, offsetof(td_config, limits.request_seconds)},
    {"run_timeout", td_read_duration, offsetof(td_config, limits.run_seconds)},
    {"compile_timeout", td_read_duration, offsetof(td_config, limits.compile_seconds)},
    {"sequence_timeout", td_read_duration, offsetof(td_config, limits.sequence_seconds)},
    {0},
};

static const td_setting vta_settings[] = {
    {"config", td_read_path, offsetof(td_config, vta.config)},
    {"bitstream", td_read_path, offsetof(td_config, vta.bitstream)},
    {"memory", td_read_path, offsetof(td_config, vta.memory)},
    {"timeout", td_read_duration, offsetof(td_config, vta.timeout_seconds)},
    {"coherent", td_read_flag, offsetof(td_config, vta.coherent)},
    {"strict", td_read_flag, offsetof(td_config, vta.strict)},
    {"library", td_read_path, offsetof(td_config, vta.library)},
    {"waveforms", td_read_path, offsetof(td_config, vta.waveforms)},
    {0},
};

static const td_setting settings[] = {
    {"models", td_read_model_configs, offsetof(td_config, models)},
    {"listen", .section = listen_settings},
    {"cache", .section = cache_settings},
    {"log_level", read_log_level, offsetof(td_config, log_level)},
    {"threads", td_read_count, offsetof(td_config, threads)},
    {"limits", .section = limit_settings},
    {"vta", .section = vta_settings},
    {0},
};

static td_status parse(td_arena *arena, td_bytes text, const char *folder, td_config *config) {
  const td_yaml *root;
  TD_TRY(td_yaml_parse(arena, text, &root));
  if (root->kind == TD_YAML_NULL) return td_fail(TD_INVALID, "the file is empty");
  return td_read_settings(&(td_schema_context){arena, folder}, root, settings, config);
}

// Text from a web page brings these. They look like spaces, so the error alone would baffle.
static td_status blame_no_break_space(td_status status, td_bytes text) {
  const uint8_t *found = status && text.size ? memmem(text.data, text.size, "\xc2\xa0", 2) : NULL;
  if (!found) return status;
  size_t line = 1;
  for (const uint8_t *at = text.data; at < found; at++) line += *at == '\n';
  return td_context(status, "line %zu has a no-break space, which is no space to YAML", line);
}

td_status td_config_parse(td_arena *arena, td_bytes text, const char *folder, td_config *config) {
  return blame_no_break_space(parse(arena, text, folder, config), td_as_utf8(arena, text));
}

td_status td_config_read(td_arena *arena, const char *path, td_config *config) {
  td_bytes text;
  TD_TRY(td_read_file(arena, path, &text));
  return td_context(td_config_parse(arena, text, td_path_folder(arena, path), config), "%s", path);
}

static td_status finish_limits(td_limits *limits) {
  if (!limits->buffered_bytes)
    limits->buffered_bytes = td_max64(BUFFERED_REQUESTS * limits->request_bytes, 64 * MIB);
  if (limits->buffered_bytes < limits->request_bytes)
    return td_fail(TD_INVALID, "limits.max_buffered is less than limits.max_request");
  if (limits->compile_jobs > MAX_COMPILE_JOBS)
    return td_fail(TD_INVALID, "limits.max_compile_jobs can be at most %d", MAX_COMPILE_JOBS);
  return TD_OK;
}

td_status td_config_check_exposed(const td_config *config, const char *address) {
  if (config->token_file || config->allow_anonymous) return TD_OK;
  return td_fail(TD_INVALID,
                 "%s can be reached from other machines, which needs listen.token_file or "
                 "listen.allow_anonymous: true",
                 address);
}

td_status td_config_finish(td_arena *arena, td_config *config) {
  if (!config->cache_folder) config->cache_folder = td_default_cache_folder(arena);
  if (!config->socket) config->socket = td_default_socket(arena, config->cache_folder);
  if (config->socket && td_is_off(config->socket)) config->socket = NULL;
  if (td_is_off(config->http)) config->http = NULL;
  TD_TRY(finish_limits(&config->limits));
  if (config->vta.waveforms && !config->vta.library)
    return td_fail(TD_INVALID, "vta.waveforms needs vta.library: only hardware has signals");

  td_address address;
  if (config->threads > TD_MAX_THREADS)
    return td_fail(TD_INVALID, "there can be at most %d threads", TD_MAX_THREADS);
  if (!config->http && !config->socket)
    return td_fail(TD_INVALID, "listen.http and listen.socket are both off");
  if (config->socket) TD_TRY(td_unix_address(config->socket, &address));
  if (!config->http) return TD_OK;
  TD_TRY(td_tcp_address(config->http, &address));
  return td_address_is_loopback(&address) ? TD_OK : td_config_check_exposed(config, config->http);
}
