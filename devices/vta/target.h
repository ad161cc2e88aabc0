// What a target says about VTA (docs/vta.md).
#pragma once

#include "devices/device.h"
#include "vta-driver/config.h"

#define TD_VTA "vta"

typedef struct {
  td_vta_config config;
  int64_t tolerance; // by how many steps a requantisation may differ from the CPU's
  bool is_automatic; // "auto" chose it, so a model that VTA cannot help with is no mistake
} td_vta_target;

// The settings must name a config or a library. A library alone is a tsim with default parameters.
td_status td_vta_read_settings(const td_vta_settings *settings, td_vta_config *out);
// Loads their library, to see that it is hardware with their parameters. A model with free
// dimensions would not find out before its first request.
td_status td_vta_check_library(const td_vta_settings *settings);
// The config is the file that -config names, or else -model, or else the default.
td_status td_vta_read_target(const td_target *target, td_vta_target *out);
// The simulator takes more configs than the compiler can make right streams for.
td_status td_vta_check_compilable(const td_vta_config *config);
// Writes the config into -model, so that the target's text says everything. A target that names no
// config gets that of the settings, and so does "auto" if that is a board.
td_status td_vta_adapt_target(td_arena *arena, const char *text, const td_device_settings *settings,
                              td_target *target);
