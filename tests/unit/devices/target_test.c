#include "devices/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "compiler/codegen/llvm.h"
#include "devices/cpu/detect.h"
#include "devices/targets/machine.h"
#include "devices/targets/processors.h"
#include "tests/unit/support/suite.h"

#define X86 "llvm -mtriple=x86_64-linux-gnu "

static td_target parsed(const char *text) {
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), text, &target));
  return target;
}

static const char *printed(const char *text) {
  td_target_spec spec;
  ck_assert_ok(td_spec_parse(td_test_arena(), text, &spec));
  return td_spec_print(td_test_arena(), &spec);
}

static const char *write_test_file(const char *name, const char *contents) {
  const char *path = td_path_join(td_test_arena(), td_test_folder(), name);
  ck_assert_ok(td_make_folders(td_path_folder(td_test_arena(), path)));
  ck_assert_ok(td_write_file(path, td_bytes_of(contents)));
  return path;
}

static const struct {
  const char *text, *canonical;
} spellings[] = {
    {"llvm   --mcpu core-avx2 -fast-math", "llvm -keys=cpu -fast-math=1 -mcpu=core-avx2"},
    {"llvm -model='my board' -mattr=+a,'+b,c',,-d",
     "llvm -keys=cpu -mattr=+a,'+b,c',-d -model='my board'"},
    {"{\"kind\": \"c\", \"model\": \"it's a \\\\\", \"tag\": \"\"}",
     "c -keys=cpu -model='it\\'s a \\\\' -tag=''"},
    {"{\"kind\": \"ext_dev\", \"host\": {\"kind\": \"llvm\", \"model\": \"a b\"}}",
     "ext_dev -host='llvm -keys=cpu -model=\\'a b\\''"},
    {"rk3399 -mcpu=cortex-a72", "llvm -keys=arm_cpu,cpu -device=arm_cpu -mattr=+neon "
                                "-mcpu=cortex-a72 -model=rk3399 -mtriple=aarch64-linux-gnu"},
    {"stm32F4xx",
     "c -keys=arm_cpu,cpu -device=arm_cpu -march=armv7e-m -mcpu=cortex-m4 -model=stm32F4xx"},
    {"micro(esp32)", "c -keys=cpu -model=esp32"},
    {"vta", "ext_dev -keys=vta,cpu -device=vta -model=unknown"},
    {"cuda:1",
     "cuda -keys=cuda,gpu -arch=sm_50 -from_device=1 -max_num_threads=1024 -thread_warp_size=32"},
};

START_TEST(prints_what_parses_back) {
  ck_assert_str_eq(printed(spellings[_i].text), spellings[_i].canonical);
  ck_assert_str_eq(printed(spellings[_i].canonical), spellings[_i].canonical);
}
END_TEST

// Any text is refused or has a printed form that is stable.
START_TEST(survives_random_text) {
  static const char *const pieces[] = {
      " ",       " ",       "-",         "=",           "'",    "'",    "\\",       ",",
      "(",       ")",       "{",         "\"",          "1",    "x",    " -model=", " -mattr=",
      " -host=", " -keys=", " -device=", " -num-cores", "llvm", "cuda", "rasp3b"};
  uint64_t seed = 1;
  for (int round = 0; round < td_test_repeats(3000, 100000); round++) {
    const char *text = pieces[TD_COUNT(pieces) - 1 - td_test_random(&seed, 3)];
    for (int64_t left = td_test_random(&seed, 8); left; left--)
      text = td_arena_printf(td_test_arena(), "%s%s", text,
                             pieces[td_test_random(&seed, TD_COUNT(pieces))]);
    td_target_spec spec;
    td_status refused = td_spec_parse(td_test_arena(), text, &spec);
    if (!refused) ck_assert_str_eq(printed(printed(text)), printed(text));
    td_status_free(refused);
    td_arena_release(td_test_arena());
  }
}
END_TEST

static const struct {
  const char *text, *complaint;
} refusals[] = {
    {"llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a722", "the nearest name is cortex-a72"},
    {"llvm -mtriple=x86_64-linux-gnu -mcpu=cortex-a72", "unknown for x86_64"},
    {"llvm -mtriple=armeb-linux-gnu", "little-endian"},
    {X86 "-mtune=zenver4",
     "-mtune: the CPU \"zenver4\" is unknown for x86_64; the nearest name is znver4"},
    {"llvm -mattr=avx2", "after + or -"},
    {"llvm -mcpus=x", "the nearest is -mcpu"},
    {"llvm -num-cores=99999999999999999999", "not an integer"},
    {"cuda -host=opencl", "of the kind llvm"},
    {"stm32(f9)", "no board f9"},
    {"arm_cpu", "needs a board"},
    {"{\"kind\": \"llvm\", \"host\": 1}", "host"},
};

START_TEST(refuses_with_the_cause) {
  td_target target;
  ck_assert_fails(td_target_parse(td_test_arena(), refusals[_i].text, &target),
                  refusals[_i].complaint);
}
END_TEST

static const struct {
  const char *text, *feature;
  bool present;
  int vector_bytes, vector_registers;
} features[] = {
    {X86, "avx", false, 16, 16},
    {X86 "-mcpu=znver3", "fma", true, 32, 16},
    {X86 "-mcpu=cascadelake", "avx512vnni", true, 64, 32},
    {X86 "-mcpu=cascadelake -mattr=-avx512f", "avx512vnni", false, 32, 16},
    {X86 "-mattr=+avxvnni", "avx2", true, 32, 16},
    {X86 "-mattr=+xop", "ssse3", true, 32, 16},
    {X86 "-mattr=+avx512bf16", "sse3", true, 64, 32},
    {"rasp4b64 -mattr=+sve2", "fullfp16", true, 16, 32},
    {"rasp4b64 -mattr=+v8.6a", "rdm", true, 16, 32},
    {"rasp4b64", "dotprod", false, 16, 32},
    {"rasp5", "dotprod", true, 16, 32},
    {"rk3588", "i8mm", false, 16, 32},
    {"rk3588 -mcpu=cortex-a720", "bf16", true, 16, 32},
    {X86 "-mcpu=x86-64-v4 -mtune=znver5", "avx512bf16", false, 64, 32},
    {"pixel2 -mcpu=cortex-a76", "dotprod", true, 16, 32},
    {"nvidia/jetson-agx-xavier", "fullfp16", true, 16, 32},
};

START_TEST(knows_what_names_imply) {
  td_target target = parsed(features[_i].text);
  ck_assert_int_eq(td_target_has_feature(&target, features[_i].feature), features[_i].present);
  ck_assert_int_eq(target.vector_bytes, features[_i].vector_bytes);
  ck_assert_int_eq(target.vector_registers, features[_i].vector_registers);
  ck_assert_str_eq(parsed(target.text).text, target.text);
}
END_TEST

// LLVM complains on standard error about a name that it lacks.
START_TEST(llvm_knows_every_processor) {
  static const char *const triples[] = {"x86_64-linux-gnu", "aarch64-linux-gnu",
                                        "armv7a-linux-gnueabihf", "riscv32-unknown-linux-gnu",
                                        "riscv64-unknown-linux-gnu"};
  int log, original = dup(STDERR_FILENO);
  ck_assert_ok(td_memory_file("log", &log));
  dup2(log, STDERR_FILENO);
  for (size_t i = 0; i < TD_COUNT(triples); i++) {
    td_words names = td_processors_of(td_test_arena(), td_architecture_of(triples[i]));
    for (size_t j = 0; j < names.count; j++) {
      td_target target = parsed(td_arena_printf(td_test_arena(), "llvm -mtriple=%s -mcpu=%s",
                                                triples[i], names.items[j]));
      td_llvm *llvm;
      ck_assert_ok(td_llvm_create(&target, &llvm));
      td_llvm_destroy(llvm);
    }
  }
  dup2(original, STDERR_FILENO);
  char complaints[512] = "";
  ck_assert_msg(pread(log, complaints, sizeof complaints - 1, 0) == 0, "%s", complaints);
  close(log);
  close(original);
}
END_TEST

START_TEST(runs_only_what_this_machine_can) {
  td_target own = parsed("cpu"), other = parsed("riscv_cpu"), unheard_of = parsed("llvm -mattr=+q");
  ck_assert_ok(td_target_check_host(&own));
  ck_assert_fails(td_target_check_host(&other), "the code is for riscv64");
  ck_assert_fails(td_target_check_host(&unheard_of), "feature q");
  ck_assert_str_eq(parsed("llvm -mcpu=native").text, own.text);
  int l2_bytes = td_cpu_detect()->l2_bytes; // an emulator may hide it
  ck_assert_int_eq(own.l2_bytes, l2_bytes ? l2_bytes : td_core_of(&own)->l2_bytes);
  td_target detected = parsed("llvm -from_device=0");
  ck_assert_int_eq(td_spec_number(&detected.spec, "num-cores", 0), td_cpu_detect()->threads);
}
END_TEST

#ifdef __x86_64__
// Linux spells "sse4.1" as "sse4_1", and "avx512vnni" as "avx512_vnni".
static char *without_punctuation(const char *text) {
  char *kept = td_arena_strdup(td_test_arena(), text), *end = kept;
  for (; *text; text++)
    if (*text != '_' && *text != '.') *end++ = *text == '\n' ? ' ' : *text;
  *end = '\0';
  return kept;
}

START_TEST(detects_the_features_that_linux_lists) {
  static const char *const renamed[][2] = {{"sse3", "pni"}, {"bmi", "bmi1"}, {"lzcnt", "abm"}};
  char line[8192] = "";
  FILE *file = fopen("/proc/cpuinfo", "re");
  while (!td_starts_with(line, "flags")) ck_assert(fgets(line, sizeof line, file));
  fclose(file);
  const char *flags = without_punctuation(line), *feature;
  for (size_t i = 0; (feature = td_detectable_feature(i)); i++) {
    const char *flag = without_punctuation(feature);
    for (size_t j = 0; j < TD_COUNT(renamed); j++)
      if (td_streq(feature, renamed[j][0])) flag = renamed[j][1];
    bool is_listed = strstr(flags, td_arena_printf(td_test_arena(), " %s ", flag));
    ck_assert_msg(td_cpu_has(feature) == is_listed, "%s", feature);
  }
}
END_TEST
#endif

START_TEST(users_add_tags) {
  setenv("TENSORD_TARGETS",
         write_test_file("tags.json", "{\"door\": \"lab/pi -model=door\", \"loop\": \"loop\","
                                      " \"lab/pi\": {\"kind\": \"c\"}, \"odd\": 1}"),
         true);
  td_target target;
  ck_assert_str_eq(printed("door"), "c -keys=cpu -model=door");
  ck_assert_fails(td_target_parse(td_test_arena(), "loop", &target), "too deeply");
  ck_assert_fails(td_target_parse(td_test_arena(), "odd", &target), "tags.json must map");
  unsetenv("TENSORD_TARGETS");
}
END_TEST

static const struct {
  const char *file, *speeds[4];
  unsigned allowed, fast;
} clusters[] = {
    {"cpu_capacity", {"380", "380", "870", "1024"}, 0xf, 0xc},
    {"cpu_capacity", {"380", "380", "870", "1024"}, 0x3, 0x3},
    {"cpufreq/cpuinfo_max_freq", {"1416000", "1416000", "1800000", "1800000"}, 0x7, 0x4},
    {"neither", {"1", "2", "3", "4"}, 0xf, 0xf},
};

START_TEST(finds_the_fast_cores) {
  cpu_set_t allowed = {0};
  for (int cpu = 0; cpu < 4; cpu++) {
    write_test_file(
        td_arena_printf(td_test_arena(), "devices/system/cpu/cpu%d/%s", cpu, clusters[_i].file),
        clusters[_i].speeds[cpu]);
    if (clusters[_i].allowed >> cpu & 1) CPU_SET(cpu, &allowed);
  }
  cpu_set_t fast = td_fast_cpus(td_test_folder(), &allowed);
  for (int cpu = 0; cpu < 4; cpu++)
    ck_assert_int_eq(CPU_ISSET(cpu, &fast), clusters[_i].fast >> cpu & 1);
}
END_TEST

START_TEST(reads_a_containers_quota) {
  write_test_file("fs/cgroup/cpu.max", "max 100000\n");
  ck_assert_int_eq(td_cpu_quota(td_test_folder()), 0);
  write_test_file("fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  write_test_file("fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  ck_assert_int_eq(td_cpu_quota(td_test_folder()), 3);
  write_test_file("fs/cgroup/cpu.max", "150000 100000\n");
  ck_assert_int_eq(td_cpu_quota(td_test_folder()), 2);
}
END_TEST

TD_SUITE("targets") {
  TD_TEST_EACH(prints_what_parses_back, TD_COUNT(spellings));
  TD_TEST(survives_random_text);
  TD_TEST_EACH(refuses_with_the_cause, TD_COUNT(refusals));
  TD_TEST_EACH(knows_what_names_imply, TD_COUNT(features));
  TD_TEST(llvm_knows_every_processor);
  TD_TEST(runs_only_what_this_machine_can);
#ifdef __x86_64__
  TD_TEST(detects_the_features_that_linux_lists);
#endif
  TD_TEST(users_add_tags);
  TD_TEST_EACH(finds_the_fast_cores, TD_COUNT(clusters));
  TD_TEST(reads_a_containers_quota);
}
