// The daemon's parts, and its life from start to SIGTERM.
#pragma once

#include "daemon/gpu_recovery.h"
#include "daemon/http/server.h"
#include "daemon/models/registry.h"
#include "daemon/refusals.h"
#include "daemon/regions.h"
#include "daemon/state/place.h"
#include "daemon/systemd.h"

typedef struct {
  const td_arguments *arguments;
  td_settings *first_settings, *settings;
  td_status config_error; // of the last reload
  bool has_last_config;   // it started with the last good one, and the file is still broken
  td_watch *config_watch;

  struct event_base *base;
  td_systemd systemd;
  td_http_server http;
  td_engine engine;
  td_registry registry;
  td_regions regions;
  td_refusals refusals;
  td_gpu_recovery gpus;
  td_place place;
  int64_t started_ns;
  bool is_stopping;
  bool restarts; // it stops only to make way for a new process
} td_daemon;

// Serves until SIGTERM or SIGINT, and then finishes the requests that it has.
td_status td_daemon_run(td_arena *arena, const td_arguments *arguments);
// What /v2/health/ready answers.
bool td_daemon_is_ready(const td_daemon *daemon);
// Reads the config again. If it is refused, nothing changes but `config_error`.
void td_daemon_reload(td_daemon *daemon, bool rereads_models);
// Adds and removes the models that exist only as pushes.
void td_daemon_refresh_models(td_daemon *daemon);
