#include "devices/cpu/detect.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/checked.h"
#include "base/memory.h"
#include "base/text.h"
#include "devices/cpu/family.h"

#ifndef TD_WITHOUT_CPUINFO
#include <cpuinfo.h>
#endif

typedef struct {
  const char *name; // LLVM's
  int level;        // the first of `levels` that includes it, or one of those below
  unsigned word, mask;
  unsigned registers; // on x86-64, those that the system must save for it
} feature;
enum { OPTIONAL = 0, NOT_WORTH_USING = -1 };

// Android reserves AArch64's register x18, and passes ARMv7's floats in integer registers.
#ifdef __ANDROID__
#define ENVIRONMENT "android"
#define ARM_ENVIRONMENT "androideabi"
#else
#define ENVIRONMENT "gnu"
#define ARM_ENVIRONMENT "gnueabihf"
#endif

#if defined(__x86_64__)
#include <cpuid.h>
#define HOST_TRIPLE "x86_64-linux-" ENVIRONMENT

// Not asked of cpuinfo, which lays out its answers anew in each version, under the same soname.
enum { ECX_1, EDX_1, EBX_7, ECX_7, EDX_7, EAX_7_1, ECX_EXTENDED, WORDS }; // by register and leaf
enum { YMM = 0x06, ZMM = 0xe6 };                                          // in XCR0
static unsigned words[WORDS], saved_registers;

static void read_features(void) {
  unsigned unused, last_subleaf = 0;
  __get_cpuid(1, &unused, &unused, &words[ECX_1], &words[EDX_1]);
  __get_cpuid_count(7, 0, &last_subleaf, &words[EBX_7], &words[ECX_7], &words[EDX_7]);
  if (last_subleaf) __get_cpuid_count(7, 1, &words[EAX_7_1], &unused, &unused, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &words[ECX_EXTENDED], &unused);
  if (words[ECX_1] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(saved_registers) : "c"(0) : "edx");
}

static bool is_present(const feature *wanted) {
  return (words[wanted->word] & wanted->mask) && !(wanted->registers & ~saved_registers);
}

static const char *family_of(const cpu_set_t *cpus) {
  (void)cpus; // a hybrid processor has one signature, which stands for its large cores
  unsigned unused, signature = 0, vendor[4] = {0};
  __get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  return td_x86_family((const char *)vendor, signature);
}

// The ABI's levels stand in for model names: what they imply is known, so it can be checked.
static const char *const levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
static const feature features[] = {
    {"sse3", 1, ECX_1, bit_SSE3},
    {"ssse3", 1, ECX_1, bit_SSSE3},
    {"sse4.1", 1, ECX_1, bit_SSE4_1},
    {"sse4.2", 1, ECX_1, bit_SSE4_2},
    {"popcnt", 1, ECX_1, bit_POPCNT},
    {"avx", 2, ECX_1, bit_AVX, YMM},
    {"avx2", 2, EBX_7, bit_AVX2, YMM},
    {"fma", 2, ECX_1, bit_FMA, YMM},
    {"f16c", 2, ECX_1, bit_F16C, YMM},
    {"bmi", 2, EBX_7, bit_BMI},
    {"bmi2", 2, EBX_7, bit_BMI2},
    {"lzcnt", 2, ECX_EXTENDED, bit_LZCNT},
    {"movbe", 2, ECX_1, bit_MOVBE},
    {"avx512f", 3, EBX_7, bit_AVX512F, ZMM},
    {"avx512cd", 3, EBX_7, bit_AVX512CD, ZMM},
    {"avx512bw", 3, EBX_7, bit_AVX512BW, ZMM},
    {"avx512dq", 3, EBX_7, bit_AVX512DQ, ZMM},
    {"avx512vl", 3, EBX_7, bit_AVX512VL, ZMM},
    {"avx512vnni", OPTIONAL, ECX_7, bit_AVX512VNNI, ZMM},
    {"avx512vbmi", OPTIONAL, ECX_7, bit_AVX512VBMI, ZMM},
    {"avxvnni", OPTIONAL, EAX_7_1, 1 << 4, YMM}, // cpuid.h names it from GCC 11 on
    {"avx512bf16", OPTIONAL, EAX_7_1, bit_AVX512BF16, ZMM},
    {"sse2", NOT_WORTH_USING, EDX_1, bit_SSE2},
    {"sse4a", NOT_WORTH_USING, ECX_EXTENDED, bit_SSE4a},
    {"fma4", NOT_WORTH_USING, ECX_EXTENDED, bit_FMA4, YMM},
    {"xop", NOT_WORTH_USING, ECX_EXTENDED, bit_XOP, YMM},
    {"tbm", NOT_WORTH_USING, ECX_EXTENDED, bit_TBM},
    {"avx512vbmi2", NOT_WORTH_USING, ECX_7, bit_AVX512VBMI2, ZMM},
    {"avx512bitalg", NOT_WORTH_USING, ECX_7, bit_AVX512BITALG, ZMM},
    {"avx512ifma", NOT_WORTH_USING, EBX_7, bit_AVX512IFMA, ZMM},
    {"avx512vpopcntdq", NOT_WORTH_USING, ECX_7, bit_AVX512VPOPCNTDQ, ZMM},
    {"avx512fp16", NOT_WORTH_USING, EDX_7, 1 << 23, ZMM}, // and this from GCC 12 on
    {"gfni", NOT_WORTH_USING, ECX_7, bit_GFNI},
};
#elif defined(__aarch64__) || defined(__arm__)
#include <sys/auxv.h>

// Asked of the kernel, since cpuinfo needs /proc/cpuinfo, which sandboxes and emulators may hide.
static void read_features(void) {}
static bool is_present(const feature *wanted) { return getauxval(wanted->word) & wanted->mask; }
static const char *family_of(const cpu_set_t *cpus) { return td_arm_family("/proc/cpuinfo", cpus); }
static const char *const levels[] = {"generic"};

#ifdef __aarch64__
#define HOST_TRIPLE "aarch64-linux-" ENVIRONMENT
// Each version of the architecture is told by an instruction that it made mandatory.
static const feature features[] = {
    {"neon", OPTIONAL, AT_HWCAP, 1 << 1},           {"fullfp16", OPTIONAL, AT_HWCAP, 1 << 10},
    {"dotprod", OPTIONAL, AT_HWCAP, 1 << 20},       {"rdm", NOT_WORTH_USING, AT_HWCAP, 1 << 12},
    {"lse", NOT_WORTH_USING, AT_HWCAP, 1 << 8},     {"crc", NOT_WORTH_USING, AT_HWCAP, 1 << 7},
    {"i8mm", OPTIONAL, AT_HWCAP2, 1 << 13},         {"bf16", OPTIONAL, AT_HWCAP2, 1 << 14},
    {"sve", NOT_WORTH_USING, AT_HWCAP, 1 << 22},    {"sve2", NOT_WORTH_USING, AT_HWCAP2, 1 << 1},
    {"v8.1a", NOT_WORTH_USING, AT_HWCAP, 1 << 8},   // LSE
    {"v8.2a", NOT_WORTH_USING, AT_HWCAP, 1 << 16},  // DC CVAP
    {"v8.3a", NOT_WORTH_USING, AT_HWCAP, 1 << 13},  // FJCVTZS
    {"v8.4a", NOT_WORTH_USING, AT_HWCAP, 1 << 27},  // CFINV
    {"v8.5a", NOT_WORTH_USING, AT_HWCAP2, 1 << 8},  // FRINT32Z
    {"v8.6a", NOT_WORTH_USING, AT_HWCAP2, 1 << 13}, // SMMLA
    {"v9a", NOT_WORTH_USING, AT_HWCAP2, 1 << 1},    // SVE2
};
#else
#define HOST_TRIPLE "armv7l-linux-" ARM_ENVIRONMENT
static const feature features[] = {
    {"neon", OPTIONAL, AT_HWCAP, 1 << 12},
    {"vfp4", OPTIONAL, AT_HWCAP, 1 << 16},
    {"hwdiv-arm", OPTIONAL, AT_HWCAP, 1 << 17},
    {"vfp3", NOT_WORTH_USING, AT_HWCAP, 1 << 13},
    {"crc", NOT_WORTH_USING, AT_HWCAP2, 1 << 4},
    {"fullfp16", NOT_WORTH_USING, AT_HWCAP, 1 << 23},
    {"dotprod", NOT_WORTH_USING, AT_HWCAP, 1 << 24},
};
#endif
#else
#error "tensord runs on x86-64, AArch64 and ARMv7"
#endif

static td_cpu_info host;

static size_t highest_level(void) {
  size_t level = TD_COUNT(levels) - 1;
  for (size_t i = 0; i < TD_COUNT(features); i++)
    if (features[i].level > 0 && (size_t)features[i].level <= level && !is_present(&features[i]))
      level = (size_t)features[i].level - 1;
  return level;
}

// The first two numbers in a file, with 0 for one that is missing.
static void read_numbers(const char *path, int64_t numbers[2]) {
  char line[64] = "", *rest;
  FILE *file = fopen(path, "re");
  if (file && !fgets(line, sizeof line, file)) *line = '\0';
  if (file) fclose(file);
  numbers[0] = strtoll(line, &rest, 10);
  numbers[1] = strtoll(rest, NULL, 10);
}

cpu_set_t td_fast_cpus(const char *sys, const cpu_set_t *allowed) {
  // Middle cores count as fast. Clock rates differ less than speeds do.
  static const struct {
    const char *file;
    int64_t least_percent;
  } measures[] = {{"cpu_capacity", 60}, {"cpufreq/cpuinfo_max_freq", 80}};
  td_arena arena = {0};
  cpu_set_t fast = *allowed;
  int64_t speeds[CPU_SETSIZE][2] = {0}, best = 0;
  for (size_t i = 0; i < TD_COUNT(measures) && !best; i++) {
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
      if (!CPU_ISSET(cpu, allowed)) continue;
      read_numbers(
          td_arena_printf(&arena, "%s/devices/system/cpu/cpu%d/%s", sys, cpu, measures[i].file),
          speeds[cpu]);
      best = td_max64(best, speeds[cpu][0]);
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
      if (speeds[cpu][0] * 100 < best * measures[i].least_percent) CPU_CLR(cpu, &fast);
  }
  td_arena_release(&arena);
  return fast;
}

int td_cpu_quota(const char *sys) {
  td_arena arena = {0};
  int64_t limit[2], period[2];
  read_numbers(td_arena_printf(&arena, "%s/fs/cgroup/cpu.max", sys), limit);
  if (!limit[0]) {
    read_numbers(td_arena_printf(&arena, "%s/fs/cgroup/cpu/cpu.cfs_quota_us", sys), limit);
    read_numbers(td_arena_printf(&arena, "%s/fs/cgroup/cpu/cpu.cfs_period_us", sys), period);
    limit[1] = period[0];
  }
  td_arena_release(&arena);
  return limit[0] > 0 && limit[1] > 0 ? (int)td_ceil_div(limit[0], limit[1]) : 0;
}

// Sets the name and the caches, and returns how many physical cores are fast; 0 if that is unknown.
static int describe_cores(void) {
  int cores = 0;
#ifndef TD_WITHOUT_CPUINFO
  if (!cpuinfo_initialize()) return 0;
  if (cpuinfo_get_package(0)->name[0]) host.name = cpuinfo_get_package(0)->name;
  const struct cpuinfo_core *counted = NULL;
  for (uint32_t i = 0; i < cpuinfo_get_processors_count(); i++) {
    const struct cpuinfo_processor *processor = cpuinfo_get_processor(i);
    if (!CPU_ISSET(processor->linux_id, &host.fast_cpus) || processor->core == counted) continue;
    counted = processor->core;
    if (cores++) continue;
    if (processor->cache.l1d) host.l1_bytes = (int)processor->cache.l1d->size;
    const struct cpuinfo_cache *l2 = processor->cache.l2;
    if (l2 && l2->processor_count)
      host.l2_bytes = (int)(l2->size / l2->processor_count * counted->processor_count);
  }
#endif
  return cores;
}

static void detect(void) {
  host = (td_cpu_info){"unknown", HOST_TRIPLE};
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed))
    host.fast_cpus = td_fast_cpus("/sys", &allowed);
  int cores = describe_cores(), quota = td_cpu_quota("/sys");
  host.threads = (int)td_max64(cores ? cores : CPU_COUNT(&host.fast_cpus), 1);
  if (quota && quota < host.threads) host.threads = quota;
  host.family = family_of(&host.fast_cpus);
  read_features();
  host.llvm_cpu = levels[highest_level()];
  for (size_t i = 0, at = 0; i < TD_COUNT(features); i++)
    if (features[i].level != NOT_WORTH_USING && is_present(&features[i]))
      at += (size_t)snprintf(host.features + at, sizeof host.features - at, "%s+%s", at ? "," : "",
                             features[i].name);
}

const td_cpu_info *td_cpu_detect(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, detect);
  return &host;
}

bool td_cpu_has(const char *name) {
  td_cpu_detect();
  for (size_t i = 0; i < TD_COUNT(features); i++)
    if (td_streq(features[i].name, name)) return is_present(&features[i]);
  return false;
}

const char *td_detectable_feature(size_t index) {
  return index < TD_COUNT(features) ? features[index].name : NULL;
}
