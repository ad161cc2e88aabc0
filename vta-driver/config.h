// VTA's parameters. The instruction set follows from them, and no register reports them.
#pragma once

#include "base/json.h"

typedef enum {
  TD_VTA_UOP,
  TD_VTA_WGT,
  TD_VTA_INP,
  TD_VTA_ACC,
  TD_VTA_OUT,
  TD_VTA_ACC_8BIT, // int8 in DRAM, widened into ACC
  TD_VTA_MEMORY_COUNT,
} td_vta_memory;

// What a config's TARGET names: a board, or the simulator with the timing of one.
typedef struct {
  const char *name;
  enum { TD_VTA_HLS, TD_VTA_CHISEL } design;
  int bus_bytes, megahertz;
  const char *chip; // as the device tree names it; NULL for the simulator
  uint64_t register_base;
  uint64_t dram_bytes, dram_offset; // how much the device reaches, and at which address it sees it
} td_vta_platform;

typedef struct {
  const td_vta_platform *platform;
  int version; // the last number of HW_VER
  int log_inp_width, log_wgt_width, log_acc_width, log_batch, log_block;
  int log_uop_bytes, log_inp_bytes, log_wgt_bytes, log_acc_bytes;
} td_vta_config;

// The simulator with the parameters of the published bitstreams.
td_vta_config td_vta_default_config(void);
td_status td_vta_config_from_json(const cJSON *json, td_vta_config *out);
td_status td_vta_config_parse(td_bytes text, td_vta_config *out);
td_status td_vta_config_read(const char *path, td_vta_config *out);
// "0.0.1" or "0.0.2".
td_status td_vta_config_set_version(td_vta_config *config, const char *version);

// TVM's name for a config, with the version after it: "pynq_1x16_i8w8a32_15_15_18_17_v2".
const char *td_vta_config_name(td_arena *arena, const td_vta_config *config);
// Without a version it means 0.0.2, and a platform alone means the default parameters.
td_status td_vta_config_from_name(const char *name, td_vta_config *out);
// Whether a stream that was made for one is right on the other.
bool td_vta_same_isa(const td_vta_config *a, const td_vta_config *b);

static inline bool td_vta_is_board(const td_vta_config *config) { return config->platform->chip; }
static inline int64_t td_vta_batch(const td_vta_config *config) { return 1 << config->log_batch; }
static inline int64_t td_vta_block(const td_vta_config *config) { return 1 << config->log_block; }

// A memory is an array of elements, each a small matrix of lanes. Widths are those in DRAM.
int64_t td_vta_lanes(const td_vta_config *config, td_vta_memory memory);
int td_vta_lane_bits(const td_vta_config *config, td_vta_memory memory);
int64_t td_vta_element_bytes(const td_vta_config *config, td_vta_memory memory);
int td_vta_log_depth(const td_vta_config *config, td_vta_memory memory);
static inline int64_t td_vta_depth(const td_vta_config *config, td_vta_memory memory) {
  return INT64_C(1) << td_vta_log_depth(config, memory);
}
const char *td_vta_memory_name(td_vta_memory memory);
