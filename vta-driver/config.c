#include "vta-driver/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "vta-driver/isa.h"

#define GIB (UINT64_C(1) << 30)

static const td_vta_platform platforms[] = {
    {"sim", TD_VTA_HLS, 8, 100},
    {"tsim", TD_VTA_CHISEL, 8, 100},
    {"pynq", TD_VTA_HLS, 8, 100, "xlnx,zynq-7000", 0x43C00000, GIB},
    {"ultra96", TD_VTA_HLS, 16, 333, "xlnx,zynqmp", 0xA0000000, 2 * GIB},
    {"zcu104", TD_VTA_HLS, 16, 333, "xlnx,zynqmp", 0xA0000000, 2 * GIB},
    {"de10nano", TD_VTA_CHISEL, 8, 100, "altr,socfpga-cyclone5", 0xFF220000, GIB, 2 * GIB},
};

// In the order of a config's name.
static const struct parameter {
  const char *key;
  size_t offset;
  int least, most;
  const char *prefix; // in the name
  bool is_named_by_power;
} parameters[] = {
    {"LOG_BATCH", offsetof(td_vta_config, log_batch), 0, 7, "_", true},
    {"LOG_BLOCK", offsetof(td_vta_config, log_block), 0, 7, "x", true},
    {"LOG_INP_WIDTH", offsetof(td_vta_config, log_inp_width), 0, 4, "_i", true},
    {"LOG_WGT_WIDTH", offsetof(td_vta_config, log_wgt_width), 0, 4, "w", true},
    {"LOG_ACC_WIDTH", offsetof(td_vta_config, log_acc_width), 3, 5, "a", true},
    {"LOG_UOP_BUFF_SIZE", offsetof(td_vta_config, log_uop_bytes), 2, 24, "_"},
    {"LOG_INP_BUFF_SIZE", offsetof(td_vta_config, log_inp_bytes), 0, 24, "_"},
    {"LOG_WGT_BUFF_SIZE", offsetof(td_vta_config, log_wgt_bytes), 0, 24, "_"},
    {"LOG_ACC_BUFF_SIZE", offsetof(td_vta_config, log_acc_bytes), 0, 24, "_"},
};

static int value_of(const td_vta_config *config, const struct parameter *parameter) {
  return *(const int *)((const char *)config + parameter->offset);
}

static td_status set_value(td_vta_config *config, const struct parameter *parameter,
                           int64_t value) {
  if (value < parameter->least || value > parameter->most)
    return td_fail(TD_INVALID, "%s is %" PRId64 ", but must be %d to %d", parameter->key, value,
                   parameter->least, parameter->most);
  *(int *)((char *)config + parameter->offset) = (int)value;
  return TD_OK;
}

static td_status set_platform(td_vta_config *config, const char *name, size_t length) {
  for (size_t i = 0; i < TD_COUNT(platforms); i++) {
    config->platform = &platforms[i];
    if (strlen(platforms[i].name) == length && !strncmp(platforms[i].name, name, length))
      return TD_OK;
  }
  return td_fail(TD_UNSUPPORTED,
                 "TARGET is \"%.*s\", not sim, tsim, pynq, ultra96, zcu104 or de10nano",
                 (int)length, name);
}

static int log_lanes(const td_vta_config *config, td_vta_memory memory) {
  if (memory == TD_VTA_UOP) return 0;
  return config->log_block + (memory == TD_VTA_WGT ? config->log_block : config->log_batch);
}

static int log_lane_bits(const td_vta_config *config, td_vta_memory memory) {
  switch (memory) {
  case TD_VTA_UOP: return 5;
  case TD_VTA_WGT: return config->log_wgt_width;
  case TD_VTA_ACC: return config->log_acc_width;
  case TD_VTA_ACC_8BIT: return 3;
  default: return config->log_inp_width;
  }
}

static int log_element_bytes(const td_vta_config *config, td_vta_memory memory) {
  return log_lanes(config, memory) + log_lane_bits(config, memory) - 3;
}

int64_t td_vta_lanes(const td_vta_config *config, td_vta_memory memory) {
  return INT64_C(1) << log_lanes(config, memory);
}

int td_vta_lane_bits(const td_vta_config *config, td_vta_memory memory) {
  return 1 << log_lane_bits(config, memory);
}

int64_t td_vta_element_bytes(const td_vta_config *config, td_vta_memory memory) {
  return td_vta_lanes(config, memory) * td_vta_lane_bits(config, memory) / 8;
}

int td_vta_log_depth(const td_vta_config *config, td_vta_memory memory) {
  const int log_bytes[] = {config->log_uop_bytes, config->log_wgt_bytes, config->log_inp_bytes,
                           config->log_acc_bytes};
  if (memory > TD_VTA_ACC) memory = TD_VTA_ACC;
  return log_bytes[memory] - log_element_bytes(config, memory);
}

const char *td_vta_memory_name(td_vta_memory memory) {
  static const char *const names[] = {"UOP", "WGT", "INP", "ACC", "OUT", "ACC_8BIT"};
  return memory < TD_VTA_MEMORY_COUNT ? names[memory] : "?";
}

td_vta_config td_vta_default_config(void) {
  return (td_vta_config){&platforms[0], 2, 3, 3, 5, 0, 4, 15, 15, 18, 17};
}

static bool same_parameters(const td_vta_config *a, const td_vta_config *b) {
  for (size_t i = 0; i < TD_COUNT(parameters); i++)
    if (value_of(a, &parameters[i]) != value_of(b, &parameters[i])) return false;
  return true;
}

bool td_vta_same_isa(const td_vta_config *a, const td_vta_config *b) {
  return a->version == b->version && same_parameters(a, b);
}

static td_status check_board(const td_vta_config *config) {
  const td_vta_platform *board = config->platform;
  td_vta_config fixed = td_vta_default_config();
  if (board->design == TD_VTA_CHISEL && !same_parameters(config, &fixed))
    return td_fail(TD_INVALID, "the design for %s is always built with the default parameters",
                   board->name);
  for (td_vta_memory memory = TD_VTA_WGT; memory <= TD_VTA_ACC; memory++)
    if (td_vta_element_bytes(config, memory) < board->bus_bytes)
      return td_fail(TD_INVALID, "an element of %s is smaller than the %d-byte bus of %s",
                     td_vta_memory_name(memory), board->bus_bytes, board->name);
  return TD_OK;
}

static td_status check(const td_vta_config *config) {
  for (td_vta_memory memory = TD_VTA_WGT; memory <= TD_VTA_ACC; memory++) {
    if (log_element_bytes(config, memory) < 0)
      return td_fail(TD_INVALID, "an element of %s is less than a byte",
                     td_vta_memory_name(memory));
    if (td_vta_log_depth(config, memory) < 0)
      return td_fail(TD_INVALID, "the %s buffer is smaller than one element",
                     td_vta_memory_name(memory));
  }
  TD_TRY(td_vta_check_formats(config));
  return td_vta_is_board(config) ? check_board(config) : TD_OK;
}

td_status td_vta_config_set_version(td_vta_config *config, const char *version) {
  config->version = td_streq(version, "0.0.1") ? 1 : td_streq(version, "0.0.2") ? 2 : 0;
  if (config->version) return check(config);
  return td_fail(TD_UNSUPPORTED, "HW_VER is \"%s\", not 0.0.1 or 0.0.2", version);
}

td_status td_vta_config_from_json(const cJSON *json, td_vta_config *out) {
  const char *target, *version;
  TD_TRY(td_json_string(json, "TARGET", &target));
  TD_TRY(set_platform(out, target, strlen(target)));
  TD_TRY(td_json_string(json, "HW_VER", &version));
  for (size_t i = 0; i < TD_COUNT(parameters); i++) {
    int64_t value;
    TD_TRY(td_json_int(json, parameters[i].key, &value));
    TD_TRY(set_value(out, &parameters[i], value));
  }
  return td_vta_config_set_version(out, version);
}

td_status td_vta_config_parse(td_bytes text, td_vta_config *out) {
  cJSON *json;
  TD_TRY(td_json_parse(text, &json));
  td_status status = td_vta_config_from_json(json, out);
  cJSON_Delete(json);
  return status;
}

td_status td_vta_config_read(const char *path, td_vta_config *out) {
  td_arena arena = {0};
  td_bytes text;
  td_status status = td_read_file(&arena, path, &text);
  if (!status) status = td_context(td_vta_config_parse(text, out), "%s", path);
  td_arena_release(&arena);
  return status;
}

const char *td_vta_config_name(td_arena *arena, const td_vta_config *config) {
  td_text name = {0};
  td_text_puts(&name, config->platform->name);
  for (size_t i = 0; i < TD_COUNT(parameters); i++) {
    int value = value_of(config, &parameters[i]);
    td_text_printf(&name, "%s%d", parameters[i].prefix,
                   parameters[i].is_named_by_power ? 1 << value : value);
  }
  td_text_printf(&name, "_v%d", config->version);
  return td_arena_adopt(arena, name.data);
}

static td_status not_a_name(void) {
  return td_fail(TD_INVALID, "it is not of the form pynq_1x16_i8w8a32_15_15_18_17");
}

static td_status parse_name(const char *at, td_vta_config *out) {
  *out = td_vta_default_config();
  TD_TRY(set_platform(out, at, strcspn(at, "_")));
  if (!*(at += strcspn(at, "_"))) return TD_OK;
  for (size_t i = 0; i < TD_COUNT(parameters); i++) {
    if (!td_starts_with(at, parameters[i].prefix)) return not_a_name();
    char *end;
    long value = strtol(at + strlen(parameters[i].prefix), &end, 10);
    if (value < 1 || (parameters[i].is_named_by_power && value & (value - 1))) return not_a_name();
    TD_TRY(set_value(out, &parameters[i],
                     parameters[i].is_named_by_power ? __builtin_ctzl(value) : value));
    at = end;
  }
  out->version = td_streq(at, "_v1") ? 1 : 2;
  return !*at || td_streq(at, "_v1") || td_streq(at, "_v2") ? check(out) : not_a_name();
}

td_status td_vta_config_from_name(const char *name, td_vta_config *out) {
  return td_context(parse_name(name, out), "the VTA model \"%s\"", name);
}
