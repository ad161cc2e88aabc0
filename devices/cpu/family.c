// The numbers are those that LLVM's Host.cpp and pytorch/cpuinfo know. The installed cpuinfo is not
// asked, since a distribution's is older than the cores, and some builds do without it.
#include "devices/cpu/family.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static const char *amd_family(unsigned family, unsigned model) {
  if (family == 0x17) return model >= 0x30 ? "znver2" : NULL;
  if (family == 0x19) return model >> 4 == 1 || model >= 0x60 ? "znver4" : "znver3";
  return family > 0x19 ? "znver5" : NULL;
}

static const char *intel_family(unsigned family, unsigned model) {
  static const unsigned char only_small_cores[] = {0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x5c, 0x5d, 0x5f,
                                                   0x7a, 0x86, 0x96, 0x9c, 0xaf, 0xb6, 0xbe};
  bool is_small = family == 6 && memchr(only_small_cores, (int)model, sizeof only_small_cores);
  return is_small ? "gracemont" : "skylake";
}

const char *td_x86_family(const char *vendor, unsigned signature) {
  unsigned family = signature >> 8 & 0xf, model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  if (family == 0xf) family += signature >> 20 & 0xff;
  if (td_streq(vendor, "AuthenticAMD")) return amd_family(family, model);
  return td_streq(vendor, "GenuineIntel") ? intel_family(family, model) : NULL;
}

// An implementer and a part number, from the largest cores to the smallest.
#define ARM(part) (0x41000 | (part))
#define QUALCOMM(part) (0x51000 | (part))
static const struct {
  const char *name;
  long cores[12];
} arm_families[] = {
    {"neoverse-v1", {ARM(0xd40), ARM(0xd4f), ARM(0xd48), ARM(0xd4e), ARM(0xd82), ARM(0xd85)}},
    {"cortex-a710", {ARM(0xd47), ARM(0xd4d), ARM(0xd81), ARM(0xd87), ARM(0xd49)}},
    {"cortex-a78", {ARM(0xd41), ARM(0xd42), ARM(0xd4b), ARM(0xd44), ARM(0xd4c)}},
    {"cortex-a76", {ARM(0xd0b), ARM(0xd0e), ARM(0xd0d), ARM(0xd0c), QUALCOMM(0x804)}},
    {"cortex-a72",
     {ARM(0xd08), ARM(0xd09), ARM(0xd07), ARM(0xc0e), ARM(0xc0f), ARM(0xc0d), QUALCOMM(0x800)}},
    {"cortex-a510", {ARM(0xd46), ARM(0xd80)}},
    {"cortex-a55", {ARM(0xd05), QUALCOMM(0x803), QUALCOMM(0x805)}},
    {"cortex-a53",
     {ARM(0xd03), ARM(0xd04), ARM(0xd02), ARM(0xd01), ARM(0xc09), ARM(0xc08), ARM(0xc07),
      ARM(0xc05), QUALCOMM(0x801)}},
};
enum { UNKNOWN = TD_COUNT(arm_families) };

static size_t find_arm_family(long core) {
  for (size_t i = 0; i < TD_COUNT(arm_families); i++)
    for (const long *known = arm_families[i].cores; *known; known++)
      if (*known == core) return i;
  return UNKNOWN;
}

const char *td_arm_family(const char *path, const cpu_set_t *cpus) {
  FILE *file = fopen(path, "re");
  if (!file) return NULL;
  int counts[UNKNOWN + 1] = {0};
  long cpu = 0, implementer = 0;
  for (char line[1024]; fgets(line, sizeof line, file);) {
    const char *colon = strchr(line, ':');
    long value = colon ? strtol(colon + 1, NULL, 0) & 0xfff : 0;
    if (td_starts_with(line, "processor")) cpu = value;
    if (td_starts_with(line, "CPU implementer")) implementer = value;
    if (td_starts_with(line, "CPU part") && CPU_ISSET(cpu, cpus))
      counts[find_arm_family(implementer << 12 | value)]++;
  }
  fclose(file);
  size_t best = UNKNOWN;
  for (size_t i = UNKNOWN; i-- > 0;)
    if (counts[i] && counts[i] >= counts[best]) best = i;
  return best == UNKNOWN ? NULL : arm_families[best].name;
}
