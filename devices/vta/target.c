#include "devices/vta/target.h"

#include <string.h>

#include "base/memory.h"
#include "vta-driver/driver.h"

#define AUTOMATIC_KEY "auto"

static const char *model_of(const td_target *target) {
  const char *model = td_spec_text(&target->spec, "model", "unknown");
  return td_streq(model, "unknown") ? NULL : model;
}

td_status td_vta_read_settings(const td_vta_settings *settings, td_vta_config *out) {
  if (!settings->config) return td_vta_config_from_name("tsim", out);
  TD_TRY(settings->config_text
             ? td_context(td_vta_config_parse(td_bytes_of(settings->config_text), out), "%s",
                          settings->config)
             : td_vta_config_read(settings->config, out));
  if (!settings->library || !td_vta_is_board(out)) return TD_OK;
  return td_fail(TD_INVALID, "vta.library is for tsim, but the TARGET of %s is %s",
                 settings->config, out->platform->name);
}

td_status td_vta_check_library(const td_vta_settings *settings) {
  td_vta_options options = {.library = settings->library};
  td_vta *vta;
  TD_TRY(td_vta_read_settings(settings, &options.config));
  TD_TRY(td_vta_open(&options, &vta));
  td_vta_close(vta);
  return TD_OK;
}

static td_status read_config(const td_target *target, const td_vta_settings *usual,
                             td_vta_config *out) {
  bool has_parameters = model_of(target) && strchr(model_of(target), '_');
  const char *path = td_spec_text(&target->spec, "config", NULL);
  *out = td_vta_default_config();
  if (path) TD_TRY(td_vta_config_read(path, out));
  else if (usual->config && !has_parameters) TD_TRY(td_vta_read_settings(usual, out));
  else if (model_of(target)) TD_TRY(td_vta_config_from_name(model_of(target), out));
  const char *version = td_spec_text(&target->spec, "hw_ver", NULL);
  return version ? td_vta_config_set_version(out, version) : TD_OK;
}

td_status td_vta_read_target(const td_target *target, td_vta_target *out) {
  const char *mode = td_spec_text(&target->spec, "requantize", "exact");
  if (!td_streq(mode, "exact") && !td_streq(mode, "approximate"))
    return td_fail(TD_INVALID, "-requantize is \"%s\", not exact or approximate", mode);
  out->tolerance = td_streq(mode, "approximate");
  out->is_automatic = td_spec_has_key(&target->spec, AUTOMATIC_KEY);
  return read_config(target, &(td_vta_settings){0}, &out->config);
}

td_status td_vta_check_compilable(const td_vta_config *config) {
  if (td_vta_lane_bits(config, TD_VTA_INP) != 8 || td_vta_lane_bits(config, TD_VTA_WGT) != 8 ||
      td_vta_lane_bits(config, TD_VTA_ACC) != 32)
    return td_fail(TD_UNSUPPORTED, "models need a VTA with inputs and weights of 8 bits, and "
                                   "accumulators of 32");
  if (td_vta_block(config) < 2 || td_vta_element_bytes(config, TD_VTA_INP) > TD_ALIGNMENT)
    return td_fail(TD_UNSUPPORTED,
                   "models need a VTA whose block is at least 2, and with its "
                   "batch makes at most %d lanes",
                   TD_ALIGNMENT);
  if (td_vta_is_board(config) && config->version > 1 &&
      td_vta_depth(config, TD_VTA_ACC) > td_vta_depth(config, TD_VTA_INP))
    return td_fail(TD_UNSUPPORTED, "with ACC deeper than INP, version 0.0.2 of the hardware "
                                   "misreads its micro-ops");
  return TD_OK;
}

td_status td_vta_adapt_target(td_arena *arena, const char *text, const td_device_settings *settings,
                              td_target *target) {
  td_vta_config config;
  if (td_streq(text, "auto") && settings->vta.config) {
    TD_TRY(td_vta_read_settings(&settings->vta, &config));
    if (!td_vta_is_board(&config)) return TD_OK;
    TD_TRY(td_target_parse(arena, "ext_dev -device=vta -keys=vta,cpu," AUTOMATIC_KEY, target));
  }
  if (!td_spec_has_key(&target->spec, TD_VTA)) return TD_OK;
  TD_TRY(read_config(target, &settings->vta, &config));
  td_spec_unset(arena, &target->spec, "config");
  td_spec_unset(arena, &target->spec, "hw_ver");
  td_spec_set_text(arena, &target->spec, "model", td_vta_config_name(arena, &config));
  return td_target_parse(arena, td_spec_print(arena, &target->spec), target);
}
