#include "devices/targets/processors.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

// Both columns are lists of words. What a row implies has its own row before it, or none.
static const struct {
  const char *features, *implied;
} implications[] = {
    {"sse3", "sse2"},
    {"ssse3 sse4a", "sse3"},
    {"sse4.1", "ssse3"},
    {"sse4.2", "sse4.1"},
    {"avx", "sse4.2"},
    {"avx2 fma f16c fma4", "avx"},
    {"xop", "fma4 sse4a"},
    {"avxvnni", "avx2"},
    {"avx512f", "avx2 fma f16c"},
    {"avx512bw avx512cd avx512dq avx512vl avx512vnni avx512ifma avx512vpopcntdq", "avx512f"},
    {"avx512vbmi avx512vbmi2 avx512bitalg avx512bf16 avx512fp16", "avx512bw"},
    {"dotprod rdm i8mm bf16", "neon"},
    {"v8.1a", "rdm lse crc"},
    {"v8.2a", "v8.1a"},
    {"v8.3a", "v8.2a"},
    {"v8.4a", "v8.3a dotprod"},
    {"v8.5a v9a", "v8.4a"},
    {"v8.6a", "v8.5a bf16 i8mm"},
    {"sve", "fullfp16"},
    {"sve2", "sve"},
};

#define V2 "sse4.2 popcnt "
#define V3 V2 "avx2 fma f16c bmi bmi2 lzcnt movbe "
#define V4 V3 "avx512bw avx512cd avx512dq avx512vl "
#define ICE_LAKE                                                                                   \
  V4 "avx512vnni avx512vbmi avx512vbmi2 avx512bitalg avx512ifma avx512vpopcntdq gfni "
#define ARMV8_2 "v8.2a fullfp16 dotprod "

static const struct {
  const char *architecture, *names, *features;
} processors[] = {
    {"x86_64", "generic x86-64 k8 opteron athlon64", "sse2"},
    {"x86_64", "nocona", "sse3"},
    {"x86_64", "core2", "ssse3"},
    {"x86_64", "atom bonnell", "ssse3 movbe"},
    {"x86_64", "penryn", "sse4.1"},
    {"x86_64", "x86-64-v2 nehalem corei7 westmere", V2},
    {"x86_64", "silvermont slm goldmont goldmont-plus", V2 "movbe"},
    {"x86_64", "tremont", V2 "movbe gfni"},
    {"x86_64", "sandybridge corei7-avx", V2 "avx"},
    {"x86_64", "ivybridge core-avx-i", V2 "f16c"},
    {"x86_64", "x86-64-v3 haswell core-avx2 broadwell skylake", V3},
    {"x86_64", "alderlake raptorlake meteorlake gracemont", V3 "avxvnni gfni"},
    {"x86_64", "x86-64-v4 skylake-avx512 skx", V4},
    {"x86_64", "cannonlake", V4 "avx512vbmi avx512ifma"},
    {"x86_64", "cascadelake", V4 "avx512vnni"},
    {"x86_64", "cooperlake", V4 "avx512vnni avx512bf16"},
    {"x86_64", "icelake-client icelake-server rocketlake tigerlake", ICE_LAKE},
    {"x86_64", "sapphirerapids emeraldrapids graniterapids",
     ICE_LAKE "avxvnni avx512bf16 avx512fp16"},
    {"x86_64", "amdfam10 barcelona", "sse4a popcnt lzcnt"},
    {"x86_64", "btver1", "ssse3 sse4a popcnt lzcnt"},
    {"x86_64", "btver2", V2 "sse4a f16c bmi lzcnt movbe"},
    {"x86_64", "bdver1", V2 "xop lzcnt"},
    {"x86_64", "bdver2 bdver3", V2 "xop lzcnt fma f16c bmi tbm"},
    {"x86_64", "bdver4", V3 "xop tbm"},
    {"x86_64", "znver1 znver2 znver3", V3 "sse4a"},
    {"x86_64", "znver4", ICE_LAKE "sse4a avx512bf16"},
    {"x86_64", "znver5", ICE_LAKE "sse4a avx512bf16 avxvnni"},

    {"aarch64",
     "generic cortex-a34 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73 kryo exynos-m3 "
     "thunderx thunderxt81 thunderxt83 thunderxt88",
     "neon"},
    {"aarch64", "falkor", "rdm"},
    {"aarch64", "thunderx2t99", "v8.1a"},
    {"aarch64", "carmel", "v8.2a fullfp16"},
    {"aarch64",
     "cortex-a55 cortex-a65 cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae "
     "cortex-a78c cortex-x1 cortex-x1c neoverse-e1 neoverse-n1 exynos-m4 exynos-m5 tsv110",
     ARMV8_2},
    {"aarch64", "apple-m1", "v8.4a fullfp16"},
    {"aarch64", "apple-m2 apple-m3 ampere1 ampere1a oryon-1", "v8.6a fullfp16"},
    {"aarch64", "a64fx", "v8.2a sve"},
    {"aarch64", "neoverse-v1", "v8.4a sve bf16 i8mm"},
    {"aarch64",
     "cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-x2 cortex-x3 cortex-x4 "
     "neoverse-n2 neoverse-v2",
     "v9a sve2 bf16 i8mm"},

    {"arm",
     "generic arm1176jzf-s cortex-m0 cortex-m0plus cortex-m3 cortex-m4 cortex-m7 cortex-m23 "
     "cortex-m33 cortex-m55 cortex-m85 cortex-r4 cortex-r5 cortex-r7",
     ""},
    {"arm", "cortex-a8 cortex-a9", "neon"},
    {"arm", "cortex-a5", "neon vfp4"},
    {"arm", "cortex-a7 cortex-a12 cortex-a15 cortex-a17 krait", "neon vfp4 hwdiv-arm"},
    {"arm", "cortex-a32 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73",
     "neon vfp4 hwdiv-arm crc"},
    {"arm", "cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78", ARMV8_2},

    {"riscv32",
     "generic-rv32 rocket-rv32 sifive-e20 sifive-e21 sifive-e24 sifive-e31 sifive-e34 sifive-e76",
     ""},
    {"riscv64",
     "generic-rv64 rocket-rv64 sifive-s21 sifive-s51 sifive-s54 sifive-s76 sifive-u54 sifive-u74 "
     "sifive-p450",
     ""},
    {"riscv64", "sifive-x280 sifive-p670 spacemit-x60", "v"},
};

enum { MAX_WORD = 32 };

// Copies the next word of a list. False at its end.
static bool next_word(const char **list, char word[MAX_WORD]) {
  *list += strspn(*list, " ");
  size_t length = strcspn(*list, " ");
  memcpy(word, *list, length);
  word[length] = '\0';
  *list += length;
  return length;
}

bool td_is_among(const char *words, const char *word) {
  size_t length = strlen(word);
  if (!length || strchr(word, ' ')) return false;
  for (const char *at = words; (at = strstr(at, word)); at += length)
    if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
  return false;
}

static bool share_a_word(const char *list, const char *other) {
  for (char word[MAX_WORD]; next_word(&list, word);)
    if (td_is_among(other, word)) return true;
  return false;
}

td_feature_list td_features_implying(const char *feature) {
  td_feature_list list;
  snprintf(list.words, MAX_WORD, "%s", feature);
  for (size_t i = 0; i < TD_COUNT(implications); i++) {
    if (!share_a_word(implications[i].implied, list.words)) continue;
    size_t used = strlen(list.words);
    assert(used + 1 + strlen(implications[i].features) < sizeof list.words);
    snprintf(list.words + used, sizeof list.words - used, " %s", implications[i].features);
  }
  return list;
}

bool td_processor_has_any(const char *architecture, const char *processor,
                          const td_feature_list *features) {
  for (size_t i = 0; i < TD_COUNT(processors); i++)
    if (td_streq(processors[i].architecture, architecture) &&
        td_is_among(processors[i].names, processor))
      return share_a_word(processors[i].features, features->words);
  return false;
}

bool td_is_processor(const char *name) {
  for (size_t i = 0; i < TD_COUNT(processors); i++)
    if (td_is_among(processors[i].names, name)) return true;
  return false;
}

td_words td_processors_of(td_arena *arena, const char *architecture) {
  td_words names = {0};
  for (size_t i = 0; i < TD_COUNT(processors); i++) {
    const char *list =
        td_streq(processors[i].architecture, architecture) ? processors[i].names : "";
    for (char word[MAX_WORD]; next_word(&list, word);)
      TD_PUSH(arena, &names, td_arena_strdup(arena, word));
  }
  return names;
}

const char *td_architecture_of(const char *triple) {
  static const struct {
    const char *prefix, *architecture;
  } spellings[] = {{"x86_64", "x86_64"}, {"amd64", "x86_64"},    {"aarch64", "aarch64"},
                   {"arm64", "aarch64"}, {"armv", "arm"},        {"arm", "arm"},
                   {"thumbv", "arm"},    {"riscv32", "riscv32"}, {"riscv64", "riscv64"}};
  for (size_t i = 0; i < TD_COUNT(spellings); i++) {
    const char *prefix = spellings[i].prefix;
    size_t length = strlen(prefix);
    // A version follows the "v". Any other suffix makes another architecture, such as armeb.
    if (td_starts_with(triple, prefix) &&
        (prefix[length - 1] == 'v' || strchr("-", triple[length])))
      return spellings[i].architecture;
  }
  return NULL;
}
