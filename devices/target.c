#include "devices/target.h"

#include <string.h>

#include "base/checked.h"
#include "devices/cpu/detect.h"
#include "devices/targets/kinds.h"
#include "devices/targets/machine.h"
#include "devices/targets/processors.h"

bool td_target_has_key(const td_target *target, const char *key) {
  return td_spec_has_key(&target->spec, key) || td_spec_has_key(&target->processor, key);
}

bool td_target_has_feature(const td_target *target, const char *feature) {
  if (!target || !target->kind || !feature) return false;
  td_feature_list implying = td_features_implying(feature);
  bool present = td_processor_has_any(target->architecture, target->cpu, &implying);
  td_words changes = td_spec_list(&target->processor, "mattr");
  for (size_t i = 0; i < changes.count; i++) {
    const char *change = changes.items[i];
    if (*change == '+') present |= td_is_among(implying.words, change + 1);
    else present = present && !td_is_among(td_features_implying(change + 1).words, feature);
  }
  return present;
}

static td_status check_cpu_name(const td_target *target, td_words known, const char *name) {
  for (size_t i = 0; i < known.count; i++)
    if (td_streq(known.items[i], name)) return TD_OK;
  const char *nearest = known.items[0];
  for (size_t i = 0; i < known.count; i++)
    if (td_edit_distance(known.items[i], name) < td_edit_distance(nearest, name))
      nearest = known.items[i];
  return td_fail(TD_UNSUPPORTED, "the CPU \"%s\" is unknown for %s; the nearest name is %s", name,
                 target->architecture, nearest);
}

static td_status choose_cpu(td_arena *arena, td_target *target) {
  td_words known = td_processors_of(arena, target->architecture);
  target->cpu = td_spec_text(&target->processor, "mcpu", known.items[0]);
  TD_TRY(check_cpu_name(target, known, target->cpu));
  // Another architecture's has no effect. "cpu -mtriple=..." leaves one behind.
  const char *tuned = td_spec_text(&target->processor, "mtune", target->cpu);
  return td_is_processor(tuned) ? TD_OK
                                : td_context(check_cpu_name(target, known, tuned), "-mtune");
}

static td_status join_features(td_arena *arena, td_target *target) {
  td_words changes = td_spec_list(&target->processor, "mattr");
  for (size_t i = 0; i < changes.count; i++) {
    const char *change = changes.items[i];
    if ((*change != '+' && *change != '-') || strchr(change, ','))
      return td_fail(TD_INVALID, "\"%s\" in -mattr must be one feature after + or -", change);
    target->features = td_arena_printf(arena, "%s%s%s", target->features, i ? "," : "", change);
  }
  return TD_OK;
}

// LLVM's C API takes ARM's convention for passing floats only as part of the triple.
static td_status apply_float_abi(td_arena *arena, td_target *target) {
  const char *abi = td_spec_text(&target->processor, "mfloat-abi", NULL),
             *eabi = strstr(target->triple, "eabi");
  if (abi && !td_streq(abi, "hard") && !td_streq(abi, "soft"))
    return td_fail(TD_INVALID, "-mfloat-abi must be hard or soft");
  if (abi && eabi)
    target->triple = td_arena_printf(arena, "%.*seabi%s", (int)(eabi - target->triple),
                                     target->triple, td_streq(abi, "hard") ? "hf" : "");
  return TD_OK;
}

static td_status describe_llvm_cpu(td_arena *arena, td_target *target) {
  target->triple = td_spec_text(&target->processor, "mtriple", td_cpu_detect()->triple);
  td_spec_set_text(arena, &target->processor, "mtriple", target->triple);
  if (!(target->architecture = td_architecture_of(target->triple)))
    return td_fail(TD_UNSUPPORTED, "%s is not x86-64, AArch64, little-endian ARM or RISC-V",
                   target->triple);
  target->abi = td_spec_text(&target->processor, "mabi", "");
  TD_TRY(choose_cpu(arena, target));
  TD_TRY(join_features(arena, target));
  TD_TRY(apply_float_abi(arena, target));
  return td_apply_kind(arena, &target->processor);
}

static int cache_bytes(const td_target *target, const char *option, int usual) {
  int64_t bytes = td_spec_number(&target->processor, option, usual);
  return (int)td_min64(td_max64(bytes, 1 << 10), 1 << 28);
}

static void describe_vectors_and_caches(td_target *target) {
  bool avx512 = td_target_has_feature(target, "avx512f");
  target->vector_bytes = avx512 ? 64 : td_target_has_feature(target, "avx") ? 32 : 16;
  target->vector_registers = avx512 || td_streq(target->architecture, "aarch64") ? 32 : 16;
  target->l1_bytes = cache_bytes(target, "l1-cache-bytes", td_core_of(target)->l1_bytes);
  target->l2_bytes = cache_bytes(target, "l2-cache-bytes", td_core_of(target)->l2_bytes);
}

static td_status complete(td_arena *arena, td_target *target) {
  bool is_cpu = td_is_cpu_kind(target->kind);
  if (is_cpu || target->spec.host) target->processor = is_cpu ? target->spec : *target->spec.host;
  else TD_TRY(td_spec_parse(arena, "cpu", &target->processor));
  target->processor.host = NULL;
  if (td_streq(target->processor.kind, "llvm")) TD_TRY(describe_llvm_cpu(arena, target));
  else if (!is_cpu) return td_fail(TD_INVALID, "a device's host must be of the kind llvm");
  describe_vectors_and_caches(target);

  if (is_cpu) target->spec = target->processor;
  else target->spec.host = td_arena_copy(arena, &target->processor, sizeof target->processor);
  target->text = td_spec_print(arena, &target->spec);
  return TD_OK;
}

td_status td_target_parse(td_arena *arena, const char *text, td_target *out) {
  TD_TRY_GIVEN(arena && text && out);
  *out = (td_target){.architecture = "", .triple = "", .cpu = "", .abi = "", .features = ""};
  TD_TRY(td_spec_parse(arena, text, &out->spec));
  out->kind = out->spec.kind;
  return td_context(complete(arena, out), "target \"%s\"", text);
}

static td_status lacks(const char *feature) {
  return td_fail(TD_UNSUPPORTED,
                 "the code needs the CPU feature %s, which this machine lacks or cannot detect",
                 feature);
}

td_status td_target_check_host(const td_target *target) {
  TD_TRY_GIVEN(target && target->kind);
  if (td_streq(target->kind, "c"))
    return td_fail(TD_UNSUPPORTED, "the c kind gives source code to build into a program");
  const char *host = td_cpu_detect()->triple;
  if (!td_streq(target->architecture, td_architecture_of(host)))
    return td_fail(TD_UNSUPPORTED, "the code is for %s, but this machine is %s",
                   target->architecture, host);
  // A feature that cannot be detected counts as missing.
  td_words changes = td_spec_list(&target->processor, "mattr");
  for (size_t i = 0; i < changes.count; i++) {
    const char *feature = changes.items[i] + 1;
    if (td_target_has_feature(target, feature) && !td_cpu_has(feature)) return lacks(feature);
  }
  const char *feature;
  for (size_t i = 0; (feature = td_detectable_feature(i)); i++)
    if (td_target_has_feature(target, feature) && !td_cpu_has(feature)) return lacks(feature);
  return TD_OK;
}
