#include "devices/targets/precision.h"

#include "base/text.h"
#include "devices/gpu/machine.h"
#include "devices/targets/dots.h"
#include "devices/targets/kinds.h"
#include "devices/targets/spec.h"

static bool is_cpu(const td_target *target) { return td_streq(target->kind, "llvm"); }

// NULL if it changes nothing.
static const char *option_for(const char *precision, const td_target *target) {
  bool wants_half = td_streq(precision, "half");
  if (is_cpu(target)) return wants_half && td_fastest_half(target).bits == 16 ? "half" : NULL;
  td_gpu_limits gpu = td_gpu_limits_of(target);
  if (wants_half && !gpu.has_tensor_cores) return gpu.has_float16 ? "half" : NULL;
  return td_spec_has_key(&target->spec, "cuda") ? "fp16" : NULL;
}

td_status td_set_precision(td_arena *arena, const char *precision, td_target *target) {
  if (!precision || td_streq(precision, "fp32") || !td_kind_has_option(target->kind, "precision") ||
      !(precision = option_for(precision, target)))
    return TD_OK;
  td_spec_set_text(arena, &target->spec, "precision", precision);
  return td_target_parse(arena, td_spec_print(arena, &target->spec), target);
}

td_dtype td_precision_type(const td_target *target) {
  if (is_cpu(target)) return td_operand_type(target);
  const char *precision = td_spec_text(&target->spec, "precision", "");
  bool is_half = td_streq(precision, "half") && td_gpu_limits_of(target).has_float16;
  return is_half || td_streq(precision, "fp16") ? TD_F16 : TD_F32;
}

const char *td_precision_in_effect(const td_target *target) {
  if (td_precision_type(target).bits != 16) return "fp32";
  return td_streq(td_spec_text(&target->spec, "precision", ""), "fp16") ? "fp16" : "half";
}
