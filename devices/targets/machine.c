// One row for each family of cores. Only Zen 3 and Zen 5 have been timed here. The sources are:
//   ports, speeds  the peaks that pigirons/cpufp measured, on the chip that the row names first
//   latency        llvm-mca 19. It takes the Cortex-A76 and A78 for an A57, so theirs is that of
//   the
//                  Neoverse N1, which is an A76 for servers
//   caches         Arm's manuals as pytorch/cpuinfo quotes them, and what Linux reports in the logs
//                  of ThomasKaiser/sbc-bench
//   memory         sbc-bench's memcpy, on the board that the row names
#include "devices/targets/machine.h"

#include "base/checked.h"
#include "base/memory.h"
#include "base/text.h"
#include "devices/targets/processors.h"

enum { KIB = 1024 };

#define CACHES(ways, l1_kib, l2_kib)                                                               \
  .l1_ways = (ways), .l1_way_bytes = (l1_kib)*KIB / (ways), .l1_bytes = (l1_kib)*KIB,              \
  .l2_bytes = (l2_kib)*KIB

// A copy moves each byte twice, and on a board one core's copy about fills the bus.
#define MEMORY(copied_mb_per_s, cores, mhz)                                                        \
  .memory_bytes_per_cycle = 2.0 * (copied_mb_per_s) / (cores) / (mhz)

// These are no measurements of a core, but what made the models of scripts/bench fast on a Zen 3.
#define FAST_MEMORY .memory_bytes_per_cycle = 8 / 0.9
#define USUAL                                                                                      \
  .line_bytes = 64, .prefetch_bytes = 4096, .least_shared_work = 1 << 14,                          \
  .most_task_work = 1 << 23, .least_tasks = 8,                                                     \
  .address_registers = 7 /* of x86-64's 16, beside weights, counters and the stack */
// This price keeps the bundles of scripts/bench arm_bundles within 1.5 times their models' sizes.
#define BOARD USUAL, .weight_price = 32
#define IN_ORDER .is_in_order = true

typedef struct {
  const char *names; // of processors, as -mcpu takes them, and of chips, as -model does
  td_core core;
} family;

// In each table, the last row is for any other core. There, an instruction counts only as fast as
// it is on all cores that have it. The speeds are in the order of td_dot_kind.
// clang-format off
static const family x86_families[] = {
    // Its ports are llvm-mca's.
    {"znver2",
     {2, 5, {1}, CACHES(8, 32, 512), FAST_MEMORY, USUAL}},
    // Ryzen 9 6900HX.
    {"znver3",
     {2, 4, {1}, CACHES(8, 32, 512), FAST_MEMORY, USUAL}},
    // Ryzen 7 8845HS. A vector of 64 bytes takes both ports.
    {"znver4",
     {1, 4, {1, 0, 2, 0, 4}, CACHES(8, 32, 1024), FAST_MEMORY, USUAL}},
    // Ryzen 7 9700X. Tiles count on 8 of its first cache's 12 ways.
    {"znver5",
     {2, 4, {1, 0, 2, 0, 4}, CACHES(8, 32, 1024), FAST_MEMORY, USUAL}},
    // Intel's large cores: Xeon Gold 6455B, Core i5-1340P. Their second caches differ eightfold.
    {"skylake haswell core-avx2 broadwell skylake-avx512 skx cannonlake cascadelake cooperlake "
     "icelake-client icelake-server rocketlake tigerlake alderlake raptorlake meteorlake "
     "sapphirerapids emeraldrapids graniterapids",
     {2, 4, {1, 0, 0.5, 0, 4}, CACHES(8, 32, 512), FAST_MEMORY, USUAL}},
    // Intel's small cores: N150; an N100 board. Four share the second cache.
    {"gracemont tremont goldmont-plus goldmont silvermont slm",
     {1, 4, {1, 0, 0, 0, 2}, CACHES(8, 32, 512), MEMORY(10920, 4, 3400), USUAL}},
    {NULL,
     {2, 4, {1, 0, 0.5, 0, 2}, CACHES(8, 32, 512), FAST_MEMORY, USUAL}},
};

static const family arm_families[] = {
    // RK3399's little cores; Raspberry Pi 3 B. Four share the second cache.
    {"cortex-a53 cortex-a35 cortex-a34 cortex-a32 cortex-a9 cortex-a8 cortex-a7 cortex-a5 "
     "thunderx thunderxt81 thunderxt83 thunderxt88 bcm2837 ultra96 pynq",
     {1, 10, {1}, CACHES(4, 32, 128), MEMORY(1110, 4, 1200), BOARD, IN_ORDER}},
    // RK3588's little cores; ODROID-M1.
    {"cortex-a55",
     {1, 4, {1, 2, 0, 0, 4}, CACHES(4, 32, 128), MEMORY(3070, 4, 1930), BOARD, IN_ORDER}},
    // CIX P1's Cortex-A520. Its caches and memory are taken to be the A55's.
    {"cortex-a510 cortex-a520",
     {1, 4, {1, 2, 2, 1.6, 4, 8}, CACHES(4, 32, 128), MEMORY(3070, 4, 1930), BOARD, IN_ORDER}},
    // BCM2711; Raspberry Pi 4 B. Four share the second cache.
    {"cortex-a72 cortex-a73 cortex-a57 cortex-a17 cortex-a15 cortex-a12 rk3399 snapdragon835 "
     "kirin970",
     {1, 4, {1}, CACHES(2, 32, 256), MEMORY(2460, 4, 1500), BOARD}},
    // BCM2712; Raspberry Pi 5 B. An RK3588's memory is twice as fast.
    {"cortex-a76 cortex-a76ae cortex-a77 neoverse-n1",
     {2, 4, {1, 2, 0, 0, 4}, CACHES(4, 64, 512), MEMORY(5270, 4, 2400), BOARD}},
    // Its arithmetic is taken to be the A76's; Jetson Orin Nano.
    {"cortex-a78 cortex-a78ae cortex-a78c cortex-x1 cortex-x1c",
     {2, 4, {1, 2, 0, 0, 4}, CACHES(4, 64, 256), MEMORY(6730, 6, 1510), BOARD}},
    // CIX P1's Cortex-A720; Radxa Orion O6. Its caches are taken to be the A76's.
    {"cortex-a710 cortex-a715 cortex-a720 neoverse-n2",
     {2, 4, {1, 2, 2, 4, 4, 8}, CACHES(4, 64, 512), MEMORY(16880, 8, 2600), BOARD}},
    // Graviton 3E, but llvm-mca's ports. Its memory is taken to be the A720's.
    {"neoverse-v1 neoverse-v2 cortex-x2 cortex-x3 cortex-x4",
     {4, 4, {1, 2, 2, 4, 4, 8}, CACHES(4, 64, 1024), MEMORY(16880, 8, 2600), USUAL}},
    // The speeds are an Apple M2's, where neither bfloat16 nor smmla pays. The memory is a board's.
    {NULL,
     {2, 4, {1, 2, 0.5, 0.5, 4, 3.2}, CACHES(8, 32, 512), MEMORY(5270, 4, 2400), BOARD}},
};

static const family other_families[] = {
    {NULL,
     {2, 4, {1}, CACHES(8, 32, 512), FAST_MEMORY, USUAL}},
};
// clang-format on

bool td_target_has_cpu(const td_target *target) {
  return td_target_has_key(target, "cpu") || td_target_has_key(target, "arm_cpu") ||
         td_target_has_key(target, "x86");
}

static const family *families_of(const char *architecture) {
  if (td_streq(architecture, "x86_64")) return x86_families;
  bool is_arm = td_streq(architecture, "aarch64") || td_streq(architecture, "arm");
  return is_arm ? arm_families : other_families;
}

const td_core *td_core_of(const td_target *target) {
  static const char *const options[] = {"mtune", "mcpu", "model"};
  const family *row = NULL;
  for (size_t i = 0; i < TD_COUNT(options) && !(row && row->names); i++) {
    const char *name = td_spec_text(&target->processor, options[i], "");
    row = families_of(target->architecture);
    while (row->names && !td_is_among(row->names, name)) row++;
  }
  return &row->core;
}

bool td_prefers_operands_by_lane(const td_target *target) {
  return td_core_of(target)->is_in_order && td_streq(target->architecture, "aarch64");
}

int64_t td_task_count(const td_target *target, double work) {
  const td_core *core = td_core_of(target);
  if (work < (double)core->least_shared_work) return 1;
  double tasks = work / (double)core->most_task_work;
  return td_max64(tasks < INT32_MAX ? (int64_t)tasks : INT32_MAX, core->least_tasks);
}
