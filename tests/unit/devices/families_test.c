#include "base/file.h"
#include "base/text.h"
#include "devices/cpu/detect.h"
#include "devices/cpu/family.h"
#include "devices/targets/machine.h"
#include "tests/unit/support/suite.h"

#define X86 "llvm -mtriple=x86_64-linux-gnu"
#define ARM "llvm -mtriple=aarch64-linux-gnu"

static td_target parsed(const char *text) {
  td_target target;
  ck_assert_ok(td_target_parse(td_test_arena(), text, &target));
  return target;
}

static const td_core *core_of(const char *text) {
  td_target target = parsed(text);
  return td_core_of(&target);
}

// A family's name must have a row of its own.
static void assert_family(const char *plain, const char *got, const char *want) {
  ck_assert_pstr_eq(got, want);
  if (got)
    ck_assert_ptr_ne(core_of(td_arena_printf(td_test_arena(), "%s -mtune=%s", plain, got)),
                     core_of(plain));
}

static const struct {
  const char *text, *same_family;
} kin[] = {
    {"rasp3b", ARM " -mcpu=cortex-a53"},
    {"ultra96", ARM " -mcpu=cortex-a53"},
    {"rasp4b", ARM " -mcpu=cortex-a72"},
    {"rk3399", ARM " -mcpu=cortex-a72"},
    {"pixel2", ARM " -mcpu=cortex-a73"},
    {"rasp5", ARM " -mcpu=cortex-a76"},
    {"rk3399 -mcpu=cortex-a53", ARM " -mcpu=cortex-a53"},
    {"rk3588 -mtune=cortex-a55", ARM " -mcpu=cortex-a55"},
    {"cuda -host=rasp5", "rasp5"},
    {X86 " -mcpu=x86-64-v4 -mtune=znver4", X86 " -mcpu=znver4"},
    {X86 " -model=rk3399", X86},
    {"rasp5 -mtune=znver4", "rasp5"},
};

START_TEST(the_text_decides_the_family) {
  const td_core *core = core_of(kin[_i].text);
  ck_assert_ptr_eq(core, core_of(kin[_i].same_family));
  ck_assert_ptr_eq(core, core_of(parsed(kin[_i].text).text));
  ck_assert_ptr_ne(core, core_of(ARM));
}
END_TEST

START_TEST(a_family_gives_the_caches_that_the_text_does_not) {
  ck_assert_int_eq(parsed("rasp4b64").l2_bytes, 256 << 10);
  ck_assert_int_eq(parsed("rasp5").l1_bytes, 64 << 10);
  ck_assert_int_eq(parsed("rasp5 -l1-cache-bytes=4096").l1_bytes, 4096);
}
END_TEST

START_TEST(this_machines_family_is_in_its_text) {
  td_target own = parsed(parsed("cpu").text);
  ck_assert_pstr_eq(td_spec_text(&own.processor, "mtune", NULL), td_cpu_detect()->family);
}
END_TEST

START_TEST(code_for_another_family_runs_here) {
  static const char *const others[] = {"cpu -mtune=gracemont", "cpu -mtune=cortex-a53"};
  for (size_t i = 0; i < TD_COUNT(others); i++) {
    td_target other = parsed(others[i]);
    ck_assert_ok(td_target_check_host(&other));
  }
}
END_TEST

START_TEST(the_dot_features_are_used_and_checked) {
  static const char *const features[] = {"avx512bf16", "bf16", "i8mm", "fullfp16"};
  td_target own = parsed("cpu");
  for (size_t i = 0; i < TD_COUNT(features); i++) {
    td_target needy = parsed(td_arena_printf(td_test_arena(), "llvm -mattr=+%s", features[i]));
    if (!td_cpu_has(features[i])) ck_assert_fails(td_target_check_host(&needy), features[i]);
    else if (!td_streq(own.architecture, "arm"))
      ck_assert(td_target_has_feature(&own, features[i]));
  }
}
END_TEST

static const struct {
  const char *vendor;
  unsigned signature;
  const char *family;
} signatures[] = {
    {"AuthenticAMD", 0x800f11, NULL},        // Ryzen 1000
    {"AuthenticAMD", 0x870f10, "znver2"},    // Ryzen 3000
    {"AuthenticAMD", 0xa20f10, "znver3"},    // Ryzen 5000
    {"AuthenticAMD", 0xa10f11, "znver4"},    // EPYC 9004
    {"AuthenticAMD", 0xa60f12, "znver4"},    // Ryzen 7000
    {"AuthenticAMD", 0xb00f21, "znver5"},    // EPYC 9005
    {"GenuineIntel", 0x0806f8, "skylake"},   // Sapphire Rapids
    {"GenuineIntel", 0x090672, "skylake"},   // Alder Lake, with both kinds of core
    {"GenuineIntel", 0x0b06e0, "gracemont"}, // N100
    {"CentaurHauls", 0x0006fe, NULL},
};

START_TEST(knows_x86_signatures) {
  assert_family(X86, td_x86_family(signatures[_i].vendor, signatures[_i].signature),
                signatures[_i].family);
}
END_TEST

static const struct {
  unsigned implementer, parts[4], fast;
  const char *family;
} chips[] = {
    {0x41, {0xd03, 0xd03, 0xd08, 0xd08}, 0xc, "cortex-a72"},
    {0x41, {0xd03, 0xd03, 0xd08, 0xd08}, 0x3, "cortex-a53"},
    {0x41, {0xd05, 0xd05, 0xd0b, 0xd0b}, 0xf, "cortex-a76"},
    {0x41, {0xd05, 0xd05, 0xd05, 0xd0b}, 0xf, "cortex-a55"},
    {0x41, {0xd46, 0xd47, 0xd4d, 0xd4e}, 0xe, "cortex-a710"},
    {0x41, {0xd46, 0xd47, 0xd4d, 0xd4e}, 0x1, "cortex-a510"},
    {0x41, {0xd46, 0xd47, 0xd4d, 0xd4e}, 0x8, "neoverse-v1"},
    {0x41, {0xd42, 0xd42, 0xd42, 0xd42}, 0xf, "cortex-a78"},
    {0x51, {0x805, 0x805, 0x804, 0x804}, 0xc, "cortex-a76"},
    {0x41, {0xd05, 0xfff, 0xfff, 0xfff}, 0xf, NULL},
    {0x48, {0xd01, 0xd01, 0xd01, 0xd01}, 0xf, NULL}, // Arm's own 0xd01 is another core
};

START_TEST(knows_the_fast_arm_cores) {
  const char *path = td_path_join(td_test_arena(), td_test_folder(), "cpuinfo"), *text = "";
  cpu_set_t fast = {0};
  for (int cpu = 0; cpu < 4; cpu++) {
    text = td_arena_printf(td_test_arena(),
                           "%sprocessor\t: %d\nBogoMIPS\t: 62.50\nCPU implementer\t: %#x\n"
                           "CPU architecture: 8\nCPU part\t: %#x\nCPU revision\t: 1\n\n",
                           text, cpu, chips[_i].implementer, chips[_i].parts[cpu]);
    if (chips[_i].fast >> cpu & 1) CPU_SET(cpu, &fast);
  }
  ck_assert_ptr_null(td_arm_family(path, &fast));
  ck_assert_ok(td_write_file(path, td_bytes_of(text)));
  assert_family(ARM, td_arm_family(path, &fast), chips[_i].family);
}
END_TEST

TD_SUITE("core families") {
  TD_TEST_EACH(the_text_decides_the_family, TD_COUNT(kin));
  TD_TEST(a_family_gives_the_caches_that_the_text_does_not);
  TD_TEST(this_machines_family_is_in_its_text);
  TD_TEST(code_for_another_family_runs_here);
  TD_TEST(the_dot_features_are_used_and_checked);
  TD_TEST_EACH(knows_x86_signatures, TD_COUNT(signatures));
  TD_TEST_EACH(knows_the_fast_arm_cores, TD_COUNT(chips));
}
