// tensord: serves models over HTTP and a Unix socket.
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/npy.h"
#include "daemon/daemon.h"
#include "daemon/state/cover.h"
#include "devices/target.h"

static const char usage[] =
    "Usage: tensord [OPTION...] [MODEL...]\n"
    "Serves models over the Open Inference Protocol. Each MODEL is served under its file's stem.\n"
    "Options take precedence over the config. SIGHUP, or a change to a file, reloads.\n";

static td_status check_readable(const char *path) {
  int fd;
  uint64_t size;
  TD_TRY(td_open_file(path, &fd, &size));
  close(fd);
  return TD_OK;
}

static td_status check_arrays(td_arena *arena, const td_named_texts *files) {
  td_tensor array;
  for (size_t i = 0; i < files->count; i++)
    TD_TRY(td_npy_read(arena, files->items[i].value, &array));
  return TD_OK;
}

static td_status check_model(td_arena *arena, const td_model_config *model) {
  td_target target;
  td_words files = td_configured_files(arena, model);
  for (size_t i = 0; i < files.count; i++) TD_TRY(check_readable(files.items[i]));
  TD_TRY(check_arrays(arena, &model->check.inputs));
  TD_TRY(check_arrays(arena, &model->check.outputs));
  return td_target_parse(arena, model->target, &target);
}

static td_status check_config(td_arena *arena, const td_config *config) {
  for (size_t i = 0; i < config->models.count; i++)
    TD_TRY(td_context(check_model(arena, &config->models.items[i]), "model \"%s\"",
                      config->models.items[i].name));
  printf("the config is valid, with %zu model%s\n", config->models.count,
         config->models.count == 1 ? "" : "s");
  return TD_OK;
}

static td_status check(td_arena *arena, const td_arguments *given) {
  td_settings *settings;
  TD_TRY(td_settings_read(given, arena, &(td_words){0}, &settings));
  td_status status = check_config(arena, &settings->config);
  td_settings_release(settings);
  return status;
}

int main(int argc, char **argv) {
  td_arena arena = {0};
  td_arguments given = {.argv = argv};
  const char *threads = NULL;
  bool only_checks = false, uses_syslog = false;
  const td_option options[] = {
      {"--config", "FILE", "a YAML config", .value = &given.config},
      {"--check", NULL, "validate the config and exit", .flag = &only_checks},
      {"--http", "HOST:PORT", "the TCP address, or off (default: 127.0.0.1:8000)",
       .value = &given.http},
      {"--socket", "PATH", "the Unix socket, or off (default: tensord.sock in $XDG_RUNTIME_DIR)",
       .value = &given.socket},
      {"--shared-memory", NULL, "let clients pass tensors in shared memory",
       .flag = &given.shared_memory},
      {"--cache-dir", "DIR", "where compiled models are kept (default: $XDG_CACHE_HOME/tensord)",
       .value = &given.cache_folder},
      {"--state-dir", "DIR",
       "where pushes and good versions are kept, or off (default: $XDG_STATE_HOME/tensord)",
       .value = &given.state_folder},
      {"--threads", "N", "threads for CPU kernels (default: one per fast core)", .value = &threads},
      {"--syslog", NULL, "log to syslog, or Android's logcat, instead of standard error",
       .flag = &uses_syslog},
  };
  given.models = td_parse_command_line(
      &arena, &(td_command_line){usage, options, TD_COUNT(options)}, argc, argv);
  if (!given.config && !given.models.count) td_exit_usage("give a model or --config");
  if (threads && (!td_parse_int(threads, &given.threads) || given.threads < 1))
    td_exit_usage("--threads must be at least 1");
  if (uses_syslog) td_log_to_syslog();

  td_status status = (only_checks ? check : td_daemon_run)(&arena, &given);
  td_arena_release(&arena);
  return td_exit_status(status);
}
