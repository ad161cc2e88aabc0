#include "devices/targets/names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "devices/cpu/detect.h"
#include "devices/targets/kinds.h"

#define RASPBERRY_PI_4 "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -mattr=+neon -num-cores=4"
#define JETSON(arch, registers)                                                                    \
  "cuda -arch=" arch " -max_shared_memory_per_block=49152 -max_threads_per_block=1024"             \
  " -registers_per_block=" #registers
#define CARMEL_HOST(cores)                                                                         \
  " -host='llvm -mtriple=aarch64-linux-gnu -mcpu=carmel -num-cores=" #cores "'"
#define AWS_C5(cores) "llvm -keys=x86,cpu -mcpu=skylake-avx512 -num-cores=" #cores
// The least of a family's drivers. Each `supports_` option is there, or a device would fill it in.
#define VULKAN(model, shared, buffers, range, subgroup, bytes, shorts)                             \
  "vulkan -model='" model "' -max_shared_memory_per_block=" #shared                                \
  " -max_per_stage_descriptor_storage_buffer=" #buffers " -max_storage_buffer_range=" #range       \
  " -thread_warp_size=" #subgroup " -supports_8bit_buffer=" #bytes                                 \
  " -supports_16bit_buffer=" #shorts " -supports_float16=0 -supports_float64=0 "                   \
  "-supports_integer_dot_product=0 -supports_float_controls=0"

static const struct {
  const char *name, *target;
} tags[] = {
    {"raspberry-pi/4b-aarch64", RASPBERRY_PI_4 " -host='" RASPBERRY_PI_4 "'"},
    {"nvidia/jetson-nano", JETSON("sm_53", 32768)},
    {"nvidia/jetson-tx1", JETSON("sm_53", 32768)},
    {"nvidia/jetson-tx2", JETSON("sm_62", 32768)},
    {"nvidia/jetson-agx-xavier", JETSON("sm_72", 65536) CARMEL_HOST(8)},
    {"nvidia/jetson-orin-nano", JETSON("sm_87", 65536) CARMEL_HOST(6)},
    {"vulkan/raspberry-pi-5", VULKAN("V3D 7.1", 16384, 8, 1073741824, 16, 1, 1)},
    {"vulkan/mali", VULKAN("Mali", 32768, 4, 134217728, 16, 1, 1)},
    {"vulkan/adreno", VULKAN("Adreno", 16384, 16, 134217728, 64, 0, 0)},
    {"aws/cpu/c5.large", AWS_C5(1)},
    {"aws/cpu/c5.xlarge", AWS_C5(2)},
    {"aws/cpu/c5.2xlarge", AWS_C5(4)},
    {"aws/cpu/c5.4xlarge", AWS_C5(8)},
};

// A preset is a family and, within it, a board. A family without `needs_board` takes any model.
typedef struct {
  const char *name, *target;
  const char *usual_board; // if NULL, the family's name alone is no target
  bool needs_board;
} family;

static const family families[] = {
    {"arm_cpu", "llvm -keys=arm_cpu,cpu -device=arm_cpu"},
    {"riscv_cpu", "llvm -keys=arm_cpu,cpu -device=arm_cpu", "sifive-u54"},
    {"stm32", "c -device=arm_cpu", .needs_board = true},
    {"micro", "c", "host", true},
    {"mali", "opencl -device=mali", "unknown"},
    {"bifrost", "opencl -device=bifrost", "unknown"},
    {"adreno", "opencl -device=adreno", "unknown"},
    {"cuda", "cuda", "unknown"},
    {"vta", "ext_dev -keys=vta,cpu -device=vta", "unknown"},
};

#define ANDROID "-mtriple=arm64-linux-android -mattr=+neon"
#define ARMV7_VFP4 "-mtriple=armv7a-linux-gnueabihf -mattr=+neon,+vfp4,+thumb2"
#define AARCH64 "-mtriple=aarch64-linux-gnu -mattr=+neon"
#define RISCV32 "-mtriple=riscv32-unknown-linux-gnu -mabi=ilp32"
#define RISCV64 "-mtriple=riscv64-unknown-linux-gnu -mabi=lp64d"

typedef struct {
  const char *family, *name, *options;
  const char *model; // if it is not the name
} board;

static const board boards[] = {
    {"arm_cpu", "pixel2", ANDROID, "snapdragon835"},
    {"arm_cpu", "mate10", ANDROID, "kirin970"},
    {"arm_cpu", "mate10pro", ANDROID, "kirin970"},
    {"arm_cpu", "p20", ANDROID, "kirin970"},
    {"arm_cpu", "p20pro", ANDROID, "kirin970"},
    {"arm_cpu", "rasp3b", "-mtriple=armv7l-linux-gnueabihf -mattr=+neon", "bcm2837"},
    {"arm_cpu", "rasp4b", "-mtriple=armv8l-linux-gnueabihf -mattr=+neon -mcpu=cortex-a72",
     "bcm2711"},
    {"arm_cpu", "rasp4b64", AARCH64 " -mcpu=cortex-a72", "bcm2711"},
    {"arm_cpu", "rasp5", AARCH64 " -mcpu=cortex-a76", "bcm2712"},
    {"arm_cpu", "rk3399", AARCH64},
    {"arm_cpu", "rk3588", AARCH64 " -mcpu=cortex-a76"},
    {"arm_cpu", "ultra96", AARCH64},
    {"arm_cpu", "pynq", "-mtriple=armv7a-linux-eabi -mattr=+neon"},
    {"arm_cpu", "beagleai", ARMV7_VFP4 " -mcpu=cortex-a15"},
    {"arm_cpu", "stm32mp1", ARMV7_VFP4 " -mcpu=cortex-a7"},
    {"arm_cpu", "thunderx", AARCH64 ",+crc,+lse -mcpu=thunderxt88"},
    {"riscv_cpu", "sifive-e31", RISCV32 " -mcpu=sifive-e31"},
    {"riscv_cpu", "sifive-e76", RISCV32 " -mcpu=sifive-e76"},
    {"riscv_cpu", "sifive-u54", RISCV64 " -mcpu=sifive-u54"},
    {"riscv_cpu", "sifive-u74", RISCV64 " -mcpu=sifive-u74"},
    {"stm32", "stm32F0xx", "-mcpu=cortex-m0 -march=armv6-m"},
    {"stm32", "stm32G0xx", "-mcpu=cortex-m0plus -march=armv6-m"},
    {"stm32", "stm32L0xx", "-mcpu=cortex-m0plus -march=armv6-m"},
    {"stm32", "stm32F1xx", "-mcpu=cortex-m3 -march=armv7-m"},
    {"stm32", "stm32F2xx", "-mcpu=cortex-m3 -march=armv7-m"},
    {"stm32", "stm32L1xx", "-mcpu=cortex-m3 -march=armv7-m"},
    {"stm32", "stm32F4xx", "-mcpu=cortex-m4 -march=armv7e-m"},
    {"stm32", "stm32G4xx", "-mcpu=cortex-m4 -march=armv7e-m"},
    {"stm32", "stm32L4xx", "-mcpu=cortex-m4 -march=armv7e-m"},
    {"stm32", "stm32F7xx", "-mcpu=cortex-m7 -march=armv7e-m"},
    {"stm32", "stm32H7xx", "-mcpu=cortex-m7 -march=armv7e-m"},
    {"stm32", "stm32U5xx", "-mcpu=cortex-m33 -march=armv8-m"},
    {"micro", "host", ""},
    {"micro", "atsamd51", "-mcpu=cortex-m4"},
    {"micro", "cxd5602gg", "-mcpu=cortex-m4"},
    {"micro", "esp32", ""},
    {"micro", "imxrt10xx", "-mcpu=cortex-m7"},
    {"micro", "mps2_an521", "-mcpu=cortex-m33"},
    {"micro", "mps3_an547", "-mcpu=cortex-m55"},
    {"micro", "nrf52840", "-mcpu=cortex-m4"},
    {"micro", "nrf5340dk", "-mcpu=cortex-m33"},
    {"micro", "rp2040", "-mcpu=cortex-m0plus"},
    {"micro", "sam3x8e", "-mcpu=cortex-m3"},
    {"micro", "stm32f746xx", "-mcpu=cortex-m7 -march=armv7e-m"},
    {"micro", "stm32h7xx", "-mcpu=cortex-m7"},
    {"micro", "stm32l4r5zi", "-mcpu=cortex-m4"},
    {"micro", "stm32u5xx", "-mcpu=cortex-m33"},
    {"micro", "zynq_mp_r5", "-mcpu=cortex-r5"},
};

static td_status find_in_tag_file(td_arena *arena, const char *path, const char *name,
                                  const char **out) {
  td_bytes file;
  cJSON *json;
  TD_TRY(td_read_file(arena, path, &file));
  TD_TRY(td_context(td_json_parse(file, &json), "%s", path));
  const cJSON *tag = td_json_find(json, name);
  if (cJSON_IsString(tag)) *out = td_arena_strdup(arena, tag->valuestring);
  if (cJSON_IsObject(tag)) *out = td_arena_adopt(arena, cJSON_PrintUnformatted(tag));
  bool valid = cJSON_IsObject(json) && (!tag || *out);
  cJSON_Delete(json);
  return valid ? TD_OK : td_fail(TD_INVALID, "%s must map names to strings or objects", path);
}

static const char *users_tag_file(td_arena *arena) {
  const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
  if (!config || !*config) config = td_path_join(arena, home ? home : "/", ".config");
  return td_path_join(arena, config, "tensord/targets.json");
}

td_status td_expand_tag(td_arena *arena, const char *name, const char **out) {
  *out = NULL;
  const char *named = getenv("TENSORD_TARGETS"),
             *usual[] = {users_tag_file(arena), "/etc/tensord/targets.json"};
  if (named && *named) TD_TRY(find_in_tag_file(arena, named, name, out));
  for (size_t i = 0; i < TD_COUNT(usual) && !*out; i++)
    if (access(usual[i], F_OK) == 0) TD_TRY(find_in_tag_file(arena, usual[i], name, out));
  for (size_t i = 0; i < TD_COUNT(tags) && !*out; i++)
    if (td_streq(tags[i].name, name)) *out = tags[i].target;
  return TD_OK;
}

static const family *find_family(const char *name) {
  for (size_t i = 0; i < TD_COUNT(families); i++)
    if (td_streq(families[i].name, name)) return &families[i];
  return NULL;
}

// In any family if `within` is NULL.
static const board *find_board(const family *within, const char *name) {
  for (size_t i = 0; i < TD_COUNT(boards); i++)
    if (td_streq(boards[i].name, name) && (!within || td_streq(boards[i].family, within->name)))
      return &boards[i];
  return NULL;
}

static td_status expand_family(td_arena *arena, const family *preset, const char *model,
                               const char *arch, const char **out) {
  if (!model && !(model = preset->usual_board))
    return td_fail(TD_INVALID, "the preset %s needs a board, as in %s(NAME)", preset->name,
                   preset->name);
  const board *known = find_board(preset, model);
  if (!known && preset->needs_board)
    return td_fail(TD_INVALID, "the preset %s has no board %s", preset->name, model);
  *out = td_arena_printf(arena, "%s -model=%s %s%s%s", preset->target,
                         known && known->model ? known->model : model, known ? known->options : "",
                         arch ? " -arch=" : "", arch ? arch : "");
  return TD_OK;
}

td_status td_expand_preset(td_arena *arena, const char *word, const char **out) {
  size_t length = strcspn(word, "(:");
  const char *name = td_arena_strndup(arena, word, length), *rest = word + length;
  const board *alone = find_board(NULL, word);
  *out = NULL;
  if (alone) return expand_family(arena, find_family(alone->family), word, NULL, out);
  if (*rest == ':' && td_is_target_kind(name))
    *out = td_arena_printf(arena, "%s -from_device=%s", name, rest + 1);
  if (*rest == ':' || !find_family(name)) return TD_OK;
  if (*rest && strchr(rest, ')') != rest + strlen(rest) - 1)
    return td_fail(TD_MALFORMED, "a preset's arguments must end with \")\"");
  char *state, *model = strtok_r(td_arena_strdup(arena, rest), "(,) ", &state);
  const char *arch = model ? strtok_r(NULL, "(,) ", &state) : NULL;
  if (arch && strtok_r(NULL, "(,) ", &state))
    return td_fail(TD_INVALID, "the preset %s has too many arguments", name);
  return expand_family(arena, find_family(name), model, arch, out);
}

const char *td_detected_cpu_target(td_arena *arena) {
  const td_cpu_info *cpu = td_cpu_detect();
  td_text text = {0};
  td_text_printf(&text, "llvm -mtriple=%s -mcpu=%s -mattr=%s,", cpu->triple, cpu->llvm_cpu,
                 cpu->features);
  if (cpu->family) td_text_printf(&text, " -mtune=%s", cpu->family);
  if (cpu->l1_bytes) td_text_printf(&text, " -l1-cache-bytes=%d", cpu->l1_bytes);
  if (cpu->l2_bytes) td_text_printf(&text, " -l2-cache-bytes=%d", cpu->l2_bytes);
  return td_arena_adopt(arena, text.data);
}
