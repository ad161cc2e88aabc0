// The daemon's settings (docs/configuration.md). Everything lives in the arena it was read into.
#pragma once

#include "base/log.h"
#include "config/address.h"
#include "config/model_config.h"

enum { TD_MAX_THREADS = 1024 };

typedef struct {
  int64_t request_bytes;  // one body
  int64_t buffered_bytes; // all bodies and outputs together
  int64_t tensor_bytes;
  int64_t iterations;   // of all the loops of one run
  int64_t memory_bytes; // 0: nothing is refused
  int64_t connections, compile_jobs;
  int64_t queue, sequences, specialisations; // for each model
  double request_seconds, run_seconds, compile_seconds, sequence_seconds;
} td_limits;

typedef struct {
  const char *config, *bitstream, *memory, *library, *waveforms;
  double timeout_seconds; // 0: the driver's default
  bool coherent, strict;
} td_vta_section;

typedef struct {
  const char *http, *socket; // after td_config_finish, NULL means off
  const char *token_file;
  bool allow_anonymous, shared_memory, allow_push, strict_readiness;
  td_log_level log_level;
  const char *cache_folder;
  int64_t cache_bytes;
  int64_t threads; // 0: as many as there are cores
  td_limits limits;
  td_vta_section vta;
  td_model_configs models;
} td_config;

// Start from the defaults, read a file, apply the command line, and then finish.
td_config td_config_defaults(void);
td_status td_config_parse(td_arena *arena, td_bytes text, const char *folder, td_config *config);
td_status td_config_read(td_arena *arena, const char *path, td_config *config);
// Fills in and checks what depends on several settings.
td_status td_config_finish(td_arena *arena, td_config *config);

// Fails unless the config says who may use a listener that other machines can reach.
td_status td_config_check_exposed(const td_config *config, const char *address);
