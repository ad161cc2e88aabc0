// The config file and the command line as they were at one moment. A reload makes new settings, and
// whoever still works from the old ones holds a reference.
#pragma once

#include "base/command_line.h"
#include "config/config.h"
#include "devices/device.h"

// They take precedence over the config.
typedef struct {
  const char *config, *http, *socket, *cache_folder, *state_folder;
  int64_t threads;
  bool shared_memory;
  td_words models;
  char *const *argv;
} td_arguments;

// The files that settings are made of, in UTF-8. NULL for one that there is not.
typedef struct {
  const char *config, *token, *vta;
} td_settings_texts;

typedef struct {
  td_arena arena;
  size_t references;
  td_settings_texts texts;
  td_config config;
  const char *token; // NULL without listen.token_file
  td_device_settings devices;
  td_digest devices_digest; // of those, and of the contents of their files
} td_settings;

// `files` receives the paths that the settings depend on, also after a failure.
td_status td_settings_read(const td_arguments *arguments, td_arena *arena, td_words *files,
                           td_settings **out);
// From the texts of earlier settings. A token file that can be read still counts.
td_status td_settings_restore(const td_arguments *arguments, const td_settings_texts *texts,
                              td_settings **out);
td_settings *td_settings_retain(td_settings *settings);
void td_settings_release(td_settings *settings);

// `header` is the value of Authorization, or NULL. The time taken says nothing about the token.
bool td_settings_accept_token(const td_settings *settings, const char *header);
// The names of the settings that differ, among those that are read only at the start.
td_words td_settings_needing_restart(td_arena *arena, const td_config *running,
                                     const td_config *wanted);
