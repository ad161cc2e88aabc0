#include "devices/targets/precision.h"

#include "base/text.h"
#include "devices/targets/dots.h"
#include "devices/targets/kinds.h"
#include "devices/targets/spec.h"

static bool is_cpu(const td_target *target) { return td_streq(target->kind, "llvm"); }

td_status td_set_precision(td_arena *arena, const char *precision, td_target *target) {
  if (!precision || td_streq(precision, "fp32") || !td_kind_has_option(target->kind, "precision") ||
      (is_cpu(target) && (!td_streq(precision, "half") || td_fastest_half(target).bits != 16)))
    return TD_OK;
  td_spec_set_text(arena, &target->spec, "precision", is_cpu(target) ? "half" : "fp16");
  return td_target_parse(arena, td_spec_print(arena, &target->spec), target);
}

td_dtype td_precision_type(const td_target *target) {
  if (is_cpu(target)) return td_operand_type(target);
  return td_streq(td_spec_text(&target->spec, "precision", ""), "fp16") ? TD_F16 : TD_F32;
}

const char *td_precision_in_effect(const td_target *target) {
  return td_precision_type(target).bits != 16 ? "fp32" : is_cpu(target) ? "half" : "fp16";
}
